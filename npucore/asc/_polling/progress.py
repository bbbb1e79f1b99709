"""What moves on in every turn of a loop. A loop that waits must be able to stand still."""

import ast
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TypeGuard, cast

from npucore.asc._polling.slicing import DEEPEST_CALL, LOAD, Place, Slice, Step, may_call, overlap
from npucore.asc._source import assigned, mentioned

_POINTS = "set_global_buffer"
_WRAPPING = (ast.Mod, ast.BitAnd, ast.BitXor)


class Progress:
    """`test` is what the loop's test depends on, and `fixed` the outcomes of its switches."""

    def __init__(
        self, loop: Step, body: Sequence[Step], test: Slice, fixed: Mapping[Step, bool]
    ) -> None:
        self._loop = loop
        self._body = {step.node: step for step in body}
        self._test = test
        self._fixed = fixed
        self._assignments = [step for step in body if step in test.steps and _assigns(step)]

    @cached_property
    def moves_on(self) -> bool:
        """Whether each turn seems to read somewhere else."""
        offsets = _offsets(self._test)
        moves = [step for step in self._moves if overlap(step.defines, offsets)]
        return overlap(self._loop.defines, offsets) or self._always(moves)

    @cached_property
    def reads_its_bound(self) -> bool:
        """Whether what it reads only says how many turns to make."""
        loaded = {p for step in self._assignments if may_call([step], LOAD) for p in step.defines}
        comparisons = [
            set(_unwrapped(step, node))
            for step in self._test.steps
            for node in step.nodes
            if isinstance(node, ast.Compare)
            and (_loads(step, node) or overlap(step.places(node), loaded))
        ]
        return bool(comparisons) and all(overlap(each, self._turns) for each in comparisons)

    @cached_property
    def counts_turns(self) -> bool:
        """Whether the test depends on how many turns there have been."""
        # A count that is only stored is a statistic, even in the tensor that holds the flag.
        steps = [
            s for s in self._test.steps if not (s in self._moves or isinstance(s.node, ast.Expr))
        ]
        return any(overlap(_unwrapped(step, *step.parts), self._turns) for step in steps)

    @cached_property
    def has_optional_limit(self) -> bool:
        """As in `limit > 0 and turn > limit`."""
        for step in self._test.steps:
            for node in (node for node in step.nodes if isinstance(node, ast.BoolOp)):
                counting = [v for v in node.values if overlap(step.places(v), self._turns)]
                others = [v for v in node.values if v not in counting]
                if any(mentioned(other) <= mentioned(*counting) for other in others):
                    return True
        return False

    @cached_property
    def remainders(self) -> dict[Place, list[ast.BinOp]]:
        """The counters that matter only modulo something, as in `turn % 16`, with those uses.

        A counter may also be stored as it is. If the test loads it again, that load shows it.
        """
        found: dict[Place, list[ast.BinOp]] = {}
        steps = [step for step in self._test.steps if step not in self._counts]
        stored = [
            argument
            for step in steps
            for call in step.calls
            if step.name_of(call) in ("set_value", "duplicate")
            for argument in call.args[1:2]
        ]
        nodes = [node for step in steps for node in step.nodes if node not in stored]
        # Of a counter in memory or in an object, not all uses go by one name.
        plain = assigned(*(step.node for step in self._counts))
        for place in (place for place in self.counters if len(place) == 1 and place[0] in plain):
            uses = {node for node in nodes if isinstance(node, ast.Name) and (node.id,) == place}
            cuts = [node for node in nodes if is_remainder(node) and node.left in uses]
            feeds = any(place in step.uses - step.defines for step in self._counts)
            if len(cuts) == len(uses) and not feeds:
                found[place] = cuts
        return found

    @cached_property
    def counters(self) -> set[Place]:
        """The variables that the loop only counts with, in some turns or in all."""
        others = {p for step in self._assignments if step not in self._counts for p in step.defines}
        return {place for step in self._counts for place in step.defines} - others

    @cached_property
    def _turns(self) -> set[Place]:
        counts = [step for step in self._counts if step in self._moves]
        places = {place for step in counts for place in step.defines}
        return {p for p in places if self._always([step for step in counts if p in step.defines])}

    @cached_property
    def _counts(self) -> list[Step]:
        """The steps that work out a variable from itself, and from nothing that was read."""
        changing, found = self._test.defined(), []
        for step in self._test.steps:
            others = [place for place in step.uses if not overlap([place], step.defines)]
            loads = may_call([step], LOAD) and (others or LOAD not in step.names)
            if overlap(step.defines, step.uses) and not loads and not overlap(others, changing):
                found.append(step)
        return found

    @cached_property
    def _moves(self) -> list[Step]:
        """The steps that change what one turn leaves to the next, other than in a cycle."""
        carried: set[Place] = set()
        fresh: set[Place] = set()
        for step in (self._loop, *self._body.values()):
            carried |= {place for place in step.inputs if not overlap([place], fresh)}
            if _assigns(step):
                fresh |= step.defines
        carried -= {place for step in self._assignments if _wraps(step) for place in step.defines}
        steps = dict.fromkeys([*self._assignments, *self._counts])
        return [step for step in steps if overlap(step.defines, carried)]

    def _always(self, steps: Collection[Step]) -> bool:
        """Whether every turn that another one follows takes one of these steps."""
        return bool(steps) and self._covers(cast("ast.While", self._loop.node).body, steps)

    def _covers(self, block: list[ast.stmt], steps: Collection[Step]) -> bool:
        for step in map(self._body.__getitem__, block):
            if any(isinstance(j.node, ast.Continue) and j.loop is self._loop for j in step.jumps):
                return False
            match step.node:
                case ast.If(body=body, orelse=orelse):
                    taken = self._fixed.get(step)
                    blocks = [body, orelse] if taken is None else [body if taken else orelse]
                    covered = all(self._covers(each, steps) for each in blocks)
                case ast.For(body=body) | ast.With(body=body):
                    covered = self._covers(body, steps)
                case _:
                    covered = step in steps or step.leaves(self._loop)
            if covered:
                return True
        return False


def is_remainder(node: ast.AST) -> TypeGuard[ast.BinOp]:
    match node:
        case ast.BinOp(ast.Name(), ast.Mod() | ast.BitAnd(), ast.Name() | ast.Constant()):
            return True
    return False


def _assigns(step: Step) -> bool:
    plain = isinstance(step.node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.For)
    return plain or _POINTS in step.names


def _loads(step: Step, part: ast.AST) -> bool:
    """Whether this part of the step may load a value."""
    return may_call([Step(step.source, ast.Expr(cast("ast.expr", part)), (), None)], LOAD)


def _is_wrapping(node: ast.AST | None) -> bool:
    return isinstance(getattr(node, "op", None), _WRAPPING)


def _wraps(step: Step) -> bool:
    """Whether it takes a variable back to a value that it had."""
    value = getattr(step.node, "value", None)
    if _is_wrapping(step.node) or _is_wrapping(value):
        return True
    if isinstance(value, ast.BinOp) and isinstance(value.op, ast.Sub):
        # As in `side = 1 - side`.
        return step.path(value.right) in step.defines
    if isinstance(value, ast.IfExp):
        test = value.test
    elif isinstance(guard := step.guards[-1].node, ast.If) and not step.inputs:
        test = guard.test
    else:
        return False
    return not _loads(step, test) and overlap(step.places(test), step.defines)


def _unwrapped(step: Step, *trees: ast.AST) -> Iterator[Place]:
    """The places that these expressions read, but for those that they take modulo something."""
    for tree in trees:
        if isinstance(tree, ast.expr) and (path := step.path(tree)):
            yield path
        elif not _is_wrapping(tree):
            yield from _unwrapped(step, *ast.iter_child_nodes(tree))


def _offsets(part: Slice, depth: int = DEEPEST_CALL) -> set[Place]:
    """What says where in a tensor the steps of a slice read."""
    found: set[Place] = set()
    for step, helpers in part.steps.items():
        for node in step.nodes:
            if isinstance(node, ast.Subscript):
                found.update(_unwrapped(step, node.slice))
                # As in `rest = rest[8:]`.
                if node is getattr(step.node, "value", None):
                    found |= step.defines & set(step.places(node.value))
            elif isinstance(node, ast.Call) and node in helpers and depth:
                given = step.arguments(node, helpers[node].source)
                for name, *_ in _offsets(helpers[node], depth - 1):
                    found.update(_unwrapped(step, given[name]) if name in given else ())
            elif isinstance(node, ast.Call) and _takes_offset(step, node):
                found.update(_unwrapped(step, *node.args, *node.keywords))
    size = None
    while size != (size := len(found)):
        for step in part.steps:
            # A tensor that an offset is read from is no offset itself.
            if _assigns(step) and overlap(step.defines, found) and not may_call([step], LOAD):
                found.update(_unwrapped(step, *step.parts))
    return found


def _takes_offset(step: Step, call: ast.Call) -> bool:
    return step.name_of(call) in (LOAD, _POINTS) or step.is_unknown_helper(call)
