"""Keeps the READMEs and docs/ true."""

import pkgutil
import re
import runpy
import subprocess
import sys
from pathlib import Path

import click
import pytest

from npucore.cli.main import COMMANDS, main

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
DOCS = sorted((ROOT / "docs").rglob("*.md"))
CHINESE = ROOT / "README.zh-CN.md"
PAGES = [*sorted(ROOT.glob("*.md")), *DOCS]
TRANSCRIPTS = runpy.run_path(str(ROOT / "tools" / "transcripts.py"))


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


@pytest.mark.parametrize("page", TRANSCRIPTS["PAGES"], ids=lambda page: page.name)
def test_transcripts_show_what_their_commands_print(page):
    assert read(page) == TRANSCRIPTS["refreshed"](page), "run python tools/transcripts.py"


def test_the_first_bug_is_found_and_then_fixed():
    (_, faulty), (_, fixed) = blocks(ROOT / "docs" / "index.md", "console")
    assert "error[race]" in faulty
    assert "correct: True" in fixed
    assert "npucore: 3 passed" in fixed
    assert "error" not in fixed


def links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", read(page), flags=re.DOTALL)
    return re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", prose)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", read(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("readme", [README, CHINESE], ids=lambda page: page.name)
def test_the_readme_lists_every_page(readme):
    assert set(DOCS) - {ROOT / path for path, _ in links(readme)} == set()


def test_both_readmes_give_the_same_commands_and_figures():
    def facts(page):
        text = read(page)
        code = re.findall(r"```.*?```|`[^`\n]+`", text, re.DOTALL)
        without_comments = [re.sub(r" +# .*", "", each) for each in code]
        return sorted(without_comments), sorted(re.findall(r"[0-9]+(?:\.[0-9]+)?", text))

    assert facts(CHINESE) == facts(README)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_manual_has_every_command_and_option(name):
    manual = read(ROOT / "docs" / "command-line.md")
    command = main.get_command(click.Context(main), name)
    options = [each.opts[0] for each in command.params if isinstance(each, click.Option)]
    assert [word for word in [f"npucore {name}", *options] if word not in manual] == []


def our_names():
    """The names in code font in the second column of the table of the vendor's names."""
    table = read(ROOT / "docs" / "public-api.md").partition("| Vendor |")[2]
    rows = [line.split("|") for line in table.splitlines()]
    return [name for row in rows if len(row) > 3 for name in re.findall("`([^`]+)`", row[2])]


@pytest.mark.parametrize("name", our_names())
def test_each_counterpart_of_a_vendor_name_exists(name):
    owner, _, last = f"npucore.{name}".rpartition(".")
    parent = pkgutil.resolve_name(owner)
    # A field of a dataclass or protocol is only an annotation on its class.
    assert hasattr(parent, last) or last in getattr(parent, "__annotations__", ())
