"""A TOML table whose every complaint names the file and the key."""

import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import MISSING, fields
from enum import Enum
from pathlib import Path
from typing import Any, NoReturn, Self, TypeVar

from npucore.contract.hardware import Pipe, Space
from npucore.numerics.dtypes import DTYPES
from npucore.support.errors import BackendError, did_you_mean

Value = TypeVar("Value")
Member = TypeVar("Member", bound=Enum)
# Turns a word into what it names, or raises ValueError.
Parser = Callable[[str], Value]

_REQUIRED: Any = object()
_TYPE_NAMES = {
    bool: "true or false",
    dict: "a table",
    int: "a whole number",
    list: "a list of tables",
    str: "a string",
}


class Table:
    """Each getter takes a key and, if the key may be absent, a default."""

    def __init__(self, path: Path, rows: Mapping[str, Any], prefix: str = "") -> None:
        self.path = path
        self.rows = rows
        self._prefix = prefix

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls(path, tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise BackendError(f"cannot read {path}: {reason}") from None

    def __iter__(self) -> Iterator[str]:
        return iter(self.rows)

    def refuse(self, key: str, problem: str) -> NoReturn:
        raise BackendError(f"{self.path}: {self._prefix}{key}: {problem}") from None

    def only(self, keys: str) -> Self:
        """Refuse every key but these words, so that a misspelt option is not ignored."""
        self.keyed(one_of(keys.split(), "key"))
        return self

    def keyed(self, parse: Parser[Value]) -> dict[Value, str]:
        """The keys, by what they name."""
        return {self._parsed(key, key, parse): key for key in self}

    def get(self, key: str, kind: type[Value], default: Value = _REQUIRED) -> Value:
        value: Value = self.rows.get(key, default)
        if value is _REQUIRED:
            self.refuse(key, "is missing")
        if key in self.rows and type(value) is not kind:
            self.refuse(key, f"must be {_TYPE_NAMES[kind]}, not {value!r:.60}")
        return value

    def number(self, key: str, default: int = _REQUIRED, *, least: int = 0) -> int:
        if (value := self.get(key, int, default)) < least:
            self.refuse(key, f"must be at least {least}, not {value}")
        return value

    def word(self, key: str, parse: Parser[Value], default: str = _REQUIRED) -> Value:
        return self._parsed(key, self.get(key, str, default).strip(), parse)

    def words(self, key: str, parse: Parser[Value], default: str = _REQUIRED) -> tuple[Value, ...]:
        return tuple(self._parsed(key, word, parse) for word in self.get(key, str, default).split())

    def table(self, key: str, *, optional: bool = False) -> "Table":
        rows = self.get(key, dict, {} if optional else _REQUIRED)
        return Table(self.path, rows, f"{self._prefix}{key}.")

    def tables(self, key: str, *, optional: bool = False) -> list["Table"]:
        items = self.get(key, list, [] if optional else _REQUIRED)
        numbered = {f"{key}[{number}]": item for number, item in enumerate(items)}
        return [Table(self.path, numbered, self._prefix).table(name) for name in numbered]

    def build(self, kind: type[Value], /, **given: object) -> Value:
        """A dataclass. A switch, number or string that is not `given` is the key of its name."""
        for field in fields(kind):  # type: ignore[arg-type]
            wanted = field.name in self.rows or field.default is MISSING
            if wanted and field.name not in given and field.type in (bool, int, str):
                name, of_type = field.name, field.type
                given[name] = self.number(name) if of_type is int else self.get(name, of_type)
        return kind(**given)

    def record(self, kind: type[Value], /, **given: object) -> Value:
        """As `build`, for a table that has no other keys than the dataclass's fields."""
        return self.only(field_names(kind)).build(kind, **given)

    def _parsed(self, key: str, word: str, parse: Parser[Value]) -> Value:
        try:
            return parse(word)
        except ValueError as error:
            self.refuse(key, str(error))


def field_names(kind: type) -> str:
    return " ".join(field.name for field in fields(kind))


def one_of(known: Iterable[str], what: str) -> Parser[str]:
    names = list(known)

    def parse(word: str) -> str:
        if word not in names:
            advice = did_you_mean(word, names) or f"; use {', '.join(names)}"
            raise ValueError(f"unknown {what} {word!r}{advice}")
        return word

    return parse


def member_of(members: type[Member], what: str) -> Parser[Member]:
    known = one_of(members.__members__, what)
    return lambda word: members[known(word)]


def pair_of(parse: Parser[Value], separator: str) -> Parser[tuple[Value, Value]]:
    def parse_pair(word: str) -> tuple[Value, Value]:
        source, found, destination = word.partition(separator)
        if not found:
            raise ValueError(f"{word!r} must read SOURCE{separator}DESTINATION")
        return parse(source), parse(destination)

    return parse_pair


PIPE = member_of(Pipe, "pipe")
SPACE = member_of(Space, "memory")
DTYPE = one_of(DTYPES, "dtype")
