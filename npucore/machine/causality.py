"""What a core knows other cores to have done, in every order in which the cores can run.

These are vector clocks over whole cores, which is all that the machine itself needs. The race
check keeps finer ones, by pipe.
"""

from typing import Any, NamedTuple

from npucore.contract.hardware import Pipe
from npucore.machine.core import Core

# A block, the name of one of its cores, and a cross-core flag that it has waited for or WRITES.
Event = tuple[int, str, int]
Counts = dict[Event, int]
WRITES = -1

# A chain of many blocks would otherwise pass on ever longer clocks.
_REMEMBERED_ROUNDS = 2


class Message(NamedTuple):
    """What travels with a signal from core to core."""

    # What the sender's observers attached.
    tokens: list[Any]
    past: Counts


def merge(into: Counts, other: Counts) -> None:
    known = into.get
    for event, count in other.items():
        if count > known(event, 0):
            into[event] = count


class Past:
    """One core's clock."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._counts: Counts = {}
        self._shared: Counts | None = None
        # Kept apart, so that a run of writes shares one copy of the rest.
        self.writes = 0
        self.writer: Event = (core.block, core.name, WRITES)

    def send(self, pipe: Pipe | None) -> Message:
        """A message that leaves once `pipe`, or every pipe, has drained."""
        past = self.copy() | {self.writer: self.writes} if self.writes else self.copy()
        return Message(self._core.watchers.send(pipe), past)

    def copy(self) -> Counts:
        """The clock as it is now, without the core's own writes. Do not change it."""
        if self._shared is None:
            if (oldest := self._oldest_block()) > 0:
                own, counts = self._core.block, self._counts.items()
                self._counts = {e: n for e, n in counts if e[0] >= oldest or e[0] == own}
            self._shared = self._counts.copy()
        return self._shared

    def learn(self, other: Counts) -> None:
        merge(self._counts, other)
        self._shared = None

    def waits_for(self, flag: int) -> int:
        """How often the core itself has waited for a cross-core flag."""
        return self._counts.get((self._core.block, self._core.name, flag), 0)

    def count_wait(self, flag: int) -> None:
        self.learn({(self._core.block, self._core.name, flag): self.waits_for(flag) + 1})

    def known_writes(self, writer: Event) -> float:
        """How many of a core's writes may be known to lie in the past."""
        if writer == self.writer or writer[0] < self._oldest_block():
            return float("inf")
        return self._counts.get(writer, 0)

    def _oldest_block(self) -> int:
        launch = self._core.launch
        return launch.scheduler.started_blocks - _REMEMBERED_ROUNDS * launch.plan.resident_blocks
