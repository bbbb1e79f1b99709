"""The scalar unit's write-back cache of global memory. DMA and other cores do not see into it."""

from dataclasses import dataclass

from npucore.contract.findings import Site
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Flow
from npucore.contract.observer import LineEvent, LineMove
from npucore.contract.operands import Access, Region, Storage
from npucore.machine.core import Core
from npucore.numerics.dtypes import Array


@dataclass(slots=True)
class _Line:
    region: Region
    # The storage offset of `data`, which is cut short where the storage ends.
    start: int
    data: Array
    as_fetched: bytes
    # The latest store, if there is one to write back.
    stored_at: Site | None = None
    # The latest read that was seen to miss a change in memory.
    stale_at: Site | None = None

    @property
    def place(self) -> tuple[Region, int, int]:
        return self.region, self.start, self.start + self.data.size

    @property
    def memory(self) -> Array:
        return self.region.storage.data[self.start : self.start + self.data.size]


@dataclass(frozen=True, kw_only=True)
class _Fetch(LineMove):
    """Takes the bytes as an instruction does, so that observers see memory before and after."""

    into: _Line

    def __call__(self) -> None:
        self.into.data[...] = self.into.memory


class ScalarCache:
    """Keeps each line until it is flushed, since a kernel cannot count on an eviction."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._size = core.chip.rules.cache_line
        self._lines: dict[tuple[Storage, int], _Line] = {}
        # Costs a comparison for each read, so only a long loop turns it on.
        self.notes_stale_reads = False
        # How often the kernel has asked for a flush.
        self.flushes = 0
        core.at_exit.append(self._flush_at_exit)

    def element(self, access: Access, *, storing: bool = False) -> Array:
        """A window on the cached copy of the element at a sound address."""
        line = self.fetch(access.region, access.start)
        span = slice(access.start - line.start, access.stop - line.start)
        if storing:
            line.stored_at = self._core.site
        elif self.notes_stale_reads and (
            line.data[span].tobytes() == line.as_fetched[span] != line.memory[span].tobytes()
        ):
            line.stale_at = self._core.site
        return line.data[span].view(access.element.numpy)

    def fetch(self, region: Region, offset: int) -> _Line:
        """The line that holds an address, read from memory unless it is here already."""
        storage, first = key = self._key(region, offset)
        line = self._lines.get(key)
        if line is None:
            start = max(first, 0)
            data = storage.data[start : first + self._size].copy()
            line = self._lines[key] = _Line(region, start, data, b"")
            self._announce(_Fetch(LineEvent.FETCH, *line.place, into=line))
            line.as_fetched = data.tobytes()
        return line

    def flush(self, region: Region, offset: int) -> None:
        """Write back the line that holds an address, if it was stored to, and forget it."""
        self.flushes += 1
        if line := self._lines.pop(self._key(region, offset), None):
            self._evict(line)

    def flush_all(self) -> None:
        self.flushes += 1
        for line in self._lines.values():
            self._evict(line)
        self._lines.clear()

    def may_hold_up(self) -> bool:
        """Whether a loop may be waiting for one of the lines to be evicted."""
        return any(line.stored_at or line.stale_at for line in self._lines.values())

    def evict_overdue(self) -> list[Site]:
        """Evict the lines that were stored to or read stale, and give the stale reads."""
        overdue = [key for key, line in self._lines.items() if line.stored_at or line.stale_at]
        lines = [self._lines.pop(key) for key in overdue]
        for line in lines:
            self._evict(line)
        return [line.stale_at for line in lines if line.stale_at]

    def peek(self, access: Access) -> bytes:
        """What a scalar load would give now."""
        if self._size and (line := self._lines.get(self._key(access.region, access.start))):
            return line.data[access.start - line.start : access.stop - line.start].tobytes()
        return access.load().tobytes()

    def contents(self) -> list[Array]:
        return [line.data for line in self._lines.values()]

    def hides_changes(self) -> bool:
        """Whether some line differs from memory."""
        return any((line.data != line.memory).any() for line in self._lines.values())

    def _key(self, region: Region, offset: int) -> tuple[Storage, int]:
        return region.storage, offset - (region.address + offset - region.start) % self._size

    def _evict(self, line: _Line) -> None:
        if line.stored_at is None:
            self._announce(LineMove(LineEvent.DROP, *line.place))
            return
        replaced = line.memory.tobytes()
        line.memory[...] = line.data
        self._announce(LineMove(LineEvent.WRITE_BACK, *line.place, replaced))

    def _flush_at_exit(self) -> None:
        for line in self._lines.values():
            if line.stored_at is not None:
                self._core.site = line.stored_at
                self._evict(line)
        self._lines.clear()

    def _announce(self, move: LineMove) -> None:
        self._core.issue(move.event.value, Pipe.S, Flow.OPAQUE, move, (), ())
