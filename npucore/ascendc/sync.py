"""Flags and barriers between the pipes of one core."""

from npucore.ascendc.enums import HardEvent, PipeID
from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe, PipePair
from npucore.machine.core import current_core
from npucore.machine.events import report_unguarded

EVENT_PIPES: dict[HardEvent, PipePair] = {
    event: (Pipe[event.name.partition("_")[0]], Pipe[event.name.partition("_")[2]])
    for event in HardEvent
}
_PIPES = {PipeID.PIPE_ALL: None} | {PipeID[f"PIPE_{pipe.name}"]: pipe for pipe in Pipe}
_SCALAR = Pipe.S


def pipe_of(pipe: PipeID) -> Pipe | None:
    """The machine's pipe, or None for PIPE_ALL."""
    if pipe not in _PIPES:
        current_core().unsupported(pipe.name, lambda chip: False)
    return _PIPES[pipe]


def set_flag(event: HardEvent, event_id: int) -> None:
    current_core().events[EVENT_PIPES[event]].set(event_id)


def wait_flag(event: HardEvent, event_id: int) -> None:
    current_core().events[EVENT_PIPES[event]].wait(event_id)


def pipe_barrier(pipe_id: PipeID) -> None:
    """A barrier that the kernel itself asks for, perhaps on a pipe that this core lacks."""
    core, pipe = current_core(), pipe_of(pipe_id)
    if pipe is _SCALAR:
        core.report(
            Kind.BAD_PARAMETER,
            "[[pipe_barrier]] does not take PIPE_S",
            "remove the call: the scalar pipe always runs in order",
        )
    elif pipe is None or pipe in core.kind.pipes:
        core.barrier(pipe)
    elif pipe in core.kind.unguarded_barriers:
        # The library's own Fixpipe does this too, yet a card has been seen to hang on it.
        report_unguarded(core, Kind.NOT_PORTABLE, f"a barrier on {pipe_id.name}")
    elif not any(pipe in kind.pipes for kind in core.chip.rules.kinds):
        core.unsupported(
            pipe_id.name, lambda chip: any(pipe in kind.pipes for kind in chip.rules.kinds)
        )
