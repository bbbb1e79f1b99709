"""However a run ends: status 3 after an error, and a report that says if it finished."""

import json
import os
import subprocess
import sys
import time

import pytest
from slow_kit import slow_after

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and devices")

FOUND = [("out-of-bounds", 1)]
SOCS = slow_after(1, ["Ascend910B1", "Ascend910B1,Ascend910B2"])
# Each with the status of a clean run, and whether that run finished.
ENDINGS = {
    "sys.exit(7)": (7, True),
    "os._exit(0)": (0, False),
    "os.kill(os.getpid(), signal.SIGTERM); time.sleep(60)": (-15, False),
    "os.execlp('sh', 'sh', '-c', 'exit 6')": (6, False),
    "raise ValueError": (1, False),
    "pass": (0, True),
    "atexit.register(os._exit, 4)": (4, False),
    "threading.Thread(target=os._exit, args=[4]).start(); time.sleep(60)": (4, False),
    "os.kill(os.getpid(), signal.SIGHUP); time.sleep(60)": (-1, False),
    "signal.raise_signal(signal.SIGINT)": (130, False),
    "sys.excepthook = None; raise ValueError": (1, False),
    "sys.stdout.close(); sys.stderr.close(); sys.exit('why')": (1, True),
}


@pytest.mark.parametrize("ending", slow_after(5, ENDINGS))
def test_a_clean_run_keeps_its_status(ending, npucore, script, report):
    done = npucore("run", "--report=r.json", script(f"clean()\n{ending}"))
    status, finished = ENDINGS[ending]
    assert (done.returncode, report()) == (status, (finished, [])), done.stderr


@pytest.mark.parametrize("ending", slow_after(5, [*ENDINGS, "os.abort()"]))
def test_an_error_outranks_it(ending, npucore, script, report):
    done = npucore("run", "--report=r.json", script(f"hidden()\n{ending}"))
    assert (done.returncode, report()[1]) == (3, FOUND), done.stderr
    assert done.stderr.count("npucore: 1 error") == 1


@pytest.mark.slow
def test_an_error_outranks_a_timeout_in_an_exit_handler(npucore, script, report):
    name = script("hidden(); atexit.register(time.sleep, 60)")
    done = npucore("run", "--report=r.json", "--timeout=5", name)
    assert (done.returncode, report()) == (3, (False, FOUND))


@pytest.mark.parametrize("socs", SOCS)
@pytest.mark.parametrize(("work", "status"), [("hidden()", 3), ("clean()", 2)])
def test_a_lost_report(socs, work, status, npucore, script, tmp_path):
    (tmp_path / "out").mkdir()
    name = script(f"import shutil; shutil.rmtree('out', ignore_errors=True); {work}")
    done = npucore("run", "--report=out/r.json", f"--soc={socs}", name)
    assert done.returncode == status
    assert "cannot write" in done.stderr


@pytest.mark.parametrize("socs", SOCS)
@pytest.mark.parametrize("stream", slow_after(1, ["stderr", "stdout"]))
def test_a_closed_pipe(socs, stream, npucore, script, report):
    reader, writer = os.pipe()
    os.close(reader)
    name = script("hidden(); print('result')")
    done = npucore("run", "--report=r.json", f"--soc={socs}", name, **{stream: writer})
    os.close(writer)
    assert (done.returncode, report()[1][:1]) == (3, FOUND)


@pytest.mark.parametrize(
    ("ending", "finished"), slow_after(1, [("raise ValueError", False), ("pass", True)])
)
def test_several_socs_have_finished_if_each_has(ending, finished, npucore, script, report):
    name = script(f"if asc.lib.runtime.current_platform() == 'Ascend910B1': {ending}")
    npucore("run", "--report=r.json", "--soc=Ascend910B1,Ascend910B2", name)
    assert report() == (finished, [])


def test_a_scripts_own_handler_decides(npucore, script, report):
    name = script("""
        def handle(*arguments):
            if callable(before):
                before(*arguments)
        before = signal.signal(signal.SIGTERM, handle)
        signal.raise_signal(signal.SIGTERM)
    """)
    assert (npucore("run", "--report=r.json", name).returncode, report()) == (0, (True, []))


@pytest.mark.parametrize(
    "start", slow_after(1, ["launch()", "threading.Thread(target=launch).start()"])
)
@pytest.mark.parametrize(("count", "status"), slow_after(1, [(5, 3), (4, -15)]))
def test_sigterm_keeps_what_a_hanging_launch_has_found(start, count, status, script, tmp_path):
    name = script(f"""
        def hang():
            open("hanging", "w").close()
            while True: time.sleep(0.01)
        @asc.jit
        def kernel(out):
            count_up(out, {count})
            hang()
        def launch():
            with contextlib.suppress(BaseException):
                kernel[1](np.zeros(4, np.int32))
            time.sleep(60)
        {start}
    """)
    command = [sys.executable, "-m", "npucore", "run", "--report=r.json", name]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "hanging").exists():
            time.sleep(0.02)
        process.terminate()
        process.terminate()
        assert process.wait(30) == status
    saved = json.loads((tmp_path / "r.json").read_text())
    kinds = {finding["kind"] for finding in saved["findings"]} - {"not-portable"}
    assert kinds == {"interrupted", *["out-of-bounds"] * (status == 3)}
    assert saved["finished"] is False
