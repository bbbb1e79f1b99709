"""Collects a command's findings: prints them as they come, and writes the report at the end."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from npucore.cli.console import Console, open_console
from npucore.contract.errors import UsageError
from npucore.contract.files import is_stream, require_writable
from npucore.contract.findings import Finding
from npucore.contract.hardware import Soc
from npucore.contract.options import Options
from npucore.contract.report import Report
from npucore.journal import Journal
from npucore.scopes import configure

FINDINGS_STATUS = 3


class Recording:
    """The journal of one command, with the places where its findings go."""

    def __init__(self, console: Console, report: Path | None) -> None:
        self.console = console
        self.journal = Journal(on_finding=self._announce)
        self._report = report
        self._process = os.getpid()
        self._findings_saved: int | None = None

    def status(self, otherwise: int = 0) -> int:
        """The command's exit status: an error finding outranks every other outcome."""
        return FINDINGS_STATUS if self.journal.has_errors else otherwise

    def checkpoint(self) -> None:
        """Save new findings now, so that a killed run leaves its own report and not an old one."""
        count = len(self.journal.findings)
        if self._report is not None and count != self._findings_saved:
            self._findings_saved = count
            with suppress(UsageError):  # `finish` will say so, if it lasts
                if not is_stream(self._report):
                    self._save()

    def finish(self) -> None:
        if self._is_owner():
            self.console.summary(self.journal.findings, len(self.journal.silenced))
        self._save()

    def _announce(self, finding: Finding) -> None:
        self.console.finding(finding)
        self.checkpoint()

    def _is_owner(self) -> bool:
        """False in a child that the script forked."""
        return os.getpid() == self._process

    def _save(self) -> None:
        if self._report is not None and self._is_owner():
            Report(tuple(self.journal.socs), tuple(self.journal.findings)).write(self._report)


def output_path(option: str, path: str, inputs: Iterable[str | None]) -> Path:
    """`path`, made proof against a later chdir. Refuses one that is unwritable or is an input."""
    if not path:
        raise UsageError(f"{option} needs a file name")
    require_writable(path)
    for source in filter(None, inputs):
        if _same_file(Path(path), Path(source)):
            raise UsageError(f"{option} {path} would overwrite the input {source}")
    return Path(path).absolute()


def _same_file(output: Path, source: Path) -> bool:
    try:
        return output.is_file() and output.samefile(source)
    except OSError:  # `source` may be any argument, and need not name a file
        return False


@contextmanager
def record(soc: Soc | None, options: Options, report: Path | None) -> Iterator[Recording]:
    """Run the block on a configured device. `report` comes from `output_path`."""
    with open_console() as console:
        recording = Recording(console, report)
        recording.checkpoint()
        try:
            with configure(soc, options, recording.journal):
                yield recording
        finally:
            recording.finish()
