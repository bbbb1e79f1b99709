"""Finds SoCs, and answers the vendor's platform queries about them."""

from npucore.platform.catalog import find_soc, installed_socs
from npucore.platform.queries import (
    CoreType,
    DeviceInfo,
    LocalMemory,
    NpuArch,
    get_device_info,
    get_instruction_info,
    get_local_memory_size,
    get_npu_arch,
    query,
)

__all__ = [
    "CoreType",
    "DeviceInfo",
    "LocalMemory",
    "NpuArch",
    "find_soc",
    "get_device_info",
    "get_instruction_info",
    "get_local_memory_size",
    "get_npu_arch",
    "installed_socs",
    "query",
]
