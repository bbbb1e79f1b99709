"""LoadData and the other calls that fill L1, L0A and L0B.

In a struct, a number to pad or fill with already has the tensor's element type.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from npucore.ascendc.tensors import LocalTensor
from npucore.contract.operands import Pointer
from npucore.isa.fields import Bits
from npucore.isa.load.convolution import (
    LoadDataRepeatParam,
    Tile,
    Walk,
    set_load_data_boundary,
    set_load_data_padding_value,
    set_load_data_repeat,
    unfold_fractals,
    unfold_tile,
)
from npucore.isa.load.fill import fill_stripes
from npucore.isa.load.fractals import (
    LoadData2DParams,
    LoadData2dTransposeParams,
    load_data,
    load_data_with_transpose,
)
from npucore.isa.load.images import (
    AippChannelPaddingParams,
    AippColorSpaceConvParams,
    AippDataTypeConvParams,
    AippPaddingParams,
    AippParams,
    AippSingleLineParams,
    AippSwapParams,
    LoadImageToLocalParams,
    load_image_to_local,
    set_aipp_functions,
)
from npucore.isa.load.sparse import load_data_with_sparse
from npucore.isa.load.windows import FeatureMap, Window
from npucore.machine.core import Core, current_core
from npucore.machine.ops import routine
from npucore.support.errors import NotModelledError

Part = TypeVar("Part", Window, Walk, Tile)


class LoadData2DParamsV2(NamedTuple):
    """A rectangle of fractals. Only later generations than those modelled take it."""

    m_start_position: int = 0
    k_start_position: int = 0
    m_step: int = 0
    k_step: int = 0
    src_stride: int = 0
    dst_stride: int = 0
    if_transpose: bool = False
    sid: int = 0


class LoadData2dTransposeParamsV2(NamedTuple):
    """Only later generations than those modelled take it."""

    start_index: int = 0
    repeat_times: int = 0
    src_stride: int = 0
    dst_gap: int = 0
    dst_frac_gap: int = 0
    src_frac_gap: int = 0
    addr_mode: int = 0


class LoadData3DParamsV1(NamedTuple):
    """Fractals of an unfolded image, one per repeat. `pad_list` is left, right, top, bottom."""

    pad_list: tuple[int, int, int, int] = (0, 0, 0, 0)
    l1_h: int = 1
    l1_w: int = 1
    c1_index: int = 0
    fetch_filter_w: int = 0
    fetch_filter_h: int = 0
    left_top_w: int = 0
    left_top_h: int = 0
    stride_w: int = 1
    stride_h: int = 1
    filter_w: int = 1
    filter_h: int = 1
    dilation_filter_w: int = 1
    dilation_filter_h: int = 1
    jump_stride: int = 1
    repeat_mode: int = 0
    repeat_time: int = 1
    c_size: int = 0
    pad_value: float = 0


class LoadData3DParamsV2(NamedTuple):
    """A rectangle of an unfolded image. `filter_size_w` and `filter_size_h` add 256."""

    pad_list: tuple[int, int, int, int] = (0, 0, 0, 0)
    l1_h: int = 1
    l1_w: int = 1
    channel_size: int = 1
    k_extension: int = 1
    m_extension: int = 1
    k_start_pt: int = 0
    m_start_pt: int = 0
    stride_w: int = 1
    stride_h: int = 1
    filter_w: int = 1
    filter_h: int = 1
    dilation_filter_w: int = 1
    dilation_filter_h: int = 1
    en_transpose: bool = False
    pad_value: float = 0
    filter_size_w: bool = False
    filter_size_h: bool = False
    f_matrix_ctrl: bool = False


class LoadData3DParamsV2Pro(NamedTuple):
    """`LoadData3DParamsV2` packed into two words, for the image of the last such load.

    From the low end, `ext_config` has 16 bits each for k_extension, m_extension, k_start_pt and
    m_start_pt; `filter_config` has 8 each for the strides, sizes and dilations, width first.
    """

    channel_size: int = 0
    en_transpose: bool = False
    en_small_k: bool = False
    filter_size_w: bool = False
    filter_size_h: bool = False
    f_matrix_ctrl: bool = False
    ext_config: int = 0
    filter_config: int = 0x010101010101


class InitConstValueParams(NamedTuple):
    """`block_num` and `dst_gap` count 32 bytes in L1, and 512 in L0A and L0B."""

    repeat_times: int = 0
    block_num: int = 0
    dst_gap: int = 0
    init_value: float = 0


def load_data_3d_v1(dst: Pointer, src: Pointer, params: LoadData3DParamsV1) -> None:
    unfold_fractals(dst, src, *_image(src, params), _part(Window, params), _part(Walk, params))


def load_data_3d_v2(dst: Pointer, src: Pointer, params: LoadData3DParamsV2) -> None:
    window = _enlarged(_part(Window, params), params)
    unfold_tile(dst, src, *_image(src, params), window, _part(Tile, params))


def load_data_3d_v2_pro(dst: LocalTensor, src: LocalTensor, params: LoadData3DParamsV2Pro) -> None:
    if params.en_small_k:
        current_core().unsupported("[[load_data]] with [[en_small_k]]", lambda chip: False)
    window = Window(*(params.filter_config >> shift & 0xFF for shift in range(0, 48, 8)))
    k, m, k_start, m_start = (params.ext_config >> shift & 0xFFFF for shift in range(0, 64, 16))
    tile = Tile(params.channel_size, k, m, k_start, m_start, params.en_transpose)
    unfold_tile(dst, src, None, None, _enlarged(window, params), tile)


def init_const_value(dst: Pointer, params: InitConstValueParams) -> None:
    repeats, length, gap, value = params
    fill_stripes(dst, repeats, length, gap, dst.element.numpy.type(value))


def _for_backends(name: str) -> Callable[[Pointer, Pointer, tuple[int, ...]], None]:
    """A load that no built-in generation has. A backend that lists it supplies its op."""

    @routine(name)
    def load(core: Core, dst: Pointer, src: Pointer, params: tuple[int, ...]) -> None:
        raise NotModelledError(f"the backend lists [[{name}]], but gives no op for it")

    return load


load_data_2d_v2 = _for_backends("load_data_2d_v2")
load_data_with_transpose_v2 = _for_backends("load_data_with_transpose_v2")


def _part(kind: type[Part], params: LoadData3DParamsV1 | LoadData3DParamsV2) -> Part:
    """The fields that make up one operand of the instruction."""
    return kind._make([getattr(params, field) for field in kind._fields])


def _image(
    src: Pointer, params: LoadData3DParamsV1 | LoadData3DParamsV2
) -> tuple[FeatureMap, Bits]:
    padding = Bits.of(src.element.numpy.type(params.pad_value))
    return FeatureMap(params.l1_h, params.l1_w, *params.pad_list), padding


def _enlarged(window: Window, params: LoadData3DParamsV2 | LoadData3DParamsV2Pro) -> Window:
    if params.f_matrix_ctrl:
        current_core().unsupported("[[load_data]] with [[f_matrix_ctrl]]", lambda chip: False)
    return window._replace(
        filter_w=window.filter_w + 256 * params.filter_size_w,
        filter_h=window.filter_h + 256 * params.filter_size_h,
    )
