"""Effects whose dependence on their reads is finer than any `Flow` can say."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from npucore.numerics.dtypes import Array


class BitwiseEffect(ABC):
    """An effect that can say which bits of its write come from unknown bits of its reads.

    An instruction's flow gives only an upper bound on that.
    """

    @abstractmethod
    def __call__(self, *arrays: Array) -> None:
        """Take one array per read and then one per write, and fill the write."""

    @abstractmethod
    def follow(self, reads: Sequence[Array], unknown: Sequence[Array]) -> Array | None:
        """The write's unknown bits, flat, or None if the result goes to a register.

        `unknown` has, for each read, unsigned integers of its shape and size in which each unknown
        bit is set. Call this once for each instruction, before its effect.
        """


def pack(flags: Array) -> Array:
    """One bit per flag, the first in the lowest bit of the first byte."""
    return np.packbits(flags, axis=None, bitorder="little")


def unpack(packed: Array) -> Array:
    """The flags in an array of bytes."""
    return np.unpackbits(packed, axis=None, bitorder="little").view(bool)
