"""What a core has heard that other cores have finished.

News is an immutable tree with a clock for each core at its leaves. Trees share their branches, so
a message costs a few nodes however many cores there are, and a barrier leaves one tree for all.
"""

from array import array
from bisect import bisect_left
from typing import Any

import numpy as np

from npucore.contract.hardware import Pipe
from npucore.numerics.dtypes import Array

# None, a clock, or a tuple of branches.
News = Any

# A sent clock has this lane after those of the pipes. The scalar unit has finished with its cache
# before it issues a flag, whichever pipe that flag then waits for.
CACHE_LANE = len(Pipe)
NOTHING = (0,) * (CACHE_LANE + 1)

_BITS = 3
_MASK = (1 << _BITS) - 1
_NO_BRANCHES = (None,) * (1 << _BITS)


class Newsroom:
    """Builds and reads the trees of one launch."""

    def __init__(self, cores: int) -> None:
        self._shifts = tuple(reversed(range(0, max(cores - 1, 1).bit_length(), _BITS)))
        self._last_merge: tuple[list[News], News] = ([], None)
        self.inboxes: dict[int, Inbox] = {}

    def clock(self, news: News, core: int) -> tuple[int, ...]:
        for shift in self._shifts:
            if news is None:
                break
            news = news[core >> shift & _MASK]
        return news or NOTHING

    def adding(self, news: News, core: int, clock: tuple[int, ...]) -> News:
        path = []
        for shift in self._shifts:
            branches, place = list(news or _NO_BRANCHES), core >> shift & _MASK
            path.append((branches, place))
            news = branches[place]
        news = _merge(news, clock, 0)
        for branches, place in reversed(path):
            branches[place] = news
            news = tuple(branches)
        return news

    def merged(self, news: News, messages: list[News], sent: News) -> News:
        """`sent` is None, or a message that holds all of `news`."""
        # After a barrier every core has the same messages, its own among them.
        if messages != self._last_merge[0]:
            together = previous = None
            for message in messages:
                together = _merge(together, message, len(self._shifts), previous)
                previous = message
            self._last_merge = (messages, together)
        if id(sent) in map(id, messages):
            return self._last_merge[1]
        return _merge(news, self._last_merge[1], len(self._shifts))


class Inbox:
    """One core's news, and what it was at each earlier time."""

    def __init__(self, room: Newsroom) -> None:
        self._room = room
        self._current: News = None
        self._unread: list[News] = []
        self._sent: News = None
        # Each edition holds for the instructions after its stamp.
        self.stamps = array("I")
        self.editions: list[News] = []

    def deliver(self, message: News, latest: int) -> None:
        """The message holds for the instructions after the stamp `latest`."""
        if not self._unread or self.stamps[-1] < latest:
            self.read()
            self.stamps.append(max(latest, self.stamps[-1]) if self.stamps else latest)
        self._unread.append(message)

    def read(self) -> News:
        if self._unread:
            self._current = self._room.merged(self._current, self._unread, self._sent)
            self._unread, self._sent = [], None
            self.editions.append(self._current)
        return self._current

    def publish(self, core: int, clock: tuple[int, ...]) -> News:
        """A message. It is no part of the next one, which another pipe may send sooner."""
        self._sent = self._room.adding(self.read(), core, clock)
        return self._sent

    def as_of(self, stamp: int) -> News:
        self.read()
        edition = bisect_left(self.stamps, stamp)
        return self.editions[edition - 1] if edition else None


class Archive:
    """All the news of a finished launch, for questions in bulk."""

    def __init__(self, room: Newsroom) -> None:
        self._room = room
        self._editions: list[News] = [None]
        numbers = {id(None): 0}
        keys, editions = array("q", [-1]), array("i", [0])
        for core, inbox in sorted(room.inboxes.items()):
            inbox.read()
            for stamp, news in zip(inbox.stamps, inbox.editions, strict=True):
                if id(news) not in numbers:
                    numbers[id(news)] = len(self._editions)
                    self._editions.append(news)
                keys.append(core << 32 | stamp)
                editions.append(numbers[id(news)])
        self._keys, self._numbers = np.array(keys), np.array(editions)

    def editions(self, cores: Array, stamps: Array) -> Array:
        """A number for what each core had heard before the instruction with that stamp."""
        found = self._keys.searchsorted(cores.astype(np.int64) << 32 | stamps) - 1
        return np.where(self._keys[found] >> 32 == cores, self._numbers[found], 0)

    def clock(self, edition: int, core: int) -> tuple[int, ...]:
        return self._room.clock(self._editions[edition], core)

    def finished(self, editions: Array, cores: Array, lanes: Array) -> Array:
        """The latest stamp in each lane of each core that each edition tells of."""
        asked, which = np.unique(editions.astype(np.int64) << 32 | cores, return_inverse=True)
        clocks = array("I")
        for key in asked.tolist():
            clocks.extend(self.clock(key >> 32, key & 0xFFFFFFFF))
        return np.array(clocks).reshape(-1, len(NOTHING))[which, lanes]


def _merge(old: News, new: News, depth: int, included: News = None) -> News:
    """`included` is a tree that `old` already holds, so what `new` shares with it is no news."""
    if old is None or old is new:
        return new
    if new is None:
        return old
    if depth:
        # Most branches are shared or empty, and are not worth a call.
        branches, known = list(old), included or _NO_BRANCHES
        for place, branch in enumerate(new):
            if branch is not None and branch is not old[place] and branch is not known[place]:
                branches[place] = _merge(old[place], branch, depth - 1, known[place])
        both = tuple(branches)
    else:
        both = tuple(map(max, old, new))
    return new if both == new else old if both == old else both
