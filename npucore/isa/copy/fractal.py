"""`data_copy` between row-major matrices (ND) and columns that are one block wide (NZ)."""

from functools import lru_cache
from typing import NamedTuple

from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.instructions import Effect, Flow, Op
from npucore.contract.layout import Layout
from npucore.contract.operands import Pointer
from npucore.isa.copy.operands import (
    fields_fit,
    move,
    move_blocks,
    overlaps_itself,
    report_overlap,
    require_one_type,
)
from npucore.machine.core import Core
from npucore.numerics.dtypes import Array

_TO_NZ = "data_copy_nd2nz"


class Nd2Nz(NamedTuple):
    """The strides of the source and between matrices count elements; the other two, blocks."""

    nd_num: int
    n_value: int
    d_value: int
    src_nd_matrix_stride: int
    src_d_value: int
    dst_nz_c0_stride: int
    dst_nz_n_stride: int
    dst_nz_matrix_stride: int


_TO_NZ_RANGES = {
    "nd_num": (0, 4095),
    "n_value": (0, 16384),
    "d_value": (0, 65535),
    "src_nd_matrix_stride": (0, 65535),
    "src_d_value": (0, 65535),
    "dst_nz_c0_stride": (0, 16384),
    "dst_nz_n_stride": (0, 16384),
    "dst_nz_matrix_stride": (0, 65535),
}


class _Piece(NamedTuple):
    """The whole columns of a copy, or its last and narrower one. Offsets are in bytes."""

    effect: Effect
    src_offset: int
    read: Layout
    writes: tuple[tuple[int, Layout], ...]


class _Plans(dict[object, tuple[Pipe, tuple[_Piece, ...]]]):
    """The copies that a core has already made without a finding."""

    def __init__(self, core: Core) -> None:
        super().__init__()


def data_copy_nd2nz(core: Core, dst: Pointer, src: Pointer, params: Nd2Nz) -> None:
    """Cut each row into blocks and stack them in columns. Zeros fill the last block."""
    plans = core.state(_Plans)
    key = (dst.space, dst.element, src.space, src.element, params)
    plan = plans.get(key)
    if plan is None:
        pipe = core.path("data_copy", src.space, dst.space)
        if pipe is None:
            return
        require_one_type(core, "data_copy", dst, src)
        if not fields_fit(core, "data_copy", params, _TO_NZ_RANGES):
            return
        plan = plans[key] = pipe, _pieces(params, src.element.size, BLOCK_BYTES)
    pipe, pieces = plan
    for effect, src_offset, read, writes in pieces:
        source = src.moved(src_offset).shaped(read)
        targets = tuple(
            dst.moved(offset).shaped(layout, 1 if offset else 0) for offset, layout in writes
        )
        core.issue("data_copy", pipe, Flow.COPY, effect, (source,), targets)


@lru_cache(maxsize=256)
def _pieces(params: Nd2Nz, size: int, width: int) -> tuple[_Piece, ...]:
    """`width` is that of a column, in bytes."""
    if not (params.nd_num and params.n_value):
        return ()
    lanes = width // size
    whole, rest = divmod(params.d_value, lanes)
    column_pitch = params.dst_nz_c0_stride * width
    src_strides = (params.src_nd_matrix_stride * size, width, params.src_d_value * size, size)
    dst_strides = (
        params.dst_nz_matrix_stride * size,
        column_pitch,
        params.dst_nz_n_stride * width,
        size,
    )

    def layout(columns: int, count: int, strides: tuple[int, ...]) -> Layout:
        return Layout.strided((params.nd_num, columns, params.n_value, count), strides, size)

    pieces = []
    if whole:
        read, write = layout(whole, lanes, src_strides), layout(whole, lanes, dst_strides)
        pieces.append(_Piece(move_blocks, 0, read, ((0, write),)))
    if rest:
        start = whole * column_pitch
        data = (start, layout(1, rest, dst_strides))
        zeros = (start + rest * size, layout(1, lanes - rest, dst_strides))
        pieces.append(
            _Piece(_move_and_clear, whole * width, layout(1, rest, src_strides), (data, zeros))
        )
    return tuple(pieces)


def _move_and_clear(source: Array, data: Array, margin: Array) -> None:
    data[...] = source
    margin[...] = 0


OPS = (Op(_TO_NZ, data_copy_nd2nz),)
