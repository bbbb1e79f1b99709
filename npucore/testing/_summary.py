"""The hooks that sum up a run: a line per SoC, and the report of findings."""

import os
import sys
from collections import Counter, defaultdict
from contextlib import suppress
from typing import TYPE_CHECKING

import pytest

from npucore.contract.findings import Finding, Severity
from npucore.diagnostics.console import open_console
from npucore.diagnostics.journal import Journal
from npucore.diagnostics.outputs import Output
from npucore.diagnostics.report import Report, printable
from npucore.diagnostics.verdicts import faults_in
from npucore.runs.shared import SharedJournal
from npucore.support.errors import UsageError
from npucore.support.files import is_stream
from npucore.testing._bench import Bench
from npucore.testing._verdicts import describe

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter

OUTCOMES = ("failed", "error", "passed", "skipped", "xfailed", "xpassed")


_COMPLETE = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


class Summary:
    def __init__(self, bench: Bench, report: Output | None) -> None:
        self._bench, self._report = bench, report
        self._names = [choice.name for choice in bench.settings.socs]
        self._reports: list[tuple[int, str, Report]] = []
        self._journal = Journal()
        # Findings that belong to no test.
        self._strays: list[Finding] = []
        self._session: pytest.Session | None = None
        self._finished = False
        self._problem: str | None = None
        bench.on_late = self._on_late

    def pytest_report_header(self) -> str:
        names = self._names
        return printable(f"npucore: {', '.join(names) if len(names) < 6 else f'{len(names)} SoCs'}")

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session
        self._checkpoint()  # so that a killed run does not leave an older run's report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if (text := getattr(report, "npu_report", None)) is None:
            return
        found = Report.from_json(text)
        # An error that skipped the test, or that xfail foresaw, is not one of the run's.
        faults = faults_in(found.findings) if report.failed else []
        kept = [each for each in found.findings if each.severity is Severity.WARNING]
        rank = self._names.index(vars(report)["npu_soc"])
        entry = Report(found.socs, (*faults, *kept))
        self._reports.append((rank, report.nodeid, entry))
        has_news = not all(map(self._journal.knows, entry.findings))
        self._journal.merge(entry)
        if has_news:
            self._checkpoint()

    # After xdist's, which waits for the workers to exit.
    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._journal = Journal()
        # Sorted, since workers finish in any order.
        for *_, report in sorted(self._reports, key=lambda entry: entry[:2]):
            self._add(report)
        self._finished = session.exitstatus in _COMPLETE and not session.shouldfail
        self._strays = self._add_strays(self._bench.relay.take())
        self._write()
        if self._has_failed():
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
        if self._problem:
            session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: "TerminalReporter") -> None:
        if self._strays:
            terminalreporter.section("npucore findings outside any test", red=self._has_failed())
            terminalreporter.write_line(describe(self._strays))
        if self._problem:
            terminalreporter.write_line(printable(self._problem), red=True)
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        lacks: dict[str, set[str]] = defaultdict(set)
        for outcome in OUTCOMES:
            for report in terminalreporter.stats.get(outcome, ()):
                if soc := getattr(report, "npu_soc", None):
                    counts[soc][outcome] += 1
                    if report.npu_lacking:
                        lacks[soc].add(report.npu_lacking.partition(";")[0].removeprefix(f"{soc} "))
        if not counts or terminalreporter.verbosity < 0:
            return
        terminalreporter.section("npucore")
        width = max(map(len, counts))
        for soc in filter(counts.__contains__, self._names):
            line = ", ".join(f"{count} {outcome}" for outcome, count in counts[soc].items())
            if reasons := sorted(lacks[soc]):
                more = f", and {len(reasons) - 1} more" if reasons[1:] else ""
                line += f" ({reasons[0]}{more})"
            failed = bool(counts[soc]["failed"] or counts[soc]["error"])
            terminalreporter.write_line(printable(f"{soc:{width}}  {line}"), red=failed)

    def _add(self, report: Report) -> None:
        for journal in filter(None, (self._journal, self._bench.outer_journal)):
            journal.merge(report)

    def _add_strays(self, found: Journal) -> list[Finding]:
        faults = faults_in(found.findings)
        kept = (it for it in found.findings if it in faults or it.severity is Severity.WARNING)
        new = [finding for finding in kept if not self._journal.knows(finding)]
        self._add(Report(tuple(found.socs), tuple(new)))
        return new

    def _has_failed(self) -> bool:
        return bool(faults_in(self._strays)) or self._bench.run.journal.has_lost_errors

    def _on_late(self, found: Journal, gap: str | None) -> None:
        """Python is exiting, with the status that pytest has returned."""
        if self._session is None:
            return
        outer = self._bench.outer_journal
        in_npucore_run = isinstance(outer, SharedJournal) and outer.is_host
        self._strays = self._add_strays(found)
        if not in_npucore_run:  # which tells of both by itself
            with open_console() as console:
                for finding in self._strays:
                    console.finding(finding)
                console.summary(self._strays)
                if gap:
                    console.problem(f"warning: {gap}")
        self._finished &= not gap
        if self._strays or gap:
            self._checkpoint()
        if self._has_failed() and not self._session.exitstatus and not in_npucore_run:
            for stream in (sys.stdout, sys.stderr):
                with suppress(OSError, ValueError):
                    stream.flush()
            self._bench.run.close()
            os._exit(pytest.ExitCode.TESTS_FAILED)

    def _checkpoint(self) -> None:
        if self._report is not None and not is_stream(self._report):
            self._write()

    def _write(self) -> None:
        if self._report is None:
            return
        self._problem = None
        try:
            self._journal.as_report(finished=self._finished).write(self._report)
        except UsageError as error:
            self._problem = f"--npu-report: {str(error).removeprefix('--npu-report ')}"
