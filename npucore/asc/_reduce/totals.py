"""Reductions of a whole tensor to one result."""

from operator import index

from npucore.asc._calls import named
from npucore.asc._overloads import Overloaded, overloaded
from npucore.asc._reduce.groups import Mask
from npucore.asc._tensors import LocalTensor
from npucore.asc._vector.forms import repeats
from npucore.isa.vector.addressing import REPEAT_BLOCKS, in_field
from npucore.machine.core import Core, current_core

__all__ = ["reduce_max", "reduce_min", "reduce_sum"]


@overloaded
def reduce_sum(
    dst: LocalTensor, src: LocalTensor, shared_tmp_buffer: LocalTensor, count: int
) -> None:
    """Store in `dst[0]` the sum of `count` elements, or of masked repeats."""
    core = current_core()
    core.ops["reduce_sum"](core, dst, src, shared_tmp_buffer, index(count))


@reduce_sum.form
def _sum_repeats(
    dst: LocalTensor,
    src: LocalTensor,
    shared_tmp_buffer: LocalTensor,
    mask: Mask,
    repeat_time: int,
    src_rep_stride: int,
) -> None:
    core, name = current_core(), "reduce_sum"
    form, step = repeats(name, mask, repeat_time), _step(core, name, src_rep_stride)
    core.ops[name](core, dst, src, shared_tmp_buffer, form, step)


def _extreme(name: str, result: str) -> Overloaded:
    @overloaded
    @named(name, f"Store the {result} in `dst[0]` and, on request, its index's bits in `dst[1]`.")
    def call(
        dst: LocalTensor,
        src: LocalTensor,
        shared_tmp_buffer: LocalTensor,
        count: int,
        cal_index: bool = False,
    ) -> None:
        core = current_core()
        core.ops[name](
            core, dst, src, shared_tmp_buffer, index(count), REPEAT_BLOCKS, bool(cal_index)
        )

    @call.form
    def of_repeats(
        dst: LocalTensor,
        src: LocalTensor,
        shared_tmp_buffer: LocalTensor,
        mask: Mask,
        repeat_time: int,
        src_rep_stride: int,
        cal_index: bool = False,
    ) -> None:
        core = current_core()
        form, step = repeats(name, mask, repeat_time), _step(core, name, src_rep_stride)
        core.ops[name](core, dst, src, shared_tmp_buffer, form, step, bool(cal_index))

    return call


reduce_max = _extreme("reduce_max", "maximum")
reduce_min = _extreme("reduce_min", "minimum")


def _step(core: Core, name: str, src_rep_stride: int) -> int:
    # pyasc passes it as a uint8, though the instruction's field is wider.
    return in_field(core, name, "src_rep_stride", index(src_rep_stride), 8)
