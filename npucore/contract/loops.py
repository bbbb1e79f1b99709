"""What a front end tells the machine about a kernel's loops.

A subclass inherits the answers of a front end that knows nothing about a loop. Each answer that it
replaces makes a verdict more exact.
"""

from collections.abc import Callable, Collection
from typing import Protocol


class Steering(Protocol):
    """What decides the course of a loop that may never end. The machine asks between two turns."""

    may_write: bool = True
    # Whether some call of the loop is made only in some turns.
    branches: bool = True

    def snapshot(self) -> object:
        """All but memory that decides what the loop does next, or None if that is unknown.

        If it recurs while memory stays the same, the loop is proved to be stuck.
        """
        return None

    def test_snapshot(self) -> object:
        """As `snapshot`, but only what the loop's test depends on.

        While it recurs and the loop loads the same values, the turns count toward a limit. So a
        constant gives a plain turn limit, and None gives no limit.
        """
        return ()


class Polling(Protocol):
    """A loop whose test depends on memory, so that it may wait for another core."""

    # Its first test uses what was read before the loop.
    primed: bool = False
    # It seems to move on whatever it has read; and it is sure to, since it counts up to that.
    scans: bool = False
    counts_up: bool = False
    # It has a call that drops a cache line, and a copy into what it tests. Without this
    # knowledge, a read counts as a poll only once the loop has repeated it.
    flushes: bool = False
    copies: bool = False
    # It waits for one value, which it can miss, or has only so many tries.
    hurried: bool = False

    @property
    def general(self) -> "Polling":
        """What stands for the loop before it begins."""
        return self


# Is given the polling loops that the running core is in. Gives the loops, begun or not, whose
# tests depend on the scalar load that the core is making.
PollFinder = Callable[[tuple[Polling, ...]], Collection[Polling]]
