"""Selecting and asking about devices."""

from npucore.asc.lib.runtime import _streams
from npucore.asc.lib.runtime.support import DeviceInfoType, DeviceModuleType
from npucore.asc.runtime._naming import names_errors
from npucore.asc.runtime.config import Platform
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
    current_scope().say_once("Backend.NPU was asked for, but no card is in use: this is simulated")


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


@names_errors
def set_soc_version(soc_verison: Platform | str) -> None:  # pyasc's spelling
    """Switch SoC, unless it has been pinned."""
    name = soc_verison.value if isinstance(soc_verison, Platform) else soc_verison
    if not isinstance(name, str):
        raise UsageError(f"the SoC must be a config.Platform or a name, not {soc_verison!r}")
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


@names_errors
def check_device_handle(device_id: int) -> None:
    """Refuse what cannot be a device id."""
    if not isinstance(device_id, int) or device_id < 0:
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


@names_errors
def set_device(device_id: int) -> None:
    """Send later launches and allocations to this device."""
    current_scope().select_device(device_id)


@names_errors
def reset_device(device_id: int | None = None) -> None:
    """Free a device's memory and destroy its streams."""
    device = device_with_id(device_id)
    for allocation in device.memory.allocations():
        device.memory.free(allocation)
    _streams.destroy_streams(device)


@names_errors
def device_info(
    module_type: DeviceModuleType, info_type: DeviceInfoType, device_id: int | None = None
) -> int:
    """The number of AI cores or vector cores."""
    soc = device_with_id(device_id).soc
    if not isinstance(module_type, DeviceModuleType) or not isinstance(info_type, DeviceInfoType):
        raise UsageError("device_info takes a DeviceModuleType and a DeviceInfoType")
    answer = soc.device.get(_QUERIES.get((module_type, info_type), ""))
    if not answer:
        raise NotModelledError(f"{info_type.name} of {module_type.name} is unknown for {soc.name}")
    return int(answer)
