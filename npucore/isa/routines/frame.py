"""What every routine does besides its arithmetic: it checks operands and uses up scratch memory."""

from collections.abc import Sequence
from typing import NamedTuple

from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Flow
from npucore.contract.operands import POISON, Access, Pointer
from npucore.isa.vector.addressing import MaskRegister, require_unified_buffer
from npucore.machine.core import Core
from npucore.numerics.dtypes import UINT8, Array, DType
from npucore.numerics.saturation import saturate


class Scratch(NamedTuple):
    """A caller's temporary buffer, `size` bytes long."""

    at: Pointer
    size: int


def begin(core: Core, name: str, dst: Pointer, *sources: Pointer) -> None:
    """End the launch unless `name` takes these operands. Routines leave a full, normal mask."""
    require_unified_buffer(core, name, dst, *sources)
    source = same_type(core, name, "its sources", *sources)
    core.require(name, source.name if source is dst.element else f"{source}>{dst.element}")
    core.state(MaskRegister).reset()


def same_type(core: Core, name: str, what: str, first: Pointer, *others: Pointer) -> DType:
    for other in others:
        if other.element is not first.element:
            core.fail(
                Kind.BAD_PARAMETER,
                f"{name} needs one dtype for {what}, not {first.element} and {other.element}",
                "cast first, or give the tensors one dtype",
            )
    return first.element


def overlaps(first: Access, second: Access) -> bool:
    shared = max(first.start, second.start) < min(first.stop, second.stop)
    return shared and first.storage is second.storage


def report_overlap(core: Core, name: str, which: str) -> None:
    core.report(
        Kind.BAD_PARAMETER,
        f"in {name}, {which} overlap, which the reference does not allow",
        "give each memory of its own",
    )


def raw_bytes(pointer: Pointer, size: int) -> Access:
    return pointer.moved(0, UINT8).dense(size)


def spoil(memory: Array) -> None:
    memory.fill(POISON)


def use_scratch(
    core: Core,
    name: str,
    scratch: Scratch | None,
    used: int,
    operands: Sequence[Access],
    least: int = BLOCK_BYTES,
) -> None:
    """Overwrite the first `used` bytes of the buffer, or all of a shorter one."""
    if scratch is None:
        return
    require_unified_buffer(core, name, scratch.at)
    if scratch.size < least:
        core.report(
            Kind.BAD_PARAMETER,
            f"{name} has a temp_buffer of {scratch.size} bytes, and cannot work in under {least}",
            "give it a larger buffer, or none",
        )
        return
    write = raw_bytes(scratch.at, min(scratch.size, used))
    if any(overlaps(write, operand) for operand in operands):
        report_overlap(core, name, "temp_buffer and an operand")
    else:
        core.issue(name, Pipe.V, Flow.SPOIL, spoil, (), (write,))


class Fit:
    """Rounds results as the core does now, even if the effect runs later."""

    def __init__(self, core: Core) -> None:
        self.saturating = core.saturating

    def __call__(self, values: Array, element: DType) -> Array:
        rounded = values.astype(element.numpy)
        if element.kind == "float" and element in self.saturating:
            saturate(rounded, element)
        return rounded
