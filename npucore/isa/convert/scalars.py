"""The scalar unit's conversion and bit counts. They touch no memory."""

import math

import numpy as np

from npucore.contract.instructions import Op
from npucore.machine.core import Core
from npucore.machine.scalar_overflows import report_conversion
from npucore.numerics.dtypes import DType
from npucore.numerics.rounding import Rounding, convert
from npucore.numerics.saturation import limits, saturate

_BITS = 64
_WORD = (1 << _BITS) - 1


def scalar_cast(core: Core, value: float, target: DType, rounding: Rounding | None) -> float:
    """`value`, taken as a float32, in another type."""
    core.require("scalar_cast", f"{target}:{rounding or 'none'}")
    # NumPy's error callback would blame the next vector instruction.
    with np.errstate(call=lambda *_: None):
        result = convert(np.array([value], np.float32), target, rounding or Rounding.RINT)
    if target in core.saturating:
        saturate(result, target)
    converted: float = result.item()
    lowest, highest = map(float, limits(target))
    if math.isfinite(value) and not lowest <= float(value) <= highest:
        report_conversion(core, core.site, value, converted, target)
    return converted


def scalar_count_leading_zero(core: Core, value: int) -> int:
    return _BITS - (value & _WORD).bit_length()


def scalar_get_count_of_value(core: Core, value: int, bit: int) -> int:
    return _where_equal(value, bit).bit_count()


def scalar_get_sff_value(core: Core, value: int, bit: int) -> int:
    """The lowest position that holds `bit`, or -1."""
    matches = _where_equal(value, bit)
    return (matches & -matches).bit_length() - 1


def count_bits_cnt_same_as_sign_bit(core: Core, value: int) -> int:
    """How many bits after the sign bit repeat it, or -1 if all do."""
    differing = _where_equal(value, ~value >> _BITS - 1 & 1)
    return _BITS - 1 - differing.bit_length() if differing else -1


def _where_equal(value: int, bit: int) -> int:
    return (value if bit else ~value) & _WORD


OPS = (
    Op("scalar_cast", scalar_cast),
    Op("scalar_count_leading_zero", scalar_count_leading_zero),
    Op("scalar_get_count_of_value", scalar_get_count_of_value),
    Op("scalar_get_sff_value", scalar_get_sff_value),
    Op("count_bits_cnt_same_as_sign_bit", count_bits_cnt_same_as_sign_bit),
)
