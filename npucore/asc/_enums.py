"""The enumerations of Ascend C."""

from npucore.ascendc.enums import *  # noqa: F403
from npucore.ascendc.enums import __all__ as __all__
