"""pyasc's gathers, scatters, broadcasts and transposes."""

from npucore.asc._binder import bound, giving
from npucore.asc._conversions import mutable
from npucore.asc._scalars import UInt64
from npucore.asc._tensors import LocalTensor
from npucore.asc._vector import Mask, repeats
from npucore.ascendc import vector
from npucore.ascendc.enums import GatherMaskMode

__all__ = [
    "BrcbRepeatParams",
    "CopyRepeatParams",
    "GatherMaskParams",
    "GatherRepeatParams",
    "TransDataTo5HDParams",
    "TransposeParamsExt",
    "bilinear_interpolation",
    "brcb",
    "copy",
    "gather",
    "gather_mask",
    "gatherb",
    "get_gather_mask_remain_count",
    "scatter",
    "trans_data_to_5hd",
    "transpose",
]

BrcbRepeatParams = mutable(vector.BrcbRepeatParams)
CopyRepeatParams = mutable(vector.CopyRepeatParams)
GatherMaskParams = mutable(vector.GatherMaskParams)
GatherRepeatParams = mutable(vector.GatherRepeatParams)
TransDataTo5HDParams = mutable(vector.TransDataTo5HDParams)
TransposeParamsExt = mutable(vector.TransposeParamsExt)

brcb = bound(vector.brcb)
gatherb = bound(vector.gatherb)

transpose = bound(
    vector.transpose,
    doc="Transpose a 16 x 16 matrix or, given params, turn NCHW into NHWC or back.",
)
transpose.form(vector.transpose_ext)

trans_data_to_5hd = bound(
    vector.trans_data_to_5hd,
    doc="""Transpose sixteen blocks a repeat.

    Each side is a list of 16 tensors, a list of their addresses, or a uint64 tensor of those.
    """,
    dst="dst_or_list",
    src="src_or_list",
)
trans_data_to_5hd.form(vector.trans_data_to_5hd_tables, dst="dst_or_list", src="src_or_list")


@bound
def gather(
    dst: LocalTensor, src: LocalTensor, src_offset: LocalTensor, src_base: int, count: int
) -> None:
    """`dst[i]` becomes the element `src_base + src_offset[i]` bytes into `src`."""
    vector.gather(dst, src, src_offset, src_base, count)


@gather.form
def _gather_masked(
    dst: LocalTensor,
    src: LocalTensor,
    src_offset: LocalTensor,
    src_base: int,
    mask: Mask,
    repeat_times: int,
    dst_rep_stride: int,
) -> None:
    vector.gather(dst, src, src_offset, src_base, repeats(mask, repeat_times), dst_rep_stride)


@bound
def scatter(
    dst: LocalTensor, src: LocalTensor, dst_offset: LocalTensor, dst_base: int, count: int
) -> None:
    """`src[i]` goes to `dst_base + dst_offset[i]` bytes into `dst`."""
    vector.scatter(dst, src, dst_offset, dst_base, count)


@scatter.form
def _scatter_masked(
    dst: LocalTensor,
    src: LocalTensor,
    dst_offset: LocalTensor,
    dst_base: int,
    mask: Mask,
    repeat_times: int,
    src_rep_stride: int,
) -> None:
    vector.scatter(dst, src, dst_offset, dst_base, repeats(mask, repeat_times), src_rep_stride)


@bound
def gather_mask(
    dst: LocalTensor,
    src0: LocalTensor,
    src1_pattern: LocalTensor | int,
    reduce_mode: bool,
    mask: int,
    params: vector.GatherMaskParams,
    gather_mask_mode: GatherMaskMode = GatherMaskMode.DEFAULT,
) -> int:
    """Pack the elements whose pattern bit is 1, and give their number.

    `mask` is a count of elements, and matters only with `reduce_mode`.
    """
    return UInt64(vector.gather_mask(dst, src0, src1_pattern, reduce_mode, mask, params) or 0)


get_gather_mask_remain_count = bound(giving(UInt64, vector.get_gather_mask_remain_count))
bilinear_interpolation = bound(vector.bilinear_interpolation, mask=Mask)


def _copy_repeats(
    mask: Mask, repeat_time: int, repeat_params: vector.CopyRepeatParams, is_set_mask: bool = True
) -> vector.Repeats:
    return repeats(mask, repeat_time, repeat_params, is_set_mask)


copy = bound(vector.copy, dst=LocalTensor, src=LocalTensor, form=_copy_repeats)
