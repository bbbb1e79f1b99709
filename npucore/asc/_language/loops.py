"""What a kernel's `for` loop runs over."""

import builtins
from collections.abc import Iterator
from typing import Any

from npucore.asc._binder import bound
from npucore.asc._language.constants import ConstExpr
from npucore.asc._scalars import Int32, Scalar
from npucore.ascendc.kernel import Core, current_core, running_core
from npucore.contract.findings import Kind
from npucore.support.errors import UsageError

__all__ = ["range", "static_range"]


class _Bounds:
    def __init__(self, *bounds: Any) -> None:
        if not 1 <= len(bounds) <= 3:
            raise UsageError(f"{type(self).__name__} takes 1 to 3 arguments, not {len(bounds)}")
        full = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)
        self.start, self.stop, self.step = map(ConstExpr.unwrap, full[:3])


class range(_Bounds):  # noqa: N801
    """C's `for (int32_t i = start; i < stop; i += step)`, which cannot count down."""

    @bound.unwrapped
    def __iter__(self) -> Iterator[Int32]:
        start, stop, step = _bound(self.start), _bound(self.stop), _bound(self.step)
        if start >= stop:
            if step < 0 and start > stop and (core := running_core()):
                core.report(
                    Kind.NOT_PORTABLE,
                    f"this loop counts down from {start} to {stop}, but pyasc tests `i < stop`, "
                    "so it never runs; npucore does the same",
                    "count up and subtract the index, or use asc.static_range",
                )
            return iter(())
        if step <= 0:
            current_core().refuse(
                f"a loop from {start} with step {step} never reaches {stop}",
                "a run-time loop goes on while its index is below the stop",
            )
        return map(Int32, builtins.range(start, stop, step))


class static_range(_Bounds):  # noqa: N801
    """A loop that pyasc unrolls: its index is a Python `int`."""

    def __iter__(self) -> Iterator[int]:
        bounds = (self.start, self.stop, self.step)
        if any(isinstance(each, Scalar) for each in bounds):
            raise UsageError("static_range needs compile-time bounds; use range for run-time ones")
        try:
            turns = builtins.range(*bounds)
        except TypeError:
            raise TypeError(f"static_range takes integers, not {bounds}") from None
        except ValueError:
            raise UsageError("the step of a static_range cannot be 0") from None
        if (core := running_core()) and core.spec.sequential:
            return core.state(Unrolling).follow(turns)
        return iter(turns)


class Unrolling:
    """The indices of the `static_range` loops that a core is in, outermost first."""

    def __init__(self, core: Core) -> None:
        self.indices: list[int] = []

    def follow(self, turns: builtins.range) -> Iterator[int]:
        for turn in turns:
            self.indices.append(turn)
            try:
                yield turn
            finally:
                self.indices.pop()


def _bound(value: Any) -> int:
    if type(value) is int and Int32.lowest <= value <= Int32.highest:
        return value
    return int(value if type(value) is Int32 else Int32.of(value))
