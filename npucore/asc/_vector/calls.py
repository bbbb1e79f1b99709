"""The shapes of pyasc's lane-by-lane calls. Each function here makes a call from its name."""

from collections.abc import Callable
from operator import index
from typing import Any

from npucore.asc._calls import named
from npucore.asc._scalars import to_element
from npucore.asc._vector.forms import (
    BinaryRepeatParams,
    UnaryRepeatParams,
    form_and_strides,
    require_tensors,
    wrong_type,
)
from npucore.contract.operands import Pointer
from npucore.isa.vector.lanewise import CountUnderMask
from npucore.machine.core import current_core
from npucore.numerics.dtypes import DType
from npucore.support.errors import UsageError

Call = Callable[..., None]


def unary(name: str, formula: str) -> Call:
    def call(dst: Pointer, src: Pointer, *args: Any, **kwargs: Any) -> None:
        if not (isinstance(dst, Pointer) and isinstance(src, Pointer)):
            require_tensors(name, dst=dst, src=src)
        core = current_core()
        if len(args) == 1 and not kwargs and isinstance(args[0], int):
            core.ops[name](core, dst, (src,), index(args[0]))
            return
        form, strides = form_and_strides(name, UnaryRepeatParams, args, kwargs, bare_count=True)
        core.ops[name](core, dst, (src,), form, strides)

    return _named(call, name, formula, UnaryRepeatParams)


def binary(name: str, formula: str) -> Call:
    def call(dst: Pointer, src0: Pointer, src1: Pointer, *args: Any, **kwargs: Any) -> None:
        if not (
            isinstance(dst, Pointer) and isinstance(src0, Pointer) and isinstance(src1, Pointer)
        ):
            require_tensors(name, dst=dst, src0=src0, src1=src1)
        core = current_core()
        if len(args) == 1 and not kwargs and isinstance(args[0], int):
            core.ops[name](core, dst, (src0, src1), index(args[0]))
            return
        # pyasc accepts is_set_mask with a count here, and drops it.
        form, strides = form_and_strides(name, BinaryRepeatParams, args, kwargs)
        core.ops[name](core, dst, (src0, src1), form, strides)

    return _named(call, name, formula, BinaryRepeatParams)


def with_scalar(name: str, formula: str, *, bare_count: bool = False) -> Call:
    def call(dst: Pointer, src: Pointer, scalar: Any, *args: Any, **kwargs: Any) -> None:
        if not (isinstance(dst, Pointer) and isinstance(src, Pointer)):
            require_tensors(name, dst=dst, src=src)
        core = current_core()
        value = element_scalar(name, scalar, src.element)
        if len(args) == 1 and not kwargs and isinstance(args[0], int):
            core.ops[name](core, dst, (src,), index(args[0]), (), value)
            return
        form, strides = form_and_strides(name, UnaryRepeatParams, args, kwargs, bare_count)
        if isinstance(form, int) and _keeps_mask(args, kwargs):
            core.ops[name](core, dst, (src,), CountUnderMask(form), strides, value)
        else:
            core.ops[name](core, dst, (src,), form, strides, value)

    return _named(call, name, formula, UnaryRepeatParams)


def element_scalar(name: str, scalar: Any, element: DType) -> Any:
    try:
        return to_element(scalar, element)
    except UsageError:
        raise wrong_type(name, "scalar", "a number", scalar) from None


def _keeps_mask(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether a count form says is_set_mask=False."""
    return kwargs.get("is_set_mask", args[1] if len(args) > 1 else True) is False


def _named(call: Call, name: str, formula: str, params: type) -> Call:
    summary = (
        f"In each lane, `{formula}`.\n\nAfter the operands give `count`, or `mask, repeat_times, "
        f"repeat_params, is_set_mask=True` with a {params.__name__}."
    )
    return named(name, summary)(call)
