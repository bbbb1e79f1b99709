"""Elements and blocks whose places come from a table of byte offsets."""

import numpy as np

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Op
from npucore.contract.operands import Access, Pointer
from npucore.isa.rearrange.moves import (
    check_operands,
    check_type,
    covers_twice,
    keep_apart,
    move,
    peek,
)
from npucore.isa.vector.addressing import (
    REPEAT_BLOCKS,
    REPEAT_BYTES,
    Form,
    Stride,
    checked_stride,
    in_field,
    select_lanes,
)
from npucore.isa.vector.mask_register import FULL_MASK, MaskRegister, require_normal_mode
from npucore.isa.vector.overlap import check_no_feeding
from npucore.machine.core import Core
from npucore.numerics.dtypes import UINT32, Array

_MAX_REPEATS = 255


def gather(
    core: Core, dst: Pointer, src: Pointer, table: Pointer, base: int, form: Form, step: int
) -> None:
    """`step` is dst's repeat stride."""
    check_operands(core, "gather", dst, src)
    bits = 16 if core.launch.chip.offers(Feature.WIDE_STRIDE, "gather") else 8
    step = in_field(core, "gather", "dst_rep_stride", step, bits)
    if sides := _sides(core, "gather", dst, src, table, base, form, step):
        write, read, entries = sides
        keep_apart(core, "gather", write, read)
        move(core, "gather", read, write, steered_by=entries)


def scatter(
    core: Core, dst: Pointer, src: Pointer, table: Pointer, base: int, form: Form, step: int
) -> None:
    """`step` is src's repeat stride."""
    check_operands(core, "scatter", dst, src)
    step = in_field(core, "scatter", "src_rep_stride", step, 8)
    if sides := _sides(core, "scatter", src, dst, table, base, form, step):
        read, write, entries = sides
        keep_apart(core, "scatter", write, read)
        if covers_twice(write):
            core.report(
                Kind.BAD_PARAMETER,
                "scatter has equal offsets, so which element lands there is undefined",
                "give each element a place of its own",
            )
        move(core, "scatter", read, write, steered_by=entries)


def gatherb(
    core: Core, dst: Pointer, src: Pointer, table: Pointer, times: int, stride: Stride
) -> None:
    check_operands(core, "gatherb", dst, src)
    check_type(core, "gatherb", "offsets", table, UINT32)
    times = in_field(core, "gatherb", "repeat_times", times, 8)
    stride = checked_stride(core, "gatherb", "dst", stride, 8, 16)
    core.state(MaskRegister).bits = FULL_MASK
    if not times:
        return
    size = dst.element.size
    entries = table.strided((times, REPEAT_BLOCKS, 1), (BLOCK_BYTES, UINT32.size, 0))
    offsets = read_offsets(core, "gatherb", entries, BLOCK_BYTES)
    read = src.indexed(offsets + np.arange(0, BLOCK_BYTES, size))
    # A block stride of 0 counts as 1 here.
    steps = (stride.repeat * BLOCK_BYTES, (stride.block or 1) * BLOCK_BYTES, size)
    write = dst.strided(read.shape, steps)
    keep_apart(core, "gatherb", write, read)
    per_repeat = (REPEAT_BLOCKS, REPEAT_BYTES // size)
    check_no_feeding(core, "gatherb", "its offsets", entries, write, per_repeat)
    move(core, "gatherb", read, write, steered_by=entries)


def read_offsets(core: Core, name: str, entries: Access, unit: int, base: int = 0) -> Array:
    """A table's byte offsets plus `base`. Each must be a multiple of `unit`."""
    offsets = peek(core, name, entries).astype(np.int64) + base
    odd = offsets[offsets % unit != 0]
    if odd.size:
        core.report(
            Kind.MISALIGNED,
            f"{name} has the offset {odd[0]}{' with its base' * bool(base)}, which is no multiple "
            f"of {unit} bytes",
            "offsets count bytes, not elements",
        )
    return offsets


def _sides(
    core: Core,
    name: str,
    in_order: Pointer,
    by_table: Pointer,
    table: Pointer,
    base: int,
    form: Form,
    step: int,
) -> tuple[Access, Access, Access] | None:
    """The accesses to the three operands, or None if no lane takes part."""
    check_type(core, name, "offsets", table, UINT32)
    base = in_field(core, name, "a base", base, 32)
    size = in_order.element.size
    width = REPEAT_BYTES // size
    if isinstance(form, int) and form > 0:
        require_normal_mode(core, name)
    lanes = select_lanes(core, name, form, size)
    if not lanes.count:
        return None
    if isinstance(form, int):
        # The library issues whole repeats, then the rest under a mask, which it leaves set.
        core.state(MaskRegister).leave(core, name, (1 << (form % width or width)) - 1)
        if form // width > _MAX_REPEATS:
            core.report(
                Kind.NOT_PORTABLE,
                f"{name} has count {form}, but the library cuts its {form // width} repeats to "
                "8 bits, so the card moves only a part",
                f"move at most {_MAX_REPEATS * width} elements in one call",
            )
    ordered, entries = lanes.accesses(
        (in_order, Stride(1, step)), (table, Stride.packed(UINT32.size, size))
    )
    placed = by_table.indexed(read_offsets(core, name, entries, size, base))
    write, per_repeat = ordered if name == "gather" else placed, lanes.bits.bit_count()
    check_no_feeding(core, name, "its offsets", entries, write, (per_repeat, per_repeat))
    return ordered, placed, entries


OPS = (Op("gather", gather, Pipe.V), Op("scatter", scatter, Pipe.V), Op("gatherb", gatherb, Pipe.V))
