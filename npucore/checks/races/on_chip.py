"""The access history of a core's own memories.

Regions that overlap form one zone, so a zone is usually one buffer. A zone has one history for each
pipe's reads and one for its writes. If the clock of an access covers the latest stamp of every
history that conflicts with its own, it has no race, and no bytes need to be compared.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter, itemgetter

from npucore.checks.races.clocks import PIPES
from npucore.checks.races.footprints import LastAccess, first_shared, footprint_of
from npucore.contract.findings import Site
from npucore.contract.operands import Access, Region, Storage

# An access, and the stamp, line and name of its instruction.
Entry = tuple[Access, tuple[int, Site, str]]
_ISSUE = itemgetter(1)

# A list is pruned when it has grown to twice its size and this many entries more.
_SLACK = 128
# It is folded if it still has more than one entry for each 16 bytes of its zone. The offsets of a
# gather or scatter count as entries too.
_BYTES_PER_ENTRY, _OFFSETS_PER_ENTRY = 16, 64
# It is also folded after this many long searches, so each entry costs a bounded time.
_MOST_SEARCHES, _LONG_SEARCH = 32, 64
# Some calls make a new region each time.
_MOST_REGIONS = 1 << 14


@dataclass(eq=False, slots=True)
class History:
    """One pipe's reads, or its writes, of one zone."""

    pipe: int
    writes: bool
    zone_size: int
    # The accesses before those in `recent`, as the last one to each byte.
    folded: LastAccess[Entry]
    # In the order of their stamps. Prune the list once it is longer than `limit`.
    recent: list[Entry] = field(default_factory=list)
    limit: int = _SLACK
    # Of the latest access.
    stamp: int = 0
    # The zone's histories with which an access of this one can race.
    conflicting: list["History"] = field(default_factory=list)
    long_searches: int = 0

    def latest(self, access: Access, done: int, now: int) -> Entry | None:
        """The last access to any of these bytes with a stamp between `done` and `now`."""
        if len(self.recent) > _LONG_SEARCH and _stamp(self.recent[-_LONG_SEARCH]) > done:
            self.long_searches += 1
            if self.long_searches > _MOST_SEARCHES:
                self.prune(now, fold=True)
        start, stop = access.start, access.stop
        for other, issue in reversed(self.recent):
            if issue[0] <= done:
                return None
            near = other.start < stop and start < other.stop and issue[0] < now
            if near and first_shared(footprint_of(access), footprint_of(other)):
                return other, issue
        return self.folded.latest(footprint_of(access), done)

    def prune(self, now: int, *, fold: bool = False) -> None:
        """Of the accesses before `now`, drop each that a later one repeats byte for byte."""
        count = bisect_left(self.recent, now, key=_stamp)
        # A loop mostly repeats the same objects, and a dict drops those much faster.
        entries = sorted(dict(self.recent[:count]).items(), key=_ISSUE)
        kept = sorted({footprint_of(entry[0]): entry for entry in entries}.values(), key=_ISSUE)
        layouts = (access.layout for access, _ in kept if access.layout)
        offsets = sum(layout.offsets.size for layout in layouts if layout.strides is None)
        size = len(kept) + offsets // _OFFSETS_PER_ENTRY
        if fold or size > _SLACK + self.zone_size // _BYTES_PER_ENTRY:
            for entry in kept:
                self.folded.add(footprint_of(entry[0]), _stamp(entry), entry)
            kept, self.long_searches = [], 0
        self.recent[:count] = kept
        self.limit = 2 * len(self.recent) + _SLACK


def _stamp(entry: Entry) -> int:
    return entry[1][0]


@dataclass(slots=True)
class _Zone:
    start: int
    stop: int
    # By pipe, and whether it writes.
    histories: dict[tuple[int, bool], History] = field(default_factory=dict)


class OnChip:
    """One core's histories. On an `in_order` pipe, accesses that conflict never overtake."""

    def __init__(self, in_order: Container[int]) -> None:
        self._in_order = in_order
        # By pipe: the history for its reads of each region, and for its writes.
        self.by_region: list[tuple[dict[Region, History], dict[Region, History]]]
        self.by_region = [({}, {}) for _ in range(PIPES)]
        # In the order of their addresses.
        self._zones: defaultdict[Storage, list[_Zone]] = defaultdict(list)
        self._folded: defaultdict[tuple[Storage, int, bool], LastAccess[Entry]]
        self._folded = defaultdict(LastAccess)

    def enter(self, region: Region, pipe: int, writes: bool, now: int) -> History:
        """Find the history for a region that is not yet in `by_region`."""
        zone, known = self._zone(region, now), self.by_region[pipe][writes]
        if len(known) >= _MOST_REGIONS:
            known.clear()
        history = known[region] = self._history(region.storage, zone, pipe, writes)
        return history

    def close(self) -> None:
        """Histories refer to one another, and to the core's memories. Free those at once."""
        for zone in chain(*self._zones.values()):
            for history in zone.histories.values():
                history.conflicting.clear()
        for histories in chain(*self.by_region):
            histories.clear()
        self._zones.clear()
        self._folded.clear()

    def _zone(self, region: Region, now: int) -> _Zone:
        """The zone that holds a region. It takes in the others that the region overlaps."""
        zones = self._zones[region.storage]
        first = bisect_right(zones, region.start, key=attrgetter("stop"))
        last = bisect_left(zones, region.stop, first, key=attrgetter("start"))
        zone, *others = met = zones[first:last] or [_Zone(region.start, region.stop)]
        zone.start, zone.stop = min(zone.start, region.start), max(met[-1].stop, region.stop)
        zones[first:last] = [zone]
        if others:
            # A search takes the folded accesses to be the older ones, so fold those of all.
            for history in [history for each in met for history in each.histories.values()]:
                history.prune(now, fold=True)
        for other in others:
            for (pipe, writes), history in other.histories.items():
                heir = self._history(region.storage, zone, pipe, writes)
                heir.recent += history.recent
                heir.stamp = max(heir.stamp, history.stamp)
                self.by_region[pipe][writes].clear()
        return zone

    def _history(self, storage: Storage, zone: _Zone, pipe: int, writes: bool) -> History:
        if (pipe, writes) not in zone.histories:
            folded = self._folded[storage, pipe, writes]
            size = zone.stop - zone.start
            new = zone.histories[pipe, writes] = History(pipe, writes, size, folded)
            for other in zone.histories.values():
                if (writes or other.writes) and not (other.pipe == pipe and pipe in self._in_order):
                    new.conflicting.append(other)
                    if other is not new:
                        other.conflicting.append(new)
        return zone.histories[pipe, writes]
