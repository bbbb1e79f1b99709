"""The clocks of a core's pipes, in cycles from the start of the launch, and their record."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Mapping
from heapq import heappush, heapreplace
from itertools import count
from operator import itemgetter
from typing import Generic, NamedTuple, TypeVar

from npucore.contract.findings import Site
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Instruction, conflict
from npucore.contract.rates import Rates
from npucore.profile._timeline import Arrow, Slice, Track

Details = dict[str, object]
# A pipe that does no work between its waits would otherwise collect arrows without end.
_PENDING_ARROWS = 64
_GAPS = 4096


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
    """A launch's totals and its earliest slices and arrows. Takes cycles; keeps microseconds."""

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


class Flag(NamedTuple):
    """When a flag is up, and where its arrow starts: the end of the last work before it."""

    time: float
    track: Track | None
    sent: float


class PipeClock:
    """One pipe. It takes its instructions in order, and they finish in order."""

    def __init__(self, record: Record, core: str, pipe: Pipe, start: float, depth: int) -> None:
        self._record = record
        self.track = Track(core, pipe.name)
        # When it can take the next instruction, and when all so far have their results.
        self.ready = self.done = start
        # The track on which its last work is shown, and when that ended.
        self.shown: Track | None = None
        self.stopped = start
        # Its latest instructions, each with the time of its result.
        self.recent: deque[tuple[float, Instruction]] = deque(maxlen=depth)
        # A wait counts only once there is work that it has held up.
        self._waits: defaultdict[Site, float] = defaultdict(float)
        self._flags: deque[Flag] = deque(maxlen=_PENDING_ARROWS)

    def run(
        self, instruction: Instruction, start: float, done: float, details: Details | None
    ) -> None:
        """Instructions in flight overlap, so each is shown from where the one before it ends."""
        span = max(start, self.done), max(done, self.done)
        self.show(self.track, instruction.name, span, instruction.site, details)

    def hold(self, until: float, now: float, site: Site) -> None:
        """Start nothing before `until`, for the sake of a line that is issued at `now`."""
        idle = until - max(self.ready, self.done, now)
        if idle > 0:
            self._waits[site] += idle
        self.ready = max(self.ready, until)

    def follow(self, flag: Flag, now: float, site: Site) -> None:
        self.hold(flag.time, now, site)
        if flag.track is not None and flag.track != self.track and self._record.limit:
            self._flags.append(flag)

    def resume(self, track: Track, start: float) -> None:
        """Work starts on `track`, so the waits before it were for something."""
        if self._waits:
            for site, cycles in self._waits.items():
                self._record.wait(site, track.pipe, cycles)
            self._waits.clear()
        while self._flags:
            flag = self._flags.popleft()
            if flag.track is not None and flag.track != track:
                self._record.flag(flag.track, flag.sent, track, start)

    def show(
        self,
        track: Track,
        name: str,
        span: tuple[float, float],
        site: Site,
        details: Details | None,
    ) -> None:
        """Record its next piece of work, which `track` does."""
        self.resume(track, span[0])
        self._record.work(track, name, span, site, details)
        self.shown, self.stopped = track, span[1]
        self.done = max(self.done, span[1])

    def flag(self, now: float) -> Flag:
        return Flag(max(self.ready, self.done, now), self.shown, self.stopped)

    def last_conflict(self, instruction: Instruction, after: float) -> float:
        """When its work on the bytes of `instruction` is done, if that is later than `after`."""
        for done, earlier in reversed(self.recent):
            if done <= after:
                break
            if conflict(earlier, instruction):
                return done
        return after


class PipeSchedule:
    """A cube core's pipe, as Matmul objects book it.

    The vector cores are timed one after the other, so a later one fills the gaps.
    """

    def __init__(self) -> None:
        self.free = 0.0
        self._gaps: list[tuple[float, float]] = []

    def book(self, earliest: float, length: float) -> float:
        """Take the first stretch of that length from `earliest` on, and give its start."""
        gaps = self._gaps
        for index in range(bisect_left(gaps, earliest + length, key=itemgetter(1)), len(gaps)):
            first, last = gaps[index]
            start = max(first, earliest)
            if start + length <= last:
                left = [(first, start), (start + length, last)]
                gaps[index : index + 1] = [gap for gap in left if gap[1] - gap[0] >= length]
                return start
        start = max(self.free, earliest)
        if start > self.free:
            gaps.append((self.free, start))
            del gaps[:-_GAPS]
        self.free = start + length
        return start
