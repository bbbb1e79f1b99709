"""Carries a run's settings into the fresh interpreters that `multiprocessing` starts."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from multiprocessing import spawn
from typing import Any

from npucore.asc._alias import install_alias
from npucore.cli.recording import record
from npucore.contract.hardware import Soc
from npucore.contract.options import Options

# Never closed: the settings hold until the child exits.
_CHILD_RUN = ExitStack()


@dataclass
class _Settings:
    """Takes effect in the child as it arrives, which is before the script is imported again."""

    soc: Soc | None
    options: Options

    def __reduce__(self) -> tuple[Any, ...]:
        return _enter_child, (self.soc and _plain(self.soc), self.options)


def _plain(soc: Soc) -> Soc:
    """The SoC with ordinary dicts, since read-only views cannot be sent to a process."""
    instructions = {core: dict(table) for core, table in soc.instructions.items()}
    return replace(soc, device=dict(soc.device), instructions=instructions)


def cover_children(soc: Soc | None, options: Options) -> None:
    """Give spawned children the alias, the SoC and the options that a forked one inherits."""
    prepare, settings = spawn.get_preparation_data, _Settings(soc, options)
    # multiprocessing has no hook that runs before the child imports the main module.
    spawn.get_preparation_data = lambda name: {**prepare(name), "npucore": settings}


def _enter_child(soc: Soc | None, options: Options) -> None:
    install_alias()
    _CHILD_RUN.enter_context(record(soc, options, None))
    cover_children(soc, options)
