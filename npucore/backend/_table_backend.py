"""The backend that answers the hooks from a folder of tables."""

import os
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from types import MappingProxyType

from npucore.backend._graph import read_graph_rules
from npucore.backend._hardware import Hardware
from npucore.backend._rates import read_rates
from npucore.backend._socs import read_socs
from npucore.backend._table import Table
from npucore.contract.graph import GraphRules
from npucore.contract.hardware import (
    BackendInfo,
    CorePlan,
    CoreRules,
    FftsRules,
    KernelMode,
    MemoryMap,
    Soc,
)
from npucore.contract.instruction_set import TableWord
from npucore.contract.rates import Rates
from npucore.hookspecs import hookimpl, require_known_version
from npucore.support.errors import BackendError


class TableBackend:
    """A backend that answers the hooks from a folder of tables.

    The folder holds `socs.toml`, `hardware.toml` and `instructions/*.toml`; to run models,
    `graph.toml`; to estimate times, `rates.toml`; and for what the vendor's library does behind a
    vector call, `vector_library.toml`. Subclass it for what a table cannot say.
    """

    def __init__(self, folder: str | os.PathLike[str], info: BackendInfo) -> None:
        # First, since a newer backend's tables may have keys that look like mistakes here.
        require_known_version(info)
        self._folder = Path(folder)
        self._info = info
        self._hardware = Hardware(self._folder / "hardware.toml")

    @hookimpl
    def npucore_backend(self) -> BackendInfo:
        return self._info

    @hookimpl
    def npucore_socs(self) -> list[Soc]:
        return read_socs(self._folder / "socs.toml", self._info.name)

    @hookimpl
    def npucore_rates(self, soc: Soc) -> Rates | None:
        path = self._folder / "rates.toml"
        return read_rates(path, soc) if path.exists() else None

    @hookimpl
    def npucore_core_rules(self, soc: Soc) -> CoreRules:
        return self._hardware.rules

    @hookimpl
    def npucore_plan_cores(self, soc: Soc, mode: KernelMode, blocks: int) -> CorePlan | None:
        return self._hardware.plan(soc, mode)

    @hookimpl
    def npucore_ffts_rules(self, soc: Soc) -> FftsRules | None:
        return self._hardware.ffts

    @hookimpl
    def npucore_instruction_set(self, soc: Soc) -> Mapping[str, frozenset[str]]:
        return self._instruction_set

    @hookimpl
    def npucore_memory_map(self, soc: Soc) -> MemoryMap:
        return self._hardware.memory_map(soc)

    @hookimpl
    def npucore_graph_rules(self, soc: Soc) -> GraphRules | None:
        return self._graph_rules

    @cached_property
    def _graph_rules(self) -> GraphRules | None:
        path = self._folder / "graph.toml"
        return read_graph_rules(path) if path.exists() else None

    @cached_property
    def _instruction_set(self) -> Mapping[str, frozenset[str]]:
        folder = self._folder / "instructions"
        if not (paths := sorted(folder.glob("*.toml"))):
            raise BackendError(f"{folder} holds no .toml file of instructions")
        rows: dict[str, frozenset[str]] = {}
        for table in map(Table.read, paths):
            word = partial(TableWord.read_from, str(table.path))
            for name in table:
                rows[name] = rows.get(name, frozenset()).union(table.words(name, word))
        return MappingProxyType(rows)
