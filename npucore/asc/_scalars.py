"""Run-time scalars: `int` and `float` subclasses that compute as the core's scalar unit does.

The left run-time operand sets the type of an operation, and the other operand is converted to it.
`Int32(n)` trusts `n` to fit; `Int32.of(n)` converts any number.
"""

import math
import operator
import struct
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from npucore.asc import _scalar_faults as faults
from npucore.asc._dtypes import DataType
from npucore.numerics import dtypes
from npucore.numerics.dtypes import DType
from npucore.support.errors import NotModelledError, UsageError

Binary = Callable[[Any, Any], Any]
_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_FITS_EVERY_FLOAT = 65504.0
_BY_NAME: dict[str, type["Scalar"]] = {}


# No ABC, whose `isinstance` is slow.
class Scalar:
    """A number that is known only when the kernel runs."""

    __slots__ = ()
    element: ClassVar[DType]
    type_name: ClassVar[str]

    @classmethod
    @abstractmethod
    def of(cls, value: Any) -> Self:
        """`value` converted to this type."""

    @property
    def dtype(self) -> DataType:
        return DataType(self.type_name)

    def cast(self, dtype: DataType) -> Any:
        return number(self, dtype)

    def ceildiv(self, other: Any) -> Self:
        self._refuse("ceildiv")

    def logical_and(self, other: Any) -> "Bit":
        return TRUE if self and other else FALSE

    def logical_or(self, other: Any) -> "Bit":
        return TRUE if self or other else FALSE

    def _refuse(self, operation: str) -> NoReturn:
        raise UsageError(f"pyasc has no {operation} for a run-time {self.type_name}")

    def __pos__(self) -> Self:
        return self

    def __invert__(self) -> NoReturn:
        self._refuse("~")

    def __pow__(self, other: Any, modulus: Any = None) -> NoReturn:
        self._refuse("**")

    __rpow__ = __pow__


class Integer(Scalar, int):
    """Wraps around, and divides towards zero."""

    __slots__ = ()
    lowest: ClassVar[int]
    highest: ClassVar[int]

    def __init_subclass__(cls, element: DType, name: str = "") -> None:
        bits = 1 if name == "int1" else 8 * element.size
        cls.element, cls.type_name = element, name or element.name
        cls.lowest = -(1 << bits - 1) if element.kind == "int" else 0
        cls.highest = cls.lowest + (1 << bits) - 1
        _BY_NAME[cls.type_name] = cls
        # C widens a narrower operand to 32 bits before it shifts.
        width = max(bits, 32)
        operations: dict[str, Binary] = {
            **{op: getattr(int, f"__{op}__") for op in ("add", "sub", "mul", "and", "or", "xor")},
            "truediv": _quotient,
            "floordiv": _quotient,
            "mod": _remainder,
            "lshift": _shift(int.__lshift__, width),
            "rshift": _shift(int.__rshift__, width),
        }
        for op, compute in operations.items():
            _define(cls, op, *_integer_methods(cls, compute))
        for op in _COMPARISONS:
            setattr(cls, f"__{op}__", _comparison(cls, int, op))

    @classmethod
    def of(cls, value: Any) -> Self:
        if not isinstance(value, int | np.integer):
            # As in the core's own conversions, a float saturates and NaN gives 0.
            real = _real(value)
            if cls.lowest <= real <= cls.highest:
                return cls(real)
            kept = 0 if math.isnan(real) else cls.lowest if real < 0 else cls.highest
            if math.isfinite(real) and int(real) != kept:
                faults.narrowed(real, kept, cls.element)
            return cls(kept)
        return cls((int(value) - cls.lowest) % (cls.highest - cls.lowest + 1) + cls.lowest)

    def ceildiv(self, other: Any) -> Self:
        divisor = int(self.of(other))
        return self.of(_quotient(int(self.of(int(self) + divisor - 1)), divisor))

    def __neg__(self) -> Self:
        return self.of(-int(self))


class Floating(Scalar, float):
    """Rounds after every operation. `//` divides without flooring."""

    __slots__ = ()
    # Raises OverflowError at least where a finite number would become Inf. Faults are found by
    # such exceptions, so sound arithmetic pays for no test.
    rounded: ClassVar[Callable[[float], float]]

    def __init_subclass__(cls, element: DType, rounded: Callable[[float], float]) -> None:
        cls.element, cls.type_name = element, element.name
        cls.rounded = staticmethod(rounded)
        _BY_NAME[cls.type_name] = cls
        operations: dict[str, tuple[str, Binary]] = {
            "add": ("+", float.__add__),
            "sub": ("-", float.__sub__),
            "mul": ("*", float.__mul__),
            "truediv": ("/", float.__truediv__),
            "floordiv": ("/", float.__truediv__),
        }
        for op, (symbol, compute) in operations.items():
            _define(cls, op, *_float_methods(cls, symbol, compute))
        for op in _COMPARISONS:
            setattr(cls, f"__{op}__", _comparison(cls, float, op))

    @classmethod
    def of(cls, value: Any) -> Self:
        real = value if type(value) is float else _real(value)
        try:
            return cls(cls.rounded(real))
        except OverflowError:
            kept = math.copysign(math.inf, real)
        if math.isfinite(real):
            faults.narrowed(real, kept, cls.element)
        return cls(kept)

    def __neg__(self) -> Self:
        return type(self)(float.__neg__(self))

    def __mod__(self, other: Any) -> NoReturn:
        self._refuse("%")

    __rmod__ = __mod__


def _real(value: Any) -> float:
    if hasattr(value, "__float__"):
        try:
            return float(value)
        except TypeError:  # an array, or a class such as numpy.float32
            pass
    raise UsageError(f"a number is needed here, not {type(value).__name__}")


def _quotient(left: int, right: int) -> int:
    try:
        quotient, rest = divmod(left, right)
    except ZeroDivisionError:
        return faults.divided_by_zero(int(left))
    return quotient + 1 if quotient < 0 and rest else quotient


def _remainder(left: int, right: int) -> int:
    try:
        quotient, rest = divmod(left, right)
    except ZeroDivisionError:
        return faults.divided_by_zero(int(left))
    return rest - int(right) if quotient < 0 and rest else rest


def _shift(shift: Binary, width: int) -> Binary:
    def checked(value: int, distance: int) -> Any:
        if not 0 <= int(distance) < width:
            raise NotModelledError(f"C leaves a {width}-bit shift by {distance} undefined")
        return shift(value, distance)

    return checked


def _define(cls: type, op: str, forward: Binary, reflected: Binary) -> None:
    setattr(cls, f"__{op}__", forward)
    setattr(cls, f"__r{op}__", reflected)


def _integer_methods(cls: type[Integer], compute: Binary) -> tuple[Binary, Binary]:
    lowest, highest, of = cls.lowest, cls.highest, cls.of
    # Unsigned types and shifts wrap by design.
    watched = lowest < 0 and compute in (int.__add__, int.__sub__, int.__mul__, _quotient)

    def wrapped(result: int) -> Integer:
        if watched:
            faults.wrapped(result, int(of(result)), cls.element)
        return of(result)

    def forward(self: Any, other: Any) -> Any:
        kind = type(other)
        if kind is not cls and (kind is not int or not lowest <= other <= highest):
            if not isinstance(other, _NUMBERS):
                return NotImplemented
            other = of(other)
        result = compute(self, other)
        return cls(result) if lowest <= result <= highest else wrapped(result)

    def reflected(self: Any, other: Any) -> Any:
        if type(other) is not int or not lowest <= other <= highest:
            if not isinstance(other, _NUMBERS):
                return NotImplemented
            other = of(other)
        result = compute(other, self)
        return cls(result) if lowest <= result <= highest else wrapped(result)

    return forward, reflected


def _float_methods(cls: type[Floating], symbol: str, compute: Binary) -> tuple[Binary, Binary]:
    rounded, of = cls.rounded, cls.of

    def carefully(first: Any, second: Any) -> Any:
        left, right = float(of(first)), float(of(second))
        try:
            return cls(rounded(compute(left, right)))
        except OverflowError:
            result = math.copysign(math.inf, compute(left, right))
        except ZeroDivisionError:
            result = left * math.copysign(math.inf, right)
        if math.isfinite(left) and math.isfinite(right):
            faults.overflowed(left, symbol, right, result, cls.element)
        return cls(result)

    def forward(self: Any, other: Any) -> Any:
        try:
            if type(other) is not cls:
                if not isinstance(other, _NUMBERS):
                    return NotImplemented
                other = rounded(float(other))
            return cls(rounded(compute(self, other)))
        except ArithmeticError:
            return carefully(self, other)

    def reflected(self: Any, other: Any) -> Any:
        if not isinstance(other, _NUMBERS):
            return NotImplemented
        try:
            return cls(rounded(compute(rounded(float(other)), self)))
        except ArithmeticError:
            return carefully(other, self)

    return forward, reflected


def _comparison(cls: type[Scalar], base: type, op: str) -> Binary:
    compare = getattr(base, f"__{op}__")
    exact = int if base is int else cls

    def method(self: Any, other: Any) -> Any:
        kind = type(other)
        if kind is not exact and kind is not cls:
            if not isinstance(other, _NUMBERS):
                return NotImplemented
            other = cls.of(other)
        return TRUE if compare(self, other) else FALSE

    return method


def _rounding(code: str) -> Callable[[float], float]:
    packer = struct.Struct(f"<{code}")
    pack, unpack = packer.pack, packer.unpack

    def rounded(value: float) -> float:
        result: float = unpack(pack(value))[0]
        return result

    return rounded


def _round_to_bfloat16(value: float) -> float:
    return _refuse_inf(float(dtypes.BFLOAT16.numpy.type(value)))


def _refuse_inf(value: float) -> float:
    if math.isinf(value):
        raise OverflowError
    return value


class Bit(Integer, element=dtypes.UINT8, name="int1"):
    """The result of a run-time comparison."""

    __slots__ = ()

    @classmethod
    def of(cls, value: Any) -> Self:
        return cls(bool(_real(value)))


class Int8(Integer, element=dtypes.INT8):
    __slots__ = ()


class Int16(Integer, element=dtypes.INT16):
    __slots__ = ()


class Int32(Integer, element=dtypes.INT32):
    __slots__ = ()


class Int64(Integer, element=dtypes.INT64):
    __slots__ = ()


class UInt8(Integer, element=dtypes.UINT8):
    __slots__ = ()


class UInt16(Integer, element=dtypes.UINT16):
    __slots__ = ()


class UInt32(Integer, element=dtypes.UINT32):
    __slots__ = ()


class UInt64(Integer, element=dtypes.UINT64):
    __slots__ = ()


class Float16(Floating, element=dtypes.FLOAT16, rounded=_rounding("e")):
    __slots__ = ()


class BFloat16(Floating, element=dtypes.BFLOAT16, rounded=_round_to_bfloat16):
    __slots__ = ()


class Float32(Floating, element=dtypes.FLOAT32, rounded=_rounding("f")):
    __slots__ = ()


class Float64(Floating, element=dtypes.FLOAT64, rounded=_refuse_inf):
    __slots__ = ()


FALSE, TRUE = Bit(0), Bit(1)
_OF_PLAIN: dict[type, type[Scalar]] = {bool: Bit, int: Int32, float: Float32}


# pyasc's annotations for a number that may be a constant or a run-time scalar.
RuntimeBool = Scalar | bool
RuntimeInt = Scalar | int
RuntimeFloat = Scalar | float
RuntimeNumeric = Scalar | int | float


def scalar_type(element: DType) -> type[Any]:
    """The class of run-time scalars of this element type."""
    return _BY_NAME[element.name]


def number(value: Any, dtype: DataType) -> Any:
    """`value` as a run-time scalar of type `dtype`."""
    if not isinstance(dtype, DataType) or dtype.name not in _BY_NAME:
        raise UsageError(f"a scalar needs a numeric type such as asc.int32, not {dtype}")
    return _BY_NAME[dtype.name].of(value)


def to_run_time(value: Any) -> Any:
    """A Python number as a run-time scalar. Wide integers and other objects pass through."""
    kind = _OF_PLAIN.get(type(value))
    if kind is None or (kind is Int32 and not Int32.lowest <= value <= Int32.highest):
        return value
    return kind.of(value)


def to_element(value: Any, element: DType) -> Any:
    """`value` converted to a NumPy scalar of type `element`."""
    if element.kind == "float":
        real = float(value) if isinstance(value, float) else _real(value)
        if abs(real) > _FITS_EVERY_FLOAT:
            real = float(scalar_type(element).of(real))
        return element.numpy.type(real)
    return element.numpy.type(operator.index(scalar_type(element).of(value)))
