"""Reads `socs.toml`."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType

from npucore.backend._table import Table
from npucore.contract.hardware import Soc

_CORE_TYPES = ("AI_CORE", "VECTOR_CORE")


def read_socs(path: Path, backend: str) -> list[Soc]:
    top = Table.read(path).only("device intrinsics socs")
    socs = top.table("socs")
    return [_soc(name, backend, top, socs.table(name)) for name in socs]


def _soc(name: str, backend: str, generation: Table, own: Table) -> Soc:
    device = {"SOC_VERSION": name}
    for table in (generation.table("device"), own):
        for key, value in table.rows.items():
            if value is False:
                device.pop(key, None)
            elif type(value) in (int, str):
                device[key] = str(value)
            elif table is not own or key != "intrinsics":
                table.refuse(key, f"must be a whole number, a string or false, not {value!r:.60}")
    instructions = {kind: _intrinsics(kind, generation, own) for kind in _CORE_TYPES}
    return Soc(
        name=name,
        backend=backend,
        device=MappingProxyType(device),
        instructions=MappingProxyType(instructions),
    )


def _intrinsics(core_type: str, *layers: Table) -> Mapping[str, str]:
    found: dict[str, str] = {}
    for layer in layers:
        groups = layer.table("intrinsics", optional=True).only(" ".join(["both", *_CORE_TYPES]))
        for group in ("both", core_type):
            table = groups.table(group, optional=True)
            for key, value in table.rows.items():
                if value is False:
                    found.pop(key, None)
                else:
                    found[key] = "".join(table.get(key, str).split())
    return MappingProxyType({f"Intrinsic_{key}": row for key, row in sorted(found.items())})
