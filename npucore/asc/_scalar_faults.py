"""The findings of scalar arithmetic. On the host there is no core, and so no finding."""

import sys
from types import FrameType

from npucore.asc._sites import site_of
from npucore.ascendc import scalars
from npucore.ascendc.kernel import current_core, running_core
from npucore.contract.findings import Kind, Site
from npucore.numerics.dtypes import DType

# Between a kernel's operator and the arithmetic lie only these.
_OPERATORS = frozenset({__name__, "npucore.asc._scalars", "npucore.asc._jit.support"})


def wrapped(exact: int, kept: int, element: DType) -> None:
    if site := _operator_site():
        core = current_core()
        core.report(
            Kind.NOT_PORTABLE,
            f"{exact} does not fit {element}, and wraps to {kept} here",
            "widen the left operand first, as in .cast(asc.int64)",
            locations=[core.locate(site)],
        )


def overflowed(left: float, symbol: str, right: float, result: float, element: DType) -> None:
    if core := running_core():
        scalars.report_overflow(core, _operator_site(), left, symbol, right, result, element)


def narrowed(value: float, kept: float, element: DType) -> None:
    if core := running_core():
        scalars.report_conversion(core, _operator_site(), value, kept, element)


def divided_by_zero(dividend: int) -> int:
    if core := running_core():
        return scalars.divide_by_zero(core, _operator_site(), dividend)
    raise ZeroDivisionError("integer division by zero") from None


def _operator_site() -> Site | None:
    """The line of the running operator, if that stands in a kernel."""
    # A statement without a call does not update the core's line, so the stack is asked.
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__") in _OPERATORS:
        frame = frame.f_back
    return frame and site_of(frame, frame.f_lineno)
