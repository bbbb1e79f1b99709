"""Keeps the hook reference, the features and the tutorial true."""

import re
import runpy
from pathlib import Path

import pytest

from npucore.hookspecs import FAMILIES

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "npucore-v300"
GENERATOR = runpy.run_path(str(ROOT / "tools" / "list_hooks.py"))
TUTORIAL = (ROOT / "docs" / "extending.md").read_text("utf-8")
QUOTES = re.findall(r"^<!-- (\S+) -->\n```\w+\n(.*?)^```$", TUTORIAL, re.MULTILINE | re.DOTALL)


def test_the_hook_reference_is_up_to_date():
    written = GENERATOR["PAGE"].read_text("utf-8")
    assert written == GENERATOR["page"](), "run python tools/list_hooks.py"
    hooks = [name for family in FAMILIES for name in vars(family) if name.startswith("npucore_")]
    assert re.findall(r"^### (npucore_\w+)$", written, re.MULTILINE) == hooks


def test_the_features_are_up_to_date():
    tool = runpy.run_path(str(ROOT / "tools" / "list_features.py"))
    assert tool["PAGE"].read_text("utf-8") == tool["page"](), "run python tools/list_features.py"


@pytest.mark.parametrize(("name", "text"), QUOTES, ids=[name for name, _ in QUOTES])
def test_the_tutorial_quotes_the_example(name, text):
    assert text in (EXAMPLE / name).read_text("utf-8")
