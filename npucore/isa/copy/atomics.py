"""The atomic mode, which makes a core's copies to global memory combine instead of overwrite."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from npucore.contract.features import Feature
from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import Pipe, Register
from npucore.contract.instructions import Atomic, Effect, Flow, Op, TracedEffect
from npucore.contract.operands import Access, Region
from npucore.isa.copy.strays import Strays
from npucore.machine.core import Core
from npucore.machine.registers import Registers
from npucore.numerics.dtypes import Array, DType
from npucore.numerics.saturation import saturate
from npucore.support.errors import NotModelledError

_COMBINE = {Atomic.ADD: np.add, Atomic.MAX: np.maximum, Atomic.MIN: np.minimum}


class AtomicMode:
    """A core's atomic register. Every DMA write to global memory goes through `issue`."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self.operation: Atomic | None = None
        # The type in which the memory system does the arithmetic, whatever the tensors hold.
        self.element: DType | None = None
        # Where the mode was last changed, for as long as it is on.
        self.site: Site | None = None
        # The lines that have written under it.
        self._writers: dict[Site, Pipe] = {}
        # The array of the first write since the mode was set.
        self._first: Region | None = None
        core.state(Registers).add(Register.ATOMIC_MODE, self.clear)
        core.at_exit.append(self._report_left_on)

    def set(self, operation: Atomic, element: DType) -> None:
        self.operation, self.element, self.site = operation, element, self._core.site
        self._first = None

    def clear(self) -> None:
        self.operation = self.element = self.site = self._first = None
        self._writers.clear()

    def issue(
        self,
        name: str,
        pipe: Pipe,
        flow: Flow,
        effect: Effect,
        reads: tuple[Access, ...],
        writes: tuple[Access],
    ) -> None:
        """As `Core.issue`, for an effect that fills its one write as if no mode were set."""
        core, operation, element = self._core, self.operation, self.element
        if operation is None or element is None:
            core.issue(name, pipe, flow, effect, reads, writes)
            return
        self._writers[core.site] = pipe
        strays = core.launch.state(Strays)
        strays.note(writes[0])
        self._first = self._first or writes[0].region
        if self._first is not writes[0].region:
            strays.suspect(core, name, pipe, operation, writes[0], self._first, self.site)
        if element is not writes[0].element:
            self._report_other_type(name, pipe, element, writes[0])
        clamps = operation is Atomic.ADD and element in core.saturating
        combined: Effect = partial(_combine, effect, _COMBINE[operation], element, clamps)
        if isinstance(effect, TracedEffect):
            combined = _Combined(combined, effect)
        flow = {Flow.COPY: Flow.LANES, Flow.REARRANGE: Flow.OPAQUE}.get(flow, flow)
        core.issue(name, pipe, flow, combined, reads, writes, atomic=operation)

    def _report_left_on(self) -> None:
        if self.operation is None:
            return
        core = self._core
        combining = [
            core.locate(site, pipe, "combines with what is there")
            for site, pipe in self._writers.items()
        ]
        core.report(
            Kind.LEAK,
            f"atomic {self.operation} is still on when the kernel ends, so every copy to global "
            f"memory after line {core.locate(self.site).line} combines instead of overwriting",
            "call set_atomic_none right after the last copy that is meant to be atomic",
            locations=[core.locate(self.site, note="mode set here"), *combining],
        )

    def _report_other_type(self, name: str, pipe: Pipe, element: DType, write: Access) -> None:
        core, held = self._core, write.element
        if write.shape[-1] * held.size % element.size:
            raise NotModelledError(f"{name} writes part of a {element} element in atomic mode")
        only_sign = element.size == held.size and {element.kind, held.kind} == {"int", "uint"}
        if only_sign and self.operation is Atomic.ADD:
            return  # signed and unsigned sums have the same bits
        core.report(
            Kind.BAD_PARAMETER,
            f"{name} writes {held}, but atomic {self.operation} is on for {element} "
            f"and takes the bits for that",
            "call set_atomic_none first, or set the mode for the tensor's dtype",
            locations=[core.locate(pipe=pipe), core.locate(self.site, note="mode set here")],
        )


class _Combined(TracedEffect):
    """Keeps what an effect knows about its unwritten results when it becomes atomic."""

    def __init__(self, combined: Effect, plain: TracedEffect) -> None:
        self._combined, self._plain = combined, plain
        self.uses_registers, self.relays = plain.uses_registers, plain.relays

    def __call__(self, *arrays: Array) -> None:
        self._combined(*arrays)

    def follow(self, reads: Sequence[Array], unknown: Sequence[Array]) -> Array | None:
        return self._plain.follow(reads, unknown)


def _combine(
    effect: Effect, combine: np.ufunc, element: DType, clamps: bool, *arrays: Array
) -> None:
    *sources, destination = arrays
    arriving = np.empty(destination.shape, destination.dtype)
    effect(*sources, arriving)
    held = np.ascontiguousarray(destination).view(element.numpy)
    result = combine(held, arriving.view(element.numpy))
    if clamps:
        saturate(result, element)
    destination[...] = result.view(destination.dtype)


def _set_operation(operation: Atomic, core: Core, element: DType) -> None:
    core.require(f"set_atomic_{operation}", element.name)
    core.state(AtomicMode).set(operation, element)


def set_atomic_type(core: Core, element: DType) -> None:
    core.require("set_atomic_type", element.name)
    mode = core.state(AtomicMode)
    # Where adding is the only operation, giving the type is what turns it on.
    if core.launch.chip.offers(Feature.STARTS_ADD, "set_atomic_type"):
        mode.set(Atomic.ADD, element)
    elif mode.operation is not None:
        mode.set(mode.operation, element)


def set_atomic_none(core: Core) -> None:
    core.state(AtomicMode).clear()


OPS = (
    *(Op(f"set_atomic_{operation}", partial(_set_operation, operation)) for operation in Atomic),
    Op("set_atomic_type", set_atomic_type),
    Op("set_atomic_none", set_atomic_none),
)
