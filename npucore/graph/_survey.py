"""One run beside float32: the error of each node and of each output, and the overflows."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import GraphProto

from npucore.graph._engine import ConstantOutOfRange, NodeTrace, Overflow, Placement, RunResult
from npucore.graph._engine.rounding import FORMATS
from npucore.graph._pair import Case, Pair, SideBySide, output_errors
from npucore.graph._structure import inner_nodes
from npucore.numerics.dtypes import Array
from npucore.numerics.metrics import Difference, comparable, difference, is_finite, worst
from npucore.support.onnx_walks import subgraphs

# A value this near to a constant is taken to be that constant still, as a mask plus a score is.
_STILL_THE_CONSTANT = 0.01


@dataclass(frozen=True, kw_only=True)
class NodeError:
    """How far a node's worst output, and its worst input, are from float32's."""

    node: str
    op_type: str
    dtype: str | None
    error: Difference
    input_error: float


@dataclass(frozen=True, kw_only=True)
class Survey:
    """`non_finite` are the outputs that hold Inf or NaN in float32.

    `first_sign` is the first node that met an Inf or NaN on the chip.
    """

    case: Case
    errors: Mapping[str, Difference]
    overflows: Sequence[Overflow]
    non_finite: Sequence[str]
    first_sign: str | None
    failure: str | None = None

    @property
    def error(self) -> float:
        return worst(self.errors.values()).relative

    @property
    def is_lost(self) -> bool:
        """Whether nothing is left of some output."""
        return self.error >= 1


def survey(pair: Pair, case: Case, rows: dict[str, NodeError]) -> Survey:
    """Compare the two programs, and keep each node's worst row so far in `rows`.

    A loop is one row, since its nodes may run very often, unless it has an overflow to explain.
    """
    source = pair.program.source
    shown = set(_outside_loops(source.model.graph))
    first = _Pass(pair, case, rows)
    found = first.run(shown)
    inner = {node.name for name in first.suspects for node in inner_nodes(source.nodes[name])}
    return found if inner <= shown else _Pass(pair, case, rows).run(shown | inner)


def non_finite_outputs(result: RunResult) -> list[str]:
    return [name for name, value in result.outputs.items() if not is_finite(value)]


def _outside_loops(graph: GraphProto) -> Iterator[str]:
    for node in graph.node:
        yield node.name
        if node.op_type == "If":
            for branch in subgraphs(node):
                yield from _outside_loops(branch)


class _Pass:
    def __init__(self, pair: Pair, case: Case, rows: dict[str, NodeError]) -> None:
        self._pair, self._case, self._rows = pair, case, rows
        self._program = pair.program
        self._constants = pair.program.constants_out_of_range
        self._known: dict[tuple[str, str | None], Difference] = {}
        self._overflows: dict[str, Overflow] = {}
        # The nodes with subgraphs in which something went out of range.
        self.suspects: set[str] = set()

    def run(self, nodes: Collection[str]) -> Survey:
        pair, plans = self._pair, self._program.plan
        shown = [n for n in plans if n in nodes and plans[n].placement is not Placement.FOLDED]
        position = {name: done for done, name in enumerate(shown, 1)}
        both = SideBySide(pair.program, pair.reference, self._case, shown)
        for step in both:
            self._compare(*step)
            if self._case.name is None and not plans[step[0].node].nested:
                pair.report("Comparing with float32", position[step[0].node], len(shown))
            del step  # which would keep its values through the next node
        ours, exact = both.results
        return Survey(
            case=self._case,
            errors=output_errors(self._program.graph, ours, exact),
            overflows=list(self._overflows.values()),
            non_finite=non_finite_outputs(exact),
            first_sign=next(iter(ours.non_finite), None) if ours else None,
            failure=both.failure,
        )

    def _compare(self, ours: NodeTrace, exact: NodeTrace) -> None:
        plan, node = self._program.plan[ours.node], self._program.source.nodes[ours.node]
        if ours.iteration:
            self._known.clear()
        taken = self._differences(node.input, plan.input_dtypes, ours.inputs, exact.inputs)
        made = self._differences(node.output, plan.output_dtypes, ours.outputs, exact.outputs)
        if ours.node not in self._rows or made.relative > self._rows[ours.node].error.relative:
            self._rows[ours.node] = NodeError(
                node=ours.node,
                op_type=plan.op_type,
                dtype=plan.dtype_out or next(iter(plan.output_dtypes), None),
                error=made,
                input_error=taken.relative,
            )
        makes_non_finite = bool(made.non_finite) and is_finite(list(ours.inputs))
        saturated = ours.non_finite and self._program.saturates
        if not (ours.overflows or makes_non_finite or saturated):
            return
        if any(subgraphs(node)):
            self.suspects.add(ours.node)
        elif ours.node not in self._overflows and (found := self._fault(ours, exact)):
            self._overflows[ours.node] = found

    def _differences(
        self,
        names: Sequence[str],
        dtypes: Sequence[str | None],
        ours: Sequence[Any],
        exact: Sequence[Any],
    ) -> Difference:
        """The worst. A value is measured once in each type, however many nodes take it."""
        keys = list(zip(names, dtypes, strict=True))
        for key, got, want in zip(keys, ours, exact, strict=True):
            if key not in self._known:
                self._known[key] = difference(got, without_constants(got, want, self._constants))
        return worst(self._known[key] for key in keys)

    def _fault(self, ours: NodeTrace, exact: NodeTrace) -> Overflow | None:
        """The node's overflow, unless it only follows a mask, or an Inf that float32 has too."""
        plan = self._program.plan[ours.node]
        dtype = ours.overflows[0].dtype if ours.overflows else plan.dtype_out or "float32"
        excused = real = False
        for got, want in zip(ours.inputs + ours.outputs, exact.inputs + exact.outputs, strict=True):
            if comparable(got, want):
                finite = np.isfinite(without_constants(got, want, self._constants))
                at_limit = ~(np.abs(got) < FORMATS[dtype].largest)
                real |= bool((at_limit & finite).any())
                excused |= not finite.all() and bool(at_limit.any() or ours.non_finite)
        if excused and not real:
            return None
        if ours.overflows:
            return ours.overflows[0]
        return Overflow(node=ours.node, op_type=plan.op_type, dtype=dtype, magnitude=math.inf)


def is_constant(magnitudes: Array | float, constants: Iterable[ConstantOutOfRange]) -> Array:
    """Which of the magnitudes are those of a constant out of range."""
    found = np.zeros(np.shape(magnitudes), bool)
    for size in {abs(constant.value) for constant in constants}:
        found |= np.abs(magnitudes - size) <= _STILL_THE_CONSTANT * size
    return found


def without_constants(got: Any, exact: Any, constants: Sequence[ConstantOutOfRange]) -> Any:
    """`exact`, with NaN where it holds a constant out of range and `got` the nearest that it can.

    Those constants are reported apart. Left in, they would hide the error of every other element.
    """
    if not constants or not comparable(got, exact):
        return exact
    limit = min(FORMATS[constant.dtype].largest for constant in constants)
    if -limit <= exact.min(initial=0) and exact.max(initial=0) <= limit:
        return exact
    with np.errstate(all="ignore"):
        hidden = is_constant(np.abs(exact), constants)
        hidden &= got * np.sign(exact) >= limit * (1 - _STILL_THE_CONSTANT)
    return np.where(hidden, np.nan, exact)
