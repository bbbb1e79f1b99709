"""Fresh memory in which every byte is 0xFF, at a cost that does not grow with its size."""

import ctypes
import mmap
import os
import tempfile

import numpy as np

from npucore.contract.operands import POISON
from npucore.memory.window import address_of
from npucore.numerics.dtypes import Array

# Up to this size, filling takes a few milliseconds.
FILLED_AT_ONCE = 64 << 20
_PIECE = 8 << 20
# The same on Linux, macOS and the BSDs. Python's mmap module has no name for it.
_MAP_FIXED = 0x10


def poisoned(size: int) -> Array:
    """`size` writable bytes. Raises `MemoryError` if the host has no room."""
    if size <= FILLED_AT_ONCE or os.name != "posix":
        return np.full(size, POISON, np.uint8)
    try:
        return _copied_on_write(size)
    except (OSError, OverflowError) as error:
        raise MemoryError(str(error)) from None


def _copied_on_write(size: int) -> Array:
    """One small file of poison, mapped again and again. A page is copied when it is written."""
    room = mmap.mmap(-1, size + -size % _PIECE, flags=mmap.MAP_PRIVATE)
    data = np.frombuffer(room, np.uint8, size)
    map_at = ctypes.CDLL(None, use_errno=True).mmap
    map_at.restype = ctypes.c_void_p
    map_at.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)
    access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | _MAP_FIXED
    with tempfile.TemporaryFile() as file:
        file.write(bytes([POISON]) * _PIECE)
        file.flush()
        for address in range(address_of(data), address_of(data) + size, _PIECE):
            if map_at(address, _PIECE, access, flags, file.fileno(), 0) != address:
                raise OSError(os.strerror(ctypes.get_errno()))
    return data
