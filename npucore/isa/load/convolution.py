"""`load_data` in three dimensions, which unfolds an image for a convolution, and its registers."""

from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import NamedTuple, NoReturn, Self

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, FRACTAL_ROWS, Pipe, Register, Space
from npucore.contract.instructions import Flow
from npucore.contract.operands import Operand
from npucore.isa.fields import MAX_UINT8, MAX_UINT12, MAX_UINT16, MAX_UINT32, Bits, fields_fit, fits
from npucore.isa.load.fractals import FRACTAL_BYTES
from npucore.isa.load.windows import OUTSIDE, FeatureMap, Window, in_fractals, sources
from npucore.isa.operands import move, require_copied_type, require_ends
from npucore.machine.context import Context, RegisterValue
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction
from npucore.machine.registers import report_assumed
from npucore.numerics.dtypes import Array, DType
from npucore.numerics.sizes import round_up
from npucore.support.errors import NotModelledError

_NAME = "load_data"
_MIN_BOUNDARY = 1024
_MAX_SIDE = 32767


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
    en_transpose: bool


class LoadDataRepeatParam(NamedTuple):
    """Further tiles of a 3-D load, `repeat_stride` fractals apart along M (mode 0) or K."""

    repeat_time: int = 1
    repeat_stride: int = 0
    repeat_mode: int = 0


_IMAGE_RANGES = dict.fromkeys(FeatureMap._fields, MAX_UINT8) | {
    "l1_h": _MAX_SIDE,
    "l1_w": _MAX_SIDE,
}
_WINDOW_RANGES = {
    **dict.fromkeys(("stride_w", "stride_h"), 63),
    **dict.fromkeys(("filter_w", "filter_h"), 511),
    **dict.fromkeys(("dilation_filter_w", "dilation_filter_h"), MAX_UINT8),
}
# The first version has no empty forms.
_V1_IMAGE_RANGES = dict.fromkeys(("l1_h", "l1_w"), (1, _MAX_SIDE))
_V1_WINDOW_RANGES = {name: (1, min(high, MAX_UINT8)) for name, high in _WINDOW_RANGES.items()}
_WALK_RANGES = {
    **dict.fromkeys(("fetch_filter_w", "fetch_filter_h"), (0, 254)),
    **dict.fromkeys(("left_top_w", "left_top_h"), (-255, _MAX_SIDE)),
    **dict.fromkeys(("repeat_mode", "c_size"), (0, 1)),
    "c1_index": (0, MAX_UINT12),
    "jump_stride": (1, 127),
    "repeat_time": (1, MAX_UINT8),
}
_TILE_RANGES = dict.fromkeys(Tile._fields, MAX_UINT16) | {"m_start_pt": _MAX_SIDE}
_REPEAT_RANGES = {"repeat_time": MAX_UINT8, "repeat_stride": MAX_UINT16, "repeat_mode": 1}


@dataclass(frozen=True)
class _Image(RegisterValue):
    size: FeatureMap | None = None
    # The library call that has put an image of its own in the register, if one has.
    taken_by: str = ""


@dataclass(frozen=True)
class _Padding(RegisterValue):
    """Each load that sets the image sets this too, so no load can find it unset."""

    bits: Bits = Bits.of(np.uint32(0))  # noqa: RUF009

    def initialized(self, covered: frozenset[Register]) -> Self:
        return type(self)() if Register.LOAD_PADDING in covered else self


@dataclass(frozen=True)
class _Boundary(RegisterValue):
    # None until the kernel sets it.
    address: int | None = None

    def initialized(self, covered: frozenset[Register]) -> Self:
        return type(self)(0) if Register.LOAD_BOUNDARY in covered else self


@dataclass(frozen=True)
class _Repeat(RegisterValue):
    params: LoadDataRepeatParam = LoadDataRepeatParam()  # noqa: RUF009


@instruction("set_load_data_boundary")
def set_load_data_boundary(core: Decoder, boundary: int) -> None:
    """Make 3-D loads go on at the start of L1 when they reach this address. 0 turns that off."""
    if fits(core, "set_load_data_boundary", "boundary", boundary, MAX_UINT32):
        core.write(_Boundary(boundary))


@instruction("set_load_data_padding_value")
def set_load_data_padding_value(core: Decoder, bits: Bits) -> None:
    """Set what a load pads with, if it gives no image."""
    core.write(_Padding(bits))


@instruction("set_load_data_repeat")
def set_load_data_repeat(core: Decoder, param: LoadDataRepeatParam) -> None:
    """Make each later 3-D load take several tiles."""
    if fields_fit(core, "set_load_data_repeat", param, _REPEAT_RANGES):
        core.write(_Repeat(param))


@instruction("load_data_3d_v1", Pipe.MTE1)
def unfold_fractals(
    core: Decoder,
    dst: Operand,
    src: Operand,
    image: FeatureMap,
    padding: Bits,
    window: Window,
    walk: Walk,
) -> None:
    """Set the image and its padding, and load a run of the unfolded matrix's fractals."""
    core.write(_Image(image))
    core.write(_Padding(padding))
    if not (
        fields_fit(core, _NAME, image, _V1_IMAGE_RANGES)
        and fields_fit(core, _NAME, window, _V1_WINDOW_RANGES)
        and _can_unfold(core, dst, src, image, window)
        and fields_fit(core, _NAME, walk, _WALK_RANGES)
    ):
        return
    require_copied_type(core, "load_data_3d_v1", dst, src)
    if walk.c_size or dst.space is Space.L0B:
        raise NotModelledError(
            "[[load_data]] with LoadData3DParamsV1 has no documented layout for a [[c_size]] of 1 "
            "or for L0B"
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
    _issue(core, dst, src, sources(image, window, c0, rows, columns), targets, BLOCK_BYTES)


@instruction("load_data_3d_v2", Pipe.MTE1)
def unfold_tile(
    core: Decoder,
    dst: Operand,
    src: Operand,
    image: FeatureMap | None,
    padding: Bits | None,
    window: Window,
    tile: Tile,
) -> None:
    """Load a rectangle of the unfolded matrix. With no image and padding, the last ones hold."""
    if image is not None and padding is not None:
        core.write(_Image(image))
        core.write(_Padding(padding))
    image, repeat = _current_image(core), core.read(_Repeat).params
    if not (
        fields_fit(core, _NAME, tile, _TILE_RANGES)
        and all((tile.channel_size, tile.k_extension, tile.m_extension, repeat.repeat_time))
        and _can_unfold(core, dst, src, image, window)
    ):
        return
    to_right = dst.space is Space.L0B
    transposed = to_right or bool(tile.en_transpose)
    require_copied_type(core, "load_data_3d_v2", dst, src, ":transposed" * transposed)
    _check_tile(core, image, window, tile, src.element)
    size = src.element.size
    if transposed and size == 1:
        raise NotModelledError("a 3-D [[load_data]] that transposes bytes has no documented layout")
    beside = repeat.repeat_mode and repeat.repeat_time > 1
    if beside and not transposed and tile.m_extension > FRACTAL_ROWS:
        raise NotModelledError(
            "repeats along K of more than 16 rows have no documented layout unless transposed"
        )
    # Checked here since the work below grows with the tile, however little of it would fit.
    capacity = core.chip.memory_map.sizes.get(dst.space, 0)
    if tile.m_extension * tile.k_extension * repeat.repeat_time * size > capacity:
        core.fail(
            Kind.OUT_OF_BOUNDS,
            f"[[load_data]] writes a tile that is larger than all of {dst.space}",
            "make [[m_extension]] and [[k_extension]] smaller",
        )
    _issue(core, dst, src, *_tile_moves(image, window, tile, repeat, size, to_right), 1)


def borrow_registers(core: Context, name: str) -> None:
    """The library's `name` makes 3-D loads. It sets their image, and trusts the other registers."""
    core.write(_Image(taken_by=name))
    boundary = core.read(_Boundary).address
    if boundary or core.read(_Repeat).params.repeat_time != 1:
        setter = "set_load_data_boundary" if boundary else "set_load_data_repeat"
        core.report(
            Kind.NOT_PORTABLE,
            f"[[{name}]] makes 3-D loads of its own, and on a card they obey the earlier "
            f"[[{setter}]]",
            "put that setting back first: a boundary of 0, and a [[repeat_time]] of 1",
        )


def _current_image(core: Decoder) -> FeatureMap:
    image = core.read(_Image)
    if image.size is None:
        since = f" since [[{image.taken_by}]], which sets its own" * bool(image.taken_by)
        _refuse(
            core,
            "with LoadData3DParamsV2Pro takes the image's size from an earlier load "
            f"with LoadData3DParamsV2, and there was none{since}",
        )
    return image.size


def _can_unfold(
    core: Decoder, dst: Operand, src: Operand, image: FeatureMap, window: Window
) -> bool:
    require_ends(core, "a 3-D [[load_data]]", dst, src, "L1", "L0A L0B UB")
    if not (
        core.path(_NAME, src.space, dst.space)
        and fields_fit(core, _NAME, image, _IMAGE_RANGES)
        and fields_fit(core, _NAME, window, _WINDOW_RANGES)
        and all((image.l1_h, image.l1_w, window.filter_h, window.filter_w))
    ):
        return False
    if not (window.stride_h and window.stride_w):
        raise NotModelledError("a 3-D [[load_data]] with a stride of 0 has no documented effect")
    if min(window.positions(image)) < 1:
        _refuse(core, "has a filter that is larger than the padded image")
    return True


def _check_tile(
    core: Decoder, image: FeatureMap, window: Window, tile: Tile, element: DType
) -> None:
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
        fields = "[[k_start_pt]] and [[k_extension]]"
        _refuse(core, f"needs {fields} in multiples of {c0}, except at the end")
    if tile.m_extension % FRACTAL_ROWS and m_stop < height and element.size < 4:
        _refuse(core, "needs [[m_extension]] in multiples of 16, except for the last rows")
    if m_stop >= height + FRACTAL_ROWS or k_stop >= width + max(c0, FRACTAL_ROWS):
        core.report(
            Kind.NOT_PORTABLE,
            f"[[load_data]] reaches row {m_stop} and column {k_stop} of a {height} by {width} "
            "matrix, and what it loads beyond the last fractal is not documented",
            "shorten [[m_extension]] or [[k_extension]] in the last tile",
        )


def _tile_moves(
    image: FeatureMap,
    window: Window,
    tile: Tile,
    repeat: LoadDataRepeatParam,
    size: int,
    to_right: bool,
) -> tuple[Array, Array]:
    """Each element's index in the image, and its offset in the destination."""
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
    return origins, targets


def _repeated(length: int, times: int, stride: int, fractal: int) -> tuple[Array, Array]:
    """The rows or columns that the repeats take, and their places when set end to end."""
    repeat, within = np.ogrid[:times, :length]
    taken = repeat * stride * fractal + within
    return taken.ravel(), (repeat * round_up(length, fractal) + within).ravel()


def _issue(
    core: Decoder, dst: Operand, src: Operand, origins: Array, targets: Array, boundary_unit: int
) -> None:
    """Copy the elements that lie in the image, and pad the others."""
    inside = origins != OUTSIDE
    offsets = _wrapped(core, src, origins[inside] * src.element.size, boundary_unit)
    if offsets.size:
        first = int(offsets.min(initial=0))
        read, write = src.moved(first).indexed(offsets - first), dst.indexed(targets[inside])
        core.issue(_NAME, Pipe.MTE1, Flow.COPY, move, (read,), (write,))
    if not inside.all():
        fill = partial(move, _padding(core, dst.element))
        core.issue(_NAME, Pipe.MTE1, Flow.LANES, fill, (), (dst.indexed(targets[~inside]),))


def _wrapped(core: Decoder, src: Operand, offsets: Array, unit: int) -> Array:
    """The offsets from `src`, where reading goes back to the start of L1 at the boundary."""
    setting = core.read(_Boundary).address
    if setting is None:
        report_assumed(core, _NAME, Register.LOAD_BOUNDARY)
    if not setting:
        return offsets
    address: int = core.ask(attrgetter("address"), src)
    boundary = setting * unit
    if boundary < _MIN_BOUNDARY or address >= boundary:
        _refuse(
            core,
            f"reads from address {address} under a boundary of {boundary} bytes, "
            f"which must lie above that and be at least {_MIN_BOUNDARY}",
        )
    wrapped: Array = (offsets + address) % boundary - address
    return wrapped


def _padding(core: Decoder, element: DType) -> Array:
    """The register keeps bits, whatever type they were given in. A byte goes in twice."""
    bits = core.read(_Padding).bits
    meant = bits.value
    if meant.dtype == element.numpy:
        return meant
    value = bits._replace(raw=bits.raw * (2 if meant.itemsize == 1 else 1)).read_as(element)
    if float(value) != float(meant):
        core.report(
            Kind.NOT_PORTABLE,
            f"the padding value was set as the {meant.dtype} {meant}, whose bits pad this "
            f"{element} image with {value}",
            "give [[pad_value]] in a LoadData3DParamsV2",
        )
    return value


def _refuse(core: Decoder, reason: str) -> NoReturn:
    core.refuse(f"[[load_data]] {reason}", "check the convolution's parameters")
