"""One graph compiled twice, with a chip's arithmetic and in float32, and the inputs of both."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

from npucore.contract.graph import CustomOp
from npucore.device import Device, current_device
from npucore.graph._engine import NodeTrace, Precision, Program, Replay, RunError, RunResult
from npucore.graph._graph import Graph, Samples
from npucore.graph._lacks import warn_of_lacked_kernels
from npucore.graph._lists import KeepList
from npucore.graph._messages import some_names, warn
from npucore.graph._model import Feeds, Model
from npucore.graph._structure import AMOUNT
from npucore.numerics.metrics import INCOMPARABLE, Difference, difference
from npucore.support.errors import UsageError

DEFAULT_TOLERANCE = 0.01
HANDED = "the input of the custom op "
# Hears the name of a stage, its steps done, and their total, or 0 if that is unknown.
Progress = Callable[[str, int, int], object]


@dataclass(frozen=True)
class Case:
    """One set of inputs. It has a `name` if it is a sample, and then it loads at each use."""

    load: Callable[[], Any]
    replay: Replay
    name: str | None = None

    @contextmanager
    def named(self) -> Iterator[None]:
        """Say in an error which sample it is about."""
        try:
            yield
        except UsageError as error:
            if self.name is None or self.name in str(error):
                raise
            raise type(error)(f"sample {self.name}: {error}", error.status) from None


class Pair:
    def __init__(
        self, program: Program, tolerance: float, progress: Progress | None = None
    ) -> None:
        self.program, self.tolerance = program, tolerance
        self.reference = program.with_precision(None)
        self.report: Progress = progress or (lambda stage, done, total: None)

    @classmethod
    def compiled(
        cls,
        graph: Graph,
        precision: Precision | None,
        tolerance: float,
        device: Device | None,
        custom_ops: Iterable[CustomOp],
        progress: Progress | None,
    ) -> Self:
        """From a user's arguments."""
        require_tolerance(tolerance)
        if not isinstance(precision, Precision | None):
            raise UsageError(f"give a Precision, such as Precision('fp16'), not {precision!r}")
        if not isinstance(device, Device | None):
            raise UsageError(f"give a Device, such as Device('Ascend910B1'), not {device!r}")
        if progress:
            progress("Compiling", 0, 0)
        device = device or current_device()
        program = Program(graph, device, precision or Precision(), custom_ops=custom_ops)
        if unmatched := program.unmatched:
            warn(f"no node matches {some_names(unmatched)}")
        warn_of_lacked_kernels(program)
        return cls(program, float(tolerance), progress)

    def keep_list(self, nodes: Iterable[str]) -> KeepList:
        """The program's own list, and these nodes."""
        return (self.program.precision or Precision()).keep | KeepList(nodes)

    def keeping(self, nodes: Iterable[str]) -> Program:
        """The program with these nodes on its keep-dtype list too."""
        precision = replace(self.program.precision or Precision(), keep=self.keep_list(nodes))
        return self.program.with_precision(precision)

    def keepable(self, nodes: Collection[str]) -> list[str]:
        """Those of the nodes whose types keeping would change, in the order of the graph."""
        kept = self.keeping(nodes).plan
        return [
            name
            for name, plan in self.program.plan.items()
            if name in nodes
            and (plan.dtype_in, plan.dtype_out) != (kept[name].dtype_in, kept[name].dtype_out)
        ]

    def wrong_outputs(self, errors: Mapping[str, Difference]) -> list[str]:
        """The outputs that miss the tolerance."""
        return [name for name, error in errors.items() if error.relative > self.tolerance]


class SideBySide:
    """Traces two programs, and pairs the values of the nodes that ran in both.

    After that it has their results. If only `ours` failed, there is a `failure` in place of its.
    """

    def __init__(self, ours: Program, theirs: Program, case: Case, nodes: Collection[str]) -> None:
        feeds = case.load()
        self._ours = ours.trace(feeds, nodes, case.replay)
        self._theirs = theirs.trace(feeds, nodes, case.replay)
        self.failure: str | None = None

    def __iter__(self) -> Iterator[tuple[NodeTrace, NodeTrace]]:
        ahead: list[NodeTrace] = []
        for theirs in self._theirs:
            while not ahead or ahead[0].order < theirs.order:
                ahead.clear()
                if not self._advance(ahead):
                    break
            if ahead and ahead[0].order == theirs.order:
                yield ahead.pop(), theirs
            del theirs  # which would keep its values through the next node
        while self._advance([]):
            pass

    def _advance(self, ahead: list[NodeTrace]) -> bool:
        try:
            ahead.append(next(self._ours))
        except RunError as error:
            self.failure = str(error)
        except StopIteration:
            pass
        return bool(ahead)

    @property
    def results(self) -> tuple[RunResult | None, RunResult]:
        return None if self.failure else self._ours.result, self._theirs.result


def cases_of(graph: Graph, feeds: Feeds | Samples, seed: int) -> Sequence[Case]:
    """From a user's arguments. Sample number N draws the noise of a session's step N."""
    if not isinstance(graph, Graph):
        raise UsageError(f"give a Graph, such as Graph.load(path), not {type(graph).__name__}")
    if not isinstance(seed, Integral) or seed < 0:
        raise UsageError(f"the seed must be a whole number, 0 or more, not {seed!r}")
    if not isinstance(feeds, Samples):
        checked = graph._check_with_variables(feeds)
        return [Case(lambda: checked, Replay(seed=seed))]
    return [
        Case(partial(feeds.__getitem__, name), Replay(seed=seed, step=step), name or None)
        for step, name in enumerate(feeds)
    ]


def judged(result: RunResult) -> dict[str, Any]:
    """The outputs. A replayed custom op hides what is wrong with its inputs, so they count too."""
    handed = {f"{HANDED}{node}": values for node, values in result.custom_inputs.items()}
    return result.outputs | handed


def output_errors(graph: Model, ours: RunResult | None, exact: RunResult) -> dict[str, Difference]:
    """The error of each output. With no result, the run failed."""
    if ours is None:
        return dict.fromkeys(judged(exact), INCOMPARABLE)
    got = judged(ours)
    errors = {name: difference(got[name], value) for name, value in judged(exact).items()}
    for name in (value.name for value in graph.model.graph.output if value.doc_string == AMOUNT):
        # The least rounding moves many such elements by 1.
        as_floats = difference(got[name].astype(float), exact.outputs[name].astype(float))
        errors[name] = min(errors[name], as_floats, key=lambda each: each.relative)
    return errors


def errors_of(program: Program, case: Case, exact: RunResult) -> dict[str, Difference]:
    """Run the program, and give the error of each output."""
    try:
        return output_errors(program.graph, program.run(case.load(), case.replay), exact)
    except RunError:
        # Float32 ran, so the rounding is to blame: a NaN that became an index, for one.
        return output_errors(program.graph, None, exact)


def require_tolerance(tolerance: object) -> None:
    if not isinstance(tolerance, Real) or not 0 <= float(tolerance) < math.inf:
        raise UsageError(f"the tolerance must be a finite number, 0 or more, not {tolerance!r}")
