"""Converting numbers to another element type, rounding once in a chosen direction."""

from collections.abc import Callable
from enum import StrEnum
from functools import cache
from typing import Any

import numpy as np

from npucore.numerics.dtypes import (
    BFLOAT16,
    FLOAT8_E4M3FN,
    FLOAT8_E5M2,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    Array,
    DType,
)
from npucore.numerics.saturation import limits, signal_overflow


class Rounding(StrEnum):
    """Where a value goes that lies between two of the target's."""

    RINT = "rint"  # to the nearer; a tie to the even one
    FLOOR = "floor"
    CEIL = "ceil"
    ROUND = "round"  # to the nearer; a tie away from zero
    TRUNC = "trunc"
    ODD = "odd"  # to the one whose last bit is set


# Significant bits, and the power of two of the smallest subnormal.
_FORMATS = {
    FLOAT8_E4M3FN: (4, -9),
    FLOAT8_E5M2: (3, -16),
    FLOAT16: (11, -24),
    BFLOAT16: (8, -133),
    FLOAT32: (24, -149),
    FLOAT64: (53, -1074),
}


def _ties_away(values: Array) -> Array:
    # Adding a half first would round twice.
    whole = np.trunc(values)
    result: Array = whole + np.copysign(np.abs(values - whole) >= 0.5, values)
    return result


def _to_odd(values: Array) -> Array:
    whole = np.trunc(values)
    result: Array = whole + np.copysign((whole != values) & (whole % 2 == 0), values)
    return result


_TO_WHOLE: dict[Rounding, Callable[[Array], Array]] = {
    Rounding.RINT: np.rint,
    Rounding.FLOOR: np.floor,
    Rounding.CEIL: np.ceil,
    Rounding.ROUND: _ties_away,
    Rounding.TRUNC: np.trunc,
    Rounding.ODD: _to_odd,
}


def round_to_whole(values: Array, rounding: Rounding = Rounding.RINT) -> Array:
    """Floats rounded to whole numbers, as float64. Inf and NaN stay."""
    with np.errstate(invalid="ignore"):
        return _TO_WHOLE[rounding](values.astype(np.float64))


def convert(values: Array, target: DType, rounding: Rounding = Rounding.RINT) -> Array:
    """`values`, of any element type, as a new array of `target`.

    An integer target saturates and takes NaN as 0. A float target overflows as IEEE 754 says,
    or to NaN if it has no Inf; `saturation.saturate` clamps the result for a core that does not.
    """
    with np.errstate(all="ignore"):
        if target.kind != "float":
            return _to_integer(values, target, rounding)
        if rounds_natively(values.dtype, target, rounding):
            result = values.astype(target.numpy)
        else:
            result = _to_float(_as_float64(values, target), target, rounding)
        finite = np.count_nonzero(np.isfinite(result))
        if finite < result.size and finite < np.count_nonzero(np.isfinite(values)):
            signal_overflow()
        return result


@cache
def rounds_natively(source: np.dtype[Any], target: DType, rounding: Rounding) -> bool:
    """Whether NumPy's own cast to the float type `target` gives what `convert` must."""
    if source.itemsize < target.size or source == target.numpy:
        return True
    # From other types NumPy may go through float32 or float64, and so round twice.
    direct = source == np.float32 or (source == np.float64 and target in (FLOAT16, FLOAT32))
    return direct and rounding is Rounding.RINT


def widen_halves(values: Array, out: Array | None = None) -> Array:
    """Float16 values as float32. To look each one up is twice as fast as NumPy's cast."""
    return _all_halves().take(values.view(np.uint16), None, out, "wrap")


@cache
def _all_halves() -> Array:
    return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


def _to_integer(values: Array, target: DType, rounding: Rounding) -> Array:
    lowest, highest = limits(target)
    if values.dtype.kind in "iu":
        own = np.iinfo(values.dtype)
        clipped: Array = np.clip(values, max(lowest, own.min), min(highest, own.max))
        if (clipped != values).any():
            signal_overflow()
        return clipped.astype(target.numpy)
    whole = _TO_WHOLE[rounding](values.astype(np.float64))
    if whole.size and lowest <= whole.min() and whole.max() < float(highest + 1):
        return whole.astype(target.numpy)
    # Float64 cannot hold a 64-bit type's highest value, but holds the power of two after it.
    too_high = whole >= float(highest + 1)
    if (too_high | (whole < lowest)).any():
        signal_overflow()
    fitting = np.where(too_high | np.isnan(whole), 0, np.maximum(whole, lowest))
    result = fitting.astype(target.numpy)
    result[too_high] = highest
    return result


def _as_float64(values: Array, target: DType) -> Array:
    """`values`, exactly or at least so that they round to `target` as the exact ones do."""
    if values.dtype.kind not in "iu" or values.itemsize < 8 or target is FLOAT64:
        return values.astype(np.float64)
    # Fold the 11 bits that may not fit into one sticky bit, far below any that `target` keeps.
    sticky = (values >> 11 | (values & 0x7FF != 0)) << 11
    return np.where(np.abs(values.astype(np.float64)) < 2.0**53, values, sticky).astype(np.float64)


def _to_float(values: Array, target: DType, rounding: Rounding) -> Array:
    precision, smallest = _FORMATS[target]
    step = np.maximum(np.frexp(values)[1] - precision, smallest)
    rounded = np.ldexp(_TO_WHOLE[rounding](np.ldexp(values, -step)), step)
    if rounding not in (Rounding.RINT, Rounding.ROUND):
        # Rounding towards zero never turns a finite value into Inf.
        highest = float(limits(target)[1])
        low = -np.inf if rounding is Rounding.FLOOR else -highest
        high = np.inf if rounding is Rounding.CEIL else highest
        rounded = np.where(np.isinf(values), values, np.clip(rounded, low, high))
    result: Array = rounded.astype(target.numpy)
    return result
