"""The operand rules that most instructions share: field ranges, memory, types and overlap.

Each takes a `Context`, so it serves both a decoder and a routine. `name` is the call's id.
"""

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import Space
from npucore.contract.operands import Operand, Span
from npucore.machine.context import Context
from npucore.numerics.dtypes import DType

# More elements than any UB holds. Such a count ends the launch.
MAX_COUNT = 1 << 20
_RETYPE = "convert with [[cast]], or view the tensor as another type with [[reinterpret_cast]]"


def in_field(core: Context, name: str, parameter: str, value: int, bits: int) -> int:
    """What an unsigned field of `bits` bits keeps of `value`. Any loss is reported.

    `parameter` goes into the message as it is, so mark it if it is a name.
    """
    kept = value & (1 << bits) - 1
    if kept != value:
        core.report(
            Kind.BAD_PARAMETER,
            f"[[{name}]] has {parameter} {value}, outside 0 to {(1 << bits) - 1}; "
            f"it acts as {kept}",
            "split the work into several calls" if value > 0 else "",
        )
    return kept


def checked_count(core: Context, name: str, count: int) -> int:
    """The number of elements to work on. A negative count is reported, and gives 0."""
    if count > MAX_COUNT:
        core.fail(
            Kind.OUT_OF_BOUNDS,
            f"[[{name}]] has count {count}, which is more than the unified buffer holds",
            "work on one tile at a time",
        )
    if count < 0:
        core.report(Kind.BAD_PARAMETER, f"[[{name}]] has count {count}; it must not be negative")
    return max(count, 0)


def require_unified_buffer(core: Context, name: str, *operands: Operand) -> None:
    """End the launch unless the vector unit can reach every operand."""
    for operand in operands:
        if operand.space is not Space.UB:
            core.fail(
                Kind.BAD_PARAMETER,
                f"[[{name}]] works on the unified buffer, but {core.pointer(operand).region.name} "
                f"is in {operand.space}",
                "copy the data to a tensor at VECIN, VECCALC or VECOUT first",
            )


def require_one_type(
    core: Context, name: str, what: str, first: Operand, *others: Operand
) -> DType:
    """The type of these operands, which the message calls `what`. End the launch if they differ."""
    for other in others:
        if other.element is not first.element:
            core.fail(
                Kind.BAD_PARAMETER,
                f"[[{name}]] needs {what} of one type, not {first.element} and {other.element}",
                _RETYPE,
            )
    return first.element


def require_type(core: Context, name: str, what: str, operand: Operand, element: DType) -> None:
    """End the launch unless the operand is a tensor of `element` in UB."""
    require_unified_buffer(core, name, operand)
    if operand.element is not element:
        core.fail(
            Kind.BAD_PARAMETER,
            f"[[{name}]] has {what} of type {operand.element}, where it needs {element}",
            _RETYPE,
        )


def require_vector_operands(core: Context, name: str, *operands: Operand, mode: str = "") -> DType:
    """End the launch unless all operands are in UB, and have one type that the SoC takes."""
    require_unified_buffer(core, name, *operands)
    element = require_one_type(core, name, "operands", *operands)
    core.require(name, f"{mode}:{element}" if mode else element.name)
    return element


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
