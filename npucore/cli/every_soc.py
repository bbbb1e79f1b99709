"""`npucore run --soc all`: the same run on several SoCs, each in a fresh process."""

import os
import signal
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from npucore.cli.dumping import chosen_dump
from npucore.cli.profiling import chosen_profiling
from npucore.cli.recording import FINDINGS_STATUS, output_path
from npucore.cli.soc_process import Outcome, Verdict, run_on
from npucore.contract.errors import UsageError
from npucore.contract.files import is_stream
from npucore.contract.report import Report, printable
from npucore.platform.choices import ALL, Choice, choose_socs
from npucore.testing._verdicts import faults_in

INTERRUPT_STATUS = 128 + signal.SIGINT
COLOURS = {Verdict.PASSED: "green", Verdict.UNSUPPORTED: "yellow"}


@dataclass(frozen=True, kw_only=True)
class Job:
    """A run, less its SoC. `arguments` are those that each SoC's run gets as they are."""

    arguments: Sequence[str]
    script: str | None
    inputs: Sequence[str | None]
    report: str | None
    dump: str | None
    acl_config: str | None
    trace: str | None
    plot: str | None


def run_on_each(entries: Sequence[str], job: Job) -> int:
    """Print a line per SoC, then what the runs printed. Returns the exit status."""
    socs = choose_socs(entries)
    if job.acl_config is not None:
        raise UsageError("--acl-config names one folder for all SoCs; use --dump, or one SoC")
    if job.script and Path(job.script).exists() and is_stream(job.script):
        raise UsageError(f"each SoC reads the script anew, so {job.script} must be a file")
    inputs = [*job.inputs, *entries]
    report = None if job.report is None else output_path("--report", job.report, inputs)
    commands = [[*_own_options(soc, job, inputs, report), *job.arguments] for soc in socs]
    chosen_dump(job.dump, None)

    outcomes: list[Outcome] = []
    width = max(len(soc.name) for soc in socs)
    checkpoint = None if report is None or is_stream(report) else report
    try:
        with TemporaryDirectory(prefix="npucore-") as folder, _terminating_as_interrupt():
            for soc, command in zip(socs, commands, strict=True):
                _save(checkpoint, outcomes)
                outcomes.append(run_on(soc.name, command, Path(folder, str(len(outcomes)))))
                _print_line(outcomes[-1], width)
                if outcomes[-1].verdict is Verdict.INTERRUPTED:
                    break
    except KeyboardInterrupt:
        pass  # between two SoCs; those that are left count as not run
    finally:
        _save(report, outcomes)
    _print_outputs(outcomes)
    counts = Counter(str(outcome.verdict) for outcome in outcomes)
    counts["not run"] = len(socs) - len(outcomes)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items() if count)
    click.echo(f"npucore: {tally.replace(Verdict.ERRORS, 'with errors')}", err=True)
    return _status(outcomes, len(socs), entries)


def _own_options(
    soc: Choice, job: Job, inputs: Sequence[str | None], report: Path | None
) -> list[str]:
    """The options that differ by SoC, refused now if one of them cannot work."""
    label = "".join(char if char.isalnum() or char in "-_" else "_" for char in soc.name)
    trace, plot = _labelled("--trace", job.trace, label), _labelled("--plot", job.plot, label)
    chosen_profiling(trace, plot, False, inputs, report)
    dump = job.dump and str(Path(job.dump, label))
    given = {"--soc": soc.source, "--dump": dump, "--trace": trace, "--plot": plot}
    return [f"{option}={value}" for option, value in given.items() if value is not None]


def _labelled(option: str, file: str | None, label: str) -> str | None:
    if file is None:
        return None
    if is_stream(path := output_path(option, file, ())):
        raise UsageError(f"{option} writes a file for each SoC, so it cannot take {file}")
    return str(path.with_stem(f"{path.stem}.{label}"))


@contextmanager
def _terminating_as_interrupt() -> Iterator[None]:
    """So that a CI job's timeout ends the running child too, and leaves the report."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _save(report: Path | None, outcomes: Sequence[Outcome]) -> None:
    if report is not None:
        socs = dict.fromkeys(soc for outcome in outcomes for soc in outcome.report.socs)
        findings = [finding for outcome in outcomes for finding in outcome.report.findings]
        Report(tuple(socs), tuple(findings)).write(report)


def _print_line(outcome: Outcome, width: int) -> None:
    verdict = click.style(outcome.verdict, fg=COLOURS.get(outcome.verdict, "red"))
    gap = " " * (len(Verdict.UNSUPPORTED) - len(outcome.verdict) + 2)
    cause = gap + printable(outcome.cause) if outcome.cause else ""
    colour = False if os.environ.get("NO_COLOR") else None
    click.echo(f"{printable(outcome.soc):{width}}  {verdict}{cause}", color=colour)


def _print_outputs(outcomes: Sequence[Outcome]) -> None:
    """SoCs whose output differs only in their name share one copy."""
    alike: dict[bytes, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        if outcome.output.strip():
            alike[outcome.output.replace(outcome.soc.encode(), b"\0")].append(outcome)
    for first, *others in alike.values():
        rest = f" (the same on {', '.join(other.soc for other in others)})" if others else ""
        click.echo("\n" + printable(f"--- {first.soc}{rest}"), err=True)
        click.echo(first.output.rstrip(b"\r\n"), err=True)
    if alike:
        click.echo(err=True)


def _status(outcomes: Sequence[Outcome], planned: int, entries: Sequence[str]) -> int:
    verdicts = [outcome.verdict for outcome in outcomes]
    if Verdict.ERRORS in verdicts or any(faults_in(each.report.findings) for each in outcomes):
        return FINDINGS_STATUS
    if Verdict.INTERRUPTED in verdicts or len(outcomes) < planned:
        return INTERRUPT_STATUS
    for outcome in outcomes:
        if outcome.verdict is Verdict.FAILED:
            return max(outcome.status, 1)
    # `all` asks where the script runs, but a SoC that is named is expected to run it.
    named = [entry for entry in entries if entry.casefold() != ALL]
    required = {soc.name for soc in choose_socs(named)} if named else set()
    passed = {outcome.soc for outcome in outcomes if outcome.verdict is Verdict.PASSED}
    return 0 if passed and required <= passed else FINDINGS_STATUS
