"""Reductions with one result for each pair of lanes, each block or each repeat."""

from collections.abc import Callable

from npucore.asc._calls import named
from npucore.asc._enums import ReduceOrder
from npucore.asc._tensors import LocalTensor
from npucore.asc._vector.forms import integer, repeats, require_tensors, stride, wrong_type
from npucore.isa.reduce.groups import Order
from npucore.isa.vector.addressing import Repeats
from npucore.machine.core import current_core

__all__ = [
    "block_reduce_max",
    "block_reduce_min",
    "block_reduce_sum",
    "pair_reduce_sum",
    "repeat_reduce_sum",
    "whole_reduce_max",
    "whole_reduce_min",
    "whole_reduce_sum",
]

# The number of leading lanes, or one bit per lane in 64-bit words.
Mask = int | list[int]


def _block_reduce(name: str, result: str) -> Callable[..., None]:
    @named(name, f"Store the {result} of each 32-byte block, eight results to a repeat.")
    def call(
        dst: LocalTensor,
        src: LocalTensor,
        repeat: int,
        mask: Mask,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
    ) -> None:
        form = repeats(name, mask, repeat)
        _reduce(name, dst, src, form, (dst_rep_stride, src_blk_stride, src_rep_stride))

    return call


def _whole_extreme(name: str, result: str) -> Callable[..., None]:
    @named(name, f"Store each repeat's {result} and the bits of its lane number, as `order` says.")
    def call(
        dst: LocalTensor,
        src: LocalTensor,
        mask: Mask,
        repeat_time: int,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
        order: ReduceOrder = ReduceOrder.ORDER_VALUE_INDEX,
        is_set_mask: bool = True,
    ) -> None:
        if not isinstance(order, ReduceOrder):
            raise wrong_type(name, "order", "a ReduceOrder", order)
        form = repeats(name, mask, repeat_time, is_set_mask)
        stored = Order[order.name.removeprefix("ORDER_")]
        _reduce(name, dst, src, form, (dst_rep_stride, src_blk_stride, src_rep_stride), stored)

    return call


block_reduce_sum = _block_reduce("block_reduce_sum", "sum")
block_reduce_max = _block_reduce("block_reduce_max", "maximum")
block_reduce_min = _block_reduce("block_reduce_min", "minimum")
whole_reduce_max = _whole_extreme("whole_reduce_max", "maximum")
whole_reduce_min = _whole_extreme("whole_reduce_min", "minimum")


def whole_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Mask,
    repeat_time: int,
    dst_rep_stride: int,
    src_blk_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> None:
    """Store the sum of each repeat, `dst_rep_stride` elements apart."""
    form = repeats("whole_reduce_sum", mask, repeat_time, is_set_mask)
    _reduce("whole_reduce_sum", dst, src, form, (dst_rep_stride, src_blk_stride, src_rep_stride))


def repeat_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    repeat_time: int,
    mask: int,
    dst_blk_stride: int,
    src_blk_stride: int,
    dst_rep_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> None:
    """As `whole_reduce_sum`. With one result to a repeat, `dst_blk_stride` has no effect."""
    name = "repeat_reduce_sum"
    integer(name, "dst_blk_stride", dst_blk_stride)
    form = repeats(name, integer(name, "mask", mask), repeat_time, is_set_mask)
    _reduce(name, dst, src, form, (dst_rep_stride, src_blk_stride, src_rep_stride))


def pair_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    repeat_time: int,
    mask: Mask,
    dst_rep_stride: int,
    src_blk_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> None:
    """Store the sum of each pair of neighbours. `dst_rep_stride` is in units of 128 bytes."""
    form = repeats("pair_reduce_sum", mask, repeat_time, is_set_mask)
    _reduce("pair_reduce_sum", dst, src, form, (dst_rep_stride, src_blk_stride, src_rep_stride))


def _reduce(
    name: str,
    dst: LocalTensor,
    src: LocalTensor,
    form: Repeats,
    strides: tuple[int, int, int],
    order: Order | None = None,
) -> None:
    require_tensors(name, dst=dst, src=src)
    dst_step = integer(name, "dst_rep_stride", strides[0])
    core = current_core()
    core.ops[name](core, dst, src, form, dst_step, stride(name, *strides[1:]), order)
