"""Selecting and asking about devices, and their streams."""

from npucore.asc import _streams
from npucore.asc._binder import runtime_call
from npucore.asc.lib.runtime.support import DeviceInfoType, DeviceModuleType, Stream
from npucore.asc.runtime.config import SIMULATED, Platform
from npucore.device.device import device_with_id
from npucore.device.scopes import DEVICE_COUNT, current_scope
from npucore.support.errors import NotModelledError, NpuError, UsageError

# The queries that the SoC's tables answer. The vendor's runtime counts AI cores for CUBE_NUM.
_QUERIES = {
    (DeviceModuleType.RT_MODULE_TYPE_AICORE, DeviceInfoType.INFO_TYPE_CORE_NUM): "AICORE_CNT",
    (DeviceModuleType.RT_MODULE_TYPE_AICORE, DeviceInfoType.INFO_TYPE_CUBE_NUM): "AICORE_CNT",
    (
        DeviceModuleType.RT_MODULE_TYPE_VECTOR_CORE,
        DeviceInfoType.INFO_TYPE_CORE_NUM,
    ): "VECTOR_CORE_CNT",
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
    for allocation in device.memory.allocations():
        device.memory.free(allocation)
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
