"""Keeping the elements that a bit pattern selects, side by side."""

import numpy as np

from npucore.contract.features import Feature
from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Flow, Op, Traced
from npucore.contract.operands import Pointer
from npucore.isa.rearrange.moves import (
    check_operands,
    check_type,
    keep_apart,
    lane_offsets,
    move,
    peek,
)
from npucore.isa.vector.addressing import (
    REPEAT_BYTES,
    Stride,
    checked_count,
    checked_stride,
    in_field,
)
from npucore.isa.vector.mask_register import MaskRegister
from npucore.machine.core import Core
from npucore.numerics.dtypes import UINT8, UNSIGNED_OF_SIZE, Array
from npucore.numerics.sizes import ceil_div

_NAME = "gather_mask"
# Each built-in pattern keeps one lane in every few: (how many, which).
_PATTERNS = {1: (2, 0), 2: (2, 1), 3: (4, 0), 4: (4, 1), 5: (4, 2), 6: (4, 3), 7: (1, 0)}


class _Kept:
    """The register with the number of elements that the last gather_mask kept."""

    def __init__(self, core: Core) -> None:
        self.count: int | None = None
        self.spoiled_by: tuple[str, Site] | None = None


def gather_mask(
    core: Core,
    dst: Pointer,
    src: Pointer,
    pattern: Pointer | int,
    counter: int | None,
    times: int,
    stride: Stride,
    pattern_step: int,
) -> int:
    """Give the number kept. With no `counter`, each repeat is a whole one."""
    check_operands(core, _NAME, dst, src)
    times = in_field(core, _NAME, "repeat_times", times, 16)
    stride = checked_stride(core, _NAME, "src0", stride, 8, 16)
    size = dst.element.size
    length = REPEAT_BYTES // size
    if counter is not None and counter < 1:
        core.report(Kind.BAD_PARAMETER, f"{_NAME} has mask {counter}; reduce_mode needs 1 or more")
        times = counter = 0
    if counter is not None and core.launch.chip.offers(Feature.COUNTS_TOTAL, _NAME):
        total, times = counter, ceil_div(counter, length)
    else:
        length = counter or length
        total = times * length
    checked_count(core, _NAME, max(total, length))

    taking_part = np.arange(times * length).reshape(times, length) < total
    if isinstance(pattern, Pointer):
        check_type(core, _NAME, "a pattern", pattern, UNSIGNED_OF_SIZE[size])
        chosen = _from_tensor(core, pattern, taking_part, pattern_step)
    else:
        chosen = taking_part & _built_in(core, pattern, length)
    offsets = lane_offsets(length, size, times, stride)[chosen]
    if offsets.size:
        read, write = src.indexed(offsets), dst.dense(offsets.size)
        # In place is safe for as long as the writes trail the reads.
        if (dst.offset + np.arange(offsets.size) * size > src.offset + offsets).any():
            keep_apart(core, _NAME, write, read)
        move(core, _NAME, read, write)
    core.state(MaskRegister).leave(core, _NAME, counter or 0)
    core.state(_Kept).count, core.state(_Kept).spoiled_by = offsets.size, None
    return int(offsets.size)


def after_own_gather(core: Core, name: str) -> None:
    """The library's `name` has run a gather_mask of its own."""
    core.state(MaskRegister).leave(core, name, 0)
    core.state(_Kept).spoiled_by = (name, core.site)


def get_gather_mask_remain_count(core: Core) -> int:
    kept = core.state(_Kept)
    if kept.spoiled_by:
        other, site = kept.spoiled_by
        core.report(
            Kind.UNINITIALIZED,
            f"get_gather_mask_remain_count reads a count that {other} has overwritten",
            "read the count straight after gather_mask",
            locations=[core.locate(), core.locate(site, note="overwritten here")],
        )
    elif kept.count is None:
        core.report(Kind.UNINITIALIZED, "get_gather_mask_remain_count comes before any gather_mask")
    return kept.count or 0


def _built_in(core: Core, pattern: int, length: int) -> Array:
    if pattern not in _PATTERNS:
        core.fail(
            Kind.BAD_PARAMETER, f"{_NAME} has pattern {pattern}; the built-in ones are 1 to 7"
        )
    core.require(_NAME, f"pattern-{pattern}")
    period, phase = _PATTERNS[pattern]
    chosen: Array = np.arange(length) % period == phase
    return chosen


def _from_tensor(core: Core, pattern: Pointer, taking_part: Array, step: int) -> Array:
    step = in_field(core, _NAME, "src1_repeat_stride", step, 8)
    repeat, lane = np.nonzero(taking_part)
    chosen = np.zeros_like(taking_part)
    if lane.size:
        bits = pattern.moved(0, UINT8).indexed(repeat * step * BLOCK_BYTES + lane // 8)
        chosen[taking_part] = peek(core, _NAME, bits) >> lane % 8 & 1
        effect = Traced(
            lambda _: None, lambda _, unknown: (unknown[0] >> lane % 8 & 1).astype(np.uint8)
        )
        core.issue(_NAME, Pipe.V, Flow.OPAQUE, effect, (bits,), ())
    return chosen


OPS = (
    Op(_NAME, gather_mask, Pipe.V),
    Op("get_gather_mask_remain_count", get_gather_mask_remain_count, Pipe.V),
)
