"""Carries a run into the fresh interpreters that `multiprocessing` starts."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from multiprocessing import spawn
from typing import Any

from npucore.asc.alias import install_alias
from npucore.contract.hardware import Soc
from npucore.contract.options import Options
from npucore.device.scopes import SOC_VARIABLE, Scope, current_scope, in_every_thread
from npucore.runs import RUN_VARIABLE
from npucore.runs.run import Run, current_run, set_variable

# What the fork server calls itself when it asks for a child's data.
_FORK_SERVER = "ignore"
# Never closed: the settings hold until the child exits.
_CHILD_RUN = ExitStack()


class _Settings:
    """Takes effect in the child as it arrives, which is before the script is imported again."""

    def __reduce__(self) -> tuple[Any, ...]:
        scope, run = current_scope(), current_run()
        given = (_plain(scope.soc), scope.pinned_by, scope.options)
        return _enter_child, (*given, run and run.invitation, os.environ.get(SOC_VARIABLE))


def _plain(soc: Soc) -> Soc:
    """The SoC with ordinary dicts, since read-only views cannot be sent to a process."""
    instructions = {core: dict(table) for core, table in soc.instructions.items()}
    return replace(soc, device=dict(soc.device), instructions=instructions)


def cover_children() -> Callable[[], None]:
    """Give spawned children what a forked one inherits. Returns the function that undoes it."""
    prepare = spawn.get_preparation_data

    def prepare_ours(name: str) -> dict[str, Any]:
        data = prepare(name)
        if name == _FORK_SERVER:  # it has no `asc`, so each child must import the script itself
            data.pop("init_main_from_path", None)
        return {**data, "npucore": _Settings()}

    # multiprocessing has no hook that runs before the child imports the main module.
    spawn.get_preparation_data = prepare_ours
    return lambda: setattr(spawn, "get_preparation_data", prepare)


def _enter_child(
    soc: Soc, pinned_by: str | None, options: Options, invitation: str | None, named: str | None
) -> None:
    # A fork server's children have the environment of the time when it started.
    set_variable(RUN_VARIABLE, invitation)
    set_variable(SOC_VARIABLE, named)
    run = Run.join(invitation or "")
    journal = run.journal if run else None
    _CHILD_RUN.enter_context(in_every_thread(Scope(soc, pinned_by, options, journal)))
    install_alias()
    cover_children()
