"""Holds the public surface to docs/public-api.txt, whose lines are promises."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROMISED = set((ROOT / "docs" / "public-api.txt").read_text(encoding="utf-8").splitlines())


@pytest.fixture(scope="module")
def surface():
    # A process of its own has none of the backends that other tests register.
    program = "import list_public; print(*list_public.surface(), sep='\\n')"
    printed = subprocess.check_output(
        [sys.executable, "-c", program], cwd=ROOT / "tools", text=True
    )
    return set(printed.splitlines())


def test_nothing_that_was_promised_has_gone_or_changed(surface):
    assert sorted(PROMISED - surface) == []


def test_nothing_became_public_by_accident(surface):
    assert sorted(surface - PROMISED) == [], "hide these, or run tools/list_public.py"


def test_the_manual_and_the_examples_import_only_public_names():
    files = [*ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.py"), ROOT / "README.md"]
    imported = {
        f"{module}.{name}"
        for file in files
        for module, names in re.findall(
            r"^from npucore\.([\w.]+) import (\([^)]*\)|.*)", file.read_text("utf-8"), re.MULTILINE
        )
        for name in re.findall(r"\w+", names)
    }
    assert imported
    assert sorted(imported - {line.partition("(")[0] for line in PROMISED}) == []


def test_the_manual_and_the_examples_use_no_internal_member():
    internal = runpy.run_path(str(ROOT / "tools" / "list_public.py"))["INTERNAL"]
    # asc's classes are left out: their members share names with onnx's, which the examples use.
    owners = [owner for owner in internal if f"asc.{owner}" not in PROMISED]
    members = [(owner, name) for owner in owners for name in internal[owner].split()]
    public = {word for line in PROMISED for word in re.findall(r"\.(\w+)", line)}
    # A name that another class has in public counts only where its own class is written out.
    forms = [rf"\b{owner}\.{name}\b" for owner, name in members]
    forms += [
        rf"(?<!self)(?<!npucore)\.{name}\b|`{name}\(" for _, name in members if name not in public
    ]
    files = [*ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.py"), ROOT / "README.md"]
    used = [
        (file.name, use)
        for file in files
        for use in re.findall("|".join(forms), file.read_text("utf-8"))
    ]
    assert used == []
