"""Choosing the SoC that kernels run on."""

import re
from enum import Enum
from typing import TYPE_CHECKING

from npucore.asc._binder import runtime_call
from npucore.asc._jit.options import KernelType
from npucore.device import current_device
from npucore.device.scopes import current_scope
from npucore.platform.catalog import platform_names
from npucore.support.errors import UsageError, did_you_mean

__all__ = ["Backend", "KernelType", "Platform", "set_platform"]

SIMULATED = "Backend.NPU was asked for, but no card is in use: this is simulated"


class Backend(Enum):
    """Where pyasc would run a kernel. Both are simulated here."""

    Model = "Model"
    NPU = "NPU"


if TYPE_CHECKING:

    class Platform(Enum):
        """pyasc's SoCs, then the others that are installed."""

        _value_: str

else:
    Platform = Enum(
        "Platform", {re.sub(r"\W", "_", name): name for name in platform_names()}, module=__name__
    )


@runtime_call.checked
def set_platform(
    backend: Backend | str,
    soc_version: Platform | str | None = None,
    device_id: int | None = None,
    check: bool | None = True,
) -> None:
    """Select the SoC and the device for later launches, unless the SoC has been pinned.

    With `check`, a device that cannot be set up is reported now and not at its first use.
    """
    on_card = _backend(backend) is Backend.NPU
    scope = current_scope()
    if soc_version is not None or not on_card:
        scope.select_soc(soc_version.value if isinstance(soc_version, Platform) else soc_version)
    if on_card:
        scope.say_once(SIMULATED)
    if device_id is not None:
        scope.select_device(device_id)
    if check:
        current_device()


def _backend(backend: Backend | str) -> Backend:
    try:
        return Backend(backend)
    except ValueError:
        nearest = did_you_mean(str(backend), Backend.__members__)
        raise UsageError(f"the backend must be Model or NPU, not {backend!r}{nearest}") from None
