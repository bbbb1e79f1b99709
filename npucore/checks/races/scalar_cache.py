"""Logs what a core's scalar cache does to global memory, which is not what the kernel says.

A load takes its value at some time since its line was fetched. A store lands at some time up to
the write-back, which also restores the rest of the line to what was fetched. Each such span of
time is one row: its stamp is the end, and its clock is that of the beginning.
"""

from dataclasses import dataclass, field

from npucore.checks.races.clocks import PIPES, Clock
from npucore.checks.races.footprints import Range
from npucore.checks.races.global_log import SCALAR_ACCESSES, GlobalLog, Role
from npucore.contract.findings import Site
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Instruction
from npucore.contract.observer import LineEvent, LineMove
from npucore.contract.operands import Access, Region, Storage


@dataclass(slots=True)
class _Line:
    # The clock of the fetch.
    clock: Clock
    # By range of bytes and then by source line: the first store, with its clock.
    stores: dict[Range, dict[Site, tuple[Clock, Instruction]]] = field(default_factory=dict)


class CacheLines:
    """One core's lines."""

    def __init__(self, log: GlobalLog, core: int) -> None:
        self._log = log
        self._core = core
        self._lines: dict[tuple[Storage, int], _Line] = {}
        self._just_fetched: tuple[_Line | None, Site | None] = (None, None)

    def follow(self, instruction: Instruction, clock: Clock) -> None:
        """An instruction on pipe S is about to run. Its own stamp is in `clock`."""
        move = instruction.effect
        if isinstance(move, LineMove):
            key = self._key(move.region, move.start)
            if move.event is LineEvent.FETCH:
                self._lines[key] = fetched = _Line(clock.copy())
                self._just_fetched = (fetched, instruction.site)
            elif (line := self._lines.pop(key, None)) and line.stores:
                self._write_back(line, move, clock[Pipe.S])
        elif self._lines and instruction.name in SCALAR_ACCESSES:
            for access in instruction.reads + instruction.writes:
                if not access.region.on_chip:
                    self._access(instruction, access, clock)

    def _key(self, region: Region, offset: int) -> tuple[Storage, int]:
        address = region.address + offset - region.start
        return region.storage, max(offset - address % self._log.cache_line, 0)

    def _access(self, instruction: Instruction, access: Access, clock: Clock) -> None:
        line = self._lines.get(self._key(access.region, access.start))
        if line is None or access.view is None:
            return
        missed = self._just_fetched[0] is line and self._just_fetched[1] is instruction.site
        self._just_fetched = (None, None)
        if missed:
            # The compiler's flags come before the access, and so before the fetch that it causes.
            line.clock = clock.copy()
        span, stamp = (access.start, access.stop), clock[instruction.pipe]
        if instruction.writes:
            stores = line.stores.setdefault(span, {})
            stores.setdefault(instruction.site, (clock.copy(), instruction))
        elif span not in line.stores:
            # After a miss, the instruction's own row is already checked against earlier work.
            self._add(
                Role.LOAD, instruction, span, stamp, [stamp] * PIPES if missed else line.clock
            )

    def _write_back(self, line: _Line, move: LineMove, stamp: int) -> None:
        storage, reached = move.region.storage, move.start
        every = (store for stores in line.stores.values() for store in stores.values())
        _, latest = max(every, key=lambda store: store[0])
        log = self._log.logs[storage]
        for (start, stop), stores in sorted(line.stores.items()):
            old = move.replaced[start - move.start : stop - move.start]
            for clock, store in stores.values():
                self._add(Role.STORE, store, (start, stop), stamp, clock)
                log.changes.note(len(log) - 1, old, storage.data[start:stop].tobytes(), len(old))
            if reached < start:
                self._add(Role.REST_OF_LINE, latest, (reached, start), stamp, line.clock)
            reached = max(reached, stop)
        if reached < move.stop:
            self._add(Role.REST_OF_LINE, latest, (reached, move.stop), stamp, line.clock)

    def _add(
        self, role: Role, instruction: Instruction, span: Range, stamp: int, clock: Clock
    ) -> None:
        (access,) = instruction.reads or instruction.writes
        site, name, writes = instruction.site, instruction.name, role is not Role.LOAD
        source = site, name, instruction.pipe, writes, None, access.region, None, role
        self._log.add_traffic(source, span, stamp, self._core, clock)
