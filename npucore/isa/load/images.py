"""AIPP: cropping, converting and padding an 8-bit image on its way from global memory to L1.

The settings hold the image's address, which a plan cannot, so both calls are routines.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import partial
from typing import NamedTuple, NoReturn

import numpy as np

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


_NAME, _SETTER = "load_image_to_local", "set_aipp_functions"
_SEMI_PLANAR = AippInputFormat.YUV420SP_U8
# In the other formats, a pixel of the first plane is one byte.
_PIXEL_BYTES = {AippInputFormat.XRGB8888_U8: 4, AippInputFormat.RGB888_U8: 3}
_CONSTANT, _EDGE, _BLOCK, _MIRROR = range(4)


class AippPaddingParams(NamedTuple):
    """Mode 0 pads with these values, 1 with the edge, 2 with a block and 3 with its mirror."""

    padding_mode: int = 0
    padding_value_ch0: float = 0
    padding_value_ch1: float = 0
    padding_value_ch2: float = 0
    padding_value_ch3: float = 0


class AippSwapParams(NamedTuple):
    """Swap R and B, swap U and V, or take XRGB as RGBX."""

    is_swap_rb: bool = False
    is_swap_uv: bool = False
    is_swap_ax: bool = False


class AippSingleLineParams(NamedTuple):
    """Read one row only, whatever the load's `vert_size`."""

    is_single_line_copy: bool = False


class AippDataTypeConvParams(NamedTuple):
    """int8 is `pixel - mean`, clamped. float16 is `(pixel - mean - min) * var`."""

    dtc_mean_ch0: int = 0
    dtc_mean_ch1: int = 0
    dtc_mean_ch2: int = 0
    dtc_min_ch0: float = 0.0
    dtc_min_ch1: float = 0.0
    dtc_min_ch2: float = 0.0
    dtc_var_ch0: float = 1.0
    dtc_var_ch1: float = 1.0
    dtc_var_ch2: float = 1.0
    dtc_round_mode: int = 0


class AippChannelPaddingParams(NamedTuple):
    """Mode 0 fills each pixel up to 32 bytes, and mode 1 up to four channels."""

    c_padding_mode: int = 0
    c_padding_value: float = 0


class AippColorSpaceConvParams(NamedTuple):
    """A conversion between RGB and YUV. Loading with it on is not modelled."""

    is_enable_csc: bool = False
    csc_matrix_r0_c0: int = 0
    csc_matrix_r0_c1: int = 0
    csc_matrix_r0_c2: int = 0
    csc_matrix_r1_c0: int = 0
    csc_matrix_r1_c1: int = 0
    csc_matrix_r1_c2: int = 0
    csc_matrix_r2_c0: int = 0
    csc_matrix_r2_c1: int = 0
    csc_matrix_r2_c2: int = 0
    csc_bias_in_0: int = 0
    csc_bias_in_1: int = 0
    csc_bias_in_2: int = 0
    csc_bias_out_0: int = 0
    csc_bias_out_1: int = 0
    csc_bias_out_2: int = 0


class AippParams(NamedTuple):
    """All the settings. `dtype` is that of the loaded image."""

    dtype: DType
    padding_params: AippPaddingParams | None = None
    swap_params: AippSwapParams | None = None
    single_line_params: AippSingleLineParams | None = None
    dtc_params: AippDataTypeConvParams | None = None
    c_padding_params: AippChannelPaddingParams | None = None
    csc_params: AippColorSpaceConvParams | None = None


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


class _Settings:
    """An image, and its AippParams with the defaults filled in."""

    def __init__(
        self, pixels: Pointer, chroma: Pointer | None, format: AippInputFormat, config: AippParams
    ) -> None:
        # Copies, since the kernel may point its tensors elsewhere.
        self.pixels, self.chroma = pixels.moved(0), chroma and chroma.moved(0)
        self.format, self.element = format, config.dtype
        self.padding = config.padding_params or AippPaddingParams()
        self.swap = config.swap_params or AippSwapParams()
        self.line = config.single_line_params or AippSingleLineParams()
        self.conversion = config.dtc_params or AippDataTypeConvParams()
        self.channels = config.c_padding_params or AippChannelPaddingParams()
        self.colours = config.csc_params or AippColorSpaceConvParams()


class _Registers:
    def __init__(self, core: Core) -> None:
        self.settings: _Settings | None = None


@routine(_SETTER)
def set_aipp_functions(
    core: Core, src0: Pointer, src1: Pointer | None, format: AippInputFormat, config: AippParams
) -> None:
    """`src1` is the UV plane of a YUV420SP image. Only `load_image_to_local` uses the settings."""
    if config.dtype not in (INT8, UINT8, FLOAT16):
        raise TypeError(f"AippParams takes int8, uint8 or float16, not {config.dtype}")
    settings = _Settings(src0, src1, format, config)
    modes = (
        (settings.padding, {"padding_mode": _MIRROR}),
        (settings.channels, {"c_padding_mode": 1}),
    )
    if all(fields_fit(core, _SETTER, *mode) for mode in modes):
        core.state(_Registers).settings = settings


@routine(_NAME)
def load_image_to_local(core: Core, dst: Pointer, crop: LoadImageToLocalParams) -> None:
    """Load part of the image of `set_aipp_functions` into L1, as rows of padded pixels."""
    if dst.space is not Space.L1:
        _refuse(core, f"fills L1, not {dst.space}", "give it a tensor at A1 or B1")
    if core.path(_NAME, Space.GM, Space.L1) is None:
        return
    core.require(_NAME, dst.element.name)
    settings = core.state(_Registers).settings
    if settings is None:
        _refuse(core, "has no image", "call [[set_aipp_functions]] first")
    if single_line := settings.line.is_single_line_copy:
        crop = crop._replace(vert_size=1)
    if not fields_fit(core, _NAME, crop, _RANGES | {"vert_size": (2 - single_line, 4095)}):
        return
    _check(core, dst, settings, crop)
    size = dst.element.size
    channels = 4 if settings.channels.c_padding_mode else BLOCK_BYTES // size
    height = crop.top_pad_size + crop.vert_size + crop.bot_pad_size
    width = crop.left_pad_size + crop.horiz_size + crop.right_pad_size
    write = dst.strided((height, width, channels), (width * channels * size, channels * size, size))
    effect = partial(_preprocess, settings, crop)
    core.issue(_NAME, Pipe.MTE2, Flow.OPAQUE, effect, _planes(settings, crop), (write,))


def _check(core: Core, dst: Pointer, settings: _Settings, crop: LoadImageToLocalParams) -> None:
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
    mode, upright, sideways = settings.padding.padding_mode, max(crop[-4:-2]), max(crop[-2:])
    if mode == _CONSTANT and upright:
        _refuse(core, "pads with a constant only left and right", "choose another [[padding_mode]]")
    if mode >= _BLOCK and (upright > crop.vert_size or sideways > crop.horiz_size):
        _refuse(core, "cannot copy more padding than the image has", "pad less")
    if settings.conversion.dtc_round_mode:
        core.unsupported("[[dtc_round_mode]]", lambda chip: False)
    if settings.colours.is_enable_csc:
        raise NotModelledError(
            "colour space conversion is not modelled: its fixed-point rounding is not documented"
        )
    if mode == _BLOCK and (upright or sideways):
        raise NotModelledError(
            "[[padding_mode]] 2, which copies blocks of the image, is not modelled"
        )


def _planes(settings: _Settings, crop: LoadImageToLocalParams) -> tuple[Access, ...]:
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


def _preprocess(settings: _Settings, crop: LoadImageToLocalParams, *arrays: Array) -> None:
    *planes, destination = arrays
    image = _converted(settings, _channels(settings.swap, *planes))
    count = image.shape[-1]
    mode, *padding = settings.padding
    destination[...] = filler = _elements([settings.channels.c_padding_value], settings.element)
    if mode == _CONSTANT:
        destination[..., :4] = _elements(padding, settings.element)
        inner = destination[:, crop.left_pad_size :][:, : crop.horiz_size]
        inner[..., :count], inner[..., count:] = image, filler
    else:
        margins = (crop[-4:-2], crop[-2:], (0, 0))
        destination[..., :count] = np.pad(
            image, margins, "symmetric" if mode == _MIRROR else "edge"
        )


def _channels(swap: AippSwapParams, pixels: Array, pairs: Array | None = None) -> Array:
    height, width, size = pixels.shape
    if pairs is not None:
        chroma = pairs.repeat(2, 0).repeat(2, 1)[:height, :width]
        return np.concatenate([pixels, chroma[..., ::-1] if swap.is_swap_uv else chroma], -1)
    if size == 4:
        pixels = pixels[..., 1:] if swap.is_swap_ax else pixels[..., :3]
    return pixels[..., ::-1] if swap.is_swap_rb else pixels


def _converted(settings: _Settings, image: Array) -> Array:
    mean, minimum, scale = (settings.conversion[at : at + image.shape[-1]] for at in (0, 3, 6))
    centred = image.astype(np.int32) - _elements(mean, UINT8)
    if settings.element is INT8:
        return np.clip(centred, -128, 127).astype(np.int8)
    if settings.element is FLOAT16:
        shifted = centred.astype(np.float16) - _elements(minimum, FLOAT16)
        scaled: Array = shifted * _elements(scale, FLOAT16)
        return scaled
    return image


def _elements(values: Sequence[float], element: DType) -> Array:
    """As C converts them: an 8-bit type keeps the low bits of the whole part."""
    if element is FLOAT16:
        return np.array([float(value) for value in values]).astype(np.float16)
    return np.array([int(value) & 0xFF for value in values], np.uint8).view(element.numpy)


def _refuse(core: Core, reason: str, hint: str) -> NoReturn:
    core.refuse(f"[[{_NAME}]] {reason}", hint)
