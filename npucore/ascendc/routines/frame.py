"""What every routine does besides its arithmetic: it checks operands, and takes temporary memory.

That memory is the caller's buffer, or else the stack buffer.
"""

from collections.abc import Callable, Sequence
from typing import Any, Concatenate, NamedTuple, ParamSpec, cast

from npucore.ascendc.buffers.tpipe import TPipe
from npucore.ascendc.tensors import Tensor
from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe, Space
from npucore.contract.instructions import Flow
from npucore.contract.library import RoutineRules
from npucore.contract.operands import Borrowed, Operand, Pointer, Span
from npucore.isa.borrowing import ByAddress, clobber
from npucore.isa.operands import (
    report_overlap,
    require_one_type,
    require_unified_buffer,
    share_bytes,
)
from npucore.isa.vector.masks import FULL_MASK, leave_mask
from npucore.machine.core import Core, current_core
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction
from npucore.numerics.dtypes import UINT8, Array, DType
from npucore.numerics.saturation import saturate
from npucore.numerics.sizes import round_up

Operands = ParamSpec("Operands")


class Rounder(NamedTuple):
    """Rounds results to a type, and clamps them if the core does."""

    saturating: frozenset[DType]

    def __call__(self, values: Array, element: DType) -> Array:
        rounded = values.astype(element.numpy)
        if element.kind == "float" and element in self.saturating:
            saturate(rounded, element)
        return rounded


class Room(NamedTuple):
    """What a plan knows about temporary memory, besides its pointer."""

    size: int = 0
    is_stack: bool = False


class Frame(NamedTuple):
    """One call of a routine, as it is decoded. An effect must not keep it."""

    core: Decoder
    name: str
    # Its temporary memory.
    temp: Operand | None
    room: Room

    @property
    def fit(self) -> Rounder:
        return Rounder(self.core.saturating)

    def begin(self, dst: Operand, *sources: Operand) -> str:
        """Give the variant, or end the launch if the SoC lacks it. A routine leaves a full mask."""
        core, name = self.core, self.name
        require_unified_buffer(core, name, dst, *sources)
        source = require_one_type(core, name, "sources", *sources)
        variant = source.name if source is dst.element else f"{source}>{dst.element}"
        core.require(name, variant)
        leave_mask(core, name, FULL_MASK)
        return variant

    def suffices(self, least: int, advised: int) -> bool:
        """The library's code needs `least` bytes, and the reference asks for `advised`."""
        if self.temp is None:
            return False
        core, name, size, wanted = self.core, self.name, self.room.size, max(least, advised)
        require_unified_buffer(core, name, self.temp)
        has = f"has a [[temp_buffer]] of {size} bytes"
        kind, hint = Kind.BAD_PARAMETER, f"give it at least {wanted} bytes"
        if self.room.is_stack:
            has = f"has no [[temp_buffer]], finds {size} bytes of UB that the TPipe has left free"
            kind, hint = (
                Kind.CAPACITY,
                f"leave {wanted} bytes of UB free, or pass a [[temp_buffer]]",
            )
        if size < least:
            core.report(kind, f"[[{name}]] {has}, and cannot work in under {least}", hint)
        elif size < advised:
            message = f"[[{name}]] {has}, and works in that, but the reference asks for {advised}"
            core.report(Kind.NOT_PORTABLE, message, hint)
        return size >= least

    def leading(self, size: int) -> Span:
        return self._bytes().dense(size)

    def in_parts(self, rules: RoutineRules, count: int) -> Span:
        """What an element-wise routine writes of its temporary memory."""
        if rules.scattered:
            return self.leading(self.room.size)
        needed, unit = count * rules.element_bytes, rules.part_unit
        part = self.room.size // rules.parts // unit * unit
        if rules.packed:
            part = min(part, round_up(needed, unit))
        return self._bytes().strided((rules.parts - rules.idle_parts, min(part, needed)), (part, 1))

    def overwrite(self, write: Span, operands: Sequence[Span], *, drains: bool) -> None:
        """Clobber `write`, in temporary memory. If it `drains`, a barrier of pipe V follows."""
        core, name, whole = self.core, self.name, self.leading(self.room.size)
        inside = [each for each in operands if core.distance(whole, each) is not None]
        harmed = next((each for each in inside if share_bytes(core, write, each)), None)
        if harmed and self.room.is_stack:
            stack, buffer = cast("Borrowed", core.access(write).region), core.access(harmed).region
            core.report(
                Kind.CAPACITY,
                f"[[{name}]] works in {stack.name}, and so overwrites its operand {buffer.name}",
                stack.remedy,
                locations=[
                    core.locate(),
                    core.locate(buffer.site, note="the buffer is placed here"),
                ],
            )
        elif harmed:
            report_overlap(core, name, "[[temp_buffer]] and an operand")
        else:
            if inside and not self.room.is_stack:
                core.report(
                    Kind.NOT_PORTABLE,
                    f"in [[{name}]], [[temp_buffer]] reaches over an operand, which the reference "
                    "does not allow; at this size the library's code does not write that part",
                    "shorten [[temp_buffer]] with [[set_size]], or give it memory of its own",
                )
            core.issue(name, Pipe.V, Flow.SPOIL, clobber, (), (write,), chained=drains)

    def _bytes(self) -> Operand:
        assert self.temp is not None
        return self.temp.moved(0, UINT8)


def vector_routine(
    name: str,
) -> Callable[
    [Callable[Concatenate[Frame, Operands], None]],
    Callable[Concatenate[Tensor | None, Operands], None],
]:
    """As `instruction`. The call takes a `temp_buffer` where the function takes its `Frame`."""

    def define(decode: Callable[..., None]) -> Callable[..., None]:
        @instruction(name, Pipe.V)
        def run(core: Decoder, *operands: Any) -> None:
            *own, temp, room = operands
            decode(Frame(core, name, temp, room), *own)

        return lambda temp_buffer, *operands: run(*operands, *_temporary(temp_buffer))

    return define


def _temporary(temp_buffer: Tensor | None) -> tuple[Pointer | None, Room]:
    """The stack buffer depends on the core's TPipe, so a plan takes it as an operand too.

    A kernel with no TPipe has none.
    """
    if temp_buffer is not None:
        return temp_buffer, Room(temp_buffer.length)
    core = current_core()
    if Space.UB not in core.kind.spaces:
        return None, Room()
    tpipe = core.state(TPipe)
    start, stop = tpipe.stack()
    if not (start or tpipe.is_open):
        return None, Room()
    stack = core.state(_Stacks)[start, max(start, stop)]
    return Pointer(stack, start, UINT8), Room(stack.stop - start, is_stack=True)


class _Stacks(dict[tuple[int, int], Borrowed]):
    """One region for each extent that a core's stack buffer has had."""

    def __init__(self, core: Core) -> None:
        self._storage = core.storage(Space.UB)

    def __missing__(self, extent: tuple[int, int]) -> Borrowed:
        remedy = (
            f"a routine with no [[temp_buffer]] works in UB from byte {extent[0]} on, which the "
            "TPipe has not given out; pass a [[temp_buffer]], or take this buffer from the TPipe "
            "before the call"
        )
        self[extent] = ByAddress(self._storage, *extent, "the stack buffer", remedy)
        return self[extent]
