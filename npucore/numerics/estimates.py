"""Estimates of 1/x and 1/sqrt(x), such as a vector unit reads from a small table.

The mantissa is cut to `bits` bits, and the result for the middle of that step is rounded to `bits`
bits. With 8 bits these are the tables of Arm's FRECPE and FRSQRTE.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from npucore.numerics.dtypes import Array

Estimate = Callable[[Array, int], Array]
_FLOAT32_MANTISSA, _FLOAT32_EXPONENTS = 23, 0xFF


def reciprocal(values: Array, bits: int) -> Array:
    """The estimate, in the type of `values`. Zeros, Inf and NaN give what a division does."""
    wide = values.astype(np.float64)
    fraction, exponent = np.frexp(wide)
    steps = 2 << bits
    middle = (np.floor(np.abs(fraction) * steps) + 0.5) / steps
    size = np.ldexp(_nearest(1 / middle, bits), -exponent)
    return _unless_special(wide, np.copysign(size, wide), 1 / wide).astype(values.dtype)


def rsqrt(values: Array, bits: int) -> Array:
    """As `reciprocal`. A negative number gives NaN, and -0 gives -Inf."""
    wide = values.astype(np.float64)
    fraction, exponent = np.frexp(wide)
    # Each of the two octaves from 1/4 to 1 has half the steps that `reciprocal` has in one.
    steps, odd = 1 << bits, exponent & 1
    middle = np.ldexp((np.floor(np.abs(fraction) * steps) + 0.5) / steps, -odd)
    size = np.ldexp(_nearest(1 / np.sqrt(middle), bits), -(exponent + odd) // 2)
    return _unless_special(wide, size, 1 / np.sqrt(wide)).astype(values.dtype)


def looked_up(estimate: Estimate, bits: int, src: Array, out: Array) -> None:
    """Store `estimate(src, bits)`, by way of a table for all but the rare values."""
    if src.dtype == np.float16:
        result = _for_float16(estimate, bits).take(src.view(np.uint16))
    else:
        result = _for_float32(estimate, bits).take(src.view(np.uint32) >> _FLOAT32_MANTISSA - bits)
    # Computing it afresh also raises NumPy's floating-point signals.
    out[...] = result if np.isfinite(result).all() else estimate(src, bits)


def _nearest(values: Array, bits: int) -> Array:
    rounded: Array = np.rint(values * (1 << bits)) / (1 << bits)
    return rounded


def _unless_special(values: Array, estimated: Array, exact: Array) -> Array:
    return np.where(np.isfinite(values) & np.isfinite(exact), estimated, exact)


@cache
def _for_float16(estimate: Estimate, bits: int) -> Array:
    with np.errstate(all="ignore"):
        return estimate(np.arange(1 << 16, dtype=np.uint16).view(np.float16), bits)


@cache
def _for_float32(estimate: Estimate, bits: int) -> Array:
    """By sign, exponent and first bits. NaN stands where the further bits matter too."""
    leading = np.arange(1 << 9 + bits, dtype=np.uint32)
    with np.errstate(all="ignore"):
        table = estimate((leading << _FLOAT32_MANTISSA - bits).view(np.float32), bits)
    table[np.isin(leading >> bits & _FLOAT32_EXPONENTS, (0, _FLOAT32_EXPONENTS))] = np.nan
    return table
