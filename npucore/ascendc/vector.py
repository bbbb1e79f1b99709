"""The vector unit's calls. Most are exactly one instruction, so they are only listed here.

A call's `form` is its count, or `Repeats(mask, repeat_times, repeat_params)`.
"""

from collections.abc import Sequence
from typing import NamedTuple

from npucore.ascendc.routines.totals import Total, reduce_max, reduce_min, reduce_sum
from npucore.ascendc.tensors import LocalTensor, pointers_at
from npucore.contract.findings import Kind
from npucore.contract.operands import Pointer
from npucore.isa.convert.casts import add_relu_cast, cast, mul_cast, sub_relu_cast
from npucore.isa.convert.comparisons import (
    compare,
    compare_scalar,
    compare_to_register,
    get_cmp_mask,
    set_cmp_mask,
)
from npucore.isa.convert.dequantize import (
    TABLE_ENTRIES,
    VdeqInfo,
    add_deq_relu,
    cast_deq,
    holds_scale_table,
    set_deq_quantization,
    set_deq_scale,
    set_deq_table,
)
from npucore.isa.convert.selection import (
    select,
    select_by_register,
    select_register_scalar,
    select_scalar,
)
from npucore.isa.order import merges, sorts
from npucore.isa.order.merges import LISTS, MrgSort4Info, get_mrg_sort_result
from npucore.isa.order.proposals import proposal_concat, proposal_extract, rp_sort16
from npucore.isa.order.sorts import extract, get_sort_len, sort, sort32
from npucore.isa.rearrange import bilinear, transposes
from npucore.isa.rearrange.compaction import (
    GatherMaskParams,
    gather_mask,
    get_gather_mask_remain_count,
)
from npucore.isa.rearrange.copies import BrcbRepeatParams, CopyRepeatParams, brcb, copy
from npucore.isa.rearrange.gathers import GatherRepeatParams, gather, gatherb, scatter
from npucore.isa.rearrange.transposes import (
    TransDataTo5HDParams,
    TransposeParamsExt,
    transpose,
    transpose_ext,
)
from npucore.isa.reduce.groups import (
    Reduction,
    block_reduce_max,
    block_reduce_min,
    block_reduce_sum,
    pair_reduce_sum,
    repeat_reduce_sum,
    whole_reduce_max,
    whole_reduce_min,
    whole_reduce_sum,
)
from npucore.isa.vector.arithmetic import (
    abs,
    add,
    add_relu,
    adds,
    axpy,
    bitwise_and,
    bitwise_not,
    bitwise_or,
    div,
    duplicate,
    exp,
    fused_mul_add,
    fused_mul_add_relu,
    leaky_relu,
    ln,
    max,
    maxs,
    min,
    mins,
    mul,
    mul_add_dst,
    muls,
    reciprocal,
    relu,
    rsqrt,
    shift_left,
    shift_right,
    sqrt,
    sub,
    sub_relu,
)
from npucore.isa.vector.lanes import (
    REPEAT_BLOCKS,
    BinaryRepeatParams,
    CountUnderMask,
    Form,
    RepeatParams,
    Repeats,
    Stride,
    UnaryRepeatParams,
)
from npucore.isa.vector.lanewise import Binary, Unary, WithScalar
from npucore.isa.vector.masks import reset_mask, set_mask_count, set_mask_norm, set_vector_mask
from npucore.machine.core import current_core

_5HD = "trans_data_to_5hd"


class MrgSortSrcList(NamedTuple):
    """Two to four sorted lists."""

    src1: Pointer
    src2: Pointer
    src3: Pointer | None = None
    src4: Pointer | None = None


def concat(dst: LocalTensor, src: LocalTensor, tmp: LocalTensor, repeat_time: int) -> None:
    """Point `dst` at what `sort` takes: `src` itself, or proposals made of it in `tmp`."""
    dst.set_addr_with_offset(sorts.concat(src, tmp, repeat_time) or src, 0)


def mrg_sort(dst: Pointer, src: MrgSortSrcList, params: MrgSort4Info) -> None:
    merges.merge_sorted("basic", dst, params, *filter(None, src))


def mrg_sort_lists(
    dst: Pointer,
    sort_list: MrgSortSrcList,
    element_count_list: tuple[int, ...],
    valid_bit: int,
    repeat_time: int,
    is_exhausted_suspension: bool = False,
) -> None:
    """The routine around MrgSort. `get_mrg_sort_result` then gives its `sortedNum`."""
    params = MrgSort4Info(element_count_list, is_exhausted_suspension, valid_bit, repeat_time)
    merges.merge_sorted("library", dst, params, *filter(None, sort_list))


def mrg_sort4(dst: Pointer, src: MrgSortSrcList, params: MrgSort4Info) -> None:
    merges.merge_proposals(dst, params, *filter(None, src))


def bilinear_interpolation(
    dst: LocalTensor,
    src0: LocalTensor,
    src0_offset: LocalTensor,
    src1: LocalTensor,
    mask: int | tuple[int, ...],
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
    rows = (mask, h_repeat, repeat_mode, dst_blk_stride, v_r_offset, v_repeat)
    shape = bilinear.Interpolation(*rows, src0_offset.size, src1.size)
    bilinear.interpolate(dst, src0, src0_offset, src1, shared_tmp_buffer, shape)


def trans_data_to_5hd(
    dst: Sequence[Pointer | int],
    src: Sequence[Pointer | int],
    params: TransDataTo5HDParams,
) -> None:
    """Each side is 16 tensors, or their 16 addresses."""
    if len(dst) == len(src) == transposes.ROWS:
        transposes.transpose_rows(params, *_rows(dst), *_rows(src))
    elif dst or src:
        current_core().refuse(
            f"[[{_5HD}]] has {len(dst)} destinations and {len(src)} sources; it needs "
            f"{transposes.ROWS} of each"
        )


def trans_data_to_5hd_tables(dst: Pointer, src: Pointer, params: TransDataTo5HDParams) -> None:
    """Each side is a uint64 tensor of 16 addresses."""
    if tables := transposes.load_row_addresses(dst, src):
        trans_data_to_5hd(tables[0], tables[1], params)


def _rows(rows: Sequence[Pointer | int]) -> list[Pointer]:
    tensors = [row for row in rows if isinstance(row, Pointer)]
    if len(tensors) == len(rows):
        return tensors
    if tensors:
        raise TypeError(f"a list of [[{_5HD}]] holds tensors or addresses, not both")
    return pointers_at(_5HD, [row for row in rows if isinstance(row, int)])
