"""The platform queries, with the vendor's numbers. Each takes a SoC, its name or its .ini file."""

from collections.abc import Iterable
from enum import Enum, IntEnum
from os import PathLike
from typing import TypedDict, TypeVar

from npucore.contract.hardware import Soc
from npucore.platform.catalog import find_backend, find_soc
from npucore.support.errors import UsageError, did_you_mean

SocLike = Soc | Enum | str | PathLike[str]
Key = TypeVar("Key", bound=IntEnum)


class DeviceInfo(IntEnum):
    AICORE_CNT = 0
    AICORE_UB_SIZE = 1
    CUBE_CORE_CNT = 2
    VECTOR_CORE_CNT = 3
    L2_SIZE = 4
    MEMORY_SIZE = 5
    CUBE_FREQ = 6
    VEC_FREQ = 7
    BT_SIZE = 8
    L0_A_SIZE = 9
    L0_B_SIZE = 10
    L0_C_SIZE = 11
    L1_SIZE = 12
    SOC_VERSION = 13
    AIC_VERSION = 14
    NPU_ARCH = 15
    MEMORY_TYPE = 16


class CoreType(IntEnum):
    AI_CORE = 0
    VECTOR_CORE = 1


class LocalMemory(IntEnum):
    L0_A = 0
    L0_B = 1
    L0_C = 2
    L1 = 3
    L2 = 4
    UB = 5
    HBM = 6


class NpuArch(IntEnum):
    DAV_1001 = 1001
    DAV_2002 = 2002
    DAV_2102 = 2102
    DAV_2201 = 2201
    DAV_3002 = 3002
    DAV_3003 = 3003
    DAV_3004 = 3004
    DAV_3102 = 3102
    DAV_3113 = 3113
    DAV_3505 = 3505
    DAV_3510 = 3510
    DAV_5102 = 5102
    DAV_5162 = 5162
    DAV_RESV = 0xFFFF


_SIZE_QUERIES = {
    LocalMemory.L0_A: DeviceInfo.L0_A_SIZE,
    LocalMemory.L0_B: DeviceInfo.L0_B_SIZE,
    LocalMemory.L0_C: DeviceInfo.L0_C_SIZE,
    LocalMemory.L1: DeviceInfo.L1_SIZE,
    LocalMemory.L2: DeviceInfo.L2_SIZE,
    LocalMemory.UB: DeviceInfo.AICORE_UB_SIZE,
    LocalMemory.HBM: DeviceInfo.MEMORY_SIZE,
}


class Answers(TypedDict):
    device: dict[str, str | None]
    instructions: dict[str, dict[str, str | None]]


def get_device_info(soc: SocLike, key: DeviceInfo | int | str) -> str:
    """The answer to a device query. One that the SoC has no value for is an error."""
    chip, name = find_soc(soc), _member(DeviceInfo, key, "device query").name
    if name not in chip.device:
        raise UsageError(f"{chip.name} has no value for {name}")
    return chip.device[name]


def get_instruction_info(soc: SocLike, core_type: CoreType | int | str, intrinsic: str) -> str:
    """The dtypes that the vendor lists for an intrinsic, joined by commas."""
    chip, core = find_soc(soc), _member(CoreType, core_type, "core type").name
    table = chip.instructions.get(core, {})
    name = _named(str(intrinsic), table)
    if name is None or not table[name]:
        nearest = did_you_mean(str(intrinsic), table.keys() - {name})
        raise UsageError(f"{chip.name} lists no {intrinsic!r} for {core}{nearest}")
    return table[name]


def get_local_memory_size(soc: SocLike, memory: LocalMemory | int | str) -> int:
    """A memory's size in bytes."""
    return int(get_device_info(soc, _SIZE_QUERIES[_member(LocalMemory, memory, "memory")]))


def get_npu_arch(soc: SocLike) -> NpuArch:
    """The SoC's architecture. Older .ini files give none, and then the backend's stands."""
    chip = find_soc(soc)
    number = chip.device.get("NPU_ARCH") or find_backend(chip.backend).info.npu_arch
    return _member(NpuArch, int(number), "NPU architecture")


def query(soc: SocLike, key: str | None = None) -> Answers:
    """Every answer, or those to one device query or intrinsic, with None for no value."""
    chip = find_soc(soc)
    device = {name: chip.device.get(name) for name in DeviceInfo.__members__}
    tables: dict[str, dict[str, str | None]] = {
        core.name: dict(chip.instructions.get(core.name, {})) for core in CoreType
    }
    if key is None:
        return {"device": device, "instructions": tables}
    known = [*device, *(name for table in tables.values() for name in table)]
    name = _named(key, known)
    if name is None:
        nearest = did_you_mean(key, [*known, *(name.removeprefix("Intrinsic_") for name in known)])
        raise UsageError(f"{chip.name} has no device query or intrinsic {key!r}{nearest}")
    if name in device:
        return {"device": {name: device[name]}, "instructions": {}}
    return {
        "device": {},
        "instructions": {core: {name: table.get(name)} for core, table in tables.items()},
    }


def _named(key: str, known: Iterable[str]) -> str | None:
    wanted = key.strip().casefold()
    spellings = (wanted, f"intrinsic_{wanted}")
    return next((name for name in known if name.casefold() in spellings), None)


def _member(keys: type[Key], key: int | str, what: str) -> Key:
    try:
        return keys[key.strip().upper()] if isinstance(key, str) else keys(key)
    except (KeyError, ValueError):
        nearest = did_you_mean(str(key), keys.__members__)
        raise UsageError(f"unknown {what} {key!r}{nearest}") from None
