"""Which of asc's names a kernel can reach, through the functions that it calls too."""

import ast
from collections.abc import Iterable, Iterator
from typing import Any

from npucore.asc._source.functions import Source


def source_of(value: Any) -> Source | None:
    """The source behind a jit function."""
    source = getattr(value, "__dict__", {}).get("source")
    return source if isinstance(source, Source) else None


def is_api(value: Any) -> bool:
    """Whether a function, class or object is npucore's own."""
    module = getattr(value, "__module__", None)
    return isinstance(module, str) and module.startswith("npucore.")


def reached_sources(values: Iterable[Any]) -> list[Source]:
    """The jit functions among `values` and their methods, and all that those name in turn."""
    found: dict[Source, None] = {}
    pending = list(values)
    while pending:
        for source in _sources_in(pending.pop()):
            if source not in found:
                found[source] = None
                pending.extend(source.outside_values(source.body))
    return list(found)


def names_in(source: Source, nodes: list[ast.stmt]) -> set[str]:
    """The API functions and classes that `nodes` name, under any alias, and the methods called."""
    values = source.outside_values(nodes)
    names = {getattr(v, "__name__", "") for v in values if is_api(v) and not source_of(v)}
    for statement in nodes:
        for node in ast.walk(statement):
            match node:
                case ast.Call(ast.Attribute(attr=name) as callee):
                    if not source_of(source.resolve(callee)):
                        names.add(name)
    return names - {""}


def reached_names(*functions: Any) -> frozenset[str]:
    """`names_in` over jit functions and everything that they call, taken or not."""
    sources = reached_sources(functions)
    return frozenset(name for source in sources for name in names_in(source, source.body))


def _sources_in(value: Any) -> Iterator[Source]:
    if source := source_of(value):
        yield source
        return
    for owner in (value if isinstance(value, type) else type(value)).__mro__:
        for member in vars(owner).values():
            inner = member.__func__ if isinstance(member, staticmethod | classmethod) else member
            if source := source_of(inner):
                yield source
