"""The element types of dump files: their two numberings, and their bytes."""

from enum import IntEnum
from typing import Any, Self

import numpy as np

from npucore.numerics.dtypes import Array, pack_codes, unpack_codes
from npucore.support.errors import NotModelledError, UsageError


class DataType(IntEnum):
    """The element types by their numbers in a dump. The graph engine numbers them differently.

    After its number, a type has its bits and the array type that holds every value exactly.
    """

    _array: tuple[int, str]

    def __new__(cls, number: int, bits: int = 0, array_type: str = "") -> Self:
        member = int.__new__(cls, number)
        member._value_, member._array = number, (bits, array_type)
        return member

    DT_UNDEFINED = 0
    DT_FLOAT = 1, 32, "float32"
    DT_FLOAT16 = 2, 16, "float16"
    DT_INT8 = 3, 8, "int8"
    DT_UINT8 = 4, 8, "uint8"
    DT_INT16 = 5, 16, "int16"
    DT_UINT16 = 6, 16, "uint16"
    DT_INT32 = 7, 32, "int32"
    DT_INT64 = 8, 64, "int64"
    DT_UINT32 = 9, 32, "uint32"
    DT_UINT64 = 10, 64, "uint64"
    DT_BOOL = 11, 8, "bool"
    DT_DOUBLE = 12, 64, "float64"
    DT_STRING = 13
    DT_DUAL_SUB_INT8 = 14
    DT_DUAL_SUB_UINT8 = 15
    DT_COMPLEX64 = 16, 64, "complex64"
    DT_COMPLEX128 = 17, 128, "complex128"
    DT_QINT8 = 18, 8, "int8"
    DT_QINT16 = 19, 16, "int16"
    DT_QINT32 = 20, 32, "int32"
    DT_QUINT8 = 21, 8, "uint8"
    DT_QUINT16 = 22, 16, "uint16"
    DT_RESOURCE = 23
    DT_STRING_REF = 24
    DT_DUAL = 25
    DT_VARIANT = 26
    DT_BF16 = 27, 16, "bfloat16"
    DT_INT4 = 28, 4, "int4"
    DT_UINT1 = 29, 1, "uint8"
    DT_INT2 = 30, 2, "int2"
    DT_UINT2 = 31, 2, "uint2"
    DT_COMPLEX32 = 32, 32, "complex64"
    DT_HIFLOAT8 = 33
    DT_FLOAT8_E5M2 = 34, 8, "float8_e5m2"
    DT_FLOAT8_E4M3FN = 35, 8, "float8_e4m3fn"
    DT_FLOAT8_E8M0 = 36, 8, "float8_e8m0fnu"
    DT_FLOAT6_E3M2 = 37, 6, "float6_e3m2fn"
    DT_FLOAT6_E2M3 = 38, 6, "float6_e2m3fn"
    DT_FLOAT4_E2M1 = 39, 4, "float4_e2m1fn"
    DT_FLOAT4_E1M2 = 40
    DT_HIFLOAT4 = 41
    DT_HIFLOAT4_SCALE = 42


# The graph engine's number for each dump number, in the order of `DataType`.
_GE_NUMBERS = (28, 0, 1, 2, 4, 6, 7, 3, 9, 8, 10, 12, 11, *range(13, 28), *range(29, 44))

ARRAY_TYPES = {each.value: each._array for each in DataType if each._array[0]}
# Where types share an array type, an array stands for the first.
_BY_ARRAY_TYPE = {name: DataType(number) for number, (_, name) in reversed(ARRAY_TYPES.items())}
_BY_ARRAY_TYPE |= {"uint1": DataType.DT_UINT1, "complex32": DataType.DT_COMPLEX32}


def dtype_name(number: int) -> str:
    """The vendor's name for a dump number, or "DT_" and the number if it has none."""
    return DataType(number).name if 0 <= number < len(DataType) else f"DT_{number}"


def from_ge(number: int) -> DataType:
    """The type that the graph engine, or an exception callback, means by a number."""
    if number not in _GE_NUMBERS:
        raise UsageError(f"{number} is not one of the graph engine's data types")
    return DataType(_GE_NUMBERS.index(number))


def from_numpy(dtype: np.dtype[Any]) -> DataType:
    if dtype.name not in _BY_ARRAY_TYPE:
        raise UsageError(f"a dump has no data type for arrays of {dtype}")
    return _BY_ARRAY_TYPE[dtype.name]


def element_bits(number: int) -> int:
    return _array_type(number)[0]


def bytes_needed(number: int, count: int) -> int:
    return (count * element_bits(number) + 7) // 8


def decode(data: bytes | memoryview, number: int, count: int) -> Array:
    """The first `count` elements of `data`, as a flat array."""
    bits, name = _array_type(number)
    octets = np.frombuffer(data, np.uint8, bytes_needed(number, count))
    if number == DataType.DT_BOOL:
        return octets.astype(bool)
    if number == DataType.DT_COMPLEX32:
        return octets.view(np.float16).astype(np.float32).view(np.complex64)
    if bits < 8:
        octets = unpack_codes(octets, bits, count)
    if name not in np.sctypeDict:
        import ml_dtypes  # slow to load, and most dumps never need it

        narrow: Array = octets.view(getattr(ml_dtypes, name))
        return narrow
    return octets.view(name)


def encode(array: Array) -> memoryview:
    """An array's bytes as a card stores them. No copy is made if they already lie that way."""
    bits = element_bits(from_numpy(array.dtype))
    if array.dtype.byteorder == ">":
        array = array.astype(array.dtype.newbyteorder("<"))
    octets = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    if bits < 8:
        octets = pack_codes(octets, bits)
    return octets.data


def _array_type(number: int) -> tuple[int, str]:
    if number not in ARRAY_TYPES:
        raise NotModelledError(
            f"no array type holds {dtype_name(number)}; only the tensor's raw bytes can be read"
        )
    return ARRAY_TYPES[number]
