"""DataCopy and DataCopyPad in all their forms, and the atomic mode."""

from typing import NamedTuple

from npucore.ascendc.enums import TPosition
from npucore.ascendc.routines.slices import SliceInfo, data_copy_slices
from npucore.contract.findings import Kind
from npucore.contract.operands import Pointer
from npucore.isa.copy import padded
from npucore.isa.copy.atomics import (
    set_atomic_add,
    set_atomic_max,
    set_atomic_min,
    set_atomic_none,
    set_atomic_type,
)
from npucore.isa.copy.bursts import DataCopyParams, data_copy
from npucore.isa.copy.fractal import Nd2NzParams, Nz2NdParamsFull, data_copy_nd2nz, data_copy_nz2nd
from npucore.isa.copy.padded import (
    DataCopyExtParams,
    DataCopyPadParams,
    data_copy_pad,
    data_copy_pad_nd2nz,
)
from npucore.isa.cube.enhanced import DataCopyEnhancedParams, data_copy_enhanced
from npucore.isa.cube.fixpipe import DataCopyCO12DstParams, data_copy_l0c
from npucore.isa.fields import Bits
from npucore.machine.core import current_core
from npucore.numerics.dtypes import DType


class DataCopyPadExtParams(NamedTuple):
    """The elements to add on each side of a row. `padding_value` is a number of type `dtype`."""

    dtype: DType
    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: float = 0


def data_copy_pad_ext(
    dst: Pointer, src: Pointer, params: DataCopyExtParams, pad_params: DataCopyPadExtParams
) -> None:
    dtype, is_pad, left, right, value = pad_params
    if dtype is not dst.element:
        raise TypeError(
            f"[[data_copy_pad]] needs a DataCopyPadExtParams of the tensor's dtype {dst.element}, "
            f"not of {dtype}"
        )
    bits = int.from_bytes(dtype.numpy.type(value).tobytes(), "little") if is_pad else 0
    data_copy_pad(dst, src, params, DataCopyPadParams(is_pad, left, right, bits))


def set_pad_value(bits: Bits, pos: TPosition = TPosition.MAX) -> None:
    if pos not in (TPosition.MAX, TPosition.VECIN, TPosition.VECOUT):
        message = f"[[set_pad_value]] takes the position MAX, VECIN or VECOUT, not {pos.name}"
        current_core().refuse(message, "leave [[pos]] out")
    padded.set_pad_value(bits)
