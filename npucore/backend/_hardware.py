"""Reads `hardware.toml`."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from npucore.backend._matmul import read_matmul_rules
from npucore.backend._table import Parser, Table, member_of, one_of, pair_of
from npucore.backend._vector_library import read_vector_library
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
    Pipe,
    Position,
    Register,
    SaturationMode,
    Soc,
    Space,
)
from npucore.numerics.dtypes import DTYPES
from npucore.support.errors import UsageError, did_you_mean

Key = TypeVar("Key")
Value = TypeVar("Value")

_PIPE = member_of(Pipe, "pipe")
_SPACE = member_of(Space, "memory")
_POSITION = member_of(Position, "position")
_MODE = member_of(KernelMode, "kernel mode")
_REGISTER = member_of(Register, "register")
_EVENT = pair_of(_PIPE, "_")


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
        self.rules = CoreRules(
            arch_version=top.number("arch_version", 0),
            kinds=tuple(kinds.values()),
            event_ids=top.number("event_ids", least=1),
            system_event_ids=top.number("system_event_ids", 0),
            prints=top.get("prints", bool, True),
            destroy_flushes=top.get("destroy_flushes", bool, False),
            saturation=_saturation(top),
            cache_line=top.number("cache_line", 0),
            dump_chip_type=top.number("dump_chip_type", 0),
            dump_vector_base=top.number("dump_vector_base", 0),
            vector_library=read_vector_library(path.with_name("vector_library.toml")),
            skips_empty_copies=top.get("skips_empty_copies", bool, True),
            matmul=read_matmul_rules(top.table("matmul", optional=True)),
        )
        self.ffts = _ffts_rules(top.table("ffts"), kinds) if "ffts" in top else None
        self._read_memories(top.table("memories"))
        self._paths = _inverted(top.table("paths"), _PIPE, pair_of(_SPACE, ">"))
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
        for space, key in memories.keyed(_SPACE).items():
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
    dtype = one_of(DTYPES, "dtype")
    return {mode: frozenset(table.words(key, dtype)) for mode, key in modes.items()}


def _core_kind(name: str, row: Table) -> CoreKind:
    row.only(
        "count pipes memories events auto_synced preset_events "
        "unguarded_events unguarded_barriers initialized"
    )
    presets = row.table("preset_events", optional=True)
    return CoreKind(
        name=name,
        pipes=frozenset(row.words("pipes", _PIPE)),
        spaces=frozenset(row.words("memories", _SPACE)),
        events=frozenset(row.words("events", _EVENT)),
        auto_synced=frozenset(row.words("auto_synced", _EVENT, "")),
        preset_events={event: presets.number(key) for event, key in presets.keyed(_EVENT).items()},
        unguarded_events=frozenset(row.words("unguarded_events", _EVENT, "")),
        unguarded_barriers=frozenset(row.words("unguarded_barriers", _PIPE, "")),
        initialized=frozenset(row.words("initialized", _REGISTER, " ".join(Register.__members__))),
    )


def _slot(row: Table, kinds: Mapping[str, CoreKind]) -> CoreSlot:
    row.only("kind prefix sub_block task_ratio")
    kind = row.word("kind", one_of(kinds, "kind of core"))
    return CoreSlot(
        kind=kinds[kind],
        prefix=row.get("prefix", str, kind),
        sub_block=row.number("sub_block", 0),
        task_ratio=row.number("task_ratio", 1, least=1),
    )


def _ffts_rules(table: Table, kinds: Mapping[str, CoreKind]) -> FftsRules:
    table.only(
        "flags counter_limit mode_shift flag_shift routes unscheduled kind_barrier mixed_barrier"
    )
    kind = one_of(kinds, "kind of core")

    def route(row: Table) -> FftsRoute:
        row.only("mode senders receivers across_blocks")
        return FftsRoute(
            mode=row.number("mode"),
            senders=row.word("senders", kind),
            receivers=row.word("receivers", kind),
            across_blocks=row.get("across_blocks", bool, False),
        )

    def step(row: Table) -> FftsStep:
        row.only("flag mode")
        return FftsStep(flag=row.number("flag"), mode=row.number("mode") if "mode" in row else None)

    def barrier(key: str) -> dict[str, tuple[FftsStep, ...]]:
        steps = table.table(key, optional=True)
        return {name: tuple(map(step, steps.tables(name))) for name in steps.keyed(kind)}

    return FftsRules(
        flags=table.number("flags", least=1),
        counter_limit=table.number("counter_limit", least=1),
        mode_shift=table.number("mode_shift"),
        flag_shift=table.number("flag_shift"),
        routes=tuple(map(route, table.tables("routes"))),
        unscheduled=frozenset(table.words("unscheduled", _MODE, "")),
        kind_barrier=barrier("kind_barrier"),
        mixed_barrier=barrier("mixed_barrier"),
    )
