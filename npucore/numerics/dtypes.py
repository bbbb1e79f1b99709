"""The element types that a core can hold."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]


class DType:
    """An element type. There is one object per type, so compare with `is`."""

    def __init__(self, name: str, kind: Literal["float", "int", "uint"], size: int) -> None:
        self.name = name
        self.kind = kind
        self.size = size

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self.name == "bfloat16":
            import ml_dtypes  # slow to load, and most kernels never need it

            brain_float: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
            return brain_float
        return np.dtype(self.name)

    def __repr__(self) -> str:
        return self.name


INT8 = DType("int8", "int", 1)
INT16 = DType("int16", "int", 2)
INT32 = DType("int32", "int", 4)
INT64 = DType("int64", "int", 8)
UINT8 = DType("uint8", "uint", 1)
UINT16 = DType("uint16", "uint", 2)
UINT32 = DType("uint32", "uint", 4)
UINT64 = DType("uint64", "uint", 8)
FLOAT16 = DType("float16", "float", 2)
BFLOAT16 = DType("bfloat16", "float", 2)
FLOAT32 = DType("float32", "float", 4)
FLOAT64 = DType("float64", "float", 8)

_INTEGERS = (INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64)
DTYPES = {dtype.name: dtype for dtype in (*_INTEGERS, FLOAT16, BFLOAT16, FLOAT32, FLOAT64)}

# For moving elements without interpreting them.
UNSIGNED_OF_SIZE = {dtype.size: dtype for dtype in (UINT8, UINT16, UINT32, UINT64)}
