"""Calls that change the element type."""

from typing import Any

from npucore.asc._enums import RoundMode
from npucore.asc._vector.calls import binary
from npucore.asc._vector.forms import (
    UnaryRepeatParams,
    form_and_strides,
    require_tensors,
    wrong_type,
)
from npucore.contract.findings import Kind
from npucore.contract.operands import Pointer
from npucore.machine.core import current_core
from npucore.numerics.rounding import Rounding

__all__ = ["add_relu_cast", "cast", "mul_cast", "sub_relu_cast"]

_ROUNDINGS = {RoundMode.CAST_NONE: None} | {RoundMode[f"CAST_{way.name}"]: way for way in Rounding}

add_relu_cast = binary("add_relu_cast", "dst = max(src0 + src1, 0)")
sub_relu_cast = binary("sub_relu_cast", "dst = max(src0 - src1, 0)")
_mul_cast = binary("mul_cast", "dst = src0 * src1")


def mul_cast(dst: Pointer, src0: Pointer, src1: Pointer, *args: Any, **kwargs: Any) -> None:
    """In each lane, `dst = src0 * src1`. The remaining arguments are those of `add`."""
    _mul_cast(dst, src0, src1, *args, **kwargs)
    if len(args) + len(kwargs) not in (1, 3):
        current_core().report(
            Kind.NOT_PORTABLE, "pyasc's mul_cast has no is_set_mask", "leave it out"
        )


def rounding_of(call: str, round_mode: RoundMode) -> Rounding | None:
    try:
        return _ROUNDINGS[round_mode]
    except (KeyError, TypeError):
        raise wrong_type(call, "round_mode", "a RoundMode", round_mode) from None


def cast(dst: Pointer, src: Pointer, round_mode: RoundMode, *args: Any, **kwargs: Any) -> None:
    """Convert each lane to the type of `dst`. The wider type decides how many lanes a repeat has.

    After `round_mode` give `count`, or `mask, repeat_times, repeat_params, is_set_mask=True` with
    a UnaryRepeatParams.
    """
    if not (isinstance(dst, Pointer) and isinstance(src, Pointer)):
        require_tensors("cast", dst=dst, src=src)
    rounding = rounding_of("cast", round_mode)
    form, strides = form_and_strides("cast", UnaryRepeatParams, args, kwargs, bare_count=True)
    core = current_core()
    core.ops["cast"](core, dst, src, rounding, form, strides)
