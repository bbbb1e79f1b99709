"""The findings of one launch."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

from npucore.contract.findings import KERNEL_WARNINGS, Finding, Location, Severity
from npucore.contract.frontend import spelled_finding
from npucore.contract.launch import CoreView, LaunchSpec
from npucore.contract.observer import Observer
from npucore.contract.options import CheckMode, Options
from npucore.diagnostics.journal import merged
from npucore.diagnostics.silencing import is_silenced, silencing_advice

# A kind, a vendor code and a set of lines; and whether the finding is silenced.
_Key = tuple[tuple[str, str | None, frozenset[tuple[str, int]]], bool]


class Aborted(BaseException):
    """Unwinds the cores of a launch that ends early. No `except Exception` can stop it."""


class Reporter:
    """Spells, silences and counts findings. Those of one kind and code at the same lines are one.

    Each way to reach those lines is judged by itself, so a comment on one call of a helper leaves
    the other calls checked.
    """

    def __init__(self, spec: LaunchSpec, soc: str, options: Options) -> None:
        self._spec = spec
        self._soc = soc
        self._options = options
        self.observers: list[Observer] = []
        # Whether a fault with no sensible continuation, or an interrupt, ended the launch.
        self.aborted = False
        # Cores with a fatal fault, which run on only so that its finding can count everything.
        self.doomed: set[CoreView] = set()
        self._deferred: dict[CoreView, list[Callable[[], None]]] = {}
        self._found: dict[_Key, Finding] = {}
        self._counts: Counter[_Key] = Counter()
        # By kind, code and call paths. A repeat needs only this look-up.
        self._keys: dict[object, _Key] = {}

    @property
    def findings(self) -> list[Finding]:
        return self._counted(silenced=False)

    @property
    def silenced(self) -> list[Finding]:
        """The findings that the options or a comment set aside."""
        return self._counted(silenced=True)

    def report(
        self,
        kind: str,
        message: str,
        hint: str = "",
        *,
        locations: Sequence[Location],
        vendor_code: str | None = None,
        severity: Severity | None = None,
        count: int = 1,
    ) -> None:
        """Record a finding, and go on."""
        if (self.doomed or self._options.check is CheckMode.OFF) and not self.aborted:
            return
        paths = kind, vendor_code, frozenset((at.file, at.line, at.callers) for at in locations)
        if paths in self._keys:
            self._counts[self._keys[paths]] += count
            return
        finding = self._finding(kind, message, hint, locations, vendor_code, severity)
        silenced = is_silenced(finding, self._options, self._spec.frontend)
        if not silenced and not self.aborted:
            finding = _with_hint(finding, silencing_advice(finding, self._spec.frontend))
        self._keys[paths] = key = _key(finding, silenced=silenced)
        self._add(key, finding, count)

    def fail(
        self,
        kind: str,
        message: str,
        hint: str = "",
        *,
        locations: Sequence[Location],
        vendor_code: str | None = None,
        available_on: tuple[str, ...] | None = None,
    ) -> NoReturn:
        """Record a fault with no sensible continuation, and end the launch."""
        if self.doomed:
            self.settle_all()
            raise Aborted
        self.aborted = True
        finding = self._finding(kind, message, hint, locations, vendor_code, None)
        finding, count = replace(finding, available_on=available_on), 1
        if is_silenced(finding, self._options, self._spec.frontend):
            finding = _with_hint(finding, "this ends the launch, so it cannot be silenced")
            count += self._counts.pop(_key(finding, silenced=True), 0)
        self._add(_key(finding, silenced=False), finding, count)
        raise Aborted(finding.message)

    def defer(self, core: CoreView, verdict: Callable[[], None], *, fatal: bool = False) -> None:
        """Call `verdict` once `core` or the launch ends, when it has all the facts.

        After a `fatal` one, all else that is found may only follow from it, and is dropped.
        """
        self._deferred.setdefault(core, []).append(verdict)
        if fatal:
            self.doomed.add(core)

    def settle(self, core: CoreView) -> None:
        """Give the core's deferred verdicts. A fatal one ends the launch."""
        if core in self.doomed:
            self.settle_all()
            raise Aborted
        for verdict in self._deferred.pop(core, ()):
            verdict()

    def settle_all(self) -> bool:
        """Give every deferred verdict, and say whether one was fatal."""
        fatal, deferred = bool(self.doomed), self._deferred
        self.aborted |= fatal
        self.doomed, self._deferred = set(), {}
        for verdicts in deferred.values():
            for verdict in verdicts:
                with suppress(Aborted):
                    verdict()
        return fatal

    def _finding(
        self,
        kind: str,
        message: str,
        hint: str,
        locations: Sequence[Location],
        vendor_code: str | None,
        severity: Severity | None,
    ) -> Finding:
        finding = Finding(
            kind=kind,
            severity=severity or (Severity.WARNING if kind in KERNEL_WARNINGS else Severity.ERROR),
            message=message,
            hint=hint,
            soc=self._soc,
            kernel=self._spec.kernel,
            vendor_code=vendor_code,
            locations=tuple(locations),
        )
        return spelled_finding(finding, self._spec.frontend)

    def _add(self, key: _Key, finding: Finding, count: int) -> None:
        known, (_, silenced) = self._found.get(key), key
        self._found[key] = merged(known, finding) if known else finding
        self._counts[key] += count
        if not known and not silenced:
            for observer in self.observers:
                observer.reported(finding)

    def _counted(self, *, silenced: bool) -> list[Finding]:
        counts = self._counts.items()
        return [replace(self._found[key], count=n) for key, n in counts if key[1] is silenced]


def _key(finding: Finding, *, silenced: bool) -> _Key:
    lines = frozenset((place.file, place.line) for place in finding.locations)
    return (finding.kind, finding.vendor_code, lines), silenced


def _with_hint(finding: Finding, more: str) -> Finding:
    return replace(finding, hint="; ".join(filter(None, [finding.hint, more])))
