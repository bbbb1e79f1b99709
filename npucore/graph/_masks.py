"""Tells the elements that only carry a constant out of range, such as an attention mask."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from npucore.graph._engine import ConstantOutOfRange
from npucore.graph._engine.rounding import FORMATS
from npucore.numerics.dtypes import Array
from npucore.numerics.metrics import comparable

# A value this near to a constant is taken to be that constant still, as a mask plus a score is.
_STILL_THE_CONSTANT = 0.01


def is_constant(magnitudes: Array | float, constants: Iterable[ConstantOutOfRange]) -> Array:
    """Which of the magnitudes are those of a constant out of range."""
    found = np.zeros(np.shape(magnitudes), bool)
    for size in {abs(constant.value) for constant in constants}:
        found |= np.abs(magnitudes - size) <= _STILL_THE_CONSTANT * size
    return found


def without_constants(got: Any, exact: Any, constants: Sequence[ConstantOutOfRange]) -> Any:
    """`exact`, with NaN where it holds a constant out of range and `got` the nearest that it can.

    Those constants are reported apart. Left in, they would hide the error of every other element.
    """
    if not constants or not comparable(got, exact):
        return exact
    limit = min(FORMATS[constant.dtype].largest for constant in constants)
    if -limit <= exact.min(initial=0) and exact.max(initial=0) <= limit:
        return exact
    with np.errstate(all="ignore"):
        hidden = is_constant(np.abs(exact), constants)
        hidden &= got * np.sign(exact) >= limit * (1 - _STILL_THE_CONSTANT)
    return np.where(hidden, np.nan, exact)
