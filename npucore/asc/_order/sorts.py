"""Calls that sort, from the highest score down. Equal scores keep their order."""

import operator

from npucore.asc._calls import run
from npucore.asc._overloads import overloaded
from npucore.asc._scalars import UInt32
from npucore.asc._tensors import LocalTensor

__all__ = [
    "get_sort_len",
    "get_sort_offset",
    "proposal_concat",
    "proposal_extract",
    "rp_sort16",
    "sort",
    "sort32",
]


@overloaded
def sort32(dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, repeat_time: int) -> None:
    """Sort each 32 scores of `src0` into 8-byte pairs with their indices from `src1`."""
    run("sort32", dst, src0, src1, operator.index(repeat_time))


@overloaded
def sort(
    dst: LocalTensor,
    concat: LocalTensor,
    index: LocalTensor,
    tmp: LocalTensor,
    repeat_time: int,
    is_full_sort: bool = False,
) -> None:
    """Sort each repeat (32 pairs, or 16 proposals) or, with `is_full_sort`, all as one."""
    run("sort", dst, concat, index, tmp, operator.index(repeat_time), bool(is_full_sort))


@overloaded
def rp_sort16(dst: LocalTensor, src: LocalTensor, repeat_time: int) -> None:
    """Sort each 16 region proposals by score."""
    run("rp_sort16", dst, src, operator.index(repeat_time))


@overloaded
def proposal_concat(dst: LocalTensor, src: LocalTensor, repeat_time: int, mode_number: int) -> None:
    """Fill one field of 16 proposals a repeat: 0 to 5 for x1, y1, x2, y2, score and label."""
    run("proposal_concat", dst, src, operator.index(repeat_time), operator.index(mode_number))


@overloaded
def proposal_extract(
    dst: LocalTensor, src: LocalTensor, repeat_time: int, mode_number: int
) -> None:
    """Read out one field of 16 proposals a repeat."""
    run("proposal_extract", dst, src, operator.index(repeat_time), operator.index(mode_number))


def get_sort_len(elem_count: int) -> int:
    """The elements that so many sorted records take. pyasc always counts in float32."""
    return UInt32(run("get_sort_len", operator.index(elem_count)))


def get_sort_offset(elem_offset: int) -> int:
    """The element at which a sorted record starts. pyasc always counts in float32."""
    return get_sort_len(elem_offset)
