"""Memory and flags that the vendor's library uses without being given them.

A write to memory is an instruction like any other. So the checks for races and for unwritten data
decide whether it harms the kernel's own data.
"""

import numpy as np

from npucore.contract.findings import Kind, Severity, Site
from npucore.contract.hardware import Pipe, Space
from npucore.contract.instructions import Flow, Instruction
from npucore.contract.operands import POISON, Access, Borrowed, Operand, Pointer
from npucore.machine.context import Context
from npucore.machine.core import Core
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction
from npucore.numerics.dtypes import UINT8, Array


def clobber(memory: Array) -> None:
    """The effect of a write to scratch memory."""
    memory.fill(POISON)


def pulse(core: Context, source: Pipe, destination: Pipe) -> None:
    """Set a free flag and wait for it at once, as the library does between its steps."""
    core.then(_pulse, source, destination)


def _pulse(core: Core, source: Pipe, destination: Pipe) -> None:
    core.events[source, destination].pulse()


def use_reserved(core: Context, name: str, size: int, offset: int = 0, pipe: Pipe = Pipe.V) -> None:
    """Overwrite `size` of the bytes that the library keeps for itself at the top of UB.

    The caller adds the barrier that follows in the library's code.
    """
    core.then(_use_reserved, name, size, offset, pipe)


def _use_reserved(core: Core, name: str, size: int, offset: int, pipe: Pipe) -> None:
    reserved = core.state(_Reserved)
    start = reserved.start.moved(offset)
    reserved.watch_the_rest(name, start.offset, size)
    if size:
        _clobber_bytes(start, size, name, pipe)


@instruction(None)
def _clobber_bytes(core: Decoder, start: Operand, size: int, name: str, pipe: Pipe) -> None:
    core.issue(name, pipe, Flow.SPOIL, clobber, (), (start.dense(size),))


class ByAddress(Borrowed):
    """The kernel has no name for it, so a distance from its start would say little."""

    __slots__ = ()

    def describe(self, offset: int) -> str:
        return f"byte {offset}"


class _Reserved:
    """The reserved bytes. The reference claims them all, though a call writes only a few."""

    def __init__(self, core: Core) -> None:
        library, storage = core.chip.rules.vector_library, core.storage(Space.UB)
        size = library.reserved_bytes
        # An edited platform file may give less UB than the library was built for.
        start = max(min(library.reserved_start, len(storage.data) - size), 0)
        self._core = core
        self._bytes = storage.data[start : start + size]
        self._blank = bytes([POISON]) * len(self._bytes)
        self._region = ByAddress(
            storage,
            start,
            start + len(self._bytes),
            f"the library's top {size // 1024} KiB of UB",
            f"keep every buffer below byte {start} of UB, with smaller tiles or fewer buffers",
        )
        self.start = Pointer(self._region, start, UINT8)
        # The latest call that met data here, with its writes, and the bytes that keep that data.
        self._call: tuple[str, Site, set[tuple[int, int]]] | None = None
        self._kept = np.zeros(len(self._bytes), bool)

    def watch_the_rest(self, name: str, start: int, size: int) -> None:
        """From now on, warn if data that lies beside the written bytes is read."""
        if self._bytes.tobytes() == self._blank:
            return
        if self._call is None:
            self._core.add_watchpoint(self._look)
        if self._call is None or self._call[:2] != (name, self._core.site):
            self._call = (name, self._core.site, set())
        self._call[2].add((start, start + size))
        self._kept = self._bytes != POISON

    def _look(self, instruction: Instruction) -> None:
        for read in instruction.reads:
            if any(self._kept[part].any() for part in self._parts(read)):
                self._warn(read)
        for write in instruction.writes:
            for part in self._parts(write):
                self._kept[part] = False

    def _parts(self, access: Access) -> list[slice]:
        base = self._region.start
        if access.stop <= base or access.storage is not self._region.storage:
            return []
        starts, stops = (np.maximum(edges - base, 0) for edges in access.runs())
        return list(map(slice, starts, stops))

    def _warn(self, read: Access) -> None:
        assert self._call is not None
        (name, site, writes), core, buffer = self._call, self._core, read.region
        spans = sorted((start, stop) for start, stop in writes if start < stop)
        if any(buffer.start < stop and start < buffer.stop for start, stop in spans):
            return  # any harm to this buffer is an error
        listed = " and ".join(f"{start} to {stop}" for start, stop in spans)
        written = f"only bytes {listed}" if spans else "none of it"
        core.launch.report(
            Kind.CAPACITY,
            f"{buffer.name} keeps data in {self._region.name}, which the reference reserves for "
            f"[[{name}]]; the library's code writes {written}, so this data is not harmed",
            self._region.remedy,
            locations=[
                core.locate(site),
                core.locate(buffer.site, note="the buffer is placed here"),
            ],
            severity=Severity.WARNING,
        )
