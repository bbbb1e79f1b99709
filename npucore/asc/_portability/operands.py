"""Holds a call's arguments against the kinds that signatures.txt gives its parameters."""

from collections.abc import Callable
from enum import Enum
from functools import cache

from npucore.asc._dtypes import DataType
from npucore.asc._portability import scalars
from npucore.asc._portability.reading import Reading
from npucore.asc._portability.signatures import Form, Parameter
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
    type_of,
)
from npucore.asc._source.call_graph import is_api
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


@cache
def _split(kind: str) -> tuple[str, str]:
    """`local[half int8]` gives `local` and `half int8`, and `=src` gives `=` and `=src`."""
    head, _, detail = kind.partition("[")
    return ("=", kind) if kind.startswith("=") else (head, detail.removesuffix("]"))


def dtype_in(value: Value | None) -> DataType | None:
    """The type that an argument is, or holds."""
    match value:
        case Constant(DataType() as dtype) | Instance(dtype=dtype):
            return dtype
    return None


def kind_for(parameter: Parameter, value: Value) -> str | None:
    """The first of a parameter's kinds that the value belongs to."""
    return next((k for k in parameter.kinds if _is_of(k, value, strict=parameter.strict)), None)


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


def misfit(form: Form, given: Scope) -> tuple[str, str] | None:
    """What is wrong with the first argument that is of none of its kinds, and what would do."""
    for name, value in given.items():
        parameter = form.parameters[name]
        if kind_for(parameter, value) is None:
            wanted = " or ".join(dict.fromkeys(map(_spelled, parameter.kinds)))
            found = class_of(value)
            if (
                isinstance(value, Constant)
                and is_api(value.value)
                and type(value.value).__name__ in parameter.kinds
            ):
                found, wanted = f"{found} from the host", "one that the kernel makes"
            return f"{found} as {name}", f"pass {wanted}"
    return None


def _spelled(kind: str) -> str:
    head, _ = _split(kind)
    if head.startswith("fixed_") or ".." in head:
        return "a constant integer"
    integer = head in _TYPES or head in _UNCONVERTED
    return _WORDS.get(head) or ("an integer" if integer else f"a {head}")


def check(reading: Reading, call: str, form: Form, given: Scope) -> None:
    """Convert each argument, as pyasc does once it has chosen a form."""
    for name, parameter in form.parameters.items():
        if name in given and (kind := kind_for(parameter, given[name])):
            _check(reading, kind, given[name], given, f" as {name} of {call}")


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
