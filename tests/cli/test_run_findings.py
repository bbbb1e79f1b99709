import json
import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
RACY = EXAMPLES / "racy_softmax.py"


def line_of(text):
    return next(n for n, line in enumerate(RACY.read_text().splitlines(), 1) if text in line)


def test_a_race_ends_the_run_with_its_lines_and_no_traceback(npucore, tmp_path):
    done = npucore("run", "--report", "out.json", RACY)
    assert (done.returncode, done.stdout) == (3, "")
    assert done.stderr.startswith("error[race]: ")
    assert "Traceback" not in done.stderr
    assert "\x1b" not in done.stderr
    report = json.loads((tmp_path / "out.json").read_text())
    (finding,) = report["findings"]
    assert report["socs"] == ["Ascend910B1"]
    assert {(place["line"], place["pipe"]) for place in finding["locations"]} == {
        (line_of("asc.muls("), "V"),
        (line_of("asc.data_copy(y_gm"), "MTE3"),
    }


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["--check", "WARN", RACY], 3), (["--check", "off", RACY], 0), ([RACY, "--fixed"], 0)],
)
def test_runs_that_reach_the_end(arguments, status, npucore):
    done = npucore("run", *arguments)
    assert (done.returncode, done.stdout) == (status, "8 rows match NumPy\n")
    assert bool(done.stderr) == bool(status)


def test_a_script_cannot_hide_a_finding(npucore, write, tmp_path):
    shutil.copy(RACY, tmp_path)
    write(
        "quiet.py",
        """
        import os, sys, racy_softmax
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        try:
            racy_softmax.main()
        except Exception:
            sys.exit(0)
        """,
    )
    done = npucore("run", "quiet.py")
    assert done.returncode == 3
    assert "error[race]" in done.stderr


def test_a_thread_that_outlives_the_script_is_checked(npucore, write, tmp_path):
    shutil.copy(RACY, tmp_path)
    write(
        "late.py",
        """
        import concurrent.futures, threading, racy_softmax
        idle_pool = concurrent.futures.ThreadPoolExecutor()
        idle_pool.submit(int)
        def late():
            threading.main_thread().join()
            racy_softmax.main()
        threading.Thread(target=late).start()
        """,
    )
    assert npucore("run", "--check", "warn", "late.py").returncode == 3


@pytest.mark.parametrize(
    ("options", "soc"), [([], "Ascend910B3"), (["--soc", "ascend910b4"], "Ascend910B4")]
)
def test_the_option_outranks_the_environment(options, soc, npucore, tmp_path):
    arguments = [*options, "--report", "out.json", EXAMPLES / "add.py"]
    done = npucore("run", *arguments, env={"NPUCORE_SOC": "Ascend910B3"})
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads((tmp_path / "out.json").read_text())["socs"] == [soc]


def test_a_wrong_launch_gets_one_line_with_the_users_place(npucore, write):
    write(
        "script.py",
        """
        import asc
        @asc.jit
        def kernel():
            pass
        kernel[0]()
        """,
    )
    done = npucore("run", "script.py")
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert line.startswith("npucore: script.py:5: ")


def test_an_exception_in_a_kernel_shows_only_the_users_frames(npucore, write):
    script = write(
        "script.py",
        """
        import asc
        @asc.jit
        def kernel():
            undefined_name()
        kernel[1]()
        """,
    )
    done = npucore("run", "script.py")
    frames = [line.strip() for line in done.stderr.splitlines() if line.startswith("  File")]
    assert done.returncode == 1
    assert frames == [
        f'File "{script}", line 5, in <module>',
        f'File "{script}", line 4, in kernel',
    ]
    assert "on core " in done.stderr
