"""Reads `hardware.toml`."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from npucore.backend._library import read_matmul_rules, read_vector_library
from npucore.backend._table import (
    DTYPE,
    PIPE,
    SPACE,
    Parser,
    Table,
    field_names,
    member_of,
    one_of,
    pair_of,
)
from npucore.contract.hardware import (
    CoreKind,
    CorePlan,
    CoreRules,
    CoreSlot,
    FftsRoute,
    FftsRules,
    FftsStep,
    KernelMode,
    MemoryMap,
    Position,
    Register,
    SaturationMode,
    Soc,
    Space,
)
from npucore.support.errors import UsageError, did_you_mean

Key = TypeVar("Key")
Value = TypeVar("Value")

_POSITION = member_of(Position, "position")
_MODE = member_of(KernelMode, "kernel mode")
_REGISTER = member_of(Register, "register")
_EVENT = pair_of(PIPE, "_")


class Hardware:
    """A generation's cores and memories. Their counts and sizes are each SoC's own."""

    def __init__(self, path: Path) -> None:
        top = Table.read(path).only(
            "arch_version event_ids cache_line dump_chip_type dump_vector_base "
            "system_event_ids prints destroy_flushes "
            "saturation cores blocks ffts memories paths queue_events matmul "
            "skips_empty_copies"
        )
        self._path = path
        cores = top.table("cores")
        kinds = {name: _core_kind(name, cores.table(name)) for name in cores}
        self._counts = {name: cores.table(name).get("count", str) for name in cores}
        self._slots: dict[KernelMode, tuple[CoreSlot, ...]] = {}
        for block in top.tables("blocks"):
            rows = block.only("modes slots").tables("slots")
            if not rows:
                block.refuse("slots", "must list at least one core")
            _assign(self._slots, block, "modes", _MODE, tuple(_slot(row, kinds) for row in rows))
        self.rules = top.build(
            CoreRules,
            kinds=tuple(kinds.values()),
            event_ids=top.number("event_ids", least=1),
            saturation=_saturation(top),
            vector_library=read_vector_library(path.with_name("vector_library.toml")),
            matmul=read_matmul_rules(top.table("matmul", optional=True)),
        )
        self.ffts = _ffts_rules(top.table("ffts"), kinds) if "ffts" in top else None
        self._read_memories(top.table("memories"))
        self._paths = _inverted(top.table("paths"), PIPE, pair_of(SPACE, ">"))
        self._queue_events = _inverted(top.table("queue_events"), _EVENT, _POSITION)

    def plan(self, soc: Soc, mode: KernelMode) -> CorePlan | None:
        if mode not in self._slots:
            return None
        slots = self._slots[mode]
        resident = min(
            self._figure(soc, self._counts[kind], f"cores.{kind}.count") // needed
            for kind, needed in Counter(slot.kind.name for slot in slots).items()
        )
        return CorePlan(slots=slots, resident_blocks=resident) if resident else None

    def memory_map(self, soc: Soc) -> MemoryMap:
        return MemoryMap(
            positions=self._positions,
            sizes={
                space: self._figure(soc, query, f"memories.{space}.size")
                for space, query in self._sizes.items()
            },
            alignment=self._alignment,
            paths=self._paths,
            queue_events=self._queue_events,
        )

    def _read_memories(self, memories: Table) -> None:
        self._positions: dict[Position, Space] = {}
        self._sizes: dict[Space, str] = {}
        self._alignment: dict[Space, int] = {}
        for space, key in memories.keyed(SPACE).items():
            row = memories.table(key).only("size alignment positions")
            if "positions" in row:
                _assign(self._positions, row, "positions", _POSITION, space)
            if "size" in row:
                self._sizes[space] = row.get("size", str)
            if "alignment" in row:
                self._alignment[space] = row.number("alignment", least=1)

    def _figure(self, soc: Soc, query: str, key: str) -> int:
        # The SoC may come from the user's own platform file, so the backend need not be at fault.
        if not soc.device.get(query, "").isdecimal():
            raise UsageError(
                f"{soc.name} gives no value for {query}, which a kernel needs to run "
                f"({key} in {self._path})"
                f"{did_you_mean(query, soc.device.keys() - {query})}"
            )
        return int(soc.device[query])


def _assign(into: dict[Key, Value], row: Table, key: str, parse: Parser[Key], value: Value) -> None:
    """Give `value` to each of a row's words. A second claim would silently undo the first."""
    for word, parsed in zip(row.words(key, str), row.words(key, parse), strict=True):
        if parsed in into:
            row.refuse(key, f"{word} is listed twice")
        into[parsed] = value


def _inverted(table: Table, of_key: Parser[Value], of_word: Parser[Key]) -> dict[Key, Value]:
    owners: dict[Key, Value] = {}
    for owner, key in table.keyed(of_key).items():
        _assign(owners, table, key, of_word, owner)
    return owners


def _saturation(top: Table) -> dict[SaturationMode, frozenset[str]]:
    table = top.table("saturation")
    modes = table.keyed(member_of(SaturationMode, "saturation mode"))
    if not modes:
        top.refuse("saturation", "must list at least one mode")
    return {mode: frozenset(table.words(key, DTYPE)) for mode, key in modes.items()}


def _core_kind(name: str, row: Table) -> CoreKind:
    row.only(
        "count pipes memories events auto_synced preset_events "
        "unguarded_events unguarded_barriers initialized"
    )
    presets = row.table("preset_events", optional=True)
    return CoreKind(
        name=name,
        pipes=frozenset(row.words("pipes", PIPE)),
        spaces=frozenset(row.words("memories", SPACE)),
        events=frozenset(row.words("events", _EVENT)),
        auto_synced=frozenset(row.words("auto_synced", _EVENT, "")),
        preset_events={event: presets.number(key) for event, key in presets.keyed(_EVENT).items()},
        unguarded_events=frozenset(row.words("unguarded_events", _EVENT, "")),
        unguarded_barriers=frozenset(row.words("unguarded_barriers", PIPE, "")),
        initialized=frozenset(row.words("initialized", _REGISTER, " ".join(Register.__members__))),
    )


def _slot(row: Table, kinds: Mapping[str, CoreKind]) -> CoreSlot:
    kind = row.only(field_names(CoreSlot)).word("kind", one_of(kinds, "kind of core"))
    prefix, ratio = row.get("prefix", str, kind), row.number("task_ratio", 1, least=1)
    return row.build(CoreSlot, kind=kinds[kind], prefix=prefix, task_ratio=ratio)


def _ffts_rules(table: Table, kinds: Mapping[str, CoreKind]) -> FftsRules:
    kind = one_of(kinds, "kind of core")

    def route(row: Table) -> FftsRoute:
        row.only(field_names(FftsRoute))
        senders, receivers = row.word("senders", kind), row.word("receivers", kind)
        return row.build(FftsRoute, senders=senders, receivers=receivers)

    def step(row: Table) -> FftsStep:
        return row.record(FftsStep, mode=row.number("mode") if "mode" in row else None)

    def barrier(key: str) -> dict[str, tuple[FftsStep, ...]]:
        steps = table.table(key, optional=True)
        return {name: tuple(map(step, steps.tables(name))) for name in steps.keyed(kind)}

    return table.only(field_names(FftsRules)).build(
        FftsRules,
        flags=table.number("flags", least=1),
        counter_limit=table.number("counter_limit", least=1),
        routes=tuple(map(route, table.tables("routes"))),
        unscheduled=frozenset(table.words("unscheduled", _MODE, "")),
        kind_barrier=barrier("kind_barrier"),
        mixed_barrier=barrier("mixed_barrier"),
    )
