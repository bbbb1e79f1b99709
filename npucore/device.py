"""A SoC with its memory, options and findings, and the choice of which one is current."""

import copy
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from enum import Enum
from typing import Any, Self

from npucore import isa
from npucore.contract.dump_config import DumpConfig, with_environment
from npucore.contract.errors import KernelError, NpuError, Status, UsageError, did_you_mean
from npucore.contract.findings import Finding, Kind, Location, Severity
from npucore.contract.hardware import MAX_BLOCKS, SaturationMode, Soc
from npucore.contract.launch import LaunchSpec
from npucore.contract.options import CheckMode, Options, kind_names
from npucore.contract.report import format_finding
from npucore.journal import Journal
from npucore.machine.chip import Chip
from npucore.machine.core import Core
from npucore.machine.interrupts import TRAFFIC
from npucore.machine.launch import Launch
from npucore.memory.allocation import Allocation, whole_number
from npucore.memory.global_memory import GlobalMemory
from npucore.platform.catalog import default_soc, find_soc
from npucore.plugins import registry

__all__ = [
    "Allocation",
    "Device",
    "Finding",
    "FindingWarning",
    "GlobalMemory",
    "KernelError",
    "Kind",
    "Location",
    "Severity",
    "current_device",
]

SOC_VARIABLE = "NPUCORE_SOC"
DEVICE_COUNT = 8
PLUGIN_KIND = "plugin:"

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
        self.chip = Chip(self.soc, registry(), isa.BUILTIN_OPS)
        self.memory = GlobalMemory(
            int(self.soc.device.get("MEMORY_SIZE") or 0) or None, self.chip.hooks
        )
        self._pinned_by = scope.pinned_by if soc is None else "the enclosing Device"
        self._saturation_mode = next(iter(self.chip.rules.saturation))
        self._journal = Journal()
        self._run_journal = scope.run_journal

    def __repr__(self) -> str:
        return f"Device({self.soc.name!r}, check={self.options.check.value!r})"

    def __enter__(self) -> Self:
        scope = Scope(self.soc, self._pinned_by, self.options, self._run_journal, host=self)
        _entered.set((*_entered.get(), scope))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.set(_entered.get()[:-1])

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
            elsewhere = self.chip.where_else(lambda chip: wanted in chip.rules.saturation)
            message = f"{self.soc.name} lacks saturation mode {wanted.value}; {elsewhere}"
            raise NpuError(message, Status.UNSUPPORTED)
        self._saturation_mode = wanted

    def launch(self, spec: LaunchSpec, body: Callable[[Core], None]) -> None:
        """Run `body` on each core. Raises `KernelError` if the findings forbid going on."""
        blocks = whole_number(spec.blocks, f"the block count of {spec.kernel}")
        if not 1 <= blocks <= MAX_BLOCKS:
            raise UsageError(
                f"the block count of {spec.kernel} must be from 1 to {MAX_BLOCKS}, not {blocks}",
                Status.RUNTIME_INVALID_PARAMETER,
            )
        if blocks is not spec.blocks:
            spec = replace(spec, blocks=blocks)
        launch = Launch(self.chip, self.memory, self.options, self._saturation_mode, spec, body)
        try:
            launch.run()
        except BaseException as error:
            # A fault found earlier is often why the kernel raised.
            for finding in self._record(launch):
                if self._run_journal is None:
                    error.add_note(format_finding(finding))
            raise
        else:
            findings = self._record(launch)
        finally:
            TRAFFIC.finishing.discard(threading.get_ident())
        errors = [finding for finding in findings if finding.severity is Severity.ERROR]
        if launch.aborted or (errors and self.options.check is CheckMode.ERROR):
            raise self._failure(launch, findings, errors or findings)
        if self._run_journal is None:
            for finding in findings:
                _warn(finding, spec)

    def _snapshot(self) -> Self:
        """This device, with its memory and journal, fixed in its present saturation mode."""
        return copy.copy(self)

    def _for_node(self, node: str) -> Self:
        """This device, for the launches of one custom op in a graph."""
        device = copy.copy(self)
        device.options = replace(self.options, node=node)
        return device

    def _record_graph_run(self, found: Sequence[Finding]) -> list[Finding]:
        """Put a graph's findings in the journals, and return those that nothing else will show."""
        quiet = [finding for finding in found if finding.kind in self.options.ignore]
        findings = [finding for finding in found if finding.kind not in self.options.ignore]
        for journal in filter(None, (self._journal, self._run_journal)):
            journal.record(self.soc.name, findings, quiet)
        return findings if self._run_journal is None else []

    def _record(self, launch: Launch) -> list[Finding]:
        findings, silenced = launch.findings, launch.silenced
        self._journal.record(self.soc.name, findings, silenced)
        if self._run_journal is not None:
            self._run_journal.record(self.soc.name, findings, silenced)
        return findings

    def _failure(
        self, launch: Launch, findings: Sequence[Finding], errors: Sequence[Finding]
    ) -> KernelError:
        chief = errors[-1] if launch.aborted else errors[0]
        summary = f"kernel {launch.spec.kernel} on {self.soc.name}: {chief.kind}: {chief.message}"
        more = f" (and {len(errors) - 1} more)" if len(errors) > 1 else ""
        failure = KernelError(summary.partition("\n")[0] + more, findings)
        if self._run_journal is None:
            for finding in findings:
                failure.add_note(format_finding(finding))
        return failure


def known_kinds(given: str | Iterable[str]) -> frozenset[str]:
    """The kinds that a user names. A plugin's own kind is marked, so that no typo passes as one."""
    names = kind_names(given)
    for name in sorted(names - set(Kind)):
        if not name.startswith(PLUGIN_KIND) or name == PLUGIN_KIND:
            advice = did_you_mean(name, Kind) or f"; use {', '.join(Kind)}"
            raise UsageError(
                f"cannot ignore {name!r}, which is no kind of finding{advice} "
                f"(write a plugin's kind as {PLUGIN_KIND}NAME)"
            )
    return kind_names(name.removeprefix(PLUGIN_KIND) for name in names)


def _warn(finding: Finding, spec: LaunchSpec) -> None:
    places = finding.locations
    file, line = (places[0].file, places[0].line) if places else spec.site
    warnings.warn_explicit(
        format_finding(finding), FindingWarning, file, line, registry=_shown_warnings
    )


class Scope:
    """The devices of a run or a `with Device` block, and which of them is selected.

    `pinned_by` names what fixed the SoC, if a script may not switch it. `run_journal` is set
    while something else shows the findings. `host` is the device that the block entered.

    A thread's selection is its own. One that has made none follows the thread that entered the
    block, or else the main one.
    """

    def __init__(
        self,
        soc: Soc | None,
        pinned_by: str | None,
        options: Options,
        run_journal: Journal | None,
        host: Device | None = None,
    ) -> None:
        self.options = options
        self.run_journal = run_journal
        self._leader = None if host is None else threading.current_thread()
        self._selected = threading.local()
        self._device_id = 0
        self._soc = soc
        self._pinned_by = pinned_by
        self._host = host
        self._devices = {} if host is None else {(host.soc, 0): host}
        self._said: set[str] = set()
        self._lock = threading.RLock()

    @property
    def is_block(self) -> bool:
        """Whether this is a `with Device` block, and not a whole process or run."""
        return self._host is not None

    @property
    def pinned_by(self) -> str | None:
        return self._pinned_by or (SOC_VARIABLE if _soc_from_environment() else None)

    @property
    def device_id(self) -> int:
        return getattr(self._selected, "device_id", self._device_id)

    @property
    def soc(self) -> Soc:
        own: Soc | None = getattr(self._selected, "soc", None)
        if own is not None:
            return own
        if self._soc is None:
            self._soc = find_soc(_soc_from_environment() or default_soc())
        return self._soc

    def device(self, device_id: int | None = None) -> Device:
        """The device with this id on the selected SoC, by default the selected one."""
        with self._lock:
            key = (self.soc, self.device_id if device_id is None else _checked_id(device_id))
            if key not in self._devices:
                self._devices[key] = device = Device(self.soc)
                if self._host is not None:
                    device._journal = self._host._journal
            return self._devices[key]

    def select_device(self, device_id: int) -> None:
        self._selected.device_id = device_id = _checked_id(device_id)
        if self._leads():
            self._device_id = device_id

    def select_soc(self, name: str | None) -> None:
        """Switch to a SoC, or to the default one, unless the SoC is pinned."""
        if self.pinned_by is None:
            self.restore_soc(find_soc(default_soc() if name is None else name))
        elif name is not None and name.casefold() != self.soc.name.casefold():
            self.say_once(f"running on {self.soc.name}, as {self.pinned_by} asks, not on {name}")

    def restore_soc(self, soc: Soc) -> None:
        """Go back to what `soc` was before a `select_soc`."""
        self._selected.soc = soc
        if self._leads():
            self._soc = soc

    def _leads(self) -> bool:
        return threading.current_thread() is (self._leader or threading.main_thread())

    def say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            print(f"npucore: {message}", file=sys.stderr)


def _soc_from_environment() -> str:
    return os.environ.get(SOC_VARIABLE, "").strip()


def _checked_id(device_id: int) -> int:
    device_id = whole_number(device_id, "a device id")
    if not 0 <= device_id < DEVICE_COUNT:
        message = f"a device id must be from 0 to {DEVICE_COUNT - 1}, not {device_id}"
        raise UsageError(message, Status.BAD_DEVICE)
    return device_id


# The last is what a thread sees outside any `with Device` block.
_process_scopes = [Scope(None, None, Options(), None)]
_entered: ContextVar[tuple[Scope, ...]] = ContextVar("npucore_scopes", default=())


def current_scope() -> Scope:
    return (_entered.get() or _process_scopes)[-1]


def current_device() -> Device:
    """The device that a kernel launched now would run on."""
    return current_scope().device()


@contextmanager
def configure(soc: Soc | None, options: Options, journal: Journal) -> Iterator[None]:
    """Set up the whole process, its threads included, for one run that reports to `journal`."""
    scope = Scope(soc, None if soc is None else "the command line", options, journal)
    _process_scopes.append(scope)
    token = _entered.set(())
    try:
        yield
    finally:
        _entered.reset(token)
        _process_scopes.remove(scope)
