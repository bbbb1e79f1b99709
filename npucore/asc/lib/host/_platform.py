"""The SoC that a tiler works for."""

from npucore.asc.adv._typed import typed
from npucore.asc.runtime._naming import names_errors
from npucore.contract.hardware import Soc
from npucore.device import current_device
from npucore.machine.chip import Chip
from npucore.platform import find_soc
from npucore.plugins import registry


class PlatformAscendC:
    """A SoC's core count and buffer sizes. Get one from `get_ascendc_platform`."""

    def __init__(self, soc: Soc) -> None:
        if not isinstance(soc, Soc):
            raise TypeError("a PlatformAscendC comes from get_ascendc_platform()")
        self._cores = int(soc.device["AICORE_CNT"])
        self._sizes = Chip(soc, registry()).memory_map.sizes


class PlatformAscendCManager:
    @staticmethod
    @typed
    @names_errors
    def get_instance(soc_version: str | None = None) -> PlatformAscendC:
        """The named SoC, or else the one in use."""
        return PlatformAscendC(find_soc(soc_version) if soc_version else current_device().soc)


def get_ascendc_platform() -> PlatformAscendC:
    return PlatformAscendCManager.get_instance()
