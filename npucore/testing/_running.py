"""The hooks that run each test on its SoC and judge it by its findings."""

import multiprocessing
import threading
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from npucore.contract.findings import Finding, KernelError, Severity
from npucore.device import FindingWarning
from npucore.diagnostics.report import printable
from npucore.diagnostics.verdicts import faults_in, what_is_lacking
from npucore.runs.roll import Roll
from npucore.support.errors import NpuError
from npucore.testing._bench import Bench
from npucore.testing._collection import PARAMETER, SocFile, repeat_test_cases, soc_of, socs_of
from npucore.testing._marker import why_not_on
from npucore.testing._verdicts import describe, warn_of


class Processes:
    """The processes that are alive now, so as to wait for those that a test leaves running."""

    def __init__(self, roll: Roll) -> None:
        self._roll = roll
        self._known = set(self._alive())

    def wait_for_later_ones(self) -> None:
        # The workers of a pool that stays serve later tests, which are to blame for their work.
        threads = (type(thread).__module__ for thread in threading.enumerate())
        daemons = (child.daemon for child in multiprocessing.active_children())
        if "concurrent.futures.process" not in threads and not any(daemons):
            self._roll.wait(self._later_ones)

    def _later_ones(self) -> dict[str, int]:
        return {name: at for name, at in self._alive().items() if name not in self._known}

    def _alive(self) -> dict[str, int]:
        """A spawned child is not on the roll until its interpreter has started."""
        started = {str(child.pid): 0 for child in multiprocessing.active_children()}
        return started | self._roll.alive()


class Running:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._before_call: Processes | None = None

    @pytest.fixture(autouse=True, name=PARAMETER)
    def _parameter(self) -> None:
        """Gives every test function something to be parametrized by."""

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["npucore"] = self._bench.settings.for_worker()

    def pytest_pycollect_makemodule(self, module_path: Path, parent: pytest.Collector) -> SocFile:
        return SocFile.from_parent(parent, path=module_path)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        self._bench.select(soc_of(collector))
        report = yield
        report.result[:] = list(repeat_test_cases(report.result))
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> Generator[None]:
        yield  # so that the SoC comes last in each id
        socs = socs_of(metafunc.definition)
        metafunc.parametrize(PARAMETER, socs, indirect=True, ids=[soc.name for soc in socs])

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        yield
        # Selecting some of a file's tests must not hide that it could not be imported.
        kept = set(items)
        items += [item for item in self._bench.failed_imports if item not in kept]
        # One SoC after another, so that shared fixtures are set up once for each.
        rank = {choice: index for index, choice in enumerate(self._bench.settings.socs)}
        items.sort(key=lambda item: rank[soc_of(item)])

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        self._bench.adopt()
        self._bench.select(soc_of(item))
        if reason := why_not_on(soc_of(item).soc, item):
            # pytest's own check then skips it, at the test's line and before any fixture.
            item.add_marker(pytest.mark.skip(reason=reason))
        yield

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, object, object]:
        __tracebackhide__ = True
        self._before_call = Processes(self._bench.run.roll)
        return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None]:
        __tracebackhide__ = True
        try:
            yield
        finally:
            if nextitem is not None and soc_of(nextitem) is not soc_of(item):
                # A fixture of any scope may hold this SoC's memory or results.
                item.session._setupstate.teardown_exact(None)
            # What the test has left running must not be blamed on the next one.
            before, self._before_call = self._before_call, None
            if before is not None:
                before.wait_for_later_ones()

    # The innermost wrapper: it sees unittest's outcome, and xfail sees this one.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        went_on, journal = self._bench.relay.went_on, self._bench.relay.take()
        error = call.excinfo.value if call.excinfo else None
        findings = journal.findings
        # pytest raises a shared fixture's exception again for each test that needs it.
        known = findings or list(error.findings if isinstance(error, KernelError) else ())
        faults = faults_in(known) + _show_warnings(findings)
        lacking = None if faults else what_is_lacking(known, error)
        if went_on and error is not None and not isinstance(error, NpuError):
            lacking = None  # the test has found a way round, and then failed
        if faults:
            report = _fail(item, call, report, faults)
        elif lacking:
            line = (item.reportinfo()[1] or 0) + 1
            report.outcome = "skipped"
            report.longrepr = (str(item.path), line, f"Skipped: {printable(lacking)}")
        # Plain attributes, which xdist carries to the process that sums them up.
        vars(report).update(npu_soc=soc_of(item).name, npu_lacking=lacking)
        if journal.socs:
            vars(report)["npu_report"] = journal.as_report().to_json()
        return report


def _show_warnings(findings: list[Finding]) -> list[Finding]:
    """Returns those that a warning filter turns into errors."""
    raised = []
    for finding in findings:
        if finding.severity is Severity.WARNING:
            try:
                warn_of(finding)
            except FindingWarning:
                raised.append(finding)
    return raised


def _fail(
    item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport, faults: list[Finding]
) -> pytest.TestReport:
    text = describe(faults)
    if report.failed and (add_section := getattr(report.longrepr, "addsection", None)):
        add_section("npucore findings", text)
        return report
    try:
        pytest.fail(text, pytrace=False)
    except pytest.fail.Exception:
        call.excinfo = pytest.ExceptionInfo.from_current()
    return pytest.TestReport.from_item_and_call(item, call)
