"""Reads what the vendor's library does: `vector_library.toml`, and `matmul` in `hardware.toml`."""

from dataclasses import asdict
from pathlib import Path

from npucore.backend._table import DTYPE, Table
from npucore.contract.hardware import BLOCK_BYTES
from npucore.contract.library import MatmulRules, MatmulServer, RoutineRules, VectorLibrary

# An estimate must fit a subnormal float16, which has two bits fewer than a normal one.
_MOST_ESTIMATE_BITS = 8


def read_vector_library(path: Path) -> VectorLibrary:
    if not path.exists():
        return VectorLibrary()
    top = Table.read(path)
    calls = top.table("routines", optional=True)
    routines = {f"adv.{name}": _variants(calls.table(name)) for name in calls}
    library = top.record(VectorLibrary, routines=routines)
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
        DTYPE(name)
    return word


def _routine(row: Table) -> RoutineRules:
    rules = row.record(RoutineRules)
    row.number("element_bytes", 1, least=1)
    row.number("part_unit", 1, least=1)
    _require_blocks(row, "part_unit")
    if rules.idle_parts > rules.parts:
        row.refuse("idle_parts", f"must be at most parts, which is {rules.parts}")
    return rules


def _require_blocks(table: Table, key: str) -> None:
    if table.number(key, 0) % BLOCK_BYTES:
        table.refuse(key, f"must be a multiple of {BLOCK_BYTES}")


def read_matmul_rules(table: Table) -> MatmulRules:
    server = _server(table.table("server")) if "server" in table else None
    return table.record(MatmulRules, server=server)


def _server(table: Table) -> MatmulServer:
    server = table.record(MatmulServer)
    for name in asdict(server).keys() - {"ready_flag"}:
        table.number(name, least=1)
    if server.queue_length * server.message_bytes > server.queue_stride:
        table.refuse("queue_stride", "must hold queue_length messages")
    if server.staging_start + server.clients * server.staging_bytes > server.workspace_bytes:
        table.refuse("workspace_bytes", "must hold every client's staging area")
    return server
