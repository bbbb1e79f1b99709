"""Calls that swap axes."""

from collections.abc import Sequence
from operator import index
from typing import Any

from npucore.asc._calls import run
from npucore.asc._enums import TransposeType
from npucore.asc._overloads import overloaded
from npucore.asc._rearrange.params import TransDataTo5HDParams, TransposeParamsExt
from npucore.asc._tensors import LocalTensor
from npucore.asc._vector.forms import integer
from npucore.ascendc.tensors import pointers_at
from npucore.contract.operands import Pointer
from npucore.isa.rearrange.transposes import Images, RowRepeats

__all__ = ["trans_data_to_5hd", "transpose"]

_5HD = "trans_data_to_5hd"


@overloaded
def transpose(dst: LocalTensor, src: LocalTensor) -> None:
    """Transpose a 16 x 16 matrix or, given params, turn NCHW into NHWC or back."""
    run("transpose", dst, src)


@transpose.form
def _transpose_images(
    dst: LocalTensor, src: LocalTensor, shared_tmp_buffer: LocalTensor, params: TransposeParamsExt
) -> None:
    mode = TransposeType(params.transpose_type).name.removeprefix("TRANSPOSE_")
    n, c, h, w = map(index, (params.n_size, params.c_size, params.h_size, params.w_size))
    run("transpose", dst, src, Images(mode, n, c, h, w, shared_tmp_buffer))


@overloaded
def trans_data_to_5hd(
    dst_or_list: LocalTensor | Sequence[Any],
    src_or_list: LocalTensor | Sequence[Any],
    params: TransDataTo5HDParams,
) -> None:
    """Transpose sixteen blocks a repeat.

    Each side is a list of 16 tensors, a list of their addresses, or a uint64 tensor of those.
    """
    dst, src = dst_or_list, src_or_list
    if isinstance(dst, LocalTensor) or isinstance(src, LocalTensor):
        if not (isinstance(dst, LocalTensor) and isinstance(src, LocalTensor)):
            raise TypeError(f"asc.{_5HD} takes two lists or two tensors, not one of each")
        dst, src = run("trans_data_to_5hd_tables", dst, src) or ([], [])
    if not (dst or src):
        return
    repeats = RowRepeats(
        times=index(params.repeat_times),
        dst_step=index(params.dst_rep_stride),
        src_step=index(params.src_rep_stride),
        dst_high=bool(params.dst_high_half),
        src_high=bool(params.src_high_half),
    )
    run(_5HD, _rows(dst), _rows(src), repeats)


def _rows(rows: Sequence[Any]) -> Sequence[Pointer]:
    if all(isinstance(row, LocalTensor) for row in rows):
        return rows
    return pointers_at(_5HD, [integer(_5HD, "each address", row) for row in rows])
