"""A kernel function's syntax tree, the outside values that it names, and what it can call."""

import ast
import builtins
import inspect
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import copy
from functools import cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast, get_args, get_origin

from npucore.asc._language.constants import ConstExpr
from npucore.contract.findings import Site
from npucore.support import syntax
from npucore.support.errors import UsageError

NOT_FOUND: Any = object()
State = TypeVar("State")
Node = TypeVar("Node")

# Each binary operator's sign and the name of its special method; and its function, by its sign.
OPERATORS: dict[type, tuple[str, str]] = {
    ast.Add: ("+", "add"), ast.Sub: ("-", "sub"), ast.Mult: ("*", "mul"),
    ast.Div: ("/", "truediv"), ast.FloorDiv: ("//", "floordiv"), ast.Mod: ("%", "mod"),
    ast.Pow: ("**", "pow"), ast.LShift: ("<<", "lshift"), ast.RShift: (">>", "rshift"),
    ast.BitAnd: ("&", "and"), ast.BitOr: ("|", "or"), ast.BitXor: ("^", "xor"),
    ast.Eq: ("==", "eq"), ast.NotEq: ("!=", "ne"), ast.Lt: ("<", "lt"),
    ast.LtE: ("<=", "le"), ast.Gt: (">", "gt"), ast.GtE: (">=", "ge"),
}  # fmt: skip
FUNCTIONS = {sign: getattr(operator, f"__{word}__") for sign, word in OPERATORS.values()}
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Source:
    """One `def`, with the line and column numbers that it has in its file."""

    def __init__(self, function: Any) -> None:
        function = inspect.unwrap(function)
        if not isinstance(function, FunctionType) or function.__name__ == "<lambda>":
            raise UsageError(f"asc.jit needs a function made with def, not {function!r}")
        self.function = function
        self.name = function.__name__
        code = function.__code__
        if code.co_flags & _RESUMABLE:
            raise UsageError(f"asc.jit cannot run {self.name}, a generator or coroutine")
        self.file = code.co_filename
        try:
            lines, first = inspect.getsourcelines(code)
            self.text = "".join(lines)
            self._tree = _parse(self.text, first, self.name)
        except (OSError, SyntaxError):
            raise UsageError(
                f"asc.jit cannot read the source of {self.name} from {self.file}; "
                "define the kernel in a file"
            ) from None
        self.site = self.site_of(self._tree)
        self.body = self._tree.body
        self.signature = inspect.signature(function)
        self.parameters = self.signature.parameters
        self.is_method = next(iter(self.parameters), None) in ("self", "cls")
        self.is_variadic = bool(code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS))
        self.locals = {*code.co_varnames, *code.co_cellvars}
        self.cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        self.globals = function.__globals__
        self._states: dict[Any, Any] = {}

    def site_of(self, node: ast.stmt | ast.expr) -> Site:
        return Site(self.file, node.lineno)

    def undecorated(self) -> ast.FunctionDef:
        """The definition without its decorators. The nodes in it are shared: do not change them."""
        tree = copy(self._tree)
        tree.decorator_list = []
        return tree

    def state(self, factory: Callable[["Source"], State]) -> State:
        """This function's one object from `factory`, such as an analysis of it."""
        if factory not in self._states:
            self._states.setdefault(factory, factory(self))
        return cast("State", self._states[factory])

    @cached_property
    def constants(self) -> dict[str, tuple[type, ...]]:
        """The `ConstExpr` parameters, each with the types that it may take (any, if none)."""
        found = {}
        for name, parameter in self.parameters.items():
            annotation = parameter.annotation
            if isinstance(annotation, str):
                annotation = self._evaluate(annotation)
            if (get_origin(annotation) or annotation) is ConstExpr:
                kinds = get_args(annotation)
                found[name] = kinds if all(_checkable(kind) for kind in kinds) else ()
        return found

    def look_up(self, name: str) -> Any:
        """What a name from outside the function holds now, or `NOT_FOUND`."""
        if name in self.cells:
            with suppress(ValueError):
                return self.cells[name].cell_contents
        if name in self.locals or name in self.cells:
            return NOT_FOUND
        return self.globals.get(name, vars(builtins).get(name, NOT_FOUND))

    def resolve(self, node: ast.AST) -> Any:
        """The value of a name such as `TILE` or `asc.adv.Matmul`, or `NOT_FOUND`."""
        if isinstance(node, ast.Name):
            return self.look_up(node.id)
        if isinstance(node, ast.Attribute):
            owner = self.resolve(node.value)
            if isinstance(owner, ModuleType | type):
                return getattr(owner, node.attr, NOT_FOUND)
        return NOT_FOUND

    def outside(self, nodes: list[ast.stmt]) -> Iterator[ast.AST]:
        """The names in `nodes` that stand for values from outside the function."""
        pending: list[ast.AST] = list(nodes)
        while pending:
            node = pending.pop()
            if self.resolve(node) is NOT_FOUND:
                pending.extend(ast.iter_child_nodes(node))
            else:
                yield node

    def outside_values(self, nodes: list[ast.stmt]) -> Iterator[Any]:
        return map(self.resolve, self.outside(nodes))

    def _evaluate(self, annotation: str) -> Any:
        try:
            return eval(annotation, self.globals)
        except (NameError, AttributeError, TypeError, SyntaxError):
            # It names something local, so only its spelling is left to go by.
            return ConstExpr if annotation.partition("[")[0].endswith("ConstExpr") else None


def source_of(value: Any) -> Source | None:
    """The source behind a jit function."""
    source = getattr(value, "__dict__", {}).get("source")
    return source if isinstance(source, Source) else None


def is_api(value: Any) -> bool:
    """Whether a function, class or object is npucore's own."""
    module = getattr(value, "__module__", None)
    return isinstance(module, str) and module.startswith("npucore.")


def is_users(value: Any) -> bool:
    """Whether a function or class comes from neither Python, NumPy nor npucore."""
    package = (getattr(value, "__module__", None) or "builtins").partition(".")[0]
    return package not in sys.stdlib_module_names and package not in ("numpy", "npucore")


def reachable(starts: Iterable[Node], next_to: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """`starts`, and all that `next_to` leads to from them in any number of steps."""
    found: dict[Node, None] = {}
    pending = list(starts)
    while pending:
        if (node := pending.pop()) not in found:
            found[node] = None
            pending.extend(next_to(node))
    return list(found)


def reached_sources(values: Iterable[Any]) -> list[Source]:
    """The jit functions among `values` and their methods, and all that those name in turn."""
    return reachable(_sources_in(values), lambda each: _sources_in(each.outside_values(each.body)))


def names_in(source: Source, nodes: list[ast.stmt]) -> set[str]:
    """The API functions and classes that `nodes` name, under any alias, and the methods called."""
    values = source.outside_values(nodes)
    names = {getattr(v, "__name__", "") for v in values if is_api(v) and not source_of(v)}
    for call in _nodes_of(ast.Call, nodes):
        if isinstance(call.func, ast.Attribute) and not source_of(source.resolve(call.func)):
            names.add(call.func.attr)
    return names - {""}


def reached_names(*functions: Any) -> frozenset[str]:
    """`names_in` over jit functions and everything that they call, taken or not."""
    sources = reached_sources(functions)
    return frozenset(name for source in sources for name in names_in(source, source.body))


def mentioned(*trees: ast.AST) -> set[str]:
    return {name.id for name in _nodes_of(ast.Name, trees)}


def assigned(*trees: ast.AST) -> set[str]:
    return {name.id for name in _nodes_of(ast.Name, trees) if isinstance(name.ctx, ast.Store)}


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """The functions and classes that are defined in it, at any depth."""
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from nested_code(constant)


def _nodes_of(kind: type[Node], trees: Iterable[ast.AST]) -> list[Node]:
    return [node for tree in trees for node in ast.walk(tree) if isinstance(node, kind)]


def _sources_in(values: Iterable[Any]) -> Iterator[Source]:
    for value in values:
        if source := source_of(value):
            yield source
            continue
        for owner in (value if isinstance(value, type) else type(value)).__mro__:
            for member in vars(owner).values():
                wrapped = isinstance(member, staticmethod | classmethod)
                if source := source_of(member.__func__ if wrapped else member):
                    yield source


def _parse(text: str, first_line: int, name: str) -> ast.FunctionDef:
    # Nesting an indented definition, rather than dedenting it, keeps its columns and strings.
    indented = text[:1].isspace()
    module = syntax.parse("if True:\n" * indented + text)
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef) and node.name == name:
            return ast.increment_lineno(node, first_line - 1 - indented)
    raise OSError


def _checkable(kind: Any) -> bool:
    try:
        isinstance(None, kind)
    except TypeError:
        return False
    return True
