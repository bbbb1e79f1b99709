"""How pyasc converts numbers, and computes with run-time ones."""

import math
from dataclasses import replace

from npucore.asc._dtypes import DataType
from npucore.asc._portability.reading import ON_HOST, Reading
from npucore.asc._portability.values import (
    BIT,
    FLOAT32,
    INT32,
    UNKNOWN,
    Constant,
    Instance,
    RunTime,
    Value,
    class_of,
)
from npucore.asc._scalars import number
from npucore.asc._source import FUNCTIONS
from npucore.contract.findings import Location

_CAST_FIRST = "convert that operand first, with .cast(asc.float32)"
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_FOLDED = ("+", "-", "*", "&", *_COMPARISONS)
_ON_FLOATS = frozenset({"+", "-", "*", "/", "//", *_COMPARISONS})


def limits(dtype: DataType) -> range:
    """The values of an integer type."""
    size = 1 << (dtype.bitwidth or 0)
    return range(size) if dtype.is_unsigned() else range(-size // 2, size // 2)


def has_type(reading: Reading, dtype: DataType | None) -> bool:
    """Whether pyasc has this type. It is a trap if not."""
    if dtype is DataType("bfloat16"):
        reading.reject("bfloat16, which it does not have", "use float16 or float32")
        return False
    return True


def built(reading: Reading, value: Value, role: str) -> Value:
    """A value as it passes into or out of a function or a run-time block."""
    if isinstance(value, Instance):
        return reading.use(value)
    return convert(reading, value, None, role)


def convert(reading: Reading, value: Value, target: DataType | None, role: str = "") -> Value:
    """A number as a run-time scalar of type `target`, or of its own type.

    `role` says what the number is for, as in " as count of add".
    """
    value = reading.use(value)
    if not has_type(reading, target):
        return UNKNOWN
    match value:
        case RunTime():
            return value if target in (None, value.dtype) else _cast(reading, value, target, role)
        case Constant(int() | float() as held):
            return _literal(reading, held, target, role)
        case Constant(held) if type(held).__module__ == "numpy":
            hint = "make it a Python number first, with int() or float()"
            return reading.reject(f"a NumPy {type(held).__name__}{role}", hint)
    if found := class_of(value):
        hint = "pass a number, or make it a parameter that is annotated asc.ConstExpr"
        return reading.reject(f"{found}{role or ' as a number'}", hint)
    return UNKNOWN if target is None else reading.scalar(target)


def cast(reading: Reading, value: Value, target: DataType | None) -> Value:
    """`convert`, where the kernel goes on to compute with the result."""
    widened = isinstance(value, RunTime) and value.dtype is BIT and value.known == 1
    if widened and target is not None and target is not BIT and target.is_signed():
        reading.warn(
            f"pyasc knows that this bool is true, and makes it -1 as an {target}",
            "write `1 if flag else 0`, or make the bool a ConstExpr",
        )
    return convert(reading, value, target)


def truth(reading: Reading, value: Value) -> Value:
    """A run-time value as a condition."""
    if isinstance(value, RunTime) and value.dtype is not None:
        if value.dtype.is_float():
            return reading.reject(f"a run-time {value.dtype} as a condition", "compare it with 0")
        if value.known and value.known % 2 == 0 and value.dtype.is_signed():
            reading.warn(
                f"pyasc knows that this value is {value.known}, tests only its lowest bit, and "
                "takes it as false",
                "compare it with 0",
            )
    return convert(reading, value, BIT, " as a condition")


def operate(reading: Reading, sign: str, left: Value, right: Value) -> Value:
    """An operator or comparison, where an operand is a run-time scalar."""
    lead, other = (left, right) if isinstance(left, RunTime) else (right, left)
    compares = sign in _COMPARISONS
    if not isinstance(lead, RunTime) or lead.dtype is None or left is UNKNOWN:
        return reading.scalar(BIT if compares else None)
    dtype = lead.dtype
    if sign == "**" or (dtype.is_float() and sign not in _ON_FLOATS):
        return reading.reject(f"`{sign}` on a run-time {dtype}", ON_HOST)
    if dtype.is_unsigned():
        hint = "cast it to a signed type first, as in .cast(asc.int64)"
        return reading.reject(f"arithmetic and comparisons on a run-time {dtype}", hint)
    reading.use(lead)
    converted = cast(reading, other, dtype)
    result = reading.scalar(BIT if compares else dtype)
    if dtype.is_int():
        _check_cut(reading, sign, lead, other, leads=lead is left)
        operands = [each for each in (left, right) if isinstance(each, RunTime)]
        if not compares:
            whole = isinstance(other, Constant) and isinstance(other.value, float)
            result.floating = whole or any(each.floating for each in operands)
        if sign in ("+", "-", "*", "/") and not result.floating:
            divided = (each.divided for each in operands if each.divided)
            result.divided = reading.site if sign == "/" else next(divided, None)
        pair = [lead.known, converted.known if isinstance(converted, RunTime) else None]
        if sign in _FOLDED and None not in pair:
            exact = FUNCTIONS[sign](*(pair if lead is left else pair[::-1]))
            result.known = int(exact if compares else number(exact, dtype))
    return result


def _check_cut(reading: Reading, sign: str, lead: RunTime, other: Value, *, leads: bool) -> None:
    """Warn where giving `other` the integer type of `lead` changes what the operation means."""
    since = f"since the other operand is a run-time {lead.dtype}; npucore does the same"
    floating = lead.floating
    match other:
        case Constant(float(held)) if math.isfinite(held) and held % 1:
            # For an integer n, `n > 2.5` is `n > 2`, and `n < -2.5` is `n < -2`.
            if sign not in ((">", "<=") if leads == (held > 0) else ("<", ">=")):
                reading.warn(f"pyasc cuts {held} to {int(held)}, {since}", _CAST_FIRST)
        case Constant(float(held)):
            floating = not (leads and abs(held) == 1)
        case RunTime(dtype=DataType() as dtype) if dtype.is_float():
            reading.warn(f"pyasc cuts a run-time {dtype} to an integer, {since}", _CAST_FIRST)
        case RunTime(dtype=DataType() as dtype):
            floating |= other.floating
            width = (lead.dtype or INT32).bitwidth or 0
            if width <= 8 and width < (dtype.bitwidth or 0):
                hint = "put the wider operand first, or use .cast(asc.int32)"
                reading.warn(f"pyasc cuts a run-time {dtype} to {lead.dtype}, {since}", hint)
    if sign == "/" and floating:
        message = f"pyasc makes this an integer division, which drops the fraction, {since}"
        reading.warn(message, _CAST_FIRST)
    if lead.dtype is BIT and _outgrows_a_bit(sign, other):
        reading.warn(
            f"pyasc does this `{sign}` in one bit, since a run-time bool sets its type; npucore "
            "does the same",
            "convert the bool first, with .cast(asc.int32)",
        )


def _outgrows_a_bit(sign: str, other: Value) -> bool:
    if sign in ("+", "-", "<<"):
        return True
    return isinstance(other, Constant) and other.value not in (0, 1)


def _literal(reading: Reading, held: float, target: DataType | None, role: str) -> Value:
    if target is None:
        target = BIT if isinstance(held, bool) else INT32 if isinstance(held, int) else FLOAT32
    if target is BIT:
        return reading.scalar(BIT, known=int(bool(held)))
    if not target.is_int():
        return reading.scalar(target)
    allowed = limits(target)
    if (isinstance(held, float) and not math.isfinite(held)) or int(held) not in allowed:
        return reading.reject(
            f"{held}{role}, which does not fit {target}",
            f"keep it from {allowed.start} to {allowed.stop - 1}"
            + ("" if role else ", or widen the other operand with .cast(asc.int64)"),
        )
    return reading.scalar(target, known=int(held))


def _cast(reading: Reading, value: RunTime, target: DataType | None, role: str) -> Value:
    given = value.dtype
    if given is None or target is None:
        return reading.scalar(target)
    what = f"a conversion from {given} to {target}{role}"
    if given.is_float() != target.is_float() and given.bitwidth != target.bitwidth:
        hint = "cast in two steps: one changes the width, the other between int and float"
        reading.reject(what, hint)
    elif (given.is_unsigned() or target.is_unsigned()) and not (
        given.is_signed() or target.is_signed()
    ):
        reading.reject(what, "cast to a signed integer first, as in .cast(asc.int32)")
    elif target.is_float() and value.divided:
        divided = [Location(*value.divided, note="the division")] * (value.divided != reading.site)
        reading.warn(
            "pyasc's `/` on two integers drops the fraction before the result becomes a float; "
            "npucore does the same",
            "convert an operand first, with .cast(asc.float32), or write `//` if that is meant",
            *divided,
        )
    if given.is_int() and target.is_int():
        kept = value.known is not None and given is not BIT and value.known in limits(target)
        known = value.known if kept else None
        return replace(value, block=reading.blocks[-1], dtype=target, known=known, address=False)
    return reading.scalar(target)
