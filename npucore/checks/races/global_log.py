"""The history of global memory: one packed row per access, in a log per storage."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from struct import Struct
from typing import NamedTuple

import numpy as np

from npucore.checks.races.changes import Changes
from npucore.checks.races.clocks import Clock
from npucore.checks.races.footprints import Footprint, LastTouch
from npucore.contract.findings import Site
from npucore.contract.hardware import Pipe, PipePair
from npucore.contract.instructions import Atomic, Instruction
from npucore.contract.layout import Layout
from npucore.contract.observer import HANDSHAKES, SINGLE_POST
from npucore.contract.operands import Access, Region, Storage
from npucore.numerics.dtypes import Array

# One row, as it is written and as it is read. `core` and `origin` are indices; `clock` is what
# the row's pipe knew of its own core.
PACKING = Struct(f"=qqIII{len(Pipe)}I")
_ROW = np.dtype(
    [
        ("start", np.int64),
        ("stop", np.int64),
        ("stamp", np.uint32),
        ("core", np.uint32),
        ("origin", np.uint32),
        ("clock", np.uint32, len(Pipe)),
    ]
)


SCALAR_ACCESSES = frozenset({"get_value", "set_value"})


class Role(Enum):
    """What a row stands for."""

    DIRECT = auto()
    # An access that other cores cannot race with: it stays in the cache, or is a handshake.
    PRIVATE = auto()
    # The traffic of the scalar cache. Lane S of such a row's clock holds its beginning.
    LOAD = auto()
    STORE = auto()
    REST_OF_LINE = auto()

    @property
    def cached(self) -> bool:
        return self not in (Role.DIRECT, Role.PRIVATE)


@dataclass(frozen=True)
class Origin:
    """What the rows from one operand of one line have in common."""

    site: Site
    name: str
    pipe: Pipe
    writes: bool
    atomic: Atomic | None
    region: Region
    layout: Layout | None
    role: Role

    def footprint(self, start: int, stop: int) -> Footprint:
        return Footprint.inside(self.region, start, stop, self.layout)


class Sighting(NamedTuple):
    """From `stamp` on, a core knows that a write has reached the bytes `start:stop`."""

    core: int
    stamp: int
    start: int
    stop: int


class StorageLog:
    """All cores' accesses to one storage, in the order of their stamps."""

    def __init__(self, auto_synced: frozenset[PipePair]) -> None:
        self.packed = bytearray()
        self.origins: list[Origin] = []
        self.written = False
        # No write so far reaches past this offset.
        self.frontier = 0
        self.changes = Changes()
        # The rows that are meant to meet writes unordered, as polls are. Each counts only for
        # these bytes.
        self.narrowed: dict[int, tuple[int, int]] = {}
        # By row: the polls that have seen this write.
        self.sightings: dict[int, list[Sighting]] = {}
        # Whether the compiler may have a conflict to order here, as of a scalar access with a DMA.
        self.auto_synced = False
        self._pairs = auto_synced
        self._pipes: set[Pipe] = set()

    def __len__(self) -> int:
        return len(self.packed) // PACKING.size

    def add_origin(self, origin: Origin) -> int:
        self.origins.append(origin)
        self._pipes.add(origin.pipe)
        self.written |= origin.writes
        self.auto_synced = self.written and any(map(self._pipes.issuperset, self._pairs))
        return len(self.origins) - 1

    def row(self, index: int) -> tuple[int, ...]:
        return PACKING.unpack_from(self.packed, index * PACKING.size)

    def rows(self) -> Array:
        """A view of the rows. The log cannot grow while it is held."""
        return np.frombuffer(self.packed, _ROW)


class GlobalLog:
    """A launch's logs."""

    def __init__(self, auto_synced: frozenset[PipePair], has_cache: bool) -> None:
        self._auto_synced = auto_synced
        self._private = HANDSHAKES | SCALAR_ACCESSES if has_cache else HANDSHAKES
        self.logs: dict[Storage, StorageLog] = {}
        # The log and origin index for each operand seen so far, by the key that `enter` gets.
        self.entries: dict[object, tuple[StorageLog, int]] = {}

    def enter(
        self,
        key: object,
        instruction: Instruction,
        access: Access,
        writes: bool,
        role: Role | None = None,
    ) -> tuple[StorageLog, int]:
        if access.storage not in self.logs:
            self.logs[access.storage] = StorageLog(self._auto_synced)
        log = self.logs[access.storage]
        private = instruction.name in self._private and instruction.atomic is not SINGLE_POST
        origin = Origin(
            instruction.site,
            instruction.name,
            instruction.pipe,
            writes,
            instruction.atomic if writes else None,
            access.region,
            access.layout,
            role or (Role.PRIVATE if private else Role.DIRECT),
        )
        entry = self.entries[key] = (log, log.add_origin(origin))
        return entry


class Trail:
    """One core's part of a log, as interval maps.

    The compiler's flags around a scalar access order later work too, so such conflicts cannot
    wait for the sweep. Only an `auto_synced` log needs a trail.
    """

    def __init__(self, log: StorageLog, core: int, first_stamp: int) -> None:
        self._log = log
        self._core = core
        self._read_up_to = bisect_left(log.rows()["stamp"], first_stamp) * PACKING.size
        self._touched: dict[tuple[Pipe, bool, Atomic | None], LastTouch[Origin]] = {}

    def unfinished(
        self, index: int, access: Access, clock: Clock, pipes: frozenset[int]
    ) -> Iterator[Pipe]:
        """Those of `pipes` whose conflict with an access from origin `index` is still open."""
        self._catch_up()
        origin = self._log.origins[index]
        footprint = origin.footprint(access.start, access.stop)
        for (pipe, writes, atomic), touched in self._touched.items():
            commutes = atomic is origin.atomic if atomic else not (writes or origin.writes)
            if pipe in pipes and not commutes and touched.latest(footprint, clock[pipe]):
                yield pipe

    def _catch_up(self) -> None:
        log = self._log
        fresh, self._read_up_to = log.packed[self._read_up_to :], len(log.packed)
        for start, stop, stamp, core, index, *_ in PACKING.iter_unpack(fresh):
            if core == self._core and not (origin := log.origins[index]).role.cached:
                channel = (origin.pipe, origin.writes, origin.atomic)
                if channel not in self._touched:
                    self._touched[channel] = LastTouch()
                self._touched[channel].mark(origin.footprint(start, stop), stamp, origin)
