"""Reads `vector_library.toml`, whose keys are the fields of `VectorLibrary` and `RoutineRules`."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from npucore.backend._table import Table, one_of
from npucore.contract.hardware import BLOCK_BYTES
from npucore.contract.library import RoutineRules, VectorLibrary
from npucore.numerics.dtypes import DTYPES

_DTYPE = one_of(DTYPES, "dtype")
# An estimate must fit a subnormal float16, which has two bits fewer than a normal one.
_MOST_ESTIMATE_BITS = 8


def read_vector_library(path: Path) -> VectorLibrary:
    if not path.exists():
        return VectorLibrary()
    top = Table.read(path)
    calls = top.table("routines", optional=True)
    routines = {f"adv.{name}": _variants(calls.table(name)) for name in calls}
    library = VectorLibrary(**_plain_fields(top, VectorLibrary), routines=routines)
    if library.estimate_bits > _MOST_ESTIMATE_BITS:
        top.refuse("estimate_bits", f"must be at most {_MOST_ESTIMATE_BITS}")
    for key in ("reserved_start", "reserved_bytes"):
        _require_blocks(top, key)
    borrows = library.staged_select or library.software_add_deq_relu or library.software_brcb
    borrows |= any(rules.reserves for call in routines.values() for rules in call.values())
    if borrows and not library.reserved_bytes:
        top.refuse("reserved_bytes", "is missing, though some calls work there")
    return library


def _variants(call: Table) -> dict[str, RoutineRules]:
    return {variant: _routine(call.table(variant)) for variant in call.keyed(_variant)}


def _variant(word: str) -> str:
    for name in word.removesuffix(":reuse").split(">", 1):
        _DTYPE(name)
    return word


def _routine(row: Table) -> RoutineRules:
    rules = RoutineRules(**_plain_fields(row, RoutineRules))
    row.number("element_bytes", 1, least=1)
    row.number("part_unit", 1, least=1)
    _require_blocks(row, "part_unit")
    if rules.idle_parts > rules.parts:
        row.refuse("idle_parts", f"must be at most parts, which is {rules.parts}")
    return rules


def _plain_fields(table: Table, kind: type[Any]) -> dict[str, Any]:
    """The numbers and switches that `table` gives for a dataclass. Other keys are refused."""
    table.only(" ".join(field.name for field in fields(kind)))
    return {
        field.name: table.get(field.name, bool) if field.type is bool else table.number(field.name)
        for field in fields(kind)
        if field.name in table and field.type in (bool, int)
    }


def _require_blocks(table: Table, key: str) -> None:
    if table.number(key, 0) % BLOCK_BYTES:
        table.refuse(key, f"must be a multiple of {BLOCK_BYTES}")
