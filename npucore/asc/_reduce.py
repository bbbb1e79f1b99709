"""pyasc's reductions."""

from npucore.asc._binder import Call, bound
from npucore.asc._tensors import LocalTensor
from npucore.asc._vector import Mask, repeats
from npucore.ascendc import vector
from npucore.ascendc.enums import ReduceOrder
from npucore.ascendc.kernel import current_core
from npucore.contract.findings import Kind
from npucore.contract.operands import Pointer

__all__ = [
    "block_reduce_max",
    "block_reduce_min",
    "block_reduce_sum",
    "pair_reduce_sum",
    "reduce_max",
    "reduce_min",
    "reduce_sum",
    "repeat_reduce_sum",
    "whole_reduce_max",
    "whole_reduce_min",
    "whole_reduce_sum",
]


def _of_blocks(op: vector.Reduction) -> Call:
    def call(
        dst: Pointer,
        src: Pointer,
        repeat: int,
        mask: Mask,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
    ) -> None:
        op(dst, src, repeats(mask, repeat), dst_rep_stride, src_blk_stride, src_rep_stride)

    return bound(call, op.__name__, f"Store {op.__doc__}, eight results to a repeat.")


def _extreme_of_repeats(op: vector.Reduction) -> Call:
    def call(
        dst: Pointer,
        src: Pointer,
        mask: Mask,
        repeat_time: int,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
        order: ReduceOrder = ReduceOrder.ORDER_VALUE_INDEX,
        is_set_mask: bool = True,
    ) -> None:
        form = repeats(mask, repeat_time, None, is_set_mask)
        op(dst, src, form, dst_rep_stride, src_blk_stride, src_rep_stride, order)

    doc = f"Store {op.__doc__} and the bits of its lane number, as `order` says."
    return bound(call, op.__name__, doc)


def _extreme_of_all(op: vector.Total) -> Call:
    def counted(
        dst: LocalTensor,
        src: LocalTensor,
        shared_tmp_buffer: LocalTensor,
        count: int,
        cal_index: bool = False,
    ) -> None:
        op(dst, src, shared_tmp_buffer, count, vector.REPEAT_BLOCKS, cal_index)

    def masked(
        dst: LocalTensor,
        src: LocalTensor,
        shared_tmp_buffer: LocalTensor,
        mask: Mask,
        repeat_time: int,
        src_rep_stride: int,
        cal_index: bool = False,
    ) -> None:
        step = _as_uint8(op.__name__, src_rep_stride)
        op(dst, src, shared_tmp_buffer, repeats(mask, repeat_time), step, cal_index)

    doc = f"Store the {op.__doc__} in `dst[0]` and, on request, its index's bits in `dst[1]`."
    call = bound(counted, op.__name__, doc)
    call.form(masked)
    return call


def _as_uint8(name: str, src_rep_stride: int) -> int:
    """pyasc passes this stride as a uint8, though the instruction's field is wider."""
    kept = src_rep_stride % 256
    if kept != src_rep_stride:
        current_core().report(
            Kind.BAD_PARAMETER,
            f"{name} has src_rep_stride {src_rep_stride}, outside 0 to 255; it acts as {kept}",
            "split the work into several calls" if src_rep_stride > 0 else "",
        )
    return kept


block_reduce_sum = _of_blocks(vector.block_reduce_sum)
block_reduce_max = _of_blocks(vector.block_reduce_max)
block_reduce_min = _of_blocks(vector.block_reduce_min)
whole_reduce_max = _extreme_of_repeats(vector.whole_reduce_max)
whole_reduce_min = _extreme_of_repeats(vector.whole_reduce_min)
reduce_max = _extreme_of_all(vector.reduce_max)
reduce_min = _extreme_of_all(vector.reduce_min)


@bound
def whole_reduce_sum(
    dst: Pointer,
    src: Pointer,
    mask: Mask,
    repeat_time: int,
    dst_rep_stride: int,
    src_blk_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> None:
    """Store the sum of each repeat, `dst_rep_stride` elements apart."""
    form = repeats(mask, repeat_time, None, is_set_mask)
    vector.whole_reduce_sum(dst, src, form, dst_rep_stride, src_blk_stride, src_rep_stride)


@bound
def repeat_reduce_sum(
    dst: Pointer,
    src: Pointer,
    repeat_time: int,
    mask: int,
    dst_blk_stride: int,
    src_blk_stride: int,
    dst_rep_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> None:
    """As `whole_reduce_sum`. With one result to a repeat, `dst_blk_stride` has no effect."""
    form = repeats(mask, repeat_time, None, is_set_mask)
    vector.repeat_reduce_sum(dst, src, form, dst_rep_stride, src_blk_stride, src_rep_stride)


@bound
def pair_reduce_sum(
    dst: Pointer,
    src: Pointer,
    repeat_time: int,
    mask: Mask,
    dst_rep_stride: int,
    src_blk_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> None:
    """Store the sum of each pair of neighbours. `dst_rep_stride` is in units of 128 bytes."""
    form = repeats(mask, repeat_time, None, is_set_mask)
    vector.pair_reduce_sum(dst, src, form, dst_rep_stride, src_blk_stride, src_rep_stride)


@bound
def reduce_sum(
    dst: LocalTensor, src: LocalTensor, shared_tmp_buffer: LocalTensor, count: int
) -> None:
    """Store in `dst[0]` the sum of `count` elements, or of masked repeats."""
    vector.reduce_sum(dst, src, shared_tmp_buffer, count)


@reduce_sum.form
def _reduce_sum_masked(
    dst: LocalTensor,
    src: LocalTensor,
    shared_tmp_buffer: LocalTensor,
    mask: Mask,
    repeat_time: int,
    src_rep_stride: int,
) -> None:
    step = _as_uint8("reduce_sum", src_rep_stride)
    vector.reduce_sum(dst, src, shared_tmp_buffer, repeats(mask, repeat_time), step)
