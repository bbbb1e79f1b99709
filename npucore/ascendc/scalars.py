"""The scalar unit's conversion and bit counts, and the faults of its arithmetic.

None of these touches memory, so none has a plan. A front end does the arithmetic itself.
"""

import math

import numpy as np

from npucore.contract.findings import Kind, Site
from npucore.isa.convert.casts import RoundMode, rounding_of
from npucore.machine.core import Core
from npucore.machine.ops import routine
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
        report_conversion(core, None, value, converted, target)
    return converted


@routine("scalar_count_leading_zero")
def scalar_count_leading_zero(core: Core, value_in: int) -> int:
    """How many of 64 bits lie above the highest set one."""
    return _BITS - (value_in & _WORD).bit_length()


@routine("scalar_get_count_of_value")
def scalar_get_count_of_value(core: Core, value_in: int, count_value: int) -> int:
    """How many of 64 bits equal `count_value`."""
    return _matches(core, "scalar_get_count_of_value", value_in, count_value).bit_count()


@routine("scalar_get_sff_value")
def scalar_get_sff_value(core: Core, value_in: int, count_value: int) -> int:
    """The position of the lowest of 64 bits that equals `count_value`, or -1."""
    matches = _matches(core, "scalar_get_sff_value", value_in, count_value)
    return (matches & -matches).bit_length() - 1


@routine("count_bits_cnt_same_as_sign_bit")
def count_bits_cnt_same_as_sign_bit(core: Core, value_in: int) -> int:
    """How many bits after the sign bit of an int64 repeat it, or -1 if all do."""
    differing = (~value_in if value_in >> _BITS - 1 & 1 else value_in) & _WORD
    return _BITS - 1 - differing.bit_length() if differing else -1


def report_conversion(
    core: Core, site: Site | None, value: float, kept: float, element: DType
) -> None:
    """`value` is finite and does not fit `element`, which takes `kept` for it."""
    if core.launch.skips.misled(core):
        return
    lowest, highest = (
        f"{float(end):g}" if element.kind == "float" else end for end in limits(element)
    )
    core.watchers.scalar_overflowed(element, converts=True)
    core.report(
        Kind.OVERFLOW,
        f"the scalar {value:g} does not fit {element}, and becomes {kept} here",
        f"keep it from {lowest} to {highest}, or use a wider type"
        + "; write [[infinity]] if you mean Inf" * (element.kind == "float"),
        locations=[core.locate(site)],
    )


def report_overflow(
    core: Core,
    site: Site | None,
    left: float,
    symbol: str,
    right: float,
    result: float,
    element: DType,
) -> None:
    """An operation on finite numbers has given Inf or NaN."""
    if core.launch.skips.misled(core):
        return
    made = "NaN" if math.isnan(result) else "Inf"
    core.watchers.scalar_overflowed(element, converts=False)
    core.report(
        Kind.OVERFLOW,
        f"the scalar {left:g} {symbol} {right:g} makes {made} in {element} from finite inputs",
        "test the divisor, give it a lower bound, or compute in a wider type"
        if symbol == "/"
        else "scale the operands, or compute in a wider type",
        locations=[core.locate(site)],
    )


def divide_by_zero(core: Core, site: Site | None, dividend: int) -> int:
    """Only a cube core that has skipped a read of UB goes on, since it drops the result too."""
    if core.launch.skips.misled(core):
        return 0
    core.fail(
        Kind.BAD_PARAMETER,
        f"the integer {dividend} is divided by 0, which has no defined result",
        "[[guard_division]]",
        locations=[core.locate(site)],
    )


def _matches(core: Core, name: str, value: int, bit: int) -> int:
    """A word with a 1 wherever `value` has `bit`."""
    if bit not in (0, 1):
        core.refuse(f"[[{name}]] has [[count_value]] {bit}; it must be 0 or 1")
    return (value if bit else ~value) & _WORD
