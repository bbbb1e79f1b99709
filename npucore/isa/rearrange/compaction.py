"""Keeping the elements that a bit pattern selects, side by side."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from npucore.contract.features import Feature
from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Flow, Traced
from npucore.contract.operands import Access, Operand, Pointer
from npucore.isa.fields import checked_count, in_field
from npucore.isa.operands import keep_apart, require_type, require_vector_operands
from npucore.isa.rearrange.moves import give, issue_move, peek
from npucore.isa.vector.lanes import REPEAT_BYTES, Stride, element_offsets
from npucore.isa.vector.masks import leave_mask
from npucore.machine.context import Context, RegisterValue
from npucore.machine.core import Core
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction, routine
from npucore.numerics.dtypes import UINT8, UNSIGNED_OF_SIZE, Array
from npucore.numerics.sizes import ceil_div

_NAME = "gather_mask"
# Each built-in pattern keeps one lane in every few: (how many, which).
_PATTERNS = {1: (2, 0), 2: (2, 1), 3: (4, 0), 4: (4, 1), 5: (4, 2), 6: (4, 3), 7: (1, 0)}


class GatherMaskParams(NamedTuple):
    """src0 is the data and src1 the pattern."""

    src0_block_stride: int = 1
    repeat_times: int = 1
    src0_repeat_stride: int = 0
    src1_repeat_stride: int = 0


@dataclass(frozen=True)
class _Kept(RegisterValue):
    """The number of elements that the kernel's last GatherMask kept."""

    count: int | None = None


@dataclass(frozen=True)
class _Overwritten(RegisterValue):
    """The library call that has run a GatherMask of its own since then, and its line."""

    by: tuple[str, Site] | None = None


@instruction(_NAME, Pipe.V)
def gather_mask(
    core: Decoder,
    dst: Operand,
    src0: Operand,
    pattern: Operand | int,
    reduce_mode: bool,
    mask: int,
    params: GatherMaskParams,
) -> None:
    """Pack the elements whose pattern bit is 1, and give their number.

    `mask` is a count of elements, and matters only with `reduce_mode`.
    """
    size = require_vector_operands(core, _NAME, dst, src0).size
    times = in_field(core, _NAME, "[[repeat_times]]", params.repeat_times, 16)
    stride = Stride(params.src0_block_stride, params.src0_repeat_stride)
    stride = stride.checked(core, _NAME, "src0", 8, 16)
    counter, length = mask if reduce_mode else 0, REPEAT_BYTES // size
    if reduce_mode and mask < 1:
        message = f"[[{_NAME}]] has mask {mask}; [[reduce_mode]] needs 1 or more"
        core.report(Kind.BAD_PARAMETER, message)
        times = counter = 0
    if reduce_mode and core.chip.offers(Feature.COUNTS_TOTAL, _NAME):
        total, times = counter, ceil_div(counter, length)
    else:
        length = counter or length
        total = times * length
    checked_count(core, _NAME, max(total, length))
    leave_mask(core, _NAME, counter)

    offsets = stride.offsets(length, size, times).reshape(-1)[:total]
    repeat, lane = np.divmod(np.arange(total), length)
    if isinstance(pattern, int):
        period, phase = _built_in(core, pattern)
        core.then(give, _pack(core, dst, src0, offsets[lane % period == phase]))
    else:
        require_type(core, _NAME, "a pattern", pattern, UNSIGNED_OF_SIZE[size])
        step = in_field(core, _NAME, "[[src1_repeat_stride]]", params.src1_repeat_stride, 8)
        bits = pattern.moved(0, UINT8).indexed(repeat * step * BLOCK_BYTES + lane // 8)
        core.then(_pack_by_tensor, dst, src0, offsets, bits, (lane % 8).astype(np.uint8))


@routine("get_gather_mask_remain_count", Pipe.V)
def get_gather_mask_remain_count(core: Core) -> int:
    """How many elements the last `gather_mask` kept."""
    name, count = "[[get_gather_mask_remain_count]]", core.read(_Kept).count
    if overwritten := core.read(_Overwritten).by:
        other, site = overwritten
        core.report(
            Kind.UNINITIALIZED,
            f"{name} reads a count that [[{other}]] has overwritten",
            "read the count straight after [[gather_mask]]",
            locations=[core.locate(), core.locate(site, note="overwritten here")],
        )
    elif count is None:
        core.report(Kind.UNINITIALIZED, f"{name} comes before any [[gather_mask]]")
    return count or 0


def after_own_gather(core: Context, name: str) -> None:
    """The library's `name` has run a GatherMask of its own."""
    leave_mask(core, name, 0)
    core.write(_Overwritten((name, core.site)))


def _built_in(core: Decoder, pattern: int) -> tuple[int, int]:
    if pattern not in _PATTERNS:
        core.refuse(f"[[{_NAME}]] has pattern {pattern}; the built-in ones are 1 to 7")
    core.require(_NAME, f"pattern-{pattern}")
    return _PATTERNS[pattern]


def _pack_by_tensor(
    core: Core, dst: Pointer, src: Pointer, offsets: Array, bits: Access, shifts: Array
) -> int:
    if offsets.size:
        offsets = offsets[peek(core, _NAME, bits) >> shifts & 1 == 1]
        effect = Traced(lambda _: None, lambda _, unknown: unknown[0] >> shifts & 1)
        core.issue(_NAME, Pipe.V, Flow.OPAQUE, effect, (bits,), ())
    return _pack(core, dst, src, offsets)


def _pack(core: Context, dst: Operand, src: Operand, offsets: Array) -> int:
    """Put the elements at these byte offsets side by side, and give their number."""
    if offsets.size:
        read, write = src.indexed(offsets), dst.dense(offsets.size)
        distance = core.distance(write, read)
        # In place is safe for as long as the writes trail the reads.
        if distance is not None and (element_offsets(write) > distance + offsets).any():
            keep_apart(core, _NAME, write, read)
        issue_move(core, _NAME, read, write)
    core.write(_Kept(offsets.size))
    core.write(_Overwritten())
    return offsets.size
