"""Running a user's script in this process, as `npucore run` would."""

import io
import runpy
import sys
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from npucore.asc.alias import install_alias
from npucore.cli.recording import record
from npucore.contract.options import Options
from npucore.errors import KernelError

ROOT = Path(__file__).parents[2]
CORPUS = {
    f"{path.parent.name}/{path.stem}": path for path in sorted(ROOT.glob("tests/corpus/*/*.py"))
}


@dataclass(frozen=True)
class Outcome:
    # Standard output and standard error, as they appear on one terminal.
    output: str
    status: int
    findings: list


def run_script(path):
    """Run a script from its own folder, so that findings show its bare name."""
    output = io.StringIO()
    with ExitStack() as stack:
        stack.callback(install_alias())
        stack.enter_context(chdir(path.parent))
        stack.enter_context(patch.object(sys, "argv", [path.name]))
        stack.enter_context(redirect_stdout(output))
        stack.enter_context(redirect_stderr(output))
        recording = stack.enter_context(record(None, Options(), {}))
        try:
            runpy.run_path(str(path), run_name="__main__")
        except KernelError:
            recording.failed = True
    return Outcome(output.getvalue(), recording.status(), list(recording.journal.findings))
