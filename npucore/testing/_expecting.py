"""What `expect_finding` does."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from unittest import SkipTest

from npucore.contract.findings import Finding, KernelError, Kind, Severity
from npucore.contract.options import PLUGIN_KIND, CheckMode, kind_names
from npucore.device.device import report_to
from npucore.device.scopes import Scope, current_scope
from npucore.diagnostics.report import format_finding
from npucore.diagnostics.verdicts import errors_in
from npucore.support.errors import UsageError, did_you_mean
from npucore.testing._scopes import Relay
from npucore.testing._verdicts import warn_of


@contextmanager
def expecting(kind: str, match: str | re.Pattern[str] | None) -> Iterator[list[Finding]]:
    __tracebackhide__ = True
    wanted, pattern, scope = _one_kind(kind), re.compile(match or ""), current_scope()
    found: list[Finding] = []
    others: list[Finding] = []

    def claim(finding: Finding, silenced: bool) -> bool:
        # An option that silences a kind for the whole run must not break the tests of that kind.
        heard = not silenced or wanted in scope.options.ignore
        if heard and kind_names(finding.kind) == {wanted} and pattern.search(finding.message):
            found.append(finding)
            return True
        if not silenced:
            others.append(finding)
        return False

    with _relay_of(scope) as relay:
        relay.gather()
        relay.claimants.append(claim)
        try:
            yield found
        except KernelError as error:
            relay.gather()
            for finding in error.findings:  # its device may be one that the relay does not hear
                if finding not in relay.claimed and finding not in others and claim(finding, False):
                    relay.claimed.append(finding)
            errors = errors_in(error.findings)
            if not errors or any(finding not in relay.claimed for finding in errors):
                raise
        finally:
            relay.gather()
            with suppress(ValueError):  # in a forked child
                relay.claimants.remove(claim)
    if not found:
        if scope.options.check is CheckMode.OFF:
            raise SkipTest(f"it expects a finding of kind {wanted}, and the checks are off")
        matching = f" that matches {pattern.pattern!r}" if match else ""
        instead = "".join(f"\n\n{format_finding(finding)}" for finding in others)
        raise AssertionError(
            f"expected a finding of kind {wanted}{matching}, but there was "
            + (f"only:{instead}" if others else "none")
        )


def _one_kind(kind: str) -> str:
    names = kind_names(kind) if isinstance(kind, str) else ()
    if len(names) != 1:
        raise UsageError(f"expect_finding takes one kind, such as 'race', not {kind!r}")
    (name,) = names
    if name not in set(Kind) and not name.startswith(PLUGIN_KIND):
        advice = did_you_mean(name, Kind) or f"; use {', '.join(Kind)} or {PLUGIN_KIND}NAME"
        raise UsageError(f"{kind!r} is no kind of finding{advice}")
    return name.removeprefix(PLUGIN_KIND)


@contextmanager
def _relay_of(scope: Scope) -> Iterator[Relay]:
    """The plugin's relay, or else one put between the scope's devices and their journal."""
    __tracebackhide__ = True
    before = scope.run_journal
    if isinstance(before, Relay):
        yield before
        return
    relay = Relay(before)
    report_to(relay, scope)
    try:
        yield relay
    except Exception as error:
        if before is None:
            for finding in relay.target.findings:
                error.add_note(format_finding(finding))
        raise
    finally:
        report_to(before, scope)
    if before is None:  # nothing else will show the rest
        rest = relay.target.findings
        for finding in rest:
            if finding.severity is Severity.WARNING:
                warn_of(finding)
        if errors := errors_in(rest):
            raise AssertionError(
                "\n\n".join(["unexpected findings:", *map(format_finding, errors)])
            )
