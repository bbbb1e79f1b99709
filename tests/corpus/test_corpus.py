"""Faulty kernels, each with all that `npucore run` prints for it.

    KIND/FAULT.py            a script, as a user would write it
    KIND/FAULT.py.expected   its output and its exit status

The same fault in another language goes beside them, as FAULT.cpp and FAULT.cpp.expected.

Each line that a finding names ends in a marker, such as `# error: race`. Write the markers before
you run the script. They hold the verdict, and the expected file holds the wording. To rewrite the
expected files, run this command, and then read the diff:

    UPDATE_CORPUS=1 pytest tests/corpus
"""

import os
import re
import subprocess
import sys
from functools import cache

import pytest
from script_kit import CORPUS, run_script

from npucore.device import Kind

MARKER = re.compile(r"(?:#|//) (error|warning): ([a-z-]+)")
each_script = pytest.mark.parametrize("path", CORPUS.values(), ids=CORPUS)
outcome_of = cache(run_script)


def markers(path):
    lines = enumerate(path.read_text(encoding="utf-8").splitlines(), 1)
    return {(number, *marker) for number, line in lines for marker in MARKER.findall(line)}


def expected_file(path):
    return path.with_name(f"{path.name}.expected")


def transcript(output, status):
    return f"{output}exit status {status}\n"


@each_script
def test_the_findings_name_the_marked_lines(path):
    outcome, marked = outcome_of(path), markers(path)
    assert marked == {
        (place.line, str(finding.severity), str(finding.kind))
        for finding in outcome.findings
        for place in finding.locations
    }
    assert path.parent.name in {kind for _, _, kind in marked}
    assert outcome.status == (3 if any(severity == "error" for _, severity, _ in marked) else 0)


@each_script
def test_the_output_is_as_expected(path):
    outcome = outcome_of(path)
    printed = transcript(outcome.output, outcome.status)
    if os.environ.get("UPDATE_CORPUS"):
        expected_file(path).write_text(printed, encoding="utf-8")
    assert printed == expected_file(path).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name != "trap/failed_size_check"))
        for name in CORPUS
    ],
)
def test_the_command_prints_the_same(name):
    path = CORPUS[name]
    done = subprocess.run(
        [sys.executable, "-m", "npucore", "run", path.name],
        cwd=path.parent,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        check=False,
    )
    outcome = outcome_of(path)
    assert (done.stdout, done.returncode) == (outcome.output, outcome.status)


def test_every_kind_has_a_script():
    assert {path.parent.name for path in CORPUS.values()} == {*Kind, "trap"}


def test_every_expected_file_has_its_script():
    folders = {path.parent for path in CORPUS.values()}
    stored = {file for folder in folders for file in folder.glob("*.expected")}
    assert stored == set(map(expected_file, CORPUS.values()))
