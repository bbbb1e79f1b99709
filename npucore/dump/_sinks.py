"""Telling plugins of finished dumps, and the user of dumps that could not be made."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from npucore.contract.dump import DumpType, WrittenDump
from npucore.contract.launch import LaunchView
from npucore.contract.sessions import SessionView
from npucore.support.errors import NpuError


def announce(run: LaunchView | SessionView, kind: DumpType, path: Path, op_name: str) -> None:
    """Hand a complete file to each sink. One that fails stops neither the others nor the run."""
    with only_logged(f"no dump sink heard of {path}"):
        for sink in reversed(run.hooks.npucore_dump_sink(soc=run.soc)):
            with only_logged(f"a dump sink failed on {path}"):
                sink(WrittenDump(type=kind, path=path, op_name=op_name))


def warn(message: str) -> None:
    logging.getLogger("npucore").warning("npucore: %s", message)


@contextmanager
def only_logged(consequence: str) -> Iterator[None]:
    """Keep an error from taking the place of a kernel's own."""
    try:
        yield
    except (Exception, SystemExit) as error:  # a plugin's code may raise anything
        warn(f"{consequence}: {error if isinstance(error, NpuError) else repr(error)}")
