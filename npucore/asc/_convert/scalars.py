"""The scalar unit's conversion and bit counts."""

from typing import Any

from npucore.asc._convert.casts import rounding_of
from npucore.asc._dtypes import DataType
from npucore.asc._enums import RoundMode
from npucore.asc._scalars import Int64, number
from npucore.asc._vector.calls import element_scalar
from npucore.asc._vector.forms import integer, wrong_type
from npucore.machine.core import current_core
from npucore.numerics.dtypes import FLOAT32
from npucore.support.errors import UsageError

__all__ = [
    "count_bits_cnt_same_as_sign_bit",
    "scalar_cast",
    "scalar_count_leading_zero",
    "scalar_get_count_of_value",
    "scalar_get_sff_value",
]


def scalar_cast(value_in: float, dtype: DataType, round_mode: RoundMode) -> Any:
    """A float32 as an int32, or with CAST_ODD as a float16."""
    if not isinstance(dtype, DataType):
        raise wrong_type("scalar_cast", "dtype", "asc.int32 or asc.float16", dtype)
    value = element_scalar("scalar_cast", value_in, FLOAT32)
    rounding = rounding_of("scalar_cast", round_mode)
    core = current_core()
    return number(core.ops["scalar_cast"](core, value, dtype.element, rounding), dtype)


def scalar_count_leading_zero(value_in: int) -> int:
    """How many of 64 bits lie above the highest set one."""
    return _count("scalar_count_leading_zero", value_in)


def scalar_get_count_of_value(value_in: int, count_value: int) -> int:
    """How many of 64 bits equal `count_value`."""
    return _count("scalar_get_count_of_value", value_in, count_value)


def scalar_get_sff_value(value_in: int, count_value: int) -> int:
    """The position of the lowest of 64 bits that equals `count_value`, or -1."""
    return _count("scalar_get_sff_value", value_in, count_value)


def count_bits_cnt_same_as_sign_bit(value_in: int) -> int:
    """How many bits after the sign bit of an int64 repeat it, or -1 if all do."""
    return _count("count_bits_cnt_same_as_sign_bit", value_in)


def _count(name: str, value: int, *bit: int) -> int:
    if bit and integer(name, "count_value", bit[0]) not in (0, 1):
        raise UsageError(f"asc.{name}: count_value must be 0 or 1, not {bit[0]}")
    core = current_core()
    return Int64(core.ops[name](core, integer(name, "value_in", value), *bit))
