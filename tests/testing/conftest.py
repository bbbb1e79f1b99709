import shutil
import sys
import textwrap
from pathlib import Path

import pytest

HEADER = """\
import contextlib, threading, unittest
import pytest
import asc.lib.runtime as rt
from asc.runtime import config
from npucore.device import KernelError
from npucore.testing import expect_finding
from sample_kernels import *
"""


def pytest_configure(config):
    # `pytest_plugins` is allowed only in the root conftest.py.
    config.pluginmanager.import_plugin("pytester")


class Suite:
    """A user's folder of tests."""

    def __init__(self, pytester):
        self.pytester = pytester
        self.path = pytester.path
        shutil.copy(Path(__file__).with_name("sample_kernels.py"), self.path)

    def write(self, text, name="test_it.py"):
        (self.path / name).write_text(HEADER + textwrap.dedent(text), encoding="utf-8")

    def run(self, *arguments):
        """Runs pytest in this process. `outcomes` has each test's worst outcome, in order."""
        recorder = self.pytester.inline_run("-p", "npucore", *arguments)
        self.outcomes, self.texts = {}, {}
        if recorder.ret == pytest.ExitCode.USAGE_ERROR:  # too early for pytester to record
            return recorder.ret
        for report in recorder.getreports("pytest_runtest_logreport"):
            name = report.nodeid.partition("::")[2]
            if self.outcomes.get(name, "passed") == "passed":
                self.outcomes[name] = "xfailed" if hasattr(report, "wasxfail") else report.outcome
                self.texts[name] = report.longreprtext
        calls = recorder.getcalls("pytest_warning_recorded")
        self.warnings = [str(call.warning_message.message) for call in calls]
        return recorder.ret


@pytest.fixture
def suite(pytester, monkeypatch):
    # pytester forgets the modules that a run imports, and NumPy's cannot be loaded twice.
    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", _forget_only(pytester.path))
    monkeypatch.delenv("NPUCORE_SOC", raising=False)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return Suite(pytester)


def _forget_only(folder):
    def restore(snapshot):
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(folder)):
                del sys.modules[name]

    return restore
