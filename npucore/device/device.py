"""A SoC with its memory, options and findings."""

import copy
import os
import threading
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import Enum
from functools import partial
from typing import Any, Self
from weakref import WeakKeyDictionary, ref

from npucore.contract.dump_config import DumpConfig, with_environment
from npucore.contract.findings import Finding, KernelError, Severity, Site
from npucore.contract.frontend import Frontend, spelled_finding
from npucore.contract.hardware import MAX_BLOCKS, SaturationMode, Soc
from npucore.contract.launch import LaunchSpec
from npucore.contract.options import CheckMode, Options, known_kinds
from npucore.device.scopes import Scope, checked_device_id, current_scope, enter_block, leave_block
from npucore.diagnostics.journal import Journal
from npucore.diagnostics.report import format_finding
from npucore.diagnostics.reporter import Aborted, Reporter
from npucore.diagnostics.silencing import is_silenced
from npucore.machine.chip import Chip
from npucore.machine.launch import Launch
from npucore.machine.run import Body, Observe, run_launch
from npucore.machine.stopping import ACTIVE_LAUNCHES
from npucore.memory.allocation import whole_number
from npucore.memory.global_memory import GlobalMemory
from npucore.platform.catalog import find_soc
from npucore.plugins import registry
from npucore.support import syntax
from npucore.support.errors import Status, UsageError, lack_error

SocName = Enum | str | os.PathLike[str]

# Lets Python's default filter show each finding once.
_shown_warnings: dict[Any, Any] = {}


class FindingWarning(RuntimeWarning):
    """A finding that did not raise, in a program that `npucore run` is not reporting on."""


class Device:
    """One simulated card. `with Device(...)` makes it the one that kernels run on.

    `soc` is a name or the path of a vendor .ini file, and `check` is "error", "warn" or "off".
    Each defaults to that of the current device. `ignore` names kinds of finding to silence, on
    top of those that the current device silences. `dump` is a folder to dump everything into, or
    a `DumpConfig`; it too defaults to the current device's.
    """

    def __init__(
        self,
        soc: SocName | Soc | None = None,
        *,
        check: str | None = None,
        ignore: str | Iterable[str] = (),
        dump: DumpConfig | str | os.PathLike[str] | None = None,
    ) -> None:
        scope = current_scope()
        self.soc = scope.soc if soc is None else find_soc(soc)
        changed: dict[str, Any] = {} if check is None else {"check": check}
        if dump is not None and not isinstance(dump, DumpConfig):
            if not isinstance(dump, str | os.PathLike):
                raise UsageError(f"dump takes a folder or a DumpConfig, not {dump!r}")
            dump = DumpConfig.everything(dump)
        changed["dump"] = with_environment(dump or scope.options.dump)
        ignored = scope.options.ignore | known_kinds(ignore)
        self.options: Options = replace(scope.options, ignore=ignored, **changed)
        self.chip = Chip(self.soc, registry())
        self.memory = GlobalMemory(
            int(self.soc.device.get("MEMORY_SIZE") or 0) or None,
            self.chip.hooks,
            partial(_report_on, ref(self)),
        )
        self._pinned_by = scope.pinned_by if soc is None else "the enclosing Device"
        self._saturation_mode = next(iter(self.chip.rules.saturation))
        self._journal = Journal()
        self._run_journal = scope.run_journal

    def __repr__(self) -> str:
        return f"Device({self.soc.name!r}, check={self.options.check.value!r})"

    def __enter__(self) -> Self:
        scope = Scope(self.soc, self._pinned_by, self.options, self._run_journal, is_block=True)
        _devices[scope] = {(self.soc, 0): self}
        enter_block(scope)
        return self

    def __exit__(self, *exception: object) -> None:
        leave_block()

    @property
    def findings(self) -> list[Finding]:
        """What the launches so far have found. Repeats count as one."""
        return self._journal.findings

    @property
    def silenced(self) -> list[Finding]:
        """The findings that `ignore` or a comment kept out of `findings`."""
        return self._journal.silenced

    @property
    def saturation_mode(self) -> SaturationMode:
        """What later launches do on overflow: 0 saturates, 1 gives Inf and NaN."""
        return self._saturation_mode

    @saturation_mode.setter
    def saturation_mode(self, mode: int) -> None:
        if mode not in list(SaturationMode):
            raise UsageError(
                f"the saturation mode must be 0 (saturate) or 1 (Inf/NaN), not {mode!r}",
                Status.RUNTIME_INVALID_PARAMETER,
            )
        wanted = SaturationMode(mode)
        if wanted not in self.chip.rules.saturation:
            what = f"saturation mode {wanted.value}"
            raise lack_error(*self.chip.lack(what, lambda chip: wanted in chip.rules.saturation))
        self._saturation_mode = wanted

    def launch(self, spec: LaunchSpec, body: Body, observe: Observe | None = None) -> None:
        """Run `body` on each core. Raises `KernelError` if the findings forbid going on."""
        blocks = whole_number(spec.blocks, f"the block count of {spec.kernel}")
        if not 1 <= blocks <= MAX_BLOCKS:
            raise UsageError(
                f"the block count of {spec.kernel} must be from 1 to {MAX_BLOCKS}, not {blocks}",
                Status.RUNTIME_INVALID_PARAMETER,
            )
        if blocks is not spec.blocks:
            spec = replace(spec, blocks=blocks)
        reporter = Reporter(spec, self.soc.name, self.options)
        with ACTIVE_LAUNCHES.entered(spec.frontend) as stop:
            try:
                with suppress(Aborted):
                    run_launch(
                        Launch(self, current_scope().device_id, spec, reporter, stop), body, observe
                    )
            except BaseException as error:
                # A fault found earlier is often why the kernel raised.
                _attach(error, self._record(reporter.findings, reporter.silenced))
                raise
            findings = reporter.findings
            unshown = self._record(findings, reporter.silenced)
        errors = [finding for finding in findings if finding.severity is Severity.ERROR]
        if reporter.aborted or (errors and self.options.check is CheckMode.ERROR):
            errors = errors or findings
            chief = errors[-1] if reporter.aborted else errors[0]
            summary = f"kernel {spec.kernel} on {self.soc.name}: {chief.kind}: {chief.message}"
            more = f" (and {len(errors) - 1} more)" if len(errors) > 1 else ""
            raise _attach(KernelError(summary.partition("\n")[0] + more, findings), unshown)
        for finding in unshown:
            _warn(finding, spec.site)

    def snapshot(self, node: str | None = None) -> Self:
        """This device, with its memory and findings, fixed in its present saturation mode.

        `node` names the custom op of a graph that will make the launches.
        """
        device = copy.copy(self)
        device.options = replace(self.options, node=node or self.options.node)
        return device

    def record_graph_run(self, found: Sequence[Finding]) -> list[Finding]:
        """Put a graph's findings in the journals, and return those that nothing else will show."""
        silenced = [finding for finding in found if finding.kind in self.options.ignore]
        return self._record([each for each in found if each not in silenced], silenced)

    def record_host_finding(self, finding: Finding) -> None:
        """Treat what the host's own code did, outside any launch, like a launch's finding."""
        if self.options.check is CheckMode.OFF:
            return
        host = _HostProgram()
        finding = spelled_finding(replace(finding, soc=self.soc.name), host)
        if is_silenced(finding, self.options, host):
            self._record([], [finding])
            return
        unshown = self._record([finding], [])
        if finding.severity is Severity.ERROR and self.options.check is CheckMode.ERROR:
            raise _attach(KernelError(f"{finding.kind}: {finding.message}", [finding]), unshown)
        if unshown:
            _warn(finding)

    def _record(self, findings: list[Finding], silenced: list[Finding]) -> list[Finding]:
        """Write the journals, and return the findings that no run will show."""
        for journal in filter(None, (self._journal, self._run_journal)):
            journal.record(self.soc.name, findings, silenced)
        return findings if self._run_journal is None else []


class _HostProgram(Frontend):
    """The program that calls a device is Python, whatever the language of its kernels."""

    def comments_at(self, site: Site) -> list[str]:
        return syntax.comments_at(*site)


def _attach(error: BaseException, findings: Iterable[Finding]) -> BaseException:
    for finding in findings:
        error.add_note(format_finding(finding))
    return error


def _report_on(device: ref[Device], finding: Finding) -> None:
    """A device's memory may outlive it, and must not keep it for the cycle collector."""
    (device() or current_device()).record_host_finding(finding)


def _warn(finding: Finding, otherwise: tuple[str, int] = ("npucore", 0)) -> None:
    places = finding.locations
    file, line = (places[0].file, places[0].line) if places else otherwise
    warnings.warn_explicit(
        format_finding(finding), FindingWarning, file, line, registry=_shown_warnings
    )


# The devices that each scope has used, by SoC and id. A block's own device comes first.
_devices: WeakKeyDictionary[Scope, dict[tuple[Soc, int], Device]] = WeakKeyDictionary()
_devices_lock = threading.RLock()


def current_device() -> Device:
    """The device that a kernel launched now would run on."""
    return device_with_id(None)


def device_with_id(device_id: int | None) -> Device:
    """A device of the selected SoC, set up on first use. None stands for the selected id."""
    scope = current_scope()
    key = (scope.soc, scope.device_id if device_id is None else checked_device_id(device_id))
    with _devices_lock:
        devices = _devices.setdefault(scope, {})
        if key not in devices:
            device = Device(scope.soc)
            if scope.is_block:
                device._journal = next(iter(devices.values()))._journal
            devices[key] = device
        return devices[key]


def report_to(journal: Journal | None, scope: Scope) -> None:
    """Change the run journal of a scope, and of the devices that it has already."""
    with _devices_lock:
        scope.run_journal = journal
        for device in _devices.get(scope, {}).values():
            device._run_journal = journal
