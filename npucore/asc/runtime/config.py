"""Choosing the SoC that kernels run on."""

import re
from enum import Enum
from typing import TYPE_CHECKING

from npucore.asc.runtime._naming import names_errors
from npucore.device import current_device
from npucore.device.scopes import current_scope
from npucore.platform.catalog import platform_names
from npucore.support.errors import UsageError, did_you_mean

__all__ = ["Backend", "KernelType", "Platform", "set_platform"]


class Backend(Enum):
    """Where pyasc would run a kernel. Both are simulated here."""

    Model = "Model"
    NPU = "NPU"


class KernelType(Enum):
    """Which cores a block of a launch takes."""

    AIV_ONLY = 0
    AIC_ONLY = 1
    MIX_AIV_HARD_SYNC = 2
    MIX_AIC_HARD_SYNC = 3
    MIX_AIV_1_0 = 4
    MIX_AIC_1_0 = 5
    MIX_AIC_1_1 = 6
    MIX_AIC_1_2 = 7


if TYPE_CHECKING:

    class Platform(Enum):
        """pyasc's SoCs, then the others that are installed."""

        _value_: str

else:
    Platform = Enum(
        "Platform", {re.sub(r"\W", "_", name): name for name in platform_names()}, module=__name__
    )


@names_errors
def set_platform(
    backend: Backend | str,
    soc_version: Platform | str | None = None,
    device_id: int | None = None,
    check: bool = True,
) -> None:
    """Select the SoC and the device for later launches, unless the SoC has been pinned.

    With `check`, a device that cannot be set up is reported now and not at its first use.
    """
    # asc.lib.runtime needs Platform, so it cannot be imported before this module is.
    from npucore.asc.lib import runtime

    if not isinstance(check, int | None):
        raise UsageError(f"check must be True or False, not {type(check).__name__}")
    on_card = _backend(backend) is Backend.NPU
    scope = current_scope()
    if soc_version is not None:
        runtime.set_soc_version(soc_version)
    elif not on_card:
        scope.select_soc(None)
    if on_card:
        runtime.use_npu()
    else:
        runtime.use_model()
    if device_id is not None:
        runtime.set_device(device_id)
    if check:
        current_device()


def _backend(backend: Backend | str) -> Backend:
    try:
        return Backend(backend)
    except ValueError:
        nearest = did_you_mean(str(backend), Backend.__members__)
        raise UsageError(f"the backend must be Model or NPU, not {backend!r}{nearest}") from None
