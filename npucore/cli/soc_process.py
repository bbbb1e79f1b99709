"""One SoC's `npucore run` in a process of its own, and what came of it."""

import json
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import click

from npucore.cli.tracebacks import one_line_cause
from npucore.contract.findings import Finding, KernelError
from npucore.diagnostics.report import Report, short_path
from npucore.diagnostics.verdicts import faults_in, what_is_lacking
from npucore.support.errors import NpuError, UsageError
from npucore.support.files import atomic_write
from npucore.support.leftovers import scratch_folder

# How long an interrupted child has to write its report and go.
GRACE_SECONDS = 2
LONGEST_CAUSE = 200

# Unlike `-m npucore`, this does not let a file in the working directory stand in for a library.
_LAUNCHER = """
import sys
folder = sys.argv.pop(1)
if not sys.flags.safe_path:
    sys.path[0] = folder
from npucore.cli.main import main
from npucore.cli.soc_process import Notes
main(prog_name="npucore", obj=Notes(folder))
"""


class Verdict(StrEnum):
    PASSED = "passed"
    ERRORS = "errors"
    UNSUPPORTED = "unsupported"
    FAILED = "failed"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class Outcome:
    soc: str
    verdict: Verdict
    cause: str
    status: int
    report: Report
    output: bytes


class Notes:
    """The files in which a child tells its parent how it went."""

    def __init__(self, folder: str | Path) -> None:
        self.report = Path(folder, "report.json")
        self.ending = Path(folder, "ending.json")
        self.output = Path(folder, "output")


def tell_parent(error: BaseException, known: Sequence[Finding] = ()) -> None:
    """If this process is such a child, pass on the exception that ended its script."""
    if (notes := click.get_current_context().find_object(Notes)) is None:
        return
    findings = error.findings if isinstance(error, KernelError) else ()
    lacking = what_is_lacking([*findings, *known], error)
    if isinstance(error, KeyboardInterrupt):
        verdict, cause = Verdict.INTERRUPTED, ""
    elif faults := faults_in(findings):
        verdict, cause = Verdict.ERRORS, _kinds(faults)
    elif lacking:
        verdict, cause = Verdict.UNSUPPORTED, lacking
    elif isinstance(error, NpuError):
        verdict, cause = Verdict.FAILED, one_line_cause(error)
    else:
        headline = str(error).strip().partition("\n")[0]
        verdict, cause = Verdict.FAILED, ": ".join(filter(None, [type(error).__name__, headline]))
    with suppress(UsageError), atomic_write(notes.ending) as file:
        file.write(json.dumps([verdict, cause]).encode())


def run_on(soc: str, arguments: Sequence[str]) -> Outcome:
    """`npucore run ARGUMENTS`."""
    with scratch_folder() as folder:
        notes = Notes(folder)
        flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
        python = [sys.executable, *flags, "-u", "-c", _LAUNCHER, str(folder)]
        command = [*python, "run", f"--report={notes.report}", *arguments]
        with notes.output.open("wb") as log:
            child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        interrupted = _wait(child)
        report = Report.from_json(notes.report.read_bytes()) if notes.report.exists() else Report()
        status = None if interrupted else child.returncode
        verdict, cause = _judge(soc, status, report, notes)
        output = notes.output.read_bytes()
    cause = " ".join(cause.removeprefix(f"{soc} ").split())
    if len(cause) > LONGEST_CAUSE:
        cause = f"{cause[: LONGEST_CAUSE - 4]} ..."
    return Outcome(soc, verdict, cause, child.returncode, report, output)


def _wait(child: "subprocess.Popen[bytes]") -> bool:
    """Returns whether the wait was interrupted. The child has ended either way."""
    try:
        child.wait()
    except KeyboardInterrupt:
        # A terminal's Ctrl-C has reached the child too, but a signal sent to this process has not.
        for stop in (child.terminate, child.kill):
            with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
                child.wait(GRACE_SECONDS)
            stop()
        child.wait()
        return True
    return False


def _judge(soc: str, status: int | None, report: Report, notes: Notes) -> tuple[Verdict, str]:
    """`status` is None if the wait for the child was interrupted."""
    told, cause = json.loads(notes.ending.read_bytes()) if notes.ending.exists() else (None, "")
    if status is None or told == Verdict.INTERRUPTED:
        return Verdict.INTERRUPTED, _kinds(faults_in(report.findings))
    if faults := faults_in(report.findings):
        return Verdict.ERRORS, _kinds(faults)
    if told != Verdict.FAILED and (lacking := what_is_lacking(report.findings)):
        return Verdict.UNSUPPORTED, lacking.partition(";")[0]
    if told:
        return Verdict(told), cause.partition(";")[0] if told == Verdict.UNSUPPORTED else cause
    if status:
        return Verdict.FAILED, f"exit status {status}" if status > 0 else f"signal {-status}"
    remarks = [f"warnings: {_kinds(report.findings)}"] if report.findings else []
    if soc not in report.socs:
        elsewhere = f"the script chose {', '.join(report.socs)}"
        remarks.append(elsewhere if report.socs else "no launch was recorded")
    return Verdict.PASSED, "; ".join(remarks)


def _kinds(findings: Sequence[Finding]) -> str:
    """Each kind once, with the first line at which it was found."""
    places: dict[str, str] = {}
    for finding in findings:
        where = [f" at {short_path(place.file)}:{place.line}" for place in finding.locations]
        places.setdefault(finding.kind, "".join(where[:1]))
    return ", ".join(kind + place for kind, place in places.items())
