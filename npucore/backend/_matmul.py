"""Reads the table `matmul` of `hardware.toml`."""

from dataclasses import fields

from npucore.backend._table import Table
from npucore.contract.matmul import MatmulRules, MatmulServer


def read_matmul_rules(table: Table) -> MatmulRules:
    table.only("server through_ub flushes_cache longest_row")
    return MatmulRules(
        server=_server(table.table("server")) if "server" in table else None,
        through_ub=table.get("through_ub", bool, False),
        flushes_cache=table.get("flushes_cache", bool, False),
        longest_row=table.number("longest_row", 0),
    )


def _server(table: Table) -> MatmulServer:
    names = [field.name for field in fields(MatmulServer)]
    table.only(" ".join(names))
    figures = {name: table.number(name, least=0 if name == "ready_flag" else 1) for name in names}
    server = MatmulServer(**figures)
    if server.queue_length * server.message_bytes > server.queue_stride:
        table.refuse("queue_stride", "must hold queue_length messages")
    if server.staging_start + server.clients * server.staging_bytes > server.workspace_bytes:
        table.refuse("workspace_bytes", "must hold every client's staging area")
    return server
