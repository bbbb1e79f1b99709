"""Reads a kernel's statements, scopes and helper calls as pyasc's compiler does."""

import ast
import builtins

from npucore.asc._front import loops
from npucore.asc._front.names import mentioned
from npucore.asc._front.portability.expressions import Build, ExpressionReader
from npucore.asc._front.portability.values import (
    INT32,
    PERHAPS,
    UNKNOWN,
    Constant,
    Group,
    Lost,
    RunTime,
    Value,
    as_run_time,
    class_of,
    differ,
    is_python_only,
)
from npucore.asc._front.source import Source
from npucore.contract.findings import Location

Scope = dict[str, Value]

_GUARD = "put the rest of the work under an `if`"
_REJECTED: dict[type, tuple[str, str]] = {
    ast.Break: ("`break`", _GUARD),
    ast.Continue: ("`continue`", _GUARD),
    ast.FunctionDef: ("a nested function", "define it at module level, under @asc.jit"),
}
# A `static_range` loop is read for this many turns, and the rest are passed over.
_TURNS_READ = 16


class FunctionReader(ExpressionReader):
    _depth = 0
    _ended = False
    _result = UNKNOWN

    def read(self) -> Value:
        """Note the function's traps, and give what it returns."""
        self._statements(self.source.body)
        return self._result

    def call_helper(
        self, node: ast.Call, helper: Source, args: list[Value], keywords: Scope
    ) -> Value:
        try:
            given = helper.signature.bind(*args, **keywords).arguments
        except TypeError:
            return UNKNOWN
        arguments: Scope = {}
        for name in helper.signature.parameters:
            value = given.get(name)
            if not isinstance(value, Value):
                value = UNKNOWN
            if name not in helper.constants:
                if is_python_only(value):
                    what = f"{class_of(value)} as argument {name} of {helper.name}"
                    self.reject(node, what, "annotate the parameter with asc.ConstExpr")
                value = as_run_time(value)
            arguments[name] = value
        build = self.reading.builds.get(helper.name)
        if build is None:
            build = Build(helper, arguments, (self.source.file, node.lineno))
            self.reading.builds[helper.name] = build
            build.result = FunctionReader(helper, arguments, self.reading).read()
        elif change := _change(build, helper, arguments):
            return self.warn(
                node,
                f"pyasc builds {helper.name} only once, so {change}",
                "give each variant a function with a name of its own",
                Location(*build.site, note="the call that it is built for"),
            )
        if isinstance(build.result, Group) and build.result.items:
            return Group([as_run_time(item) for item in build.result.items])
        return as_run_time(build.result)

    def _statements(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            if not self._ended:
                self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(value):
                self.value(value)
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, self.value(value))
            case ast.Assign():
                self.reject(node, "`a = b = c`", "assign each name on its own line")
                self.forget(node)
            case ast.AnnAssign():
                self.forget(node)
            case ast.AugAssign(ast.Name(name) as target, op, value):
                old = ast.copy_location(ast.Name(name, ast.Load()), node)
                self._assign(target, self.value(ast.copy_location(ast.BinOp(old, op, value), node)))
            case ast.AugAssign(ast.Attribute()):
                self.reject(node, "augmented assignment to an attribute", "write `a.b = a.b + c`")
            case ast.AugAssign(target, _, value):
                self.value(target)
                self.value(value)
            case ast.Assert(test):
                tested = self.value(test)
                is_bool = isinstance(tested, Constant) and isinstance(tested.value, bool)
                if not is_bool and class_of(tested):
                    hint = "assert only a comparison of constants, or check it on the host"
                    self.reject(node, f"`assert` on {class_of(tested)}", hint)
            case ast.Return() if self._depth:
                self.reject(node, "`return` in a run-time block", _GUARD)
            case ast.Return(value):
                self._result = self.value(value) if value else UNKNOWN
                self._ended = True
            case ast.If():
                self._if(node)
            case ast.For(orelse=[_, *_]) | ast.While(orelse=[_, *_]):
                self.reject(node, "`else` after a loop", "move its lines below the loop")
                self._pass_over(node)
            case ast.For():
                self._for(node)
            case ast.While():
                self._while(node)
            case ast.With():
                self._with(node)
            case ast.Pass():
                pass
            case _:
                what, hint = _REJECTED.get(type(node), ("this statement", "move it to the host"))
                self.reject(node, f"{what} in a kernel", hint)
                self.forget(node)

    def _pass_over(self, node: ast.stmt) -> None:
        self.forget(node)
        if not self._depth and any(isinstance(inner, ast.Return) for inner in ast.walk(node)):
            self._ended = True

    def _assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                self.scope[name] = value
            case ast.Tuple(parts) if all(isinstance(part, ast.Name) for part in parts):
                items = value.items if isinstance(value, Group) else None
                if items is None or len(items) != len(parts):
                    items = [UNKNOWN] * len(parts)
                for part, item in zip(parts, items, strict=True):
                    self._assign(part, item)
            case ast.Attribute(owner):
                self.value(owner)
            case ast.Subscript():
                self.value(target)
            case _:
                self.reject(target, "this assignment", "unpack into a flat tuple of names")
                self.forget(target)

    def _if(self, node: ast.If) -> None:
        match self.condition(node.test):
            case Constant(int() | float() | None as held):
                self._statements(node.body if held else node.orelse)
            case RunTime():
                self._leave(node, self._block(node.body), self._block(node.orelse))
            case _:
                self._pass_over(node)

    def _for(self, node: ast.For) -> None:
        call = node.iter
        maker = self.value(call.func) if isinstance(call, ast.Call) else None
        function = maker.value if isinstance(maker, Constant) else None
        static = function is loops.static_range
        ranged = static or function is builtins.range or function is loops.range
        if not (ranged and isinstance(call, ast.Call) and isinstance(node.target, ast.Name)):
            if maker is not UNKNOWN:
                hint = "loop over the indices, with asc.static_range for a Python sequence"
                self.reject(node, "a loop over anything but range or static_range", hint)
            return self._pass_over(node)
        turns = _turns([self.value(bound) for bound in call.args])
        if static:
            return self._unroll(node, node.target.id, turns)
        first_read = len(self.reads)
        bound = self._block(node.body, {node.target.id: RunTime(INT32)})
        if turns is None or turns[1:]:
            self._check_copies(bound, first_read)
        return self._leave(node, bound, {})

    def _unroll(self, node: ast.For, index: str, turns: range | None) -> None:
        for place, turn in enumerate(turns or ()):
            if place == _TURNS_READ or not self.reading.turns_left:
                return self._pass_over(node)
            self.reading.turns_left -= 1
            self.scope[index] = Constant(turn)
            self._statements(node.body)
        return self._pass_over(node) if turns is None else None

    def _while(self, node: ast.While) -> None:
        first_tested = len(self.reads)
        self.condition(node.test)
        first_read = len(self.reads)
        bound = self._block(node.body)
        for name, _ in self.reads[first_tested:first_read]:
            if bound.get(name.id, PERHAPS) is not PERHAPS:
                self.warn(
                    node,
                    f"pyasc tests the value that {name.id} had before this loop, on every turn",
                    "use a `for` loop, or read the value in the test itself",
                )
        self._check_copies(bound, first_read)
        self._leave(node, bound, {})

    def _with(self, node: ast.With) -> None:
        if len(node.items) > 1:
            self.reject(node, "`with` on several items", "nest them")
            return self._pass_over(node)
        header, target = node.items[0].context_expr, node.items[0].optional_vars
        self.value(header)
        outer, first_read = self.scope, len(self.reads)
        self.scope = outer | ({target.id: UNKNOWN} if isinstance(target, ast.Name) else {})
        self._statements(node.body)
        bound, self.scope = _bound(outer, self.scope), outer
        repeats = isinstance(header, ast.Call) and getattr(header.func, "attr", "") == "iterate"
        for name, value in self.reads[first_read:] if repeats else ():
            is_number = isinstance(value, Constant | RunTime)
            rebound = bound.get(name.id, PERHAPS) is not PERHAPS
            if is_number and rebound and value is outer.get(name.id):
                self.warn(
                    name,
                    f"on every turn, pyasc reads the value that {name.id} had before the loop",
                    "work it out from the index that `with ... as i` gives",
                )
        for key, value in bound.items():
            outer[key] = PERHAPS if value is PERHAPS else Lost(node.lineno)
        return None

    def _block(self, body: list[ast.stmt], index: Scope | None = None) -> Scope:
        """Read a run-time block, and give what it binds."""
        outer = self.scope
        self.scope = outer | (index or {})
        self._depth += 1
        self._statements(body)
        self._depth -= 1
        bound, self.scope = _bound(outer, self.scope), outer
        return bound

    def _leave(self, node: ast.stmt, *paths: Scope) -> None:
        """Carry out of a run-time block the names that were bound before it.

        `paths` hold what each way through the block binds. A loop may not run at all.
        """
        for name in dict.fromkeys(name for path in paths for name in path):
            old = self.scope.get(name)
            new = [path[name] for path in paths if name in path]
            if old is PERHAPS or PERHAPS in new:
                self.scope[name] = PERHAPS
            elif old is None or any(isinstance(value, Lost) for value in (old, *new)):
                self.scope[name] = Lost(node.lineno)
            else:
                self._check_rebinding(node, name, old, new, always=len(new) == len(paths))
                self.scope[name] = as_run_time(new[0])

    def _check_rebinding(
        self, node: ast.stmt, name: str, old: Value, new: list[Value], *, always: bool
    ) -> None:
        what, before = f"a run-time block that rebinds {name}", class_of(old)
        wrap = f"wrap the Python number, as in `{name} = asc.number(0, asc.int32)`"
        if is_python_only(old):
            hint = f"start {name} as a run-time value, or use another name"
            self.reject(node, f"{what}, which is {before}", hint)
        for value in new:
            if before and class_of(value) not in (None, before):
                numbers = all(isinstance(each, Constant | RunTime) for each in (old, value))
                hint = wrap if numbers else "use another name inside the block"
                self.reject(node, f"{what} from {before} to {class_of(value)}", hint)
        if isinstance(old, Constant) and isinstance(old.value, int | float) and not always:
            # pyasc builds the value from before the block inside it, which its passes refuse.
            self.reject(node, f"{what}, which starts as {before}", wrap)
        outcomes = new if always else [old, *new]
        types = [str(v.dtype) for v in outcomes if isinstance(v, RunTime) and v.dtype]
        if len(set(types)) > 1:
            self.reject(node, f"{what} as both {' and '.join(types)}", "cast them to one type")

    def _check_copies(self, bound: Scope, first_read: int) -> None:
        """A loop's variable takes the place of its first value in the body, under any name."""
        for read, value in self.reads[first_read:]:
            if not isinstance(value, RunTime) or self.scope.get(read.id) is not value:
                continue
            for name, new in bound.items():
                if name != read.id and self.scope.get(name) is value and new is not PERHAPS:
                    self.warn(
                        read,
                        f"pyasc confuses {read.id} with {name} in this loop, which rebinds {name}, "
                        "since both start as one value",
                        f"make them two values before the loop, as in `{name} = {read.id} + 0`",
                    )


def _bound(outer: Scope, inner: Scope) -> Scope:
    return {name: value for name, value in inner.items() if value is not outer.get(name)}


def _turns(bounds: list[Value]) -> range | None:
    numbers = [bound.value for bound in bounds if isinstance(bound, Constant)]
    try:
        return range(*numbers) if len(numbers) == len(bounds) else None
    except (TypeError, ValueError):
        return None


def _change(build: Build, helper: Source, arguments: Scope) -> str | None:
    """How a later call differs from the one that pyasc built the function for."""
    if helper is not build.source:
        same = helper.text == build.source.text
        return None if same else "this call runs another function of that name"
    used = mentioned(*helper.body)
    for name, now in arguments.items():
        match build.arguments[name], now:
            case (Constant(a) as first, Constant(b)) if name in used and differ(first, now):
                return f"this call runs with {name}={a!r}, not {b!r}"
            case RunTime(a), RunTime(b) if a and b and a != b:
                return f"it rejects {b} for {name}, which was {a}"
    return None
