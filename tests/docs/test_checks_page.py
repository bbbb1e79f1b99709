"""Runs each example of docs/checks.md, failing and fixed."""

import re
import runpy
from pathlib import Path

import pytest
from kernel_kit import findings_of, kinds

from npucore.device import Kind

PAGE = (Path(__file__).parents[2] / "docs" / "checks.md").read_text(encoding="utf-8")
SCRIPT = re.search(r"```py\n(.*?)```", PAGE, re.DOTALL)[1]
EXAMPLES = dict(
    re.findall(r"^## `([a-z-]+)`\n.*?```diff\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE)
)


def run(kind, sign, folder):
    kept = [line[2:] for line in EXAMPLES[kind].splitlines() if line[0] in (" ", sign)]
    text = SCRIPT.replace("import asc", "import npucore.asc as asc")
    path = folder / "example.py"
    path.write_text(text.replace("...", "\n    ".join(kept)), encoding="utf-8")
    return findings_of(lambda: runpy.run_path(str(path)))


def test_every_kind_has_an_example():
    assert set(EXAMPLES) == set(Kind)


@pytest.mark.parametrize("kind", EXAMPLES)
def test_the_failing_kernel_gives_its_kind_alone(kind, tmp_path):
    assert set(kinds(run(kind, "-", tmp_path))) == {kind}


@pytest.mark.parametrize("kind", EXAMPLES)
def test_the_fixed_kernel_gives_nothing(kind, tmp_path):
    assert run(kind, "+", tmp_path) == []
