"""Collects a command's findings: prints them as they come, and writes the report at the end."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

from npucore.cli.options import REPORT_OPTION
from npucore.cli.status import FINDINGS_STATUS, fail_if
from npucore.contract.hardware import Soc
from npucore.contract.options import Options
from npucore.device.scopes import configure, current_scope
from npucore.diagnostics.outputs import Output
from npucore.runs.run import Run


class Recording:
    """The journal of one command, with the places where its findings go."""

    def __init__(self, run: Run) -> None:
        self.run, self.console, self.journal = run, run.console, run.journal
        self.outputs = run.outputs
        # Whether the work got to its end, and whether a `KernelError` ended it.
        self.finished = self.failed = False
        self._is_open = True

    def status(self, otherwise: int = 0) -> int:
        """The exit status. An error finding outranks all else, but not in a forked child."""
        failed = self.failed or self.journal.has_errors or self.journal.has_lost_errors
        return FINDINGS_STATUS if failed and self.journal.is_host else otherwise

    def finish(self) -> None:
        """Only the first call counts."""
        if self._is_open and self.journal.is_host:
            self._is_open = False
            with closing(self.run):
                self.journal.close()
                self.console.summary(self.journal.findings, len(self.journal.silenced))
                if report := self.outputs.get(REPORT_OPTION):
                    self.journal.as_report(finished=self.finished).write(report)


@contextmanager
def record(soc: Soc | None, options: Options, outputs: Mapping[str, Output]) -> Iterator[Recording]:
    """Run the block on a configured device. `outputs` go by their options."""
    recording = Recording(Run.host(options, outputs, current_scope().run_journal, REPORT_OPTION))
    fail_if(recording.status)
    try:
        recording.journal.checkpoint()
        with configure(soc, options, recording.journal):
            yield recording
    finally:
        recording.finish()
