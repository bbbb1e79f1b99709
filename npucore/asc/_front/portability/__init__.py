"""Finds Python that pyasc rejects or miscompiles, by reading a kernel as its compiler would.

Nothing is run. A value that cannot be told from the source is unknown, code that hangs on an
unknown condition is passed over, and neither ever causes a warning.
"""

from collections.abc import Mapping
from typing import Any

from npucore.asc._front.portability.expressions import Reading, Trap
from npucore.asc._front.portability.statements import FunctionReader
from npucore.asc._front.portability.values import argument_value, variant_key
from npucore.asc._front.source import Source

__all__ = ["Portability", "Trap"]

_VARIANTS_KEPT = 256


class Portability:
    """A kernel's traps, worked out once for each set of constants and argument types."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._variants: dict[object, list[Trap]] = {}

    def traps(self, arguments: Mapping[str, Any]) -> list[Trap]:
        constants = self._source.constants
        key = tuple(variant_key(value, name in constants) for name, value in arguments.items())
        traps = self._variants.get(key)
        if traps is None:
            reading = Reading()
            values = {name: argument_value(v, name in constants) for name, v in arguments.items()}
            FunctionReader(self._source, values, reading).read()
            if len(self._variants) >= _VARIANTS_KEPT:
                self._variants.clear()
            traps = self._variants[key] = list(reading.traps.values())
        return traps
