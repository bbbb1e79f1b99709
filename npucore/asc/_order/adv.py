"""The high-level calls before and after `sort`."""

from operator import index

from npucore.asc._calls import run
from npucore.asc._overloads import overloaded
from npucore.asc._tensors import LocalTensor

__all__ = ["concat", "extract"]


@overloaded
def concat(dst: LocalTensor, src: LocalTensor, tmp: LocalTensor, repeat_time: int) -> None:
    """Point `dst` at what `sort` takes: `src` itself, or proposals made of it in `tmp`."""
    dst.set_addr_with_offset(run("concat", src, tmp, index(repeat_time)) or src, 0)


@overloaded
def extract(
    dst_value: LocalTensor, dst_index: LocalTensor, src: LocalTensor, repeat_time: int
) -> None:
    """Split sorted records into scores and indices: 32 pairs, or 16 proposals, a repeat."""
    run("extract", dst_value, dst_index, src, index(repeat_time))
