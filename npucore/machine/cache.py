"""The scalar unit's write-back cache of global memory. DMA and other cores do not see into it."""

from dataclasses import dataclass

from npucore.contract.findings import Site
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Flow
from npucore.contract.observer import LineEvent, LineMove
from npucore.contract.operands import Pointer, Region, Storage
from npucore.machine.core import Core
from npucore.numerics.dtypes import Array


@dataclass(slots=True)
class _Line:
    region: Region
    # The storage offset of `data`, which is cut short where the storage ends.
    start: int
    data: Array
    # The latest store, if there is one to write back.
    stored_at: Site | None = None

    @property
    def memory(self) -> Array:
        return self.region.storage.data[self.start : self.start + self.data.size]


class ScalarCache:
    """Keeps each line until it is flushed, since a kernel cannot count on an eviction."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._size = core.launch.rules.cache_line
        self._lines: dict[tuple[Storage, int], _Line] = {}
        core.at_exit.append(self._flush_at_exit)

    def element(self, pointer: Pointer, *, storing: bool = False) -> Array:
        """A window on the cached copy of the element at a sound address."""
        line = self.fetch(pointer)
        if storing:
            line.stored_at = self._core.site
        start, element = pointer.offset - line.start, pointer.element
        return line.data[start : start + element.size].view(element.numpy)

    def fetch(self, pointer: Pointer) -> _Line:
        """The line that holds an address, read from memory unless it is here already."""
        storage, first = key = self._key(pointer)
        line = self._lines.get(key)
        if line is None:
            start = max(first, 0)
            data = storage.data[start : first + self._size].copy()
            line = self._lines[key] = _Line(pointer.region, start, data)
            self._announce(LineEvent.FETCH, line)
        return line

    def flush(self, pointer: Pointer) -> None:
        """Write back the line that holds an address, if it was stored to, and forget it."""
        if line := self._lines.pop(self._key(pointer), None):
            self._evict(line)

    def flush_all(self) -> None:
        for line in self._lines.values():
            self._evict(line)
        self._lines.clear()

    def contents(self) -> list[Array]:
        return [line.data for line in self._lines.values()]

    def hides_changes(self) -> bool:
        """Whether some line differs from memory."""
        return any((line.data != line.memory).any() for line in self._lines.values())

    def _key(self, pointer: Pointer) -> tuple[Storage, int]:
        return pointer.region.storage, pointer.offset - pointer.address % self._size

    def _evict(self, line: _Line) -> None:
        if line.stored_at is not None:
            line.memory[...] = line.data
        self._announce(LineEvent.DROP if line.stored_at is None else LineEvent.WRITE_BACK, line)

    def _flush_at_exit(self) -> None:
        for line in self._lines.values():
            if line.stored_at is not None:
                self._core.site = line.stored_at
                self._evict(line)
        self._lines.clear()

    def _announce(self, event: LineEvent, line: _Line) -> None:
        move = LineMove(event, line.region, line.start, line.start + line.data.size)
        self._core.issue(event.value, Pipe.S, Flow.OPAQUE, move, (), ())
