"""The hooks that sum up a run: a line per SoC, and the report of findings."""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING

import pytest

from npucore.contract.errors import UsageError
from npucore.contract.files import is_stream
from npucore.contract.findings import Severity
from npucore.contract.report import Report, printable
from npucore.journal import Journal
from npucore.testing._bench import Bench
from npucore.testing._verdicts import faults_in

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter

OUTCOMES = ("failed", "error", "passed", "skipped", "xfailed", "xpassed")


class Summary:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._names = [choice.name for choice in bench.settings.socs]
        self._reports: list[tuple[int, str, Report]] = []
        self._problem: str | None = None

    def pytest_report_header(self) -> str:
        names = self._names
        return printable(f"npucore: {', '.join(names) if len(names) < 6 else f'{len(names)} SoCs'}")

    def pytest_sessionstart(self) -> None:
        if (path := self._bench.settings.report) is not None and not is_stream(path):
            self._write(Journal())  # so that a killed run does not leave an older run's report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if (text := getattr(report, "npu_report", None)) is None:
            return
        found = Report.from_json(text)
        # An error that skipped the test, or that xfail foresaw, is not one of the run's.
        faults = faults_in(found.findings) if report.failed else []
        kept = [each for each in found.findings if each.severity is Severity.WARNING]
        rank = self._names.index(vars(report)["npu_soc"])
        self._reports.append((rank, report.nodeid, Report(found.socs, (*faults, *kept))))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        journal = Journal()
        # Sorted, since workers finish in any order.
        for *_, report in sorted(self._reports, key=lambda entry: entry[:2]):
            for soc in report.socs:
                findings = [finding for finding in report.findings if finding.soc == soc]
                for each in filter(None, (journal, self._bench.outer_journal)):
                    each.record(soc, findings)
        self._write(journal)
        if self._problem:
            session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: "TerminalReporter") -> None:
        if self._problem:
            terminalreporter.write_line(printable(f"--npu-report: {self._problem}"), red=True)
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

    def _write(self, journal: Journal) -> None:
        if (path := self._bench.settings.report) is None:
            return
        self._problem = None
        try:
            Report(tuple(journal.socs), tuple(journal.findings)).write(path)
        except UsageError as error:
            self._problem = str(error)
