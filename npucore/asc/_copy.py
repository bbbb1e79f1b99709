"""pyasc's forms of `data_copy` and `data_copy_pad`, and the atomic mode."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from npucore.asc._binder import bound
from npucore.asc._conversions import mutable, stands_for
from npucore.asc._scalars import Scalar, to_element, to_run_time
from npucore.asc._tensors import BaseTensor, GlobalTensor, LocalTensor
from npucore.ascendc import copy
from npucore.ascendc.enums import TPosition
from npucore.numerics.dtypes import INT64, DType
from npucore.support.errors import UsageError

__all__ = [
    "DataCopyCO12DstParams",
    "DataCopyEnhancedParams",
    "DataCopyExtParams",
    "DataCopyPadExtParams",
    "DataCopyPadParams",
    "DataCopyParams",
    "Nd2NzParams",
    "Nz2NdParamsFull",
    "SliceInfo",
    "data_copy",
    "data_copy_pad",
    "set_atomic_add",
    "set_atomic_max",
    "set_atomic_min",
    "set_atomic_none",
    "set_atomic_type",
    "set_pad_value",
]

DataCopyCO12DstParams = mutable(copy.DataCopyCO12DstParams)
DataCopyEnhancedParams = mutable(copy.DataCopyEnhancedParams)
DataCopyExtParams = mutable(copy.DataCopyExtParams)
DataCopyPadParams = mutable(copy.DataCopyPadParams)
DataCopyParams = mutable(copy.DataCopyParams)
Nd2NzParams = mutable(copy.Nd2NzParams)
Nz2NdParamsFull = mutable(copy.Nz2NdParamsFull)
Rows = copy.DataCopyExtParams | copy.DataCopyParams


class _PadExt(NamedTuple):
    """The elements to add on each side of a row. `padding_value` is a number of type `dtype`."""

    dtype: DType
    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: float = 0


DataCopyPadExtParams = mutable(_PadExt, "DataCopyPadExtParams")


@stands_for(copy.SliceInfo)
@dataclass(slots=True)
class SliceInfo:
    """One axis of a sliced copy: pieces from `start_index` to `end_index`, `stride` apart.

    A `shape_value` of 0 takes the axis's length from the tensor's `ShapeInfo`.
    """

    start_index: int = 0
    end_index: int | None = None
    stride: int = 0
    burst_len: int | None = None
    shape_value: int = 0

    def __post_init__(self) -> None:
        if self.end_index is None:
            self.end_index = copy.SliceInfo().end_index
        if self.burst_len is None:
            self.burst_len = copy.SliceInfo().burst_len


@bound
def data_copy(dst: BaseTensor, src: BaseTensor, count: int) -> None:
    """Copy `count` elements, or the bursts of a `DataCopyParams`, in whole 32-byte blocks."""
    copy.data_copy(dst, src, count)


@data_copy.form
def _bursts(dst: BaseTensor, src: BaseTensor, repeat_params: copy.DataCopyParams) -> None:
    copy.data_copy(dst, src, repeat_params)


@data_copy.form
def _to_nz(dst: LocalTensor, src: BaseTensor, intri_params: copy.Nd2NzParams) -> None:
    copy.data_copy_nd2nz(dst, src, intri_params)


@data_copy.form
def _to_nd(dst: GlobalTensor, src: LocalTensor, intri_params: copy.Nz2NdParamsFull) -> None:
    copy.data_copy_nz2nd(dst, src, intri_params)


@data_copy.form
def _slices(
    dst: BaseTensor,
    src: BaseTensor,
    slice_list1: list[copy.SliceInfo],
    slice_list2: list[copy.SliceInfo],
    dim_value: int,
) -> None:
    copy.data_copy_slices(dst, src, tuple(slice_list1), tuple(slice_list2), dim_value)


@data_copy.form
def _from_l0c(dst: BaseTensor, src: LocalTensor, intri_params: copy.DataCopyCO12DstParams) -> None:
    copy.data_copy_l0c(dst, src, intri_params)


@data_copy.form
def _enhanced(
    dst: BaseTensor,
    src: BaseTensor,
    repeat_params: copy.DataCopyParams,
    enhanced_params: copy.DataCopyEnhancedParams,
) -> None:
    copy.data_copy_enhanced(dst, src, repeat_params, enhanced_params)


# pyasc's signature and its dispatcher give this parameter different names.
data_copy.form(_enhanced, repeat_params="intri_params")


@bound
def data_copy_pad(
    dst: LocalTensor,
    src: GlobalTensor,
    data_copy_params: copy.DataCopyExtParams,
    pad_params: _PadExt,
) -> None:
    """Copy rows of any length: in, padded to whole blocks, or out, to the exact byte."""
    dtype, is_pad, left, right, value = pad_params
    if dtype is not dst.element:
        raise TypeError(
            f"data_copy_pad needs a DataCopyPadExtParams of the tensor's dtype {dst.element}, "
            f"not of {dtype}"
        )
    bits = int.from_bytes(to_element(value, dtype).tobytes(), "little") if is_pad or value else 0
    padding = copy.DataCopyPadParams(is_pad, left, right, bits)
    copy.data_copy_pad(dst, src, data_copy_params, padding)


@data_copy_pad.form
def _pad_with_bits(
    dst: LocalTensor,
    src: GlobalTensor,
    data_copy_params: copy.DataCopyParams,
    pad_params: copy.DataCopyPadParams,
) -> None:
    copy.data_copy_pad(dst, src, data_copy_params, pad_params)


@data_copy_pad.form
def _pad_out(dst: GlobalTensor, src: LocalTensor, data_copy_params: Rows) -> None:
    copy.data_copy_pad(dst, src, data_copy_params, None)


@data_copy_pad.form
def _pad_to_nz(
    dst: LocalTensor, src: LocalTensor, data_copy_params: Rows, nd2nz_params: copy.Nd2NzParams
) -> None:
    copy.data_copy_pad_nd2nz(dst, src)


@bound
def set_pad_value(padding_value: float, pos: TPosition | None = TPosition.MAX) -> None:
    """Set what `data_copy_pad` pads with when `is_pad` is off. It takes the value's bits."""
    if pos not in (None, TPosition.MAX, TPosition.VECIN, TPosition.VECOUT):
        raise UsageError(f"set_pad_value takes the position MAX, VECIN or VECOUT, not {pos!r}")
    copy.set_pad_value(bits_of(padding_value))


def bits_of(number: float) -> copy.Bits:
    """A number in the type that it has at run time."""
    value = to_run_time(number)
    if not isinstance(value, np.generic):
        value = to_element(value, value.element if isinstance(value, Scalar) else INT64)
    return copy.Bits.of(value)


set_atomic_add = bound(
    copy.set_atomic_add,
    "set_atomic_add",
    "Make later copies to global memory add to what is there.",
)
set_atomic_max = bound(
    copy.set_atomic_max,
    "set_atomic_max",
    "Make later copies to global memory keep the larger value.",
)
set_atomic_min = bound(
    copy.set_atomic_min,
    "set_atomic_min",
    "Make later copies to global memory keep the smaller value.",
)
set_atomic_type = bound(copy.set_atomic_type)
set_atomic_none = bound(copy.set_atomic_none)
