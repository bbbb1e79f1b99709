"""Flags and barriers between cores."""

from operator import index

from npucore.asc._enums import PipeID
from npucore.asc._sync import pipe_of
from npucore.machine.core import current_core


def cross_core_set_flag(flag_id: int, mode_id: int, pipe: PipeID) -> None:
    """Signal other cores once `pipe` has finished its earlier work.

    Mode 0 joins all cores of this type, 1 a block's vector cores, 2 its cube and vector cores.
    """
    core = current_core()
    core.ops["cross_core_set_flag"](core, index(flag_id), index(mode_id), pipe_of(pipe))


def cross_core_wait_flag(flag_id: int, mode_id: int, pipe: PipeID) -> None:
    """Hold the whole core until the flag has been set. The card ignores the mode and the pipe."""
    core = current_core()
    core.ops["cross_core_wait_flag"](core, index(flag_id))


def sync_all(is_aiv_only: bool = True) -> None:
    core = current_core()
    core.ops["sync_all"](core, bool(is_aiv_only))
