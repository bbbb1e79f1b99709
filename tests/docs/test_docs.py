"""Keeps the README and docs/ true."""

import pkgutil
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from npucore.cli.main import COMMANDS, main

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
DOCS = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [README, *DOCS]


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    """Each fenced block, with the number of the page's lines above its code."""
    text = read(page)
    for found in re.finditer(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
        yield text.count("\n", 0, found.start(1)), found[1]


def npucore(*arguments, cwd):
    return subprocess.run(
        [sys.executable, "-m", "npucore", *arguments],
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
        check=False,
    )


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if any(blocks(page, language))]


@pytest.fixture(autouse=True)
def _default_soc(monkeypatch):
    monkeypatch.delenv("NPUCORE_SOC", raising=False)


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_blocks_run_clean(page, tmp_path):
    script = ""
    for lines_above, code in blocks(page, "python"):
        # The padding gives the script the page's line numbers.
        script += "\n" * (lines_above - script.count("\n")) + code
    (tmp_path / "page.py").write_text(script, encoding="utf-8")
    done = npucore("run", "page.py", cwd=tmp_path)
    assert done.returncode == 0, done.stdout


def test_the_readme_shows_what_its_example_prints():
    ((_, transcript),) = blocks(README, "console")
    command, _, shown = transcript.partition("\n")
    done = npucore(*shlex.split(command.removeprefix("$ npucore ")), cwd=ROOT)
    assert done.stdout.replace("\\", "/") == shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", read(page), flags=re.DOTALL)
    targets = re.findall(r"\]\(([^):#]+)(?:#[^)]*)?\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    names = [page.relative_to(ROOT).as_posix() for page in DOCS]
    assert [name for name in names if f"({name})" not in read(README)] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_the_manual_has_every_command_and_option(name):
    manual = read(ROOT / "docs" / "command-line.md")
    command = main.get_command(click.Context(main), name)
    options = [each.opts[0] for each in command.params if isinstance(each, click.Option)]
    assert [word for word in [f"npucore {name}", *options] if word not in manual] == []


def our_names():
    """The names in code font in the second column of the vendor-names tables."""
    rows = [line.split("|") for line in read(ROOT / "docs" / "vendor-names.md").splitlines()]
    return [name for row in rows if len(row) > 3 for name in re.findall("`([^`]+)`", row[2])]


@pytest.mark.parametrize("name", our_names())
def test_each_counterpart_of_a_vendor_name_exists(name):
    owner, _, last = f"npucore.{name}".rpartition(".")
    parent = pkgutil.resolve_name(owner)
    # A field of a dataclass or protocol is only an annotation on its class.
    assert hasattr(parent, last) or last in getattr(parent, "__annotations__", ())
