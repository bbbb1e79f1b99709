"""Clamping results to what their type can hold."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from npucore.numerics.dtypes import BFLOAT16, FLOAT8_E4M3FN, FLOAT8_E5M2, Array, DType

# Of the float types that `np.finfo` does not know.
_HIGHEST = {BFLOAT16: 2.0**128 - 2.0**120, FLOAT8_E4M3FN: 448.0, FLOAT8_E5M2: 57344.0}


@cache
def limits(element: DType) -> tuple[Any, Any]:
    """The lowest and the highest finite value of a type."""
    if element.kind != "float":
        lowest = -(1 << element.bits - 1) if element.kind == "int" else 0
        return lowest, lowest + (1 << element.bits) - 1
    if element in _HIGHEST:
        highest = element.numpy.type(_HIGHEST[element])
    else:
        highest = np.finfo(element.numpy).max
    return -highest, highest


def signal_overflow() -> None:
    """Tell NumPy's error callback, if one is set, of an overflow that NumPy itself cannot see."""
    if callable(listener := np.geterrcall()):
        listener("overflow", 2)


def clamp_integers(values: Array, element: DType) -> Array:
    """Whole numbers of a wider type, limited to what `element` can hold."""
    clamped: Array = np.clip(values, *limits(element))
    if (clamped != values).any():
        signal_overflow()
    return clamped


def saturate(values: Array, element: DType) -> None:
    """In place, turn Inf into the largest finite `element` of its sign, and NaN into 0."""
    if np.count_nonzero(np.isfinite(values)) < values.size:
        values[np.isnan(values)] = 0
        np.clip(values, *limits(element), out=values)


def saturating(compute: Callable[..., object], element: DType) -> Callable[..., object]:
    """`compute`, which fills its last argument as a ufunc does, clamping to `element`.

    Integers, of at most 32 bits, are computed in 64, where they cannot wrap.
    """

    def of_floats(*operands: Any) -> None:
        compute(*operands)
        saturate(operands[-1], element)

    def of_integers(*operands: Any) -> None:
        wide = [operand.astype(np.int64) for operand in operands]
        compute(*wide)
        operands[-1][...] = clamp_integers(wide[-1], element)

    return of_floats if element.kind == "float" else of_integers
