"""Calls that merge sorted lists."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import index

from npucore.asc._calls import run
from npucore.asc._dtypes import DataType
from npucore.asc._front.arrays import Array
from npucore.asc._overloads import overloaded
from npucore.asc._scalars import UInt16
from npucore.asc._tensors import LocalTensor
from npucore.asc._vector.forms import require_tensors
from npucore.isa.order.merges import LISTS, Merge

__all__ = ["MrgSort4Info", "MrgSortSrcList", "get_mrg_sort_result", "mrg_sort", "mrg_sort4"]


@dataclass(slots=True)
class MrgSortSrcList:
    """Two to four sorted lists, all of type `dtype`."""

    dtype: DataType
    src1: LocalTensor
    src2: LocalTensor
    src3: LocalTensor | None = None
    src4: LocalTensor | None = None


@dataclass(slots=True)
class MrgSort4Info:
    """The lists' lengths in records. `valid_bit` is 3, 7 or 15, for two, three or four lists."""

    element_lengths: Sequence[int] | Array
    if_exhausted_suspension: bool = False
    valid_bit: int = 15
    repeat_times: int = 1


@overloaded
def mrg_sort(dst: LocalTensor, sort_list: MrgSortSrcList, params: MrgSort4Info) -> None:
    """Merge lists that `sort32` or `sort` made."""
    run("mrg_sort", dst, _merge("mrg_sort", sort_list, params), "basic")


@mrg_sort.form
def _mrg_sort_routine(
    dst: LocalTensor,
    sort_list: MrgSortSrcList,
    element_count_list: Sequence[int] | Array,
    sorted_num: Sequence[int] | Array,
    valid_bit: int,
    repeat_time: int,
    is_exhausted_suspension: bool = False,
) -> None:
    # pyasc hands the library a copy of sorted_num, so the kernel's own list never changes.
    params = MrgSort4Info(element_count_list, is_exhausted_suspension, valid_bit, repeat_time)
    run("mrg_sort", dst, _merge("mrg_sort", sort_list, params), "library")


@overloaded
def mrg_sort4(dst: LocalTensor, src: MrgSortSrcList, params: MrgSort4Info) -> None:
    """Merge sorted lists of region proposals."""
    run("mrg_sort4", dst, _merge("mrg_sort4", src, params))


def get_mrg_sort_result() -> tuple[int, ...]:
    """How many records a merge with exhausted suspension took from each of the four lists."""
    return tuple(map(UInt16, run("get_mrg_sort_result") or [0] * LISTS))


def _merge(call: str, sources: MrgSortSrcList, params: MrgSort4Info) -> Merge:
    given = (sources.src1, sources.src2, sources.src3, sources.src4)
    lists = [tensor for tensor in given if tensor is not None]
    for tensor in lists:
        require_tensors(call, each_list=tensor)
        if tensor.dtype != sources.dtype:
            raise TypeError(
                f"asc.{call}: a MrgSortSrcList of {sources.dtype} holds a tensor of {tensor.dtype}"
            )
    return Merge(
        lists=lists,
        lengths=[index(length) for length in params.element_lengths],
        valid_bit=index(params.valid_bit),
        times=index(params.repeat_times),
        suspends=bool(params.if_exhausted_suspension),
    )
