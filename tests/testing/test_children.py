"""Findings in the processes that tests start, and after the last test."""

import json
import multiprocessing
import os

import pytest
from slow_kit import slow_after

pytestmark = pytest.mark.skipif(os.name != "posix", reason="forks")

SOC = "Ascend310P3"
CHILDREN = f"""
    import multiprocessing, os, subprocess, sys, time

    def on_the_soc(work):
        assert rt.current_platform() == {SOC!r}
        work()

    def start(method, work):
        child = multiprocessing.get_context(method).Process(target=on_the_soc, args=[work])
        child.start()
        return child

    def slowly():
        time.sleep(0.3)
        overrun()

    METHODS = pytest.mark.parametrize("method", {multiprocessing.get_all_start_methods()})
    @METHODS
    def test_bad_child(method):
        start(method, overrun).join()
    @METHODS
    def test_good_child(method):
        child = start(method, clean)
        child.join()
        assert child.exitcode == 0
    def test_bad_unjoined():
        start("spawn", slowly)
    def test_good_neighbour():
        time.sleep(0.5)
    def test_good_expectation():
        with expect_finding("out-of-bounds"):
            start("fork", overrun).join()
    def test_bad_program():
        program = "from sample_kernels import *; overrun()"
        subprocess.run([sys.executable, "-m", "npucore", "run", "-c", program], capture_output=True)
    @pytest.fixture(scope="module")
    def pool():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            yield pool
    def test_good_pool(pool):
        pool.apply(clean)
    def test_bad_pool(pool):
        with contextlib.suppress(KernelError):
            pool.apply(overrun)
"""
WORKERS = [
    pytest.param((), id="alone"),
    pytest.param(("-p", "xdist", "-n", "1"), id="xdist", marks=pytest.mark.slow),
]


def run(suite, *options):
    given = ("-p", "npucore", f"--npu-soc={SOC}", "--npu-report=out.json", *options)
    result = suite.pytester.runpytest_subprocess(*given)
    return result, json.loads((suite.path / "out.json").read_text())


@pytest.mark.parametrize("workers", WORKERS)
def test_the_test_that_started_the_child_fails(suite, workers):
    suite.write(CHILDREN)
    result, report = run(suite, "-rfE", *workers)
    blamed = [line for line in result.outlines if line.startswith(("FAILED", "ERROR"))]
    assert len(blamed) == len(multiprocessing.get_all_start_methods()) + 3
    assert all("::test_bad_" in line for line in blamed)
    assert [(each["soc"], each["count"]) for each in report["findings"]] == [(SOC, len(blamed))]
    assert report["finished"] is True


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize(
    ("start", "status"),
    slow_after(
        1,
        [
            ("atexit.register(overrun)", 1),
            ("threading.Timer(1, overrun).start()", 1),
            ("atexit.register(clean)", 0),
        ],
    ),
)
def test_a_finding_after_the_last_test_fails_the_run(suite, workers, start, status):
    suite.write(f"import atexit\ndef test_it(): {start}")
    result, report = run(suite, *workers)
    assert result.ret == status
    assert [each["soc"] for each in report["findings"]] == [SOC] * status
    assert (result.stdout.str() + result.stderr.str()).count("error[out-of-bounds]") == status


def test_an_interrupted_run_has_not_finished(suite):
    suite.write("def test_a(): overrun()\ndef test_b(): import os; os.kill(os.getpid(), 9)")
    _, report = run(suite)
    assert (report["finished"], len(report["findings"])) == (False, 1)


def test_the_report_replaces_only_a_report_that_no_test_reads(suite):
    suite.write("def test_a(): clean()")
    path, options = suite.path / "out.json", (f"--npu-soc={SOC}", "--npu-report=out.json")
    path.write_text('{"mine": 1}')
    assert (suite.run(*options), path.read_text()) == (4, '{"mine": 1}')
    path.write_text("")
    assert [suite.run(*options), suite.run(*options)] == [0, 0]
    assert suite.run(*options, "--junitxml=out.json") == 4
    earlier = path.read_text()
    suite.write("def test_a(): overflow(); open('seen', 'w').write(open('out.json').read())")
    assert (suite.run(*options), path.read_text()) == (4, earlier)
    assert (suite.path / "seen").read_text() == earlier


def test_a_plugin_may_fork_for_each_test(suite):
    suite.write(
        """
        import os
        from _pytest.runner import runtestprotocol
        def pytest_runtest_protocol(item):
            if not os.fork():
                os._exit(any(report.failed for report in runtestprotocol(item, log=False)))
            print(item.originalname, os.waitstatus_to_exitcode(os.wait()[1]))
            return True
        """,
        "conftest.py",
    )
    suite.write("""
        def test_a():
            with contextlib.suppress(KernelError):
                overrun()
        def test_b(): clean()
    """)
    result, _ = run(suite, "-s")
    result.stdout.fnmatch_lines(["test_a 1", "test_b 0"])
