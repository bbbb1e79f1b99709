"""Keeps the hook reference and the tutorial true."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from npucore.hookspecs import FAMILIES

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "npucore-v300"
GENERATOR = runpy.run_path(str(ROOT / "tools" / "list_hooks.py"))
TUTORIAL = (ROOT / "docs" / "backend-tutorial.md").read_text("utf-8")
BLOCKS = re.findall(r"^<!-- (\S+) -->\n```\w+\n(.*?)^```$", TUTORIAL, re.MULTILINE | re.DOTALL)
QUOTES = [(name, text) for name, text in BLOCKS if "." in name]
# The command line, with the example registered as if it were installed.
NPUCORE = """
from npucore_v300 import backend
from npucore.cli.main import main
from npucore.plugins import registry
if "v300" in registry().backends:
    main()
with registry().registered(backend):
    main()
"""


def test_the_hook_reference_is_up_to_date():
    written = GENERATOR["PAGE"].read_text("utf-8")
    assert written == GENERATOR["page"](), "run python tools/list_hooks.py"
    hooks = [name for family in FAMILIES for name in vars(family) if name.startswith("npucore_")]
    assert re.findall(r"^### (npucore_\w+)$", written, re.MULTILINE) == hooks


@pytest.mark.parametrize(("name", "text"), QUOTES, ids=[name for name, _ in QUOTES])
def test_the_tutorial_quotes_the_example(name, text):
    assert text in (EXAMPLE / name).read_text("utf-8")


def test_the_tutorial_shows_the_race_as_it_is_printed():
    command, _, shown = dict(BLOCKS)["transcript"].partition("\n")
    done = subprocess.run(
        [sys.executable, "-c", NPUCORE, *shlex.split(command)[2:]],
        cwd=EXAMPLE,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stderr) == (3, shown)
