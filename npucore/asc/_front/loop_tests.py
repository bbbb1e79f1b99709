"""What decides whether a kernel's loop goes on, and so whether it may be polling."""

import ast
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import cached_property
from types import CodeType, FrameType
from typing import Any

from npucore.asc._front.names import assigned, mentioned
from npucore.asc._front.reach import reached_sources
from npucore.asc._front.slicing import FLUSH, Place, Slice, Step, Steps, overlap
from npucore.contract.errors import UsageError

_COPY = "data_copy"
# What an `if` may be made of, for its test to be safe to evaluate ahead of its turn.
_PLAIN = (ast.Name, ast.Constant, ast.Compare, ast.BoolOp, ast.UnaryOp)


class LoopTest:
    """One loop. `fixed` has the outcome of each `if` in it that is the same in every turn."""

    def __init__(
        self, loop: Step, fixed: Mapping[Step, bool] = {}, general: "LoopTest | None" = None
    ) -> None:
        self.source = loop.source
        # The same loop with nothing fixed.
        self.general = general or self
        self._loop = loop
        self._fixed = fixed
        self._is_while = isinstance(loop.node, ast.While)
        self._variants: dict[tuple[bool | None, ...], LoopTest] = {}
        dead = {
            node
            for step, taken in fixed.items()
            for statement in getattr(step.node, "orelse" if taken else "body")
            for node in ast.walk(statement)
        }
        self._steps = [step for step in loop.source.state(Steps).all if step.node not in dead]
        self._body = [step for step in self._steps if loop in step.guards]

    def variant(self, frame: FrameType) -> "LoopTest":
        """The loop as this frame is about to run it, without the branches that it never takes."""
        if not self._switches:
            return self
        variables = frame.f_globals | frame.f_locals
        key = tuple(_outcome(*switch, variables) for switch in self._switches.values())
        if key not in self._variants:
            outcomes = zip(self._switches, key, strict=True)
            fixed = {step: taken for step, taken in outcomes if taken is not None}
            self._variants[key] = LoopTest(self._loop, fixed, self)
        return self._variants[key]

    def begin(self) -> tuple[None, "LoopTest | None"]:
        """Called by the frame of a loop that is sure to end: its test, if it may poll."""
        test = self.variant(sys._getframe(1))
        return None, test if test.may_poll else None

    @cached_property
    def is_watched(self) -> bool:
        """Whether it may poll as it stands, or in some variant."""
        return self.may_poll or (self._may_load and bool(self._switches) and self.loads)

    @cached_property
    def slice(self) -> Slice:
        """The part of the loop that its test depends on."""
        seeds = [step for step in self._body if self._leaves(step)]
        if self._is_while:
            return Slice(self.source, [self._loop, *self._body]).grow([self._loop, *seeds])
        # A `for` loop tries again for as long as an `if` lets it.
        seeds += [step for step in self._body if self._guards_own_read(step)]
        return Slice(self.source, self._body).grow(seeds)

    @cached_property
    def prelude(self) -> Slice:
        """What gives the loop's own variables their first values."""
        steps = self._steps[: self._steps.index(self._loop)]
        before = [step for step in steps if step not in self._loop.guards]
        return Slice(self.source, before).grow((), self.slice.defined())

    @cached_property
    def may_poll(self) -> bool:
        """It does poll if it loads a value, perhaps through a helper that is not known yet."""
        if not self._is_while and (not self._may_load or not self.loads or self.scans):
            return False
        # Nothing is ordered by a wait that can give up unnoticed.
        return not self._gives_up or self._is_checked()

    @cached_property
    def loads(self) -> bool:
        steps = self.slice.all_steps()
        return any("get_value" in step.names or step.calls_unknown_helper() for step in steps)

    @cached_property
    def primed(self) -> bool:
        return _COPY not in self._loop.names and (self.copies or bool(self.prelude.steps))

    @cached_property
    def scans(self) -> bool:
        counters = self._counters
        if isinstance(self._loop.node, ast.For):
            counters = counters | self._loop.defines
        return overlap(counters, self._addresses)

    @cached_property
    def flushes(self) -> bool:
        return _may_call([self._loop, *self._body], FLUSH)

    @cached_property
    def copies(self) -> bool:
        return _may_call(self.slice.steps, _COPY)

    @cached_property
    def hurried(self) -> bool:
        return self._gives_up or any(map(_awaits_one_value, self.slice.all_steps()))

    @cached_property
    def branches(self) -> bool:
        outer = (*self._loop.guards, *self._fixed)
        return any(
            isinstance(guard.node, ast.If) and guard not in outer
            for step in _with_helpers(self._body)
            if step.calls
            for guard in step.guards
        )

    @cached_property
    def _may_load(self) -> bool:
        """A quick test, which spares an ordinary `for` loop its slice."""
        decides = self._is_while or any(isinstance(step.node, ast.If) for step in self._body)
        return decides and _may_call([self._loop, *self._body], "get_value")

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
    def _counters(self) -> set[Place]:
        """What the test depends on that moves on in every turn."""
        always = [
            step
            for step in self.slice.steps
            if [guard for guard in step.guards if guard not in self._fixed][-1:] == [self._loop]
        ]
        counted = {p for step in always for p in step.defines if overlap([p], step.uses)}
        reset = [p for step in always for p in step.defines if not overlap([p], step.uses)]
        return {place for place in counted if not overlap([place], reset)}

    @cached_property
    def _addresses(self) -> set[Place]:
        """What says where the loop reads."""
        found: set[Place] = set()
        for step in self.slice.steps:
            reads = _may_call([step], "get_value") or _may_call([step], _COPY)
            for call in step.calls if reads else ():
                if step.helper(call) or step.name_of(call).startswith(("get_value", _COPY)):
                    found.update(_operands(step, call))
        return Slice(self.source, self._body).grow((), found).places

    @cached_property
    def _gives_up(self) -> bool:
        """Whether it counts its turns, and not what it has read."""
        if not self._is_while or self.scans:
            return not self._is_while
        changing = self.slice.defined()
        for step in self.slice.steps:
            if overlap(step.defines, self._counters):
                others = [place for place in step.uses if not overlap([place], step.defines)]
                loads = _may_call([step], "get_value") and (others or "get_value" not in step.names)
                if not loads and not overlap(others, changing):
                    return True
        return False

    def _is_checked(self) -> bool:
        """Whether anything but the loop itself depends on how it ended."""
        outcome = self.slice.places
        parameters = [(name,) for name in self.source.signature.parameters]
        if overlap(self.slice.defined(), parameters):
            return True
        for step in self._steps[self._steps.index(self._loop) + 1 :]:
            if step in self._body:
                guards = set(step.guards) - {self._loop, *self._fixed}
                guarded = any(guard in self.slice.steps for guard in guards)
                if guarded and step.calls and step not in self.slice.steps:
                    return True
                continue
            values = not step.names or {"get_value", "set_value", "printf"} & step.names
            if values and overlap(_read_by(step), outcome):
                return True
        return False

    def _leaves(self, step: Step) -> bool:
        inner = step.guards[step.guards.index(self._loop) + 1 :]
        nested = any(isinstance(guard.node, ast.For | ast.While) for guard in inner)
        return isinstance(step.node, ast.Return if nested else ast.Return | ast.Break)

    def _guards_own_read(self, guard: Step) -> bool:
        if not isinstance(guard.node, ast.If) or guard in self._fixed or guard in self._switches:
            return False
        under = [step for step in self._body if guard in step.guards and step.calls]
        if not under:
            return False
        test = Slice(self.source, self._body).grow([guard])
        renewal = [step for step in under if step in test.steps]
        return any(_may_call(renewal, name) for name in ("get_value", _COPY, FLUSH))


def _outcome(names: set[str], test: CodeType, variables: Mapping[str, Any]) -> bool | None:
    values = {name: variables[name] for name in names if name in variables}
    if len(values) == len(names) and all(isinstance(v, int | str | Enum) for v in values.values()):
        # The kernel itself will raise, if it gets there.
        with suppress(TypeError, UsageError):
            return bool(eval(test, values))
    return None


def _with_helpers(steps: Collection[Step]) -> list[Step]:
    called = (step.source.resolve(call.func) for step in steps for call in step.calls)
    helpers = reached_sources(called)
    return [*steps, *(step for helper in helpers for step in helper.state(Steps).all)]


def _may_call(steps: Collection[Step], prefix: str) -> bool:
    return any(
        step.calls_unknown_helper() or any(name.startswith(prefix) for name in step.names)
        for step in _with_helpers(steps)
    )


def _operands(step: Step, call: ast.Call) -> Iterator[Place]:
    """What a call is given, but for a tensor that it is made on or copies into."""
    parts = [*call.args, *(keyword.value for keyword in call.keywords)]
    if isinstance(call.func, ast.Attribute) and not step.path(call.func.value):
        parts.append(call.func.value)
    for part in parts:
        for node in ast.walk(part):
            if isinstance(node, ast.Call) and step.helper(node):
                yield from _operands(step, node)
        yield from step.places(part)


def _read_by(step: Step) -> set[Place]:
    helpers = (call for call in step.calls if step.helper(call))
    return step.uses | {place for call in helpers for place in _operands(step, call)}


def _awaits_one_value(step: Step) -> bool:
    """Whether it compares with one value other than 0, which a flag can pass on its way."""
    for part in step.parts:
        for node in ast.walk(part):
            match node:
                case ast.Compare(left, [ast.Eq() | ast.NotEq() as operator], [right]):
                    zero = any(isinstance(s, ast.Constant) and not s.value for s in (left, right))
                    change = isinstance(step.node, ast.While) and isinstance(operator, ast.Eq)
                    if not zero and not change:
                        return True
    return False
