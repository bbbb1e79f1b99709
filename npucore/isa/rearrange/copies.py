"""The vector unit's own copies: lane by lane, and one element to a whole block."""

import numpy as np

from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Flow, Op
from npucore.contract.operands import Pointer
from npucore.isa.rearrange.moves import (
    check_block_stride,
    check_operands,
    keep_apart,
    lane_offsets,
    move,
    report_overlap,
)
from npucore.isa.vector.addressing import (
    FULL_MASK,
    REPEAT_BLOCKS,
    MaskRegister,
    Repeats,
    Stride,
    checked_count,
    checked_stride,
    in_field,
    select_lanes,
)
from npucore.isa.vector.overlap import find_overlap
from npucore.machine.core import Core


def copy(
    core: Core, dst: Pointer, src: Pointer, form: Repeats, dst_stride: Stride, src_stride: Stride
) -> None:
    check_operands(core, "copy", dst, src)
    dst_stride = checked_stride(core, "copy", "dst", dst_stride, 16, 12)
    src_stride = checked_stride(core, "copy", "src", src_stride, 16, 12)
    size = dst.element.size
    lanes = select_lanes(core, "copy", form, size)
    if not lanes.count:
        return
    if lanes.bits >> BLOCK_BYTES // size:
        check_block_stride(core, "copy", dst_stride)
    if core.state(MaskRegister).counter:
        # Unlike other instructions, copy takes the counter as the length of each repeat.
        times = in_field(core, "copy", "repeat_times", form.times, 8)
        if checked_count(core, "copy", lanes.count * times):
            write = dst.indexed(lane_offsets(lanes.count, size, times, dst_stride))
            read = src.indexed(lane_offsets(lanes.count, size, times, src_stride))
            if (dst.offset, dst_stride) != (src.offset, src_stride):
                keep_apart(core, "copy", write, read)
            move(core, "copy", read, write)
        return
    write, read = lanes.accesses((dst, dst_stride), (src, src_stride))
    # An overrun into the other operand is one fault, and is reported as the overrun.
    overlap = find_overlap(lanes, (read,), write) if read.in_bounds and write.in_bounds else None
    if overlap is None or not (overlap.partial[0] or overlap.fed[0]):
        move(core, "copy", read, write)
        return
    report_overlap(core, "copy")
    effect = overlap.in_turn(lambda values, out: np.copyto(out, values))
    core.issue("copy", Pipe.V, Flow.OPAQUE, effect, (read,), (write,))


def brcb(core: Core, dst: Pointer, src: Pointer, times: int, stride: Stride) -> None:
    check_operands(core, "brcb", dst, src)
    times = in_field(core, "brcb", "repeat_times", times, 8)
    stride = checked_stride(core, "brcb", "dst", stride, 16, 16)
    register = core.state(MaskRegister)
    register.bits = FULL_MASK
    if core.launch.chip.has("brcb", "ends-counter-mode"):
        register.counter = False
    if not times:
        return
    check_block_stride(core, "brcb", stride)
    size = dst.element.size
    shape = (times, REPEAT_BLOCKS, BLOCK_BYTES // size)
    read = src.strided(shape, (REPEAT_BLOCKS * size, size, 0))
    write = dst.strided(shape, (stride.repeat * BLOCK_BYTES, stride.block * BLOCK_BYTES, size))
    keep_apart(core, "brcb", write, read)
    move(core, "brcb", read, write)


OPS = (Op("copy", copy, Pipe.V), Op("brcb", brcb, Pipe.V))
