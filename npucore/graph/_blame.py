"""Finds the first node to blame for a wrong output, and what went wrong in it.

It is the first node whose rounding makes the output wrong even if every later node is exact. So an
overflow that does no harm is never blamed, and a value that underflows is, before the division
that shows it. The search is a bisection over the nodes in the order of the graph.
"""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx import NodeProto

from npucore.graph._engine import ConstantOutOfRange, NodeTrace, Program, RunError
from npucore.graph._engine.operators import ELEMENTWISE, POLES, standard_type
from npucore.graph._engine.rounding import FORMATS, HF32
from npucore.graph._pair import Case, Pair, SideBySide, errors_of
from npucore.graph._survey import Survey
from npucore.numerics.metrics import Difference, comparable, is_finite, tensors_in
from npucore.support.onnx_walks import all_graphs, names_read, subgraphs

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


@dataclass(frozen=True)
class Culprit:
    """`magnitude` is that of the value which overflowed, if it was no constant."""

    node: str
    outputs: Sequence[str]
    cause: Cause
    dtype: str
    constant: ConstantOutOfRange | None = None
    magnitude: float | None = None


def culprits(pair: Pair, survey: Survey) -> Iterator[Culprit]:
    """The first for each wrong output. Lost precision does not hide a worse cause after it."""
    search = _Search(pair, survey)
    limits = dict.fromkeys(pair.wrong_outputs(survey.errors), pair.tolerance)
    for _ in range(_SEARCHES):
        if not limits:
            return
        count = search.first_beyond(limits)
        culprit = search.diagnose(count, search.beyond(count, limits))
        overflowed = culprit.cause is Cause.OVERFLOW
        if overflowed and (earlier := search.accomplice(count, culprit.outputs)):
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
        """A count that puts an output beyond its limit, where the count before it does not."""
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
        found = partial(Culprit, node, outputs)
        if not self._doubles(count, outputs):
            return found(Cause.ACCUMULATION, dtype)
        if not self._range_matters(count, outputs):
            return found(Cause.LOST_PRECISION, dtype)
        constant, cause = self._constant_of(node), Cause.UNDERFLOW
        both = SideBySide(self._program(count), self._program(count - 1), self._case, [node])
        for ours, exact in both:
            if ours.overflows:
                first = ours.overflows[0]
                return found(Cause.OVERFLOW, first.dtype, constant, first.magnitude)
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
            return found(Cause.OVERFLOW, constant.dtype, constant)
        return found(cause, dtype)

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
        inputs = program.source.nodes[node].input
        taken = set(zip(inputs, program.plan[node].input_dtypes, strict=True))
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
    small = (sizes > 0) & (sizes < FORMATS[dtype].least_normal) & (got != exact)
    return bool((small & (got == 0)).any() or 10 * small.sum() > np.count_nonzero(sizes))


def origins(pair: Pair, case: Case, outputs: Iterable[str]) -> dict[str, list[str]]:
    """The nodes in which float32 itself makes an Inf or NaN, with the `outputs` that each reaches.

    A node that only passes on what an input holds is left out.
    """
    program, feeds = pair.reference, case.load()
    checked = program.graph.variables | program.graph._check_with_variables(feeds)
    # For each value that is not finite, the node to name. It is None for an input's.
    made_by: dict[str, str | None] = {n: None for n, v in checked.items() if not is_finite(v)}
    handed = {each.name for graph in all_graphs(program.source.model.graph) for each in graph.input}
    handed -= program.source.weights.keys()
    for step in program.trace(feeds, program.plan, case.replay):
        node = program.source.nodes[step.node]
        results = [result.name for graph in subgraphs(node) for result in graph.output]
        reads = [*results, *node.input, *sorted(names_read(node))]
        causes = [made_by[name] for name in reads if name in made_by]
        taken = zip(node.input, step.inputs, strict=True)
        # What a loop hands to its body is traced when the loop itself is shown.
        carried = any(name in handed and not is_finite(value) for name, value in taken)
        cause = next(filter(None, causes), None if causes or carried else step.node)
        if cause is None and not results and _makes_non_finite(node, step):
            cause = step.node
        for name, value in zip(node.output, step.outputs, strict=True):
            if not is_finite(value):
                made_by[name] = made_by.get(name) or cause
    found = defaultdict(list)
    for name in outputs:
        if node_name := made_by.get(name):
            found[node_name].append(name)
    return found


def _makes_non_finite(node: NodeProto, step: NodeTrace) -> bool:
    """Whether a node that takes an Inf or NaN also makes one of its own."""
    if standard_type(node) in POLES & ELEMENTWISE and not is_finite(step.outputs[0]):
        usable = reduce(np.logical_and, map(np.isfinite, step.inputs))
        if (usable & ~np.isfinite(step.outputs[0])).any():
            return True

    def has_nan(values: Iterable[object]) -> bool:
        return any(np.isnan(tensor).any() for tensor in tensors_in(list(values)))

    return has_nan(step.outputs) and not has_nan(step.inputs)
