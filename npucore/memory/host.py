"""What a program may pass to a kernel as memory."""

import ctypes
import sys
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from npucore.contract.operands import POISON
from npucore.memory.allocation import Allocation, element_named
from npucore.memory.poison import FILLED_AT_ONCE
from npucore.memory.shadow import SHADOWS, Home
from npucore.memory.window import address_of, window
from npucore.numerics.dtypes import UINT8, Array, DType
from npucore.support.errors import UsageError


@dataclass(slots=True)
class HostBuffer:
    """A memory argument: bytes of the host, or the address of memory already on the device."""

    element: DType
    # Empty for a scalar array, and for a bare handle, whose size only the device knows.
    shape: tuple[int, ...]
    # The argument's own bytes, flat. None if `address` is a device address.
    data: Array | None
    address: int
    # The array or torch storage that `data` is part of.
    home: Home | None = None


def host_buffer(name: str, value: object, *, blank: bool = False) -> HostBuffer:
    """The memory behind the argument `name`, or a `UsageError` that says how to fix it.

    A NumPy array is `blank` if the caller knows that nothing has written it.
    """
    if isinstance(value, np.ndarray):
        return _from_array(name, value, blank=blank)
    if isinstance(value, bytes | bytearray):
        # A kernel may write to `bytes`, and the caller does not see it.
        mutable = bytearray(value) if isinstance(value, bytes) else value
        return _from_array(name, np.frombuffer(mutable, np.uint8))
    if isinstance(value, Allocation):
        return HostBuffer(value.element, (value.size // value.element.size,), None, value.address)
    if isinstance(value, ctypes.c_void_p):
        return HostBuffer(UINT8, (), None, value.value or 0)
    if hasattr(value, "data_ptr") and hasattr(value, "is_contiguous"):
        return _from_tensor(name, value)
    raise UsageError(
        f"argument {name} is a {type(value).__name__}; pass a NumPy array, a CPU torch tensor, "
        "bytes or a device allocation"
    )


def bytes_to_write(values: object) -> Array:
    """The bytes of an array, a tensor or `bytes`, for a `write` into device memory."""
    if (data := host_buffer("values", values).data) is None:
        raise UsageError("write copies from the host; read the source allocation first")
    return data


def _from_array(name: str, array: Array, *, blank: bool = False) -> HostBuffer:
    if not array.dtype.isnative:
        order = "big" if sys.byteorder == "little" else "little"
        raise UsageError(
            f"argument {name} is {order}-endian; pass {name}.astype({name}.dtype.newbyteorder('='))"
        )
    element = element_named(_name_of(array.dtype), f"argument {name}")
    if not array.flags.c_contiguous:
        raise UsageError(
            f"argument {name} is not C-contiguous (shape {array.shape}, strides {array.strides}); "
            f"pass np.ascontiguousarray({name})"
        )
    data = owner = np.asarray(array).reshape(-1).view(np.uint8)
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    home = Home(owner, data.size, blank=blank)
    # Leftovers are often an earlier, right result, which would hide a hole from the program.
    if home.blank and data.size <= FILLED_AT_ONCE:
        data.fill(POISON)
    return HostBuffer(element, array.shape, data, address_of(data), home)


@lru_cache(maxsize=64)
def _name_of(dtype: np.dtype[Any]) -> str:
    """NumPy works the name out afresh each time, which would be most of an argument's cost."""
    return dtype.name


def _from_tensor(name: str, tensor: Any) -> HostBuffer:
    if tensor.device.type != "cpu":
        raise UsageError(f"argument {name} is on device {tensor.device}; pass a CPU tensor")
    if str(getattr(tensor, "layout", "torch.strided")) != "torch.strided":
        raise UsageError(f"argument {name} has layout {tensor.layout}; pass {name}.to_dense()")
    element = element_named(str(tensor.dtype).removeprefix("torch."), f"argument {name}")
    if not tensor.is_contiguous():
        raise UsageError(f"argument {name} is not contiguous; pass {name}.contiguous()")
    if hasattr(tensor, "is_neg") and tensor.is_neg():
        raise UsageError(f"argument {name} is a lazily negated view; pass {name}.resolve_neg()")
    address, size = tensor.data_ptr(), tensor.numel() * element.size
    if size and not address:
        raise UsageError(f"argument {name} has no data behind it; pass a real CPU tensor")
    data = window(address, size, tensor)
    return HostBuffer(element, tuple(tensor.shape), data, address, _tensor_home(tensor, address))


def _tensor_home(tensor: Any, address: int) -> Home | None:
    if not hasattr(tensor, "untyped_storage"):
        return None
    storage = tensor.untyped_storage()
    watched = storage in SHADOWS or getattr(tensor, "is_npu", False)
    return Home(storage, storage.nbytes(), address - storage.data_ptr(), watched)
