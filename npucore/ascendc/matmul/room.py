"""Sizes so far beyond their tensor that following them would take all the host's memory."""

from npucore.contract.findings import Kind
from npucore.contract.hardware import FRACTAL_ROWS
from npucore.contract.operands import Pointer
from npucore.machine.core import Core
from npucore.numerics.sizes import round_up

# Up to this many elements, an overrun is reported as any other, and the kernel goes on.
_FOLLOWED = 2**18


def require_room(core: Core, name: str, what: str, start: Pointer, *shape: int) -> None:
    """End the launch if `shape` is large, and has more elements than the buffer of `start`."""
    region, elements, work = start.region, 1, 1
    for axis, size in enumerate(reversed(shape)):
        elements *= size
        # A small matrix costs as much as a whole fractal.
        work *= round_up(size, FRACTAL_ROWS) if axis < 2 else size
    room = (region.stop - region.start) // start.element.size
    if elements > room and work > _FOLLOWED:
        core.fail(
            Kind.OUT_OF_BOUNDS,
            f"{name} takes {what} as {' x '.join(map(str, shape))} elements, "
            f"but {region.name} holds {room}",
            "check the tiling, set_tail, the batch sizes and the tensor's length",
        )
