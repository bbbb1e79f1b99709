"""Reads a kernel's statements, scopes and helper calls as pyasc's compiler does."""

import ast
import builtins
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from npucore.asc._language import loops
from npucore.asc._portability import scalars
from npucore.asc._portability.expressions import ExpressionReader
from npucore.asc._portability.reading import Reading
from npucore.asc._portability.values import (
    INT32,
    PERHAPS,
    TENSORS,
    UNKNOWN,
    Built,
    Constant,
    Instance,
    Lost,
    RunTime,
    Scope,
    Unusable,
    Value,
    class_of,
    items_of,
    plain,
    type_of,
)
from npucore.asc._source import Source, assigned

_GUARD = "put the rest of the work under an `if`"
_REJECTED: dict[type, tuple[str, str]] = {
    ast.Break: ("`break`", _GUARD),
    ast.Continue: ("`continue`", _GUARD),
    ast.FunctionDef: ("a nested function", "define it at module level, under @asc.jit"),
}


class StatementReader(ExpressionReader):
    def __init__(self, source: Source, arguments: Scope, reading: Reading) -> None:
        super().__init__(source, arguments, reading)
        self.result: Value = Constant(None)
        self.ended = False
        self._depth = 0
        self._indices: list[Value] = []

    def read(self) -> Value:
        """Note the function's traps, and give what it returns."""
        unknown_test = self.reading.unknown_test
        self.statements(self.source.body)
        self.reading.unknown_test = unknown_test
        return self.result

    def statements(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            if not self.ended:
                self.reading.step(self.source.site_of(statement))
                self.statement(statement)

    def statement(self, node: ast.stmt) -> None:
        reading = self.reading
        match node:
            case ast.Expr(value):
                self.value(value)
            case ast.Assign(targets, value):
                given = self.value(value)
                if targets[1:] and not self.native:
                    self.at(node).reject("`a = b = c`", "assign each name on its own line")
                for target in targets:
                    self.assign(target, given)
            case ast.AnnAssign(target, _, value) if value or not self.native:
                self.assign(target, self.value(value))
            case ast.AugAssign(ast.Attribute()) if not self.native:
                reading.reject("augmented assignment to an attribute", "write `a.b = a.b + c`")
            case ast.AugAssign(target, op, value):
                old = self.value(target)
                self.assign(target, self.binary(target, op, old, self.value(value)))
            case ast.Assert(test, message):
                tested = self.value(test)
                self.value(message)
                self.at(node)
                self.check_assertion(tested)
            case ast.Return() if self._depth:
                reading.reject("`return` in a run-time block", _GUARD)
            case ast.Return(value):
                self.result = self.returned(node, self.value(value))
                self.ended = True
            case ast.If():
                self._if(node)
            case ast.For() | ast.While():
                self.loop(node)
            case ast.With():
                self._with(node)
            case ast.Pass() | ast.AnnAssign():
                pass
            case _:
                self.unsupported_statement(node)

    def returned(self, node: ast.Return, value: Value) -> Value:
        return value

    def unsupported_statement(self, node: ast.stmt) -> None:
        what, hint = _REJECTED.get(type(node), ("this statement", "move it to the host"))
        self.reading.reject(f"{what} in a kernel", hint)
        self.forget(node)

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                self.bind(name, value)
            case ast.Attribute(owner, name):
                holder = self.value(owner)
                self.at(target)
                self.set_attribute(holder, name, value)
            case ast.Subscript():
                self.set_item(target, value)
            case ast.Tuple([ast.Name(name)]) if not self.native:
                what = f"{name}, since it does not unpack a tuple of one"
                self.bind(name, self.at(target).unusable(what, f"write `{name} = values[0]`"))
            case ast.Tuple(parts) if self.native or all(isinstance(p, ast.Name) for p in parts):
                items = items_of(value)
                if class_of(value) and (items is None or len(items) != len(parts)):
                    hint = "give as many names as a tuple or list has items"
                    self.at(target).reject(f"unpacking {class_of(value)} here", hint)
                    items = None
                for part, item in zip(parts, items or [UNKNOWN] * len(parts), strict=True):
                    self.assign(part, item)
            case _:
                self.at(target).reject("this assignment", "unpack into a flat tuple of names")
                self.forget(target)

    def maybe_compiled(self, node: ast.stmt, *bodies: list[ast.stmt]) -> None:
        """Read code that pyasc may or may not compile."""
        reading, outer, depth = self.reading, self.scope, self._depth
        unknown_test, ends = reading.unknown_test, []
        for body in bodies:
            builds, pipe, result = dict(reading.builds), reading.pipe, self.result
            reading.unknown_test = unknown_test or self.source.site_of(node)
            self.scope = dict(outer)
            self.statements(body)
            ends.append(self.ended)
            if self.ended:
                result = UNKNOWN
            reading.builds, reading.pipe, self.result, self.ended = builds, pipe, result, False
        self.scope, self._depth, self.ended = outer, depth, len(ends) > 1 and all(ends)
        self.forget(node)
        if not any(ends):
            reading.unknown_test = unknown_test

    def _if(self, node: ast.If) -> None:
        match self.condition(node.test):
            case Constant(held):
                self.statements(node.body if held else node.orelse)
            case RunTime(known=known):
                block = partial(self._block, node, inlined=known is not None)
                self._leave(node, block(node.body), block(node.orelse))
            case _:
                self.maybe_compiled(node, node.body, node.orelse)

    def loop(self, node: ast.For | ast.While) -> None:
        if node.orelse:
            self.reading.reject("`else` after a loop", "move its lines below the loop")
        if isinstance(node, ast.For):
            self._for(node)
        else:
            self._while(node)
        self.statements(node.orelse)

    def _for(self, node: ast.For) -> None:
        call = node.iter
        maker = self.value(call.func) if isinstance(call, ast.Call) else None
        function = maker.value if isinstance(maker, Constant) else None
        static = function is loops.static_range
        ranged = static or function is builtins.range or function is loops.range
        if not (ranged and isinstance(call, ast.Call) and isinstance(node.target, ast.Name)):
            if maker is not UNKNOWN:
                hint = "loop over the indices, with asc.static_range for a Python sequence"
                self.at(node).reject("a loop over anything but range or static_range", hint)
            self.forget(node.target)
            return self.maybe_compiled(node, node.body)
        bounds, index = [self.value(bound) for bound in call.args], node.target.id
        reading = self.at(node)
        if call.keywords or not 1 <= len(bounds) <= 3:
            reading.reject("these arguments of a range", "give 1 to 3, by position")
        if static:
            return self._unroll(node, index, bounds)
        for bound in bounds:
            scalars.convert(reading, bound, INT32, " as a bound of a loop")
        turns = [plain(bound) for bound in bounds]
        known = all(type(n) is int for n in turns) and turns[2:] != [0]
        once = known and not range(*turns[:3] or [0])[1:]
        return self._loop_body(node, index, repeats=not once)

    def _unroll(self, node: ast.For, index: str, bounds: list[Value]) -> None:
        if any(isinstance(bound, RunTime) for bound in bounds):
            self.reading.reject("a run-time bound of static_range", "use range")
        elif isinstance(turns := plain(self.fold(range, *bounds)), range):
            for turn in turns:
                if not self.ended:
                    self.bind(index, Constant(turn))
                    self.statements(node.body)
            return
        self.bind(index, UNKNOWN)
        self.maybe_compiled(node, node.body)

    def _while(self, node: ast.While) -> None:
        changing, first = assigned(*node.body), len(self.reads)
        self._blur(changing)
        with self.at(node).block():
            self.condition(node.test)
        tested, before = self.reads[first:], dict(self.scope)
        self._loop_body(node, None, repeats=True)
        for name, _ in tested:
            if self.scope.get(name.id, PERHAPS) not in (before.get(name.id), PERHAPS):
                self.at(node).warn(
                    f"pyasc tests the value that {name.id} had before this loop, on every turn",
                    "use a `for` loop, or read the value in the test itself",
                )

    def _loop_body(self, node: ast.For | ast.While, index: str | None, *, repeats: bool) -> None:
        self._blur(assigned(node))
        first = len(self.reads)
        bound = self._block(node, node.body, index, inlined=not repeats)
        if repeats:
            self._check_copies(bound, first)
            self._check_handovers(node, bound)
        self._leave(node, bound, {})

    def _blur(self, names: set[str]) -> None:
        """A variable that a loop rebinds has no one value in it."""
        for value in map(self.scope.get, names):
            if isinstance(value, RunTime):
                value.known = None

    def _with(self, node: ast.With) -> None:
        (item, *more), reading = node.items, self.reading
        if more:
            reading.reject("`with` on several items", "nest them")
            return self.maybe_compiled(node, node.body)
        manager, index = self.value(item.context_expr), getattr(item.optional_vars, "id", None)
        repeats = isinstance(manager, Instance) and manager.kind == "MatmulIterator"
        if not repeats and class_of(manager) and not self.users_method(manager, "__enter__"):
            self.at(node).reject(f"`with` on {class_of(manager)}", "use it only for iterate()")
        outer, first = self.scope, len(self.reads)
        if repeats:
            bound = self._block(node, node.body, index, passes=False)
        else:
            with self._nested() as bound:
                self.forget(*filter(None, [item.optional_vars]))
                self.statements(node.body)
        for name, value in self.reads[first:] if repeats else ():
            if bound.get(name.id, PERHAPS) is not PERHAPS and value is outer.get(name.id):
                self.at(name).warn(
                    f"on every turn, pyasc reads the value that {name.id} had before the loop",
                    "work it out from the index that `with ... as i` gives",
                )
        for key, value in bound.items():
            outer[key] = PERHAPS if value is PERHAPS else Lost(node.lineno, _seen(outer.get(key)))
        return None

    @contextmanager
    def _nested(self) -> Iterator[Scope]:
        """Read in a scope of its own. What that binds is then in the dictionary."""
        outer, names, bound = self.scope, self.bound, Scope()
        self.scope, self.bound = dict(outer), set()
        yield bound
        inner = self.scope
        bound |= {n: v for n, v in inner.items() if n in self.bound or v is not outer.get(n)}
        self.scope, self.bound = outer, names

    def _block(
        self,
        node: ast.stmt,
        body: list[ast.stmt],
        index: str | None = None,
        *,
        passes: bool = True,
        inlined: bool = False,
    ) -> Scope:
        """Read a run-time block, and give what it binds."""
        outer = self.scope
        with self.at(node).block(inlined=inlined):
            counter = self.reading.scalar(INT32)
            with self._nested() as bound:
                if index:
                    self.bind(index, counter)
                    self._indices += [counter] * (not _seen(outer.get(index)))
                self._depth += 1
                self.statements(body)
                self._depth -= 1
            for name, value in bound.items() if passes else ():
                if _seen(outer.get(name)) and isinstance(value, Built | Unusable):
                    self.at(node).use(value)
                    # It gets away with this in a loop that only reuses the outer loop's index.
                    if value is counter and outer[name] not in self._indices:
                        what = f"a loop that rebinds {name} to its index, which crashes it"
                        copy = f"write `{name} = {index} + 0`"
                        self.reading.reject(what, "rename the index" if name == index else copy)
        return bound

    def _leave(self, node: ast.stmt, *paths: Scope) -> None:
        """Carry out of a run-time block the names that were bound before it.

        `paths` hold what each way through the block binds. A loop may not run at all.
        """
        reading = self.at(node)
        for name in dict.fromkeys(name for path in paths for name in path):
            old = _seen(self.scope.get(name))
            new = [path[name] for path in paths if name in path]
            if old is PERHAPS or PERHAPS in new:
                self.bind(name, PERHAPS)
            elif old is None or any(isinstance(value, Lost) for value in new):
                self.scope[name] = Lost(node.lineno, old)
            else:
                self._check_rebinding(name, old, new, always=len(new) == len(paths))
                self.bind(name, _carried(reading, new[0]))

    def _check_rebinding(self, name: str, old: Value, new: list[Value], *, always: bool) -> None:
        reading, what, before = self.reading, f"a run-time block that rebinds {name}", class_of(old)
        wrap = f"wrap the Python number, as in `{name} = asc.number(0, asc.int32)`"
        is_number = isinstance(plain(old), int | float)
        if before and not is_number and not isinstance(old, Built):
            hint = f"start {name} as a run-time value, or use another name"
            reading.reject(f"{what}, which is {before}", hint)
        for value in new:
            if before and class_of(value) not in (None, before):
                numbers = all(isinstance(each, Constant | RunTime) for each in (old, value))
                hint = wrap if numbers else "use another name inside the block"
                reading.reject(f"{what} from {before} to {class_of(value)}", hint)
        if is_number and not always:
            # pyasc builds the value from before the block inside it, which its passes refuse.
            reading.reject(f"{what}, which starts as {before}", wrap)
        for value in (old, *new):
            if isinstance(value, Constant) or value is old:
                scalars.built(reading, value, f" in {name}")
        outcomes = new if always else [old, *new]
        types = list(dict.fromkeys(filter(None, map(_known_type, outcomes))))
        if types[1:]:
            reading.reject(f"{what} as both {' and '.join(types)}", "give them one type")

    def _check_handovers(self, node: ast.stmt, bound: Scope) -> None:
        """What a turn passes on unchanged from one variable to another is the first value."""
        for name, value in bound.items():
            givers = (n for n in bound if n != name and self.scope.get(n) is value)
            carried = name in self.scope and self.scope[name] is not value
            if isinstance(value, Built) and carried and (giver := next(givers, None)):
                self.at(node).warn(
                    f"on every turn, pyasc gives {name} the value that {giver} had before "
                    "this loop",
                    f"make it a new value, as in `{name} = {giver}{_copy_of(value)}`",
                )

    def _check_copies(self, bound: Scope, first_read: int) -> None:
        """A loop's variable takes the place of its first value in the body, under any name."""
        starts = {self.scope.get(name) for name, new in bound.items() if new is not PERHAPS}
        for read, value in self.reads[first_read:]:
            if isinstance(value, Built) and value in starts and self.scope.get(read.id) is value:
                sharing = (n for n in bound if n != read.id and self.scope.get(n) is value)
                if name := next(sharing, None):
                    self.at(read).warn(
                        f"pyasc confuses {read.id} with {name} in this loop, which rebinds {name}, "
                        "since both start as one value",
                        "make them two values before the loop, as in "
                        f"`{name} = {read.id}{_copy_of(value)}`",
                    )


def _copy_of(value: Value) -> str:
    return "[0:]" if isinstance(value, Instance) and value.kind in TENSORS else " + 0"


def _seen(value: Value | None) -> Value | None:
    """What pyasc holds under a name."""
    return value.earlier if isinstance(value, Lost) else value


def _known_type(value: Value) -> str | None:
    untyped = isinstance(value, Instance) and value.dtype is None and "Tensor" in value.kind
    return None if untyped else type_of(value)


def _carried(reading: Reading, value: Value) -> Value:
    """What a value is after it has passed out of a run-time block."""
    match value:
        case RunTime():
            return replace(value, block=reading.blocks[-1], known=None)
        case Instance():
            # pyasc's passes may or may not see through the block, to the tensor's queue.
            queue = UNKNOWN if value.queue else None
            return replace(value, block=reading.blocks[-1], rebuilt=True, queue=queue)
        case Constant(int() | float()):
            made = scalars.convert(reading, value, None)
            return _carried(reading, made) if isinstance(made, RunTime) else UNKNOWN
    return UNKNOWN
