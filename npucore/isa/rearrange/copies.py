"""The vector unit's own copies: lane by lane, and one element to a whole block."""

import numpy as np

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Flow, Op
from npucore.contract.operands import Pointer, Region
from npucore.isa.borrowing import use_reserved
from npucore.isa.rearrange.moves import (
    check_block_stride,
    check_operands,
    keep_apart,
    lane_offsets,
    move,
    report_overlap,
)
from npucore.isa.vector.addressing import (
    REPEAT_BLOCKS,
    REPEAT_BYTES,
    Repeats,
    Stride,
    checked_count,
    checked_stride,
    in_field,
    select_lanes,
)
from npucore.isa.vector.mask_register import FULL_MASK, MaskRegister
from npucore.isa.vector.overlap import find_overlap
from npucore.machine.core import Core
from npucore.numerics.dtypes import UINT8

# By element size: how many of the reserved bytes the library's brcb uses, and from where.
_TRANSPOSED_IN = {2: (768, 1024), 4: (256, 0)}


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
    if core.launch.chip.offers(Feature.ENDS_COUNTER_MODE, "brcb"):
        register.counter = False
    if not times:
        return
    in_software = core.launch.rules.vector_library.software_brcb
    if in_software and not stride.block:
        core.report(
            Kind.NOT_PORTABLE,
            "brcb has dst block stride 0, which the reference does not allow; this SoC's library "
            "takes it as 1",
            "1 writes the blocks side by side",
        )
        stride = Stride(1, stride.repeat)
    check_block_stride(core, "brcb", stride)
    size = dst.element.size
    shape = (times, REPEAT_BLOCKS, BLOCK_BYTES // size)
    read = src.strided(shape, (REPEAT_BLOCKS * size, size, 0))
    write = dst.strided(shape, (stride.repeat * BLOCK_BYTES, stride.block * BLOCK_BYTES, size))
    keep_apart(core, "brcb", write, read)
    if not in_software:
        move(core, "brcb", read, write)
    elif stride.block > 1:
        # The scalar unit fetches each element, once every other pipe has caught up.
        for pipe in (Pipe.MTE2, Pipe.V, Pipe.MTE3):
            core.events[pipe, Pipe.S].pulse()
        core.events[Pipe.S, Pipe.V].pulse()
        move(core, "brcb", read, write)
    else:
        use_reserved(core, "brcb", *_TRANSPOSED_IN[size])
        move(core, "brcb", read, write)
        if size == 2:
            _save_and_restore(core, dst, times, stride)
        core.barrier(Pipe.V)


def _save_and_restore(core: Core, dst: Pointer, times: int, stride: Stride) -> None:
    """Each repeat transposes a tile of twice its length, and then puts back what lay after it."""
    storage = dst.region.storage
    after = Pointer(Region(storage, 0, len(storage.data), "UB"), dst.offset + REPEAT_BYTES, UINT8)
    kept = after.strided((times, REPEAT_BYTES), (stride.repeat * BLOCK_BYTES, 1))
    core.barrier(Pipe.V)
    name = f"brcb (restoring the {REPEAT_BYTES} bytes after dst)"
    core.issue(name, Pipe.V, Flow.COPY, lambda *_: None, (kept,), (kept,))


OPS = (Op("copy", copy, Pipe.V), Op("brcb", brcb, Pipe.V))
