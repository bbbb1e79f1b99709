"""`data_copy` and `data_copy_pad` in the forms that keep the data's layout."""

from operator import index
from typing import Any

import numpy as np

from npucore.asc._copy.params import (
    DataCopyExtParams,
    DataCopyPadExtParams,
    DataCopyPadParams,
    DataCopyParams,
)
from npucore.asc._enums import TPosition
from npucore.asc._overloads import overloaded
from npucore.asc._scalars import Scalar, UInt64, to_element, to_run_time
from npucore.asc._tensors import BaseTensor, GlobalTensor, LocalTensor
from npucore.isa.copy.operands import Bursts, bursts_fit
from npucore.isa.copy.padded import Padding
from npucore.machine.core import current_core
from npucore.support.errors import UsageError

__all__ = ["data_copy", "data_copy_pad", "set_pad_value"]

_MAX_SHORT = 0xFFFF


@overloaded
def data_copy(dst: BaseTensor, src: BaseTensor, count: int) -> None:
    """Copy `count` elements, or the bursts of a `DataCopyParams`, in whole 32-byte blocks."""
    core = current_core()
    core.ops["data_copy"](core, dst, src, index(count))


@data_copy.form
def _copy_bursts(dst: BaseTensor, src: BaseTensor, repeat_params: DataCopyParams) -> None:
    core = current_core()
    core.ops["data_copy"](core, dst, src, bursts_of(repeat_params))


@overloaded
def data_copy_pad(
    dst: LocalTensor,
    src: GlobalTensor,
    data_copy_params: DataCopyExtParams,
    pad_params: DataCopyPadExtParams,
) -> None:
    """Copy rows of any length: in, padded to whole blocks, or out, to the exact byte."""
    if getattr(pad_params.dtype, "element", None) is not dst.element:
        raise TypeError(
            f"data_copy_pad needs a DataCopyPadExtParams of the tensor's dtype {dst.element}, "
            f"not of {pad_params.dtype}"
        )
    bits = int.from_bytes(to_element(pad_params.padding_value, dst.element).tobytes(), "little")
    _copy_rows(dst, src, data_copy_params, _padding_of(pad_params, bits))


@data_copy_pad.form
def _pad_in_with_bits(
    dst: LocalTensor,
    src: GlobalTensor,
    data_copy_params: DataCopyParams,
    pad_params: DataCopyPadParams,
) -> None:
    bits = index(UInt64.of(pad_params.padding_value))
    _copy_rows(dst, src, data_copy_params, _padding_of(pad_params, bits))


@data_copy_pad.form
def _pad_out(
    dst: GlobalTensor, src: LocalTensor, data_copy_params: DataCopyExtParams | DataCopyParams
) -> None:
    _copy_rows(dst, src, data_copy_params, None)


@overloaded
def set_pad_value(padding_value: float, pos: TPosition | None = TPosition.MAX) -> None:
    """Set what `data_copy_pad` pads with when `is_pad` is off. It takes the value's bits."""
    if pos not in (None, TPosition.MAX, TPosition.VECIN, TPosition.VECOUT):
        raise UsageError(f"set_pad_value takes the position MAX, VECIN or VECOUT, not {pos!r}")
    value = to_run_time(padding_value)
    if isinstance(value, Scalar):
        value = to_element(value, value.element)
    core = current_core()
    core.ops["set_pad_value"](core, np.array(value))


def bursts_of(params: DataCopyParams | DataCopyExtParams) -> Bursts:
    """The fields of `params` as an instruction takes them."""
    return Bursts(*_integers(params, "block_count", "block_len", "src_stride", "dst_stride"))


def _padding_of(params: DataCopyPadParams | DataCopyPadExtParams, bits: int) -> Padding:
    left, right = _integers(params, "left_padding", "right_padding")
    return Padding(left, right, bits if params.is_pad else None)


def _integers(params: Any, *fields: str) -> list[int]:
    try:
        return [index(getattr(params, field)) for field in fields]
    except TypeError:
        raise TypeError(f"{params!r} needs integers for {', '.join(fields)}") from None


def _copy_rows(
    dst: BaseTensor,
    src: BaseTensor,
    params: DataCopyParams | DataCopyExtParams,
    padding: Padding | None,
) -> None:
    core = current_core()
    copy = core.ops["data_copy_pad"]
    bursts = bursts_of(params)
    # The short struct has narrower fields than the instruction.
    if isinstance(params, DataCopyExtParams) or bursts_fit(
        core, "data_copy_pad with DataCopyParams", bursts, _MAX_SHORT, _MAX_SHORT
    ):
        copy(core, dst, src, bursts, padding)
