"""The findings of scalar arithmetic. On the host there is no core, and so no finding."""

import sys
from types import FrameType

from npucore.asc._sites import site_of
from npucore.ascendc.kernel import current_core, report_conversion, running_core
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
    if (core := running_core()) and not core.launch.skips.misled(core):
        made = "NaN" if result != result else "Inf"
        core.watchers.scalar_overflowed(element, converts=False)
        core.report(
            Kind.OVERFLOW,
            f"the scalar {left:g} {symbol} {right:g} makes {made} in {element} from finite inputs",
            "test the divisor, give it a lower bound, or compute in a wider type"
            if symbol == "/"
            else "scale the operands, or compute in a wider type",
            locations=[core.locate(_operator_site())],
        )


def narrowed(value: float, kept: float, element: DType) -> None:
    if (core := running_core()) and not core.launch.skips.misled(core):
        report_conversion(core, _operator_site() or core.site, value, kept, element)


def divided_by_zero(dividend: int) -> int:
    """Only a cube core that has skipped a read of UB goes on, since it drops the result too."""
    if not (core := running_core()):
        raise ZeroDivisionError("integer division by zero") from None
    if core.launch.skips.misled(core):
        return 0
    core.fail(
        Kind.BAD_PARAMETER,
        f"the integer {dividend} is divided by 0, which has no defined result",
        "test the divisor in an `if` first; `and` and `or` always compute both sides",
        locations=[core.locate(_operator_site())],
    )


def _operator_site() -> Site | None:
    """The line of the running operator, if that stands in a kernel."""
    # A statement without a call does not update the core's line, so the stack is asked.
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__") in _OPERATORS:
        frame = frame.f_back
    return frame and site_of(frame, frame.f_lineno)
