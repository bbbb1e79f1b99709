"""The plugin as it is installed: unasked, on xdist's workers, and under `npucore run`."""

import json
import sys

import pytest

SOCS = "Ascend910A,Ascend910B1"
MIXED = """
    def test_clean(): clean()
    def test_overrun(): overrun()
    def test_warned(): overflow()
    class TestOld(unittest.TestCase):
        def test_broadcast(self): broadcast()
    def test_expected():
        with expect_finding("out-of-bounds"):
            overrun()
"""
WORKERS = ("-p", "xdist", "-n", "2")


def kinds(path):
    return [(found["soc"], found["kind"]) for found in json.loads(path.read_text())["findings"]]


def test_unasked_it_loads_and_changes_nothing(suite):
    suite.pytester.makepyfile("""
        import sys
        def test_it(request):
            ours = {name for name in sys.modules if name.startswith(("npucore", "numpy", "asc"))}
            ours -= {"npucore.support", "npucore.support.lazy"}
            assert ours == {"npucore", "npucore.testing", "npucore.testing.plugin"}
            assert request.node.name == "test_it"
            assert request.fixturenames == ["request"]
    """)
    suite.pytester.runpytest_subprocess("-p", "npucore").assert_outcomes(passed=1)


@pytest.mark.parametrize(
    "workers",
    [
        WORKERS,
        pytest.param(("-p", "xdist", "--tx=2*popen", "--dist=loadscope"), marks=pytest.mark.slow),
    ],
    ids=["load", "loadscope"],
)
def test_two_workers(suite, workers):
    suite.write("", "conftest.py")
    suite.write(MIXED)
    suite.write(
        """
        import npucore.device
        clean()
        def test_after_a_launch():
            assert "@pytest_ar" in globals().keys() - vars(npucore.device).keys()
        """,
        "test_top.py",
    )
    options = ("-p", "npucore", *workers, "--npu-soc", SOCS, "--npu-report=out.json")
    result = suite.pytester.runpytest_subprocess(*options)
    result.assert_outcomes(passed=11, failed=2, skipped=1, warnings=2)
    result.stdout.fnmatch_lines(
        [
            "error[[]out-of-bounds[]]: *",
            "Ascend910A   1 failed, 5 passed, 1 skipped (lacks brcb*)",
            "Ascend910B1  1 failed, 6 passed",
        ]
    )
    assert kinds(suite.path / "out.json") == [
        (soc, kind) for soc in SOCS.split(",") for kind in ("out-of-bounds", "overflow")
    ]


def under_run(suite, run_options, *options):
    command = ("-m", "npucore", "run", *run_options, "-m", "pytest", "-p", "npucore", *options)
    return suite.pytester.run(sys.executable, *command)


def test_npucore_run_hears_only_of_the_errors_that_failed_tests(suite):
    suite.write(MIXED)
    run_options = ["--report=out.json", "--ignore=overflow"]
    result = under_run(suite, run_options, "--npu-soc", SOCS, "-W", "error")
    result.assert_outcomes(passed=7, failed=2, skipped=1)
    assert "warning[overflow]" not in result.stdout.str()
    assert result.ret == 3
    assert kinds(suite.path / "out.json") == [(soc, "out-of-bounds") for soc in SOCS.split(",")]


@pytest.mark.slow
def test_workers_get_the_settings_of_npucore_run(suite):
    suite.write(MIXED)
    run_options = ["--soc=Ascend910A", "--ignore=out-of-bounds"]
    result = under_run(suite, run_options, "-p", "xdist", "-n", "1", "-o", "npu_soc=all")
    result.assert_outcomes(passed=4, skipped=1)
    assert result.ret == 0


@pytest.mark.slow
def test_torch_on_two_workers(suite):
    pytest.importorskip("torch")
    suite.write("""
        import torch, torch_npu
        @pytest.mark.parametrize("count", [2, 3, 4, 5])
        def test_it(count, request):
            config.set_platform(config.Backend.NPU)
            assert torch.npu.get_device_name() in request.node.name
            out = torch.zeros(4, dtype=torch.int32, device="npu")
            count_up[1, rt.current_stream()](out, count)
            assert out.is_npu and out.cpu().tolist()[:count] == list(range(count))
    """)
    result = suite.pytester.runpytest_subprocess("-p", "npucore", *WORKERS, "--npu-soc", SOCS, "-v")
    result.assert_outcomes(passed=6, failed=2)
    assert all(f"[gw{worker}] [" in result.stdout.str() for worker in (0, 1))
