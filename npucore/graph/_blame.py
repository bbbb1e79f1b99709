"""Finds the first node to blame for a wrong output, and what went wrong in it.

It is the first node whose rounding makes the output wrong even if every later node is exact. So an
overflow that does no harm is never blamed, and a value that underflows is, before the division
that shows it. The search is a bisection over the nodes in the order of the graph.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np

from npucore.graph._engine import ConstantOutOfRange, NodeTrace, Program, RunError
from npucore.graph._engine.rounding import FORMATS, HF32
from npucore.graph._pair import Pair, SideBySide, errors_of
from npucore.graph._survey import Survey
from npucore.numerics.metrics import Difference, comparable

# Each search costs about as many runs as the count of nodes has bits.
_SEARCHES = 4
# The first few overflows are tried before anything else.
_GUESSES = 3
# An output that ends this many times worse than the first culprit left it has another one too.
_MUCH_WORSE = 10
# An overflow that alone takes this share of the tolerance is not harmless.
_REAL_SHARE = 0.1


class Cause(Enum):
    OVERFLOW = auto()
    SATURATION = auto()
    CLIPPING = auto()
    UNDERFLOW = auto()
    LOST_PRECISION = auto()
    ACCUMULATION = auto()

    @property
    def is_rounding(self) -> bool:
        """Whether all values were within the type's range."""
        return self in (Cause.LOST_PRECISION, Cause.ACCUMULATION)


@dataclass(frozen=True, kw_only=True)
class Culprit:
    """`magnitude` is that of the value which overflowed, if it was no constant."""

    node: str
    cause: Cause
    dtype: str
    outputs: Sequence[str]
    magnitude: float | None = None
    constant: ConstantOutOfRange | None = None


def culprits(pair: Pair, survey: Survey) -> Iterator[Culprit]:
    """The first for each wrong output. Lost precision does not hide a worse cause after it."""
    search = _Search(pair, survey)
    limits = dict.fromkeys(pair.wrong_outputs(survey.errors), pair.tolerance)
    for _ in range(_SEARCHES):
        if not limits:
            return
        count = search.first_beyond(limits)
        culprit = search.diagnose(count, search.beyond(count, limits))
        if culprit.cause is Cause.OVERFLOW and (
            earlier := search.accomplice(count, culprit.outputs)
        ):
            culprit = search.diagnose(earlier, culprit.outputs)
        culprit = search.at_its_source(culprit)
        if not culprit.cause.is_rounding or pair.tolerance in map(limits.get, culprit.outputs):
            yield culprit
        for name in culprit.outputs:
            final, here = survey.errors[name].relative, search.errors(count)[name].relative
            if culprit.cause.is_rounding and final > _MUCH_WORSE * here:
                limits[name] = min(final / 2, sys.float_info.max)
            else:
                del limits[name]


class _Search:
    """Runs in which a `count` of the first nodes have the chip's arithmetic."""

    def __init__(self, pair: Pair, survey: Survey) -> None:
        self._pair, self._survey, self._case = pair, survey, survey.case
        self._nodes = list(pair.program.plan)
        self._suspects = [self._nodes.index(each.node) + 1 for each in survey.overflows[:_GUESSES]]
        self._exact = pair.reference.run(self._case.load(), self._case.replay)
        self._errors = {
            0: dict.fromkeys(survey.errors, Difference()),
            len(self._nodes): dict(survey.errors),
        }

    def _program(self, count: int) -> Program:
        return self._pair.program.with_exact(set(self._nodes[count:]))

    def errors(self, count: int) -> Mapping[str, Difference]:
        if count not in self._errors:
            self._errors[count] = errors_of(self._program(count), self._case, self._exact)
        return self._errors[count]

    def beyond(self, count: int, limits: Mapping[str, float]) -> list[str]:
        return [name for name, limit in limits.items() if self.errors(count)[name].relative > limit]

    def first_beyond(self, limits: Mapping[str, float]) -> int:
        """A count that puts an output beyond its limit, where one less does not."""
        guesses = (count for suspect in self._suspects for count in (suspect, suspect - 1))
        low, high = 0, len(self._nodes)
        total = high.bit_length()
        while high - low > 1:
            self._pair.report("Finding the node to blame", total - (high - low).bit_length(), total)
            count = next((each for each in guesses if low < each < high), (low + high) // 2)
            low, high = (low, count) if self.beyond(count, limits) else (count, high)
        return high

    def accomplice(self, count: int, outputs: Sequence[str]) -> int | None:
        """The count that ends with an earlier overflow which took a real share of the tolerance."""
        share = dict.fromkeys(outputs, _REAL_SHARE * self._pair.tolerance)
        earlier = (suspect for suspect in self._suspects if suspect < count)
        return next((at for at in earlier if self._doubles(at, self.beyond(at, share))), None)

    def at_its_source(self, culprit: Culprit) -> Culprit:
        """In a loop, the first node to take a large value may have it from a later one."""
        overflows, plans = self._survey.overflows, self._pair.program.plan
        if culprit.magnitude is None or culprit.node in {each.node for each in overflows}:
            return culprit
        later = set(self._nodes[self._nodes.index(culprit.node) :])
        for each in overflows if plans[culprit.node].nested else ():
            if each.node in later and plans[each.node].nested:
                return replace(culprit, node=each.node, dtype=each.dtype, constant=None)
        return culprit

    def _doubles(self, count: int, outputs: Sequence[str]) -> bool:
        """Whether the last of the `count` nodes adds most of some output's error."""
        return any(
            self.errors(count)[name].relative >= 2 * self.errors(count - 1)[name].relative
            for name in outputs
        )

    def diagnose(self, count: int, outputs: Sequence[str]) -> Culprit:
        """What the last of the `count` nodes does otherwise than in float32."""
        node = self._nodes[count - 1]
        plan = self._pair.program.plan[node]
        dtype = HF32 if plan.hf32 else plan.dtype_in or plan.dtype_out or "float32"
        if plan.dtype_out in ("float16", "bfloat16"):
            dtype = plan.dtype_out

        def found(cause: Cause, dtype: str = dtype, **more: Any) -> Culprit:
            return Culprit(node=node, cause=cause, dtype=dtype, outputs=outputs, **more)

        if not self._doubles(count, outputs):
            return found(Cause.ACCUMULATION)
        if not self._range_matters(count, outputs):
            return found(Cause.LOST_PRECISION)
        constant, cause = self._constant_of(node), Cause.UNDERFLOW
        both = SideBySide(self._program(count), self._program(count - 1), self._case, [node])
        for ours, exact in both:
            if ours.overflows:
                first = ours.overflows[0]
                return found(
                    Cause.OVERFLOW, first.dtype, magnitude=first.magnitude, constant=constant
                )
            if any(_underflows(*pair, dtype) for pair in _tensors(ours, exact)):
                cause = Cause.UNDERFLOW
                break
            if ours.non_finite and self._pair.program.saturates:
                cause = Cause.SATURATION
            elif _clips_infinity(ours, exact):
                cause = Cause.CLIPPING
            if not ours.iteration:
                break
        if constant:
            return found(Cause.OVERFLOW, constant.dtype, constant=constant)
        return found(cause)

    def _range_matters(self, count: int, outputs: Sequence[str]) -> bool:
        """Whether the range of the last node's types, and not their digits, does the harm."""
        node, program = self._nodes[count - 1], self._pair.program
        if "float32" in program.plan[node].inner.values():
            return True  # its steps go beyond that range too
        unbounded = program.with_exact(set(self._nodes[count:]), unbounded=node)
        try:
            in_range = unbounded.run(self._case.load(), self._case.replay)
        except RunError:
            return False
        moved, errors = errors_of(self._program(count), self._case, in_range), self.errors(count)
        return any(2 * moved[name].largest >= errors[name].largest for name in outputs)

    def _constant_of(self, node: str) -> ConstantOutOfRange | None:
        program = self._pair.program
        taken = set(
            zip(program.source.nodes[node].input, program.plan[node].input_dtypes, strict=True)
        )
        for constant in program.constants_out_of_range:
            if constant.node == node or (constant.name, constant.dtype) in taken:
                return constant
        return None


def _tensors(ours: NodeTrace, exact: NodeTrace) -> Iterator[tuple[Any, Any]]:
    pairs = zip(ours.inputs + ours.outputs, exact.inputs + exact.outputs, strict=True)
    return (pair for pair in pairs if comparable(*pair))


def _clips_infinity(ours: NodeTrace, exact: NodeTrace) -> bool:
    """Whether it takes a number for an Inf, as it does for a constant that is clipped."""
    pairs = zip(ours.inputs, exact.inputs, strict=True)
    return any((np.isfinite(a) & np.isinf(b)).any() for a, b in pairs if comparable(a, b))


def _underflows(got: Any, exact: Any, dtype: str) -> bool:
    """A large tensor always has a few subnormal elements. They count if one became 0."""
    sizes = np.abs(exact)
    small = (sizes > 0) & (sizes < least_normal(dtype)) & (got != exact)
    return bool((small & (got == 0)).any() or 10 * small.sum() > np.count_nonzero(sizes))


def least_normal(dtype: str) -> float:
    """Below this magnitude, the type has fewer and fewer digits."""
    return 2.0 ** (1 - FORMATS[dtype].exponent)
