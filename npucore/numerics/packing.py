"""Codes of fewer than 8 bits. In memory they follow one another from the lowest bit up."""

import numpy as np
import numpy.typing as npt

Bytes = npt.NDArray[np.uint8]


def unpack_codes(memory: Bytes, bits: int, count: int) -> Bytes:
    """The first `count` codes, each in a byte of its own."""
    digits = np.unpackbits(memory, count=count * bits, bitorder="little")
    return np.packbits(digits.reshape(count, bits), axis=1, bitorder="little").reshape(count)


def pack_codes(codes: Bytes, bits: int) -> Bytes:
    """The low `bits` bits of each byte, with no gaps. Zeros fill the last byte."""
    digits = np.unpackbits(codes[:, None], axis=1, count=bits, bitorder="little")
    return np.packbits(digits, bitorder="little")
