"""pyasc's forms of `data_copy` and `data_copy_pad`, and the atomic mode."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from npucore.asc._binder import bound
from npucore.asc._conversions import mutable, stands_for
from npucore.asc._scalars import Scalar, to_element, to_run_time
from npucore.asc._tensors import BaseTensor, GlobalTensor, LocalTensor
from npucore.ascendc import copy
from npucore.ascendc.enums import TPosition
from npucore.numerics.dtypes import INT64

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
DataCopyPadExtParams = mutable(copy.DataCopyPadExtParams)
DataCopyPadParams = mutable(copy.DataCopyPadParams)
DataCopyParams = mutable(copy.DataCopyParams)
Nd2NzParams = mutable(copy.Nd2NzParams)
Nz2NdParamsFull = mutable(copy.Nz2NdParamsFull)
_TENSORS: dict[str, Any] = {"dst": BaseTensor, "src": BaseTensor}
Rows = copy.DataCopyExtParams | copy.DataCopyParams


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


data_copy = bound(
    copy.data_copy,
    doc="Copy `count` elements, or the bursts of a `DataCopyParams`, in whole 32-byte blocks.",
    extent=("count", int),
    **_TENSORS,
)
data_copy.form(copy.data_copy, extent=("repeat_params", copy.DataCopyParams), **_TENSORS)
data_copy.form(copy.data_copy_nd2nz, dst=LocalTensor, src=BaseTensor, params="intri_params")
data_copy.form(copy.data_copy_nz2nd, dst=GlobalTensor, src=LocalTensor, params="intri_params")


@data_copy.form
def _slices(
    dst: BaseTensor,
    src: BaseTensor,
    slice_list1: list[copy.SliceInfo],
    slice_list2: list[copy.SliceInfo],
    dim_value: int,
) -> None:
    copy.data_copy_slices(dst, src, tuple(slice_list1), tuple(slice_list2), dim_value)


data_copy.form(copy.data_copy_l0c, dst=BaseTensor, src=LocalTensor, params="intri_params")
# pyasc's signature and its dispatcher give the bursts different names.
data_copy.form(copy.data_copy_enhanced, params="repeat_params", extra="enhanced_params", **_TENSORS)
data_copy.form(copy.data_copy_enhanced, params="intri_params", extra="enhanced_params", **_TENSORS)


@bound
def data_copy_pad(
    dst: LocalTensor,
    src: GlobalTensor,
    data_copy_params: copy.DataCopyExtParams,
    pad_params: copy.DataCopyPadExtParams,
) -> None:
    """Copy rows of any length: in, padded to whole blocks, or out, to the exact byte."""
    if pad_params.padding_value:
        value = to_element(pad_params.padding_value, pad_params.dtype)
        pad_params = pad_params._replace(padding_value=value)
    copy.data_copy_pad_ext(dst, src, data_copy_params, pad_params)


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
    copy.set_pad_value(bits_of(padding_value), TPosition.MAX if pos is None else pos)


def bits_of(number: float) -> copy.Bits:
    """A number in the type that it has at run time."""
    value = to_run_time(number)
    if not isinstance(value, np.generic):
        value = to_element(value, value.element if isinstance(value, Scalar) else INT64)
    return copy.Bits.of(value)


set_atomic_add = bound(copy.set_atomic_add)
set_atomic_max = bound(copy.set_atomic_max)
set_atomic_min = bound(copy.set_atomic_min)
set_atomic_type = bound(copy.set_atomic_type)
set_atomic_none = bound(copy.set_atomic_none)
