"""All that a backend or plugin may import from npucore."""

import tomllib
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any

from npucore.contract.dump import (
    DumpType,
    ExceptionDumpInfo,
    ExceptionDumpMode,
    FaultingCore,
    KernelFault,
    TensorInfo,
    TensorType,
    WrittenDump,
)
from npucore.contract.errors import BackendError, NotModelledError, UsageError
from npucore.contract.findings import Kind, Location
from npucore.contract.graph import CustomOp, GraphPass, GraphRules, OpRule, PrecisionMode
from npucore.contract.hardware import (
    BackendInfo,
    CoreKind,
    CorePlan,
    CoreRules,
    CoreSlot,
    FftsRoute,
    FftsRules,
    FftsStep,
    KernelMode,
    MemoryMap,
    Pipe,
    PipePair,
    Position,
    SaturationMode,
    Soc,
    Space,
)
from npucore.contract.instructions import Flow, Instruction, Op
from npucore.contract.launch import CoreView, LaunchView
from npucore.contract.observer import CoreObserver, Observer
from npucore.contract.operands import Access, Pointer
from npucore.contract.rates import Rates, rates_from_table
from npucore.contract.sessions import GraphBuild, GraphRun, GraphView, SessionListener, SessionView
from npucore.hookspecs import API_VERSION, hookimpl

__all__ = [
    "API_VERSION",
    "Access",
    "BackendError",
    "BackendInfo",
    "CoreKind",
    "CoreObserver",
    "CorePlan",
    "CoreRules",
    "CoreSlot",
    "CoreView",
    "CustomOp",
    "DumpType",
    "ExceptionDumpInfo",
    "ExceptionDumpMode",
    "FaultingCore",
    "FftsRoute",
    "FftsRules",
    "FftsStep",
    "Flow",
    "GraphBuild",
    "GraphPass",
    "GraphRules",
    "GraphRun",
    "GraphView",
    "Instruction",
    "KernelFault",
    "KernelMode",
    "Kind",
    "LaunchView",
    "Location",
    "MemoryMap",
    "NotModelledError",
    "Observer",
    "Op",
    "OpRule",
    "Pipe",
    "Pointer",
    "Position",
    "PrecisionMode",
    "Rates",
    "SaturationMode",
    "SessionListener",
    "SessionView",
    "Soc",
    "Space",
    "TableBackend",
    "TensorInfo",
    "TensorType",
    "WrittenDump",
    "hookimpl",
    "read_instruction_set",
]

_Table = Mapping[str, Any]


def read_instruction_set(folder: Path) -> Mapping[str, frozenset[str]]:
    """Unite the rows, `name = "variant variant ..."`, of every TOML file in a folder."""
    variants: dict[str, frozenset[str]] = {}
    for path in sorted(folder.glob("*.toml")):
        for name, row in _read_table(path).items():
            if not isinstance(row, str):
                raise BackendError(f"{path}: {name} must be one string of variants")
            variants[name] = variants.get(name, frozenset()).union(row.split())
    return MappingProxyType(variants)


class TableBackend:
    """A backend that answers the hooks from a folder of tables.

    The folder holds `socs.toml`, `hardware.toml`, `instructions/*.toml` and, to run models,
    `graph.toml`. Subclass it for what a table cannot say.
    """

    def __init__(self, folder: Path, info: BackendInfo) -> None:
        self._folder = folder
        self._info = info
        hardware = _read_table(folder / "hardware.toml")
        kinds = {name: _core_kind(name, row) for name, row in hardware["cores"].items()}
        self._count_queries = {name: row["count"] for name, row in hardware["cores"].items()}
        self._slots = {
            KernelMode[mode]: tuple(
                CoreSlot(**{**slot, "kind": kinds[slot["kind"]]}) for slot in row["slots"]
            )
            for row in hardware["blocks"]
            for mode in row["modes"].split()
        }
        self._rules = CoreRules(
            arch_version=hardware["arch_version"],
            kinds=tuple(kinds.values()),
            event_ids=hardware["event_ids"],
            saturation={
                SaturationMode[mode]: frozenset(dtypes.split())
                for mode, dtypes in hardware["saturation"].items()
            },
            cache_line=hardware.get("cache_line", 0),
            dump_chip_type=hardware.get("dump_chip_type", 0),
            dump_vector_base=hardware.get("dump_vector_base", 0),
        )
        self._ffts = _ffts_rules(hardware["ffts"]) if "ffts" in hardware else None
        self._memories = {Space[name]: row for name, row in hardware["memories"].items()}
        self._positions = {
            Position[position]: space
            for space, row in self._memories.items()
            for position in row.get("positions", "").split()
        }
        self._paths = {
            _path(ends): Pipe[pipe]
            for pipe, row in hardware["paths"].items()
            for ends in row.split()
        }
        self._queue_events = {
            Position[position]: _pipe_pair(event)
            for event, row in hardware["queue_events"].items()
            for position in row.split()
        }

    @hookimpl
    def npucore_backend(self) -> BackendInfo:
        return self._info

    @hookimpl
    def npucore_socs(self) -> list[Soc]:
        table = _read_table(self._folder / "socs.toml")
        return [self._soc(name, table, differences) for name, differences in table["socs"].items()]

    @hookimpl
    def npucore_rates(self, soc: Soc) -> Rates | None:
        if not (path := self._folder / "rates.toml").exists():
            return None
        try:
            return rates_from_table(_read_table(path), soc)
        except (KeyError, TypeError, ValueError) as error:
            raise BackendError(f"cannot use {path}: {error!r}") from error

    @hookimpl
    def npucore_core_rules(self, soc: Soc) -> CoreRules:
        return self._rules

    @hookimpl
    def npucore_plan_cores(self, soc: Soc, mode: KernelMode, blocks: int) -> CorePlan | None:
        if mode not in self._slots:
            return None
        slots = self._slots[mode]
        resident = min(
            _figure(soc, self._count_queries[kind]) // needed
            for kind, needed in Counter(slot.kind.name for slot in slots).items()
        )
        return CorePlan(slots=slots, resident_blocks=resident) if resident else None

    @hookimpl
    def npucore_ffts_rules(self, soc: Soc) -> FftsRules | None:
        return self._ffts

    @hookimpl
    def npucore_instruction_set(self, soc: Soc) -> Mapping[str, frozenset[str]]:
        return self._instruction_set

    @hookimpl
    def npucore_memory_map(self, soc: Soc) -> MemoryMap:
        rows = self._memories.items()
        return MemoryMap(
            positions=self._positions,
            sizes={space: _figure(soc, row["size"]) for space, row in rows if "size" in row},
            alignment={space: row["alignment"] for space, row in rows if "alignment" in row},
            paths=self._paths,
            queue_events=self._queue_events,
        )

    @hookimpl
    def npucore_graph_rules(self, soc: Soc) -> GraphRules | None:
        return self._graph_rules

    @cached_property
    def _graph_rules(self) -> GraphRules | None:
        if not (path := self._folder / "graph.toml").exists():
            return None
        try:
            return _graph_rules(_read_table(path))
        except (KeyError, TypeError, ValueError) as error:
            raise BackendError(f"cannot use {path}: {error!r}") from error

    @cached_property
    def _instruction_set(self) -> Mapping[str, frozenset[str]]:
        return read_instruction_set(self._folder / "instructions")

    def _soc(self, name: str, generation: _Table, differences: _Table) -> Soc:
        device = {"SOC_VERSION": name, **generation["device"], **differences}
        own = device.pop("intrinsics", {})
        common = generation.get("intrinsics", {})
        instructions = {}
        for core_type in ("AI_CORE", "VECTOR_CORE"):
            rows = {
                **common.get("both", {}),
                **common.get(core_type, {}),
                **own.get("both", {}),
                **own.get(core_type, {}),
            }
            instructions[core_type] = MappingProxyType(
                {
                    f"Intrinsic_{key}": "".join(row.split())
                    for key, row in sorted(rows.items())
                    if row is not False
                }
            )
        return Soc(
            name=name,
            backend=self._info.name,
            device=MappingProxyType(
                {key: str(value) for key, value in device.items() if value is not False}
            ),
            instructions=MappingProxyType(instructions),
        )


def _read_table(path: Path) -> _Table:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise BackendError(f"cannot read {path}: {error}") from error


def _core_kind(name: str, row: _Table) -> CoreKind:
    return CoreKind(
        name=name,
        pipes=frozenset(Pipe[pipe] for pipe in row["pipes"].split()),
        spaces=frozenset(Space[space] for space in row["memories"].split()),
        events=frozenset(map(_pipe_pair, row["events"].split())),
        auto_synced=frozenset(map(_pipe_pair, row.get("auto_synced", "").split())),
        preset_events={
            _pipe_pair(event): ids for event, ids in row.get("preset_events", {}).items()
        },
    )


def _ffts_rules(table: _Table) -> FftsRules:
    def barrier(name: str) -> dict[str, tuple[FftsStep, ...]]:
        rows = table.get(name, {}).items()
        return {kind: tuple(FftsStep(**step) for step in steps) for kind, steps in rows}

    return FftsRules(
        flags=table["flags"],
        counter_limit=table["counter_limit"],
        mode_shift=table["mode_shift"],
        flag_shift=table["flag_shift"],
        routes=tuple(FftsRoute(**route) for route in table["routes"]),
        unscheduled=frozenset(KernelMode[mode] for mode in table.get("unscheduled", "").split()),
        kind_barrier=barrier("kind_barrier"),
        mixed_barrier=barrier("mixed_barrier"),
    )


def _graph_rules(table: _Table) -> GraphRules:
    def rule(row: _Table) -> OpRule:
        return OpRule(
            dtypes=frozenset(row.get("dtypes", table["dtypes"]).split()),
            cube=row.get("cube", False),
            widens=row.get("widens", False),
            inputs=tuple(row.get("inputs", "").split()),
            outputs=tuple(row.get("outputs", "").split()),
        )

    return GraphRules(
        modes=frozenset(map(PrecisionMode.parse, table["modes"].split())),
        inference_mode=PrecisionMode.parse(table["inference_mode"]),
        training_mode=PrecisionMode.parse(table["training_mode"]),
        default=rule({}),
        ops={name: rule(row) for row in table.get("ops", ()) for name in row["types"].split()},
        white_list=frozenset(table.get("white_list", "").split()),
        black_list=frozenset(table.get("black_list", "").split()),
        hf32=table.get("hf32", {}),
        overflow_dump_modes=tuple(table.get("overflow_dump_modes", "").split()),
    )


def _pipe_pair(event: str) -> PipePair:
    source, destination = event.split("_")
    return Pipe[source], Pipe[destination]


def _path(ends: str) -> tuple[Space, Space]:
    source, destination = ends.split(">")
    return Space[source], Space[destination]


def _figure(soc: Soc, query: str) -> int:
    if query not in soc.device:
        raise UsageError(f"{soc.name} gives no value for {query}, which a kernel needs to run")
    return int(soc.device[query])
