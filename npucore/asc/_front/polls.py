"""Which of a kernel's loops poll memory, and which scalar loads decide their tests."""

import ast
import sys
from collections.abc import Collection, Iterator
from functools import cached_property
from types import FrameType
from typing import NamedTuple
from weakref import WeakValueDictionary

from npucore.asc._front.reach import reached_sources
from npucore.asc._front.slicing import FLUSH, Place, Slice, Step, Steps, overlap
from npucore.asc._front.source import Source

# The source of each rewritten function, by the identity of its code.
REWRITTEN: WeakValueDictionary[int, Source] = WeakValueDictionary()
_COPY = "data_copy"


class LoopTest:
    """What decides whether a loop goes on."""

    def __init__(self, loop: Step) -> None:
        self.source = loop.source
        self._loop = loop
        self._steps = loop.source.state(Steps).all
        self._body = [step for step in self._steps if loop in step.guards]
        self._is_while = isinstance(loop.node, ast.While)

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
        if not self._is_while:
            # The first two tests spare an ordinary loop its slice.
            decides = any(isinstance(step.node, ast.If) for step in self._body)
            if not (decides and _may_call(self._body, "get_value") and self.loads) or self.scans:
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
        outer = self._loop.guards
        return any(
            isinstance(guard.node, ast.If) and guard not in outer
            for step in _with_helpers(self._body)
            if step.calls
            for guard in step.guards
        )

    @cached_property
    def _counters(self) -> set[Place]:
        """What the test depends on that moves on in every turn."""
        always = [step for step in self.slice.steps if step.guards[-1:] == (self._loop,)]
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
                guarded = any(g in self.slice.steps for g in step.guards if g is not self._loop)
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
        if not isinstance(guard.node, ast.If):
            return False
        under = [step for step in self._body if guard in step.guards and step.calls]
        if not under:
            return False
        test = Slice(self.source, self._body).grow([guard])
        renewal = [step for step in under if step in test.steps]
        return any(_may_call(renewal, name) for name in ("get_value", _COPY, FLUSH))


class Loops:
    """A function's loops, and the slices of it that their tests, or its helpers', depend on."""

    def __init__(self, source: Source) -> None:
        self._steps = source.state(Steps).all
        loops = (step for step in self._steps if isinstance(step.node, ast.While | ast.For))
        self.tests = {_position(step.node): LoopTest(step) for step in loops}
        self._preludes: list[tuple[LoopTest, Slice]] | None = None

    def test_of(self, loop: ast.stmt) -> LoopTest:
        return self.tests[_position(loop)]

    def slices(self) -> list[tuple[LoopTest, Slice]]:
        own = [(test, test.slice) for test in self.tests.values() if test.may_poll]
        return own + self.preludes()

    def preludes(self) -> list[tuple[LoopTest, Slice]]:
        if self._preludes is None:
            # It is known before it is complete, which ends a recursion.
            self._preludes = [(t, t.prelude) for t in self.tests.values() if t.may_poll]
            self._preludes += list(self._for_helpers())
        return self._preludes

    def _for_helpers(self) -> Iterator[tuple[LoopTest, Slice]]:
        """What gives a helper's loop its first value, as an argument."""
        for place, step in enumerate(self._steps):
            for call in step.calls:
                callee = step.helper(call)
                for test, inner in callee.state(Loops).preludes() if callee else ():
                    before = [each for each in self._steps[:place] if each not in step.guards]
                    outer = Slice(step.source, before)
                    if outer.grow((), step.passes(call, inner.source, inner.places)).places:
                        outer.steps[step] = {}
                        yield test, outer


class PollFinder:
    """Gives the loops whose tests depend on the scalar load that the running core is making."""

    def __init__(self) -> None:
        self._known: dict[tuple[tuple[int, int], ...], Collection[object]] = {}

    def __call__(self) -> Collection[object]:
        frame: FrameType | None = sys._getframe(1)
        stack = []
        while frame is not None:
            if id(frame.f_code) in REWRITTEN:
                stack.append((id(frame.f_code), frame.f_lineno))
            frame = frame.f_back
        key = tuple(stack)
        if key not in self._known:
            calls = [(REWRITTEN[code], line) for code, line in reversed(key)]
            self._known[key] = {
                test: None
                for depth, (source, _) in enumerate(calls)
                for test, part in source.state(Loops).slices()
                if part.holds(calls[depth:])
            }
        return self._known[key]


class Waiting(NamedTuple):
    """How the cores of a kernel can wait for one another in global memory."""

    polls: PollFinder | None
    counts_in_memory: bool

    @classmethod
    def of(cls, *functions: object) -> "Waiting":
        """For these jit functions, and all that they can call."""
        sources = reached_sources(functions)
        names = {source.name for source in sources}
        polls = any(
            test.loads or any(names & step.names for step in test.slice.all_steps())
            for source in sources
            for test in source.state(Loops).tests.values()
            if test.may_poll
        )
        counts = any(
            step.name_of(call) == "sync_all" and len(call.args) + len(call.keywords) > 1
            for source in sources
            for step in source.state(Steps).all
            for call in step.calls
        )
        return cls(PollFinder() if polls else None, counts)


def _with_helpers(steps: Collection[Step]) -> list[Step]:
    called = (step.source.resolve(call.func) for step in steps for call in step.calls)
    helpers = reached_sources(called)
    return [*steps, *(step for helper in helpers for step in helper.state(Steps).all)]


def _may_call(steps: Collection[Step], prefix: str) -> bool:
    return any(
        step.calls_unknown_helper() or any(name.startswith(prefix) for name in step.names)
        for step in _with_helpers(steps)
    )


def _position(loop: ast.stmt) -> tuple[int, int]:
    return loop.lineno, loop.col_offset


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
