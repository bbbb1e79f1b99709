"""Which of a kernel's loops poll memory, and which scalar loads decide their tests."""

import ast
import sys
from collections.abc import Collection, Iterator
from types import FrameType
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from npucore.asc._polling.loop_tests import LoopTest
from npucore.asc._polling.slicing import Slice, Steps
from npucore.asc._polling.steering import WhileLoop
from npucore.asc._source import Source, reached_sources
from npucore.contract.loops import PollFinder

# The source of each rewritten function, by the identity of its code.
REWRITTEN: WeakValueDictionary[int, Source] = WeakValueDictionary()
_TESTS: dict[type, type[LoopTest]] = {ast.For: LoopTest, ast.While: WhileLoop}


class Loops:
    """A function's loops, and the slices of it that their tests, or its helpers', depend on."""

    def __init__(self, source: Source) -> None:
        self._steps = source.state(Steps).all
        # By line and column, which the rewriter's copy of a loop has too.
        self.tests = {
            (step.node.lineno, step.node.col_offset): _TESTS[type(step.node)](step)
            for step in self._steps
            if type(step.node) in _TESTS
        }
        self._preludes: list[tuple[LoopTest, Slice]] | None = None

    def preludes(self) -> list[tuple[LoopTest, Slice]]:
        if self._preludes is None:
            # It is known before it is complete, which ends a recursion.
            self._preludes = [(t, t.prelude) for t in self.tests.values() if t.is_watched]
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


class _Finder:
    """Gives the loops whose tests depend on the scalar load that the running core is making.

    It is told of the polling loops that the core is in. Any other loop is one still to come.
    """

    def __init__(self) -> None:
        self._known: dict[object, Collection[Any]] = {}

    def __call__(self, running: tuple[Any, ...]) -> Collection[Any]:
        frame: FrameType | None = sys._getframe(1)
        stack = []
        while frame is not None:
            if id(frame.f_code) in REWRITTEN:
                stack.append((id(frame.f_code), frame.f_lineno))
            frame = frame.f_back
        key = (running, *stack)
        if key not in self._known:
            calls = [(REWRITTEN[code], line) for code, line in reversed(stack)]
            slices = [(test, test.slice) for test in running]
            self._known[key] = {
                test: None
                for depth, (source, _) in enumerate(calls)
                for test, part in slices + source.state(Loops).preludes()
                if part.source is source and part.holds(calls[depth:])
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
            if test.is_watched
        )
        counts = any(
            step.name_of(call) == "sync_all" and len(call.args) + len(call.keywords) > 1
            for source in sources
            for step in source.state(Steps).all
            for call in step.calls
        )
        return cls(_Finder() if polls else None, counts)
