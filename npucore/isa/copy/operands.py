"""The operand rules that copies and loads share. `name` is the call's id."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe, Space
from npucore.contract.operands import Operand, Span
from npucore.machine.context import Context, RegisterValue
from npucore.numerics.dtypes import Array, DType
from npucore.support.errors import NotModelledError

MAX_UINT8, MAX_UINT12, MAX_UINT16, MAX_UINT32 = (2**bits - 1 for bits in (8, 12, 16, 32))
# Each field's highest value, or its lowest and highest if it does not start at 0.
Ranges = Mapping[str, int | tuple[int, int]]


class Bits(NamedTuple):
    """A number as a register holds it, and the type in which the kernel gave it."""

    raw: bytes
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, value: np.generic) -> "Bits":
        return cls(value.tobytes(), value.dtype)

    @property
    def value(self) -> Array:
        return np.frombuffer(self.raw, self.dtype).reshape(())

    def read_as(self, element: DType) -> Array:
        """The low bits as an `element`."""
        return Bits(self.raw.ljust(element.size, b"\0")[: element.size], element.numpy).value


@dataclass(frozen=True)
class ServerLink(RegisterValue):
    """Whether a vector core can send messages to its cube core. `register_matmul` opens it."""

    is_open: bool = False


def move(source: Array, destination: Array) -> None:
    destination[...] = source


def rows(operand: Operand, count: int, length: int, pitch: int, alignment: int = 0) -> Span:
    """`count` rows of `length` bytes that start `pitch` bytes apart, as a matrix."""
    size = operand.element.size
    return operand.strided((count, length // size), (pitch, size), alignment)


def fits(core: Context, name: str, what: str, value: int, high: int, low: int = 0) -> bool:
    """Whether the hardware's field can hold `value`. If not, that is reported."""
    if low <= value <= high:
        return True
    core.report(
        Kind.BAD_PARAMETER,
        f"[[{name}]] takes a {what} from {low} to {high}, not {value}",
        "split the work over several calls" if value > high else "check how the value is computed",
    )
    return False


def fields_fit(core: Context, name: str, params: object, ranges: Ranges, where: str = "") -> bool:
    """Whether a struct's fields lie in their ranges. The first one outside is reported."""
    for field, limits in ranges.items():
        low, high = limits if isinstance(limits, tuple) else (0, limits)
        if not fits(core, name, f"[[{field}]]{where}", getattr(params, field), high, low):
            return False
    return True


def require_ends(
    core: Context, call: str, dst: Operand, src: Operand, sources: str, destinations: str
) -> None:
    """End the launch unless the operands lie in the memories named, such as "L0A L0B".

    `call` goes into the message as it is, so mark its names.
    """
    if src.space not in sources.split() or dst.space not in destinations.split():
        core.fail(
            Kind.BAD_PARAMETER,
            f"{call} cannot go from {src.space} to {dst.space}",
            f"it goes from {' or '.join(sources.split())} to {' or '.join(destinations.split())}",
        )


def require_copied_type(
    core: Context, name: str, dst: Operand, src: Operand, suffix: str = ""
) -> None:
    """End the launch unless both ends have one type, and the SoC has that type plus `suffix`."""
    if dst.element is not src.element:
        core.fail(
            Kind.BAD_PARAMETER,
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


def copy_path(core: Context, name: str, dst: Operand, src: Operand) -> Pipe | None:
    """As `Context.path`. On some SoCs, a vector core's copy to L1 is a message instead."""
    ends = (src.space, dst.space)
    into_l1 = ends in ((Space.UB, Space.L1), (Space.GM, Space.L1))
    if not (into_l1 and core.chip.offers(Feature.TO_L1_BY_MESSAGE, "data_copy")):
        return core.path(name, *ends)
    what, from_ub = f"[[{name}]] from {src.space} to L1", src.space is Space.UB
    if Space.L1 in core.kind.spaces and from_ub:
        core.skip(what)
        return None
    has_cube = any(Space.L1 in slot.kind.spaces for slot in core.core_plan.slots)
    if Space.L1 in core.kind.spaces or not (from_ub or has_cube):
        return core.path(name, *ends)
    hint = (
        "copy to GM, set a cross-core flag, and let the cube core copy from there"
        if from_ub
        else "keep the call from the vector cores, with [[ascend_is_aic]]()"
    )
    if core.read(ServerLink).is_open:
        raise NotModelledError(f"{what} as a message to the Matmul server is not modelled; {hint}")
    core.report(
        Kind.BAD_PARAMETER,
        f"on an {core.kind.name} core, {what} is a message to the Matmul server; this core has "
        "not called [[register_matmul]], so a card follows a null pointer",
        hint,
    )
    return None


def report_double_write(core: Context, name: str) -> None:
    core.report(
        Kind.NOT_PORTABLE,
        f"[[{name}]] writes some bytes more than once, and the hardware keeps no order among them",
        "choose destination strides that keep the pieces apart",
    )
