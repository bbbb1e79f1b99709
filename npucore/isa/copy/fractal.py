"""`data_copy` between row-major matrices (ND) and columns that are one block wide (NZ)."""

from functools import lru_cache
from typing import NamedTuple

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.instructions import Effect, Flow, Op
from npucore.contract.layout import Layout
from npucore.contract.operands import Pointer
from npucore.isa.borrowing import use_reserved
from npucore.isa.copy.atomics import AtomicMode
from npucore.isa.copy.operands import (
    copy_path,
    fields_fit,
    move,
    move_blocks,
    report_double_write,
    require_ends,
    require_one_type,
)
from npucore.isa.vector.mask_register import MaskRegister
from npucore.machine.core import Core
from npucore.numerics.dtypes import FLOAT32, Array
from npucore.numerics.sizes import ceil_div, round_up

_TO_NZ = "data_copy_nd2nz"
_TO_ND = "data_copy_nz2nd"
_COLUMN = 16
_L1_STRIDE = 16384
# The routine into L1 takes tiles of this many bytes a side, and turns each in the reserved UB.
_TILE_SIDE = 64
_TURNED_AT = 4096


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


class Nz2Nd(NamedTuple):
    """The source's strides count 256 and 16 elements; the destination's, single ones."""

    nd_num: int
    n_value: int
    d_value: int
    src_nd_matrix_stride: int
    src_n_stride: int
    dst_d_stride: int
    dst_nd_matrix_stride: int


_TO_ND_RANGES = {
    "nd_num": (0, 4095),
    "n_value": (0, 8192),
    "d_value": (0, 8192),
    "src_nd_matrix_stride": (0, 512),
    "src_n_stride": (0, 4096),
    "dst_d_stride": (0, 65535),
    "dst_nd_matrix_stride": (0, 65535),
}


class _Piece(NamedTuple):
    """The whole columns of a copy, or its last and narrower one. Offsets are in bytes."""

    effect: Effect
    src_offset: int
    read: Layout
    writes: tuple[tuple[int, Layout], ...]


class _Plans(dict[object, tuple[Pipe, tuple[_Piece, ...], bool]]):
    """The copies that a core has already made without a finding."""

    def __init__(self, core: Core) -> None:
        super().__init__()


def data_copy_nd2nz(core: Core, dst: Pointer, src: Pointer, params: Nd2Nz) -> None:
    """Cut each row into blocks and stack them in columns. Zeros fill the last block."""
    plans = core.state(_Plans)
    key = (dst.space, dst.element, src.space, src.element, params)
    plan = plans.get(key)
    if plan is None:
        require_ends(core, "data_copy with Nd2NzParams", dst, src, "GM UB", "L1 UB")
        pipe = copy_path(core, "data_copy", dst, src)
        if pipe is None:
            return
        require_one_type(core, _TO_NZ, dst, src, f":{src.space}>{dst.space}")
        if not fields_fit(core, "data_copy", params, _TO_NZ_RANGES):
            return
        pieces = _pieces(params, src.element.size)
        plan = (
            pipe,
            pieces,
            bool(pieces) and not core.launch.chip.offers(Feature.L1_IN_HARDWARE, _TO_NZ),
        )
        if not (pieces and _report_doubts(core, dst, params)):
            plans[key] = plan
    pipe, pieces, borrows = plan
    if borrows:
        _borrow(core, dst, params)
    for effect, src_offset, read, writes in pieces:
        source = src.moved(src_offset).shaped(read)
        # The zeros start inside a block, so only the data has to be aligned.
        targets = tuple([dst.moved(at).shaped(layout, i) for i, (at, layout) in enumerate(writes)])
        core.issue("data_copy", pipe, Flow.COPY, effect, (source,), targets)


def _borrow(core: Core, dst: Pointer, params: Nd2Nz) -> None:
    """What the routine uses besides its operands, where no instruction makes NZ."""
    if not core.launch.rules.vector_library.reserved_bytes:
        return
    if dst.space is Space.UB:
        use_reserved(core, "data_copy", 0, pipe=Pipe.MTE2)
        return
    size, events, mask = dst.element.size, core.events, core.state(MaskRegister)
    width = min(round_up(params.d_value * size, BLOCK_BYTES), _TILE_SIDE)
    tile = min(params.n_value, _TILE_SIDE // size) * width
    if mask.counter:
        core.report(
            Kind.BAD_PARAMETER,
            "data_copy to NZ in L1 turns its tiles with masked vector instructions, which go wrong "
            "in counter mode",
            "call set_mask_norm first",
            locations=mask.in_counter_mode(core),
        )
    events[Pipe.MTE3, Pipe.MTE2].pulse()
    use_reserved(core, "data_copy", tile, pipe=Pipe.MTE2)
    events[Pipe.MTE2, Pipe.V].pulse()
    use_reserved(core, "data_copy", tile, _TURNED_AT)
    events[Pipe.V, Pipe.MTE3].pulse()
    events[Pipe.MTE3, Pipe.MTE2].pulse()
    mask.leave(core, "data_copy", (1 << BLOCK_BYTES // size) - 1)


def data_copy_nz2nd(core: Core, dst: Pointer, src: Pointer, params: Nz2Nd) -> None:
    """Join columns of 16 elements, whatever their size, into rows in global memory."""
    require_ends(core, "data_copy with Nz2NdParamsFull", dst, src, "UB", "GM")
    pipe = core.path("data_copy", src.space, dst.space)
    if pipe is None:
        return
    require_one_type(core, _TO_ND, dst, src)
    if not fields_fit(core, "data_copy", params, _TO_ND_RANGES):
        return
    columns, rest = divmod(params.d_value, _COLUMN)
    size = src.element.size
    row = _COLUMN * size
    # A routine with a padded copy also moves the narrow column, if its rows keep their pitch.
    narrow = rest * (core.launch.chip.has("data_copy_pad") and rest * size > row - BLOCK_BYTES)
    if rest:
        core.report(
            Kind.NOT_PORTABLE if narrow else Kind.BAD_PARAMETER,
            f"data_copy from NZ takes a d_value that is a multiple of 16, not {params.d_value}",
            "copy whole columns, and the last few elements of each row with a padded copy",
        )
    if params.nd_num > 1 and not params.src_nd_matrix_stride:
        _doubt_range(core, "src_nd_matrix_stride of 1 or more", "reads the first matrix each time")
    reading = (params.src_nd_matrix_stride * _COLUMN * row, params.src_n_stride * row, row, size)
    writing = (params.dst_nd_matrix_stride * size, row, params.dst_d_stride * size, size)
    for first, count, width in ((0, columns, _COLUMN), (columns, 1, narrow)):
        shape = (params.nd_num, count, params.n_value, width)
        if not all(shape):
            continue
        layout = Layout.strided(shape, writing, size)
        if layout.overlaps_itself:
            report_double_write(core, "data_copy")
        read = src.moved(first * reading[1]).strided(shape, reading)
        write = dst.moved(first * row).shaped(layout)
        core.state(AtomicMode).issue("data_copy", pipe, Flow.COPY, move, (read,), (write,))


def _doubt_range(core: Core, wanted: str, outcome: str) -> None:
    core.report(
        Kind.NOT_PORTABLE,
        f"the reference asks data_copy for a {wanted}; here it {outcome}",
        "copy each matrix or row with a call of its own",
    )


def _report_doubts(core: Core, dst: Pointer, params: Nd2Nz) -> bool:
    """Warn where a card may not give the documented result. Says whether it did."""
    lanes = BLOCK_BYTES // dst.element.size
    blocks = (params.nd_num, ceil_div(params.d_value, lanes), params.n_value)
    strides = (
        params.dst_nz_matrix_stride * dst.element.size,
        params.dst_nz_c0_stride * BLOCK_BYTES,
        params.dst_nz_n_stride * BLOCK_BYTES,
    )
    if Layout.strided(blocks, strides, BLOCK_BYTES).overlaps_itself:
        report_double_write(core, "data_copy")
        return True
    if params.n_value > 1 and not params.src_d_value:
        _doubt_range(core, "src_d_value of 1 or more", "reads the first row each time")
        return True
    if dst.space is Space.L1 and params.nd_num > 1 and params.dst_nz_matrix_stride > _L1_STRIDE:
        _doubt_range(core, f"dst_nz_matrix_stride up to {_L1_STRIDE}", "follows the larger one")
        return True
    departure = _departure(core, dst, params)
    if departure:
        core.report(
            Kind.NOT_PORTABLE,
            f"data_copy to NZ in {dst.space} runs here as documented, but Ascend C's routine "
            f"for it {departure}",
            "copy each column with a DataCopyParams instead",
        )
    return bool(departure)


def _departure(core: Core, dst: Pointer, params: Nd2Nz) -> str:
    """How the software that stands in for an instruction differs from its reference page."""
    offers, lanes = core.launch.chip.offers, BLOCK_BYTES // dst.element.size
    if dst.space is Space.L1 and offers(Feature.L1_IN_HARDWARE, _TO_NZ):
        return ""
    if params.n_value > 1 and params.dst_nz_n_stride != 1:
        return "does not follow dst_nz_n_stride"
    if dst.space is Space.L1:
        return ""
    if params.nd_num > 1 or params.src_nd_matrix_stride or params.dst_nz_matrix_stride:
        return "adds the matrix strides once, to every matrix"
    if (
        dst.element is FLOAT32
        and offers(Feature.UB_WIDE_FLOAT32, _TO_NZ)
        and params.d_value > lanes
    ):
        return "makes float32 columns 16 elements wide"
    if params.d_value % lanes:
        return "does not fill the last block of a row with zeros"
    if params.n_value > 1 and offers(Feature.UB_PITCH_IN_BLOCKS, _TO_NZ):
        return "counts src_d_value in blocks"
    if params.n_value > 255 and params.src_d_value != params.d_value:
        return "steps by d_value instead of src_d_value after 255 rows"
    return ""


@lru_cache(maxsize=256)
def _pieces(params: Nd2Nz, size: int) -> tuple[_Piece, ...]:
    if not (params.nd_num and params.n_value):
        return ()
    lanes = BLOCK_BYTES // size
    whole, rest = divmod(params.d_value, lanes)
    column_pitch = params.dst_nz_c0_stride * BLOCK_BYTES
    src_strides = (params.src_nd_matrix_stride * size, BLOCK_BYTES, params.src_d_value * size, size)
    dst_strides = (
        params.dst_nz_matrix_stride * size,
        column_pitch,
        params.dst_nz_n_stride * BLOCK_BYTES,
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
            _Piece(
                _move_and_clear, whole * BLOCK_BYTES, layout(1, rest, src_strides), (data, zeros)
            )
        )
    return tuple(pieces)


def _move_and_clear(source: Array, data: Array, margin: Array) -> None:
    data[...] = source
    margin[...] = 0


OPS = (Op(_TO_NZ, data_copy_nd2nz), Op(_TO_ND, data_copy_nz2nd))
