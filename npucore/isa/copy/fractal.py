"""`data_copy` between row-major matrices (ND) and columns that are one block wide (NZ)."""

from typing import NamedTuple

import numpy as np

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.instructions import Flow
from npucore.contract.layout import Layout, whole_blocks
from npucore.contract.operands import Operand
from npucore.isa.borrowing import pulse, use_reserved
from npucore.isa.copy.atomics import store
from npucore.isa.copy.paths import copy_path
from npucore.isa.fields import MAX_UINT12, MAX_UINT16, fields_fit
from npucore.isa.operands import (
    covers_twice,
    move,
    report_double_write,
    require_copied_type,
    require_ends,
)
from npucore.isa.vector.masks import counter_mode_locations, in_counter_mode, leave_mask
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction
from npucore.numerics.dtypes import FLOAT32, Array
from npucore.numerics.sizes import ceil_div

_NAME, _TO_NZ, _TO_ND = "data_copy", "data_copy_nd2nz", "data_copy_nz2nd"
_BLOCK = np.dtype((np.void, BLOCK_BYTES))
_COLUMN = 16
_MAX_IN_L1 = 16384
# The routine into L1 takes tiles of this many bytes a side, and turns each in the reserved UB.
_TILE_SIDE = 64
_TURNED_AT = 4096


class Nd2NzParams(NamedTuple):
    """`nd_num` matrices of `n_value` rows and `d_value` columns, to be stored as NZ.

    `dst_nz_c0_stride` and `dst_nz_n_stride` count blocks of 32 bytes; the others count elements.
    """

    nd_num: int
    n_value: int
    d_value: int
    src_nd_matrix_stride: int
    src_d_value: int
    dst_nz_c0_stride: int
    dst_nz_n_stride: int
    dst_nz_matrix_stride: int


class Nz2NdParamsFull(NamedTuple):
    """`nd_num` NZ matrices of `n_value` rows and `d_value` columns, to be stored row by row.

    `src_nd_matrix_stride` counts 256 elements, `src_n_stride` 16, and the others single ones.
    """

    nd_num: int
    n_value: int
    d_value: int
    src_nd_matrix_stride: int
    src_n_stride: int
    dst_d_stride: int
    dst_nd_matrix_stride: int


_TO_NZ_RANGES = dict.fromkeys(Nd2NzParams._fields, MAX_UINT16) | {
    "nd_num": MAX_UINT12,
    "n_value": _MAX_IN_L1,
    "dst_nz_c0_stride": _MAX_IN_L1,
    "dst_nz_n_stride": _MAX_IN_L1,
}
_TO_ND_RANGES = dict.fromkeys(Nz2NdParamsFull._fields, MAX_UINT16) | {
    "nd_num": MAX_UINT12,
    "n_value": 8192,
    "d_value": 8192,
    "src_nd_matrix_stride": 512,
    "src_n_stride": 4096,
}


@instruction(_TO_NZ)
def data_copy_nd2nz(core: Decoder, dst: Operand, src: Operand, params: Nd2NzParams) -> None:
    """Cut each row into blocks and stack them in columns. Zeros fill the last block."""
    require_ends(core, f"[[{_NAME}]] with Nd2NzParams", dst, src, "GM UB", "L1 UB")
    pipe = copy_path(core, _NAME, dst, src)
    if pipe is None:
        return
    require_copied_type(core, _TO_NZ, dst, src, f":{src.space}>{dst.space}")
    if not (fields_fit(core, _NAME, params, _TO_NZ_RANGES) and all(params[:3])):
        return
    size = src.element.size
    lanes, column = BLOCK_BYTES // size, params.dst_nz_c0_stride * BLOCK_BYTES
    # The axes are the matrix, the column, the row and the lane.
    reading = (params.src_nd_matrix_stride * size, BLOCK_BYTES, params.src_d_value * size, size)
    writing = (
        params.dst_nz_matrix_stride * size,
        column,
        params.dst_nz_n_stride * BLOCK_BYTES,
        size,
    )

    def shape(columns: int, width: int) -> tuple[int, ...]:
        return params.nd_num, columns, params.n_value, width

    if Layout.strided(shape(ceil_div(params.d_value, lanes), lanes), writing, size).overlaps_itself:
        report_double_write(core, _NAME)
    else:
        _check_against_reference(core, dst, params)
    if not core.chip.offers(Feature.L1_IN_HARDWARE, _TO_NZ):
        _borrow(core, dst, params)
    whole, rest = divmod(params.d_value, lanes)
    if whole:
        read = src.strided(shape(whole, lanes), reading)
        write = dst.strided(shape(whole, lanes), writing)
        core.issue(_NAME, pipe, Flow.COPY, _move_blocks, (read,), (write,))
    if rest:
        read = src.moved(whole * BLOCK_BYTES).strided(shape(1, rest), reading)
        write = dst.moved(whole * column).strided(shape(1, rest), writing)
        # The zeros start inside a block, so only the data has to be aligned.
        zeros = dst.moved(whole * column + rest * size).strided(shape(1, lanes - rest), writing, 1)
        core.issue(_NAME, pipe, Flow.COPY, _move_and_clear, (read,), (write, zeros))


@instruction(_TO_ND)
def data_copy_nz2nd(core: Decoder, dst: Operand, src: Operand, params: Nz2NdParamsFull) -> None:
    """Join columns of 16 elements, whatever their size, into rows in global memory."""
    require_ends(core, f"[[{_NAME}]] with Nz2NdParamsFull", dst, src, "UB", "GM")
    pipe = core.path(_NAME, src.space, dst.space)
    if pipe is None:
        return
    require_copied_type(core, _TO_ND, dst, src)
    if not fields_fit(core, _NAME, params, _TO_ND_RANGES):
        return
    columns, rest = divmod(params.d_value, _COLUMN)
    size = src.element.size
    row = _COLUMN * size
    # A routine with a padded copy also moves the narrow column, if its rows keep their pitch.
    narrow = rest * (core.chip.has("data_copy_pad") and rest * size > row - BLOCK_BYTES)
    if rest:
        core.report(
            Kind.NOT_PORTABLE if narrow else Kind.BAD_PARAMETER,
            f"[[{_NAME}]] from NZ takes a [[d_value]] that is a multiple of 16, "
            f"not {params.d_value}",
            "copy whole columns, and the last few elements of each row with a padded copy",
        )
    if params.nd_num > 1 and not params.src_nd_matrix_stride:
        _report_stride(
            core, "src_nd_matrix_stride", "of 1 or more", "reads the first matrix each time"
        )
    reading = (params.src_nd_matrix_stride * _COLUMN * row, params.src_n_stride * row, row, size)
    writing = (params.dst_nd_matrix_stride * size, row, params.dst_d_stride * size, size)
    for first, count, width in ((0, columns, _COLUMN), (columns, 1, narrow)):
        shape = (params.nd_num, count, params.n_value, width)
        if not all(shape):
            continue
        read = src.moved(first * reading[1]).strided(shape, reading)
        write = dst.moved(first * row).strided(shape, writing)
        if covers_twice(write):
            report_double_write(core, _NAME)
        store(core, _NAME, pipe, Flow.COPY, move, (read,), write)


def _borrow(core: Decoder, dst: Operand, params: Nd2NzParams) -> None:
    """What the routine uses besides its operands, where no instruction makes NZ."""
    if not core.chip.rules.vector_library.reserved_bytes:
        return
    if dst.space is Space.UB:
        use_reserved(core, _NAME, 0, pipe=Pipe.MTE2)
        return
    size = dst.element.size
    width = min(whole_blocks(params.d_value * size), _TILE_SIDE)
    tile = min(params.n_value, _TILE_SIDE // size) * width
    if in_counter_mode(core):
        core.report(
            Kind.BAD_PARAMETER,
            f"[[{_NAME}]] to NZ in L1 turns its tiles with masked vector instructions, which go "
            "wrong in counter mode",
            "call [[set_mask_norm]] first",
            locations=counter_mode_locations(core),
        )
    pulse(core, Pipe.MTE3, Pipe.MTE2)
    use_reserved(core, _NAME, tile, pipe=Pipe.MTE2)
    pulse(core, Pipe.MTE2, Pipe.V)
    use_reserved(core, _NAME, tile, _TURNED_AT)
    pulse(core, Pipe.V, Pipe.MTE3)
    pulse(core, Pipe.MTE3, Pipe.MTE2)
    leave_mask(core, _NAME, (1 << BLOCK_BYTES // size) - 1)


def _check_against_reference(core: Decoder, dst: Operand, params: Nd2NzParams) -> None:
    """Warn where a card may not give the documented result."""
    if params.n_value > 1 and not params.src_d_value:
        _report_stride(core, "src_d_value", "of 1 or more", "reads the first row each time")
    elif dst.space is Space.L1 and params.nd_num > 1 and params.dst_nz_matrix_stride > _MAX_IN_L1:
        _report_stride(
            core, "dst_nz_matrix_stride", f"up to {_MAX_IN_L1}", "follows the larger one"
        )
    elif difference := _routine_difference(core, dst, params):
        core.report(
            Kind.NOT_PORTABLE,
            f"[[{_NAME}]] to NZ in {dst.space} runs here as documented, but Ascend C's routine "
            f"for it {difference}",
            "copy each column with a DataCopyParams instead",
        )


def _report_stride(core: Decoder, field: str, wanted: str, outcome: str) -> None:
    core.report(
        Kind.NOT_PORTABLE,
        f"the reference asks [[{_NAME}]] for a [[{field}]] {wanted}; here it {outcome}",
        "copy each matrix or row with a call of its own",
    )


def _routine_difference(core: Decoder, dst: Operand, params: Nd2NzParams) -> str:
    """How the software that stands in for an instruction differs from its reference page."""
    offers, lanes = core.chip.offers, BLOCK_BYTES // dst.element.size
    if dst.space is Space.L1 and offers(Feature.L1_IN_HARDWARE, _TO_NZ):
        return ""
    if params.n_value > 1 and params.dst_nz_n_stride != 1:
        return "does not follow [[dst_nz_n_stride]]"
    if dst.space is Space.L1:
        return ""
    if params.nd_num > 1 or params.src_nd_matrix_stride or params.dst_nz_matrix_stride:
        return "adds the matrix strides once, to every matrix"
    wide = dst.element is FLOAT32 and offers(Feature.UB_WIDE_FLOAT32, _TO_NZ)
    if wide and params.d_value > lanes:
        return "makes float32 columns 16 elements wide"
    if params.d_value % lanes:
        return "does not fill the last block of a row with zeros"
    if params.n_value > 1 and offers(Feature.UB_PITCH_IN_BLOCKS, _TO_NZ):
        return "counts [[src_d_value]] in blocks"
    if params.n_value > 255 and params.src_d_value != params.d_value:
        return "steps by [[d_value]] instead of [[src_d_value]] after 255 rows"
    return ""


def _move_blocks(source: Array, destination: Array) -> None:
    """As `move`, and far quicker, where the last axis is one block."""
    destination.view(_BLOCK)[...] = source.view(_BLOCK)


def _move_and_clear(source: Array, data: Array, margin: Array) -> None:
    data[...] = source
    margin[...] = 0
