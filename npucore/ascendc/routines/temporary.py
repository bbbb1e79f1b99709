"""A routine's temporary memory: the caller's buffer, or else the stack buffer."""

from collections.abc import Sequence
from typing import NamedTuple, cast

from npucore.ascendc.buffers.tpipe import TPipe
from npucore.ascendc.tensors import Tensor
from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe, Space
from npucore.contract.instructions import Flow
from npucore.contract.library import RoutineRules
from npucore.contract.operands import Borrowed, Operand, Pointer, Span
from npucore.isa.borrowing import ByAddress, clobber
from npucore.isa.operands import report_overlap, require_unified_buffer, share_bytes
from npucore.machine.core import Core, current_core
from npucore.machine.decoder import Decoder
from npucore.numerics.dtypes import UINT8
from npucore.numerics.sizes import round_up


class Room(NamedTuple):
    """What a plan knows about temporary memory, besides its pointer."""

    size: int = 0
    is_stack: bool = False


def temporary_operands(temp_buffer: Tensor | None) -> tuple[Pointer | None, Room]:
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


class Temporary(NamedTuple):
    """The memory that a routine may work in."""

    start: Operand | None
    room: Room

    def suffices(self, core: Decoder, name: str, least: int, advised: int) -> bool:
        """The library's code needs `least` bytes, and the reference asks for `advised`."""
        if self.start is None:
            return False
        require_unified_buffer(core, name, self.start)
        size, wanted = self.room.size, max(least, advised)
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
        """What an element-wise routine writes of it."""
        if rules.scattered:
            return self.leading(self.room.size)
        needed, unit = count * rules.element_bytes, rules.part_unit
        part = self.room.size // rules.parts // unit * unit
        if rules.packed:
            part = min(part, round_up(needed, unit))
        return self._bytes().strided((rules.parts - rules.idle_parts, min(part, needed)), (part, 1))

    def overwrite(
        self, core: Decoder, name: str, write: Span, operands: Sequence[Span], *, drains: bool
    ) -> None:
        """Clobber `write`, which lies in it. If it `drains`, a barrier of pipe V follows."""
        whole = self.leading(self.room.size)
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
        assert self.start is not None
        return self.start.moved(0, UINT8)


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
