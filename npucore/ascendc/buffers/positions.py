"""Positions: the memory behind each, and the pipes that a queue between two of them orders."""

from npucore.ascendc.enums import TPosition
from npucore.contract.hardware import Pipe, PipePair, Position, Space
from npucore.machine.core import Core

# GetQueEvt of kernel_event.h. What leaves L0C differs by generation, and comes from the backend.
_BOUND_EVENTS: dict[tuple[Space, Space], PipePair] = {
    (Space.GM, Space.UB): (Pipe.MTE2, Pipe.V),
    (Space.GM, Space.L1): (Pipe.MTE2, Pipe.MTE1),
    (Space.GM, Space.L0A): (Pipe.MTE2, Pipe.M),
    (Space.GM, Space.L0B): (Pipe.MTE2, Pipe.M),
    (Space.UB, Space.GM): (Pipe.V, Pipe.MTE3),
    (Space.UB, Space.UB): (Pipe.MTE2, Pipe.MTE3),
    (Space.UB, Space.L1): (Pipe.MTE3, Pipe.MTE1),
    (Space.UB, Space.L0C): (Pipe.V, Pipe.V),
    (Space.L1, Space.UB): (Pipe.MTE1, Pipe.V),
    (Space.L1, Space.L0A): (Pipe.MTE1, Pipe.M),
    (Space.L1, Space.L0B): (Pipe.MTE1, Pipe.M),
    (Space.L1, Space.BT): (Pipe.MTE1, Pipe.M),
    (Space.L0A, Space.L0C): (Pipe.M, Pipe.V),
    (Space.L0B, Space.L0C): (Pipe.M, Pipe.V),
}
# The queues that a memory can have, by the pipes that they order.
DECLARATIONS: dict[Space, dict[PipePair, str]] = {
    Space.UB: {
        (Pipe.MTE2, Pipe.V): "a TQue at VECIN",
        (Pipe.V, Pipe.MTE3): "a TQue at VECOUT",
        (Pipe.MTE2, Pipe.MTE3): "a TQueBind from VECIN to VECOUT",
        (Pipe.MTE1, Pipe.V): "a TQueBind from A1 to VECIN",
    },
    Space.L1: {
        (Pipe.MTE2, Pipe.MTE1): "a TQue at A1 or B1",
        (Pipe.MTE3, Pipe.MTE1): "a TQueBind from VECOUT to A1 or B1",
    },
    Space.L0A: {
        (Pipe.MTE1, Pipe.M): "a TQue at A2",
        (Pipe.MTE2, Pipe.M): "a TQueBind from GM to A2",
    },
    Space.L0B: {
        (Pipe.MTE1, Pipe.M): "a TQue at B2",
        (Pipe.MTE2, Pipe.M): "a TQueBind from GM to B2",
    },
}
_POSITIONS = {TPosition[position.name]: position for position in Position}


def space_at(core: Core, pos: TPosition) -> Space:
    """The memory behind a position, which is GM for one that the SoC lacks."""
    return core.chip.memory_map.positions.get(_position(core, pos), Space.GM)


def local_space(core: Core, pos: TPosition) -> Space:
    """The memory behind a position that must be on chip."""
    return core.local_space(_position(core, pos))


def pipes_between(core: Core, src: TPosition, dst: TPosition | None = None) -> PipePair:
    """The pipes that a TQue at `src`, or a TQueBind from `src` to `dst`, orders."""
    if dst is None:
        local_space(core, src)
        return core.chip.memory_map.queue_events[_POSITIONS[src]]
    ends = space_at(core, src), space_at(core, dst)
    if ends[0] is Space.L0C:
        return core.chip.memory_map.queue_events[Position.CO1]
    if ends not in _BOUND_EVENTS:
        core.refuse(
            f"no queue leads from {src.name} ({ends[0]}) to {dst.name} ({ends[1]})",
            "give the source first, then the destination",
        )
    return _BOUND_EVENTS[ends]


def _position(core: Core, pos: TPosition) -> Position:
    if pos not in _POSITIONS:
        core.refuse(f"{pos.name} is no position", "use one such as VECIN")
    return _POSITIONS[pos]
