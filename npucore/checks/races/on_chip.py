"""The history of a core's own memories.

Kernels touch the same bytes in the same way again and again. Each such way is a `Use`, whose
overlaps are worked out once. After that, a check is one comparison per rival.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Iterator
from operator import attrgetter
from typing import Any

from npucore.checks.races.clocks import Clock
from npucore.checks.races.footprints import Footprint, LastTouch
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Instruction
from npucore.contract.operands import Access, Storage

# With more rivals than this, a use stops looking at those that have not run since it last did.
CROWD = 12
# Past this weight the uses are folded into interval maps.
_WEIGHT_LIMIT = 1 << 19
_USE_WEIGHT = 16
_CACHED_ACCESSES = 1 << 14
# A use's last plain copy to or from global memory: its line and name, the region and layout at
# the far end, and the log and origin index there. A plain tuple, which unpacks fastest.
Stream = tuple[Any, ...]
_NO_STREAM: Stream = (None,) * 6


class Use:
    """One pipe reading, or writing, one set of bytes, and the last time that it did."""

    __slots__ = (
        "footprint",
        "instruction",
        "pipe",
        "region",
        "rivals",
        "sleepers",
        "stamp",
        "stream",
        "untidy",
        "writes",
    )
    instruction: Instruction

    def __init__(self, access: Access, footprint: Footprint, pipe: int, writes: bool) -> None:
        self.region = access.region
        self.footprint = footprint
        self.pipe = pipe
        self.writes = writes
        self.stamp = 0
        # The uses that share a byte with this one, where either writes.
        self.rivals: list[Use] = []
        # Those that have dropped this use from their rivals until it runs again.
        self.sleepers: list[Use] = []
        # Whether it has sleepers, or a crowd of rivals.
        self.untidy = False
        self.stream = _NO_STREAM

    def add_rival(self, rival: "Use") -> None:
        self.rivals.append(rival)
        self.untidy |= len(self.rivals) > CROWD

    def tidy(self, clock: Clock) -> None:
        """It has just run: wake its sleepers, and in a crowd stop looking at finished rivals."""
        for sleeper in self.sleepers:
            sleeper.add_rival(self)
        self.sleepers.clear()
        self.untidy = False
        if len(self.rivals) > CROWD:
            rivals, self.rivals = self.rivals, []
            for rival in rivals:
                if rival.stamp > clock[rival.pipe]:
                    self.add_rival(rival)
                else:
                    rival.sleepers.append(self)
                    rival.untidy = True


class OnChip:
    """One core's uses. On a `serial` pipe, those that share a byte are always in order."""

    def __init__(self, serial: Container[int]) -> None:
        self._serial = serial
        # By pipe: the use behind each access that it has read, and each that it has written.
        self.cached: list[tuple[dict[Access, Use], dict[Access, Use]]] = [({}, {}) for _ in Pipe]
        # The uses of each instruction that is issued again and again.
        self.repeated: dict[Instruction, list[Use]] = {}
        self._uses: dict[object, Use] = {}
        self._shelves: defaultdict[tuple[Storage, bool], _Shelf] = defaultdict(_Shelf)
        self._folded: defaultdict[Storage, dict[tuple[int, bool], LastTouch[Use]]]
        self._folded = defaultdict(dict)
        self._weight = 0

    @property
    def overgrown(self) -> bool:
        return self._weight > _WEIGHT_LIMIT

    def use(self, access: Access, pipe: int, writes: bool, clock: Clock) -> Use:
        """The use behind an access that is not in `cached`. `clock` is that of its pipe."""
        footprint = Footprint.inside(access.region, access.start, access.stop, access.layout)
        key = (access.storage, access.region.name, footprint, pipe, writes)
        use = self._uses.get(key)
        if use is None:
            use = self._uses[key] = Use(access, footprint, int(pipe), writes)
            self._introduce(use, clock)
            if access.layout is not None and access.layout.strides is None:
                self._weight += access.layout.offsets.size
        cache = self.cached[pipe][writes]
        if len(cache) >= _CACHED_ACCESSES:
            cache.clear()
        cache[access] = use
        return use

    def remember(self, instruction: Instruction, uses: list[Use]) -> None:
        if len(self.repeated) >= _CACHED_ACCESSES:
            self.repeated.clear()
        self.repeated[instruction] = uses

    def fold(self) -> None:
        """Keep only the latest use of each byte, for kernels whose accesses never repeat."""
        for use in sorted(self._uses.values(), key=attrgetter("stamp")):
            maps = self._folded[use.region.storage]
            channel = (use.pipe, use.writes)
            if channel not in maps:
                maps[channel] = LastTouch()
            maps[channel].mark(use.footprint, use.stamp, use)
        self.drop_uses()

    def drop_uses(self) -> None:
        """Uses refer to one another; unlinked, they free the core's memories at once."""
        for use in self._uses.values():
            use.rivals.clear()
            use.sleepers.clear()
        for reads, writes in self.cached:
            reads.clear()
            writes.clear()
        self.repeated.clear()
        self._uses.clear()
        self._shelves.clear()
        self._weight = 0

    def _introduce(self, use: Use, clock: Clock) -> None:
        storage, footprint = use.region.storage, use.footprint
        self._shelves[storage, use.writes].add(use)
        exempt = use.pipe if use.pipe in self._serial else None
        for writes in (True, False) if use.writes else (True,):
            for other in self._shelves[storage, writes].near(footprint):
                if other.pipe != exempt and footprint.overlaps(other.footprint):
                    use.add_rival(other)
                    if other is not use:
                        other.add_rival(use)
        for (pipe, writes), touched in self._folded[storage].items():
            may_clash = pipe != exempt and (writes or use.writes)
            if may_clash and (rival := touched.latest(footprint, clock[pipe])):
                use.add_rival(rival)
        # Squared, so that nested ranges, which all rival one another, are folded early.
        self._weight += _USE_WEIGHT + len(use.rivals) ** 2


class _Shelf:
    """Uses by size and then by address, so that a few large ones hide no small ones."""

    def __init__(self) -> None:
        self._by_size: dict[int, tuple[list[int], list[Use]]] = {}

    def add(self, use: Use) -> None:
        start, stop, _, _ = use.footprint
        starts, uses = self._by_size.setdefault(1 << (stop - start - 1).bit_length(), ([], []))
        place = bisect_left(starts, start)
        starts.insert(place, start)
        uses.insert(place, use)

    def near(self, footprint: Footprint) -> Iterator[Use]:
        """Every use that overlaps the footprint, and a few that come close."""
        start, stop, _, _ = footprint
        for size, (starts, uses) in self._by_size.items():
            yield from uses[bisect_left(starts, start - size + 1) : bisect_left(starts, stop)]
