"""Reads signatures.txt: the forms in which pyasc takes each call.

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
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from string import Template
from typing import TypeVar

Given = TypeVar("Given")


@dataclass(frozen=True)
class Parameter:
    name: str
    kinds: tuple[str, ...]
    optional: bool
    # Whether pyasc tests the argument's Python class.
    strict: bool


@dataclass(frozen=True)
class Form:
    parameters: Mapping[str, Parameter]
    # The parameters that may be given by position, and those that may be given by name.
    positional: Sequence[str]
    named: Sequence[str]
    results: Sequence[str]

    def bind(self, args: Sequence[Given], keywords: Mapping[str, Given]) -> dict[str, Given] | None:
        """The arguments by name, unless their number or their names do not fit."""
        given = dict(zip(self.positional, args, strict=False))
        if len(given) < len(args) or any(n in given or n not in self.named for n in keywords):
            return None
        given |= keywords
        complete = all(each.optional or name in given for name, each in self.parameters.items())
        return given if complete else None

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
            parameters[name] = Parameter(name, taken, word != name, strict=";" in marks)
    order = list(parameters)
    return Form(parameters, order[: marks.get("*")], order[marks.get("/") :], results.split())
