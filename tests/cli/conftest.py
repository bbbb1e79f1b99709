import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def npucore(tmp_path):
    """Runs the command in a process of its own, from an empty folder."""

    def run(*arguments, env=(), **keywords):
        inherited = {name: value for name, value in os.environ.items() if name != "NPUCORE_SOC"}
        return subprocess.run(
            [sys.executable, "-m", "npucore", *map(str, arguments)],
            cwd=tmp_path,
            env=inherited | dict(env),
            text=True,
            timeout=120,
            check=False,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | keywords,
        )

    return run


@pytest.fixture
def write(tmp_path):
    """Saves indented text as a file in that folder."""

    def save(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return save
