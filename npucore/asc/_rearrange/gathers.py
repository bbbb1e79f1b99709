"""Calls that pick elements by offset or by pattern, or copy them lane by lane."""

from operator import index

from npucore.asc._calls import run
from npucore.asc._enums import GatherMaskMode
from npucore.asc._overloads import overloaded
from npucore.asc._rearrange.params import (
    BrcbRepeatParams,
    CopyRepeatParams,
    GatherMaskParams,
    GatherRepeatParams,
)
from npucore.asc._scalars import UInt64
from npucore.asc._tensors import LocalTensor
from npucore.asc._vector.forms import repeats, stride
from npucore.isa.rearrange.bilinear import Interpolation
from npucore.isa.vector.addressing import REPEAT_BLOCKS

__all__ = [
    "bilinear_interpolation",
    "brcb",
    "copy",
    "gather",
    "gather_mask",
    "gatherb",
    "get_gather_mask_remain_count",
    "scatter",
]

Mask = int | list[int] | tuple[int, ...]


@overloaded
def gather(
    dst: LocalTensor, src: LocalTensor, src_offset: LocalTensor, src_base: int, count: int
) -> None:
    """`dst[i]` becomes the element `src_base + src_offset[i]` bytes into `src`."""
    run("gather", dst, src, src_offset, index(src_base), index(count), REPEAT_BLOCKS)


@gather.form
def _gather_repeats(
    dst: LocalTensor,
    src: LocalTensor,
    src_offset: LocalTensor,
    src_base: int,
    mask: Mask,
    repeat_times: int,
    dst_rep_stride: int,
) -> None:
    form = repeats("gather", mask, repeat_times)
    run("gather", dst, src, src_offset, index(src_base), form, index(dst_rep_stride))


@overloaded
def scatter(
    dst: LocalTensor, src: LocalTensor, dst_offset: LocalTensor, dst_base: int, count: int
) -> None:
    """`src[i]` goes to `dst_base + dst_offset[i]` bytes into `dst`."""
    run("scatter", dst, src, dst_offset, index(dst_base), index(count), REPEAT_BLOCKS)


@scatter.form
def _scatter_repeats(
    dst: LocalTensor,
    src: LocalTensor,
    dst_offset: LocalTensor,
    dst_base: int,
    mask: Mask,
    repeat_times: int,
    src_rep_stride: int,
) -> None:
    form = repeats("scatter", mask, repeat_times)
    run("scatter", dst, src, dst_offset, index(dst_base), form, index(src_rep_stride))


@overloaded
def gatherb(
    dst: LocalTensor,
    src0: LocalTensor,
    offset: LocalTensor,
    repeat_times: int,
    repeat_params: GatherRepeatParams,
) -> None:
    """Fetch eight blocks a repeat, each from a byte offset into `src0`."""
    steps = stride("gatherb", repeat_params.dst_blk_stride, repeat_params.dst_rep_stride)
    run("gatherb", dst, src0, offset, index(repeat_times), steps)


@overloaded
def gather_mask(
    dst: LocalTensor,
    src0: LocalTensor,
    src1_pattern: LocalTensor | int,
    reduce_mode: bool,
    mask: int,
    params: GatherMaskParams,
    gather_mask_mode: GatherMaskMode = GatherMaskMode.DEFAULT,
) -> int:
    """Pack the elements whose pattern bit is 1, and give their number.

    `mask` is a count of elements, and matters only with `reduce_mode`.
    """
    kept = run(
        "gather_mask",
        dst,
        src0,
        src1_pattern if isinstance(src1_pattern, LocalTensor) else index(src1_pattern),
        index(mask) if reduce_mode else None,
        index(params.repeat_times),
        stride("gather_mask", params.src0_block_stride, params.src0_repeat_stride),
        index(params.src1_repeat_stride),
    )
    return UInt64(kept or 0)


def get_gather_mask_remain_count() -> int:
    """How many elements the last `gather_mask` kept."""
    return UInt64(run("get_gather_mask_remain_count") or 0)


@overloaded
def brcb(
    dst: LocalTensor, src0: LocalTensor, repeat_times: int, repeat_params: BrcbRepeatParams
) -> None:
    """Fill a block with each element of `src0`, eight a repeat."""
    steps = stride("brcb", repeat_params.dst_blk_stride, repeat_params.dst_rep_stride)
    run("brcb", dst, src0, index(repeat_times), steps)


@overloaded
def copy(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Mask,
    repeat_time: int,
    repeat_params: CopyRepeatParams,
    is_set_mask: bool = True,
) -> None:
    """Copy the masked lanes. In counter mode, the mask is the length of each repeat."""
    run(
        "copy",
        dst,
        src,
        repeats("copy", mask, repeat_time, is_set_mask),
        stride("copy", repeat_params.dst_stride, repeat_params.dst_repeat_size),
        stride("copy", repeat_params.src_stride, repeat_params.src_repeat_size),
    )


@overloaded
def bilinear_interpolation(
    dst: LocalTensor,
    src0: LocalTensor,
    src0_offset: LocalTensor,
    src1: LocalTensor,
    mask: Mask,
    h_repeat: int,
    repeat_mode: bool,
    dst_blk_stride: int,
    v_r_offset: int,
    v_repeat: int,
    shared_tmp_buffer: LocalTensor,
) -> None:
    """Make `v_repeat` rows, each the sum of `h_repeat` gathered rows times weights from `src1`.

    With `repeat_mode`, every block has a weight of its own.
    """
    shape = Interpolation(
        rows=repeats("bilinear_interpolation", mask, v_repeat),
        terms=index(h_repeat),
        weight_per_block=bool(repeat_mode),
        dst_block_stride=index(dst_blk_stride),
        dst_row_step=index(v_r_offset),
        table_length=index(src0_offset.get_size()),
        weights_length=index(src1.get_size()),
    )
    run("bilinear_interpolation", dst, src0, src0_offset, src1, shared_tmp_buffer, shape)
