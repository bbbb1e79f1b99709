"""What decides whether a kernel's loop goes on, and so whether it may be polling."""

import ast
import sys
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum
from functools import cached_property
from types import CodeType, FrameType
from typing import Any, Self, cast

from npucore.asc._polling.progress import Progress, is_remainder
from npucore.asc._polling.slicing import (
    COPY,
    FLUSH,
    LOAD,
    Slice,
    Step,
    Steps,
    may_call,
    overlap,
    with_helpers,
)
from npucore.asc._source import assigned, mentioned
from npucore.contract.loops import Steering
from npucore.support.errors import UsageError

_SHORT_PERIOD = 4096
# What an `if` may be made of, for its test to be safe to evaluate ahead of its turn.
_PLAIN = (ast.Name, ast.Constant, ast.Compare, ast.BoolOp, ast.UnaryOp)


class LoopTest:
    """One loop. `fixed` has the outcome of each `if` in it that is the same in every turn."""

    def __init__(
        self, loop: Step, fixed: Mapping[Step, bool] = {}, general: Self | None = None
    ) -> None:
        self.source = loop.source
        # The same loop with nothing fixed.
        self.general = general or self
        self._loop = loop
        self._fixed = fixed
        self._is_while = isinstance(loop.node, ast.While)
        self._variants: dict[tuple[bool | None, ...], Self] = {}
        dead = {
            node
            for step, taken in fixed.items()
            for statement in getattr(step.node, "orelse" if taken else "body")
            for node in ast.walk(statement)
        }
        self._steps = [step for step in loop.source.state(Steps).all if step.node not in dead]
        turn = {node for each in cast("ast.While", loop.node).body for node in ast.walk(each)}
        self._body = [step for step in self._steps if step.node in turn]

    def variant(self, frame: FrameType) -> Self:
        """The loop as this frame is about to run it, without the branches that it never takes."""
        if not self._switches:
            return self
        variables = frame.f_globals | frame.f_locals
        key = tuple(_outcome(*switch, variables) for switch in self._switches.values())
        if key not in self._variants:
            outcomes = zip(self._switches, key, strict=True)
            fixed = {step: taken for step, taken in outcomes if taken is not None}
            self._variants[key] = type(self)(self._loop, fixed, self)
        return self._variants[key]

    def begin(self) -> tuple[Steering | None, Self | None]:
        """Called by the loop's frame: what steers this run of it, and its test if it may poll."""
        test = self.variant(sys._getframe(1))
        return test.steering(), test if test.may_poll else None

    def steering(self) -> Steering | None:
        """A `for` loop is sure to end, so it needs none."""
        return None

    @cached_property
    def is_watched(self) -> bool:
        """Whether it may poll as it stands, or in some variant."""
        return self.may_poll or (self._may_load and bool(self._switches) and self.loads)

    @cached_property
    def slice(self) -> Slice:
        """The part of the loop that its test depends on."""
        seeds = [step for step in self._body if step.leaves(self._loop)]
        if self._is_while:
            return Slice(self.source, [self._loop, *self._body]).grow([self._loop, *seeds])
        # A `for` loop tries again for as long as an `if` lets it.
        seeds += [step for step in self._body if self._guards_own_read(step)]
        return Slice(self.source, self._body).grow(seeds)

    @cached_property
    def prelude(self) -> Slice:
        """What gives the loop's own variables their first values."""
        before = [step for step in self._before if step not in self._loop.guards]
        places = self.slice.defined() - self.progress.counters
        return Slice(self.source, before).grow(filter(self._is_first_try, self._before), places)

    @cached_property
    def may_poll(self) -> bool:
        """It does poll if it loads a value, perhaps through a helper that is not known yet."""
        if not self._is_while and (not self._may_load or not self.loads or self.scans):
            return False
        # Nothing is ordered by a wait that can give up unnoticed.
        return not self._gives_up or self.progress.has_optional_limit or self._is_checked()

    @cached_property
    def loads(self) -> bool:
        return any(LOAD in step.names or step.calls_unknown for step in self.slice.all_steps())

    @cached_property
    def primed(self) -> bool:
        return COPY not in self._loop.names and (self.copies or bool(self.prelude.steps))

    @cached_property
    def scans(self) -> bool:
        return self.progress.moves_on or self.counts_up

    @cached_property
    def counts_up(self) -> bool:
        return not self.progress.moves_on and self.progress.reads_its_bound

    @cached_property
    def flushes(self) -> bool:
        return may_call([self._loop, *self._body], FLUSH)

    @cached_property
    def copies(self) -> bool:
        return may_call(self.slice.steps, COPY)

    @cached_property
    def hurried(self) -> bool:
        return self._gives_up or any(map(_awaits_one_value, self.slice.all_steps()))

    @cached_property
    def branches(self) -> bool:
        outer = (*self._loop.guards, *self._fixed)
        return any(
            isinstance(guard.node, ast.If) and guard not in outer and not _comes_often(guard)
            for step in with_helpers(self._body)
            if step.calls and step.names != {"printf"}
            for guard in step.guards
        )

    @cached_property
    def _may_load(self) -> bool:
        """A quick test, which spares an ordinary `for` loop its slice."""
        decides = self._is_while or any(isinstance(step.node, ast.If) for step in self._body)
        return decides and may_call([self._loop, *self._body], LOAD)

    @cached_property
    def _switches(self) -> dict[Step, tuple[set[str], CodeType]]:
        """Each `if` on variables that the loop leaves alone, with their names and its test."""
        changing, found = assigned(self._loop.node), {}
        for step in self._body:
            if isinstance(step.node, ast.If) and not changing & mentioned(test := step.node.test):
                parts = (node for node in ast.walk(test) if isinstance(node, ast.expr))
                if all(isinstance(node, _PLAIN) for node in parts):
                    found[step] = mentioned(test), compile(ast.Expression(test), "", "eval")
        return found

    @cached_property
    def progress(self) -> Progress:
        return Progress(self._loop, self._body, self.slice, self._fixed)

    @cached_property
    def _gives_up(self) -> bool:
        return not self._is_while or (not self.scans and self.progress.counts_turns)

    @cached_property
    def _before(self) -> list[Step]:
        return self._steps[: self._steps.index(self._loop)]

    def _is_checked(self) -> bool:
        """Whether anything but the loop itself depends on how it ended."""
        parameters = [(name,) for name in self.source.parameters]
        if overlap(self.slice.defined(), parameters):
            return True
        outcome = set(self.slice.places)
        after = self._steps[len(self._before) + len(self._body) + 1 :]
        for step in self._body:
            if self.slice.steps.keys() & set(step.guards) - {self._loop, *self._fixed}:
                if step.calls and step not in self.slice.steps:
                    return True
                if isinstance(step.node, ast.Return) and (after or step.parts):
                    return True
                outcome |= step.defines
        for step in after:
            values = not step.names or {LOAD, "set_value", "printf"} & step.names
            if self._loop in step.guards or (values and overlap(step.inputs, outcome)):
                return True
        return False

    def _guards_own_read(self, guard: Step) -> bool:
        if not isinstance(guard.node, ast.If) or guard in self._fixed or guard in self._switches:
            return False
        under = [
            step
            for step in self._body
            if step.calls and any(guard in each.guards for each in (step, *step.jumps))
        ]
        if not under:
            return False
        test = Slice(self.source, self._body).grow([guard])
        return may_call([step for step in under if step in test.steps], LOAD, COPY, FLUSH)

    def _is_first_try(self, step: Step) -> bool:
        """Whether this is an `if` that makes one of the loop's own reads, to skip the loop."""
        if not isinstance(step.node, ast.If) or not may_call([step], LOAD):
            return False
        own = {ast.dump(call) for each in self.slice.steps for call in each.calls}
        returns = (each for each in self._before if isinstance(each.node, ast.Return))
        skips = any(step in each.guards for each in (self._loop, *returns))
        return skips and own.issuperset(map(ast.dump, step.calls))


def _outcome(names: set[str], test: CodeType, variables: Mapping[str, Any]) -> bool | None:
    values = {name: variables[name] for name in names if name in variables}
    if len(values) == len(names) and all(isinstance(v, int | str | Enum) for v in values.values()):
        # The kernel itself will raise, if it gets there.
        with suppress(TypeError, UsageError):
            return bool(eval(test, values))
    return None


def _comes_often(guard: Step) -> bool:
    """Whether it is such as `if turn % 100 == 0`."""
    match guard.parts:
        case [ast.Compare(left, _, [ast.Constant()])] if is_remainder(left):
            period = getattr(left.right, "value", None) or guard.source.resolve(left.right)
            return isinstance(period, int) and period <= _SHORT_PERIOD
    return False


def _awaits_one_value(step: Step) -> bool:
    """Whether it compares with one value other than 0, which a flag can pass on its way."""
    for node in step.nodes:
        match node:
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as operator], [right]):
                zero = any(isinstance(s, ast.Constant) and not s.value for s in (left, right))
                change = isinstance(step.node, ast.While) and isinstance(operator, ast.Eq)
                if not zero and not change:
                    return True
    return False
