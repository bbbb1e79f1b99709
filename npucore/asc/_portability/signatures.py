"""The forms in which pyasc takes each call, as signatures.txt has them, and what fits each.

An entry is some names, then forms: `(dst src: local; count: int32, is_set_mask?: flag) -> int32`.
Indented lines continue an entry, and `$name = ...` is a piece of text to use later. A parameter
with `?` may be left out, `/` and `*` are as in Python, and pyasc tests the Python class of the
parameters after `;` before it converts them. `|` parts the kinds that a parameter takes:

| Kind | Takes |
|---|---|
| `int32`, `half`, `bit`, ... | a number, converted to that type |
| `bool8`, `truth` | a bool, converted to int8; any number, converted to a bool |
| `=src` | a number, converted to the type of `src` |
| `number`, `integer`, `signed`, `only_bit`, `only_int32` | such a number, as it is |
| `fixed_int32`, `0..3`, `flag`, `False` | a constant of that type or range, or a constant bool |
| `local`, `global`, `tensor`, `address`, `dtype` | any, or as in `[half int8]` and `[=src]` |
| `list[kind]`, `sequence[kind]` | a list, or a list or tuple |
| a class's name, `str`, `None`, `any` | what they say |

A result is a kind, or several for a tuple. Nothing can use a `raw` or `dropped` one.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache
from pathlib import Path
from string import Template

from npucore.asc._dtypes import DataType
from npucore.asc._portability import scalars
from npucore.asc._portability.reading import Reading
from npucore.asc._portability.values import (
    BIT,
    INT32,
    LOCAL_TENSORS,
    TENSORS,
    Constant,
    Group,
    Instance,
    Record,
    RunTime,
    Scope,
    Value,
    class_of,
    dtype_in,
    type_of,
)
from npucore.asc._source import is_api
from npucore.ascendc import enums

_TYPES = {"half": DataType("float16"), "bit": BIT, "truth": BIT, "bool8": DataType("int8")} | {
    name: DataType(name)
    for name in ("float32", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)))
}
_UNCONVERTED: dict[str, Callable[[DataType], bool]] = {
    "number": DataType.is_numeric,
    "integer": DataType.is_int,
    "signed": DataType.is_signed,
    "only_bit": lambda dtype: dtype is BIT,
    "only_int32": lambda dtype: dtype is INT32,
}
_INSTANCES = {
    "local": LOCAL_TENSORS,
    "global": ("GlobalTensor",),
    "tensor": TENSORS,
    "address": ("GlobalAddress",),
}
_WORDS = {
    "local": "a LocalTensor", "global": "a GlobalTensor", "address": "a GlobalAddress",
    "tensor": "a tensor", "list": "a list", "sequence": "a list", "None": "None", "str": "a string",
    "dtype": "a data type", "flag": "a constant bool", "False": "False", "bit": "a bool",
    "bool8": "a bool", "truth": "a bool",
    "only_bit": "a bool", "only_int32": "an int32", "signed": "a signed integer",
    "half": "a float", "float32": "a float", "=": "a float", "number": "a number",
}  # fmt: skip
# These are plain Python objects in pyasc, so the host may make them too.
_HOST_MADE = ("MatmulType", "Aipp")


@dataclass(frozen=True)
class Parameter:
    kinds: tuple[str, ...]
    optional: bool
    # Whether pyasc tests the argument's Python class.
    strict: bool

    def kind_for(self, value: Value) -> str | None:
        """The first of its kinds that the value belongs to."""
        return next((kind for kind in self.kinds if _is_of(kind, value, strict=self.strict)), None)


@dataclass(frozen=True)
class Form:
    parameters: Mapping[str, Parameter]
    # The parameters that may be given by position, and those that may be given by name.
    positional: Sequence[str]
    named: Sequence[str]
    results: Sequence[str]

    def bind(self, args: list[Value], keywords: Scope) -> Scope | None:
        """The arguments by name, unless their number or their names do not fit."""
        given = dict(zip(self.positional, args, strict=False))
        if len(given) < len(args) or any(n in given or n not in self.named for n in keywords):
            return None
        given |= keywords
        complete = all(each.optional or name in given for name, each in self.parameters.items())
        return given if complete else None

    def misfit(self, given: Scope) -> tuple[str, str] | None:
        """What is wrong with the first argument that is of none of its kinds, and what would do."""
        for name, value in given.items():
            parameter = self.parameters[name]
            if parameter.kind_for(value) is None:
                found, held = class_of(value), value.value if isinstance(value, Constant) else None
                if is_api(held) and type(held).__name__ in parameter.kinds:
                    return f"{found} from the host as {name}", "pass one that the kernel makes"
                wanted = " or ".join(dict.fromkeys(map(_spelled, parameter.kinds)))
                return f"{found} as {name}", f"pass {wanted}"
        return None

    def check(self, reading: Reading, call: str, given: Scope) -> None:
        """Convert each argument, as pyasc does once it has chosen this form."""
        for name, parameter in self.parameters.items():
            if name in given and (kind := parameter.kind_for(given[name])):
                _check(reading, kind, given[name], given, f" as {name} of {call}")

    def __str__(self) -> str:
        words = [name + "=..." * each.optional for name, each in self.parameters.items()]
        if len(self.positional) < len(words):
            words.insert(len(self.positional), "*")
        if len(self.named) < len(self.parameters):
            words.insert(len(self.parameters) - len(self.named), "/")
        return f"({', '.join(words)})"


def names() -> list[str]:
    """Every call that pyasc has."""
    return list(_table()[0])


@cache
def forms_of(name: str) -> tuple[Form, ...]:
    """The forms of a call such as `add`, `adv.exp` or `TPipe.reset`; none if pyasc lacks it."""
    entries, pieces = _table()
    text = Template(entries.get(name, "")).substitute(pieces)
    return tuple(_form(*found) for found in re.findall(r"\((.*?)\)(?: -> ([^(]*))?", text))


@cache
def _table() -> tuple[dict[str, str], dict[str, str]]:
    text = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8")
    entries: dict[str, str] = {}
    pieces = {}
    for line in text.replace("\n    ", " ").splitlines():
        if line.startswith("$"):
            name, _, pieces[name[1:]] = line.partition(" = ")
        elif not line.startswith("#"):
            names, _, forms = line.partition("(")
            entries |= {name: f"{entries.get(name, '')}({forms}" for name in names.split()}
    return entries, pieces


def _form(inside: str, results: str) -> Form:
    parameters: dict[str, Parameter] = {}
    marks: dict[str, int] = {}
    for group in re.findall(r";|[^,; ][^,;]*", inside):
        names, _, kinds = group.partition(": ")
        if not kinds:
            marks[names] = len(parameters)
            continue
        for word in names.split():
            name, taken = word.removesuffix("?"), tuple(map(str.strip, kinds.split("|")))
            parameters[name] = Parameter(taken, word != name, strict=";" in marks)
    order = list(parameters)
    return Form(parameters, order[: marks.get("*")], order[marks.get("/") :], results.split())


@cache
def _split(kind: str) -> tuple[str, str]:
    """`local[half int8]` gives `local` and `half int8`, and `=src` gives `=` and `=src`."""
    head, _, detail = kind.partition("[")
    return ("=", kind) if kind.startswith("=") else (head, detail.removesuffix("]"))


def _is_of(kind: str, value: Value, *, strict: bool) -> bool:
    head, detail = _split(kind)
    if head == "any" or class_of(value) is None:
        return True
    held = value.value if isinstance(value, Constant) else value
    if head in _TYPES or head == "=" or head in _UNCONVERTED:
        if isinstance(value, RunTime):
            return True
        wanted = {"half": float, "float32": float, "=": float, "bit": bool, "bool8": bool}
        # The conversion has better words for a NumPy number.
        loose = isinstance(held, int | float) or type(held).__module__ == "numpy"
        return isinstance(held, wanted.get(head, int)) if strict and head != "truth" else loose
    if head.startswith("fixed_") or ".." in head:
        return isinstance(held, int if strict or head[0] == "f" else int | float)
    match head, value:
        case "flag", _:
            return isinstance(held, bool if strict else int | float | None)
        case "False", _:
            return held is False
        case "list" | "sequence", Group(items, cls):
            fits = all(_is_of(detail, item, strict=False) for item in items)
            return fits and (cls is list or head == "sequence" or not strict)
        case "dtype", Constant(DataType()):
            return True
        case _, Instance(kind=found):
            return found in _INSTANCES.get(head, (head,))
        case _, Record(cls):
            return cls.__name__ == head
        case _, Constant():
            name = "None" if held is None else type(held).__name__
            if is_api(held) and not isinstance(held, Enum):
                return name == head and name.startswith(_HOST_MADE)
            return name == head or (isinstance(held, int) and not strict and hasattr(enums, head))
    return False


def _spelled(kind: str) -> str:
    head, _ = _split(kind)
    if head.startswith("fixed_") or ".." in head:
        return "a constant integer"
    integer = head in _TYPES or head in _UNCONVERTED
    return _WORDS.get(head) or ("an integer" if integer else f"a {head}")


def _check(reading: Reading, kind: str, value: Value, given: Scope, role: str) -> None:
    head, detail = _split(kind)
    if head in _TYPES or head.startswith("fixed_"):
        scalars.convert(reading, value, _TYPES[head.removeprefix("fixed_")], role)
    elif head == "=":
        if target := dtype_in(given.get(detail[1:])):
            scalars.convert(reading, value, target, role)
    elif head in _UNCONVERTED:
        value = scalars.convert(reading, value, None, role)
        if isinstance(value, RunTime) and value.dtype and not _UNCONVERTED[head](value.dtype):
            reading.reject(f"a value of type {value.dtype}{role}", f"pass {_spelled(head)}")
    elif ".." in head:
        low, high = map(int, head.split(".."))
        if isinstance(value, Constant) and not low <= value.value <= high:
            reading.reject(f"{value.value}{role}", f"pass {low}" + f" to {high}" * (low < high))
    elif isinstance(value, Group) and detail:
        for item in value.items:
            _check(reading, detail, item, given, role)
    elif head != "any":
        reading.use(value)
        dtype = dtype_in(value)
        allowed = [_TYPES.get(word) or dtype_in(given.get(word[1:])) for word in detail.split()]
        limited = dtype and allowed and None not in allowed
        if scalars.has_type(reading, dtype) and limited and dtype not in allowed:
            found = type_of(value) or dtype
            reading.reject(f"{found}{role}", f"use {' or '.join(map(str, allowed))} there")
