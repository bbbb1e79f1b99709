"""Host memory, known only by its address, as a NumPy array."""

import numpy as np

from npucore.numerics.dtypes import Array


class _Exporter:
    def __init__(self, address: int, size: int, owner: object, writable: bool) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (size,),
            "data": (address, not writable),
        }


def window(address: int, size: int, owner: object, *, writable: bool = True) -> Array:
    """The `size` bytes at a host address. `owner` lives for as long as any view of them."""
    if not size:
        return np.empty(0, np.uint8)
    return np.asarray(_Exporter(address, size, owner, writable))


def address_of(array: Array) -> int:
    """Where an array's first element is in host memory."""
    return array.ctypes.data
