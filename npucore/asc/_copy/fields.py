"""Turning a struct of pyasc's into the named tuple that an instruction takes."""

from collections.abc import Callable
from operator import attrgetter, index
from typing import Any, TypeVar

Fields = TypeVar("Fields", bound=tuple[int, ...])


def reader(fields: type[Fields]) -> Callable[[object], Fields]:
    """A function that takes each of the named tuple's fields from a struct, as an integer."""
    named: Any = fields
    values = attrgetter(*named._fields)

    def read(params: object) -> Fields:
        try:
            return tuple.__new__(fields, map(index, values(params)))
        except TypeError:
            raise TypeError(f"{params!r} needs integers for {', '.join(named._fields)}") from None

    return read
