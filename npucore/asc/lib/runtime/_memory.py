"""Allocating global memory and copying to and from it, by ctypes handles."""

import ctypes
from typing import Any

import numpy as np

from npucore.asc._binder import runtime_call
from npucore.asc.lib.runtime.support import MallocPolicy, MemcpyKind, Memory, MemoryType
from npucore.device import current_device
from npucore.memory.allocation import Allocation
from npucore.memory.global_memory import FIRST_ADDRESS
from npucore.memory.window import address_of, window
from npucore.numerics.dtypes import Array
from npucore.support.errors import NotModelledError, Status, UsageError

# Whatever ctypes takes as a pointer, or an `Allocation`.
Handle = Any
# No system maps its first page, so a smaller number is a size or a flag in the wrong place.
_FIRST_HOST_ADDRESS = 4096
_GLOBAL_MEMORY = (
    MemoryType.RT_MEMORY_DEFAULT,
    MemoryType.RT_MEMORY_HBM,
    MemoryType.RT_MEMORY_DDR,
    MemoryType.RT_MEMORY_P2P_HBM,
    MemoryType.RT_MEMORY_P2P_DDR,
)
# Whether the source and the destination are on the device.
_ON_DEVICE = {
    MemcpyKind.RT_MEMCPY_HOST_TO_HOST: (False, False),
    MemcpyKind.RT_MEMCPY_HOST_TO_DEVICE: (False, True),
    MemcpyKind.RT_MEMCPY_DEVICE_TO_HOST: (True, False),
    MemcpyKind.RT_MEMCPY_DEVICE_TO_DEVICE: (True, True),
}


@runtime_call.checked
def malloc(
    size: int,
    memory_type: MemoryType = MemoryType.RT_MEMORY_DEFAULT,
    policy: MallocPolicy = MallocPolicy.RT_MEMORY_POLICY_NONE,
) -> Memory:
    """Allocate on the selected device. `policy` picks a page size, which no result depends on."""
    if memory_type not in _GLOBAL_MEMORY:
        raise NotModelledError(f"{memory_type.name} is not modelled; use RT_MEMORY_DEFAULT")
    return Memory(current_device().memory.allocate(size).address)


@runtime_call.checked
def free(mem_handle: Handle) -> None:
    """Give back what `malloc` gave."""
    current_device().memory.free(mem_handle)


def free_mem() -> None:
    """Free every allocation of the selected device."""
    memory = current_device().memory
    for allocation in memory.allocations():
        memory.free(allocation)


@runtime_call.checked
def memcpy(
    mem_dst_handle: Handle,
    dst_nbytes: int,
    mem_src_handle: Handle,
    src_nbytes: int,
    kind: MemcpyKind,
) -> None:
    """Copy `src_nbytes` into a destination that has room for `dst_nbytes`."""
    if kind not in _ON_DEVICE:
        raise NotModelledError(f"copies of kind {kind.name} are not modelled")
    if not 0 < src_nbytes <= dst_nbytes:
        raise UsageError(
            f"src_nbytes must be from 1 to dst_nbytes ({dst_nbytes}), not {src_nbytes}",
            Status.RUNTIME_INVALID_PARAMETER,
        )
    if isinstance(mem_dst_handle, bytes | str):
        raise UsageError("the destination is immutable; pass ctypes.create_string_buffer(size)")
    from_device, to_device = _ON_DEVICE[kind]
    memory = current_device().memory
    if from_device and to_device:
        memory.copy_within(
            _address("destination", mem_dst_handle), _address("source", mem_src_handle), src_nbytes
        )
    elif from_device:
        destination = _host_bytes("destination", mem_dst_handle, src_nbytes)
        destination[...] = memory.bytes_at(
            _address("source", mem_src_handle), src_nbytes, writing=False
        )
    else:
        source = _host_bytes("source", mem_src_handle, src_nbytes)
        if to_device:
            memory.bytes_at(_address("destination", mem_dst_handle), src_nbytes)[...] = source
        else:
            _host_bytes("destination", mem_dst_handle, src_nbytes)[...] = source


@runtime_call.checked
def copy_data_to_device(src_mem_handle: Handle, nbytes: int) -> Memory:
    """A new allocation that holds a copy of host memory."""
    handle = malloc(nbytes)
    try:
        memcpy(handle, nbytes, src_mem_handle, nbytes, MemcpyKind.RT_MEMCPY_HOST_TO_DEVICE)
    except BaseException:
        free(handle)
        raise
    return handle


@runtime_call.checked
def copy_data_from_device(mem_dst_handle: Handle, mem_src_handle: Handle, nbytes: int) -> None:
    """Copy from an allocation to host memory."""
    memcpy(mem_dst_handle, nbytes, mem_src_handle, nbytes, MemcpyKind.RT_MEMCPY_DEVICE_TO_HOST)


def _address(end: str, handle: Any) -> int:
    try:
        if isinstance(handle, str):  # ctypes would point at a copy in wide characters
            raise ctypes.ArgumentError
        pointer = handle.address if isinstance(handle, Allocation) else handle
        return ctypes.cast(pointer, ctypes.c_void_p).value or 0
    except ctypes.ArgumentError:
        raise UsageError(
            f"the {end} is a {type(handle).__name__}; pass a ctypes pointer, such as "
            "array.ctypes.data_as(ctypes.c_void_p)"
        ) from None


def _host_bytes(end: str, handle: Any, size: int) -> Array:
    address = _address(end, handle)
    if not _FIRST_HOST_ADDRESS <= address < FIRST_ADDRESS:
        what = "a device address" if address >= FIRST_ADDRESS else address or "null"
        message = f"the {end} should be host memory, but is {what}"
        raise UsageError(message, Status.RUNTIME_INVALID_PARAMETER)
    owner = _owner(handle)
    if owner is not None and 0 <= (offset := address - address_of(owner)) <= owner.nbytes:
        if size > owner.nbytes - offset:
            raise UsageError(f"cannot copy {size} bytes: the {end} has {owner.nbytes - offset}")
        if end == "destination" and not owner.flags.writeable:
            raise UsageError("the destination is read-only")
    return window(address, size, handle)


def _owner(handle: Any) -> Array | None:
    """The memory behind a host pointer, if the pointer knows it."""
    # NumPy's pointers keep their array alive as `_arr`, and `ctypes.byref` its target as `_obj`.
    owner = getattr(handle, "_arr", None)
    if isinstance(owner, np.ndarray):
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        return owner if owner.flags.forc else None
    if isinstance(handle, ctypes.Array | bytes) or hasattr(handle, "_obj"):
        return np.frombuffer(getattr(handle, "_obj", handle), np.uint8)
    return None
