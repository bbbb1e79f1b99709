"""Rewrites a kernel's syntax tree so that Python runs it by pyasc's rules.

Lines keep their numbers, so tracebacks and debuggers work. What the new code needs comes in closure
cells whose names start with `@`, which no user's name can.
"""

import ast
import operator
from collections.abc import Iterable
from copy import deepcopy
from functools import reduce
from types import CellType, CodeType, FunctionType
from typing import Any

from npucore.asc._jit import support
from npucore.asc._language.constants import ConstExpr, require_constant
from npucore.asc._polling.finder import REWRITTEN, Loops
from npucore.asc._polling.loop_tests import LoopTest
from npucore.asc._sites import SITES, Sites
from npucore.asc._source import OPERATORS, Source, assigned, nested_code
from npucore.ascendc.kernel import LoopWatch, current_core
from npucore.support import syntax

_CORE = "@core"
# The special method of each operator that may go through `support.apply`.
_APPLIED = {op: word for op, (sign, word) in OPERATORS.items() if sign not in ("<<", ">>")}


def rewrite(source: Source) -> FunctionType:
    """The function that a core runs in place of `source`."""
    tree = deepcopy(source.undecorated())
    rewriter = _Rewriter(source)
    tree.body = rewriter.function_body(tree)
    original = source.function
    cells = source.cells | {name: CellType(value) for name, value in rewriter.hidden.items()}
    code = _compile(tree, source, cells)
    REWRITTEN[id(code)] = source
    closure = tuple(cells[name] for name in code.co_freevars)
    function = FunctionType(code, original.__globals__, source.name, original.__defaults__, closure)
    function.__kwdefaults__ = original.__kwdefaults__
    return function


def _compile(tree: ast.FunctionDef, source: Source, free: Iterable[str]) -> CodeType:
    """Compile `tree` inside a function that binds its free names. Neither definition is run."""
    tree.name = "@kernel"
    qualified = source.function.__qualname__
    owner = qualified.rpartition(".")[0].rpartition(".")[2]
    module: Any = syntax.parse("def outer():\n class Owner: pass")
    outer = module.body[0]
    outer.args.args = [ast.arg(name) for name in free]
    if owner.isidentifier():
        # A class of the same name makes `__private` names come out the same.
        outer.body[0].name, outer.body[0].body = owner, [tree]
        if owner not in source.cells:
            outer.body.insert(0, ast.Global([owner]))
    else:
        outer.body = [tree]
    compiled = compile(ast.fix_missing_locations(module), source.file, "exec", dont_inherit=True)
    code = next(code for code in nested_code(compiled) if code.co_name == tree.name)
    return code.replace(co_name=source.name, co_qualname=qualified)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, source: Source) -> None:
        self.hidden: dict[str, Any] = {}
        self._source = source
        self._bound = set(source.parameters)
        self._temporaries = 0
        self._sites = Sites(source.site)

    def function_body(self, tree: ast.FunctionDef) -> list[ast.stmt]:
        call = ast.Attribute(_load(_CORE), "site", ast.Load())
        sites = ast.Subscript(self._hide(self._sites), call, ast.Load())
        prologue = [_assign(_CORE, self._call(current_core)), _assign(SITES, sites)]
        for parameter in (*tree.args.posonlyargs, *tree.args.args, *tree.args.kwonlyargs):
            name = parameter.arg
            if (types := self._source.constants.get(name)) is None:
                value = self._call(support.passed, _load(name))
            else:
                declared = self._hide(types), ast.Constant(name)
                value = self._call(require_constant, _load(name), *declared)
            prologue.append(_assign(name, value))
        return [_at_line_of(tree, statement) for statement in prologue] + self._block(tree.body)

    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, ast.stmt):
            return ast.copy_location(super().visit(node), node)
        located = [self._set_site(node)] if _may_reach_machine(node) else []
        new = super().visit(node)
        return [
            statement if hasattr(statement, "lineno") else _at_line_of(node, statement)
            for statement in located + (new if isinstance(new, list) else [new])
        ]

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if not isinstance(node.ctx, ast.Load):
            self._bound.add(node.id)
        elif isinstance(self._source.look_up(node.id), ConstExpr):
            return self._call(ConstExpr.unwrap, node)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        return self._apply(_APPLIED.get(type(node.op)), node.left, node.right) or node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        name = _APPLIED.get(type(node.ops[0])) if len(node.ops) == 1 else None
        return self._apply(name, node.left, node.comparators[0]) or node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        self.generic_visit(node)
        name = _APPLIED.get(type(node.op))
        if name and isinstance(node.target, ast.Name):
            value = self._apply(f"i{name}", _load(node.target.id), node.value)
            if value:
                return ast.copy_location(_assign(node.target.id, value), node)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        join = support.both if isinstance(node.op, ast.And) else support.either
        return reduce(lambda left, right: self._call(join, left, right), node.values)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return self._call(support.negate, node.operand) if isinstance(node.op, ast.Not) else node

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        return self._call(support.passed, node)

    def visit_match_case(self, node: ast.match_case) -> ast.match_case:
        # A pattern looks like an expression, but may hold no call.
        node.guard = node.guard and self.visit(node.guard)
        node.body = self._block(node.body)
        return node

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        rebound = self._rebound_in(node)
        self.generic_visit(node)
        node.test, after = self._settle_if_run_time(node.test, rebound)
        return [node, *after]

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        rebound = self._rebound_in(node)
        if isinstance(node.iter, ast.Call):
            node.iter.func = self._call(support.loop_maker, node.iter.func)
            ast.copy_location(node.iter.func, node.iter)
        self.generic_visit(node)
        node.iter, after = self._settle_if_run_time(node.iter, rebound)
        if not self._test_of(node).is_watched:
            return [node, *after]
        loop, again = self._watched(node)
        node.body.insert(0, _at_line_of(node, ast.Expr(again)))
        return [loop, *after]

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        rebound = self._rebound_in(node)
        self.generic_visit(node)
        loop, again = self._watched(node)
        node.test = ast.copy_location(ast.BoolOp(ast.And(), [again, node.test]), node.test)
        return [loop, *self._settle(rebound)]

    def visit_With(self, node: ast.With) -> list[ast.stmt]:
        rebound = self._rebound_in(node)
        self.generic_visit(node)
        match node.items:
            case [ast.withitem(ast.Call(ast.Attribute(attr="iterate")) as call, target)]:
                target = target or ast.Name(self._temporary(), ast.Store())
                body = [*node.body, _at_line_of(node, self._set_site(node))]
                loop = ast.For(target, call, body, [])
                return [ast.copy_location(loop, node), *self._settle(rebound)]
        return [node]

    def _test_of(self, loop: ast.stmt) -> LoopTest:
        return self._source.state(Loops).tests[loop.lineno, loop.col_offset]

    def _watched(self, loop: ast.stmt) -> tuple[ast.stmt, ast.expr]:
        """The loop under a `LoopWatch`, and the call that each of its turns must make."""
        watch = self._temporary()
        known = ast.Starred(self._call(self._test_of(loop).begin), ast.Load())
        start = self._call(LoopWatch, _load(_CORE), self._site(loop), known)
        again = ast.Call(ast.Attribute(_load(watch), "again", ast.Load()), [], [])
        return ast.With([ast.withitem(start, ast.Name(watch, ast.Store()))], [loop]), again

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return [new for statement in statements for new in self.visit(statement)]

    def _apply(self, name: str | None, left: ast.expr, right: ast.expr) -> ast.expr | None:
        """The operation through `support.apply`, unless Python's dispatch is sure to be right."""
        whole_literal = isinstance(left, ast.Constant) and type(left.value) is int
        if name is None or whole_literal or isinstance(right, ast.Constant):
            return None
        return self._call(support.apply, self._hide(getattr(operator, f"__{name}__")), left, right)

    def _rebound_in(self, block: ast.stmt) -> list[str]:
        return sorted(self._bound & assigned(block))

    def _settle(self, names: list[str]) -> list[ast.stmt]:
        """Make run-time values of the variables that a run-time block may have rebound."""
        unbound = ast.ExceptHandler(self._hide(NameError), None, [ast.Pass()])
        settled = (_assign(name, self._call(support.passed, _load(name))) for name in names)
        return [ast.Try([statement], [unbound], [], []) for statement in settled]

    def _settle_if_run_time(
        self, header: ast.expr, names: list[str]
    ) -> tuple[ast.expr, list[ast.stmt]]:
        if not names:
            return header, []
        kept = self._temporary()
        keep = ast.copy_location(ast.NamedExpr(ast.Name(kept, ast.Store()), header), header)
        return keep, [ast.If(self._call(support.is_run_time, _load(kept)), self._settle(names), [])]

    def _site(self, node: ast.stmt) -> ast.expr:
        index = ast.Constant(self._sites.index_of(node.lineno))
        return ast.Subscript(_load(SITES), index, ast.Load())

    def _set_site(self, node: ast.stmt) -> ast.stmt:
        return ast.Assign([ast.Attribute(_load(_CORE), "site", ast.Store())], self._site(node))

    def _temporary(self) -> str:
        self._temporaries += 1
        return f"@local{self._temporaries}"

    def _hide(self, value: Any) -> ast.expr:
        name = f"@{id(value):x}"
        self.hidden[name] = value
        return _load(name)

    def _call(self, function: Any, *arguments: ast.expr) -> ast.expr:
        return ast.Call(self._hide(function), list(arguments), [])


def _may_reach_machine(statement: ast.stmt) -> bool:
    """Whether the statement itself, not counting any block under it, calls or subscripts."""
    parts = ast.iter_child_nodes(statement)
    header = (part for part in parts if not isinstance(part, ast.stmt))
    return any(isinstance(n, ast.Call | ast.Subscript) for part in header for n in ast.walk(part))


def _load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _assign(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def _at_line_of(original: ast.stmt, new: ast.stmt) -> ast.stmt:
    new.lineno = new.end_lineno = original.lineno
    new.col_offset = new.end_col_offset = original.col_offset
    return new
