"""pyasc's calls that set the vector mask outside a vector call."""

from typing import Any

from npucore.asc._dtypes import DataType
from npucore.asc._enums import MaskMode
from npucore.asc._vector.forms import integer, wrong_type
from npucore.machine.core import current_core

__all__ = ["reset_mask", "set_mask_count", "set_mask_norm", "set_vector_mask"]


def set_vector_mask(*args: Any, dtype: DataType, mode: MaskMode) -> None:
    """Set the mask for calls with `is_set_mask=False`, from `length` or `mask_high, mask_low`.

    `mode` says how to read `length`; set_mask_count and set_mask_norm switch the core's mode.
    """
    name = "set_vector_mask"
    if not isinstance(dtype, DataType):
        raise wrong_type(name, "dtype", "a DataType", dtype)
    if not isinstance(mode, MaskMode):
        raise wrong_type(name, "mode", "a MaskMode", mode)
    mask: int | tuple[int, int]
    if len(args) == 1:
        mask = integer(name, "length", args[0])
    elif len(args) == 2:
        mask = (integer(name, "mask_low", args[1]), integer(name, "mask_high", args[0]))
    else:
        raise TypeError(
            f"asc.{name} takes (length) or (mask_high, mask_low), then dtype= and mode="
        )
    core = current_core()
    core.ops[name](core, mask, mode is MaskMode.COUNTER, dtype.element.size)


def reset_mask() -> None:
    """Enable every lane."""
    core = current_core()
    core.ops["reset_mask"](core)


def set_mask_count() -> None:
    """From here on the mask is a number of elements, and repeat counts are ignored."""
    core = current_core()
    core.ops["set_mask_count"](core)


def set_mask_norm() -> None:
    """From here on the mask picks the lanes of each repeat. A kernel starts in this mode."""
    core = current_core()
    core.ops["set_mask_norm"](core)
