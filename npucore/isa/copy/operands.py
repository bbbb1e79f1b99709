"""What all copies ask of their operands."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.operands import Access, Pointer
from npucore.machine.core import Core
from npucore.numerics.dtypes import Array
from npucore.support.errors import NotModelledError

MAX_BURSTS = 4095
_BLOCK = np.dtype((np.void, BLOCK_BYTES))


class Bursts(NamedTuple):
    """Equally long stretches. A gap runs from the end of one to the start of the next."""

    block_count: int
    block_len: int
    src_gap: int
    dst_gap: int


def move(source: Array, destination: Array) -> None:
    destination[...] = source


def rows(pointer: Pointer, count: int, length: int, pitch: int, alignment: int = 0) -> Access:
    """`count` rows of `length` bytes that start `pitch` bytes apart, as a matrix."""
    size = pointer.element.size
    return pointer.strided((count, length // size), (pitch, size), alignment)


def fits(core: Core, name: str, field: str, value: int, limit: int) -> bool:
    """Whether the hardware's field can hold `value`. If not, that is reported."""
    if 0 <= value <= limit:
        return True
    _report_range(core, name, field, value, 0, limit)
    return False


def _report_range(core: Core, name: str, field: str, value: int, low: int, high: int) -> None:
    core.report(
        Kind.BAD_PARAMETER,
        f"{name} takes a {field} from {low} to {high}, not {value}",
        "split the work over several calls" if value > high else "check how the value is computed",
    )


def bursts_fit(core: Core, name: str, bursts: Bursts, max_length: int, max_gap: int) -> bool:
    return (
        fits(core, name, "block_count", bursts.block_count, MAX_BURSTS)
        and fits(core, name, "block_len", bursts.block_len, max_length)
        and fits(core, name, "src_stride", bursts.src_gap, max_gap)
        and fits(core, name, "dst_stride", bursts.dst_gap, max_gap)
    )


def require_one_type(core: Core, name: str, dst: Pointer, src: Pointer, kind: str = "") -> None:
    """`kind` follows the dtype in the name of the variant that is needed."""
    if dst.element is not src.element:
        hint = "convert with cast, or keep the bits with reinterpret_cast"
        for outer, inner in ((src, dst), (dst, src)):
            if outer.space is Space.GM and inner.space is not Space.GM:
                hint = f"pass {outer.region.name} as {inner.element}"
                if any(outer.element.name in each for each in core.variants.get("cast", ())):
                    hint += f"; or make the local tensor {outer.element}, and convert it with cast"
        core.fail(
            Kind.BAD_PARAMETER,
            f"{name} needs one dtype on both sides, but dst is {dst.element} "
            f"and src is {src.element}",
            hint,
        )
    core.require(name, src.element.name + kind)


class ServerLink:
    """Whether a vector core can send messages to its cube core. `register_matmul` opens it."""

    def __init__(self, core: Core) -> None:
        self.is_open = False


def copy_path(core: Core, name: str, dst: Pointer, src: Pointer) -> Pipe | None:
    """As `Core.path`, but aware of the ways into L1 that are messages and no instructions."""
    ends = (src.space, dst.space)
    into_l1 = ends in ((Space.UB, Space.L1), (Space.GM, Space.L1))
    if not (into_l1 and core.launch.chip.offers(Feature.TO_L1_BY_MESSAGE, "data_copy")):
        return core.path(name, *ends)
    what, from_ub = f"{name} from {src.space} to L1", src.space is Space.UB
    if Space.L1 in core.kind.spaces and from_ub:
        core.skip(what)
        return None
    has_cube = any(Space.L1 in slot.kind.spaces for slot in core.launch.plan.slots)
    if Space.L1 in core.kind.spaces or not (from_ub or has_cube):
        return core.path(name, *ends)
    hint = (
        "copy to GM, set a cross-core flag, and let the cube core copy from there"
        if from_ub
        else "keep the call from the vector cores, with ascend_is_aic()"
    )
    if core.state(ServerLink).is_open:
        raise NotModelledError(f"{what} as a message to the Matmul server is not modelled; {hint}")
    core.report(
        Kind.BAD_PARAMETER,
        f"on an {core.kind.name} core, {what} is a message to the Matmul server; this core has "
        "not called register_matmul, so a card follows a null pointer",
        hint,
    )
    return None


def doubt_empty(core: Core, name: str) -> None:
    """For a copy that has no bytes to move."""
    if not core.launch.rules.skips_empty_copies:
        core.report(
            Kind.NOT_PORTABLE,
            f"{name} has a length or a block_count of 0; here it does nothing, but on "
            f"{core.launch.soc.name} the library asks for at least 1",
            "skip the call when there is nothing to copy",
        )


def require_ends(
    core: Core, name: str, dst: Pointer, src: Pointer, sources: str, destinations: str
) -> None:
    """End the launch unless the operands lie in the memories named, such as "L0A L0B"."""
    if src.space not in sources.split() or dst.space not in destinations.split():
        core.fail(
            Kind.BAD_PARAMETER,
            f"{name} cannot go from {src.space} to {dst.space}",
            f"it goes from {' or '.join(sources.split())} to {' or '.join(destinations.split())}",
        )


def move_blocks(source: Array, destination: Array) -> None:
    """As `move`, and far quicker, where the last axis is one block."""
    destination.view(_BLOCK)[...] = source.view(_BLOCK)


def fields_fit(core: Core, name: str, params: Any, ranges: Mapping[str, tuple[int, int]]) -> bool:
    """Whether the fields of a named tuple lie in their ranges. The first outside is reported."""
    for field, (low, high) in ranges.items():
        value = getattr(params, field)
        if not low <= value <= high:
            _report_range(core, name, field, value, low, high)
            return False
    return True


def report_double_write(core: Core, name: str) -> None:
    core.report(
        Kind.NOT_PORTABLE,
        f"{name} writes some bytes more than once, and the hardware keeps no order among them",
        "choose destination strides that keep the pieces apart",
    )
