"""A kernel function's syntax tree, and the outside values that it names."""

import ast
import builtins
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy, deepcopy
from functools import cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast, get_args, get_origin

from npucore.asc._front.constants import ConstExpr
from npucore.contract.findings import Site
from npucore.support import syntax
from npucore.support.errors import UsageError

UNKNOWN: Any = object()
State = TypeVar("State")


class Source:
    """One `def`, with the line and column numbers that it has in its file."""

    def __init__(self, function: Any) -> None:
        function = inspect.unwrap(function)
        if not isinstance(function, FunctionType) or function.__name__ == "<lambda>":
            raise UsageError(f"asc.jit needs a function made with def, not {function!r}")
        self.function = function
        self.name = function.__name__
        code = function.__code__
        if code.co_flags & (
            inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
        ):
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
        self.site = Site(self.file, self._tree.lineno)
        self.signature = inspect.signature(function)
        self.cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        self._states: dict[Any, Any] = {}
        self._locals = {*code.co_varnames, *code.co_cellvars}

    @property
    def body(self) -> list[ast.stmt]:
        return self._tree.body

    def undecorated(self) -> ast.FunctionDef:
        """The definition's own nodes, not to be changed, without its decorators."""
        tree = copy(self._tree)
        tree.decorator_list = []
        return tree

    def state(self, factory: Callable[["Source"], State]) -> State:
        """This function's one object from `factory`, such as an analysis of it."""
        if factory not in self._states:
            self._states.setdefault(factory, factory(self))
        return cast("State", self._states[factory])

    def copy_tree(self) -> ast.FunctionDef:
        return deepcopy(self._tree)

    @cached_property
    def constants(self) -> dict[str, tuple[type, ...]]:
        """The `ConstExpr` parameters, each with the types that it may take (any, if none)."""
        found = {}
        for name, parameter in self.signature.parameters.items():
            annotation = parameter.annotation
            if isinstance(annotation, str):
                annotation = self._evaluate(annotation)
            if (get_origin(annotation) or annotation) is ConstExpr:
                kinds = get_args(annotation)
                found[name] = kinds if all(_checkable(kind) for kind in kinds) else ()
        return found

    def look_up(self, name: str) -> Any:
        """What a name from outside the function holds now, or `UNKNOWN`."""
        if name in self.cells:
            with suppress(ValueError):
                return self.cells[name].cell_contents
        if name in self._locals or name in self.cells:
            return UNKNOWN
        return self.function.__globals__.get(name, vars(builtins).get(name, UNKNOWN))

    def resolve(self, node: ast.AST) -> Any:
        """The value of a name such as `TILE` or `asc.adv.Matmul`, or `UNKNOWN`."""
        if isinstance(node, ast.Name):
            return self.look_up(node.id)
        if isinstance(node, ast.Attribute):
            owner = self.resolve(node.value)
            if isinstance(owner, ModuleType | type):
                return getattr(owner, node.attr, UNKNOWN)
        return UNKNOWN

    def outside(self, nodes: list[ast.stmt]) -> Iterator[ast.AST]:
        """The names in `nodes` that stand for values from outside the function."""
        pending: list[ast.AST] = list(nodes)
        while pending:
            node = pending.pop()
            if self.resolve(node) is UNKNOWN:
                pending.extend(ast.iter_child_nodes(node))
            else:
                yield node

    def outside_values(self, nodes: list[ast.stmt]) -> Iterator[Any]:
        return map(self.resolve, self.outside(nodes))

    def _evaluate(self, annotation: str) -> Any:
        try:
            return eval(annotation, self.function.__globals__)
        except (NameError, AttributeError, TypeError, SyntaxError):
            # It names something local, so only its spelling is left to go by.
            return ConstExpr if annotation.partition("[")[0].endswith("ConstExpr") else None


def mentioned(*trees: ast.AST) -> set[str]:
    return {name.id for name in _names(trees)}


def assigned(*trees: ast.AST) -> set[str]:
    return {name.id for name in _names(trees) if isinstance(name.ctx, ast.Store)}


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """The functions and classes that are defined in it, at any depth."""
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from nested_code(constant)


def _names(trees: tuple[ast.AST, ...]) -> list[ast.Name]:
    return [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)]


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
