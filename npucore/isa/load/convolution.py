"""`load_data` in three dimensions, which unfolds an image for a convolution, and its registers."""

from functools import lru_cache, partial
from typing import NamedTuple, NoReturn

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, FRACTAL_ROWS, Pipe, Register, Space
from npucore.contract.instructions import Flow, Op
from npucore.contract.layout import Layout
from npucore.contract.operands import Pointer
from npucore.isa.copy.operands import fields_fit, fits, move, require_ends, require_one_type
from npucore.isa.load.fractals import FRACTAL_BYTES
from npucore.isa.load.windows import OUTSIDE, FeatureMap, Window, in_fractals, sources
from npucore.machine.core import Core
from npucore.machine.registers import Registers
from npucore.numerics.dtypes import Array, DType
from npucore.numerics.sizes import round_up
from npucore.support.errors import NotModelledError

_NAME = "load_data"
_MIN_BOUNDARY = 1024


class Walk(NamedTuple):
    """The first version: a fractal per repeat, along the matrix's rows (mode 0) or columns."""

    c1_index: int
    fetch_filter_w: int
    fetch_filter_h: int
    left_top_w: int
    left_top_h: int
    jump_stride: int
    repeat_mode: int
    repeat_time: int
    c_size: int


class Tile(NamedTuple):
    """The second version: a rectangle of the matrix, in elements."""

    channel_size: int
    k_extension: int
    m_extension: int
    k_start_pt: int
    m_start_pt: int
    en_transpose: int


class Repeat(NamedTuple):
    """Further tiles, `repeat_stride` fractals below (mode 0) or beside the one before."""

    repeat_time: int = 1
    repeat_stride: int = 0
    repeat_mode: int = 0


_IMAGE_RANGES = dict.fromkeys(FeatureMap._fields, (0, 255)) | {
    "l1_h": (0, 32767),
    "l1_w": (0, 32767),
}
_WINDOW_RANGES = {
    **dict.fromkeys(("stride_w", "stride_h"), (0, 63)),
    **dict.fromkeys(("filter_w", "filter_h"), (0, 511)),
    **dict.fromkeys(("dilation_filter_w", "dilation_filter_h"), (0, 255)),
}
# The first version has no empty forms.
_V1_IMAGE_RANGES = dict.fromkeys(("l1_h", "l1_w"), (1, 32767))
_V1_WINDOW_RANGES = {name: (1, min(high, 255)) for name, (_, high) in _WINDOW_RANGES.items()}
_WALK_RANGES = {
    **dict.fromkeys(("fetch_filter_w", "fetch_filter_h"), (0, 254)),
    **dict.fromkeys(("left_top_w", "left_top_h"), (-255, 32767)),
    **dict.fromkeys(("repeat_mode", "c_size"), (0, 1)),
    "c1_index": (0, 4095),
    "jump_stride": (1, 127),
    "repeat_time": (1, 255),
}
_TILE_RANGES = dict.fromkeys(Tile._fields, (0, 65535)) | {"m_start_pt": (0, 32767)}
_REPEAT_RANGES = {"repeat_time": (0, 255), "repeat_stride": (0, 65535), "repeat_mode": (0, 1)}


class _Registers:
    def __init__(self, core: Core) -> None:
        self.image: FeatureMap | None = None
        self.padding: Array | None = None
        self.boundary: int | None = None
        self.repeat = Repeat()
        # The call that has put an image of its own in the register, if one has.
        self.taken_by = ""
        registers = core.state(Registers)
        registers.add(Register.LOAD_BOUNDARY, lambda: setattr(self, "boundary", 0))
        registers.add(Register.LOAD_PADDING, lambda: setattr(self, "padding", np.zeros((), "u4")))


class _Moves(NamedTuple):
    """The elements that come from the image, `first` bytes into it, and those that are padding."""

    first: int
    read: Layout
    write: Layout
    margin: Layout


def load_data_3d_v1(
    core: Core,
    dst: Pointer,
    src: Pointer,
    image: FeatureMap,
    window: Window,
    walk: Walk,
    padding: Array,
) -> None:
    registers = core.state(_Registers)
    registers.image, registers.padding = image, padding
    if not (
        fields_fit(core, _NAME, image, _V1_IMAGE_RANGES)
        and fields_fit(core, _NAME, window, _V1_WINDOW_RANGES)
        and _can_unfold(core, dst, src, image, window)
        and fields_fit(core, _NAME, walk, _WALK_RANGES)
    ):
        return
    require_one_type(core, "load_data_3d_v1", dst, src)
    if walk.c_size or dst.space is Space.L0B:
        raise NotModelledError(
            "load_data with LoadData3DParamsV1 has no documented layout for c_size=1 or for L0B"
        )
    across = window.positions(image)[1]
    y, off_y = divmod(walk.left_top_h + image.pad_top, window.stride_h)
    x, off_x = divmod(walk.left_top_w + image.pad_left, window.stride_w)
    if off_y or off_x or y < 0 or not 0 <= x < across:
        _refuse(core, f"starts at ({walk.left_top_h}, {walk.left_top_w}), where no window starts")
    if walk.fetch_filter_h >= window.filter_h or walk.fetch_filter_w >= window.filter_w:
        _refuse(core, "fetches a point outside the filter")
    size = src.element.size
    c0 = BLOCK_BYTES // size
    point = (walk.c1_index * window.filter_h + walk.fetch_filter_h) * window.filter_w
    repeat, row, lane = np.ogrid[: walk.repeat_time, :FRACTAL_ROWS, :c0]
    rows = y * across + x + row + repeat * FRACTAL_ROWS * walk.repeat_mode
    columns = (point + walk.fetch_filter_w + repeat * (1 - walk.repeat_mode)) * c0 + lane
    targets = repeat * walk.jump_stride * FRACTAL_BYTES + row * BLOCK_BYTES + lane * size
    room = _room(core, src, _boundary(core) * BLOCK_BYTES)
    _issue(core, dst, src, _moves(sources(image, window, c0, rows, columns), targets, size, room))


def load_data_3d_v2(
    core: Core,
    dst: Pointer,
    src: Pointer,
    image: FeatureMap | None,
    window: Window,
    tile: Tile,
    padding: Array | None,
) -> None:
    """Without `image` and `padding`, those of the registers hold."""
    registers = core.state(_Registers)
    if image is not None:
        registers.image, registers.padding = image, padding
    image, repeat = registers.image, registers.repeat
    if image is None:
        since = f" since {registers.taken_by}, which sets its own" * bool(registers.taken_by)
        _refuse(
            core,
            "with LoadData3DParamsV2Pro takes the image's size from an earlier load "
            f"with LoadData3DParamsV2, and there was none{since}",
        )
    if not (
        fields_fit(core, _NAME, tile, _TILE_RANGES)
        and all((tile.channel_size, tile.k_extension, tile.m_extension, repeat.repeat_time))
        and _can_unfold(core, dst, src, image, window)
    ):
        return
    to_right = dst.space is Space.L0B
    transposed = to_right or bool(tile.en_transpose)
    require_one_type(core, "load_data_3d_v2", dst, src, ":transposed" * transposed)
    _check_tile(core, image, window, tile, src.element)
    size = src.element.size
    if transposed and size == 1:
        raise NotModelledError("a 3-D load_data that transposes bytes has no documented layout")
    beside = repeat.repeat_mode and repeat.repeat_time > 1
    if beside and not transposed and tile.m_extension > FRACTAL_ROWS:
        raise NotModelledError(
            "repeats along K of more than 16 rows have no documented layout unless transposed"
        )
    # Checked here since the work below grows with the tile, however little of it would fit.
    if (
        tile.m_extension * tile.k_extension * repeat.repeat_time * size
        > dst.region.storage.data.size
    ):
        core.fail(
            Kind.OUT_OF_BOUNDS,
            f"load_data writes a tile that is larger than all of {dst.space}",
            "make m_extension and k_extension smaller",
        )
    room = _room(core, src, _boundary(core))
    _issue(core, dst, src, _tile_moves(image, window, tile, repeat, size, to_right, room))


def borrow_registers(core: Core, name: str) -> None:
    """The library's `name` makes 3-D loads. It sets their image, and trusts the other registers."""
    registers = core.state(_Registers)
    registers.image, registers.taken_by = None, name
    if registers.boundary or registers.repeat.repeat_time != 1:
        setter = "set_load_data_boundary" if registers.boundary else "set_load_data_repeat"
        core.report(
            Kind.NOT_PORTABLE,
            f"{name} makes 3-D loads of its own, and on a card they obey the earlier {setter}",
            "put that setting back first: a boundary of 0, and a repeat_time of 1",
        )


def _boundary(core: Core) -> int:
    boundary = core.state(_Registers).boundary
    if boundary is None:
        core.state(Registers).report_assumed(_NAME, Register.LOAD_BOUNDARY)
    return boundary or 0


def set_load_data_boundary(core: Core, boundary: int) -> None:
    if fits(core, "set_load_data_boundary", "boundary", boundary, 2**32 - 1):
        core.state(_Registers).boundary = boundary


def set_load_data_padding_value(core: Core, value: Array) -> None:
    core.state(_Registers).padding = value


def set_load_data_repeat(core: Core, repeat: Repeat) -> None:
    if fields_fit(core, "set_load_data_repeat", repeat, _REPEAT_RANGES):
        core.state(_Registers).repeat = repeat


def _can_unfold(core: Core, dst: Pointer, src: Pointer, image: FeatureMap, window: Window) -> bool:
    require_ends(core, "a 3-D load_data", dst, src, "L1", "L0A L0B UB")
    if not (
        core.path(_NAME, src.space, dst.space)
        and fields_fit(core, _NAME, image, _IMAGE_RANGES)
        and fields_fit(core, _NAME, window, _WINDOW_RANGES)
        and all((image.l1_h, image.l1_w, window.filter_h, window.filter_w))
    ):
        return False
    if not (window.stride_h and window.stride_w):
        raise NotModelledError("a 3-D load_data with a stride of 0 has no documented effect")
    if min(window.positions(image)) < 1:
        _refuse(core, "has a filter that is larger than the padded image")
    return True


def _check_tile(core: Core, image: FeatureMap, window: Window, tile: Tile, element: DType) -> None:
    c0 = BLOCK_BYTES // element.size
    if tile.channel_size % c0 not in (0, 4, 8, 16):
        _refuse(core, f"cannot take {tile.channel_size} channels of {element}")
    if tile.channel_size > c0 and tile.channel_size % c0:
        raise NotModelledError(
            f"{tile.channel_size} channels have no documented layout in L1; "
            f"pad them to a multiple of {c0}"
        )
    down, across = window.positions(image)
    height, width = down * across, tile.channel_size * window.filter_h * window.filter_w
    m_stop, k_stop = tile.m_start_pt + tile.m_extension, tile.k_start_pt + tile.k_extension
    if tile.k_start_pt % c0 or (tile.k_extension % c0 and k_stop < width):
        _refuse(core, f"needs k_start_pt and k_extension in multiples of {c0}, but for the end")
    if tile.m_extension % FRACTAL_ROWS and m_stop < height and element.size < 4:
        _refuse(core, "needs m_extension in multiples of 16, but for the last rows")
    if m_stop >= height + FRACTAL_ROWS or k_stop >= width + max(c0, FRACTAL_ROWS):
        core.report(
            Kind.NOT_PORTABLE,
            f"load_data reaches row {m_stop} and column {k_stop} of a {height} by {width} matrix, "
            "and what it loads beyond the last fractal is not documented",
            "shorten m_extension or k_extension in the last tile",
        )


@lru_cache(maxsize=64)
def _tile_moves(
    image: FeatureMap,
    window: Window,
    tile: Tile,
    repeat: Repeat,
    size: int,
    to_right: bool,
    room: tuple[int, int] | None,
) -> _Moves:
    c0 = BLOCK_BYTES // size
    times_m, times_k = (1, repeat.repeat_time) if repeat.repeat_mode else (repeat.repeat_time, 1)
    rows, m = _repeated(tile.m_extension, times_m, repeat.repeat_stride, FRACTAL_ROWS)
    columns, k = _repeated(tile.k_extension, times_k, repeat.repeat_stride, c0)
    rows, m, columns = rows[:, None] + tile.m_start_pt, m[:, None], columns + tile.k_start_pt
    origins = sources(image, window, min(c0, tile.channel_size), rows, columns)
    origins[:, columns >= tile.channel_size * window.filter_h * window.filter_w] = OUTSIDE
    last_m, last_k = int(m.max()), int(k.max())
    if to_right:
        targets = in_fractals(k, m, size, 1, last_k // FRACTAL_ROWS + 1)
    elif tile.en_transpose:
        targets = in_fractals(k, m, size, (last_m // FRACTAL_ROWS + 1) * FRACTAL_ROWS // c0, 1)
    else:
        targets = in_fractals(m, k, size, last_k // c0 + 1, 1)
    return _moves(origins, targets, size, room)


def _repeated(length: int, times: int, stride: int, fractal: int) -> tuple[Array, Array]:
    """The rows or columns that the repeats take, and their places when set end to end."""
    repeat, within = np.ogrid[:times, :length]
    taken = repeat * stride * fractal + within
    return taken.ravel(), (repeat * round_up(length, fractal) + within).ravel()


def _room(core: Core, src: Pointer, boundary: int) -> tuple[int, int] | None:
    """The image's address and the one at which reading goes back to the start of L1."""
    if not boundary:
        return None
    if boundary < _MIN_BOUNDARY or src.address >= boundary:
        _refuse(
            core,
            f"reads from address {src.address} under a boundary of {boundary} bytes, "
            f"which must lie above that and be at least {_MIN_BOUNDARY}",
        )
    return src.address, boundary


def _moves(origins: Array, targets: Array, size: int, room: tuple[int, int] | None) -> _Moves:
    inside = origins != OUTSIDE
    offsets = origins[inside] * size
    if room is not None:
        address, boundary = room
        offsets = (offsets + address) % boundary - address
    first = int(offsets.min(initial=0))
    places = (offsets - first, targets[inside], targets[~inside])
    return _Moves(first, *(Layout.indexed(place, size) for place in places))


def _issue(core: Core, dst: Pointer, src: Pointer, moves: _Moves) -> None:
    if moves.read.extent:
        read = src.moved(moves.first).shaped(moves.read)
        core.issue(_NAME, Pipe.MTE1, Flow.COPY, move, (read,), (dst.shaped(moves.write),))
    if moves.margin.extent:
        fill = partial(move, _padding(core, dst.element))
        core.issue(_NAME, Pipe.MTE1, Flow.LANES, fill, (), (dst.shaped(moves.margin),))


def _padding(core: Core, element: DType) -> Array:
    """The register keeps bits, whatever type they were given in."""
    meant = np.asarray(core.state(_Registers).padding)
    if meant.dtype == element.numpy:
        return meant
    raw = meant.tobytes() * (2 if meant.itemsize == 1 else 1)
    value: Array = np.frombuffer(raw.ljust(4, b"\0"), element.numpy, 1).reshape(())
    if float(value) != float(meant):
        core.report(
            Kind.NOT_PORTABLE,
            f"the padding value was set as the {meant.dtype} {meant}, whose bits pad this "
            f"{element} image with {value}",
            "give pad_value in a LoadData3DParamsV2",
        )
    return value


def _refuse(core: Core, reason: str) -> NoReturn:
    core.fail(Kind.BAD_PARAMETER, f"load_data {reason}", "check the convolution's parameters")


OPS = (
    Op("load_data_3d_v1", load_data_3d_v1, Pipe.MTE1),
    Op("load_data_3d_v2", load_data_3d_v2, Pipe.MTE1),
    Op("set_load_data_boundary", set_load_data_boundary),
    Op("set_load_data_padding_value", set_load_data_padding_value),
    Op("set_load_data_repeat", set_load_data_repeat),
)
