"""Checks of the platform hooks."""

from npucore.contract.hardware import BackendInfo, Soc
from npucore.platform import CoreType, DeviceInfo, find_soc, get_npu_arch
from npucore.platform.ini import TEXT_VALUED
from npucore.plugins import registry
from npucore.support.errors import did_you_mean
from npucore.testing.conformance.answers import Inapplicable, Problems, ask, misfit


def identity(soc: Soc) -> Problems:
    info = registry().backends[soc.backend].info
    if problem := misfit(info, BackendInfo, "npucore_backend()") or misfit(soc, Soc, "Soc"):
        yield problem
        return
    find_soc(soc.name)  # refuses a name that is claimed twice
    if (version := soc.device.get("SOC_VERSION")) != soc.name:
        yield f"SOC_VERSION is {version!r}, which is not the SoC's name"
    if info.aic_versions and (version := soc.device.get("AIC_VERSION")) not in info.aic_versions:
        yield f"AIC_VERSION is {version!r}, which is not among the backend's aic_versions"
    if (arch := get_npu_arch(soc)) != info.npu_arch:
        yield f"NPU_ARCH is {arch.value}, but the backend's npu_arch is {info.npu_arch}"


def queries(soc: Soc) -> Problems:
    for key, value in soc.device.items():
        if key not in DeviceInfo.__members__:
            yield f"{key} is no device query{did_you_mean(key, DeviceInfo.__members__)}"
        elif key not in TEXT_VALUED and not value.isdecimal():
            yield f"{key} must be a whole number, not {value!r}"
    if "AICORE_CNT" not in soc.device:
        yield "AICORE_CNT has no value, and scripts choose their block count by it"
    for core_type, rows in soc.instructions.items():
        if core_type not in CoreType.__members__:
            yield f"{core_type} is no core type; use {' or '.join(CoreType.__members__)}"
        for name in rows:
            if not name.startswith("Intrinsic_"):
                yield f"the intrinsic {name} must be listed as Intrinsic_{name}"


def rates(soc: Soc) -> Problems:
    if (found := ask(soc, "npucore_rates")) is None:
        raise Inapplicable("the backend gives no rates")
    if (clock := soc.device.get("CUBE_FREQ")) and found.clock_mhz != int(clock):
        yield f"the rates have a clock of {found.clock_mhz} MHz, but CUBE_FREQ is {clock}"
    paths = ask(soc, "npucore_memory_map", required=True).paths
    for source, destination in sorted(found.paths.keys() - paths.keys()):
        yield f"there is a rate for {source}>{destination}, but no such path in the memory map"
    names = ask(soc, "npucore_instruction_set") or {}
    for name in sorted({key.partition(":")[0] for key in found.vector} - names.keys()):
        yield f"there is a rate for {name}, but no such instruction{did_you_mean(name, names)}"
