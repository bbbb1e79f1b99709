"""The mathematical functions, on float64 arrays."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from npucore.numerics.dtypes import Array

_HALF_RANGE = (-65504.0, 65504.0)
# digamma(x) - ln(x) + 1/2x as a polynomial in 1/x^2. From 10 up it is good to 13 digits.
_DIGAMMA_SERIES = (-1 / 132, 1 / 240, -1 / 252, 1 / 120, -1 / 12, 0.0)
_DIGAMMA_SHIFT = 10


class Function(NamedTuple):
    compute: Callable[..., Array]
    # The reference promises no result for an input outside this range.
    domain: tuple[float, float] = (-math.inf, math.inf)
    # With is_reuse_source, it works in a float32 source's memory.
    reuses_source: bool = False
    # It rounds to whole numbers, which some generations do by way of int32.
    rounds: bool = False
    # The reference lets dst be the source.
    in_place: bool = False


def _each(function: Callable[[float], float]) -> Callable[[Array], Array]:
    return lambda x: np.fromiter(map(function, x.tolist()), np.float64, x.size)


def _lgamma(x: float) -> float:
    return math.inf if x <= 0 and x.is_integer() else math.lgamma(x)


def _digamma(x: Array) -> Array:
    reflected = np.where(x < 0, 1 - x, x)
    far = reflected + _DIGAMMA_SHIFT
    result: Array = np.log(far) - 0.5 / far + np.polyval(_DIGAMMA_SERIES, far**-2)
    for step in range(_DIGAMMA_SHIFT):
        result -= 1 / (reflected + step)
    fraction = x - np.rint(x)
    reflection = np.where(fraction == 0, np.nan, np.pi / np.tan(np.pi * fraction))
    result[x < 0] -= reflection[x < 0]
    return result


UNARY = {
    "acos": Function(np.arccos, (-1, 1)),
    "acosh": Function(np.arccosh, (1, _HALF_RANGE[1])),
    "asin": Function(np.arcsin, (-1, 1)),
    "asinh": Function(np.arcsinh, _HALF_RANGE),
    "atan": Function(np.arctan),
    "atanh": Function(np.arctanh, (-0.99, 0.99)),
    "ceil": Function(np.ceil, rounds=True),
    "cos": Function(np.cos, _HALF_RANGE, reuses_source=True),
    "cosh": Function(np.cosh),
    "digamma": Function(_digamma, reuses_source=True),
    "erf": Function(_each(math.erf)),
    "erfc": Function(_each(math.erfc)),
    "floor": Function(np.floor, rounds=True),
    "frac": Function(lambda x: x - np.trunc(x), rounds=True),
    "lgamma": Function(_each(_lgamma), reuses_source=True),
    "log": Function(np.log),
    "round": Function(np.rint, rounds=True, in_place=True),
    # The library compares with zero, so NaN gives 0.
    "sign": Function(lambda x: (x > 0) * 1.0 - (x < 0)),
    "sin": Function(np.sin, _HALF_RANGE, reuses_source=True),
    "sinh": Function(np.sinh),
    "tan": Function(np.tan, _HALF_RANGE),
    "tanh": Function(np.tanh),
    "trunc": Function(np.trunc, rounds=True, in_place=True),
}
