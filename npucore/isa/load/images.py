"""AIPP: cropping, converting and padding an 8-bit image on its way from global memory to L1.

The settings hold the image's address, which a plan cannot, so both calls are routines.
"""

from enum import IntEnum
from functools import partial
from typing import NamedTuple, NoReturn

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.instructions import Flow
from npucore.contract.operands import Access, Pointer
from npucore.isa.fields import fields_fit
from npucore.machine.core import Core
from npucore.machine.ops import routine
from npucore.numerics.dtypes import FLOAT16, INT8, UINT8, Array, DType
from npucore.numerics.sizes import ceil_div
from npucore.support.errors import NotModelledError


class AippInputFormat(IntEnum):
    YUV420SP_U8 = 0
    XRGB8888_U8 = 1
    RGB888_U8 = 4
    YUV400_U8 = 9


_NAME = "load_image_to_local"
_SEMI_PLANAR = AippInputFormat.YUV420SP_U8
# In the other formats, a pixel of the first plane is one byte.
_PIXEL_BYTES = {AippInputFormat.XRGB8888_U8: 4, AippInputFormat.RGB888_U8: 3}
_CONSTANT, _EDGE, _BLOCK, _MIRROR = range(4)


class Preprocessing(NamedTuple):
    """The settings. Arrays have an element per channel."""

    format: AippInputFormat
    pixels: Pointer
    chroma: Pointer | None
    element: DType
    swap_rb: bool
    swap_uv: bool
    swap_ax: bool
    single_line: bool
    converts_colours: bool
    mean: Array
    minimum: Array
    scale: Array
    round_mode: int
    padding_mode: int
    padding: Array
    c_padding_mode: int
    channel_padding: Array


class LoadImageToLocalParams(NamedTuple):
    """The part of the image to load and the padding around it, in pixels."""

    horiz_size: int = 2
    vert_size: int = 2
    horiz_start_pos: int = 0
    vert_start_pos: int = 0
    src_horiz_size: int = 2
    top_pad_size: int = 0
    bot_pad_size: int = 0
    left_pad_size: int = 0
    right_pad_size: int = 0


_RANGES = {
    **dict.fromkeys(LoadImageToLocalParams._fields, (0, 32)),
    **dict.fromkeys(("horiz_size", "vert_size", "src_horiz_size"), (2, 4095)),
    **dict.fromkeys(("horiz_start_pos", "vert_start_pos"), (0, 4095)),
}
_MODE_RANGES = {"padding_mode": 3, "c_padding_mode": 1}


class _Registers:
    def __init__(self, core: Core) -> None:
        self.settings: Preprocessing | None = None


@routine("set_aipp_functions")
def set_preprocessing(core: Core, settings: Preprocessing) -> None:
    """Only `load_image_to_local` uses these; other copies are unchanged."""
    if fields_fit(core, "set_aipp_functions", settings, _MODE_RANGES):
        core.state(_Registers).settings = settings


@routine(_NAME)
def load_image_to_local(core: Core, dst: Pointer, crop: LoadImageToLocalParams) -> None:
    if dst.space is not Space.L1:
        _refuse(core, f"fills L1, not {dst.space}", "give it a tensor at A1 or B1")
    if core.path(_NAME, Space.GM, Space.L1) is None:
        return
    core.require(_NAME, dst.element.name)
    settings = core.state(_Registers).settings
    if settings is None:
        _refuse(core, "has no image", "call [[set_aipp_functions]] first")
    if settings.single_line:
        crop = crop._replace(vert_size=1)
    if not fields_fit(core, _NAME, crop, _RANGES | {"vert_size": (2 - settings.single_line, 4095)}):
        return
    _check(core, dst, settings, crop)
    size = dst.element.size
    channels = 4 if settings.c_padding_mode else BLOCK_BYTES // size
    height = crop.top_pad_size + crop.vert_size + crop.bot_pad_size
    width = crop.left_pad_size + crop.horiz_size + crop.right_pad_size
    write = dst.strided((height, width, channels), (width * channels * size, channels * size, size))
    effect = partial(_preprocess, settings, crop)
    core.issue(_NAME, Pipe.MTE2, Flow.OPAQUE, effect, _planes(settings, crop), (write,))


def _check(core: Core, dst: Pointer, settings: Preprocessing, crop: LoadImageToLocalParams) -> None:
    if settings.element is not dst.element:
        _refuse(
            core,
            f"writes {dst.element}, but the AippParams are for {settings.element}",
            "use one dtype for both",
        )
    semi_planar = settings.format == _SEMI_PLANAR
    if semi_planar and settings.chroma is None:
        _refuse(
            core, "has no UV plane", "give [[set_aipp_functions]] both planes of a YUV420SP image"
        )
    even = ("horiz_start_pos", "vert_start_pos", "src_horiz_size")[: 3 if semi_planar else 1]
    for field in even:
        if getattr(crop, field) % 2:
            _refuse(
                core,
                f"needs an even [[{field}]] for {settings.format.name}",
                "move it by one pixel",
            )
    upright, sideways = max(crop[-4:-2]), max(crop[-2:])
    if settings.padding_mode == _CONSTANT and upright:
        _refuse(core, "pads with a constant only left and right", "choose another [[padding_mode]]")
    if settings.padding_mode >= _BLOCK and (upright > crop.vert_size or sideways > crop.horiz_size):
        _refuse(core, "cannot copy more padding than the image has", "pad less")
    if settings.round_mode:
        core.unsupported("[[dtc_round_mode]]", lambda chip: False)
    if settings.converts_colours:
        raise NotModelledError(
            "colour space conversion is not modelled: its fixed-point rounding is not documented"
        )
    if settings.padding_mode == _BLOCK and (upright or sideways):
        raise NotModelledError(
            "[[padding_mode]] 2, which copies blocks of the image, is not modelled"
        )


def _planes(settings: Preprocessing, crop: LoadImageToLocalParams) -> tuple[Access, ...]:
    size, pitch = _PIXEL_BYTES.get(settings.format, 1), crop.src_horiz_size
    top, left = crop.vert_start_pos, crop.horiz_start_pos
    alignment = 2 if settings.format == _SEMI_PLANAR else 4 if size == 4 else 1
    pixels = settings.pixels.moved((top * pitch + left) * size, UINT8).strided(
        (crop.vert_size, crop.horiz_size, size), (pitch * size, size, 1), alignment
    )
    if settings.format != _SEMI_PLANAR or settings.chroma is None:
        return (pixels,)
    # One pair of U and V serves two rows of two pixels.
    shape = (ceil_div(crop.vert_size, 2), ceil_div(crop.horiz_size, 2), 2)
    pairs = settings.chroma.moved(top // 2 * pitch + left, UINT8)
    return pixels, pairs.strided(shape, (pitch, 2, 1), alignment)


def _preprocess(settings: Preprocessing, crop: LoadImageToLocalParams, *arrays: Array) -> None:
    *planes, destination = arrays
    image = _converted(settings, _channels(settings, *planes))
    count = image.shape[-1]
    destination[...] = settings.channel_padding
    if settings.padding_mode == _CONSTANT:
        destination[..., :4] = settings.padding
        inner = destination[:, crop.left_pad_size :][:, : crop.horiz_size]
        inner[..., :count], inner[..., count:] = image, settings.channel_padding
        return
    margins = (crop[-4:-2], crop[-2:], (0, 0))
    if settings.padding_mode == _MIRROR:
        destination[..., :count] = np.pad(image, margins, "symmetric")
    else:
        destination[..., :count] = np.pad(image, margins, "edge")


def _channels(settings: Preprocessing, pixels: Array, pairs: Array | None = None) -> Array:
    height, width, size = pixels.shape
    if pairs is not None:
        chroma = pairs.repeat(2, 0).repeat(2, 1)[:height, :width]
        return np.concatenate([pixels, chroma[..., ::-1] if settings.swap_uv else chroma], -1)
    if size == 4:
        pixels = pixels[..., 1:] if settings.swap_ax else pixels[..., :3]
    return pixels[..., ::-1] if settings.swap_rb else pixels


def _converted(settings: Preprocessing, image: Array) -> Array:
    count = image.shape[-1]
    centred = image.astype(np.int32) - settings.mean[:count]
    if settings.element is INT8:
        return np.clip(centred, -128, 127).astype(np.int8)
    if settings.element is FLOAT16:
        shifted = centred.astype(np.float16) - settings.minimum[:count]
        scaled: Array = shifted * settings.scale[:count]
        return scaled
    return image


def _refuse(core: Core, reason: str, hint: str) -> NoReturn:
    core.fail(Kind.BAD_PARAMETER, f"[[{_NAME}]] {reason}", hint)
