"""Collects each test once per SoC."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any

import pytest
from _pytest import python
from _pytest.unittest import TestCaseFunction

from npucore.diagnostics.journal import Journal
from npucore.diagnostics.verdicts import faults_in, what_is_lacking
from npucore.platform.choices import Choice
from npucore.testing._bench import BENCH

# The fixture over which test functions are parametrized.
PARAMETER = "_npu_soc"
_SOC = pytest.StashKey[Choice]()
# What pytest takes a test's id from. Older releases have it under the second name.
_CallSpec = vars(python).get("CallSpec") or vars(python)["CallSpec2"]


def socs_of(node: pytest.Item | pytest.Collector) -> list[Choice]:
    """The SoCs that the tests at or below `node` run on."""
    if (callspec := getattr(node, "callspec", None)) and PARAMETER in callspec.params:
        return [callspec.params[PARAMETER]]
    for each in reversed(node.listchain()):
        if _SOC in each.stash:
            return [each.stash[_SOC]]
    return node.config.stash[BENCH].settings.socs


def soc_of(node: pytest.Item | pytest.Collector) -> Choice:
    """A test's SoC. One that cannot be repeated, such as a doctest, gets the first."""
    return socs_of(node)[0]


class SocFile(pytest.Module):
    """A test file. If importing it uses the device, each SoC gets an import of its own."""

    def collect(self) -> Iterable[pytest.Item | pytest.Collector]:
        first, *others = socs_of(self)
        module = self._import_on(first, afresh=False)
        if not module.used_device:
            if module.error is not None:
                raise module.error
            return super().collect()
        nodes = module.collect()
        for choice in others:
            nodes += self._import_on(choice, afresh=True).collect()
        return nodes

    def _import_on(self, choice: Choice, *, afresh: bool) -> "SocModule":
        if afresh:
            for name, loaded in list(sys.modules.items()):
                if type(loaded) is ModuleType and vars(loaded).get("__file__") == str(self.path):
                    del sys.modules[name]
        module = SocModule.from_parent(self.parent, path=self.path)
        module.stash[_SOC] = choice
        module.load()
        return module


class SocModule(pytest.Module):
    """A test file as it is when imported on one SoC."""

    error: BaseException | None = None
    used_device = False
    journal: Journal

    def load(self) -> None:
        bench = self.config.stash[BENCH]
        scope = bench.select(soc_of(self))
        uses, earlier = scope.uses, bench.relay.take()
        try:
            _ = self.obj
        except (Exception, pytest.skip.Exception, pytest.fail.Exception) as error:
            self.error = error
        self.journal = bench.relay.take()
        self.used_device = scope.uses > uses or bool(self.journal.socs)
        bench.relay.target = earlier  # what a conftest.py left goes to the first test

    def collect(self) -> list[pytest.Item | pytest.Collector]:
        nodes = [] if self.error else list(super().collect())
        _collect_classes_now(nodes)
        if self.error or self.journal.socs:
            outcome = ImportOutcome.from_parent(self, name=f"import[{soc_of(self).name}]")
            nodes.insert(0, outcome)
            if self._has_failed():
                self.config.stash[BENCH].failed_imports.append(outcome)
        return nodes

    def setup(self) -> None:
        if self.error is None:  # for pickle and mock.patch, which find a module by its name
            sys.modules[self.obj.__name__] = self.obj

    def _has_failed(self) -> bool:
        findings = self.journal.findings
        skips = isinstance(self.error, pytest.skip.Exception)
        excused = skips or what_is_lacking(findings, self.error)
        return bool(faults_in(findings) or (self.error and not excused))


def _collect_classes_now(nodes: Iterable[pytest.Item | pytest.Collector]) -> None:
    """pytest 8 finds fixtures by node id, so the next SoC's import would replace this one's."""
    for node in nodes:
        if isinstance(node, pytest.Class):
            with suppress(Exception):  # pytest will try again, and report it
                members = list(node.collect())
                vars(node)["collect"] = members.copy
                _collect_classes_now(members)


class ImportOutcome(pytest.Item):
    """Stands for a file's top-level code, which ran during collection."""

    parent: SocModule

    def runtest(self) -> None:
        __tracebackhide__ = True
        journal = self.parent.journal
        for soc in journal.socs:
            self.config.stash[BENCH].relay.record(soc, journal.findings)
        if self.parent.error is not None:
            raise self.parent.error

    def _traceback_filter(self, excinfo: pytest.ExceptionInfo[BaseException]) -> Any:
        return excinfo.traceback.cut(path=self.path).filter(excinfo)

    def reportinfo(self) -> tuple[Any, int, str]:
        return self.path, 0, self.name


class SocTestCase(TestCaseFunction):
    """A unittest method on one SoC. pytest cannot parametrize these."""

    def _getinstance(self) -> Any:
        assert isinstance(self.parent, pytest.Class)
        return self.parent.obj(self.originalname)


def repeat_test_cases(
    nodes: Iterable[pytest.Item | pytest.Collector],
) -> Iterator[pytest.Item | pytest.Collector]:
    for node in nodes:
        if type(node) is not TestCaseFunction:
            yield node
            continue
        for choice in socs_of(node):
            copy = SocTestCase.from_parent(
                node.parent,
                name=f"{node.name}[{choice.name}]",
                originalname=node.name,
                callspec=_CallSpec(_idlist=[choice.name]),
            )
            copy.stash[_SOC] = choice
            yield copy
