"""The vector unit's calls. Most are exactly one instruction, so they are only listed here.

A call's `form` is its count, or `Repeats(mask, repeat_times, repeat_params)`.
"""

# ruff: noqa: F403

from collections.abc import Sequence
from typing import NamedTuple

from npucore.ascendc.tensors import LocalTensor, pointers_at
from npucore.contract.findings import Kind
from npucore.contract.operands import Pointer
from npucore.isa.convert.casts import *
from npucore.isa.convert.comparisons import *
from npucore.isa.convert.dequantize import *
from npucore.isa.convert.scalars import *
from npucore.isa.convert.selection import *
from npucore.isa.operands import in_field as in_field
from npucore.isa.order import merges
from npucore.isa.order.merges import *
from npucore.isa.order.proposals import *
from npucore.isa.order.sorts import *
from npucore.isa.rearrange import bilinear, transposes
from npucore.isa.rearrange.compaction import *
from npucore.isa.rearrange.copies import *
from npucore.isa.rearrange.gathers import *
from npucore.isa.rearrange.transposes import *
from npucore.isa.reduce.groups import *
from npucore.isa.reduce.totals import *
from npucore.isa.vector.arithmetic import *
from npucore.isa.vector.lanes import *
from npucore.isa.vector.masks import *
from npucore.machine.core import current_core

_5HD = "trans_data_to_5hd"


class MrgSortSrcList(NamedTuple):
    """Two to four sorted lists."""

    src1: Pointer
    src2: Pointer
    src3: Pointer | None = None
    src4: Pointer | None = None


def mrg_sort(dst: Pointer, src: MrgSortSrcList, params: merges.MrgSort4Info) -> None:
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
    params = merges.MrgSort4Info(
        element_count_list, is_exhausted_suspension, valid_bit, repeat_time
    )
    merges.merge_sorted("library", dst, params, *filter(None, sort_list))


def mrg_sort4(dst: Pointer, src: MrgSortSrcList, params: merges.MrgSort4Info) -> None:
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
    rows = (mask, h_repeat, repeat_mode, dst_blk_stride, v_r_offset, v_repeat)
    shape = bilinear.Interpolation(*rows, src0_offset.size, src1.size)
    bilinear.interpolate(dst, src0, src0_offset, src1, shared_tmp_buffer, shape)


def trans_data_to_5hd(
    dst: Sequence[Pointer | int],
    src: Sequence[Pointer | int],
    params: transposes.TransDataTo5HDParams,
) -> None:
    """Each side is 16 tensors, or their 16 addresses."""
    if len(dst) == len(src) == transposes.ROWS:
        transposes.transpose_rows(params, *_rows(dst), *_rows(src))
    elif dst or src:
        current_core().fail(
            Kind.BAD_PARAMETER,
            f"[[{_5HD}]] has {len(dst)} destinations and {len(src)} sources; it needs "
            f"{transposes.ROWS} of each",
        )


def trans_data_to_5hd_tables(
    dst: Pointer, src: Pointer, params: transposes.TransDataTo5HDParams
) -> None:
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
