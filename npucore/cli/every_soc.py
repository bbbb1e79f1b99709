"""`npucore run --soc all`: the same run on several SoCs, each in a fresh process."""

import os
import signal
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import click

from npucore.cli.console import escape_unencodable, say
from npucore.cli.options import REPORT_OPTION, chosen_dump, chosen_outputs, profile_outputs
from npucore.cli.signals import unclaimed_signals
from npucore.cli.soc_process import Outcome, Verdict, run_on
from npucore.cli.status import FINDINGS_STATUS, INTERRUPT_STATUS, fail_if
from npucore.contract.options import Options
from npucore.device.scopes import current_scope
from npucore.diagnostics.outputs import Output, require_distinct
from npucore.diagnostics.report import printable
from npucore.diagnostics.verdicts import faults_in
from npucore.platform.choices import ALL, Choice, choose_socs
from npucore.runs.run import Run
from npucore.support.errors import UsageError
from npucore.support.files import is_stream, require_writable
from npucore.support.leftovers import clear_leftovers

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


def run_on_each(entries: Sequence[str], job: Job, options: Options) -> int:
    """Print a line per SoC, then what the runs printed. Returns the exit status."""
    socs = choose_socs(entries)
    if job.acl_config is not None:
        raise UsageError("--acl-config names one folder for all SoCs; use --dump, or one SoC")
    if job.script == "-" or (job.script and Path(job.script).exists() and is_stream(job.script)):
        raise UsageError(f"each SoC reads the script anew, so {job.script} must be a file")
    inputs = [*job.inputs, *entries]
    outputs = chosen_outputs(job.report, {}, inputs, job.dump)
    files = [
        profile_outputs(_own("--trace", job.trace, soc), _own("--plot", job.plot, soc), inputs)
        for soc in socs
    ]
    require_distinct([item for each in (outputs, *files) for item in each.items()])
    chosen_dump(job.dump, None)
    escape_unencodable()

    outer = current_scope().run_journal
    with closing(Run.host(options, outputs, outer, REPORT_OPTION, prints=False)) as run:
        outcomes: list[Outcome] = []
        fail_if(lambda: _has_errors(run, outcomes))
        try:
            with suppress(KeyboardInterrupt), _fatal_signals_as_interrupt():
                run.journal.checkpoint()
                for soc, own in zip(socs, files, strict=True):
                    outcomes.append(_run_one(run, soc, own, job))
                    _print_line(outcomes[-1], max(len(each.name) for each in socs))
                    if outcomes[-1].verdict is Verdict.INTERRUPTED:
                        break
        finally:
            run.journal.close()
            clear_leftovers()  # of a run that had to be killed
            with suppress(OSError):  # a lost stream must not cost the report
                _print_outputs(outcomes)
            counts = Counter(str(outcome.verdict) for outcome in outcomes)
            counts["not run"] = len(socs) - len(outcomes)
            tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items() if count)
            say(tally.replace(Verdict.ERRORS, "with errors"))
            if report := run.outputs.get(REPORT_OPTION):
                finished = not counts["not run"] and all(it.report.finished for it in outcomes)
                run.journal.as_report(finished=finished).write(report)
    return FINDINGS_STATUS if _has_errors(run, outcomes) else _status(outcomes, len(socs), entries)


def _run_one(run: Run, soc: Choice, files: Mapping[str, Output], job: Job) -> Outcome:
    given = {"--soc": soc.source, "--dump": job.dump and Path(job.dump, _label(soc)), **files}
    own = [f"{option}={value}" for option, value in given.items() if value is not None]
    outcome = run_on(soc.name, [*own, *job.arguments])
    run.journal.gather()
    # A killed run has not passed on what its children found.
    for found in outcome.report.findings:
        if not run.journal.knows(found):
            run.journal.record(found.soc, [found])
    return outcome


def _has_errors(run: Run, outcomes: Sequence[Outcome]) -> bool:
    in_a_run = any(outcome.verdict is Verdict.ERRORS for outcome in outcomes)
    return in_a_run or run.journal.has_lost_errors or bool(faults_in(run.journal.findings))


def _label(soc: Choice) -> str:
    return "".join(char if char.isalnum() or char in "-_" else "_" for char in soc.name)


def _own(option: str, file: str | None, soc: Choice) -> str | None:
    """The file's name for one SoC."""
    if not file:
        return file
    require_writable(file)
    if is_stream(path := Path(file)):
        raise UsageError(f"{option} writes a file for each SoC, so it cannot take {file}")
    return str(path.with_stem(f"{path.stem}.{_label(soc)}"))


@contextmanager
def _fatal_signals_as_interrupt() -> Iterator[None]:
    """So that a CI job's timeout ends the running child too, and leaves the report."""
    with ExitStack() as undo:
        for number in unclaimed_signals():
            undo.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        yield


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
