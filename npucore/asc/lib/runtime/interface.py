"""pyasc's calls for devices, streams and memory."""

import ctypes
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from npucore.asc import _streams
from npucore.asc._binder import runtime_call
from npucore.asc.lib.runtime.support import (
    CoreType,
    DeviceInfoType,
    DeviceModuleType,
    MagicElf,
    MallocPolicy,
    MemcpyKind,
    Memory,
    MemoryType,
    MsprofTaskType,
    Stream,
)
from npucore.asc.runtime.config import SIMULATED, Platform
from npucore.device.device import device_with_id
from npucore.device.scopes import DEVICE_COUNT, current_scope
from npucore.memory.allocation import Allocation
from npucore.memory.global_memory import FIRST_ADDRESS, GlobalMemory
from npucore.memory.window import address_of, window
from npucore.numerics.dtypes import Array
from npucore.support.errors import NotModelledError, NpuError, Status, UsageError

__all__ = [
    "acl_finalize",
    "acl_init",
    "c2c_ctrl_addr",
    "call_print_interface",
    "check_device_handle",
    "copy_data_from_device",
    "copy_data_to_device",
    "create_stream",
    "current_device",
    "current_platform",
    "current_stream",
    "current_tick",
    "default_device",
    "destroy_stream",
    "device_count",
    "device_info",
    "free",
    "free_mem",
    "get_soc_version",
    "is_available",
    "is_initialized",
    "is_model",
    "launch_kernel",
    "magic_elf_value",
    "malloc",
    "memcpy",
    "msprof_task_type",
    "npu_utils",
    "register_device_binary_kernel",
    "register_function",
    "reset_device",
    "set_device",
    "set_pro_switch",
    "set_soc_version",
    "synchronize",
    "synchronize_device",
    "unregister_device_binary_kernel",
    "use_model",
    "use_npu",
]

# The queries that the SoC's tables answer. The vendor's runtime counts AI cores for CUBE_NUM.
_QUERIES = {
    (DeviceModuleType.RT_MODULE_TYPE_AICORE, DeviceInfoType.INFO_TYPE_CORE_NUM): "AICORE_CNT",
    (DeviceModuleType.RT_MODULE_TYPE_AICORE, DeviceInfoType.INFO_TYPE_CUBE_NUM): "AICORE_CNT",
    (
        DeviceModuleType.RT_MODULE_TYPE_VECTOR_CORE,
        DeviceInfoType.INFO_TYPE_CORE_NUM,
    ): "VECTOR_CORE_CNT",
}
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
_CODES = {
    CoreType.AiCore: (MagicElf.RT_DEV_BINARY_MAGIC_ELF, MsprofTaskType.MSPROF_TASK_TYPE_AI_CORE),
    CoreType.VectorCore: (
        MagicElf.RT_DEV_BINARY_MAGIC_ELF_AIVEC,
        MsprofTaskType.MSPROF_TASK_TYPE_AIV,
    ),
    CoreType.CubeCore: (
        MagicElf.RT_DEV_BINARY_MAGIC_ELF_AICUBE,
        MsprofTaskType.MSPROF_TASK_TYPE_AI_CORE,
    ),
    CoreType.AiCpu: (
        MagicElf.RT_DEV_BINARY_MAGIC_ELF_AICPU,
        MsprofTaskType.MSPROF_TASK_TYPE_AI_CPU,
    ),
}


def use_model(custom_lib_prefix: str | None = None) -> None:
    """Simulate, as npucore always does. No vendor library is loaded from any prefix."""


def use_npu(custom_lib_prefix: str | None = None) -> None:
    """Go on simulating, and say so."""
    current_scope().say_once(SIMULATED)


def is_model() -> bool:
    """Always true, so that a script keeps its tensors on the CPU."""
    return True


def is_available() -> bool:
    """Whether the selected device can be set up."""
    try:
        device_with_id(None)
    except NpuError:
        return False
    return True


def is_initialized() -> bool:
    """The same as `is_available`: there is no library to load first."""
    return is_available()


@runtime_call.checked
def set_soc_version(soc_verison: Platform | str) -> None:  # pyasc's spelling
    """Switch SoC, unless it has been pinned."""
    name = soc_verison.value if isinstance(soc_verison, Platform) else soc_verison
    current_scope().select_soc(name)


def get_soc_version() -> Platform:
    """The SoC in use."""
    name = current_platform()
    try:
        return Platform(name)
    except ValueError:
        raise UsageError(f"{name} is not in config.Platform; use current_platform()") from None


def current_platform() -> str:
    """The name of the SoC in use."""
    return current_scope().soc.name


@runtime_call.checked
def check_device_handle(device_id: int) -> None:
    """Refuse what cannot be a device id."""
    if device_id < 0:
        raise UsageError(f"a device id must be an integer from 0 up, not {device_id!r}")


def default_device() -> int:
    """The id that is selected until `set_device` is called."""
    return 0


def current_device() -> int:
    """The selected device's id."""
    return current_scope().device_id


def device_count() -> int:
    """How many devices can be selected."""
    return DEVICE_COUNT


@runtime_call.checked
def set_device(device_id: int) -> None:
    """Send later launches and allocations to this device."""
    current_scope().select_device(device_id)


@runtime_call.checked
def reset_device(device_id: int | None = None) -> None:
    """Free a device's memory and destroy its streams."""
    device = device_with_id(device_id)
    _free_all(device.memory)
    _streams.destroy_all(device)


@runtime_call.checked
def device_info(
    module_type: DeviceModuleType, info_type: DeviceInfoType, device_id: int | None = None
) -> int:
    """The number of AI cores or vector cores."""
    soc = device_with_id(device_id).soc
    answer = soc.device.get(_QUERIES.get((module_type, info_type), ""))
    if not answer:
        raise NotModelledError(f"{info_type.name} of {module_type.name} is unknown for {soc.name}")
    return int(answer)


@runtime_call.checked
def create_stream(priority: int = 0) -> Stream:
    """A new stream on the selected device. Nothing ever queues, so priority has no effect."""
    return Stream(_streams.create(device_with_id(None)))


@runtime_call.checked
def current_stream(device_id: int | None = None) -> Stream:
    """The default stream of a device."""
    return Stream(_streams.default_of(device_with_id(device_id)))


@runtime_call.checked
def destroy_stream(stream_handle: object) -> None:
    """End a stream. Its handle is refused from then on."""
    if stream_handle is not None:
        _streams.destroy(stream_handle)


@runtime_call.checked
def synchronize(stream_handle: object = None, timeout: float | None = 0) -> None:
    """Return at once, as the stream's work is done."""
    if stream_handle is not None:
        _streams.check_stream(stream_handle)


def synchronize_device() -> None:
    """Return at once, as the device's work is done."""


@runtime_call.checked
def malloc(
    size: int,
    memory_type: MemoryType = MemoryType.RT_MEMORY_DEFAULT,
    policy: MallocPolicy = MallocPolicy.RT_MEMORY_POLICY_NONE,
) -> Memory:
    """Allocate on the selected device. `policy` picks a page size, which no result depends on."""
    if memory_type not in _GLOBAL_MEMORY:
        raise NotModelledError(f"{memory_type.name} is not modelled; use RT_MEMORY_DEFAULT")
    return Memory(device_with_id(None).memory.allocate(size).address)


@runtime_call.checked
def free(mem_handle: Handle) -> None:
    """Give back what `malloc` gave."""
    device_with_id(None).memory.free(mem_handle)


def free_mem() -> None:
    """Free every allocation of the selected device."""
    _free_all(device_with_id(None).memory)


def _free_all(memory: GlobalMemory) -> None:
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
    memory = device_with_id(None).memory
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


@runtime_call.checked
def magic_elf_value(core_type: CoreType) -> int:
    """The number that marks a binary as built for this type of core."""
    return _CODES[core_type][0].value


@runtime_call.checked
def msprof_task_type(core_type: CoreType) -> int:
    """The vendor profiler's number for a task on this type of core."""
    return _CODES[core_type][1].value


def _not_modelled(name: str, reason: str) -> Callable[..., NoReturn]:
    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise NotModelledError(f"asc.lib.runtime.{name} is not modelled: {reason}")

    refuse.__name__ = refuse.__qualname__ = name
    refuse.__doc__ = f"Not modelled: {reason}."
    return refuse


_BINARY = "it needs a compiled binary, and npucore runs a kernel from its Python source"
_CARD = "it needs the vendor's runtime and a card"

register_device_binary_kernel = _not_modelled("register_device_binary_kernel", _BINARY)
unregister_device_binary_kernel = _not_modelled("unregister_device_binary_kernel", _BINARY)
register_function = _not_modelled("register_function", _BINARY)
launch_kernel = _not_modelled("launch_kernel", _BINARY)
call_print_interface = _not_modelled("call_print_interface", _BINARY)
c2c_ctrl_addr = _not_modelled("c2c_ctrl_addr", _BINARY)
set_pro_switch = _not_modelled("set_pro_switch", _CARD)
acl_init = _not_modelled("acl_init", _CARD)
acl_finalize = _not_modelled("acl_finalize", _CARD)
npu_utils = _not_modelled("npu_utils", _CARD)
current_tick = _not_modelled("current_tick", "it reads the clock of the vendor's simulator")
