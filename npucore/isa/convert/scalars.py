"""The scalar unit's conversion and bit counts.

They touch no memory, and their operands are data, so they run directly and have no plans.
"""

import math

import numpy as np

from npucore.contract.findings import Kind
from npucore.isa.convert.casts import RoundMode, rounding_of
from npucore.machine.core import Core
from npucore.machine.ops import routine
from npucore.machine.scalar_overflows import report_conversion
from npucore.numerics.dtypes import DType
from npucore.numerics.rounding import convert
from npucore.numerics.saturation import limits, saturate

_BITS = 64
_WORD = (1 << _BITS) - 1


@routine("scalar_cast")
def scalar_cast(core: Core, value: float, target: DType, round_mode: RoundMode) -> float:
    """`value`, taken as a float32, in another type."""
    rounding, word = rounding_of(round_mode)
    core.require("scalar_cast", f"{target}:{word}")
    # NumPy's error callback would blame the next vector instruction.
    with np.errstate(call=lambda *_: None):
        result = convert(np.array([value], np.float32), target, rounding)
    if target in core.saturating:
        saturate(result, target)
    converted: float = result.item()
    lowest, highest = map(float, limits(target))
    if math.isfinite(value) and not lowest <= float(value) <= highest:
        report_conversion(core, core.site, value, converted, target)
    return converted


@routine("scalar_count_leading_zero")
def scalar_count_leading_zero(core: Core, value: int) -> int:
    return _BITS - (value & _WORD).bit_length()


@routine("scalar_get_count_of_value")
def scalar_get_count_of_value(core: Core, value: int, bit: int) -> int:
    return _where_equal(value, _checked_bit(core, "scalar_get_count_of_value", bit)).bit_count()


@routine("scalar_get_sff_value")
def scalar_get_sff_value(core: Core, value: int, bit: int) -> int:
    """The lowest position that holds `bit`, or -1."""
    matches = _where_equal(value, _checked_bit(core, "scalar_get_sff_value", bit))
    return (matches & -matches).bit_length() - 1


@routine("count_bits_cnt_same_as_sign_bit")
def count_bits_cnt_same_as_sign_bit(core: Core, value: int) -> int:
    """How many bits after the sign bit repeat it, or -1 if all do."""
    differing = _where_equal(value, ~value >> _BITS - 1 & 1)
    return _BITS - 1 - differing.bit_length() if differing else -1


def _checked_bit(core: Core, name: str, bit: int) -> int:
    if bit not in (0, 1):
        core.fail(Kind.BAD_PARAMETER, f"[[{name}]] has [[count_value]] {bit}; it must be 0 or 1")
    return bit


def _where_equal(value: int, bit: int) -> int:
    return (value if bit else ~value) & _WORD
