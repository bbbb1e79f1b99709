"""Following unwritten bytes through instructions, to where they start to matter."""

from collections import defaultdict
from functools import partial, reduce
from types import BuiltinFunctionType, FunctionType

import numpy as np

from npucore.checks.uninit.global_shadow import GlobalMarks, GlobalState
from npucore.checks.uninit.origins import (
    PADDING,
    REGISTER,
    SCRATCH,
    STALE,
    Cause,
    Trails,
    overwritten,
)
from npucore.checks.uninit.shadow import ALL_BITS, TRAIL_SHIFT, Marks
from npucore.contract.findings import Site
from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.instructions import Flow, Instruction, PaddingEffect, TracedEffect, lines_up
from npucore.contract.launch import CoreView
from npucore.contract.observer import HANDSHAKES
from npucore.contract.operands import Access, Borrowed, Region, Storage
from npucore.numerics.dtypes import Array

_COPY, _LANES, _REDUCE, _SPOIL, _GM = Flow.COPY, Flow.LANES, Flow.REDUCE, Flow.SPOIL, Space.GM
_REMEMBERED_ACCESSES = 4096
# With more regions than this, forgetting everything is quicker than searching them.
_SEARCHED_REGIONS = 32


class Unwritten:
    """The marks of one core's memories."""

    def __init__(self, core: CoreView, trails: Trails, in_global: GlobalState) -> None:
        self._core = core
        self._trails = trails
        self._on_chip: dict[Storage, Marks] = {}
        # Accesses known to hold data throughout, each with its region's lease at the time.
        self._written: dict[Access, object] = {}
        self._written_in: defaultdict[Region, set[Access]] = defaultdict(set)
        # Those of them that cover their region.
        self._whole: set[Access] = set()
        self._leases: dict[Region, object] = {}
        self._global, self._plain = in_global, in_global.plain
        # The mark that the reading half of a relay last met.
        self._taken_in = 0

    def before(self, instruction: Instruction) -> None:
        written = self._written
        for read in instruction.reads:
            if written.get(read, 0) == read.region.voided:
                continue
            if read.storage not in self._plain and not self._holds_data(read):
                self._follow(instruction)
                return
        writes, flow = instruction.writes, instruction.flow
        if (
            (type(instruction.effect) not in _PLAIN and isinstance(instruction.effect, _SPECIAL))
            or flow is _SPOIL
            or instruction.atomic is not None
        ):
            self._follow(instruction)
            return
        if len(writes) > 1 and (flow is _LANES or flow is _REDUCE):
            self._spoil(writes[1:], SCRATCH, instruction.site)
            writes = writes[:1]
        for write in writes:
            region = write.region
            if write in self._whole:
                # A tile that replaces the last one, byte for byte, changes no mark.
                written[write] = self._leases[region] = region.voided
            elif write.storage not in self._plain and written.get(write, 0) != region.voided:
                self._fill(write)

    def lanes(self, access: Access) -> Array:
        """Whether each element of an access has unknown bits."""
        marks = self._load(access)
        return np.zeros(access.shape, bool) if marks is None else np.asarray(marks.any(axis=-1))

    def _marks(self, access: Access) -> Marks | GlobalMarks | None:
        """The marks of the access's storage, up to date for its region. None if it needs none."""
        storage, region = access.storage, access.region
        if storage.space is _GM:
            return self._global.marks(storage)
        marks = self._on_chip.get(storage)
        if marks is None:
            marks = self._on_chip[storage] = Marks(storage.data.size)
        if region.voided is not None and self._leases.get(region) != region.voided:
            first = region not in self._leases
            self._leases[region] = region.voided
            if not (first and marks.all_are(region.start, region.stop, ALL_BITS)):
                marks.assign(
                    region.start,
                    region.stop,
                    self._trails.start(STALE, region.voided.allocated_at or self._core.site),
                )
                self._forget(region)
        return marks

    def _holds_data(self, access: Access) -> bool:
        # An overrun is a finding of its own, and would only be repeated here.
        marks = self._marks(access)
        if marks is None or not access.in_bounds or access.start == access.stop:
            return True
        if not marks.holds_data(access):
            return False
        self._remember(access)
        return True

    def _remember(self, access: Access) -> None:
        if access.storage.space is not _GM:
            if len(self._written) >= _REMEMBERED_ACCESSES:
                self._forget_all()
            region, layout = access.region, access.layout
            self._written[access] = region.voided
            self._written_in[region].add(access)
            spans = access.start == region.start and access.stop == region.stop
            if spans and (layout is None or not layout.has_gaps):
                self._whole.add(access)

    def _forget(self, region: Region) -> None:
        """Some bytes of the region have lost their data, in every region that shares them."""
        if len(self._written_in) > _SEARCHED_REGIONS:
            self._forget_all()
        storage, start, stop = region.storage, region.start, region.stop
        for other, accesses in self._written_in.items():
            if other.storage is storage and other.start < stop and start < other.stop:
                self._whole -= accesses
                while accesses:
                    del self._written[accesses.pop()]

    def _forget_all(self) -> None:
        self._written.clear()
        self._written_in.clear()
        self._whole.clear()

    def _load(self, access: Access) -> Array | None:
        if self._written.get(access, 0) == access.region.voided or self._holds_data(access):
            return None
        marks = self._marks(access)
        loaded = None if marks is None else marks.load(access)
        # Another process may have written shared memory since the test above.
        return loaded if loaded is not None and loaded.any() else None

    def _fill(self, write: Access) -> None:
        if marks := self._marks(write):
            marks.fill(write, 0)
            self._remember(write)

    def _spoil(self, accesses: tuple[Access, ...], cause: Cause, site: Site) -> None:
        mark = self._trails.start(cause, site)
        for access in accesses:
            marks = self._marks(access)
            known = isinstance(marks, Marks) and marks.all_are(access.start, access.stop, mark)
            if marks and access.in_bounds and not known:
                marks.fill(access, mark)
                self._forget(access.region)

    def _follow(self, instruction: Instruction) -> None:
        """The slow path: marks are read, or the instruction may make some."""
        writes, flow, effect = instruction.writes, instruction.flow, instruction.effect
        if flow is _SPOIL:
            region = writes[0].region
            borrowed = isinstance(region, Borrowed) and overwritten(instruction.name, region)
            self._spoil(writes, borrowed or SCRATCH, instruction.site)
            return
        found = [self._load_along(instruction, read) for read in instruction.reads]
        results: list[Array | None] = [None] * len(writes)
        traced = isinstance(effect, TracedEffect) and effect.uses_registers
        if traced or any(marks is not None for marks in found):
            results = self._results(instruction, found)
        if instruction.atomic and writes and instruction.name not in HANDSHAKES:
            held = self._load_along(instruction, writes[0])
            if held is not None:
                self._report(instruction, held, "combines its data with {} unwritten bytes")
        if isinstance(effect, PaddingEffect):
            self._spoil(effect.padding, PADDING, instruction.site)
        if flow is _LANES or flow is _REDUCE:
            self._spoil(writes[1:], SCRATCH, instruction.site)
            writes = writes[:1]
        # Reducing a row with no data at all is work on padding, whose result may be dropped.
        folds = flow is _REDUCE and not all(marks is not None and marks.all() for marks in found)
        for write, result in zip(writes, results, strict=False):
            if result is None or not result.any():
                self._fill(write)
                continue
            kept = self._kept_by(instruction, write, result, folds)
            if kept is None:
                self._fill(write)
                continue
            (self._marks(write) or self._global.follow(write.storage)).store(write, kept)
            self._forget(write.region)

    def _load_along(self, instruction: Instruction, read: Access) -> Array | None:
        marks = self._load(read)
        return None if marks is None else self._trails.extend(marks, instruction, read)

    def _kept_by(
        self, instruction: Instruction, write: Access, result: Array, folds: bool
    ) -> Array | None:
        """The marks that a write keeps. Where they end because they matter, report them."""
        if not write.in_bounds:
            return None
        if write.storage.space is _GM and instruction.flow is not Flow.STAGE:
            first = write.region.describe(int(write.byte_offsets()[result != 0].min()))
            does = f"stores {np.count_nonzero(result)} bytes without data, the first at {first}"
            if not _only_rounds_up(instruction, write, result):
                self._trails.report(self._core, instruction, int(result.max()), does)
                return None
            mark = self._trails.report_padding(self._core, instruction, int(result.max()), does)
            return np.where(result & ALL_BITS == ALL_BITS, mark, 0)
        # While some results are sound, the others may belong to padding.
        if folds and result.any(axis=-1).all():
            self._report(instruction, result, "folds unwritten bytes into ", write.region.name)
            return None
        return result

    def _report(self, instruction: Instruction, marks: Array, does: str, place: str = "") -> None:
        does = does.format(np.count_nonzero(marks)) + place
        self._trails.report(self._core, instruction, int(marks.max()), does)

    def _results(self, instruction: Instruction, found: list[Array | None]) -> list[Array | None]:
        """The marks of each write. An instruction without one is the end of the way."""
        reads, writes, flow = instruction.reads, instruction.writes, instruction.flow
        marked = [marks for marks in found if marks is not None]
        latest = max((int(marks.max()) for marks in marked), default=0)
        nothing: list[Array | None] = [None] * len(writes)
        if isinstance(instruction.effect, TracedEffect):
            bits = _traced_bits(instruction.effect, reads, found)
            if instruction.effect.relays:
                if not writes:
                    self._taken_in = latest
                latest = latest or self._taken_in
            if bits is None or not bits.any():
                return nothing
            trail = (latest or self._trails.start(REGISTER, instruction.site)) & ~ALL_BITS
            result = np.where(bits != 0, bits.astype(np.int32) | trail, 0)
            if writes:
                return [result.reshape(_byte_shape(writes[0])), *nothing[1:]]
            self._report(instruction, result, "is steered by unwritten bits")
            return []
        if not writes:
            if instruction.pipe is not Pipe.S:
                self._report(instruction, marked[0], "takes in {} unwritten bytes")
            # The kernel may well mask an integer of which some bits are known.
            elif reads[0].element.kind == "float" or (marked[0] & ALL_BITS == ALL_BITS).all():
                self._report(instruction, marked[0], "reads {} unwritten bytes into a scalar")
            return []
        shape = _byte_shape(writes[0])
        if flow in (_COPY, Flow.STAGE) and marked[0].shape == shape:
            return [marked[0], *nothing[1:]]
        if flow is Flow.REARRANGE:
            return _rearranged(instruction, found)
        if flow is _LANES and all(lines_up(read, writes[0]) for read in reads):
            worst = reduce(np.maximum, [_per_element(marks) for marks in marked])
            worst = np.where(worst != 0, worst | ALL_BITS, 0)
            return [np.broadcast_to(worst[..., None], shape), *nothing[1:]]
        everything = latest >> TRAIL_SHIFT << TRAIL_SHIFT | ALL_BITS
        return [np.full(_byte_shape(write), everything, np.int32) for write in writes]


_SPECIAL = (TracedEffect, PaddingEffect)
# Nearly every effect is one of these, and an `isinstance` that fails is slow.
_PLAIN = frozenset({FunctionType, BuiltinFunctionType, partial, np.ufunc})


def _only_rounds_up(instruction: Instruction, write: Access, result: Array) -> bool:
    """Whether each burst of a store has data up to some point inside its last block."""
    layout, size = write.layout, write.element.size
    in_bursts = layout is None or (layout.strides or (0,))[-1] == size
    length = write.shape[-1] * size
    if instruction.flow is not _COPY or not in_bursts or length % BLOCK_BYTES:
        return False
    bursts = result.reshape(-1, length)
    last = bursts[:, -BLOCK_BYTES:]
    empty = last & ALL_BITS == ALL_BITS
    data_follows = (last[:, :-1] != 0) & ~empty[:, 1:]
    return not (bursts[:, :-BLOCK_BYTES].any() or empty[:, 0].any() or data_follows.any())


def _byte_shape(access: Access) -> tuple[int, ...]:
    return (*access.shape, access.element.size)


def _per_element(marks: Array) -> Array:
    # NumPy is slow to reduce over so short an axis.
    return reduce(np.maximum, [marks[..., byte] for byte in range(marks.shape[-1])])


def _traced_bits(
    effect: TracedEffect, reads: tuple[Access, ...], found: list[Array | None]
) -> Array | None:
    unknown = [
        np.zeros(read.shape, f"u{read.element.size}")
        if marks is None
        else marks.astype(np.uint8, order="C").view(f"u{read.element.size}")[..., 0]
        for read, marks in zip(reads, found, strict=True)
    ]
    bits = effect.follow([read.load() for read in reads], unknown)
    return None if bits is None else np.ascontiguousarray(bits).reshape(-1).view(np.uint8)


def _rearranged(instruction: Instruction, found: list[Array | None]) -> list[Array | None]:
    """Let the effect move the marks, one byte of each element at a time."""
    sources = [
        np.zeros(_byte_shape(read), np.int32) if marks is None else marks
        for read, marks in zip(instruction.reads, found, strict=True)
    ]
    results = [np.zeros(_byte_shape(write), np.int32) for write in instruction.writes]
    for byte in range(sources[0].shape[-1]):
        instruction.effect(*(marks[..., byte] for marks in (*sources, *results)))
    return [*results]
