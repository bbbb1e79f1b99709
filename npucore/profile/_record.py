"""What is kept of a launch while it is timed: all totals, and the earliest slices and arrows."""

from collections import defaultdict
from collections.abc import Mapping
from heapq import heappush, heapreplace
from itertools import count
from typing import Generic, TypeVar

from npucore.contract.findings import Site
from npucore.contract.rates import Rates
from npucore.profile._timeline import Arrow, Slice, Track

Item = TypeVar("Item")


class Earliest(Generic[Item]):
    """The `limit` earliest items, so that a cut timeline shows the start of every core."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._order = count()
        self._heap: list[tuple[float, int, Item]] = []

    def wants(self, time: float) -> bool:
        heap = self._heap
        return len(heap) < self._limit or (bool(heap) and time < -heap[0][0])

    def add(self, time: float, item: Item) -> None:
        """Keep an item that it `wants`."""
        place = heappush if len(self._heap) < self._limit else heapreplace
        place(self._heap, (-time, -next(self._order), item))

    def items(self) -> list[Item]:
        return [item for _, _, item in sorted(self._heap, reverse=True)]


class Record:
    """Takes cycles, and keeps microseconds."""

    def __init__(self, rates: Rates, limit: int) -> None:
        self.rates, self._clock = rates, rates.clock_mhz
        self.limit = limit
        self.slices = Earliest[Slice](limit)
        self.arrows = Earliest[Arrow](limit)
        self.busy: defaultdict[Track, float] = defaultdict(float)
        self.waits: defaultdict[tuple[Site, str], float] = defaultdict(float)
        self.count = 0

    def work(
        self,
        track: Track,
        name: str,
        span: tuple[float, float],
        site: Site | None,
        details: Mapping[str, object] | None = None,
    ) -> None:
        start, stop = span[0] / self._clock, span[1] / self._clock
        if stop <= start:
            return
        self.busy[track] += stop - start
        self.count += 1
        if self.slices.wants(start):
            self.slices.add(start, Slice(track, name, start, stop, site, details))

    def flag(self, source: Track, sent: float, target: Track, received: float) -> None:
        sent, received = sent / self._clock, received / self._clock
        if self.arrows.wants(received):
            local = source.core == target.core
            name = f"{source.pipe}_{target.pipe}" if local else "cross-core"
            self.arrows.add(received, Arrow(name, source, sent, target, received))

    def wait(self, site: Site, pipe: str, cycles: float) -> None:
        self.waits[site.bare, pipe] += cycles / self._clock
