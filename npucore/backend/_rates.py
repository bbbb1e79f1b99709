"""Reads `rates.toml`."""

from pathlib import Path
from typing import Any

from npucore.backend._table import PIPE, SPACE, Parser, Table, field_names, one_of, pair_of
from npucore.contract.hardware import Soc
from npucore.contract.rates import Rates
from npucore.numerics.dtypes import ELEMENT_TYPES
from npucore.support.errors import BackendError, UsageError


def _instruction(key: str) -> str:
    """`name` or `name:dtype`. Only `backends verify` knows all the names."""
    if dtype := key.partition(":")[2]:
        one_of(ELEMENT_TYPES, "dtype")(dtype)
    return key


# The figures that are tables, and what their keys name.
_KEYS: dict[str, Parser[object]] = {
    "cube_k": one_of([*ELEMENT_TYPES, "hf32"], "dtype"),
    "vector": _instruction,
    "paths": pair_of(SPACE, ">"),
    "latency": PIPE,
}


def read_rates(path: Path, soc: Soc) -> Rates:
    top = Table.read(path).only(f"{field_names(Rates)} socs")
    own = top.table("socs", optional=True).table(soc.name, optional=True).only(field_names(Rates))
    figures: dict[str, Any] = {"l2_size": int(soc.device.get("L2_SIZE", 0)), **top.rows, **own.rows}
    figures.pop("socs", None)
    for key, parse in _KEYS.items():
        tables = (layer.table(key, optional=True) for layer in (top, own))
        figures[key] = {
            named: table.rows[word]
            for table in tables
            for named, word in table.keyed(parse).items()
        }
    if clock := int(soc.device.get("CUBE_FREQ", 0)):
        figures["clock_mhz"] = clock
    elif "clock_mhz" not in figures:
        raise UsageError(
            f"no time can be estimated on {soc.name}, which has no clock; "
            "give its platform file a cube_freq in [AICoreSpec], in MHz"
        )
    try:
        # The table gives these for each AI core, as the vendor's platform files do.
        for key in ("memory_rate", "l2_rate"):
            if key not in figures:
                top.refuse(key, "is missing")
            figures[key] *= int(soc.device.get("AICORE_CNT", 0)) or 1
        figures["cube"] = tuple(figures.get("cube", Rates.cube))
        return Rates(**figures)
    except (TypeError, ValueError) as error:
        raise BackendError(f"{path}: {error}") from None
