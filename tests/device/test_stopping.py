"""Ctrl-C and `--timeout`, each in a process of its own."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

SCRIPT = """\
import itertools, pathlib, threading, time
from concurrent.futures import ThreadPoolExecutor
import asc
import numpy as np

def announce():
    pathlib.Path("spinning").touch()

@asc.jit
def spin(address, overrun):
    words = asc.GlobalTensor()
    words.set_global_buffer(address)
    if overrun:
        words.get_value(1000)
    if asc.get_block_idx() < 3:
        asc.sync_all()
    announce()
    for turn in itertools.count(): pass

def launch(overrun=False):
    spin[5](np.zeros(8, np.int32), overrun)

"""
WHERE = [(16, "AIV_0"), (16, "AIV_1"), (16, "AIV_2"), (18, "AIV_3"), (10, "AIV_4")]
CALLERS = {
    "main": "launch()",
    "catches": "while True:\n    try: launch()\n    except Exception: pass",
    "joined": "thread = threading.Thread(target=launch); thread.start(); thread.join()",
    "left": "threading.Thread(target=launch).start()",
    "daemon": "threading.Thread(target=launch, daemon=True).start(); time.sleep(60)",
    "pool": "with ThreadPoolExecutor(1) as pool: pool.submit(launch).result()",
}
QUICK = ("main", "left", "pool")
slow = pytest.mark.slow
posix = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


@pytest.fixture
def run(tmp_path):
    def start(ending, *options, ctrl_c=False, sigint=signal.SIG_DFL):
        (tmp_path / "main.py").write_text(SCRIPT + ending)
        command = ["-m", "npucore", "run", "--report=r.json", "--trace=t.json", *options, "main.py"]
        with subprocess.Popen(
            [sys.executable, *command],
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            preexec_fn=(lambda: signal.signal(signal.SIGINT, sigint))  # noqa: PLW1509
            if os.name == "posix"
            else None,
        ) as process:
            try:
                if ctrl_c:
                    while process.poll() is None and not (tmp_path / "spinning").exists():
                        time.sleep(0.02)
                    time.sleep(0.2)
                    process.send_signal(signal.SIGINT)
                output, _ = process.communicate(timeout=40)
            finally:
                process.kill()
        return process.returncode, output

    return start


@pytest.fixture
def time_out(run, tmp_path):
    """Runs with the shortest limit that this machine needs to reach the kernel's loop."""

    def start(ending, *options, **signals):
        for seconds in (1, 4, 16):
            status, output = run(ending, f"--timeout={seconds}", *options, **signals)
            if (tmp_path / "spinning").exists():
                break
        assert (status, output.count(f"npucore: timed out after {seconds} s")) == (124, 1), output
        return output

    return start


def findings(folder):
    return json.loads((folder / "r.json").read_text())["findings"]


def assert_told_where(folder, output):
    stop = [each for each in findings(folder) if each["kind"] != "not-portable"][-1]
    assert (stop["kind"], stop["severity"]) == ("interrupted", "warning")
    assert [(place["line"], place["core"]) for place in stop["locations"]] == WHERE
    assert "main.py:16\n 16 | asc.sync_all()\n    | ^ AIV_0..AIV_2: waits for" in output
    assert "itertools.count(): pass\n    | ^ AIV_3: running" in output
    assert "AIV_4: not started" in output
    assert "spin" in {
        event["name"] for event in json.loads((folder / "t.json").read_text())["traceEvents"]
    }


@posix
@pytest.mark.parametrize(
    "caller", [pytest.param(name, marks=() if name in QUICK else slow) for name in CALLERS]
)
def test_ctrl_c(run, tmp_path, caller):
    status, output = run(CALLERS[caller], ctrl_c=True)
    assert status == 130, output
    assert "_on_ctrl_c" not in output
    assert_told_where(tmp_path, output)


@posix
def test_the_findings_so_far_are_kept_and_decide_the_status(run, tmp_path):
    status, _ = run("launch(overrun=True)", ctrl_c=True)
    kinds = [found["kind"] for found in findings(tmp_path) if found["kind"] != "not-portable"]
    assert kinds == ["out-of-bounds", "interrupted"]
    assert status == 3


@pytest.mark.parametrize(
    "caller", [pytest.param(name, marks=() if name == "catches" else slow) for name in CALLERS]
)
def test_timeout(time_out, tmp_path, caller):
    output = time_out(CALLERS[caller], "--check=off")
    assert "did not stop" not in output
    assert_told_where(tmp_path, output)


@slow
@posix
def test_timeout_in_a_background_job(time_out, tmp_path):
    assert_told_where(tmp_path, time_out("launch()", sigint=signal.SIG_IGN))


@slow
def test_a_script_that_swallows_everything_is_ended(time_out, tmp_path):
    ending = "while True:\n    try: launch()\n    except BaseException: time.sleep(60)"
    output = time_out(ending)
    assert "the script did not stop" in output
    assert_told_where(tmp_path, output)


@slow
def test_each_soc_has_the_whole_time(run):
    status, output = run("time.sleep(60)", "--timeout=0.5", "--soc=Ascend910A,Ascend910B1")
    rows = [line.split(maxsplit=2) for line in output.splitlines()[:2]]
    assert rows == [
        [soc, "failed", "timed out after 0.5 s"] for soc in ("Ascend910A", "Ascend910B1")
    ]
    assert status == 124


def test_a_script_that_ends_in_time_keeps_its_status(run):
    assert run("raise SystemExit(7)", "--timeout=600")[0] == 7


@pytest.mark.parametrize("seconds", ["0", "-1", "nan", "inf", "1e7", "5s"])
def test_a_bad_timeout_is_refused(seconds):
    from click.testing import CliRunner

    from npucore.cli.main import main

    done = CliRunner().invoke(main, ["run", f"--timeout={seconds}", "absent.py"])
    assert (done.exit_code, "--timeout" in done.output) == (2, True)


def test_a_timeout_just_too_long_is_not_rounded_to_the_limit(run):
    assert run("", "--timeout=1000001")[1].endswith("at most 1,000,000, not 1,000,001\n")
