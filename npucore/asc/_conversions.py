"""What each annotation takes as an argument, and what the function then receives."""

import sys
from collections.abc import Callable, Sequence, Sized
from dataclasses import MISSING, dataclass, field, fields, is_dataclass, make_dataclass, replace
from enum import Enum, IntEnum
from functools import partial
from math import isfinite
from numbers import Integral, Real
from operator import attrgetter, call, index
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    SupportsFloat,
    SupportsIndex,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np

from npucore.asc._dtypes import DataType
from npucore.asc._scalars import Integer
from npucore.contract.operands import Immediate, Operand, Pointer
from npucore.numerics.dtypes import DType
from npucore.support.errors import UsageError

Convert = Callable[[Any], Any]
Struct = TypeVar("Struct", bound=type)
# Only True or False, so that it tells forms apart. `bool` takes any integer.
Flag = Literal[True, False]

_WORDS: dict[object, str] = {
    int: "an integer",
    SupportsIndex: "an integer",
    Integer: "an integer",
    IntEnum: "an integer",
    float: "a number",
    Immediate: "a number",
    bool: "True or False",
    Literal: "True or False",
    NoneType: "None",
    str: "a string",
    Pointer: "a tensor",
    Operand: "a tensor",
    DType: "a data type such as asc.float32",
    DataType: "a data type such as asc.float32",
    Callable: "a function",
    Sequence: "a list",
    tuple: "a list",
}
# The library's struct that each of pyasc's stands for.
_FROZEN: dict[type, type] = {}


@dataclass(frozen=True)
class Rules:
    """How strictly one part of pyasc takes its arguments."""

    # What an `int` must fit. `SupportsIndex` marks a parameter that is wider.
    bits: int | None = None
    # Whether integers and the members of pyasc's enums stand for each other. They do in structs.
    loose_enums: bool = False
    # Whether an integer parameter takes a float, and drops its fraction.
    truncates: bool = False
    # Whether an integer parameter takes True and False.
    counts_bools: bool = True
    # What an argument of the wrong class raises.
    refusal: type[Exception] = TypeError


class MisfitError(Exception):
    """What is wrong with an argument. The binder adds the call, and raises a `kind`, if given."""

    def __init__(self, complaint: str, kind: type[Exception] | None = None) -> None:
        self.complaint = complaint
        self.kind = kind
        self.path = ""


def keep(value: Any) -> Any:
    return value


class Accepted(dict[type, Convert | None]):
    """For one annotation, the conversion of each class of argument. None refuses the class."""

    def __init__(self, annotation: Any, rules: Rules) -> None:
        self._options = _alternatives(annotation)
        self._rules = rules

    def __missing__(self, cls: type) -> Convert | None:
        options = [cls] if cls is NoneType and cls in self._options else self._options
        found = (_conversion(option, cls, self._rules) for option in options)
        self[cls] = convert = next(filter(None, found), None)
        return convert

    def __str__(self) -> str:
        return " or ".join(dict.fromkeys(map(self._words, self._options)))

    def is_immediate(self, cls: type) -> bool:
        """Whether such an argument is a number that takes a tensor's element type."""
        return Immediate in self._options and issubclass(cls, SupportsFloat)

    def convert(self, value: Any, path: str = "") -> Any:
        """`path` names the value in an error."""
        try:
            if (convert := self[type(value)]) is None:
                raise self._misfit(value)
            try:
                return convert(value)
            except TypeError:
                # An array has `__index__` too, which fails unless it holds one integer.
                raise self._misfit(value) from None
        except MisfitError as misfit:
            misfit.path = path + misfit.path
            raise

    def _misfit(self, value: object) -> MisfitError:
        shown = isinstance(value, Real | None) and not isinstance(value, Enum)
        name = type(value).__name__
        # The host library has enums of its own, with the names of a kernel's.
        if isinstance(value, Enum) and name in str(self).split():
            name = "another class of that name"
        return MisfitError(f"must be {self}, not {value if shown else name}")

    def _words(self, annotation: Any) -> str:
        kind = get_origin(annotation) or annotation
        if kind is Annotated:
            return str(Accepted(get_args(annotation)[0], self._rules))
        if kind in _WORDS or kind.__name__ in ("Tensor", "BaseTensor"):
            return _WORDS.get(kind, "a tensor")
        twins = [mutable for mutable, frozen in _FROZEN.items() if frozen is kind]
        names = (each.__name__ for each in twins or [kind])
        return " or ".join(f"{'an' if name[0] in 'AEIO' else 'a'} {name}" for name in names)


def mutable(frozen: type, name: str = "") -> Any:
    """pyasc's struct, with the fields, defaults and docstring of one of the library's."""
    defaults = getattr(frozen, "_field_defaults", None)
    if defaults is None:
        defaults = {each.name: each.default for each in fields(frozen)}
    columns = [
        (key, annotation, field(default=defaults.get(key, MISSING)))
        for key, annotation in _fields(frozen).items()
    ]
    made = make_dataclass(name or frozen.__name__, columns, slots=True)
    made.__doc__, made.__module__ = frozen.__doc__, sys._getframe(1).f_globals["__name__"]
    return stands_for(frozen)(made)


def stands_for(frozen: type) -> Callable[[Struct], Struct]:
    """Mark a class of pyasc's that has an attribute for each field of the library's struct."""

    def mark(struct: Struct) -> Struct:
        _FROZEN[struct] = frozen
        return struct

    return mark


def _alternatives(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _conversion(annotation: Any, cls: type, rules: Rules) -> Convert | None:
    """How an argument of class `cls` becomes what `annotation`, which is no union, says."""
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind is Annotated:
        first = Accepted(parts[0], rules)[cls]
        return first and (lambda value: parts[1](first(value)))
    if kind in (int, SupportsIndex, bool, float, Immediate):
        return _number(kind, cls, rules)
    if kind in (list, tuple, Sequence):
        return _sequence(kind, parts, cls, rules)
    if kind is DType:
        return attrgetter("element") if cls is DataType else None
    if kind is Callable:
        return keep if "__call__" in dir(cls) and not issubclass(cls, Pointer | type) else None
    if kind is Any or isinstance(kind, TypeVar):
        return keep
    kind = {Operand: Pointer, Literal: bool}.get(kind, kind)
    if is_dataclass(kind) or hasattr(kind, "_fields"):
        fits = issubclass(cls, kind) or any(_FROZEN.get(base) is kind for base in cls.__mro__)
        return _struct(kind, replace(rules, loose_enums=True, truncates=False)) if fits else None
    if issubclass(cls, kind):
        return keep
    if issubclass(kind, Enum) and issubclass(cls, Integral) and rules.loose_enums:
        return partial(_member, kind)
    return None


def _number(kind: object, cls: type, rules: Rules) -> Convert | None:
    # One of pyasc's enums is an argument out of place. A program's own IntEnum is a number.
    if issubclass(cls, Enum) and cls.__module__.startswith("npucore.") and not rules.loose_enums:
        return None
    if kind is bool:
        return keep if cls is bool else bool if issubclass(cls, Integral | np.bool_) else None
    if kind in (float, Immediate):
        return keep if issubclass(cls, SupportsFloat) and cls is not np.ndarray else None
    convert: Convert
    if issubclass(cls, SupportsIndex) and (rules.counts_bools or cls is not bool):
        convert = keep if cls is int else index
    elif rules.truncates and issubclass(cls, float):
        convert = _truncated
    else:
        return None
    bits = rules.bits if kind is int or rules.bits == 64 else None
    return convert if bits is None else lambda value: _within(bits, convert(value))


def _truncated(value: float) -> int:
    return int(value) if isfinite(value) else index(value)  # type: ignore[arg-type]


def _within(bits: int, value: int) -> int:
    # A 64-bit word may be signed or unsigned.
    if not -(1 << bits - 1) <= value < 1 << (64 if bits == 64 else bits - 1):
        raise MisfitError(f"is {value}, which does not fit in {bits} bits", UsageError)
    return value


def _member(kind: type[Enum], value: int) -> Enum:
    try:
        return kind(index(value))
    except ValueError:
        members = ", ".join(kind.__members__)
        raise MisfitError(f"is {value}, but a {kind.__name__} is {members}", UsageError) from None


def _sequence(kind: object, parts: tuple[Any, ...], cls: type, rules: Rules) -> Convert | None:
    length = len(parts) if kind is tuple and ... not in parts else 0
    # pyasc reads a fixed number of items by index, so an array serves too.
    if not issubclass(cls, Sized if length else list if kind is list else list | tuple):
        return None
    item = Accepted(parts[0] if parts else Any, rules)
    make = list if kind is list else tuple

    def convert(values: Sequence[Any]) -> Sequence[Any]:
        if length and len(values) != length:
            raise MisfitError(f"must have {length} items, not {len(values)}")
        return make([item.convert(value, f"[{at}]") for at, value in enumerate(values)])

    return convert


def _fields(struct: Any) -> dict[str, Any]:
    hints = get_type_hints(struct, include_extras=True)
    names = [each.name for each in fields(struct)] if is_dataclass(struct) else struct._fields
    return {name: hints[name] for name in names}


def _struct(kind: Any, rules: Rules) -> Convert:
    """Makes a `kind` from the attributes that are named as its fields."""
    hints = _fields(kind)
    accepted = {name: Accepted(hint, rules) for name, hint in hints.items()}
    # `index` checks and converts at once, and with no Python frame.
    quick = [
        index if hint in (int, SupportsIndex) and rules.bits is None else accepted[name].convert
        for name, hint in hints.items()
    ]
    # With one name alone, `attrgetter` gives no tuple.
    read = attrgetter(*hints, "__class__")
    make: Convert = partial(tuple.__new__, kind)
    if not hasattr(kind, "_fields"):
        make = lambda values: kind(**dict(zip(hints, values, strict=True)))  # noqa: E731

    def convert(struct: object) -> Any:
        try:
            return make(map(call, quick, read(struct)))
        except (TypeError, MisfitError):
            for name, each in accepted.items():
                each.convert(getattr(struct, name), f".{name}")
            raise

    return convert
