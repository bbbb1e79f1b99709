"""Swapping axes: of a 16 x 16 tile, of images, and of sixteen blocks that lie anywhere."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Flow
from npucore.contract.operands import Operand, Pointer, Span
from npucore.isa.borrowing import pulse
from npucore.isa.fields import checked_count, in_field
from npucore.isa.operands import (
    keep_apart,
    report_overlap,
    require_type,
    require_vector_operands,
    share_bytes,
)
from npucore.isa.rearrange.moves import in_place, issue_move, scratch_bytes
from npucore.isa.scalar import get_value, set_value
from npucore.machine.core import Core
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction, routine
from npucore.numerics.dtypes import UINT64, Array

ROWS = 16
_5HD = "trans_data_to_5hd"


class TransposeType(IntEnum):
    TRANSPOSE_TYPE_NONE = 0
    TRANSPOSE_NZ2ND_0213 = 1
    TRANSPOSE_NZ2NZ_0213 = 2
    TRANSPOSE_NZ2NZ_012_WITH_N = 3
    TRANSPOSE_NZ2ND_012_WITH_N = 4
    TRANSPOSE_NZ2ND_012_WITHOUT_N = 5
    TRANSPOSE_NZ2NZ_012_WITHOUT_N = 6
    TRANSPOSE_ND2ND_ONLY = 7
    TRANSPOSE_ND_UB_GM = 8
    TRANSPOSE_GRAD_ND_UB_GM = 9
    TRANSPOSE_ND2ND_B16 = 10
    TRANSPOSE_NCHW2NHWC = 11
    TRANSPOSE_NHWC2NCHW = 12


class TransposeParamsExt(NamedTuple):
    """The sizes of a batch of images, and which way to turn them."""

    n_size: int = 0
    c_size: int = 0
    h_size: int = 0
    w_size: int = 0
    transpose_type: TransposeType = TransposeType.TRANSPOSE_ND2ND_B16


class TransDataTo5HDParams(NamedTuple):
    """The halves are for 8-bit types. A lone repeat starts one stride in, so give it 0."""

    dst_high_half: bool = False
    src_high_half: bool = False
    repeat_times: int = 1
    dst_rep_stride: int = 0
    src_rep_stride: int = 0


@instruction("transpose", Pipe.V)
def transpose(core: Decoder, dst: Operand, src: Operand) -> None:
    """Transpose a 16 x 16 matrix."""
    require_vector_operands(core, "transpose", dst, src)
    _tile(core, dst, src)


@instruction("transpose", Pipe.V)
def transpose_ext(
    core: Decoder,
    dst: Operand,
    src: Operand,
    shared_tmp_buffer: Operand,
    params: TransposeParamsExt,
) -> None:
    """Transpose a 16 x 16 matrix, or turn NCHW into NHWC or back."""
    way = params.transpose_type
    if way is TransposeType.TRANSPOSE_TYPE_NONE:
        return
    require_vector_operands(core, "transpose", dst, src, mode=way.name.removeprefix("TRANSPOSE_"))
    if way is not TransposeType.TRANSPOSE_ND2ND_B16:
        _images(core, dst, src, shared_tmp_buffer, params)
    elif params.h_size == params.w_size == ROWS:
        _tile(core, dst, src)
    else:
        core.report(
            Kind.BAD_PARAMETER,
            f"[[transpose]] of a matrix has [[h_size]] {params.h_size} and [[w_size]] "
            f"{params.w_size}; it does nothing unless both are 16",
        )


def _tile(core: Decoder, dst: Operand, src: Operand) -> None:
    size = dst.element.size
    read = src.strided((ROWS, ROWS), (size, BLOCK_BYTES))
    write = dst.strided((ROWS, ROWS), (BLOCK_BYTES, size))
    if not in_place(core, dst, src):
        keep_apart(core, "transpose", write, read)
    issue_move(core, "transpose", read, write)


def _images(
    core: Decoder, dst: Operand, src: Operand, work: Operand, params: TransposeParamsExt
) -> None:
    name, size = "transpose", dst.element.size
    n = in_field(core, name, "[[n_size]]", params.n_size, 16)
    c = in_field(core, name, "[[c_size]]", params.c_size, 12)
    # One channel is a plain copy, to which the limit on an image's size does not apply.
    bits = 32 if c == 1 else 12
    pixels = in_field(core, name, "[[h_size]] * [[w_size]]", params.h_size * params.w_size, bits)
    if not checked_count(core, name, n * c * pixels):
        return
    plane = pixels * size
    if plane % BLOCK_BYTES:
        core.report(
            Kind.BAD_PARAMETER,
            f"[[transpose]] has planes of {plane} bytes, which is no multiple of {BLOCK_BYTES}",
            "pad [[h_size]] * [[w_size]] to whole blocks",
        )
    planar, interleaved = (c * plane, plane, size), (c * plane, size, c * size)
    from_planar = params.transpose_type is TransposeType.TRANSPOSE_NCHW2NHWC
    read = src.strided((n, c, pixels), planar if from_planar else interleaved)
    write = dst.strided((n, c, pixels), interleaved if from_planar else planar)
    keep_apart(core, name, write, read)
    scratch = None
    if c > 1 and core.chip.offers(Feature.WORK_BUFFER, name):
        tiles = c + 2 if from_planar else 2 * c + 1
        rows = 2 * ROWS if size == 1 else ROWS
        scratch = scratch_bytes(core, name, work, tiles * rows * BLOCK_BYTES, read, write)
    issue_move(core, name, read, write, scratch=scratch)


@instruction(_5HD, Pipe.V)
def transpose_rows(core: Decoder, params: TransDataTo5HDParams, *rows: Operand) -> None:
    """`rows` are 16 destinations, then 16 sources. A repeat transposes a block of each source."""
    dst, src = rows[:ROWS], rows[ROWS:]
    size = require_vector_operands(core, _5HD, *rows).size
    if size > 1 and (params.dst_high_half or params.src_high_half):
        core.report(Kind.BAD_PARAMETER, f"[[{_5HD}]] has high halves only for int8 and uint8")
    times = in_field(core, _5HD, "[[repeat_times]]", params.repeat_times, 8)
    if not times:
        return
    # A lone repeat starts one stride in.
    steps = (np.arange(times)[:, None, None] + (times == 1)) * BLOCK_BYTES
    dst_steps = steps * in_field(core, _5HD, "[[dst_rep_stride]]", params.dst_rep_stride, 16)
    src_steps = steps * in_field(core, _5HD, "[[src_rep_stride]]", params.src_rep_stride, 16)
    columns = min(BLOCK_BYTES // size, ROWS)
    column, row = np.indices((columns, ROWS))
    dst_row, dst_lane = np.divmod(column * ROWS + row, columns)
    dst_lane += ROWS * (size == 1 and params.dst_high_half)
    column += ROWS * (size == 1 and params.src_high_half)
    reads, read_parts = _by_buffer(core, src, row, src_steps + column * size)
    writes, write_parts = _by_buffer(core, dst, dst_row, dst_steps + dst_lane * size)

    same = params.dst_rep_stride == params.src_rep_stride and core.ask(_same_rows, *rows)
    if not same and any(share_bytes(core, read, write) for read in reads for write in writes):
        report_overlap(core, _5HD)
    if len(reads) == len(writes) == 1:
        issue_move(core, _5HD, reads[0], writes[0])
        return

    def effect(*arrays: Array) -> None:
        values = np.empty((times, columns, ROWS), arrays[0].dtype)
        for part, array in zip(read_parts, arrays, strict=False):
            values[:, part] = array
        for part, array in zip(write_parts, arrays[len(read_parts) :], strict=True):
            array[...] = values[:, part]

    core.issue(_5HD, Pipe.V, Flow.REARRANGE, effect, reads, writes)


@routine("trans_data_to_5hd_tables", Pipe.V)
def load_row_addresses(core: Core, dst: Pointer, src: Pointer) -> list[list[int]]:
    """The addresses in two tables, which the library then packs in place for the vector unit."""
    tables = []
    for table in (dst, src):
        require_type(core, _5HD, "a table of addresses", table, UINT64)
        addresses = [get_value(table, row) for row in range(ROWS)]
        blocks = [address // BLOCK_BYTES & 0x1FFF for address in addresses]
        for place, word in enumerate(np.array(blocks, np.uint16).view(np.uint64)):
            set_value(table, place, word)
        tables.append(addresses)
    pulse(core, Pipe.S, Pipe.V)
    packed = (dst.dense(ROWS // 4), src.dense(ROWS // 4))
    core.issue(_5HD, Pipe.V, Flow.OPAQUE, lambda *_: None, packed, ())
    return tables


def _by_buffer(
    core: Decoder, rows: Sequence[Operand], row: Array, offsets: Array
) -> tuple[list[Span], list[Array]]:
    """One span per buffer, and which elements of a repeat lie in each."""
    if (odd := core.ask(_first_misaligned, *rows)) is not None:
        at = core.pointer(rows[odd])
        core.report(
            Kind.MISALIGNED,
            f"[[{_5HD}]] has a row at {at.region.describe(at.offset)}, which starts no block",
            f"start each row at a multiple of {BLOCK_BYTES} bytes",
        )
    leaders, distances = np.array(core.ask(_arrangement, *rows)).T
    places = offsets + distances[row]
    spans, parts = [], []
    for leader in np.unique(leaders):
        parts.append(part := leaders[row] == leader)
        first = int(places[:, part].min())
        spans.append(rows[leader].moved(first).indexed(places[:, part] - first, 1))
    return spans, parts


def _first_misaligned(*rows: Pointer) -> int | None:
    return next((index for index, at in enumerate(rows) if at.address % BLOCK_BYTES), None)


def _arrangement(*rows: Pointer) -> tuple[tuple[int, int], ...]:
    """For each row: the first row in the same buffer, and the bytes from that one to it."""
    regions = [at.region for at in rows]
    leaders = map(regions.index, regions)
    return tuple(
        (leader, at.offset - rows[leader].offset) for leader, at in zip(leaders, rows, strict=True)
    )


def _same_rows(*rows: Pointer) -> bool:
    return {at.offset for at in rows[:ROWS]} == {at.offset for at in rows[ROWS:]}
