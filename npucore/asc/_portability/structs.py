"""How pyasc treats a Struct in a kernel."""

import linecache
import re

from npucore.asc._language.structs import REQUIRED, Field, Struct, StructField
from npucore.asc._portability import scalars
from npucore.asc._portability.reading import Reading
from npucore.asc._portability.references import imports_asc
from npucore.asc._portability.values import UNKNOWN, Instance, Scope, Value
from npucore.asc._source import is_users
from npucore.contract.findings import Location, Site

_TOP_LEVEL = re.compile(r"^[^#]*(\basc\.|^from asc import .*\b)(Struct|Field|StructField)\b")


def instance(reading: Reading, cls: type[Struct]) -> Instance:
    """A Struct as an argument or a variable."""
    if is_users(cls) and cls not in reading.structs:
        reading.structs.add(cls)
        _check_class(reading, cls)
    return reading.instance(cls.__name__, struct=cls)


def make(reading: Reading, cls: type[Struct], fields: Scope) -> Value:
    made = instance(reading, cls)
    if is_users(cls):
        made.unset = cls.struct_fields.keys() - _required(cls)
    for name, value in fields.items():
        set_field(reading, made, name, value, native=False)
    return made


def field_of(reading: Reading, owner: Instance, name: str, *, native: bool) -> Value:
    field = _field(reading, owner, name, native=native)
    if isinstance(field, StructField):
        inner = instance(reading, field.struct_cls)
        inner.copied_at = reading.site
        return inner
    if name in owner.unset:
        message = f"pyasc gives {name} no default value in a Struct that the kernel makes"
        reading.warn(message, f"pass {name}= to {owner.kind}")
    return reading.scalar(field.dtype) if isinstance(field, Field) else UNKNOWN


def set_field(reading: Reading, owner: Instance, name: str, value: Value, *, native: bool) -> None:
    field = _field(reading, owner, name, native=native)
    owner.unset.discard(name)
    if owner.copied_at:
        reading.warn(
            f"pyasc sets {name} in a copy of the inner Struct, so the outer one does not change",
            "make a new inner Struct, and assign that to the outer one's field",
            *[Location(*owner.copied_at, note="the copy")] * (owner.copied_at != reading.site),
        )
    if isinstance(field, Field):
        scalars.convert(reading, value, field.dtype, f" as {name} of {owner.kind}")
    else:
        reading.use(value)


def _field(reading: Reading, owner: Instance, name: str, *, native: bool) -> object:
    if native:
        hint = "read the field in the jit function, and pass its value"
        return reading.reject("a Struct's field in a function that is not under asc.jit", hint)
    if name not in vars(owner.struct):
        hint = f"declare it in {owner.kind} itself; pyasc passes no field on to a subclass"
        return reading.reject(f"the field {name} of {owner.kind}", hint)
    reading.use(owner)
    return owner.struct.struct_fields.get(name)


def _check_class(reading: Reading, cls: type[Struct]) -> None:
    lines = enumerate(linecache.getlines(cls._file), 1)
    # Looking for the words first is far quicker than the pattern.
    likely = ((number, text) for number, text in lines if "Field" in text or "Struct" in text)
    line = next((number for number, text in likely if _TOP_LEVEL.match(text)), None)
    if line and imports_asc(cls._file):
        reading.reject(
            "asc.Struct and asc.Field, which version 1.1.1 has only in a module of their own",
            "write `from asc.language.core.struct import Field, Struct, StructField`",
            at=Site(cls._file, line),
        )
    inherited = cls.struct_fields.keys() - vars(cls).keys()
    if inherited & _required(cls) or inherited == cls.struct_fields.keys():
        reading.reject(f"the fields that {cls.__name__} inherits", "declare them in it again")
    for field in cls.struct_fields.values():
        if isinstance(field, StructField) and field.default is None and _required(field.struct_cls):
            inner = field.struct_cls.__name__
            hint = f"give each field of {inner} a default"
            reading.reject(f"a StructField of {inner} that has no default", hint)


def _required(cls: type[Struct]) -> set[str]:
    return {name for name, field in cls.struct_fields.items() if field.default is REQUIRED}
