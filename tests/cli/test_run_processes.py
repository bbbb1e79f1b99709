"""Findings outside the script's main thread: in other processes, and as Python exits."""

import json
import multiprocessing
import os

import pytest
from slow_kit import slow_after

METHODS = multiprocessing.get_all_start_methods()
OVERRUN = "out-of-bounds"
posix = pytest.mark.skipif(os.name != "posix", reason="forks, or sends POSIX signals")
slow = pytest.mark.slow
# A program that is not `npucore run`, and that has only npucore's own names.
PROGRAM = """
    import sys
    from npucore import asc
    sys.modules["asc"] = asc
    from sample_kernels import *
    WORK()
"""
PLACES = {
    "exit handler": "atexit.register(WORK)",
    "late thread": "threading.Timer(0.2, WORK).start()",
    "fork and _exit": """
        if not os.fork():
            try: WORK()
            finally: os._exit(0)
        os.wait()
    """,
    "program": "subprocess.run([sys.executable, 'program.py'], cwd='.')",
    "orphaned grandchild": """
        if not os.fork():
            if not os.fork():
                time.sleep(0.5)
                with contextlib.suppress(Exception): WORK()
            os._exit(0)
    """,
    "killed child": """
        if not os.fork():
            try: WORK()
            finally: os.kill(os.getpid(), signal.SIGKILL)
        os.wait()
    """,
    "child without descriptors": """
        if not os.fork():
            os.closerange(3, 100)
            try: WORK()
            finally: os._exit(0)
        os.wait()
    """,
    "child that nobody joins": """
        if __name__ == "__main__":
            multiprocessing.get_context("spawn").Process(target=WORK).start()
    """,
    "fork that runs on": "os.wait() if os.fork() else WORK()",
    "captured program": "subprocess.run([sys.executable, 'program.py'], capture_output=True)",
    "nested run": "subprocess.run([sys.executable, '-m', 'npucore', 'run', 'program.py'])",
}


@pytest.fixture
def run(npucore, script):
    return lambda text, *options: npucore("run", "--report=r.json", *options, script(text))


@posix
@pytest.mark.parametrize("place", slow_after(6, PLACES))
@pytest.mark.parametrize("work", ["overrun", pytest.param("clean", marks=slow)])
def test_a_finding_counts_wherever_it_is_made(place, work, run, write, report, tmp_path):
    write("program.py", PROGRAM.replace("WORK", work))
    done = run(PLACES[place].replace("WORK", work))
    found = [(OVERRUN, 1)] * (work == "overrun")
    assert (done.returncode, report()) == (3 * len(found), (True, found)), done.stderr
    assert done.stderr.count(f"error[{OVERRUN}]") == len(found)
    assert json.loads((tmp_path / "r.json").read_text())["socs"] == ["Ascend910B1"]


@pytest.mark.parametrize("method", slow_after(1, METHODS))
def test_the_workers_of_pools_print_a_finding_once_and_count_it_each_time(method, run, report):
    done = run(f"""
        from concurrent.futures import ProcessPoolExecutor
        def job(_):
            hidden()
        if __name__ == "__main__":
            context = multiprocessing.get_context({method!r})
            with context.Pool(2) as pool:
                pool.map(job, range(4))
            with ProcessPoolExecutor(2, context) as pool:
                list(pool.map(job, range(4)))
            hidden()
    """)
    assert (done.returncode, report()) == (3, (True, [(OVERRUN, 9)]))
    assert done.stderr.count("error[") == 1
    assert done.stderr.endswith("npucore: 1 error\n")


@pytest.mark.parametrize("method", slow_after(1, sorted(METHODS, reverse=True)))
def test_a_child_has_the_runs_settings(method, run, write, report):
    write(
        "program.py",
        PROGRAM.replace("WORK()", "overrun(); print(asc.lib.runtime.current_platform())"),
    )
    done = run(
        f"""
        def job():
            overrun()
            print(asc.lib.runtime.current_platform(), flush=True)
            subprocess.run([sys.executable, "program.py"], check=True)
        if __name__ == "__main__":
            child = multiprocessing.get_context({method!r}).Process(target=job)
            child.start()
            child.join()
        """,
        "--soc=Ascend310P3",
        f"--ignore={OVERRUN}",
    )
    assert (done.returncode, report()) == (0, (True, []))
    assert (done.stdout, done.stderr) == ("Ascend310P3\n" * 2, "npucore: 1 silenced\n")


def test_a_spawned_child_has_the_soc_that_the_script_chose(run):
    done = run("""
        from asc.runtime import config
        if __name__ == "__main__":
            config.set_platform(config.Backend.Model, config.Platform.Ascend910B4)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(asc.lib.runtime.current_platform))
    """)
    assert done.stdout == "Ascend910B4\n"


@slow
@pytest.mark.parametrize("method", METHODS)
def test_a_child_has_npu_tensors(method, run, report):
    pytest.importorskip("torch")
    done = run(f"""
        import torch, torch_npu
        def job():
            out = torch.zeros(4, dtype=torch.int32, device="npu")
            print(out.device)
            count_up[1](out, 5)
        if __name__ == "__main__":
            multiprocessing.get_context({method!r}).Process(target=job).start()
    """)
    assert (done.returncode, done.stdout, report()) == (3, "npu:0\n", (True, [(OVERRUN, 1)]))


@posix
def test_a_killed_run_has_its_childs_finding_in_the_report(run, report):
    done = run("""
        if not os.fork():
            hidden()
            os._exit(0)
        os.wait()
        os.kill(os.getpid(), signal.SIGKILL)
    """)
    assert (done.returncode, report()) == (-9, (False, [(OVERRUN, 1)]))


@posix
def test_a_forked_child_keeps_its_own_status_and_can_be_ended_at_once(run):
    done = run("""
        hidden()
        for leave in (os._exit, sys.exit):
            if not os.fork():
                leave(5)
            print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
        for _ in range(20):
            child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[60])
            child.start()
            child.terminate()
            child.join()
        print(child.exitcode)
    """)
    assert (done.returncode, done.stdout) == (3, "5\n5\n-15\n")


@posix
def test_the_ways_out_can_be_sent_to_a_child(run):
    done = run("""
        from concurrent.futures import ProcessPoolExecutor
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            print(type(pool.submit(os._exit, 1).exception()).__name__)
    """)
    assert (done.returncode, done.stdout) == (0, "BrokenProcessPool\n")


@posix
def test_the_files_of_a_script_that_has_closed_our_descriptors_stay_open(run, tmp_path):
    run("""
        os.closerange(3, 100)
        files = [open(f"{number}.txt", "w") for number in range(4)]
        for file in files:
            file.write("kept")
    """)
    assert [path.read_text() for path in tmp_path.glob("*.txt")] == ["kept"] * 4


@slow
@posix
def test_an_idle_child_does_not_hold_the_run_for_good(run, report):
    done = run("""
        reader, writer = os.pipe()
        if not os.fork():
            os.close(writer)
            os.read(reader, 1)
            os._exit(0)
    """)
    assert (done.returncode, report()) == (0, (False, []))
    assert "is still running" in done.stderr


def test_the_launch_of_a_daemon_thread_is_let_finish(run, report):
    done = run("""
        started = threading.Event()
        def dawdle():
            started.set()
            time.sleep(0.5)
        @asc.jit
        def late(out):
            count_up(out, 5)
            dawdle()
        threading.Thread(target=late[1], args=[np.zeros(4, np.int32)], daemon=True).start()
        started.wait()
    """)
    assert done.returncode == 3
    assert (OVERRUN, 1) in report()[1]


def test_a_run_that_has_lost_its_folder_has_not_finished(npucore, report, tmp_path):
    (tmp_path / "temporary").mkdir()
    program = "import shutil; shutil.rmtree('temporary')"
    done = npucore("run", "--report=r.json", "-c", program, env={"TMPDIR": "temporary"})
    assert (done.returncode, report()) == (0, (False, []))
    assert "the findings of other processes are not part of the result" in done.stderr


def test_a_stale_invitation_is_ignored(npucore, script, tmp_path):
    stale = npucore("run", "-c", "import os; print(os.environ['NPUCORE_RUN'])").stdout
    for value in (stale, "nonsense", "[]"):
        done = npucore("run", script("overrun()"), env={"NPUCORE_RUN": value})
        assert (done.returncode, done.stderr.count("error[")) == (3, 1)


@posix
def test_a_timeline_says_that_it_lacks_other_processes(run):
    done = run("os.wait() if os.fork() else clean()", "--profile")
    assert done.stderr.count("leaves out the launches of other processes") == 1
