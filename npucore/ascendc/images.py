"""Image preprocessing (AIPP): its settings, and the load that applies them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from npucore.contract.operands import Pointer
from npucore.isa.load.images import (
    AippInputFormat,
    LoadImageToLocalParams,
    Preprocessing,
    load_image_to_local,
    set_preprocessing,
)
from npucore.numerics.dtypes import FLOAT16, UINT8, Array, DType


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


def set_aipp_functions(
    src0: Pointer, src1: Pointer | None, input_format: AippInputFormat, config: AippParams
) -> None:
    """`src1` is the UV plane of a YUV420SP image."""
    swap = config.swap_params or AippSwapParams()
    conversion = config.dtc_params or AippDataTypeConvParams()
    padding = config.padding_params or AippPaddingParams()
    channels = config.c_padding_params or AippChannelPaddingParams()
    settings = Preprocessing(
        format=input_format,
        pixels=src0.moved(0),
        chroma=None if src1 is None else src1.moved(0),
        element=config.dtype,
        swap_rb=swap.is_swap_rb,
        swap_uv=swap.is_swap_uv,
        swap_ax=swap.is_swap_ax,
        single_line=(config.single_line_params or AippSingleLineParams()).is_single_line_copy,
        converts_colours=(config.csc_params or AippColorSpaceConvParams()).is_enable_csc,
        mean=_elements(conversion[0:3], UINT8),
        minimum=_elements(conversion[3:6], FLOAT16),
        scale=_elements(conversion[6:9], FLOAT16),
        round_mode=conversion.dtc_round_mode,
        padding_mode=padding.padding_mode,
        padding=_elements(padding[1:], config.dtype),
        c_padding_mode=channels.c_padding_mode,
        channel_padding=_elements([channels.c_padding_value], config.dtype),
    )
    set_preprocessing(settings)


def _elements(values: Sequence[float], element: DType) -> Array:
    """As C converts them: an 8-bit type keeps the low bits of the whole part."""
    if element is FLOAT16:
        return np.array([float(value) for value in values]).astype(np.float16)
    return np.array([int(value) & 0xFF for value in values], np.uint8).view(element.numpy)
