"""Image preprocessing (AIPP): its settings, and the load that applies them."""

from dataclasses import dataclass
from operator import index

import numpy as np

from npucore.asc._copy.fields import reader
from npucore.asc._dtypes import DataType
from npucore.asc._enums import AippInputFormat
from npucore.asc._overloads import overloaded
from npucore.asc._scalars import to_element
from npucore.asc._tensors import GlobalTensor, LocalTensor
from npucore.isa.load.images import Crop, Preprocessing
from npucore.machine.core import current_core
from npucore.numerics.dtypes import FLOAT16, INT8, UINT8, Array, DType

__all__ = [
    "AippChannelPaddingParams",
    "AippColorSpaceConvParams",
    "AippDataTypeConvParams",
    "AippPaddingParams",
    "AippParams",
    "AippSingleLineParams",
    "AippSwapParams",
    "LoadImageToLocalParams",
    "load_image_to_local",
    "set_aipp_functions",
]

_crop_of = reader(Crop)


@dataclass(slots=True)
class AippPaddingParams:
    """Mode 0 pads with these values, 1 with the edge, 2 with a block and 3 with its mirror."""

    padding_mode: int = 0
    padding_value_ch0: float = 0
    padding_value_ch1: float = 0
    padding_value_ch2: float = 0
    padding_value_ch3: float = 0


@dataclass(slots=True)
class AippSwapParams:
    """Swap R and B, swap U and V, or take XRGB as RGBX."""

    is_swap_rb: bool = False
    is_swap_uv: bool = False
    is_swap_ax: bool = False


@dataclass(slots=True)
class AippSingleLineParams:
    """Read one row only, whatever the load's `vert_size`."""

    is_single_line_copy: bool = False


@dataclass(slots=True)
class AippDataTypeConvParams:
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


@dataclass(slots=True)
class AippChannelPaddingParams:
    """Mode 0 fills each pixel up to 32 bytes, and mode 1 up to four channels."""

    c_padding_mode: int = 0
    c_padding_value: float = 0


@dataclass(slots=True)
class AippColorSpaceConvParams:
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


@dataclass(slots=True)
class AippParams:
    """All the settings. `dtype` is that of the loaded image."""

    dtype: DataType
    padding_params: AippPaddingParams | None = None
    swap_params: AippSwapParams | None = None
    single_line_params: AippSingleLineParams | None = None
    dtc_params: AippDataTypeConvParams | None = None
    c_padding_params: AippChannelPaddingParams | None = None
    csc_params: AippColorSpaceConvParams | None = None


@dataclass(slots=True)
class LoadImageToLocalParams:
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


@overloaded
def set_aipp_functions(
    src0: GlobalTensor, input_format: AippInputFormat, config: AippParams
) -> None:
    """Name the image that `load_image_to_local` reads, and say how to preprocess it."""
    _set(src0, None, input_format, config)


@set_aipp_functions.form
def _set_two_planes(
    src0: GlobalTensor, src1: GlobalTensor, input_format: AippInputFormat, config: AippParams
) -> None:
    _set(src0, src1, input_format, config)


@overloaded
def load_image_to_local(dst: LocalTensor, load_data_params: LoadImageToLocalParams) -> None:
    """Load part of the image of `set_aipp_functions` into L1, as rows of padded pixels."""
    core = current_core()
    core.ops["load_image_to_local"](core, dst, _crop_of(load_data_params))


def _set(
    pixels: GlobalTensor, chroma: GlobalTensor | None, form: AippInputFormat, config: AippParams
) -> None:
    element = config.dtype.element
    if element not in (INT8, UINT8, FLOAT16):
        raise TypeError(f"AippParams takes int8, uint8 or float16, not {element}")
    swap = config.swap_params or AippSwapParams()
    conversion = config.dtc_params or AippDataTypeConvParams()
    padding = config.padding_params or AippPaddingParams()
    channels = config.c_padding_params or AippChannelPaddingParams()
    settings = Preprocessing(
        format=form.name,
        pixels=pixels.moved(0),
        chroma=None if chroma is None else chroma.moved(0),
        element=element,
        swap_rb=bool(swap.is_swap_rb),
        swap_uv=bool(swap.is_swap_uv),
        swap_ax=bool(swap.is_swap_ax),
        single_line=bool(
            config.single_line_params and config.single_line_params.is_single_line_copy
        ),
        converts_colours=bool(config.csc_params and config.csc_params.is_enable_csc),
        mean=_per_channel(conversion, "dtc_mean", 3, UINT8),
        minimum=_per_channel(conversion, "dtc_min", 3, FLOAT16),
        scale=_per_channel(conversion, "dtc_var", 3, FLOAT16),
        round_mode=index(conversion.dtc_round_mode),
        padding_mode=index(padding.padding_mode),
        padding=_per_channel(padding, "padding_value", 4, element),
        c_padding_mode=index(channels.c_padding_mode),
        channel_padding=np.array(to_element(channels.c_padding_value, element)),
    )
    core = current_core()
    core.ops["set_aipp_functions"](core, settings)


def _per_channel(params: object, field: str, count: int, element: DType) -> Array:
    return np.array([to_element(getattr(params, f"{field}_ch{i}"), element) for i in range(count)])
