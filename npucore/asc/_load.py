"""pyasc's forms of the calls that fill L1, L0A and L0B."""

from typing import Any

from npucore.asc._binder import bound
from npucore.asc._conversions import mutable
from npucore.asc._copy import bits_of
from npucore.asc._scalars import to_element
from npucore.asc._tensors import BaseTensor, GlobalTensor, LocalTensor
from npucore.ascendc import load
from npucore.ascendc.enums import AippInputFormat

__all__ = [
    "AippChannelPaddingParams",
    "AippColorSpaceConvParams",
    "AippDataTypeConvParams",
    "AippPaddingParams",
    "AippParams",
    "AippSingleLineParams",
    "AippSwapParams",
    "InitConstValueParams",
    "LoadData2DParams",
    "LoadData2DParamsV2",
    "LoadData2dTransposeParams",
    "LoadData2dTransposeParamsV2",
    "LoadData3DParamsV1",
    "LoadData3DParamsV2",
    "LoadData3DParamsV2Pro",
    "LoadDataRepeatParam",
    "LoadImageToLocalParams",
    "init_const_value",
    "load_data",
    "load_data_with_sparse",
    "load_data_with_transpose",
    "load_image_to_local",
    "set_aipp_functions",
    "set_load_data_boundary",
    "set_load_data_padding_value",
    "set_load_data_repeat",
]

AippChannelPaddingParams = mutable(load.AippChannelPaddingParams)
AippColorSpaceConvParams = mutable(load.AippColorSpaceConvParams)
AippDataTypeConvParams = mutable(load.AippDataTypeConvParams)
AippPaddingParams = mutable(load.AippPaddingParams)
AippParams = mutable(load.AippParams)
AippSingleLineParams = mutable(load.AippSingleLineParams)
AippSwapParams = mutable(load.AippSwapParams)
InitConstValueParams = mutable(load.InitConstValueParams)
LoadData2DParams = mutable(load.LoadData2DParams)
LoadData2DParamsV2 = mutable(load.LoadData2DParamsV2)
LoadData2dTransposeParams = mutable(load.LoadData2dTransposeParams)
LoadData2dTransposeParamsV2 = mutable(load.LoadData2dTransposeParamsV2)
LoadData3DParamsV1 = mutable(load.LoadData3DParamsV1)
LoadData3DParamsV2 = mutable(load.LoadData3DParamsV2)
LoadData3DParamsV2Pro = mutable(load.LoadData3DParamsV2Pro)
LoadDataRepeatParam = mutable(load.LoadDataRepeatParam)
LoadImageToLocalParams = mutable(load.LoadImageToLocalParams)
_LOCAL: dict[str, Any] = {"dst": LocalTensor, "src": LocalTensor}


@bound
def load_data(dst: LocalTensor, src: BaseTensor, params: load.LoadData2DParams) -> None:
    """Load fractals for the cube: as they lie, transposed, or unfolded from an image."""
    load.load_data(dst, src, params)


@load_data.form
def _rectangle(dst: LocalTensor, src: BaseTensor, params: load.LoadData2DParamsV2) -> None:
    load.load_data_2d_v2(dst, src, params)


@load_data.form
def _unfold_v1(dst: LocalTensor, src: LocalTensor, params: load.LoadData3DParamsV1) -> None:
    padding = to_element(params.pad_value, src.element)
    load.load_data_3d_v1(dst, src, params._replace(pad_value=padding))


@load_data.form
def _unfold_v2(dst: LocalTensor, src: LocalTensor, params: load.LoadData3DParamsV2) -> None:
    padding = to_element(params.pad_value, src.element)
    load.load_data_3d_v2(dst, src, params._replace(pad_value=padding))


load_data.form(load.load_data_3d_v2_pro)

load_data_with_transpose = bound(load.load_data_with_transpose, **_LOCAL)
load_data_with_transpose.form(
    load.load_data_with_transpose_v2, params=load.LoadData2dTransposeParamsV2, **_LOCAL
)
load_data_with_sparse = bound(
    load.load_data_with_sparse, indices=("idx", LocalTensor), params="load_data_params", **_LOCAL
)
load_image_to_local = bound(load.load_image_to_local, dst=LocalTensor, crop="load_data_params")


@bound
def init_const_value(dst: LocalTensor, init_const_value_params: load.InitConstValueParams) -> None:
    """Fill stretches of L1, L0A or L0B with one number."""
    value = to_element(init_const_value_params.init_value, dst.element)
    load.init_const_value(dst, init_const_value_params._replace(init_value=value))


set_load_data_boundary = bound(load.set_load_data_boundary)
set_load_data_repeat = bound(load.set_load_data_repeat)


@bound
def set_load_data_padding_value(pad_value: float) -> None:
    """Set what a load with `LoadData3DParamsV2Pro` pads with. It takes the value's bits."""
    load.set_load_data_padding_value(bits_of(pad_value))


@bound
def set_aipp_functions(
    src0: GlobalTensor, input_format: AippInputFormat, config: load.AippParams
) -> None:
    """Name the image that `load_image_to_local` reads, and say how to preprocess it."""
    load.set_aipp_functions(src0, None, input_format, config)


set_aipp_functions.form(
    load.set_aipp_functions, src0=GlobalTensor, src1=GlobalTensor, format="input_format"
)
