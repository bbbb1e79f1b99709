"""A later run clears what a killed one left, and nothing else."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from slow_kit import slow_after

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks into /dev/shm")

HOLDER = """
import os, sys
from npucore.support.files import atomic_write
from npucore.device import Device
memory = Device().memory
key = memory.share(block := memory.allocate(64, shared=True))
with atomic_write("dumps/tensor"):
    print(key.partition(":")[0], flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    for name in ("temporary", "dumps"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    return tmp_path / "temporary"


@contextmanager
def holder(folder):
    """A run with a scratch folder, a half-written file and a segment."""
    command = [sys.executable, "-m", "npucore", "run", "-c", HOLDER]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, text=True, start_new_session=True, **pipes) as run:
        segment = Path("/dev/shm", run.stdout.readline().strip())
        (scratch,), (draft,) = (folder / "temporary").iterdir(), (folder / "dumps").iterdir()
        assert segment.is_file()
        yield run, [scratch, draft, segment]


def kill(run):
    os.killpg(run.pid, signal.SIGKILL)  # with Python's resource tracker
    run.wait()


def test_a_live_run_keeps_its_files_and_a_killed_one_does_not(npucore, temporary, tmp_path):
    with holder(tmp_path) as (run, files):
        assert npucore("run", "--report=dumps/r.json", "-c", "").returncode == 0
        assert all(path.exists() for path in files)
        kill(run)
    assert files[0].exists()
    assert files[1].exists()
    assert npucore("run", "-c", "").returncode == 0
    assert not any(path.exists() for path in files)
    assert list(temporary.iterdir()) == []


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="gives files to another user")
def test_another_users_leftovers_stay(npucore, temporary, tmp_path):
    with holder(tmp_path) as (run, files):
        for path in files:
            os.chown(path, 12345, -1)
        kill(run)
    try:
        npucore("run", "--report=dumps/r.json", "-c", "")
        assert all(path.exists() for path in files)
    finally:
        files[2].unlink()


def test_lookalikes_stay(npucore, temporary, tmp_path):
    (temporary / "npucore-notes").mkdir()
    (checkout := temporary / f"npucore-{'a1' * 10}").mkdir()
    (checkout / "kernel.py").touch()
    (temporary / f"npucore-{'0' * 20}").symlink_to(tmp_path / "dumps")
    (tmp_path / "dumps" / ".npucore-mine.tmp").touch()
    before = sorted(tmp_path.rglob("*"))
    npucore("run", "--report=dumps/r.json", "-c", "")
    (tmp_path / "dumps" / "r.json").unlink()
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    "ending", slow_after(2, ["pass", "os.kill(os.getpid(), 15)", "os._exit(1)"])
)
@pytest.mark.parametrize("socs", slow_after(1, ["Ascend910B1", "Ascend910B1,Ascend910B2"]))
def test_a_run_that_is_not_killed_leaves_nothing(ending, socs, npucore, temporary):
    npucore("run", f"--soc={socs}", "-c", f"import os; {ending}")
    assert list(temporary.iterdir()) == []
