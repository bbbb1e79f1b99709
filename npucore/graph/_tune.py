"""Searches for a small set of nodes whose float32 brings a model within a tolerance."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from npucore.contract.graph import CustomOp
from npucore.device import Device
from npucore.graph._engine import NodePlan, NodeTrace, Precision
from npucore.graph._engine.rounding import FORMATS
from npucore.graph._graph import Graph, Samples
from npucore.graph._lacks import review_types
from npucore.graph._lists import KeepList
from npucore.graph._messages import warn
from npucore.graph._model import Feeds
from npucore.graph._pair import (
    DEFAULT_TOLERANCE,
    Case,
    Pair,
    Progress,
    SideBySide,
    cases_of,
    errors_of,
)
from npucore.graph._structure import invented_names
from npucore.graph._survey import is_constant
from npucore.numerics.metrics import difference, largest_finite, worst
from npucore.support.errors import UsageError, did_you_mean

# A count and not a time, so that the same call always gives the same list.
PRUNING_TRIALS = 400
# Tells whether the model meets the tolerance with these nodes kept.
Test = Callable[[Sequence[str]], bool]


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
    feeds: Feeds | Samples,
    precision: Precision | None = None,
    *,
    tolerance: float = DEFAULT_TOLERANCE,
    seed: int = 0,
    nodes: Iterable[str] | None = None,
    device: Device | None = None,
    custom_ops: Iterable[CustomOp] = (),
    progress: Progress | None = None,
) -> TuneResult:
    """Find few nodes to keep in float32, so that no output's relative error exceeds `tolerance`.

    `nodes` limits the search to those names. The set is small, but not always the smallest.
    `seed` is for the model's random nodes.
    """
    cases = cases_of(graph, feeds, seed)
    pair = Pair.compiled(graph, precision, tolerance, device, custom_ops, progress)
    for lack in review_types(pair.program):
        warn(lack.message)
    candidates = _candidates(pair, nodes)
    pair.report("Comparing with float32", 0, 0)
    trials = _Trials(pair, cases)
    chosen = [] if trials.error([]) <= tolerance else _search(pair, candidates, trials)
    kept = set(chosen or ())
    added = tuple(name for name in candidates if name in kept)
    if invented := sorted(kept & invented_names(graph.model.graph)):
        warn(
            f"the model has no usable name for {len(invented)} of the nodes to keep, such as "
            f"{invented[0]}; ATC will not know npucore's names, so name the nodes and tune again"
        )
    return TuneResult(
        met=chosen is not None,
        keep=pair.keep_list(added),
        nodes=added,
        error=trials.least(candidates) if chosen is None else trials.error(added),
        error_before=trials.error([]),
        tolerance=tolerance,
        candidates=len(candidates),
        trials=len(trials.errors),
    )


class _Trials:
    """Runs the model with sets of nodes kept, each set once on each case."""

    def __init__(self, pair: Pair, cases: Sequence[Case]) -> None:
        self._pair, self.cases = pair, cases
        self.errors: dict[frozenset[str], dict[int, float]] = {}
        # The numbers of the cases. The one that failed last comes first, as it may fail again.
        self._order = list(range(len(cases)))
        self._exact = []
        for case in cases:
            with case.named():
                self._exact.append(pair.reference.run(case.load(), case.replay))

    @property
    def hardest(self) -> Case:
        return self.cases[self._order[0]]

    def passes(self, kept: Sequence[str]) -> bool:
        for number, error in self._measure(kept):
            if error > self._pair.tolerance:
                self._order.sort(key=lambda other: other != number)
                return False
        return True

    def error(self, kept: Sequence[str]) -> float:
        return max(error for _, error in self._measure(kept))

    def least(self, candidates: Sequence[str]) -> float:
        """The least error over all cases that any set had, that of all candidates included."""
        self.error(candidates)
        whole = (each.values() for each in self.errors.values() if len(each) == len(self.cases))
        return min(map(max, whole))

    def _measure(self, kept: Sequence[str]) -> Iterator[tuple[int, float]]:
        known, program = self.errors.setdefault(frozenset(kept), {}), None
        for number in self._order:
            if number not in known:
                program = program or self._pair.keeping(kept)
                errors = errors_of(program, self.cases[number], self._exact[number])
                known[number] = worst(errors.values()).relative
            yield number, known[number]


def _candidates(pair: Pair, allowed: Iterable[str] | None) -> list[str]:
    plan = pair.program.plan
    names = list(plan) if allowed is None else list(KeepList(allowed).names)
    for name in names:
        if name not in plan:
            raise UsageError(f"the graph has no node {name!r}{did_you_mean(name, plan)}")
    return pair.keepable(set(names))


def _search(pair: Pair, candidates: list[str], trials: _Trials) -> list[str] | None:
    """Few candidates that meet the tolerance, or None if even all of them fail."""
    # These stay even where the tolerance would let them go: other inputs may make it harmful.
    overflowing, masks = _out_of_range(pair, trials.cases, candidates)

    def passes(others: Sequence[str]) -> bool:
        return trials.passes([*overflowing, *others])

    def report(done: int, total: int) -> None:
        pair.report("Dropping nodes that need no float32", done, total)

    if passes([]):
        return overflowing
    others: list[str] | None = masks
    if not passes(masks):
        ranked = _by_added_error(pair, trials.hardest, overflowing + masks, candidates)
        pair.report("Adding nodes", 0, 0)
        others = grow(masks, ranked, passes)
    return None if others is None else overflowing + prune(others, passes, PRUNING_TRIALS, report)


def _out_of_range(
    pair: Pair, cases: Sequence[Case], candidates: list[str]
) -> tuple[list[str], list[str]]:
    """The candidates whose float32 values overflow, and those that only carry a large constant."""
    constants = pair.program.constants_out_of_range
    position = {name: at for at, name in enumerate(candidates, 1)}
    overflowing: set[str] = set()
    masks: set[str] = set()
    for done, case in enumerate(cases):
        for step in pair.reference.trace(case.load(), candidates, case.replay):
            for peak in _excesses(step, pair.program.plan[step.node]):
                (masks if is_constant(peak, constants) else overflowing).add(step.node)
            so_far = done * len(candidates) + position[step.node]
            pair.report("Measuring ranges", so_far, len(cases) * len(candidates))
    masks -= overflowing
    return [n for n in candidates if n in overflowing], [n for n in candidates if n in masks]


def _excesses(exact: NodeTrace, plan: NodePlan) -> Iterator[float]:
    """The peak of each of a node's float32 tensors that does not fit the type planned for it."""
    typed = zip(exact.inputs + exact.outputs, plan.input_dtypes + plan.output_dtypes, strict=True)
    for value, dtype in typed:
        if dtype in FORMATS and (peak := largest_finite([value])) >= FORMATS[dtype].overflow:
            yield peak


def _by_added_error(pair: Pair, case: Case, kept: list[str], candidates: list[str]) -> list[str]:
    """The other candidates, first those that add most to the error of their inputs."""
    added = dict.fromkeys(candidates, -math.inf)
    for name in kept:
        del added[name]
    position = {name: at for at, name in enumerate(added, 1)}
    for ours, exact in SideBySide(pair.keeping(kept), pair.reference, case, added):
        if (before := difference(ours.inputs, exact.inputs).relative) < math.inf:
            gain = difference(ours.outputs, exact.outputs).relative - before
            added[ours.node] = max(added[ours.node], gain)
        pair.report("Measuring errors", position[ours.node], len(added))
    return sorted(added, key=lambda name: -added[name])


def grow(start: Sequence[str], ranked: Sequence[str], passes: Test) -> list[str] | None:
    """`start` with a prefix of `ranked` that doubles until it passes, or None if none does."""
    size = 1
    while True:
        if passes(chosen := [*start, *ranked[:size]]):
            return chosen
        if size >= len(ranked):
            return None
        size *= 2


def prune(
    chosen: Sequence[str], passes: Test, trials: int, report: Callable[[int, int], object]
) -> list[str]:
    """What is left of `chosen`, which passes, after dropping all that can go, last first.

    The batch that is dropped doubles after a success and halves after a failure, so a long run of
    needless members costs few trials, and a needed one costs one. The result always passes, even
    if `trials` runs out. `report` hears how many members are settled, and of how many.
    """
    needed: list[str] = []
    undecided, batch = list(chosen), 1
    for _ in range(trials):
        if not undecided:
            break
        batch = min(batch, len(undecided))
        if passes(undecided[:-batch] + needed):
            del undecided[-batch:]
            batch *= 2
        elif batch > 1:
            batch //= 2
        else:
            needed.insert(0, undecided.pop())
        report(len(chosen) - len(undecided), len(chosen))
    return undecided + needed
