"""The mathematical functions that NumPy lacks, on float64 arrays."""

import math
from collections.abc import Callable

import numpy as np

from npucore.numerics import estimates
from npucore.numerics.dtypes import Array

# digamma(x) - ln(x) + 1/2x as a polynomial in 1/x^2. From 10 up it is good to 13 digits.
_DIGAMMA_SERIES = (-1 / 132, 1 / 240, -1 / 252, 1 / 120, -1 / 12, 0.0)
_DIGAMMA_SHIFT = 10
# From here on, the library's lgamma takes Stirling's series, whose last term is about 1/12x.
_STIRLING_FROM = np.float32(5.8)


def _each(function: Callable[[float], float]) -> Callable[[Array], Array]:
    return lambda x: np.fromiter(map(function, x.tolist()), np.float64, x.size)


def _lgamma(x: float) -> float:
    return math.inf if x <= 0 and x.is_integer() else math.lgamma(x)


def digamma(x: Array) -> Array:
    reflected = np.where(x < 0, 1 - x, x)
    far = reflected + _DIGAMMA_SHIFT
    result: Array = np.log(far) - 0.5 / far + np.polyval(_DIGAMMA_SERIES, far**-2)
    for step in range(_DIGAMMA_SHIFT):
        result -= 1 / (reflected + step)
    fraction = x - np.rint(x)
    reflection = np.where(fraction == 0, np.nan, np.pi / np.tan(np.pi * fraction))
    result[x < 0] -= reflection[x < 0]
    return result


def sign(x: Array) -> Array:
    """The library compares with zero, so NaN gives 0."""
    result: Array = (x > 0) * 1.0 - (x < 0)
    return result


def frac(x: Array) -> Array:
    result: Array = x - np.trunc(x)
    return result


def stirling_error(values: Array, bits: int) -> Array:
    """What lgamma gains if its 1/x is an estimate. Reflection turns the sign for x < 0."""
    far = np.abs(values) >= _STIRLING_FROM
    x = np.where(far, values, _STIRLING_FROM)
    return np.where(far, (estimates.reciprocal(x, bits) - 1 / x.astype(np.float64)) / 12, 0)


erf = _each(math.erf)
erfc = _each(math.erfc)
lgamma = _each(_lgamma)
