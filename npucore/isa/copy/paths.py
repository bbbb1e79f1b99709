"""The pipe of a copy, and the copies to L1 that are messages to a cube core instead."""

from dataclasses import dataclass

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe, Space
from npucore.contract.operands import Operand
from npucore.machine.context import Context, RegisterValue
from npucore.support.errors import NotModelledError


@dataclass(frozen=True)
class ServerLink(RegisterValue):
    """Whether a vector core can send messages to its cube core. `register_matmul` opens it."""

    is_open: bool = False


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
