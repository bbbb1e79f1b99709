"""pyasc's sorts and merges, from the highest score down. Equal scores keep their order."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import index

from npucore.asc._binder import Binder, bound
from npucore.asc._dtypes import DataType
from npucore.asc._language.arrays import Array
from npucore.asc._scalars import UInt16, UInt32
from npucore.asc._tensors import LocalTensor
from npucore.ascendc import vector

__all__ = [
    "MrgSort4Info",
    "MrgSortSrcList",
    "get_mrg_sort_result",
    "get_sort_len",
    "get_sort_offset",
    "mrg_sort",
    "mrg_sort4",
    "proposal_concat",
    "proposal_extract",
    "rp_sort16",
    "sort",
    "sort32",
]

sort32 = bound(vector.sort32)
sort = bound(vector.sort)
rp_sort16 = bound(vector.rp_sort16)
proposal_concat = bound(vector.proposal_concat)
proposal_extract = bound(vector.proposal_extract)

# These two belong to asc.adv.
_advanced = Binder("asc.adv.")
extract = _advanced(vector.extract)
concat = _advanced(vector.concat)


@bound
def get_sort_len(elem_count: int) -> int:
    """The elements that so many sorted records take. pyasc always counts in float32."""
    return UInt32(vector.get_sort_len(elem_count))


@bound
def get_sort_offset(elem_offset: int) -> int:
    """The element at which a sorted record starts. pyasc always counts in float32."""
    return UInt32(vector.get_sort_len(elem_offset))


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


@bound
def mrg_sort(dst: LocalTensor, sort_list: MrgSortSrcList, params: MrgSort4Info) -> None:
    """Merge lists that `sort32` or `sort` made."""
    vector.mrg_sort(dst, _lists(sort_list), _info(params))


@mrg_sort.form
def _mrg_sort_lists(
    dst: LocalTensor,
    sort_list: MrgSortSrcList,
    element_count_list: Sequence[int] | Array,
    sorted_num: Sequence[int] | Array,
    valid_bit: int,
    repeat_time: int,
    is_exhausted_suspension: bool = False,
) -> None:
    # pyasc hands the library a copy of sorted_num, so the kernel's own list never changes.
    lists, lengths = _lists(sort_list), tuple(map(index, element_count_list))
    vector.mrg_sort_lists(dst, lists, lengths, valid_bit, repeat_time, is_exhausted_suspension)


@bound
def mrg_sort4(dst: LocalTensor, src: MrgSortSrcList, params: MrgSort4Info) -> None:
    """Merge sorted lists of region proposals."""
    vector.mrg_sort4(dst, _lists(src), _info(params))


@bound
def get_mrg_sort_result() -> tuple[int, ...]:
    """How many records a merge with exhausted suspension took from each of the four lists."""
    return tuple(map(UInt16, vector.get_mrg_sort_result() or [0] * vector.LISTS))


def _lists(given: MrgSortSrcList) -> vector.MrgSortSrcList:
    tensors = (given.src1, given.src2, given.src3, given.src4)
    for tensor in tensors:
        if tensor is not None and tensor.dtype != given.dtype:
            raise TypeError(f"a MrgSortSrcList of {given.dtype} holds a tensor of {tensor.dtype}")
    return vector.MrgSortSrcList(*tensors)


def _info(params: MrgSort4Info) -> vector.MrgSort4Info:
    lengths, suspends = tuple(map(index, params.element_lengths)), params.if_exhausted_suspension
    return vector.MrgSort4Info(lengths, suspends, params.valid_bit, params.repeat_times)
