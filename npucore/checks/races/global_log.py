"""The history of global memory: one packed row per access, in a log per storage."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum, auto
from struct import Struct
from typing import NamedTuple

import numpy as np

from npucore.checks.races.changes import Changes
from npucore.checks.races.clocks import PIPES, Clock
from npucore.checks.races.footprints import Footprint, LastAccess, Range, footprint_of
from npucore.contract.findings import Site
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Atomic, Instruction
from npucore.contract.layout import Layout
from npucore.contract.observer import HANDSHAKES, SINGLE_POST
from npucore.contract.operands import Access, Region, Storage
from npucore.numerics.dtypes import Array

# A row, for writing and for reading. `core` and `source` are indices. `clock` is that of its pipe.
_PACKING = Struct(f"=qqIII{PIPES}I")
_ROW = np.dtype(f"i8, i8, u4, u4, u4, ({PIPES},)u4")
_ROW.names = ("start", "stop", "stamp", "core", "source", "clock")
SCALAR_ACCESSES = frozenset({"get_value", "set_value"})


class Role(IntEnum):
    """What a row stands for."""

    DIRECT = auto()
    # An access that other cores cannot race with: it stays in the cache, or is a handshake.
    PRIVATE = auto()
    # The traffic of the scalar cache. Such a row lasts from lane S of its clock to its stamp.
    LOAD = auto()
    STORE = auto()
    REST_OF_LINE = auto()

    @property
    def cached(self) -> bool:
        return self not in (Role.DIRECT, Role.PRIVATE)


class Source(NamedTuple):
    """What the rows from one operand of one line have in common."""

    site: Site
    name: str
    pipe: Pipe
    writes: bool
    atomic: Atomic | None
    region: Region
    layout: Layout | None
    role: Role = Role.DIRECT


# Those of a `Source`, in a plain tuple, which is much quicker to make.
_Fields = tuple[Site, str, Pipe, bool, Atomic | None, Region, Layout | None, Role]
_DIRECT = Role.DIRECT


class Row(NamedTuple):
    source: Source
    start: int
    stop: int
    stamp: int
    core: int
    clock: Clock

    @property
    def footprint(self) -> Footprint:
        return self.source.region, self.start, self.stop, self.source.layout

    @property
    def beginning(self) -> int:
        """A conflicting access must be done before this stamp."""
        return self.clock[Pipe.S] if self.source.role.cached else self.stamp


class Sighting(NamedTuple):
    """From `stamp` on, a core knows that a write has reached the bytes `start:stop`."""

    core: int
    stamp: int
    start: int
    stop: int


class StorageLog:
    """All cores' accesses to one storage, in the order of their stamps."""

    def __init__(self) -> None:
        self.packed = bytearray()
        self.sources: list[Source] = []
        self.pipes: set[int] = set()
        self.written = False
        # No write so far reaches past this offset.
        self.frontier = 0
        self.changes = Changes()
        # The rows that may meet writes in any order, as polls do. Each counts only for these bytes.
        self.narrowed: dict[int, Range] = {}
        # By row: the polls that have seen this write.
        self.sightings: dict[int, list[Sighting]] = {}

    def __len__(self) -> int:
        return len(self.packed) // _PACKING.size

    def __getitem__(self, index: int) -> Row:
        fields = _PACKING.unpack_from(self.packed, index * _PACKING.size)
        start, stop, stamp, core, source, *clock = fields
        return Row(self.sources[source], start, stop, stamp, core, clock)

    def rows(self) -> Array:
        """A view of the rows. The log cannot grow while it is held."""
        return np.frombuffer(self.packed, _ROW)


class GlobalLog:
    """A launch's logs."""

    def __init__(self, cache_line: int, cores: int) -> None:
        self.logs: defaultdict[Storage, StorageLog] = defaultdict(StorageLog)
        self.cache_line = cache_line
        # Those that have used any of the logs.
        self.pipes: set[int] = set()
        # The running instruction's rows that may overwrite another core's, with the old bytes.
        self.overwrites: list[tuple[StorageLog, int, Access, bytes]] = []
        self._private = HANDSHAKES | SCALAR_ACCESSES if cache_line else HANDSHAKES
        self._several_cores = cores > 1
        # The log and index of each source.
        self._sources: dict[_Fields, tuple[StorageLog, int]] = {}

    def add(
        self,
        instruction: Instruction,
        access: Access,
        writes: bool,
        stamp: int,
        core: int,
        clock: Clock,
    ) -> None:
        """Log an access that is about to take effect."""
        site, name, atomic = instruction.site, instruction.name, instruction.atomic
        source = site, name, instruction.pipe, writes, atomic, access.region, access.layout, _DIRECT
        log, index = self._sources.get(source) or self._add_source(source)
        if writes:
            overwrites = access.start < log.frontier and self._several_cores and not atomic
            if overwrites and log.sources[index].role is _DIRECT:
                self.overwrites.append((log, len(log), access, _bytes_of(access)))
            if access.stop > log.frontier:
                log.frontier = access.stop
        log.packed += _PACKING.pack(access.start, access.stop, stamp, core, index, *clock)

    def add_traffic(
        self, source: _Fields, span: Range, stamp: int, core: int, clock: Clock
    ) -> None:
        """Log what the scalar cache has done."""
        log, index = self._sources.get(source) or self._add_source(source)
        log.packed += _PACKING.pack(*span, stamp, core, index, *clock)

    def note_changes(self) -> None:
        """The instruction has run. Compare what it wrote with what was there."""
        for log, row, access, old in self.overwrites:
            log.changes.note(row, old, _bytes_of(access), access.element.size)
        self.overwrites.clear()

    def close(self) -> list[StorageLog]:
        """Hand over the logs that can hold a race."""
        # An instruction that was interrupted might have written equal values.
        for log, row, _, _ in self.overwrites:
            if row < len(log):
                log.narrowed[row] = (0, 0)
        logs = [log for log in self.logs.values() if log.written and len(log) > 1]
        self.logs.clear()
        self._sources.clear()
        return logs

    def _add_source(self, key: _Fields) -> tuple[StorageLog, int]:
        source = Source(*key)
        private = source.name in self._private and source.atomic is not SINGLE_POST
        role = Role.PRIVATE if private and source.role is Role.DIRECT else source.role
        atomic = source.atomic if source.writes else None
        log = self.logs[source.region.storage]
        log.sources.append(source._replace(atomic=atomic, role=role))
        log.written |= source.writes
        log.pipes.add(source.pipe)
        self.pipes.add(source.pipe)
        entry = self._sources[key] = log, len(log.sources) - 1
        return entry


class PendingAccesses:
    """One core's part of a log, as interval maps.

    The compiler's flags around a scalar access also order later work, so such a conflict cannot
    wait for the sweep.
    """

    def __init__(self, log: StorageLog, core: int, first_stamp: int) -> None:
        self._log = log
        self._core = core
        self._read = bisect_left(log.rows()["stamp"], first_stamp) * _PACKING.size
        self._maps: defaultdict[tuple[Pipe, bool, Atomic | None], LastAccess[Source]]
        self._maps = defaultdict(LastAccess)

    def conflicts(
        self, access: Access, writes: bool, atomic: Atomic | None, clock: Clock, pipes: set[int]
    ) -> Iterator[Pipe]:
        """Those of `pipes` that have an unfinished access which conflicts with this one."""
        self._catch_up()
        for (pipe, other_writes, other_atomic), last in self._maps.items():
            commutes = atomic is other_atomic if atomic else not (writes or other_writes)
            if pipe in pipes and not commutes and last.latest(footprint_of(access), clock[pipe]):
                yield pipe

    def _catch_up(self) -> None:
        log = self._log
        fresh, self._read = log.packed[self._read :], len(log.packed)
        for start, stop, stamp, core, index, *_ in _PACKING.iter_unpack(fresh):
            if core == self._core and not (source := log.sources[index]).role.cached:
                last = self._maps[source.pipe, source.writes, source.atomic]
                last.add((source.region, start, stop, source.layout), stamp, source)


def _bytes_of(access: Access) -> bytes:
    return (access.load() if access.view is None else access.view).tobytes()
