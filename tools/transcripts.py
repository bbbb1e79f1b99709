"""Runs the commands in the manual's `console` blocks, and writes their output into the pages.

    python tools/transcripts.py

A page's commands run in one folder that has a copy of examples/. Before them, `<!-- save: NAME -->`
saves the next block as that file, and `<!-- edit: NAME -->` applies the next block to it as a diff.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in (*ROOT.glob("README*.md"), *sorted(ROOT.glob("docs/*.md")))
    if "```console" in page.read_text("utf-8")
]
BLOCK = re.compile(r"(?ms)^(?:<!-- (save|edit): (\S+) -->\n)?```(\w+)\n(.*?)^```$")
# The command line, with the example backend registered as if it were installed.
NPUCORE = """
import sys
sys.path.append("examples/npucore-v300")
from npucore_v300 import backend
from npucore.cli.main import main
from npucore.plugins import registry
if "v300" in registry().backends:
    main()
with registry().registered(backend):
    main()
"""


def output(line: str, folder: Path) -> str:
    environment = {key: value for key, value in os.environ.items() if "NPUCORE_" not in key}
    done = subprocess.run(
        [sys.executable, "-u", "-c", NPUCORE, *shlex.split(line.removeprefix("$ npucore "))],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    return done.stdout.replace(f"{folder}{os.sep}", "").replace("\\", "/")


def edited(text: str, diff: str) -> str:
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[2:] for line in lines if line[0] != sign) for sign in "+-")
    return text.replace(old, new)


def refreshed(page: Path) -> str:
    """The page, with the output that its commands give now."""

    def visit(block: re.Match[str]) -> str:
        action, name, language, text = block.groups()
        if action:
            file = folder / name
            file.write_text(text if action == "save" else edited(file.read_text(), text))
        if language != "console":
            return block[0]
        commands = re.findall(r"(?m)^\$ .*", text)
        return "".join(["```console\n", *(f"{c}\n{output(c, folder)}" for c in commands), "```"])

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        shutil.copytree(ROOT / "examples", folder / "examples")
        return BLOCK.sub(visit, page.read_text("utf-8"))


if __name__ == "__main__":
    for page in PAGES:
        page.write_bytes(refreshed(page).encode())
