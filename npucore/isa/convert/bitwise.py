"""Flags as the bits of bytes."""

import numpy as np

from npucore.numerics.dtypes import Array


def pack(flags: Array) -> Array:
    """One bit per flag, the first in the lowest bit of the first byte."""
    return np.packbits(flags, axis=None, bitorder="little")


def unpack(packed: Array) -> Array:
    """The flags in an array of bytes."""
    return np.unpackbits(packed, axis=None, bitorder="little").view(bool)
