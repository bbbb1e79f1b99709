"""Flags and barriers within a core. pyasc's insert_sync deletes these, but not the library's."""

from operator import index

from npucore.asc._enums import HardEvent, PipeID
from npucore.contract.hardware import Pipe, PipePair
from npucore.machine.core import current_core

__all__ = ["pipe_barrier", "set_flag", "wait_flag"]

_EVENT_PIPES: dict[HardEvent, PipePair] = {
    event: (Pipe[event.name.partition("_")[0]], Pipe[event.name.partition("_")[2]])
    for event in HardEvent
}
_PIPES = {PipeID[f"PIPE_{pipe.name}"]: pipe for pipe in Pipe}


def pipes_of(event: HardEvent) -> PipePair:
    if type(event) is not HardEvent:
        raise TypeError(f"expected an event such as asc.HardEvent.MTE2_V, got {event!r}")
    return _EVENT_PIPES[event]


def pipe_of(pipe: PipeID) -> Pipe | None:
    """The machine's pipe, or None for PIPE_ALL."""
    if type(pipe) is not PipeID:
        raise TypeError(f"expected a pipe such as asc.PipeID.PIPE_V, got {pipe!r}")
    if pipe not in _PIPES and pipe is not PipeID.PIPE_ALL:
        current_core().unsupported(pipe.name, lambda chip: False)
    return _PIPES.get(pipe)


def set_flag(event: HardEvent, event_id: int = 0) -> None:
    """Raise a flag once the event's source pipe has finished its earlier work."""
    core, pipes, flag = current_core(), pipes_of(event), index(event_id)
    if not core.launch.spec.sequential:
        core.events[pipes].set(flag)


def wait_flag(event: HardEvent, event_id: int = 0) -> None:
    """Hold the event's destination pipe until the flag is up, and clear it."""
    core, pipes, flag = current_core(), pipes_of(event), index(event_id)
    if not core.launch.spec.sequential:
        core.events[pipes].wait(flag)


def pipe_barrier(pipe: PipeID) -> None:
    """Make a pipe finish its earlier work before it starts any later work."""
    core, drained = current_core(), pipe_of(pipe)
    if not core.launch.spec.sequential:
        core.pipe_barrier(drained)
