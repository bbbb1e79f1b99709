"""The rules on tensors that most instructions share: their memory, types and overlap.

Each takes a `Context`, so it serves both a decoder and a routine. `name` is the call's id.
"""

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import Space
from npucore.contract.operands import Operand, Span
from npucore.machine.context import Context
from npucore.numerics.dtypes import Array, DType

# A position in each of the cube's memories.
_POSITIONS = {Space.L0A: "A2", Space.L0B: "B2", Space.L0C: "CO1", Space.BT: "C2", Space.L1: "C1"}
_RETYPE = "convert with [[cast]], or view the tensor as another type with [[reinterpret_cast]]"


def move(source: Array, destination: Array) -> None:
    """The effect of a plain copy. A scalar fills `destination`, and another type is converted."""
    destination[...] = source


def rows(operand: Operand, count: int, length: int, pitch: int, alignment: int = 0) -> Span:
    """`count` rows of `length` bytes that start `pitch` bytes apart, as a matrix."""
    size = operand.element.size
    return operand.strided((count, length // size), (pitch, size), alignment)


def require_unified_buffer(core: Context, name: str, *operands: Operand) -> None:
    """End the launch unless the vector unit can reach every operand."""
    for operand in operands:
        if operand.space is not Space.UB:
            core.refuse(
                f"[[{name}]] works on the unified buffer, but {core.pointer(operand).region.name} "
                f"is in {operand.space}",
                "copy the data to a tensor at VECIN, VECCALC or VECOUT first",
            )


def require_space(core: Context, name: str, role: str, operand: Operand, space: Space) -> None:
    if operand.space is not space:
        core.refuse(
            f"[[{name}]] needs [[{role}]] in {space}, but it is in {operand.space}",
            f"put that tensor at position {_POSITIONS[space]}",
        )


def require_ends(
    core: Context, call: str, dst: Operand, src: Operand, sources: str, destinations: str
) -> None:
    """End the launch unless the operands lie in the memories named, such as "L0A L0B".

    `call` goes into the message as it is, so mark its names.
    """
    if src.space not in sources.split() or dst.space not in destinations.split():
        core.refuse(
            f"{call} cannot go from {src.space} to {dst.space}",
            f"it goes from {' or '.join(sources.split())} to {' or '.join(destinations.split())}",
        )


def require_one_type(
    core: Context, name: str, what: str, first: Operand, *others: Operand
) -> DType:
    """The type of these operands, which the message calls `what`. End the launch if they differ."""
    for other in others:
        if other.element is not first.element:
            core.refuse(
                f"[[{name}]] needs {what} of one type, not {first.element} and {other.element}",
                _RETYPE,
            )
    return first.element


def require_type(core: Context, name: str, what: str, operand: Operand, element: DType) -> None:
    """End the launch unless the operand is a tensor of `element` in UB."""
    require_unified_buffer(core, name, operand)
    if operand.element is not element:
        core.refuse(
            f"[[{name}]] has {what} of type {operand.element}, where it needs {element}", _RETYPE
        )


def require_vector_operands(core: Context, name: str, *operands: Operand, mode: str = "") -> DType:
    """End the launch unless all operands are in UB, and have one type that the SoC takes."""
    require_unified_buffer(core, name, *operands)
    element = require_one_type(core, name, "operands", *operands)
    core.require(name, f"{mode}:{element}" if mode else element.name)
    return element


def require_copied_type(
    core: Context, name: str, dst: Operand, src: Operand, suffix: str = ""
) -> None:
    """End the launch unless both ends have one type, and the SoC has that type plus `suffix`."""
    if dst.element is not src.element:
        core.refuse(
            f"[[{name}]] needs one dtype on both sides, but dst is {dst.element} "
            f"and src is {src.element}",
            _how_to_match(core, *((dst, src) if dst.space is Space.GM else (src, dst))),
        )
    core.require(name, src.element.name + suffix)


def _how_to_match(core: Context, outer: Operand, inner: Operand) -> str:
    if outer.space is not Space.GM or inner.space is Space.GM:
        return "convert with [[cast]], or keep the bits with [[reinterpret_cast]]"
    hint = f"pass {core.pointer(outer).region.name} as {inner.element}"
    if any(outer.element.name in each for each in core.chip.variants.get("cast", ())):
        hint += f"; or make the local tensor {outer.element}, and convert it with [[cast]]"
    return hint


def covers_twice(span: Span) -> bool:
    """Whether some byte belongs to more than one element."""
    return span.layout is not None and span.layout.overlaps_itself


def share_bytes(core: Context, first: Span, second: Span) -> bool:
    """Whether both touch some byte. An overrun into the other's buffer does not count."""
    if core.distance(first, second) is None:
        return False
    starts, stops = core.access(first).runs()
    other_starts, other_stops = core.access(second).runs()
    begun = np.searchsorted(other_starts, stops, "left")
    ended = np.searchsorted(other_stops, starts, "right")
    return bool((begun > ended).any())


def keep_apart(core: Context, name: str, write: Span, *reads: Span) -> None:
    """Report it if an instruction that cannot work in place is asked to."""
    if any(share_bytes(core, write, read) for read in reads):
        report_overlap(core, name)


def report_overlap(core: Context, name: str, which: str = "a source and [[dst]]") -> None:
    core.report(
        Kind.BAD_PARAMETER,
        f"in [[{name}]], {which} overlap, which the reference does not allow",
        "give each tensor memory of its own",
    )


def report_double_write(core: Context, name: str) -> None:
    core.report(
        Kind.NOT_PORTABLE,
        f"[[{name}]] writes some bytes more than once, and the hardware keeps no order among them",
        "choose destination strides that keep the pieces apart",
    )
