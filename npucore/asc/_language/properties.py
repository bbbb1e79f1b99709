"""Constants of the Ascend C library, which pyasc reads as run-time values."""

from dataclasses import dataclass
from typing import Any, NoReturn

from npucore.asc._binder import bound
from npucore.asc._dtypes import DataType, int16, int32
from npucore.asc._scalars import number
from npucore.ascendc.kernel import current_core
from npucore.contract.hardware import BLOCK_BYTES, Space
from npucore.support.errors import NotModelledError, UsageError

__all__ = [
    "DEFAULT_C0_SIZE",
    "ONE_BLK_SIZE",
    "TOTAL_L0C_SIZE",
    "TOTAL_L1_SIZE",
    "inline",
    "property",
]

# Where cube cores have no UB, the library keeps the end of L1 for messages to the vector cores.
_MESSAGE_BYTES = 128


@dataclass(frozen=True)
class Property:
    name: str
    dtype: DataType


DEFAULT_C0_SIZE = Property("::AscendC::DEFAULT_C0_SIZE", int32)
ONE_BLK_SIZE = Property("::AscendC::ONE_BLK_SIZE", int16)
TOTAL_L1_SIZE = Property("::AscendC::TOTAL_L1_SIZE", int32)
TOTAL_L0C_SIZE = Property("::AscendC::TOTAL_L0C_SIZE", int32)


@bound.unwrapped
def property(prop: Property) -> Any:
    """The value of a library constant on the current SoC."""
    launch = current_core().launch
    sizes = launch.memory_map.sizes
    split = any(Space.UB not in kind.spaces for kind in launch.rules.kinds)
    values = {
        DEFAULT_C0_SIZE: BLOCK_BYTES,
        ONE_BLK_SIZE: BLOCK_BYTES,
        TOTAL_L1_SIZE: sizes.get(Space.L1, 0) - _MESSAGE_BYTES * split,
        TOTAL_L0C_SIZE: sizes.get(Space.L0C, 0),
    }
    if not isinstance(prop, Property):
        raise UsageError(f"property takes a constant such as asc.TOTAL_L1_SIZE, not {prop!r}")
    if prop not in values:
        raise NotModelledError(f"npucore does not know the value of {prop.name}")
    return number(values[prop], prop.dtype)


@bound.unwrapped
def inline(code: str, args: Any = None, before_function: bool = False) -> NoReturn:
    """pyasc pastes C++ into the kernel here."""
    raise NotModelledError("asc.inline pastes C++ into the kernel, which npucore cannot run")
