"""HF32: float32's range with 11 mantissa bits, to which the cube can round its inputs."""

import numpy as np

from npucore.numerics.dtypes import Array

_DROPPED_BITS = 23 - 11
_BELOW_HALF = (1 << _DROPPED_BITS - 1) - 1


def round_to_hf32(values: Array, *, ties_to_zero: bool = False) -> Array:
    """The nearest HF32 numbers, as float32. Ties go to even, or else towards zero."""
    values = np.asarray(values, np.float32)
    bits = values.view(np.uint32)
    nudged = bits + np.uint32(_BELOW_HALF)
    if not ties_to_zero:
        nudged += bits >> _DROPPED_BITS & 1
    rounded = nudged >> _DROPPED_BITS << _DROPPED_BITS
    return np.where(np.isnan(values), values, rounded.view(np.float32))
