"""Elements and blocks whose places come from a table of byte offsets.

The table is data, so each instruction decodes its other operands and leaves the rest to an action.
"""

from typing import NamedTuple

import numpy as np

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.operands import Access, Operand, Pointer, Span
from npucore.isa.fields import in_field
from npucore.isa.operands import covers_twice, keep_apart, require_type, require_vector_operands
from npucore.isa.rearrange.moves import issue_move, last_wins, peek
from npucore.isa.vector.lanes import REPEAT_BLOCKS, REPEAT_BYTES, Repeats, Stride, leading
from npucore.isa.vector.masks import (
    FULL_MASK,
    leave_mask,
    require_normal_mode,
    select_lanes,
    set_mask,
)
from npucore.isa.vector.overlap import check_no_feeding
from npucore.machine.core import Core
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction
from npucore.numerics.dtypes import UINT32, Array

_MAX_REPEATS = 255


class GatherRepeatParams(NamedTuple):
    """The destination's strides, in blocks of 32 bytes."""

    dst_blk_stride: int = 1
    dst_rep_stride: int = 8


@instruction("gather", Pipe.V)
def gather(
    core: Decoder,
    dst: Operand,
    src: Operand,
    src_offset: Operand,
    src_base: int,
    form: int | Repeats,
    dst_rep_stride: int = REPEAT_BLOCKS,
) -> None:
    """`dst[i]` becomes the element `src_base + src_offset[i]` bytes into `src`."""
    require_vector_operands(core, "gather", dst, src)
    bits = 16 if core.chip.offers(Feature.WIDE_STRIDE, "gather") else 8
    step = in_field(core, "gather", "[[dst_rep_stride]]", dst_rep_stride, bits)
    base = in_field(core, "gather", "a base", src_base, 32)
    if ordered := _in_order(core, "gather", dst, step, src_offset, form):
        write, entries, each = ordered
        check_no_feeding(core, "gather", "its offsets", entries, write, (each, each))
        core.then(_gather, last_wins(dst, write), src, entries, base)


def _gather(core: Core, write: Access, src: Pointer, entries: Access, base: int) -> None:
    read = src.indexed(read_offsets(core, "gather", entries, src.element.size, base))
    keep_apart(core, "gather", write, read)
    issue_move(core, "gather", read, write, steered_by=entries)


@instruction("scatter", Pipe.V)
def scatter(
    core: Decoder,
    dst: Operand,
    src: Operand,
    dst_offset: Operand,
    dst_base: int,
    form: int | Repeats,
    src_rep_stride: int = REPEAT_BLOCKS,
) -> None:
    """`src[i]` goes to `dst_base + dst_offset[i]` bytes into `dst`."""
    require_vector_operands(core, "scatter", dst, src)
    step = in_field(core, "scatter", "[[src_rep_stride]]", src_rep_stride, 8)
    base = in_field(core, "scatter", "a base", dst_base, 32)
    if ordered := _in_order(core, "scatter", src, step, dst_offset, form):
        core.then(_scatter, dst, base, *ordered)


def _scatter(core: Core, dst: Pointer, base: int, read: Access, entries: Access, each: int) -> None:
    write = dst.indexed(read_offsets(core, "scatter", entries, dst.element.size, base))
    check_no_feeding(core, "scatter", "its offsets", entries, write, (each, each))
    keep_apart(core, "scatter", write, read)
    if covers_twice(write):
        core.report(
            Kind.BAD_PARAMETER,
            "[[scatter]] has equal offsets, so which element lands there is undefined",
            "give each element a place of its own",
        )
    issue_move(core, "scatter", read, write, steered_by=entries)


@instruction("gatherb", Pipe.V)
def gatherb(
    core: Decoder,
    dst: Operand,
    src0: Operand,
    offset: Operand,
    repeat_times: int,
    repeat_params: GatherRepeatParams,
) -> None:
    """Fetch eight blocks a repeat, each from a byte offset into `src0`."""
    size = require_vector_operands(core, "gatherb", dst, src0).size
    require_type(core, "gatherb", "offsets", offset, UINT32)
    times = in_field(core, "gatherb", "[[repeat_times]]", repeat_times, 8)
    stride = Stride(*repeat_params).checked(core, "gatherb", "dst", 8, 16)
    set_mask(core, FULL_MASK)
    if not times:
        return
    entries = offset.strided((times, REPEAT_BLOCKS, 1), (BLOCK_BYTES, UINT32.size, 0))
    # A block stride of 0 counts as 1 here.
    steps = (stride.repeat * BLOCK_BYTES, (stride.block or 1) * BLOCK_BYTES, size)
    write = dst.strided((times, REPEAT_BLOCKS, BLOCK_BYTES // size), steps)
    per_repeat = (REPEAT_BLOCKS, REPEAT_BYTES // size)
    check_no_feeding(core, "gatherb", "its offsets", entries, write, per_repeat)
    core.then(_gather_blocks, last_wins(dst, write), src0, entries)


def _gather_blocks(core: Core, write: Access, src: Pointer, entries: Access) -> None:
    offsets = read_offsets(core, "gatherb", entries, BLOCK_BYTES)
    read = src.indexed(offsets + np.arange(0, BLOCK_BYTES, src.element.size))
    keep_apart(core, "gatherb", write, read)
    issue_move(core, "gatherb", read, write, steered_by=entries)


def read_offsets(core: Core, name: str, entries: Access, unit: int, base: int = 0) -> Array:
    """A table's byte offsets plus `base`. Each must be a multiple of `unit`, a power of two."""
    offsets: Array = np.add(peek(core, name, entries), base, dtype=np.int64)
    if np.count_nonzero(odd := offsets & unit - 1):
        core.report(
            Kind.MISALIGNED,
            f"[[{name}]] has the offset {offsets[odd != 0][0]}{' with its base' * bool(base)}, "
            f"which is no multiple of {unit} bytes",
            "offsets count bytes, not elements",
        )
    return offsets


def _in_order(
    core: Decoder, name: str, operand: Operand, step: int, table: Operand, form: int | Repeats
) -> tuple[Span, Span, int] | None:
    """The side that the table does not steer, the table, and the active lanes of a repeat.

    None if no lane takes part.
    """
    require_type(core, name, "offsets", table, UINT32)
    size = operand.element.size
    if isinstance(form, int) and form > 0:
        require_normal_mode(core, name)
    lanes = select_lanes(core, name, form, size)
    if not lanes.count:
        return None
    if isinstance(form, int):
        # The library issues whole repeats, then the rest under a mask, which it leaves set.
        whole, rest = divmod(form, lanes.width)
        leave_mask(core, name, leading(rest or lanes.width))
        if whole > _MAX_REPEATS:
            core.report(
                Kind.NOT_PORTABLE,
                f"[[{name}]] has count {form}, but the library cuts its {whole} repeats to 8 bits, "
                "so the card moves only a part",
                f"move at most {_MAX_REPEATS * lanes.width} elements in one call",
            )
    ordered, entries = lanes.spans(
        (operand, Stride(1, step)), (table, Stride.packed(UINT32.size, size))
    )
    return ordered, entries, lanes.per_repeat
