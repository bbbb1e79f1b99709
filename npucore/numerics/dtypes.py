"""The element types that a core can hold."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from npucore.support.errors import NotModelledError

Array = npt.NDArray[Any]
TypeKind = Literal["float", "int", "uint"]

_NOT_IN_NUMPY = frozenset({"bfloat16", "float8_e4m3fn", "float8_e5m2", "int4"})


class DType:
    """An element type of `size` bytes, or `bits` bits. Each has one object: compare with `is`."""

    def __init__(self, name: str, kind: TypeKind, size: int) -> None:
        self.name = name
        self.kind = kind
        self.size = size
        self.bits = 8 * size
        # The type of the elements of an access to it.
        self.accessed_as: DType = self

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """The dtype of an array of such values. It gives each value at least one byte."""
        if self.name not in _NOT_IN_NUMPY:
            return np.dtype(self.name)
        import ml_dtypes  # slow to load, and most kernels never need it

        extension: np.dtype[Any] = np.dtype(getattr(ml_dtypes, self.name))
        return extension

    def bytes_for(self, count: int) -> int:
        """The bytes of memory that `count` elements in a row touch."""
        return (count * self.bits + 7) // 8

    def __repr__(self) -> str:
        return self.name


class PackedType(DType):
    """A type that is narrower than a byte. In memory, the first element has the lowest bits.

    An access to it is an access to its bytes, so an effect calls `unpack` and `pack` on them.
    """

    def __init__(self, name: str, kind: TypeKind, bits: int) -> None:
        self.name = name
        self.kind = kind
        self.bits = bits
        self.accessed_as = UINT8

    @cached_property
    def size(self) -> int:  # type: ignore[override]
        """Raises, so that arithmetic in whole bytes never gives a wrong address silently."""
        raise NotModelledError(
            f"this use of {self.name} is not modelled: an element has {self.bits} bits, "
            "not a whole number of bytes"
        )

    def unpack(self, memory: Array) -> Array:
        """All the elements in a row of bytes, as an array of `numpy`."""
        return unpack_codes(memory, self.bits, memory.size * 8 // self.bits).view(self.numpy)

    def pack(self, values: Array, memory: Array) -> None:
        """Store `values` from the start of a row of bytes. The other bits stay as they are."""
        elements = self.unpack(memory)
        elements[: values.size] = values.ravel()
        memory[:] = pack_codes(elements.view(np.uint8), self.bits)


def unpack_codes(memory: Array, bits: int, count: int) -> Array:
    """The first `count` codes of `bits` bits, from the lowest bit up, each in a byte of its own."""
    digits = np.unpackbits(memory, count=count * bits, bitorder="little")
    return np.packbits(digits.reshape(count, bits), axis=1, bitorder="little").reshape(count)


def pack_codes(codes: Array, bits: int) -> Array:
    """The low `bits` bits of each byte, with no gaps. Zeros fill the last byte."""
    digits = np.unpackbits(codes[:, None], axis=1, count=bits, bitorder="little")
    return np.packbits(digits, bitorder="little")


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
# Ascend C calls these int4b_t, fp8_e4m3fn_t and fp8_e5m2_t.
INT4 = PackedType("int4", "int", 4)
FLOAT8_E4M3FN = DType("float8_e4m3fn", "float", 1)
FLOAT8_E5M2 = DType("float8_e5m2", "float", 1)

_INTEGERS = (INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64)
# The types that a host array and a scalar can have.
DTYPES = {dtype.name: dtype for dtype in (*_INTEGERS, FLOAT16, BFLOAT16, FLOAT32, FLOAT64)}
# Those, and the narrow types that only a tensor can have.
ELEMENT_TYPES = DTYPES | {dtype.name: dtype for dtype in (INT4, FLOAT8_E4M3FN, FLOAT8_E5M2)}

# For moving elements without interpreting them.
UNSIGNED_OF_SIZE = {dtype.size: dtype for dtype in (UINT8, UINT16, UINT32, UINT64)}
