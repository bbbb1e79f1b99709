"""The atomic mode, which makes a core's copies to global memory combine instead of overwrite."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from npucore.contract.features import Feature
from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import Pipe, Register, Space
from npucore.contract.instructions import Atomic, Effect, Flow, TracedEffect
from npucore.contract.operands import Access, Region, Span
from npucore.isa.copy.strays import Strays
from npucore.machine.context import Context, RegisterValue
from npucore.machine.core import Core
from npucore.machine.decoder import Decoder
from npucore.machine.ops import define, instruction
from npucore.numerics.dtypes import Array, DType
from npucore.numerics.saturation import saturate
from npucore.support.errors import NotModelledError

_COMBINE = {Atomic.ADD: np.add, Atomic.MAX: np.maximum, Atomic.MIN: np.minimum}
_COMBINED_FLOW = {Flow.COPY: Flow.LANES, Flow.REARRANGE: Flow.OPAQUE}


@dataclass(frozen=True)
class AtomicMode(RegisterValue):
    """Each field is None while the mode is off."""

    operation: Atomic | None = None
    # The type in which the memory system does the arithmetic, whatever the tensors hold.
    element: DType | None = None
    # Where the mode was last set.
    site: Site | None = None

    def initialized(self, covered: frozenset[Register]) -> Self:
        return type(self)() if Register.ATOMIC_MODE in covered else self

    def check_at_exit(self, core: Context) -> None:
        if self.operation is not None:
            core.then(_report_left_on, self)


class _History:
    """What a core has written under its atomic mode."""

    def __init__(self, core: Core) -> None:
        # The lines that have written since the mode was turned on.
        self.writers: dict[Site, Pipe] = {}
        # The array of the first write since the mode was last set.
        self.first: Region | None = None


def _setter(operation: Atomic, effect: str) -> Callable[[DType], None]:
    name = f"set_atomic_{operation}"

    def set_operation(core: Decoder, dtype: DType) -> None:
        core.require(name, dtype.name)
        start_atomic(core, operation, dtype)

    return define(name, f"Make later copies to global memory {effect}.", set_operation)


set_atomic_add = _setter(Atomic.ADD, "add to what is there")
set_atomic_max = _setter(Atomic.MAX, "keep the larger value")
set_atomic_min = _setter(Atomic.MIN, "keep the smaller value")


@instruction("set_atomic_type")
def set_atomic_type(core: Decoder, dtype: DType) -> None:
    """Change the type in which the atomic mode computes."""
    core.require("set_atomic_type", dtype.name)
    # Where adding is the only operation, giving the type is what turns it on.
    if core.chip.offers(Feature.STARTS_ADD, "set_atomic_type"):
        start_atomic(core, Atomic.ADD, dtype)
    elif operation := core.read(AtomicMode).operation:
        start_atomic(core, operation, dtype)


@instruction("set_atomic_none")
def set_atomic_none(core: Decoder) -> None:
    """Make later copies to global memory overwrite again."""
    core.write(AtomicMode())


def start_atomic(core: Context, operation: Atomic, element: DType) -> None:
    core.then(_restart_history, core.read(AtomicMode).operation is None)
    core.write(AtomicMode(operation, element, core.site))


def store(
    core: Core | Decoder,
    name: str,
    pipe: Pipe,
    flow: Flow,
    effect: Effect,
    reads: tuple[Span, ...],
    write: Span,
) -> None:
    """Issue a DMA write. If it goes to global memory, it follows the core's atomic mode."""
    mode = core.read(AtomicMode) if write.space is Space.GM else AtomicMode()
    if mode.operation is not None:
        core.then(_add_to_history, mode, name, pipe, write)
    store_under(core, mode, name, pipe, flow, effect, reads, write)


def store_under(
    core: Core | Decoder,
    mode: AtomicMode,
    name: str,
    pipe: Pipe,
    flow: Flow,
    effect: Effect,
    reads: tuple[Span, ...],
    write: Span,
) -> None:
    """As `store`, under this mode. `effect` fills the write as if the mode were off."""
    operation, element = mode.operation, mode.element
    if operation is None or element is None:
        core.issue(name, pipe, flow, effect, reads, (write,))
        return
    core.then(_note_write, write)
    if element is not write.element:
        _check_other_type(core, mode, element, name, pipe, write)
    clamps = operation is Atomic.ADD and element in core.saturating
    combined: Effect = partial(_combine, effect, _COMBINE[operation], element, clamps)
    if isinstance(effect, TracedEffect):
        combined = _Combined(combined, effect)
    flow = _COMBINED_FLOW.get(flow, flow)
    core.issue(name, pipe, flow, combined, reads, (write,), atomic=operation)


def _check_other_type(
    core: Context, mode: AtomicMode, element: DType, name: str, pipe: Pipe, write: Span
) -> None:
    held = write.element
    if write.shape[-1] * held.size % element.size:
        raise NotModelledError(f"[[{name}]] writes part of a {element} element in atomic mode")
    only_sign = element.size == held.size and {element.kind, held.kind} == {"int", "uint"}
    if only_sign and mode.operation is Atomic.ADD:
        return  # signed and unsigned sums have the same bits
    core.report(
        Kind.BAD_PARAMETER,
        f"[[{name}]] writes {held}, but atomic {mode.operation} is on for {element} "
        f"and takes the bits for that",
        "call [[set_atomic_none]] first, or set the mode for the tensor's dtype",
        locations=[core.locate(pipe=pipe), core.locate(mode.site, note="mode set here")],
    )


def _restart_history(core: Core, was_off: bool) -> None:
    history = core.state(_History)
    history.first = None
    if was_off:
        history.writers.clear()


def _add_to_history(core: Core, mode: AtomicMode, name: str, pipe: Pipe, write: Access) -> None:
    history = core.state(_History)
    history.writers[core.site] = pipe
    history.first = first = history.first or write.region
    if first is not write.region and mode.operation is not None:
        core.launch.state(Strays).suspect(core, name, pipe, mode.operation, write, first, mode.site)


def _note_write(core: Core, write: Access) -> None:
    core.launch.state(Strays).note(write)


def _report_left_on(core: Core, mode: AtomicMode) -> None:
    setting = core.locate(mode.site, note="mode set here")
    writers = core.state(_History).writers.items()
    core.report(
        Kind.LEAK,
        f"atomic {mode.operation} is still on when the kernel ends, so every copy to global "
        f"memory after line {setting.line} combines instead of overwriting",
        "call [[set_atomic_none]] right after the last copy that is meant to be atomic",
        locations=[setting, *(core.locate(*at, "combines with what is there") for at in writers)],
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
