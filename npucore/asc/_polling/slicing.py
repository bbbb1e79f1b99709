"""Backward slices: the statements of a jit function, and of its helpers, that a value stems from.

The order of statements is not followed, and a tensor is known by the name that it goes under.
"""

import ast
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import FunctionType

from npucore.asc._source import NOT_FOUND, Source, is_api, reachable, reached_sources, source_of

# A variable, then attributes, then perhaps a constant index: `self.flags`, element 0.
Place = tuple[str | int, ...]
_LONGEST_PLACE = 4
DEEPEST_CALL = 8
LOAD, COPY, FLUSH = "get_value", "data_copy", "data_cache_clean_and_invalid"


@dataclass(eq=False)
class Step:
    """A statement without the blocks under it. Its `guards` decide whether it runs."""

    source: Source
    node: ast.stmt
    guards: tuple["Step", ...]
    # The innermost loop that repeats it, and each `break` or `continue` that can skip it.
    loop: "Step | None"
    jumps: list["Step"] = field(default_factory=list)

    @cached_property
    def parts(self) -> list[ast.expr]:
        """The expressions that it evaluates or assigns to."""
        return list(_expressions(self.node))

    @cached_property
    def lines(self) -> range:
        first = self.node.lineno
        return range(first, max([first, *(part.end_lineno or 0 for part in self.parts)]) + 1)

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return [node for part in self.parts for node in ast.walk(part)]

    @cached_property
    def calls(self) -> list[ast.Call]:
        return [node for node in self.nodes if isinstance(node, ast.Call)]

    @cached_property
    def names(self) -> set[str]:
        """The API functions and the methods that it calls, also in plain Python functions."""
        calls = [call for call in self.calls if not self.helper(call)]
        functions = [self.source.resolve(call.func) for call in calls]
        return set(map(self.name_of, calls)) | _names_behind(functions)

    @cached_property
    def defines(self) -> set[Place]:
        """What it assigns to; or as a bare call, what it is likely to change."""
        targets = [part for part in self.parts if _is_target(part)]
        if (changed := self._changed) is not None:
            targets.append(changed)
        return {place for target in targets for place in self._roots(target)}

    @cached_property
    def uses(self) -> set[Place]:
        """What it reads, apart from the arguments of helpers."""
        parts = self.parts
        if isinstance(self.node, ast.Expr) and self._changed is not None:
            call = self.calls[0]
            parts = [*call.args, *(keyword.value for keyword in call.keywords)]
            parts = [part for part in parts if part is not self._changed]
        found = {place for part in parts for place in self.places(part)}
        return found | self.defines if isinstance(self.node, ast.AugAssign) else found

    @cached_property
    def inputs(self) -> set[Place]:
        """What it reads, with the arguments of helpers."""
        given = (each for call in self.calls for each in (*call.args, *call.keywords))
        return self.uses | {place for each in given for place in self.places(each)}

    @property
    def calls_unknown(self) -> bool:
        return any(map(self.is_unknown_helper, self.calls))

    def leaves(self, loop: "Step") -> bool:
        ends = isinstance(self.node, ast.Break) and self.loop is loop
        return ends or isinstance(self.node, ast.Return)

    def helper(self, call: ast.Call) -> Source | None:
        return source_of(self.source.resolve(call.func))

    def name_of(self, call: ast.Call) -> str:
        function = self.source.resolve(call.func)
        if is_api(function) and hasattr(function, "__name__"):
            return str(function.__name__)
        return call.func.attr if isinstance(call.func, ast.Attribute) else ""

    def is_unknown_helper(self, call: ast.Call) -> bool:
        """Whether it calls a function that it was handed, or a method of its own object."""
        path = self.path(call.func)
        return path is not None and path[:-1] in ((), ("self",), ("cls",))

    def path(self, node: ast.expr) -> Place | None:
        """The place that an expression names, unless it is from outside the function."""
        if isinstance(node, ast.Name):
            return (node.id,) if self.source.resolve(node) is NOT_FOUND else None
        if isinstance(node, ast.Attribute) and (owner := self.path(node.value)):
            return (*owner, node.attr)
        match node:
            # Such a helper gives the same tensor each time.
            case ast.Call(args=given, keywords=[]) if self.helper(node):
                if all(isinstance(argument, ast.Constant) for argument in given):
                    return (ast.unparse(node),)
        return None

    def places(self, node: ast.AST) -> Iterator[Place]:
        """The places that an expression reads."""
        if isinstance(node, ast.Name | ast.Attribute) and _is_target(node):
            return
        if isinstance(node, ast.expr) and (path := self.path(node)):
            yield path
            return
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.Call):
            if self.helper(node):
                return
            if isinstance(node.func, ast.Attribute):
                children[0] = node.func.value
                if node.func.attr == LOAD and (path := self.path(node.func.value)):
                    yield path + self._index(node)
                    del children[0]
        for child in children:
            yield from self.places(child)

    def arguments(self, call: ast.Call, callee: Source) -> dict[str, ast.expr]:
        given = call.args
        if callee.is_method and isinstance(call.func, ast.Attribute):
            given = [call.func.value] * (not self.helper(call)) + given
        named = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
        return dict(zip(callee.parameters, given, strict=False)) | named

    def passes(self, call: ast.Call, callee: Source, places: Iterable[Place]) -> Iterator[Place]:
        """What the call gives for these places of its helper."""
        arguments = self.arguments(call, callee)
        for name, *rest in list(places):
            if (argument := arguments.get(str(name))) is not None:
                path = self.path(argument)
                yield from [(*path, *rest)[:_LONGEST_PLACE]] if path else self.places(argument)

    @cached_property
    def _changed(self) -> ast.expr | None:
        """The object of a method, or the destination of an API call."""
        if not isinstance(self.node, ast.Expr) or not isinstance(call := self.node.value, ast.Call):
            return None
        function = self.source.resolve(call.func)
        if function is NOT_FOUND and isinstance(call.func, ast.Attribute):
            return call.func.value
        if self.helper(call) or not is_api(function):
            return None
        named = [keyword.value for keyword in call.keywords if keyword.arg == "dst"]
        return next(iter(named + call.args), None)

    def _roots(self, target: ast.expr) -> Iterator[Place]:
        if path := self.path(target):
            stores = target is self._changed and self.name_of(self.calls[0]) == "set_value"
            yield path + self._index(self.calls[0]) if stores else path
        elif isinstance(target, ast.Subscript | ast.Starred | ast.Attribute):
            yield from self._roots(target.value)
        elif isinstance(target, ast.Tuple | ast.List):
            for element in target.elts:
                yield from self._roots(element)
        elif isinstance(target, ast.Call):
            method = isinstance(target.func, ast.Attribute) and not self.helper(target)
            for part in [target.func] if method else target.args[:1]:
                yield from self._roots(part)

    def _index(self, call: ast.Call) -> Place:
        given = call.args[0] if call.args else None
        value = given.value if isinstance(given, ast.Constant) else None
        value = self.source.resolve(given) if isinstance(given, ast.Name) else value
        return (value,) if type(value) is int else ()


class Steps:
    """A function's steps in the order of its text, and the slices of it that callers have made."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.all = list(self._flatten(source.body, (), None))
        for place, jump in enumerate(self.all):
            if isinstance(jump.node, ast.Break | ast.Continue):
                # A `break` also skips the earlier steps of later turns.
                for step in self.all if isinstance(jump.node, ast.Break) else self.all[place:]:
                    if jump.loop in (step, *step.guards) and step is not jump:
                        step.jumps.append(jump)
        self._slices: dict[tuple[frozenset[Place], bool], Slice] = {}

    def slice(self, places: frozenset[Place], returns: bool) -> "Slice":
        """What decides these places, and perhaps the result."""
        if (places, returns) not in self._slices:
            # It is known before it is complete, which ends a recursion.
            made = self._slices[places, returns] = Slice(self._source, self.all)
            seeds = [step for step in self.all if returns and isinstance(step.node, ast.Return)]
            made.grow(seeds, places)
        return self._slices[places, returns]

    def _flatten(
        self, nodes: Iterable[ast.AST], guards: tuple[Step, ...], loop: Step | None
    ) -> Iterator[Step]:
        for node in nodes:
            if isinstance(node, ast.For | ast.While):
                yield (step := Step(self._source, node, guards, loop))
                yield from self._flatten(node.body, (*guards, step), step)
                yield from self._flatten(node.orelse, (*guards, step), loop)
            elif isinstance(node, ast.stmt):
                yield (step := Step(self._source, node, guards, loop))
                yield from self._flatten(ast.iter_child_nodes(node), (*guards, step), loop)
            elif not isinstance(node, ast.expr):
                yield from self._flatten(ast.iter_child_nodes(node), guards, loop)


class Slice:
    """Some of the steps in `scope`, and the places that they depend on."""

    def __init__(self, source: Source, scope: Sequence[Step]) -> None:
        self.source = source
        self.places: set[Place] = set()
        # Each step, with what it needs of its helpers.
        self.steps: dict[Step, dict[ast.Call, Slice]] = {}
        self._scope = dict.fromkeys(scope)

    def grow(self, seeds: Iterable[Step] = (), places: Iterable[Place] = ()) -> "Slice":
        self.places.update(places)
        self.steps |= {step: {} for step in seeds}
        size = None
        while size != (size := (len(self.places), len(self.steps))):
            for step in self._scope:
                self._consider(step)
        return self

    def all_steps(self) -> set[Step]:
        return {step for part in reachable([self], Slice._of_helpers) for step in part.steps}

    def holds(self, stack: Sequence[tuple[Source, int]]) -> bool:
        """Whether it has the statement that these nested calls have come to, outermost first."""
        (_, line), *inner = stack
        for step in self.steps:
            if line in step.lines and not inner:
                return True
            if line in step.lines:
                callee = inner[0][0]
                calls = [call for call in step.calls if step.helper(call) in (callee, None)]
                if any(self._within(step, call, callee).holds(inner) for call in calls):
                    return True
        return False

    def defined(self, depth: int = DEEPEST_CALL) -> set[Place]:
        """The places that its steps change, also through their helpers."""
        found: set[Place] = set()
        for step, helpers in self.steps.items():
            found |= step.defines
            for call, part in helpers.items() if depth else ():
                found.update(step.passes(call, part.source, part.defined(depth - 1)))
        return found

    def _of_helpers(self) -> list["Slice"]:
        return [part for by_call in self.steps.values() for part in by_call.values()]

    def _consider(self, step: Step) -> None:
        # A flush decides what a later load gives, whichever tensor it names.
        if overlap(step.defines, self.places) or (FLUSH in step.names and self.places):
            self.steps.setdefault(step, {})
        parts = {
            call: self._within(step, call, callee)
            for call in step.calls
            if (callee := step.helper(call))
        }
        if step in self.steps or any(part.steps for part in parts.values()):
            self.steps[step] = parts
            if FLUSH not in step.names:
                self.places |= step.uses
            for call, part in parts.items():
                self.places.update(step.passes(call, part.source, part.places))
            for guard in (*step.guards, *step.jumps):
                if guard in self._scope:
                    self.steps.setdefault(guard, {})

    def _within(self, step: Step, call: ast.Call, callee: Source) -> "Slice":
        inside: set[Place] = set()
        for name, argument in step.arguments(call, callee).items():
            if path := step.path(argument):
                shared = (place for place in self.places if overlap([path], [place]))
                inside.update((name, *place[len(path) :]) for place in shared)
            elif overlap(step.places(argument), self.places):
                inside.add((name,))
        returns = step in self.steps and not (
            isinstance(step.node, ast.Expr) and step.node.value is call
        )
        return callee.state(Steps).slice(frozenset(inside), returns)


def overlap(first: Iterable[Place], second: Iterable[Place]) -> bool:
    """Whether a place of one is a place of the other, or a part of one."""
    others = list(second)
    return any(a[: len(b)] == b[: len(a)] for a in first for b in others)


def with_helpers(steps: Collection[Step]) -> list[Step]:
    called = (step.source.resolve(call.func) for step in steps for call in step.calls)
    helpers = reached_sources(called)
    return [*steps, *(step for helper in helpers for step in helper.state(Steps).all)]


def may_call(steps: Collection[Step], *prefixes: str) -> bool:
    """Whether the steps or their helpers may call a function whose name starts so."""
    return any(
        step.calls_unknown or any(name.startswith(prefixes) for name in step.names)
        for step in with_helpers(steps)
    )


def _names_behind(values: list[object]) -> set[str]:
    """The names in the user's plain functions among `values`, and in those that they name."""
    functions = reachable(_plain_functions(values), _functions_named_in)
    return {name for function in functions for name in function.__code__.co_names}


def _functions_named_in(function: FunctionType) -> list[FunctionType]:
    return _plain_functions(map(function.__globals__.get, function.__code__.co_names))


def _plain_functions(values: Iterable[object]) -> list[FunctionType]:
    return [value for value in values if isinstance(value, FunctionType) and not is_api(value)]


def _is_target(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store)


def _expressions(node: ast.AST) -> Iterator[ast.expr]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr):
            yield child
        elif isinstance(child, ast.withitem):
            yield from _expressions(child)
