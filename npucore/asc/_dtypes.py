"""pyasc's data types."""

from enum import Enum
from typing import ClassVar

from npucore.numerics.dtypes import DTYPES, UINT8, DType
from npucore.support.errors import UsageError, did_you_mean

__all__ = [
    "DataType",
    "bfloat16",
    "double",
    "float16",
    "float32",
    "float64",
    "float_",
    "half",
    "int8",
    "int16",
    "int32",
    "int64",
    "int_",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "void",
]


class DataType:
    """The type of a tensor's elements or of a run-time scalar. There is one object per name."""

    class Kind(Enum):
        Any = ""
        Int = "int"
        Float = "float"
        UInt = "uint"

    _named: ClassVar[dict[str, "DataType"]] = {}

    name: str
    kind: Kind
    bitwidth: int | None
    # How it is stored. Types with no whole byte of their own are addressed as bytes.
    element: DType

    def __new__(cls, name: str) -> "DataType":
        if not isinstance(name, str):
            raise TypeError(f"asc.DataType: name must be a string such as 'int8', not {name!r}")
        if name not in cls._named:
            raise UsageError(f"there is no data type {name!r}{did_you_mean(name, cls._named)}")
        return cls._named[name]

    @classmethod
    def of(cls, element: DType) -> "DataType":
        return cls._named[element.name]

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[type["DataType"], tuple[str]]:
        return DataType, (self.name,)

    def is_signed(self) -> bool:
        return self.kind is self.Kind.Int

    def is_unsigned(self) -> bool:
        return self.kind is self.Kind.UInt

    def is_int(self) -> bool:
        return self.kind in (self.Kind.Int, self.Kind.UInt)

    def is_float(self) -> bool:
        return self.kind is self.Kind.Float

    def is_numeric(self) -> bool:
        return self.kind is not self.Kind.Any

    def is_void(self) -> bool:
        return self is void

    def sizeof(self) -> int:
        if self.bitwidth is None or self.bitwidth % 8:
            raise UsageError(f"{self.name} has no size in whole bytes")
        return self.bitwidth // 8


def _define(name: str, kind: str, bitwidth: int | None, element: DType) -> DataType:
    made = DataType._named[name] = object.__new__(DataType)
    made.name, made.kind, made.bitwidth, made.element = name, DataType.Kind(kind), bitwidth, element
    return made


def _stored(name: str) -> DataType:
    element = DTYPES[name]
    return _define(name, element.kind, element.size * 8, element)


void = _define("void", "", None, UINT8)
bit = int1 = _define("int1", "int", 1, UINT8)
int8 = _stored("int8")
int16 = _stored("int16")
int_ = int32 = _stored("int32")
int64 = _stored("int64")
uint8 = _stored("uint8")
uint16 = _stored("uint16")
uint32 = _stored("uint32")
uint64 = _stored("uint64")
half = float16 = _stored("float16")
bfloat16 = _stored("bfloat16")
float_ = float32 = _stored("float32")
double = float64 = _stored("float64")
