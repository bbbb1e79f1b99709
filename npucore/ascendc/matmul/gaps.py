"""Unwritten rows of A and columns of B, followed to the elements of C that they reach.

A product with such elements travels as a masked array.
"""

from collections.abc import Sequence

import numpy as np

from npucore.contract.instructions import TracedEffect, wholly_unknown
from npucore.numerics.dtypes import Array


class Intake(TracedEffect):
    """Reads an operand. `gaps` says which elements hold no data, if a checker knows of any."""

    relays = True
    values: Array
    gaps: Array | None = None

    def __call__(self, *arrays: Array) -> None:
        (self.values,) = arrays

    def follow(self, reads: Sequence[Array], unknown: Sequence[Array]) -> None:
        self.gaps = unknown[0] != 0


class Delivery(TracedEffect):
    """Writes results, of which the masked ones come from unwritten data."""

    relays = True

    def __init__(self, values: Array) -> None:
        self._values = values
        self.uses_registers = np.ma.isMaskedArray(values)

    def __call__(self, *arrays: Array) -> None:
        arrays[0][...] = np.asarray(self._values).reshape(arrays[0].shape)

    def follow(self, reads: Sequence[Array], unknown: Sequence[Array]) -> Array:
        bits = np.dtype(f"u{self._values.itemsize}")
        gaps: Array = np.where(np.ma.getmaskarray(self._values), ~bits.type(0), bits.type(0))
        return gaps


class Accumulation(Delivery):
    """Adds results to the sums that it reads."""

    def __call__(self, *arrays: Array) -> None:
        held, destination = arrays
        destination[...] = held + np.asarray(self._values).reshape(held.shape)

    def follow(self, reads: Sequence[Array], unknown: Sequence[Array]) -> Array:
        held = wholly_unknown(unknown[0], self._values.itemsize)
        gaps: Array = super().follow(reads, unknown).reshape(held.shape) | held
        return gaps


def add_with_gaps(first: Array, second: Array) -> Array:
    total = np.asarray(first) + np.asarray(second)
    return with_gaps(total, np.ma.getmaskarray(first) | np.ma.getmaskarray(second))


def with_gaps(values: Array, gaps: Array) -> Array:
    result: Array = np.ma.MaskedArray(values, gaps) if gaps.any() else values
    return result
