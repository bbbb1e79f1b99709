"""Swapping axes: of a 16 x 16 tile, of images, and of sixteen blocks that lie anywhere."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Flow, Op
from npucore.contract.operands import Access, Pointer
from npucore.isa.rearrange.moves import (
    check_operands,
    check_type,
    keep_apart,
    move,
    report_overlap,
    scratch_bytes,
    share_bytes,
)
from npucore.isa.vector.addressing import checked_count, in_field
from npucore.machine.core import Core
from npucore.numerics.dtypes import UINT64, Array

ROWS = 16
_5HD = "trans_data_to_5hd"


class Images(NamedTuple):
    """The library's transpose. `mode` is ND2ND_B16, NCHW2NHWC, NHWC2NCHW or TYPE_NONE."""

    mode: str
    n: int
    c: int
    h: int
    w: int
    work: Pointer


class RowRepeats(NamedTuple):
    times: int
    # In blocks.
    dst_step: int
    src_step: int
    # Which half of each block 8-bit elements use.
    dst_high: bool
    src_high: bool


def transpose(core: Core, dst: Pointer, src: Pointer, images: Images | None = None) -> None:
    if images is None:
        check_operands(core, "transpose", dst, src)
        _tile(core, dst, src)
    elif images.mode == "ND2ND_B16":
        check_operands(core, "transpose", dst, src, mode=images.mode)
        if images.h == images.w == ROWS:
            _tile(core, dst, src)
        else:
            core.report(
                Kind.BAD_PARAMETER,
                f"transpose of a matrix has h_size {images.h} and w_size {images.w}; it does "
                "nothing unless both are 16",
            )
    elif images.mode != "TYPE_NONE":
        check_operands(core, "transpose", dst, src, mode=images.mode)
        _images(core, dst, src, images)


def _tile(core: Core, dst: Pointer, src: Pointer) -> None:
    size = dst.element.size
    read = src.strided((ROWS, ROWS), (size, BLOCK_BYTES))
    write = dst.strided((ROWS, ROWS), (BLOCK_BYTES, size))
    if dst.offset != src.offset:
        keep_apart(core, "transpose", write, read)
    move(core, "transpose", read, write)


def _images(core: Core, dst: Pointer, src: Pointer, images: Images) -> None:
    size = dst.element.size
    n = in_field(core, "transpose", "n_size", images.n, 16)
    c = in_field(core, "transpose", "c_size", images.c, 12)
    # One channel is a plain copy, to which the limit on an image's size does not apply.
    pixels = in_field(
        core, "transpose", "h_size * w_size", images.h * images.w, 32 if c == 1 else 12
    )
    if not checked_count(core, "transpose", n * c * pixels):
        return
    if pixels * size % BLOCK_BYTES:
        core.report(
            Kind.BAD_PARAMETER,
            f"transpose has planes of {pixels * size} bytes, which is no multiple of {BLOCK_BYTES}",
            "pad h_size * w_size to whole blocks",
        )
    planar, interleaved = (
        (c * pixels * size, pixels * size, size),
        (c * pixels * size, size, c * size),
    )
    from_planar = images.mode == "NCHW2NHWC"
    read = src.strided((n, c, pixels), planar if from_planar else interleaved)
    write = dst.strided((n, c, pixels), interleaved if from_planar else planar)
    keep_apart(core, "transpose", write, read)
    scratch = None
    if c > 1 and core.launch.chip.offers(Feature.WORK_BUFFER, "transpose"):
        tiles = c + 2 if from_planar else 2 * c + 1
        rows = 2 * ROWS if size == 1 else ROWS
        used = tiles * rows * BLOCK_BYTES
        scratch = scratch_bytes(core, "transpose", images.work, used, read, write)
    move(core, "transpose", read, write, scratch=scratch)


def trans_data_to_5hd(
    core: Core, dst: Sequence[Pointer], src: Sequence[Pointer], repeats: RowRepeats
) -> None:
    """Each repeat reads a block at each of `src`, and writes their columns to those of `dst`."""
    if len(dst) != ROWS or len(src) != ROWS:
        core.fail(
            Kind.BAD_PARAMETER,
            f"{_5HD} has {len(dst)} destinations and {len(src)} sources; it needs {ROWS} of each",
        )
    check_operands(core, _5HD, *dst, *src)
    size = dst[0].element.size
    if size > 1 and (repeats.dst_high or repeats.src_high):
        core.report(Kind.BAD_PARAMETER, f"{_5HD} has high halves only for int8 and uint8")
    times = in_field(core, _5HD, "repeat_times", repeats.times, 8)
    if not times:
        return
    # A lone repeat starts one stride in.
    steps = np.arange(times)[:, None, None] + (times == 1)
    dst_steps = steps * in_field(core, _5HD, "dst_rep_stride", repeats.dst_step, 16) * BLOCK_BYTES
    src_steps = steps * in_field(core, _5HD, "src_rep_stride", repeats.src_step, 16) * BLOCK_BYTES
    columns = min(BLOCK_BYTES // size, ROWS)
    column, row = np.indices((columns, ROWS))
    dst_row, dst_lane = np.divmod(column * ROWS + row, columns)
    dst_lane += ROWS * (size == 1 and repeats.dst_high)
    column += ROWS * (size == 1 and repeats.src_high)
    reads = _by_buffer(core, src, row, src_steps + column * size)
    writes = _by_buffer(core, dst, dst_row, dst_steps + dst_lane * size)

    in_place = {at.offset for at in dst} == {at.offset for at in src} and (
        repeats.dst_step == repeats.src_step
    )
    if not in_place and any(share_bytes(read, write) for read in reads for write in writes):
        report_overlap(core, _5HD)
    if len(reads) == len(writes) == 1:
        move(core, _5HD, *reads, *writes)
        return

    def effect(*arrays: Array) -> None:
        values = np.empty((times, columns, ROWS), arrays[0].dtype)
        for part, array in zip(reads.values(), arrays, strict=False):
            values[:, part] = array
        for part, array in zip(writes.values(), arrays[len(reads) :], strict=True):
            array[...] = values[:, part]

    core.issue(_5HD, Pipe.V, Flow.REARRANGE, effect, tuple(reads), tuple(writes))


def load_row_addresses(core: Core, dst: Pointer, src: Pointer) -> list[list[int]]:
    """The addresses in two tables, which the library then packs in place for the vector unit."""
    tables = []
    for table in (dst, src):
        check_type(core, _5HD, "a table of addresses", table, UINT64)
        addresses = [core.ops["get_value"](core, table, row) for row in range(ROWS)]
        blocks = [address // BLOCK_BYTES & 0x1FFF for address in addresses]
        for place, word in enumerate(np.array(blocks, np.uint16).view(np.uint64)):
            core.ops["set_value"](core, table, place, word)
        tables.append(addresses)
    core.events[Pipe.S, Pipe.V].pulse()
    packed = (dst.dense(ROWS // 4), src.dense(ROWS // 4))
    core.issue(_5HD, Pipe.V, Flow.OPAQUE, lambda *_: None, packed, ())
    return tables


def _by_buffer(
    core: Core, rows: Sequence[Pointer], row: Array, offsets: Array
) -> dict[Access, Array]:
    """One access per buffer, with the elements of a repeat that lie in it."""
    for at in rows:
        if at.address % BLOCK_BYTES:
            core.report(
                Kind.MISALIGNED,
                f"{_5HD} has a row at {at.region.describe(at.offset)}, which starts no block",
                f"start each row at a multiple of {BLOCK_BYTES} bytes",
            )
            break
    places = offsets + np.array([at.offset for at in rows], np.int64)[row]
    parts = {}
    for region in dict.fromkeys(at.region for at in rows):
        part = np.array([at.region is region for at in rows])[row]
        first = int(places[:, part].min())
        start = Pointer(region, first, rows[0].element)
        parts[start.indexed(places[:, part] - first, 1)] = part
    return parts


OPS = (
    Op("transpose", transpose, Pipe.V),
    Op(_5HD, trans_data_to_5hd, Pipe.V),
    Op("trans_data_to_5hd_tables", load_row_addresses, Pipe.V),
)
