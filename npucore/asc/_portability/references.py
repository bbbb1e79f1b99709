"""What pyasc refuses in a function's signature, and in the outside names of all of its lines.

It looks at those names to make its cache key, so even a branch that a constant removes counts.
"""

import ast
import linecache
import re
from textwrap import dedent
from types import ModuleType
from typing import Any, get_args, get_origin

from npucore.asc import _scalars
from npucore.asc._language.constants import ConstExpr
from npucore.asc._portability import objects
from npucore.asc._portability.reading import ON_HOST, Reading
from npucore.asc._portability.values import UNKNOWN
from npucore.asc._source import NOT_FOUND, Source, is_api, is_users, source_of

BUILTINS = frozenset(
    {"dict", "float", "int", "isinstance", "issubclass", "len", "list", "range", "repr", "str"}
    | {"tuple", "type"}
)
_STRUCTS = "asc.language.core.struct"
# The names of our `asc` that pyasc lacks there, with the module that has them, if any.
NOT_IN_PYASC = {
    "npucore.asc": {
        "Struct": _STRUCTS, "Field": _STRUCTS, "StructField": _STRUCTS,
        "BatchOutMode": "asc.language.core.enums", "MatmulPolicy": "asc.language.core.enums",
        "pop_stack_buffer": "asc.language.basic.common",
        "bfloat16": "", "get_tiling_key": "",
    },
    "npucore.asc.adv": {"MatmulIterator": "asc.language.adv.matmul"},
}  # fmt: skip
# pyasc makes these with typing.Union.
_UNIONS = [value for name, value in vars(_scalars).items() if name.startswith("Runtime")]


def imports_asc(file: str) -> bool:
    """Whether a file uses pyasc's own name. Under `npucore.asc` there is no asc.language."""
    text = "".join(linecache.getlines(file))
    return bool(re.search(r"^\s*(import|from) asc\b", text, re.MULTILINE))


def check_signature(reading: Reading, source: Source, given: list[str]) -> None:
    """pyasc asks whether the annotation of each given argument is a subclass of ConstExpr."""
    for name in given:
        parameter = source.parameters[name]
        annotation = parameter.annotation
        origin = get_origin(annotation) or annotation
        if isinstance(annotation, str):
            what = f"the annotation of {name}, which is a string"
            hint = "remove `from __future__ import annotations`, and any quotes around a type"
        elif not isinstance(origin, type) or any(annotation is union for union in _UNIONS):
            what = f"the annotation of {name}, which is not a class"
            hint = "use a class such as int or asc.GlobalAddress, or no annotation"
        elif origin is ConstExpr and get_args(annotation) and not source.constants[name]:
            what = f"the annotation of {name}, since it cannot test a value against it"
            hint = "put a plain class in the brackets, as in asc.ConstExpr[tuple]"
        else:
            continue
        reading.reject(what, hint, at=source.site)


def check_names(reading: Reading, kernel: Source) -> None:
    _Names(reading, kernel, {}).read()


class _Names(ast.NodeVisitor):
    def __init__(self, reading: Reading, source: Source, seen: dict[Source, "_Names"]) -> None:
        self._reading, self._source, self._seen = reading, source, seen
        seen[source] = self
        self._locals = set(source.parameters)
        # The globals that pyasc has copied, each with the function that it copied it for.
        self._copies: dict[tuple[int, str], Source] = {}

    def read(self) -> None:
        self._reading.site = self._source.site
        if not re.search(r"^def\s", dedent(self._source.text), re.MULTILINE):
            what = f"{self._source.name}, which has a line that is indented less than its `def`"
            self._reading.reject(what, "indent that comment or string too")
        self.generic_visit(self._source.undecorated())

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.Assign([_, _, *_]):
                self._reject(node, "`a = b = c`", "assign each name on its own line")
            case ast.Assign([target]) | ast.AnnAssign(target) | ast.For(target):
                parts = target.elts if isinstance(target, ast.Tuple) else [target]
                self._locals |= {part.id for part in parts if isinstance(part, ast.Name)}
            case ast.Name(name, ast.Load()) if name not in self._locals and name not in BUILTINS:
                names = self._source.globals
                found = names.get(name)
                if found is None and name in self._source.cells:
                    found = self._source.look_up(name)
                return self._check(node, found, key=(id(names), name))
            case ast.Attribute(owner, name):
                holder = self.visit(owner)
                return None if holder is None else self._attribute(node, holder, name)
        self.generic_visit(node)
        return None

    def _attribute(self, node: ast.expr, holder: Any, name: str) -> Any:
        module = holder.__name__ if isinstance(holder, ModuleType) else ""
        home = NOT_IN_PYASC.get(module, {}).get(name)
        if home == "" or (home and imports_asc(self._source.file)):
            hint = f"import it from {home}" if home else "do without it"
            self._reject(node, f"{ast.unparse(node)}, which version 1.1.1 does not have", hint)
            return None
        found = objects.member(holder, name)
        if found is NOT_FOUND:
            self._reject(node, f"{ast.unparse(node)}, which does not exist", "correct the name")
            return None
        if isinstance(found, staticmethod | classmethod):
            found = found.__func__
        return None if found is UNKNOWN or isinstance(found, property) else self._check(node, found)

    def _check(self, node: ast.expr, found: Any, key: tuple[int, str] | None = None) -> Any:
        module = getattr(found, "__module__", None) or ""
        if helper := source_of(found):
            self._follow(node, helper)
        elif is_api(found) and not module.startswith(("npucore.asc.lib", "npucore.asc.runtime")):
            pass
        elif callable(found) and not isinstance(found, type) and module != "typing":
            hint = "put it under asc.jit, or " * is_users(found) + ON_HOST
            self._reject(node, f"the plain Python function {ast.unparse(node)} in a kernel", hint)
        elif key and found is not None and not isinstance(found, ModuleType | type):
            self._copies[key] = self._source
        return found

    def _follow(self, node: ast.expr, helper: Source) -> None:
        if helper not in self._seen:
            _Names(self._reading, helper, self._seen).read()
            return
        theirs = self._seen[helper]._copies
        for key in self._copies.keys() & theirs.keys():
            held = helper.globals.get(key[1])
            if _never_equal(held, copied=self._copies[key] is not theirs[key]):
                self._reject(
                    node,
                    f"the global {key[1]} in both {self._source.name} and {helper.name}, since it "
                    "cannot compare two copies of it",
                    "pass it as a ConstExpr parameter, or use plain numbers",
                )
        self._copies |= theirs

    def _reject(self, node: ast.stmt | ast.expr, what: str, hint: str) -> None:
        self._reading.site = self._source.site_of(node)
        self._reading.reject(what, hint)


def _never_equal(held: Any, *, copied: bool) -> bool:
    if getattr(type(held), "__module__", "") == "numpy" and getattr(held, "size", 1) > 1:
        return True
    if isinstance(held, float):
        return held != held
    return (
        copied
        and is_users(type(held))
        and not any("__eq__" in vars(cls) for cls in type(held).__mro__[:-1])
        and not objects.is_data(held)
    )
