import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest


@pytest.fixture
def npucore(tmp_path):
    """Runs the command in a process of its own, from an empty folder."""

    def run(*arguments, env=(), **keywords):
        unwanted = ("NPUCORE_SOC", "PYTHONUNBUFFERED")
        inherited = {name: value for name, value in os.environ.items() if name not in unwanted}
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


@pytest.fixture
def script(tmp_path, write):
    """Saves main.py, with the sample kernels at hand."""
    shutil.copy(Path(__file__).parents[1] / "testing" / "sample_kernels.py", tmp_path)
    header = """
        import atexit, contextlib, multiprocessing, os, signal, subprocess, sys, threading, time
        from sample_kernels import *
        def hidden():
            with contextlib.suppress(Exception):
                overrun()
    """
    return lambda text: write("main.py", textwrap.dedent(header) + textwrap.dedent(text)).name


@pytest.fixture
def report(tmp_path):
    """Reads r.json as whether the run finished, and each finding's kind and count."""

    def read():
        data = json.loads((tmp_path / "r.json").read_text())
        return data["finished"], [(each["kind"], each["count"]) for each in data["findings"]]

    return read
