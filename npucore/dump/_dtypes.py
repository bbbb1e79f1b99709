"""The element types of dump files: their two numberings, and their bytes."""

from enum import IntEnum
from typing import Any

import numpy as np

from npucore.numerics.dtypes import Array
from npucore.numerics.packing import pack_codes, unpack_codes
from npucore.support.errors import NotModelledError, UsageError


class DataType(IntEnum):
    """The element types by their numbers in a dump. The graph engine numbers them differently."""

    DT_UNDEFINED = 0
    DT_FLOAT = 1
    DT_FLOAT16 = 2
    DT_INT8 = 3
    DT_UINT8 = 4
    DT_INT16 = 5
    DT_UINT16 = 6
    DT_INT32 = 7
    DT_INT64 = 8
    DT_UINT32 = 9
    DT_UINT64 = 10
    DT_BOOL = 11
    DT_DOUBLE = 12
    DT_STRING = 13
    DT_DUAL_SUB_INT8 = 14
    DT_DUAL_SUB_UINT8 = 15
    DT_COMPLEX64 = 16
    DT_COMPLEX128 = 17
    DT_QINT8 = 18
    DT_QINT16 = 19
    DT_QINT32 = 20
    DT_QUINT8 = 21
    DT_QUINT16 = 22
    DT_RESOURCE = 23
    DT_STRING_REF = 24
    DT_DUAL = 25
    DT_VARIANT = 26
    DT_BF16 = 27
    DT_INT4 = 28
    DT_UINT1 = 29
    DT_INT2 = 30
    DT_UINT2 = 31
    DT_COMPLEX32 = 32
    DT_HIFLOAT8 = 33
    DT_FLOAT8_E5M2 = 34
    DT_FLOAT8_E4M3FN = 35
    DT_FLOAT8_E8M0 = 36
    DT_FLOAT6_E3M2 = 37
    DT_FLOAT6_E2M3 = 38
    DT_FLOAT4_E2M1 = 39
    DT_FLOAT4_E1M2 = 40
    DT_HIFLOAT4 = 41
    DT_HIFLOAT4_SCALE = 42


# The graph engine's number for each dump number, in the order of `DataType`.
_GE_NUMBERS = (28, 0, 1, 2, 4, 6, 7, 3, 9, 8, 10, 12, 11, *range(13, 28), *range(29, 44))

# Bits per element, and the array type that holds every value exactly.
_OWN_ARRAY_TYPES: dict[int, tuple[int, str]] = {
    DataType.DT_FLOAT: (32, "float32"),
    DataType.DT_FLOAT16: (16, "float16"),
    DataType.DT_INT8: (8, "int8"),
    DataType.DT_UINT8: (8, "uint8"),
    DataType.DT_INT16: (16, "int16"),
    DataType.DT_UINT16: (16, "uint16"),
    DataType.DT_INT32: (32, "int32"),
    DataType.DT_INT64: (64, "int64"),
    DataType.DT_UINT32: (32, "uint32"),
    DataType.DT_UINT64: (64, "uint64"),
    DataType.DT_BOOL: (8, "bool"),
    DataType.DT_DOUBLE: (64, "float64"),
    DataType.DT_COMPLEX64: (64, "complex64"),
    DataType.DT_COMPLEX128: (128, "complex128"),
    DataType.DT_BF16: (16, "bfloat16"),
    DataType.DT_INT4: (4, "int4"),
    DataType.DT_INT2: (2, "int2"),
    DataType.DT_UINT2: (2, "uint2"),
    DataType.DT_FLOAT8_E5M2: (8, "float8_e5m2"),
    DataType.DT_FLOAT8_E4M3FN: (8, "float8_e4m3fn"),
    DataType.DT_FLOAT8_E8M0: (8, "float8_e8m0fnu"),
    DataType.DT_FLOAT6_E3M2: (6, "float6_e3m2fn"),
    DataType.DT_FLOAT6_E2M3: (6, "float6_e2m3fn"),
    DataType.DT_FLOAT4_E2M1: (4, "float4_e2m1fn"),
}
_ARRAY_TYPES = _OWN_ARRAY_TYPES | {
    DataType.DT_QINT8: (8, "int8"),
    DataType.DT_QINT16: (16, "int16"),
    DataType.DT_QINT32: (32, "int32"),
    DataType.DT_QUINT8: (8, "uint8"),
    DataType.DT_QUINT16: (16, "uint16"),
    DataType.DT_UINT1: (1, "uint8"),
    DataType.DT_COMPLEX32: (32, "complex64"),
}
_BY_ARRAY_TYPE = {name: DataType(number) for number, (_, name) in _OWN_ARRAY_TYPES.items()} | {
    "uint1": DataType.DT_UINT1,
    "complex32": DataType.DT_COMPLEX32,
}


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


def is_decodable(number: int) -> bool:
    return number in _ARRAY_TYPES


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
    if number not in _ARRAY_TYPES:
        raise NotModelledError(
            f"no array type holds {dtype_name(number)}; only the tensor's raw bytes can be read"
        )
    return _ARRAY_TYPES[number]
