"""Reads a call of asc's own, by pyasc's signatures and the rules that they cannot show."""

import sys
from collections.abc import Collection
from functools import cache
from typing import Any

from npucore.asc._dtypes import DataType
from npucore.asc._portability import scalars
from npucore.asc._portability.call_rules import RULES
from npucore.asc._portability.reading import Reading
from npucore.asc._portability.signatures import Form, forms_of
from npucore.asc._portability.values import (
    UNKNOWN,
    Constant,
    Group,
    Instance,
    RunTime,
    Scope,
    Value,
    class_of,
    dtype_in,
    items_of,
    plain,
)

BASES = {"LocalTensorAuto": "LocalTensor", "TQue": "TQueBind", "TBuf": "TQueBind"}
_RESULTS = {"local": "LocalTensor", "global": "GlobalTensor", "address": "GlobalAddress"}
# The arguments that become part of an object's C++ type.
_TRAITS: dict[str, dict[str, object]] = {
    "TQue": {"pos": "VECIN", "depth": None},
    "TQueBind": {"src": "VECIN", "dst": "VECIN", "depth": 0},
    "TBuf": {"pos": None},
    "TBufPool": {"pos": None, "buf_id_size": 4},
}


@cache
def _names() -> dict[int, str]:
    return {id(value): name for name, value in vars(sys.modules["npucore.asc"]).items()}


def name_of(function: Any) -> str:
    """How signatures.txt spells one of asc's functions or classes."""
    # asc.adv gains each name at its first use.
    in_adv = vars(sys.modules["npucore.asc.adv"]).items()
    return _names().get(id(function)) or next(
        (f"adv.{name}" for name, value in in_adv if value is function),
        getattr(function, "__qualname__", "this call"),
    )


def fields_of(kind: str) -> Collection[str]:
    """The parameters of a class of asc or asc.adv."""
    return (forms_of(kind) or forms_of(f"adv.{kind}"))[0].parameters


def method_name(owner: Instance, method: str) -> str | None:
    """How signatures.txt spells a method, if pyasc has it."""
    names = (f"{kind}.{method}" for kind in (owner.kind, BASES.get(owner.kind)))
    return next(filter(forms_of, names), None)


def call(
    reading: Reading, name: str, args: list[Value], keywords: Scope, owner: Value | None = None
) -> Value:
    """Note a call's traps, and give what it returns."""
    # The checks that run with a call name its statement's line, and must count as one with these.
    reading.site = reading.statement
    short, forms = name.rpartition(".")[2], forms_of(name)
    if not forms:
        return reading.reject(f"{name}, which version 1.1.1 does not have", "do without it")
    bound = [(form, given) for form in forms if (given := form.bind(args, keywords)) is not None]
    if not bound:
        return _no_form(reading, short, forms, keywords)
    fitting = [(form, given) for form, given in bound if not form.misfit(given)]
    if not fitting:
        form, given = bound[0]
        what, hint = form.misfit(given) or ("", "")
        # Arguments in another order show as one of the wrong class.
        order = f"; it takes {short}{form}" * (len(args) > 1)
        return reading.reject(f"{what} of {short}", hint + order)
    (form, given), *others = fitting
    if others and any(class_of(value) is None for value in given.values()):
        for value in given.values():
            reading.use(value)
        reading.sync.unknown.add(reading.running)
        return UNKNOWN
    if not is_deferred(name) and not (name == "MmadParams" and _is_dropped(given)):
        with reading.sync.overlooking(short in ("enque", "free_tensor")):
            form.check(reading, short, given if owner is None else given | {"self": owner})
    if owner is not None:
        given["self"] = owner if short == "set_global_buffer" else reading.use(owner)
    result = _result(reading, name, form, given)
    if isinstance(result, Instance) and owner is None:
        result.fields = given
    if rule := RULES.get(name):
        result = rule(reading, given, result) or result
    reading.sync.called(reading.running, reading.blocks[-1], name, given, result)
    return result


def is_deferred(name: str) -> bool:
    """Whether this is a part of AippParams, which converts its fields."""
    return name.startswith("Aipp") and name != "AippParams"


def _is_dropped(fields: Scope) -> bool:
    """pyasc builds an MmadParams from one of two full sets of fields. `mmad` warns of the rest."""
    named = {name for name, value in fields.items() if plain(value) is not None} - {"m", "n", "k"}
    older = {"is_bias", "fm_offset", "en_ssparse", "en_winograd_a", "en_winograd_b"}
    newer = {"unit_flag", "cmatrix_source", "cmatrix_init_val"}
    return named != older and not (named >= newer and "is_bias" not in named)


def _no_form(reading: Reading, name: str, forms: tuple[Form, ...], keywords: Scope) -> Value:
    strange = [key for key in keywords if not any(key in form.named for form in forms)]
    what = f"{strange[0]}= in {name}" if strange else f"this form of {name}"
    offered = dict.fromkeys(f"{name}{form}" for form in forms)
    return reading.reject(what, f"it takes {' or '.join(offered)}")


def _result(reading: Reading, name: str, form: Form, given: Scope) -> Value:
    short = name.rpartition(".")[2]
    if not form.results and short[0].isupper():
        defaults = _TRAITS.get(short, {})
        traits = tuple(_trait(given.get(key), default) for key, default in defaults.items())
        return reading.instance(short, dtype_in(given.get("dtype")), traits=traits)
    values: list[Value] = []
    for kind in form.results:
        head, _, detail = kind.removesuffix("]").partition("[")
        word = detail or head
        if head in ("raw", "dropped"):
            how = "returns None" if head == "dropped" else "makes no scalar of it"
            what = f"the result of {short}, since version 1.1.1 {how}"
            values.append(reading.unusable(what, "do without it, or pass the value in"))
        elif head[0].isupper():
            values.append(reading.instance(head))
        else:
            if word[0] == "=":
                dtype = dtype_in(given.get(word[1:]))
            else:
                dtype = None if word in _RESULTS else DataType("int1" if word == "bit" else word)
            made = _RESULTS.get(head)
            values.append(reading.instance(made, dtype) if made else reading.scalar(dtype))
    return Group(values) if values[1:] else values[0] if values else Constant(None)


def _trait(value: Value | None, default: object) -> object:
    held = default if value is None else plain(value)
    return getattr(held, "name", held)


def printf(reading: Reading, args: list[Value]) -> Value:
    text, *values = args or [Constant(None)]
    if class_of(text) not in (None, "a Python str"):
        return reading.reject(f"{class_of(text)} as the format of printf", "pass a string")
    strings = [value for value in values if isinstance(plain(value), str)]
    for value in values:
        if value not in strings:
            scalars.built(reading, value, " in printf")
    if isinstance(held := plain(text), str) and held.count("%s") < len(strings):
        reading.reject("a string in printf that has no %s", "add one to the format")
    return Constant(None)


def array(reading: Reading, dtype: Value, content: Value, fill: Value) -> Value:
    element, items = dtype_in(dtype), items_of(content)
    if isinstance(content, RunTime):
        return reading.reject("an array of run-time length", "make the length a ConstExpr")
    for item in items or ([] if plain(fill) is None else [fill]):
        scalars.convert(reading, item, element, " in an array")
    scalars.has_type(reading, element)
    length = plain(content) if items is None else len(items)
    if items is None and isinstance(length, int) and length < 1:
        reading.reject(f"an array of length {length}", "give it 1 or more")
    return reading.instance("Array", element, traits=(length,))
