"""Logs what a core's scalar cache does to global memory, which is not what the kernel says.

A read takes its value at some time since its line was fetched. A store lands at some time up to
the write-back, and that also restores the rest of the line to what was fetched. Each such span of
time is one row: its stamp is the end, and its clock is that of the beginning.
"""

from dataclasses import dataclass, field

from npucore.checks.races.clocks import Clock
from npucore.checks.races.global_log import PACKING, GlobalLog, Role
from npucore.contract.findings import Site
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Instruction
from npucore.contract.observer import LineEvent, LineMove
from npucore.contract.operands import Access, Storage


@dataclass(slots=True)
class _Line:
    # What was finished at the fetch. Lane S holds the time of the fetch itself.
    clock: Clock
    # By range of bytes and then by source line: the first store, with its clock.
    stores: dict[tuple[int, int], dict[Site, tuple[Clock, Instruction]]] = field(
        default_factory=dict
    )


class CacheTraffic:
    """One core's lines."""

    def __init__(self, log: GlobalLog, core: int, line_size: int) -> None:
        self._log = log
        self._core = core
        self._size = line_size
        self._lines: dict[tuple[Storage, int], _Line] = {}
        self._just_fetched: tuple[_Line | None, object] = (None, None)

    def move(self, instruction: Instruction, move: LineMove, stamp: int, clock: Clock) -> None:
        region = move.region
        address = region.address + move.start - region.start
        key = (region.storage, max(move.start - address % self._size, 0))
        if move.event is LineEvent.FETCH:
            self._lines[key] = fetched = _Line([stamp, *clock[1:]])
            self._just_fetched = (fetched, instruction.site)
        elif (line := self._lines.pop(key, None)) and line.stores:
            self._write_back(line, move, stamp)

    def access(self, instruction: Instruction, access: Access, stamp: int, clock: Clock) -> None:
        line = self._lines.get((access.storage, max(access.start - access.address % self._size, 0)))
        if line is None or access.view is None:
            return
        missed = self._just_fetched[0] is line and self._just_fetched[1] == instruction.site
        self._just_fetched = (None, None)
        if missed:
            # The compiler's flags come before the access, and so before the fetch that it causes.
            line.clock = [stamp, *clock[1:]]
        span = (access.start, access.stop)
        if instruction.writes:
            stores = line.stores.setdefault(span, {})
            stores.setdefault(instruction.site, ([stamp, *clock[1:]], instruction))
        elif span not in line.stores:
            self._add(Role.LOAD, instruction, span, stamp, _at(stamp) if missed else line.clock)

    def _write_back(self, line: _Line, move: LineMove, stamp: int) -> None:
        memory, reached = move.region.storage.data, move.start
        every = (store for stores in line.stores.values() for store in stores.values())
        _, latest = max(every, key=lambda store: store[0])
        changes = self._log.logs[move.region.storage].changes
        for (start, stop), stores in sorted(line.stores.items()):
            old = move.replaced[start - move.start : stop - move.start]
            for clock, store in stores.values():
                row = self._add(Role.STORE, store, (start, stop), stamp, clock)
                changes.note(row, old, memory[start:stop].tobytes(), stop - start)
            if reached < start:
                self._add(Role.REST_OF_LINE, latest, (reached, start), stamp, line.clock)
            reached = max(reached, stop)
        if reached < move.stop:
            self._add(Role.REST_OF_LINE, latest, (reached, move.stop), stamp, line.clock)

    def _add(
        self, role: Role, instruction: Instruction, span: tuple[int, int], stamp: int, clock: Clock
    ) -> int:
        (access,) = instruction.reads or instruction.writes
        key = (instruction.site, role, access.region)
        log, origin = self._log.entries.get(key) or self._log.enter(
            key, instruction, access, role is not Role.LOAD, role
        )
        log.packed += PACKING.pack(*span, stamp, self._core, origin, *clock)
        if role is Role.STORE:
            log.frontier = max(log.frontier, span[1])
        return len(log) - 1


def _at(stamp: int) -> Clock:
    """A beginning at the instruction itself, whose own row is held against earlier work."""
    return [stamp] * len(Pipe)
