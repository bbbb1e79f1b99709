"""How pyasc's high-level API takes its arguments. Its sizes and counts are int32_t."""

from typing import Any

from npucore.asc._binder import Binder
from npucore.asc._conversions import Rules, stands_for
from npucore.asc._dtypes import float32, int32
from npucore.asc._language.structs import Field, Struct

library = Binder("asc.adv.", Rules(bits=32, loose_enums=True))
# For a call whose integers pyasc casts, so that `set_tail(M / 2)` works.
casting = Binder("asc.adv.", Rules(bits=32, loose_enums=True, truncates=True))


def struct_of(name: str, doc: str | None, defaults: dict[str, float]) -> Any:
    """A `Struct` of int32 and float32 fields."""
    fields = {
        key: Field(float32 if isinstance(value, float) else int32, value)
        for key, value in defaults.items()
    }
    return type(name, (Struct,), {"__doc__": doc, "__module__": __package__, **fields})


def tiling_struct(frozen: Any) -> Any:
    """The `Struct` that carries one of the library's tilings from the host to a kernel."""
    return stands_for(frozen)(struct_of(frozen.__name__, frozen.__doc__, frozen._field_defaults))
