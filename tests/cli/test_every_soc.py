"""`npucore run` on several SoCs."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from npucore.cli import every_soc
from npucore.cli.soc_process import Outcome, Verdict
from npucore.contract.options import Options
from npucore.diagnostics.report import Report
from npucore.platform import installed_socs

OLD, MID, NEW = "Ascend910A", "Ascend310P3", "Ascend910B1"


@pytest.fixture
def script(tmp_path, write):
    shutil.copy(Path(__file__).parents[1] / "testing" / "sample_kernels.py", tmp_path)
    header = (
        "import os, sys, time\nfrom sample_kernels import *\n"
        "SOC = asc.lib.runtime.current_platform()\n"
    )
    return lambda *lines: write("main.py", header + "\n".join(lines)).name


def rows(text):
    return [line.split(maxsplit=2) for line in text.splitlines()]


def test_a_line_per_soc_and_one_report(npucore, script, tmp_path):
    name = script(
        "print('hello from', SOC, sys.argv[1:])",
        "broadcast()",
        "if SOC == 'Ascend310P3': overflow()",
        "if SOC == 'Ascend910B1': overrun()",
        "if SOC == 'Ascend910B2': raise ValueError('\\nwrong sum\\ndetails')",
    )
    socs = [OLD, MID, NEW, "Ascend910B2"]
    done = npucore("run", "--soc", ", ".join(socs).lower(), "--report=r.json", name, "--", "-m")
    assert rows(done.stdout) == [
        [OLD, "unsupported", "lacks brcb"],
        [MID, "passed", "warnings: overflow at sample_kernels.py:29"],
        [NEW, "errors", "out-of-bounds at sample_kernels.py:12"],
        ["Ascend910B2", "failed", "ValueError: wrong sum"],
    ]
    assert done.returncode == 3
    assert f"hello from {MID} ['--', '-m']" in done.stderr
    assert "error[out-of-bounds]" in done.stderr
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["socs"] == socs
    found = [(finding["soc"], finding["kind"]) for finding in report["findings"]]
    assert found == [(OLD, "unsupported"), (MID, "overflow"), (NEW, "out-of-bounds")]


def test_each_soc_gets_the_options_and_its_own_files(npucore, script, tmp_path):
    script("overrun()", "print('done on', SOC)")
    options = ["--ignore=out-of-bounds", "--dump=dumps", "--trace=t.json", "-m", "main"]
    done = npucore("run", f"--soc={OLD},{NEW}", *options)
    assert (done.returncode, rows(done.stdout)) == (0, [[OLD, "passed"], [NEW, "passed"]])
    for soc in (OLD, NEW):
        assert any(path.is_file() for path in (tmp_path / "dumps" / soc).rglob("*"))
        assert json.loads((tmp_path / f"t.{soc}.json").read_text())["traceEvents"]


@pytest.mark.slow
def test_each_soc_gets_its_own_picture(npucore, script, tmp_path):
    done = npucore("run", f"--soc={OLD},{NEW}", "--plot=t.png", script("clean()"))
    assert done.returncode == 0, done.stderr
    pictures = {path.name: path.read_bytes() for path in tmp_path.glob("*.png")}
    assert pictures.keys() == {f"t.{OLD}.png", f"t.{NEW}.png"}
    assert all(picture.startswith(b"\x89PNG") for picture in pictures.values())
    assert len(set(pictures.values())) == 2


def test_a_long_cause_keeps_its_start_even_within_a_word(npucore, script):
    done = npucore("run", f"--soc={OLD},{NEW}", script("raise ValueError('x' * 500)"))
    assert rows(done.stdout)[0] == [OLD, "failed", "ValueError: ".ljust(196, "x") + " ..."]


def test_a_sudden_end_spoils_no_other_soc(npucore, script):
    name = script("print('on', SOC)", "if SOC == 'Ascend910A': os._exit(7)")
    done = npucore("run", f"--soc={OLD},{NEW}", name)
    assert rows(done.stdout) == [
        [OLD, "failed", "exit status 7"],
        [NEW, "passed", "no launch was recorded"],
    ]
    assert done.returncode == 7
    assert f"--- {OLD} (the same on {NEW})\non {OLD}\n" in done.stderr


@pytest.mark.parametrize(
    ("entries", "lacking", "status"),
    [(["all"], [OLD], 0), (["all", OLD], [OLD], 3), ([OLD, NEW], [OLD], 3), (["ALL"], None, 3)],
)
def test_when_an_unsupported_soc_fails_the_run(monkeypatch, capsys, entries, lacking, status):
    def run_on(soc, arguments):
        verdict = Verdict.UNSUPPORTED if lacking is None or soc in lacking else Verdict.PASSED
        return Outcome(soc, verdict, "", 0, Report(), b"")

    monkeypatch.setattr(every_soc, "run_on", run_on)
    unused = dict.fromkeys(["script", "report", "dump", "acl_config", "trace", "plot"])
    job = every_soc.Job(arguments=[], inputs=[], **unused)
    assert every_soc.run_on_each(entries, job, Options()) == status
    expected = entries if entries == [OLD, NEW] else [soc.name for soc in installed_socs()]
    assert [row[0] for row in rows(capsys.readouterr().out)] == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([f"--soc={NEW},Ascend910X"], "unknown SoC 'Ascend910X'"),
        (["--soc=all", "--backend=v220"], "not both"),
        (["--soc=all", "--acl-config=acl.json"], "--acl-config names one folder"),
        (["--soc=all", "--report=main.py"], "would overwrite the input"),
        (["--soc=all", f"--trace={os.devnull}"], "a file for each SoC"),
    ],
)
def test_refusals_come_before_any_run(npucore, script, options, message):
    done = npucore("run", *options, script("clean()"))
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("ctrl_c", [True, False], ids=["Ctrl-C", "SIGTERM"])
def test_an_interrupt_ends_the_child_and_keeps_the_report(script, tmp_path, ctrl_c):
    name = script(
        "overflow()", "print(os.getpid(), file=open('pid', 'w'), flush=True)", "time.sleep(60)"
    )
    process = subprocess.Popen(
        [sys.executable, "-m", "npucore", "run", f"--soc={OLD},{NEW}", "--report=r.json", name],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    pid = tmp_path / "pid"
    while process.poll() is None and not (pid.exists() and pid.read_text()):
        time.sleep(0.05)
    if ctrl_c:
        os.killpg(process.pid, signal.SIGINT)
    else:
        process.terminate()
    out, err = process.communicate(timeout=30)
    assert (process.returncode, rows(out)) == (130, [[OLD, "interrupted"]])
    assert err.endswith("npucore: 1 interrupted, 1 not run\n")
    assert len(json.loads((tmp_path / "r.json").read_text())["findings"]) == 1
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid.read_text()), 0)
