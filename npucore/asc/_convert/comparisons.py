"""Comparing lanes, and selecting lanes by the resulting bits."""

from typing import Any

from npucore.asc._enums import CMPMODE, SelMode
from npucore.asc._overloads import overloaded
from npucore.asc._vector.calls import element_scalar
from npucore.asc._vector.forms import (
    BinaryRepeatParams,
    UnaryRepeatParams,
    form_and_strides,
    repeats,
    require_tensors,
    strides,
    wrong_type,
)
from npucore.contract.findings import Kind
from npucore.contract.operands import Pointer
from npucore.isa.convert.selection import Selection
from npucore.isa.vector.addressing import Form, Repeats
from npucore.machine.core import current_core

__all__ = ["compare", "compare_scalar", "get_cmp_mask", "select", "set_cmp_mask"]

Mask = int | list[int] | tuple[int, ...]
_SELECTIONS = {
    SelMode.VSEL_CMPMASK_SPR: Selection.REPEATED,
    SelMode.VSEL_TENSOR_SCALAR_MODE: Selection.SCALAR,
    SelMode.VSEL_TENSOR_TENSOR_MODE: Selection.TENSOR,
}


@overloaded
def compare(dst: Pointer, src0: Pointer, src1: Pointer, cmp_mode: CMPMODE, count: int) -> None:
    """Set one bit of `dst` for each lane, lowest bit first. Only whole repeats are compared.

    Instead of `count`, give `mask, repeat_times, repeat_params`; the hardware ignores that mask.
    Without `dst` and `repeat_times`, one masked repeat goes to the compare register.
    """
    _compare(dst, src0, src1, cmp_mode, int(count), None)


@compare.form
def _compare_repeats(
    dst: Pointer,
    src0: Pointer,
    src1: Pointer,
    cmp_mode: CMPMODE,
    mask: Mask,
    repeat_times: int,
    repeat_params: BinaryRepeatParams,
    is_set_mask: bool = True,
) -> None:
    form = repeats("compare", mask, repeat_times, is_set_mask)
    _compare(dst, src0, src1, cmp_mode, form, repeat_params)


@compare.form
def _compare_into_register(
    src0: Pointer,
    src1: Pointer,
    cmp_mode: CMPMODE,
    mask: Mask,
    repeat_params: BinaryRepeatParams,
    is_set_mask: bool = True,
) -> None:
    _compare(None, src0, src1, cmp_mode, repeats("compare", mask, 1, is_set_mask), repeat_params)


def _compare(
    dst: Pointer | None,
    src0: Pointer,
    src1: Pointer,
    mode: CMPMODE,
    form: Form,
    params: BinaryRepeatParams | None,
) -> None:
    steps = strides("compare", params, BinaryRepeatParams) if params else ()
    core = current_core()
    core.ops["compare"](core, dst, (src0, src1), mode.name.lower(), form, steps)


def compare_scalar(
    dst: Pointer, src0: Pointer, src1_scalar: float, cmp_mode: CMPMODE, *args: Any, **kwargs: Any
) -> None:
    """As `compare`, with one number on the right and a UnaryRepeatParams."""
    name = "compare_scalar"
    require_tensors(name, dst=dst, src0=src0)
    if not isinstance(cmp_mode, CMPMODE):
        raise wrong_type(name, "cmp_mode", "a CMPMODE", cmp_mode)
    scalar = element_scalar(name, src1_scalar, src0.element)
    form, steps = form_and_strides(name, UnaryRepeatParams, args, kwargs, bare_count=True)
    core = current_core()
    core.ops[name](core, dst, (src0,), cmp_mode.name.lower(), form, steps, scalar)


def get_cmp_mask(dst: Pointer) -> None:
    """Store the compare register's 16 bytes."""
    require_tensors("get_cmp_mask", dst=dst)
    core = current_core()
    core.ops["get_cmp_mask"](core, dst)


def set_cmp_mask(src: Pointer) -> None:
    """Load 16 bytes into the compare register."""
    require_tensors("set_cmp_mask", src=src)
    core = current_core()
    core.ops["set_cmp_mask"](core, src)


@overloaded
def select(
    dst: Pointer,
    sel_mask: Pointer,
    src0: Pointer,
    src1: Pointer | float,
    sel_mode: SelMode,
    count: int,
) -> None:
    """Take each lane from `src0` where its bit of `sel_mask` is set, and else from `src1`.

    Instead of `count`, give `mask, repeat_times, repeat_params`. The two forms with
    `repeat_times` and no mask take `sel_mask`, or a scalar `src1`, from the compare register.
    """
    _select(dst, sel_mask, src0, src1, sel_mode, int(count), None)


@select.form
def _select_masked(
    dst: Pointer,
    sel_mask: Pointer,
    src0: Pointer,
    src1: Pointer | float,
    sel_mode: SelMode,
    mask: Mask,
    repeat_times: int,
    repeat_params: BinaryRepeatParams,
    is_set_mask: bool = True,
) -> None:
    form = repeats("select", mask, repeat_times)
    if not is_set_mask:
        # A mask of 0 is the usual placeholder, and selects nothing.
        current_core().report(
            Kind.BAD_PARAMETER if form.mask in (0, (0, 0)) else Kind.NOT_PORTABLE,
            f"the library's select ignores is_set_mask=False, and sets the mask {mask}",
            "pass the real mask, or use a form of select that has no mask",
        )
    _select(dst, sel_mask, src0, src1, sel_mode, form, repeat_params)


@select.form
def _select_scalar_from_register(
    dst: Pointer,
    sel_mask: Pointer,
    src0: Pointer,
    repeat_times: int,
    repeat_params: BinaryRepeatParams,
) -> None:
    form = Repeats(None, int(repeat_times))
    _select(dst, sel_mask, src0, None, SelMode.VSEL_TENSOR_SCALAR_MODE, form, repeat_params)


@select.form
def _select_by_register(
    dst: Pointer,
    src0: Pointer,
    src1: Pointer,
    repeat_times: int,
    repeat_params: BinaryRepeatParams,
    sel_mode: SelMode,
) -> None:
    _select(dst, None, src0, src1, sel_mode, Repeats(None, int(repeat_times)), repeat_params)


def _select(
    dst: Pointer,
    selector: Pointer | None,
    src0: Pointer,
    src1: Pointer | float | None,
    mode: SelMode,
    form: Form,
    params: BinaryRepeatParams | None,
) -> None:
    if src1 is not None and not isinstance(src1, Pointer):
        src1 = element_scalar("select", src1, src0.element)
    steps = strides("select", params, BinaryRepeatParams) if params else ()
    core = current_core()
    core.ops["select"](core, dst, selector, src0, src1, _SELECTIONS[mode], form, steps)
