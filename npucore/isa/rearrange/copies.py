"""The vector unit's own copies: lane by lane, and one element to a whole block."""

from typing import NamedTuple

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Flow
from npucore.contract.operands import Operand, Pointer, Region
from npucore.isa.borrowing import pulse, use_reserved
from npucore.isa.fields import checked_count, in_field
from npucore.isa.operands import keep_apart, move, report_overlap, require_vector_operands
from npucore.isa.rearrange.moves import in_place, issue_move, last_wins
from npucore.isa.vector.lanes import (
    REPEAT_BLOCKS,
    REPEAT_BYTES,
    Repeats,
    Stride,
    check_block_stride,
    checked_strides,
)
from npucore.isa.vector.masks import (
    FULL_MASK,
    end_counter_mode,
    in_counter_mode,
    select_lanes,
    set_mask,
)
from npucore.isa.vector.overlap import find_overlap
from npucore.machine.core import Core
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction
from npucore.numerics.dtypes import UINT8

# By element size: how many of the reserved bytes the library's brcb uses, and from where.
_TRANSPOSED_IN = {2: (768, 1024), 4: (256, 0)}


class CopyRepeatParams(NamedTuple):
    """A stride leads from block to block, and a repeat size from repeat to repeat."""

    dst_stride: int = 0
    src_stride: int = 0
    dst_repeat_size: int = 0
    src_repeat_size: int = 0

    def strides(self) -> tuple[Stride, ...]:
        return tuple(map(Stride, self[:2], self[2:]))


class BrcbRepeatParams(NamedTuple):
    """The destination's strides, in blocks of 32 bytes."""

    dst_blk_stride: int = 1
    dst_rep_stride: int = 8


@instruction("copy", Pipe.V)
def copy(core: Decoder, dst: Operand, src: Operand, form: Repeats) -> None:
    """Copy the masked lanes. In counter mode, the mask is the length of each repeat."""
    size = require_vector_operands(core, "copy", dst, src).size
    dst_stride, src_stride = checked_strides(core, "copy", form, dst, src, repeat_bits=12)
    lanes = select_lanes(core, "copy", form, size)
    if not lanes.count:
        return
    if lanes.beyond_first_block(size):
        check_block_stride(core, "copy", dst_stride)
    if in_counter_mode(core):
        times = in_field(core, "copy", "[[repeat_times]]", form.times, 8)
        if checked_count(core, "copy", lanes.count * times):
            write = dst.indexed(dst_stride.offsets(lanes.count, size, times))
            read = src.indexed(src_stride.offsets(lanes.count, size, times))
            if dst_stride != src_stride or not in_place(core, dst, src):
                keep_apart(core, "copy", write, read)
            issue_move(core, "copy", read, write)
        return
    write, read = lanes.spans((dst, dst_stride), (src, src_stride))
    overlap = find_overlap(core, lanes, (read,), write)
    if (
        overlap
        and (overlap.partial[0] or overlap.fed[0])
        # An overrun into the other operand is one fault, and is reported as the overrun.
        and core.access(read).in_bounds
        and core.access(write).in_bounds
    ):
        report_overlap(core, "copy")
        effect = overlap.in_turn(move)
        core.issue("copy", Pipe.V, Flow.OPAQUE, effect, (read,), (write,))
    else:
        issue_move(core, "copy", read, last_wins(dst, write))


@instruction("brcb", Pipe.V)
def brcb(
    core: Decoder, dst: Operand, src0: Operand, repeat_times: int, repeat_params: BrcbRepeatParams
) -> None:
    """Fill a block with each element of `src0`, eight a repeat."""
    size = require_vector_operands(core, "brcb", dst, src0).size
    times = in_field(core, "brcb", "[[repeat_times]]", repeat_times, 8)
    stride = Stride(*repeat_params).checked(core, "brcb", "dst", 16, 16)
    set_mask(core, FULL_MASK)
    if core.chip.offers(Feature.ENDS_COUNTER_MODE, "brcb"):
        end_counter_mode(core)
    if not times:
        return
    in_software = core.chip.rules.vector_library.software_brcb
    if in_software and not stride.block:
        core.report(
            Kind.NOT_PORTABLE,
            "[[brcb]] has [[dst]] block stride 0, which the reference does not allow; this SoC's "
            "library takes it as 1",
            "1 writes the blocks side by side",
        )
        stride = Stride(1, stride.repeat)
    check_block_stride(core, "brcb", stride)
    shape = (times, REPEAT_BLOCKS, BLOCK_BYTES // size)
    read = src0.strided(shape, (REPEAT_BLOCKS * size, size, 0))
    steps = (stride.repeat * BLOCK_BYTES, stride.block * BLOCK_BYTES, size)
    write = last_wins(dst, dst.strided(shape, steps))
    keep_apart(core, "brcb", write, read)
    if not in_software:
        issue_move(core, "brcb", read, write)
    elif stride.block > 1:
        # The scalar unit fetches each element, once every other pipe has caught up.
        for pipe in (Pipe.MTE2, Pipe.V, Pipe.MTE3):
            pulse(core, pipe, Pipe.S)
        pulse(core, Pipe.S, Pipe.V)
        issue_move(core, "brcb", read, write)
    else:
        use_reserved(core, "brcb", *_TRANSPOSED_IN[size])
        issue_move(core, "brcb", read, write)
        if size == 2:
            core.then(_save_and_restore, dst, times, stride)
        core.barrier(Pipe.V)


def _save_and_restore(core: Core, dst: Pointer, times: int, stride: Stride) -> None:
    """Each repeat transposes a tile of twice its length, and then puts back what lay after it."""
    storage = dst.region.storage
    after = Pointer(Region(storage, 0, len(storage.data), "UB"), dst.offset + REPEAT_BYTES, UINT8)
    kept = after.strided((times, REPEAT_BYTES), (stride.repeat * BLOCK_BYTES, 1))
    core.barrier(Pipe.V)
    name = f"brcb (restoring the {REPEAT_BYTES} bytes after dst)"
    core.issue(name, Pipe.V, Flow.COPY, lambda *_: None, (kept,), (kept,))
