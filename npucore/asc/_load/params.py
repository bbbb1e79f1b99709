"""The structs that describe a load. `sid` is reserved in each, and the hardware never sees it."""

from collections.abc import Sequence
from dataclasses import dataclass

__all__ = [
    "InitConstValueParams",
    "LoadData2DParams",
    "LoadData2DParamsV2",
    "LoadData2dTransposeParams",
    "LoadData2dTransposeParamsV2",
    "LoadData3DParamsV1",
    "LoadData3DParamsV2",
    "LoadData3DParamsV2Pro",
    "LoadDataRepeatParam",
]


@dataclass(slots=True)
class LoadData2DParams:
    """Fractals of 512 bytes. `src_stride` runs from start to start, `dst_gap` from end to start."""

    start_index: int = 0
    repeat_times: int = 1
    src_stride: int = 0
    sid: int = 0
    dst_gap: int = 0
    if_transpose: bool = False
    addr_mode: int = 0


@dataclass(slots=True)
class LoadData2DParamsV2:
    """A rectangle of fractals. Only later generations than those modelled take it."""

    m_start_position: int = 0
    k_start_position: int = 0
    m_step: int = 0
    k_step: int = 0
    src_stride: int = 0
    dst_stride: int = 0
    if_transpose: bool = False
    sid: int = 0


@dataclass(slots=True)
class LoadData2dTransposeParams:
    """The source is counted in squares of one or two fractals, the destination in fractals."""

    start_index: int = 0
    repeat_times: int = 1
    src_stride: int = 0
    dst_gap: int = 0
    dst_frac_gap: int = 0
    addr_mode: int = 0


@dataclass(slots=True)
class LoadData2dTransposeParamsV2:
    """Only later generations than those modelled take it."""

    start_index: int = 0
    repeat_times: int = 0
    src_stride: int = 0
    dst_gap: int = 0
    dst_frac_gap: int = 0
    src_frac_gap: int = 0
    addr_mode: int = 0


@dataclass(slots=True)
class LoadData3DParamsV1:
    """Fractals of an unfolded image, one per repeat. `pad_list` is left, right, top, bottom."""

    pad_list: Sequence[int] = (0, 0, 0, 0)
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


@dataclass(slots=True)
class LoadData3DParamsV2:
    """A rectangle of an unfolded image. `filter_size_w` and `filter_size_h` add 256."""

    pad_list: Sequence[int] = (0, 0, 0, 0)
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


@dataclass(slots=True)
class LoadData3DParamsV2Pro:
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


@dataclass(slots=True)
class LoadDataRepeatParam:
    """Further tiles of a 3-D load, `repeat_stride` fractals apart along M (mode 0) or K."""

    repeat_time: int = 1
    repeat_stride: int = 0
    repeat_mode: int = 0


@dataclass(slots=True)
class InitConstValueParams:
    """`block_num` and `dst_gap` count 32 bytes in L1, and 512 in L0A and L0B."""

    repeat_times: int = 0
    block_num: int = 0
    dst_gap: int = 0
    init_value: float = 0
