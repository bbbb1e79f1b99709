"""Collects a command's findings: prints them as they come, and writes the report at the end."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from npucore.cli.console import Console, open_console
from npucore.contract.errors import UsageError
from npucore.contract.files import atomic_write, require_writable
from npucore.contract.findings import Severity
from npucore.contract.hardware import Soc
from npucore.contract.options import Options
from npucore.contract.report import Report
from npucore.device import Journal, configure

FINDINGS_STATUS = 3


@dataclass(frozen=True)
class Recording:
    journal: Journal
    console: Console

    def status(self, otherwise: int = 0) -> int:
        """The command's exit status: an error finding outranks every other outcome."""
        failed = any(finding.severity == Severity.ERROR for finding in self.journal.findings)
        return FINDINGS_STATUS if failed else otherwise


def output_path(option: str, path: str, inputs: Iterable[str | None]) -> Path:
    """`path`, made proof against a later chdir. Refuses one that is unwritable or is an input."""
    if not path:
        raise UsageError(f"{option} needs a file name")
    require_writable(path)
    for source in filter(None, inputs):
        if Path(path).is_file() and Path(source).is_file() and Path(path).samefile(source):
            raise UsageError(f"{option} {path} would overwrite the input {source}")
    return Path(path).absolute()


@contextmanager
def record(soc: Soc | None, options: Options, report: Path | None) -> Iterator[Recording]:
    """Run the block on a configured device. `report` comes from `output_path`."""
    process = os.getpid()
    with open_console() as console:
        journal = Journal(on_finding=console.finding)
        try:
            with configure(soc, options, journal):
                yield Recording(journal, console)
        finally:
            # A child that the script forked also leaves through here.
            if os.getpid() == process:
                console.summary(journal.findings)
                if report is not None:
                    text = Report(tuple(journal.socs), tuple(journal.findings)).to_json()
                    with atomic_write(report) as file:
                        file.write(text.encode())
