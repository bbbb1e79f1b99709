"""Finds the argument that made an `asc` call raise.

A call that works pays for no check. Once one has raised, its arguments are held against its
annotations. An error for which no argument is to blame stays as it is, since it may be ours.
"""

import dis
import inspect
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from numbers import Integral, Real
from types import CodeType, FrameType, TracebackType
from typing import Any, NamedTuple, SupportsIndex, get_args, get_origin, get_type_hints

import numpy as np

from npucore.asc import _binder
from npucore.asc._hints import PLAIN_TYPES, alternatives
from npucore.asc._tensors import BaseTensor
from npucore.contract.operands import ADDRESS_LIMIT, Pointer
from npucore.machine.core import current_core
from npucore.support.errors import UsageError

_WORDS = range(-(1 << 63), 1 << 64)
_SPELLINGS: dict[Any, str] = {
    **PLAIN_TYPES,
    str: "a string",
    Pointer: "a tensor",
    BaseTensor: "a tensor",
    Callable: "a function that gives one",
    slice: "a slice",
    list: "a list",
    tuple: "a list",
    Sequence: "a list",
}


class _Call(NamedTuple):
    name: str
    function: Callable[..., Any]


def explain(error: Exception) -> None:
    """Raise a plainer error if an argument is to blame; or add the call's name to a plain one."""
    _binder.explain(error)
    if "_unnamed" in vars(error):
        return
    ours = _after_the_last_user_frame(error.__traceback__)
    entered = next(((c, t.tb_frame) for t in ours if (c := _call_in(t.tb_frame))), None)
    if entered is None:
        return
    (name, function), frame = entered
    hints = get_type_hints(function)
    given = {key: frame.f_locals[key] for key in hints if key in frame.f_locals}
    misfit = next((m for key in given for m in _misfits(key, given[key], hints[key])), None)
    if _is_raise_statement(ours[-1]):
        if name.rpartition(".")[2] not in re.findall(r"\w+", str(error)):
            error.add_note(f"in {f'{misfit[0]} of ' if misfit else ''}asc.{name}")
    elif misfit:
        path, complaint, kind = misfit
        # The old traceback is the one that holds the kernel's line.
        plainer = kind(f"asc.{name}: {path} {complaint}").with_traceback(error.__traceback__)
        raise plainer from (error if sys.flags.dev_mode else None)
    elif isinstance(error, OverflowError | IndexError | TypeError):
        # NumPy raises these over an offset that fits none of its integers.
        for pointer in _pointers_in(list(given.values())):
            if abs(getattr(pointer, "offset", 0)) >= ADDRESS_LIMIT:
                current_core().beyond_addresses(name, pointer.region, pointer.offset)


def _pointers_in(value: Any) -> Iterator[Pointer]:
    if isinstance(value, Pointer):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _pointers_in(item)
    elif is_dataclass(value) and not isinstance(value, type):
        yield from _pointers_in([getattr(value, field.name) for field in fields(value)])


def _after_the_last_user_frame(entry: TracebackType | None) -> list[TracebackType]:
    """Our frames from the user's last call on, with those of the libraries that we called."""
    found: list[TracebackType] = []
    while entry is not None:
        package = entry.tb_frame.f_globals.get("__name__", "").partition(".")[0]
        if package in ("npucore", "numpy") or package in sys.stdlib_module_names:
            found.append(entry)
        else:
            found = []
        entry = entry.tb_next
    return found


def _is_raise_statement(entry: TracebackType) -> bool:
    frame = entry.tb_frame
    raises = dis.opname[frame.f_code.co_code[entry.tb_lasti]] == "RAISE_VARARGS"
    return raises and frame.f_globals["__name__"].startswith("npucore.")


def _call_in(frame: FrameType) -> _Call | None:
    """The public call that runs in a frame. Calls from one factory differ in their closures."""
    instance = frame.f_locals.get("self")
    for call in _public_calls().get(frame.f_code, ()):
        closure = inspect.getclosurevars(call.function).nonlocals
        if all(frame.f_locals.get(key) is value for key, value in closure.items()):
            if instance is None:
                return call
            method = call.name.partition(".")[2]
            suffix = "[...]" if method in ("__getitem__", "__call__") else f".{method}".rstrip(".")
            return call._replace(name=type(instance).__name__ + suffix)
    return None


@cache
def _public_calls() -> dict[CodeType, list[_Call]]:
    found: dict[CodeType, list[_Call]] = {}
    for name, value in vars(sys.modules["npucore.asc"]).items():
        members = {name: value}
        if inspect.isclass(value):
            methods = inspect.getmembers(value, inspect.isfunction)
            members = {
                f"{name}.{key}".removesuffix(".__init__"): method
                for key, method in methods
                if key[0] != "_" or key[1] == "_"
            }
        for spelled, member in members.items():
            for form in getattr(member, "forms", [member]) if inspect.isfunction(member) else ():
                if inspect.isfunction(form):
                    found.setdefault(form.__code__, []).append(_Call(spelled, form))
    return found


def _misfits(path: str, value: Any, annotation: Any) -> Iterator[tuple[str, str, type[Exception]]]:
    """Each part of an argument that its annotation excludes, with what is wrong with it."""
    options = alternatives(annotation)
    fitting = [option for option in options if _takes(get_origin(option) or option, value)]
    if not fitting:
        wanted = " or ".join(dict.fromkeys(map(_spelled, options)))
        given = repr(value) if isinstance(value, Real | None) else type(value).__name__
        yield path, f"must be {wanted}, not {given}", TypeError
    elif isinstance(value, int) and int(value) not in _WORDS:
        yield path, "does not fit 64 bits", UsageError
    elif isinstance(value, list | tuple):
        for place, item in enumerate(value):
            yield from _misfits(f"{path}[{place}]", item, (get_args(fitting[0]) or [Any])[0])
    elif is_dataclass(value) and not isinstance(value, type):
        hints = get_type_hints(type(value))
        for name in (field.name for field in fields(value)):
            yield from _misfits(f"{path}.{name}", getattr(value, name), hints[name])


def _takes(kind: Any, value: object) -> bool:
    if kind in (int, SupportsIndex):
        return isinstance(value, Integral)
    if kind in (float, bool):
        return isinstance(value, Real | np.bool_)
    if kind in (list, tuple, Sequence):
        return isinstance(value, list | tuple)
    if kind is Callable:
        return callable(value) and not isinstance(value, Pointer | type)
    if kind is Any or not isinstance(kind, type):
        return True
    if issubclass(kind, Enum) and isinstance(value, Integral):
        return value in [member.value for member in kind]
    return isinstance(value, kind)


def _spelled(annotation: Any) -> str:
    kind = get_origin(annotation) or annotation
    return _SPELLINGS.get(kind) or f"an asc.{kind.__name__}"
