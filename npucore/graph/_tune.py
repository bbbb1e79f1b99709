"""Searches for a small set of nodes whose float32 brings a model within a tolerance."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Real

from npucore.contract.errors import UsageError, did_you_mean
from npucore.contract.graph import CustomOp
from npucore.device import Device
from npucore.graph._blame import excesses, is_constant
from npucore.graph._compare import difference, worst
from npucore.graph._engine import NodePlan, Precision, Program
from npucore.graph._graph import Feeds, Graph
from npucore.graph._lists import KeepList
from npucore.graph._messages import warn
from npucore.graph._pair import Pair, Progress
from npucore.graph._search import grow, prune
from npucore.graph._structure import invented_names

DEFAULT_TOLERANCE = 0.01
# A count and not a time, so that the same call always gives the same list.
PRUNING_TRIALS = 400


@dataclass(frozen=True, kw_only=True)
class TuneResult:
    """What `tune` found. Each error is the relative error of the worst output.

    `keep` includes the list that the search began with, and `nodes` are its additions, out of
    `candidates`. If the tolerance is not `met`, there are none, and `error` is the least seen.
    """

    met: bool
    keep: KeepList
    nodes: tuple[str, ...]
    error: float
    error_before: float
    tolerance: float
    candidates: int
    trials: int


def tune(
    graph: Graph,
    feeds: Feeds,
    precision: Precision | None = None,
    *,
    tolerance: float = DEFAULT_TOLERANCE,
    nodes: Iterable[str] | None = None,
    device: Device | None = None,
    custom_ops: Iterable[CustomOp] = (),
    progress: Progress | None = None,
) -> TuneResult:
    """Find few nodes to keep in float32, so that no output's relative error exceeds `tolerance`.

    `nodes` limits the search to those names. The set is small, but not always the smallest.
    """
    require_tolerance(tolerance)
    pair = Pair(graph, feeds, precision, device, custom_ops, progress)
    trials = _Trials(pair, tolerance)
    candidates = _candidates(pair, nodes)
    pair.report("Comparing with float32", 0, 0)
    chosen = [] if trials.passes([]) else _search(pair, candidates, trials)
    kept = set(chosen or ())
    added = tuple(name for name in candidates if name in kept)
    if invented := sorted(kept & invented_names(graph.model.graph)):
        warn(
            f"the model has no usable name for {len(invented)} of the nodes to keep, such as "
            f"{invented[0]}; ATC will not know npucore's names, so name the nodes and tune again"
        )
    return TuneResult(
        met=chosen is not None,
        keep=pair.precision.keep | KeepList(added),
        nodes=added,
        error=min(trials.errors.values()) if chosen is None else trials.error(added),
        error_before=trials.error([]),
        tolerance=tolerance,
        candidates=len(candidates),
        trials=len(trials.errors),
    )


def require_tolerance(tolerance: object) -> None:
    if not isinstance(tolerance, Real) or not 0 <= float(tolerance) < math.inf:
        raise UsageError(f"the tolerance must be a finite number, 0 or more, not {tolerance!r}")


class _Trials:
    """Runs the model with sets of nodes kept, each set once."""

    def __init__(self, pair: Pair, tolerance: float) -> None:
        self.errors: dict[frozenset[str], float] = {}
        self._pair = pair
        self._tolerance = tolerance
        self._exact = pair.reference.run(pair.feeds).outputs
        pair.program.compile()  # so that a graph that cannot run is not taken for a bad trial

    def passes(self, kept: Sequence[str]) -> bool:
        return self.error(kept) <= self._tolerance

    def error(self, kept: Sequence[str]) -> float:
        if (key := frozenset(kept)) not in self.errors:
            self.errors[key] = self._measure(_keeping(self._pair, kept))
        return self.errors[key]

    def _measure(self, program: Program) -> float:
        try:
            outputs = program.run(self._pair.feeds).outputs
        except UsageError:
            # Float32 ran, so the rounding is to blame: a NaN that became an index, for one.
            return math.inf
        return worst(difference(outputs[name], each) for name, each in self._exact.items()).relative


def _keeping(pair: Pair, kept: Iterable[str]) -> Program:
    precision = replace(pair.precision, keep=pair.precision.keep | KeepList(kept))
    return pair.program.with_precision(precision)


def _candidates(pair: Pair, allowed: Iterable[str] | None) -> list[str]:
    """The nodes that keeping would change, in the order of the graph."""
    plan = pair.program.plan
    names = list(plan) if allowed is None else list(KeepList(allowed).names)
    for name in names:
        if name not in plan:
            raise UsageError(f"the graph has no node {name!r}{did_you_mean(name, plan)}")
    kept_plan, wanted = _keeping(pair, names).plan, set(names)
    return [
        name for name in plan if name in wanted and _types(kept_plan[name]) != _types(plan[name])
    ]


def _types(plan: NodePlan) -> tuple[str | None, ...]:
    return plan.dtype_in, plan.dtype_out


def _search(pair: Pair, candidates: list[str], trials: _Trials) -> list[str] | None:
    """Few candidates that meet the tolerance, or None if even all of them fail."""
    # These stay even where the tolerance would let them go, or `check` would still blame them.
    overflowing, masks = _out_of_range(pair, candidates)

    def passes(others: Sequence[str]) -> bool:
        return trials.passes([*overflowing, *others])

    def report(done: int, total: int) -> None:
        pair.report("Dropping nodes that need no float32", done, total)

    if passes([]):
        return overflowing
    others: list[str] | None = masks
    if not passes(masks):
        ranked = _by_added_error(pair, overflowing + masks, candidates)
        pair.report("Adding nodes", 0, 0)
        others = grow(masks, ranked, passes)
    return None if others is None else overflowing + prune(others, passes, PRUNING_TRIALS, report)


def _out_of_range(pair: Pair, candidates: list[str]) -> tuple[list[str], list[str]]:
    """The candidates whose float32 values overflow, and those that only carry a large constant."""
    constants = pair.program.constants_out_of_range
    overflowing, masks = [], []
    for done, step in enumerate(pair.reference.trace(pair.feeds, nodes=candidates), 1):
        peaks = [each.magnitude for each in excesses(step, pair.program.plan[step.node])]
        if not all(is_constant(peak, constants) for peak in peaks):
            overflowing.append(step.node)
        elif peaks:
            masks.append(step.node)
        pair.report("Measuring ranges", done, len(candidates))
    return overflowing, masks


def _by_added_error(pair: Pair, kept: list[str], candidates: list[str]) -> list[str]:
    """The other candidates, first those that add most to the error of their inputs."""
    added = dict.fromkeys(candidates, 0.0)
    program = _keeping(pair, kept)
    try:
        for ours, exact in pair.steps(program, "Measuring errors"):
            before = difference(ours.inputs, exact.inputs).relative
            if ours.node in added and before < math.inf:
                added[ours.node] = difference(ours.outputs, exact.outputs).relative - before
    except UsageError:
        pass  # The ranking only guides the search, and what came before the failure still does.
    for name in kept:
        del added[name]
    return sorted(added, key=lambda name: -added[name])
