"""Follows unwritten bytes through one core's instructions, to where they start to matter."""

from bisect import bisect_right
from collections import defaultdict

import numpy as np

from npucore.checks.uninit import propagation
from npucore.checks.uninit.global_shadow import GlobalShadow, GlobalShadows
from npucore.checks.uninit.origins import (
    PADDING,
    REGISTER,
    SCRATCH,
    STALE,
    Cause,
    Origins,
    overwritten,
)
from npucore.checks.uninit.shadow import ALL_BITS, NEVER_WRITTEN, LocalShadow
from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.instructions import Flow, Instruction, PaddingEffect, TracedEffect
from npucore.contract.launch import CoreView
from npucore.contract.observer import HANDSHAKES, CoreObserver
from npucore.contract.operands import Access, Borrowed, Generation, Region
from npucore.numerics.dtypes import Array

_SPOIL, _WITH_SCRATCH = Flow.SPOIL, (Flow.LANES, Flow.REDUCE)
# These effects may make unknown bits of their own.
_SPECIAL = (TracedEffect, PaddingEffect)
# For a region that is new, or in global memory. No access finds data here.
_UNSEEN = (None, LocalShadow())
# Some calls make a new region each time.
_MOST_REGIONS = 1 << 14


class UninitCheck(CoreObserver):
    """Keeps the shadows of one core's memories."""

    def __init__(self, core: CoreView, origins: Origins, in_global: GlobalShadows) -> None:
        self.core = core
        self._origins = origins
        self._global = in_global
        self._local: defaultdict[Space, LocalShadow] = defaultdict(LocalShadow)
        # By region on chip: the latest `voided` that its shadow shows, and that shadow.
        self._regions: dict[Region, tuple[Generation | None, LocalShadow]] = {}
        # What the reading half of a relay last took in.
        self._relayed = 0

    def before(self, instruction: Instruction) -> None:
        """Most accesses lie in one stretch of written bytes, and one bisection settles them."""
        regions, plain, writes = self._regions, self._global.plain, instruction.writes
        simple = not (instruction.flow is _SPOIL or isinstance(instruction.effect, _SPECIAL))
        for read in instruction.reads + writes if instruction.atomic else instruction.reads:
            if read.storage not in plain:
                voided, memory = regions.get(read.region, _UNSEEN)
                at = bisect_right(memory.edges, read.start)
                stale = voided is not read.region.voided
                if stale or memory.values[at - 1] or read.stop > memory.edges[at]:
                    simple = simple and self._has_data(read)
        if simple and len(writes) > 1:
            writes = self._results(instruction)
        for write in writes if simple else self._propagate(instruction):
            if write.storage not in plain:
                voided, memory = regions.get(write.region, _UNSEEN)
                at = bisect_right(memory.edges, write.start)
                written = not memory.values[at - 1] and write.stop <= memory.edges[at]
                if not written or voided is not write.region.voided:
                    self._set_written(write, written)

    def unknown_lanes(self, access: Access) -> Array:
        """Whether each element of an access has unknown bits."""
        shadow = self._load(access)
        return np.zeros(access.shape, bool) if shadow is None else np.asarray(shadow.any(axis=-1))

    def _memory(self, access: Access) -> LocalShadow | GlobalShadow | None:
        """The shadow memory behind an access. None if all of its storage holds data."""
        region = access.region
        if region.on_chip:
            return self._local_memory(region, region.start)
        return self._global.get(region.storage)

    def _local_memory(self, region: Region, start: int) -> LocalShadow:
        """If the region was allocated again, its bytes from `start` on lose their data first."""
        voided, memory = self._regions.get(region) or (None, self._local[region.storage.space])
        if voided is not region.voided and region.voided is not None and start < region.stop:
            stale = self._origins.new(STALE, region.voided.allocated_at or self.core.site)
            fresh = voided is None and memory.all_are(region.start, region.stop, NEVER_WRITTEN)
            if not fresh:
                memory.assign(start, region.stop, stale)
        if region.voided is not None or len(self._regions) < _MOST_REGIONS:
            self._regions[region] = region.voided, memory
        return memory

    def _has_data(self, access: Access) -> bool:
        memory = self._memory(access)
        # An overrun is a finding of its own, and would only be repeated here.
        if memory is None or not access.in_bounds or access.start == access.stop:
            return True
        return memory.has_data(access)

    def _load(self, access: Access) -> Array | None:
        """The shadow of an access, unless all its bytes hold data."""
        memory = None if self._has_data(access) else self._memory(access)
        shadow = None if memory is None else memory.load(access)
        # Another process may have written shared memory since the test above.
        return shadow if shadow is not None and shadow.any() else None

    def _set_written(self, write: Access, was_written: bool) -> None:
        region, layout = write.region, write.layout
        if was_written and write.start == region.start and not (layout and layout.has_gaps):
            # A tile replaces the last one, so only the rest of its buffer loses its data.
            self._local_memory(region, write.stop)
        elif memory := self._memory(write):
            memory.fill(write, 0)

    def _clobber(self, instruction: Instruction, places: tuple[Access, ...], cause: Cause) -> None:
        value = self._origins.new(cause, instruction.site)
        for access in places:
            if (memory := self._memory(access)) and access.in_bounds:
                memory.fill(access, value)

    def _results(self, instruction: Instruction) -> tuple[Access, ...]:
        """The writes that are not scratch memory. The others lose their data."""
        if len(instruction.writes) < 2 or instruction.flow not in _WITH_SCRATCH:
            return instruction.writes
        self._clobber(instruction, instruction.writes[1:], SCRATCH)
        return instruction.writes[:1]

    def _propagate(self, instruction: Instruction) -> list[Access]:
        """Store the shadows of the writes that get unknown bits, and return the other writes."""
        writes, effect = instruction.writes, instruction.effect
        if instruction.flow is _SPOIL:
            region = writes[0].region
            borrowed = isinstance(region, Borrowed) and overwritten(instruction.name, region)
            self._clobber(instruction, writes, borrowed or SCRATCH)
            return []
        inputs = [self._read(instruction, read) for read in instruction.reads]
        outputs = self._outputs(instruction, inputs)
        if instruction.atomic and writes and instruction.name not in HANDSHAKES:
            old = self._read(instruction, writes[0])
            if old is not None:
                does = f"combines its data with {np.count_nonzero(old)} unwritten bytes"
                self._origins.report(self.core, instruction, old, does)
        if isinstance(effect, PaddingEffect):
            self._clobber(instruction, effect.padding, PADDING)
        written = list(results := self._results(instruction))
        for write, output in zip(results, outputs, strict=False):
            if output.any() and write.in_bounds:
                kept = self._check_write(instruction, write, output, inputs)
                if kept is not None:
                    (self._memory(write) or self._global.add(write.storage)).store(write, kept)
                    written.remove(write)
        return written

    def _read(self, instruction: Instruction, read: Access) -> Array | None:
        shadow = self._load(read)
        return None if shadow is None else self._origins.extend(shadow, instruction, read)

    def _outputs(self, instruction: Instruction, inputs: list[Array | None]) -> list[Array]:
        """The shadows of the first writes. Without a write, unknown bits are used here."""
        effect, unknown = instruction.effect, [each for each in inputs if each is not None]
        if isinstance(effect, TracedEffect) and (unknown or effect.uses_registers):
            return self._traced(instruction, effect, inputs)
        if not unknown:
            return []
        if instruction.writes:
            return propagation.outputs(instruction, inputs)
        shadow, size = unknown[0], np.count_nonzero(unknown[0])
        if instruction.pipe is not Pipe.S:
            self._origins.report(self.core, instruction, shadow, f"takes in {size} unwritten bytes")
        # The kernel may well mask an integer of which some bits are known.
        elif instruction.reads[0].element.kind == "float" or (shadow & ALL_BITS == ALL_BITS).all():
            does = f"reads {size} unwritten bytes into a scalar"
            self._origins.report(self.core, instruction, shadow, does)
        return []

    def _traced(
        self, instruction: Instruction, effect: TracedEffect, inputs: list[Array | None]
    ) -> list[Array]:
        newest = propagation.newest(inputs)
        if effect.relays:
            if not instruction.writes:
                self._relayed = newest
            newest = newest or self._relayed
        bits = propagation.traced_bits(effect, instruction.reads, inputs)
        if bits is None or not bits.any():
            return []
        origin = (newest or self._origins.new(REGISTER, instruction.site)) & ~ALL_BITS
        shadow = np.where(bits != 0, bits.astype(np.int32) | origin, 0)
        if instruction.writes:
            return [shadow.reshape(propagation.byte_shape(instruction.writes[0]))]
        self._origins.report(self.core, instruction, shadow, "is controlled by unwritten bits")
        return []

    def _check_write(
        self, instruction: Instruction, write: Access, shadow: Array, inputs: list[Array | None]
    ) -> Array | None:
        """Report unknown bits that matter in this write. Return the shadow that it keeps."""
        if not write.region.on_chip and instruction.flow is not Flow.STAGE:
            first = write.region.describe(int(write.byte_offsets()[shadow != 0].min()))
            does = f"stores {np.count_nonzero(shadow)} bytes without data, the first at {first}"
            if _only_rounds_up(instruction, write, shadow):
                return self._origins.report_padding(self.core, instruction, shadow, does)
        # While some results hold data, the others may be padding. So may a row with no data at all.
        elif (
            instruction.flow is Flow.REDUCE
            and shadow.any(axis=-1).all()
            and not all(each is not None and each.all() for each in inputs)
        ):
            does = f"folds unwritten bytes into {write.region.name}"
        else:
            return shadow
        self._origins.report(self.core, instruction, shadow, does)
        return None


def _only_rounds_up(instruction: Instruction, write: Access, shadow: Array) -> bool:
    """Whether each burst of a store has data up to some point inside its last block."""
    layout, size = write.layout, write.element.size
    in_bursts = layout is None or (layout.strides or (0,))[-1] == size
    length = write.shape[-1] * size
    if instruction.flow is not Flow.COPY or not in_bursts or length % BLOCK_BYTES:
        return False
    bursts = shadow.reshape(-1, length)
    last = bursts[:, -BLOCK_BYTES:]
    empty = last & ALL_BITS == ALL_BITS
    data_follows = (last[:, :-1] != 0) & ~empty[:, 1:]
    return not (bursts[:, :-BLOCK_BYTES].any() or empty[:, 0].any() or data_follows.any())
