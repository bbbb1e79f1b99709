"""Flags and barriers between cores."""

from operator import index

from npucore.asc._calls import run
from npucore.asc._enums import PipeID
from npucore.asc._overloads import overloaded
from npucore.asc._tensors import GlobalTensor, LocalTensor
from npucore.ascendc.sync import pipe_of
from npucore.contract.findings import Kind
from npucore.machine.core import current_core

__all__ = [
    "cross_core_set_flag",
    "cross_core_wait_flag",
    "ib_set",
    "ib_wait",
    "notify_next_block",
    "sync_all",
    "wait_pre_block",
]


def cross_core_set_flag(flag_id: int, mode_id: int, pipe: PipeID) -> None:
    """Signal other cores once `pipe` has finished its earlier work.

    Mode 0 joins all cores of this type, 1 a block's vector cores, 2 its cube and vector cores.
    """
    run("cross_core_set_flag", index(flag_id), index(mode_id), pipe_of(pipe))


def cross_core_wait_flag(flag_id: int, mode_id: int, pipe: PipeID) -> None:
    """Hold the whole core until the flag has been set. The card ignores the mode and the pipe."""
    run("cross_core_wait_flag", index(flag_id))


@overloaded
def sync_all(is_aiv_only: bool = True) -> None:
    """Wait for all vector cores, or all cores. With workspaces, this is done in software."""
    run("sync_all", _vector_only(is_aiv_only))


@sync_all.form
def _(
    gm_workspace: GlobalTensor,
    ub_workspace: LocalTensor,
    used_cores: int = 0,
    is_aiv_only: bool = True,
) -> None:
    workspaces = (gm_workspace, ub_workspace)
    run("sync_all", _vector_only(is_aiv_only), workspaces, index(used_cores))


@sync_all.form
def _(
    gm_workspace: None = None,
    ub_workspace: None = None,
    used_cores: int = 0,
    is_aiv_only: bool = True,
) -> None:
    if used_cores:
        raise TypeError("sync_all takes used_cores only together with both workspaces")
    sync_all(is_aiv_only)


@overloaded
def ib_set(
    gm_workspace: GlobalTensor,
    ub_workspace: LocalTensor,
    block_idx: int,
    event_id: int,
    is_aiv_only: bool = True,
) -> None:
    """Raise the flag of `block_idx` and `event_id`, as soon as it is down."""
    flag = (index(block_idx), index(event_id))
    run("ib_set", gm_workspace, ub_workspace, *flag, _vector_only(is_aiv_only))


@overloaded
def ib_wait(
    gm_workspace: GlobalTensor,
    ub_workspace: LocalTensor,
    block_idx: int,
    event_id: int,
    is_aiv_only: bool = True,
) -> None:
    """Wait for the flag of `block_idx` and `event_id`, and lower it."""
    flag = (index(block_idx), index(event_id))
    run("ib_wait", gm_workspace, ub_workspace, *flag, _vector_only(is_aiv_only))


@overloaded
def wait_pre_block(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Wait until every lower block has called `notify_next_block` in this round."""
    run("wait_pre_block", gm_workspace, ub_workspace)


@overloaded
def notify_next_block(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Let the next block past its `wait_pre_block`."""
    run("notify_next_block", gm_workspace, ub_workspace)


def _vector_only(is_aiv_only: bool) -> bool:
    if not is_aiv_only:
        current_core().report(
            Kind.NOT_PORTABLE,
            "pyasc 1.1.1 cannot compile this call with is_aiv_only=False",
            "order cube and vector cores with cross_core_set_flag and cross_core_wait_flag",
        )
    return bool(is_aiv_only)
