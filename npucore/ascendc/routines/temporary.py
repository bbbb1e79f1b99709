"""A routine's temporary memory: the caller's buffer, or else the stack buffer."""

from collections.abc import Sequence
from typing import NamedTuple

from npucore.ascendc.buffers.tpipe import TPipe
from npucore.ascendc.routines.frame import overlaps, raw_bytes, report_overlap
from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe, Space
from npucore.contract.instructions import Flow
from npucore.contract.library import RoutineRules
from npucore.contract.operands import Access, Borrowed, Pointer
from npucore.isa.borrowing import ByAddress, clobber
from npucore.isa.operands import require_unified_buffer, share_bytes
from npucore.machine.core import Core
from npucore.numerics.dtypes import UINT8
from npucore.numerics.sizes import round_up


class Scratch(NamedTuple):
    """A temporary buffer, `size` bytes long."""

    at: Pointer
    size: int


def temporary_buffer(
    core: Core, name: str, given: Scratch | None, least: int, advised: int
) -> Scratch | None:
    """The buffer that the routine works in. None if it has none, or cannot work in it.

    The library's code needs `least` bytes, and the reference asks for `advised`.
    """
    if given is not None:
        require_unified_buffer(core, name, given.at)
        scratch, has = given, f"has a temp_buffer of {given.size} bytes"
        kind, hint = Kind.BAD_PARAMETER, f"give it at least {max(least, advised)} bytes"
    elif stack := stack_buffer(core):
        scratch = Scratch(stack, stack.region.stop - stack.offset)
        has = f"has no temp_buffer, finds {scratch.size} bytes of UB that the TPipe has left free"
        kind = Kind.CAPACITY
        hint = f"leave {max(least, advised)} bytes of UB free, or pass a temp_buffer"
    else:
        return None
    if scratch.size < least:
        core.report(kind, f"{name} {has}, and cannot work in under {least}", hint)
        return None
    if scratch.size < advised:
        message = f"{name} {has}, and works in that, but the reference asks for {advised}"
        core.report(Kind.NOT_PORTABLE, message, hint)
    return scratch


def in_parts(scratch: Scratch, rules: RoutineRules, count: int) -> Access:
    """What an element-wise routine writes of its buffer."""
    if rules.scattered:
        return raw_bytes(scratch.at, scratch.size)
    needed, unit = count * rules.element_bytes, rules.part_unit
    part = scratch.size // rules.parts // unit * unit
    if rules.packed:
        part = min(part, round_up(needed, unit))
    shape = (rules.parts - rules.idle_parts, min(part, needed))
    return scratch.at.moved(0, UINT8).strided(shape, (part, 1))


def overwrite(
    core: Core,
    name: str,
    scratch: Scratch,
    write: Access,
    operands: Sequence[Access],
    *,
    drains: bool = True,
) -> None:
    """Spoil `write`, which lies in `scratch`. If it `drains`, a barrier of pipe V follows."""
    stack = scratch.at.region
    harmed = next((operand for operand in operands if share_bytes(core, write, operand)), None)
    if harmed and isinstance(stack, Borrowed):
        core.report(
            Kind.CAPACITY,
            f"{name} works in {stack.name}, and so overwrites its operand {harmed.region.name}",
            stack.remedy,
            locations=[
                core.locate(),
                core.locate(harmed.region.site, note="the buffer is placed here"),
            ],
        )
    elif harmed:
        report_overlap(core, name, "temp_buffer and an operand")
    else:
        whole = raw_bytes(scratch.at, scratch.size)
        if not isinstance(stack, Borrowed) and any(overlaps(whole, at) for at in operands):
            core.report(
                Kind.NOT_PORTABLE,
                f"in {name}, temp_buffer reaches over an operand, which the reference does not "
                "allow; at this size the library's code does not write that part",
                "shorten temp_buffer with set_size, or give it memory of its own",
            )
        core.issue(name, Pipe.V, Flow.SPOIL, clobber, (), (write,), chained=drains)


def stack_buffer(core: Core) -> Pointer | None:
    """What a routine takes when it has no temporary buffer. None if the kernel has no TPipe."""
    pipeline = core.state(TPipe)
    start, stop = pipeline.stack()
    if not (start or pipeline.is_open):
        return None
    stacks = core.state(_Stacks)
    if start not in stacks:
        stacks[start] = ByAddress(
            core.storage(Space.UB),
            start,
            max(start, stop),
            "the stack buffer",
            f"a routine with no temp_buffer works in UB from byte {start} on, which the TPipe has "
            "not given out; pass a temp_buffer, or take this buffer from the TPipe before the call",
        )
    return Pointer(stacks[start], start, UINT8)


class _Stacks(dict[int, Borrowed]):
    def __init__(self, core: Core) -> None:
        super().__init__()
