"""Asks a hook, and checks the answer against the types in its specification."""

from collections import abc
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

from npucore.contract.hardware import Soc
from npucore.hookspecs import FAMILIES
from npucore.plugins import registry
from npucore.support.errors import BackendError

_RETURNS = {
    name: spec.__annotations__["return"]
    for family in FAMILIES
    for name, spec in vars(family).items()
    if name.startswith("npucore_")
}


# A sentence on each thing that is wrong.
Problems = Iterator[str]


class Inapplicable(Exception):  # noqa: N818 (it is no error)
    """The backend does not offer what a check is about."""


def ask(soc: Soc, hook: str, *, required: bool = False, **arguments: Any) -> Any:
    """The backend's own answer, with no plugin's. Raises if it is not of the specified type."""
    caller = getattr(registry().hooks(soc), hook)
    backend = registry().backends[soc.backend].plugin
    offered = {"soc": soc, **arguments}
    answer = None
    for own in caller.get_hookimpls():
        if own.plugin is backend and answer is None and not (own.wrapper or own.hookwrapper):
            answer = own.function(*(offered[name] for name in own.argnames))
    if isinstance(answer, abc.Iterator):
        answer = list(answer)
    if answer is None and required:
        raise BackendError(f"{hook} gives no answer, and no kernel can run without one")
    if problem := misfit(answer, _RETURNS[hook], f"{hook}()"):
        raise BackendError(problem)
    return answer


def misfit(value: Any, hint: Any, where: str) -> str | None:
    """The first place at which `value` is not what `hint` says."""
    origin, parts = get_origin(hint) or hint, get_args(hint)
    if origin is UnionType:
        if value is None and NoneType in parts:
            return None
        problems = [misfit(value, part, where) for part in parts if part is not NoneType]
        return problems[0] if all(problems) else None
    if hint is Any or not isinstance(origin, type):
        return None
    # A string is a collection of letters, but never the collection of words that was meant.
    is_text = isinstance(value, str) and origin in (abc.Iterable, abc.Sequence)
    accepted = {float: (int, float), frozenset: abc.Set}.get(origin, origin)
    if is_text or not isinstance(value, accepted):  # type: ignore[arg-type]
        return f"{where} must be of type {origin.__name__}, not {value!r:.60}"
    if origin is tuple and ... not in parts and len(value) != len(parts):
        return f"{where} must have {len(parts)} items, not {len(value)}"
    return next(filter(None, (misfit(*part) for part in _parts(value, hint, where))), None)


def _parts(value: Any, hint: Any, where: str) -> abc.Iterator[tuple[Any, Any, str]]:
    origin, parts = get_origin(hint), get_args(hint)
    if is_dataclass(hint):
        for field in fields(hint):
            yield getattr(value, field.name), field.type, f"{where}.{field.name}"
    elif origin is abc.Mapping:
        for key, item in value.items():
            yield key, parts[0], f"a key of {where}"
            yield item, parts[1], f"{where}[{getattr(key, 'name', key)}]"
    elif origin is tuple and ... not in parts:
        yield from ((item, part, where) for item, part in zip(value, parts, strict=True))
    elif origin in (tuple, frozenset, abc.Iterable, abc.Sequence):
        yield from ((item, parts[0], f"{where}[{index}]") for index, item in enumerate(value))
