"""The handle that a program holds for a piece of global memory."""

import ctypes
import operator
from dataclasses import dataclass, replace
from typing import Any, SupportsIndex

import numpy as np
import numpy.typing as npt

from npucore.numerics.dtypes import DTYPES, INT8, UINT8, DType
from npucore.support.errors import UsageError

Address = SupportsIndex | ctypes.c_void_p


@dataclass(frozen=True)
class Allocation:
    """Global memory from `allocate`. It stands for its address, and is a kernel argument."""

    address: int
    size: int
    name: str
    element: DType = UINT8

    def __index__(self) -> int:
        return self.address

    def view(self, dtype: npt.DTypeLike) -> "Allocation":
        """The same memory, which a kernel then sees as elements of `dtype`."""
        element = element_named(dtype_name(dtype), self.name)
        if self.size % element.size:
            raise UsageError(f"{self.name} has {self.size} bytes, no whole number of {element}")
        return replace(self, element=element)


def element_named(dtype: str, owner: str) -> DType:
    """The element type that a kernel sees for a host dtype's name."""
    element = INT8 if dtype == "bool" else DTYPES.get(dtype)
    if element is None:
        raise UsageError(f"{owner} has dtype {dtype}; convert it to one of {', '.join(DTYPES)}")
    return element


def plain_address(address: Address) -> int:
    """An allocation, a ctypes handle or an integer as an integer."""
    if isinstance(address, ctypes.c_void_p):
        return address.value or 0
    return whole_number(address, "an address")


def whole_number(value: Any, what: str) -> int:
    """`value` as an int, if it is any kind of integer."""
    if isinstance(value, bool) or not isinstance(value, SupportsIndex):
        raise UsageError(f"{what} must be an integer, not {type(value).__name__}")
    try:
        return operator.index(value)
    except TypeError as error:  # arrays and tensors offer __index__ whatever they hold
        raise UsageError(f"{what} must be an integer: {error}") from None


def dtype_name(dtype: npt.DTypeLike) -> str:
    """The name of a dtype of NumPy, asc or torch, or of one given by name."""
    printed = str(dtype).removeprefix("torch.")
    if printed in DTYPES:
        return printed
    try:
        return str(np.dtype(dtype))
    except TypeError:
        return printed
