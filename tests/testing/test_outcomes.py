"""What findings do to a test."""

import json

import pytest

from npucore.plugins import registry

OLD, NEW = "Ascend910A", "Ascend910B1"


def test_an_error_fails_the_test_however_it_is_hidden(suite):
    suite.write("""
        def test_raised():
            overrun()
        def test_swallowed():
            with contextlib.suppress(Exception):
                overrun()
        def test_in_a_thread():
            thread = threading.Thread(target=test_swallowed)
            thread.start()
            thread.join()
        def test_then_skipped():
            test_swallowed()
            pytest.skip("never mind")
        def test_then_unsupported():
            test_swallowed()
            broadcast()
        @pytest.fixture
        def untidy():
            yield
            test_swallowed()
        def test_in_teardown(untidy):
            pass
        class TestOld(unittest.TestCase):
            def test_expected_by_unittest(self):
                self.assertRaises(KernelError, overrun)
        def test_clean():
            assert clean() == [0, 1, 2, 3]
    """)
    assert suite.run("--npu-soc", OLD) == 1
    assert suite.outcomes.pop(f"test_clean[{OLD}]") == "passed"
    assert list(suite.outcomes.values()) == ["failed"] * 7
    for name in suite.outcomes:
        assert "error[out-of-bounds]" in suite.texts[name]
        assert "| tensor.set_value(i, i)" in suite.texts[name]


def test_what_a_soc_lacks_skips_with_the_reason(suite):
    suite.write("""
        def test_call():
            broadcast()
        def test_lost_result():
            done = []
            with contextlib.suppress(KernelError):
                done.append(broadcast())
            assert done
        @pytest.fixture(scope="module")
        def shared():
            broadcast()
        @pytest.mark.parametrize("n", [1, 2])
        def test_fixture(shared, n):
            pass
        class TestOld(unittest.TestCase):
            def test_method(self):
                broadcast()
        def test_mode(npu_device):
            npu_device.saturation_mode = 1
    """)
    assert suite.run("--npu-soc", f"{OLD},{NEW}") == 0
    assert list(suite.outcomes.values()) == ["skipped"] * 6 + ["passed"] * 6
    assert f"{OLD} lacks saturation mode 1" in suite.texts.pop(f"test_mode[{OLD}]")
    assert all("lacks brcb" in text for name, text in suite.texts.items() if OLD in name)


def test_a_gap_in_npucore_is_no_skip(suite):
    suite.write("def test_it(): rt.current_tick()")
    assert suite.run("--npu-soc", NEW) == 1
    assert "NotModelledError" in suite.texts[f"test_it[{NEW}]"]


def test_warnings_show_in_every_test_and_can_be_made_errors(suite):
    suite.write("def test_a(): overflow()\ndef test_b(): overflow()")
    assert suite.run("--npu-soc", NEW) == 0
    assert sum(text.startswith("warning[overflow]") for text in suite.warnings) == 2
    assert suite.run("--npu-soc", NEW, "-W", "error::npucore.device.FindingWarning") == 1
    assert "warning[overflow]" in suite.texts[f"test_b[{NEW}]"]


@pytest.mark.parametrize(
    ("option", "status", "goes_on"),
    [
        ("--npu-check=error", 1, False),
        ("--npu-check=WARN", 1, True),
        ("--npu-check=off", 0, True),
        ("--npu-ignore=race, Out_Of_Bounds", 0, True),
    ],
)
def test_check_and_ignore(suite, option, status, goes_on):
    suite.write("def test_it(): overrun(); open('went-on', 'w').close()")
    assert suite.run("--npu-soc", NEW, option) == status
    assert (suite.path / "went-on").exists() == goes_on


def test_the_report_has_warnings_and_the_errors_that_failed_tests(suite):
    suite.write("""
        def test_a(): overrun()
        def test_b(): overrun()
        def test_warned(): overflow()
        def test_skipped(): broadcast()
        @pytest.mark.xfail(strict=True)
        def test_known():
            with contextlib.suppress(KernelError):
                overrun()
    """)
    assert suite.run("--npu-soc", OLD, "--npu-report=out.json") == 1
    assert suite.outcomes[f"test_known[{OLD}]"] == "xfailed"
    report = json.loads((suite.path / "out.json").read_text())
    assert report["socs"] == [OLD]
    found = [(finding["kind"], finding["count"]) for finding in report["findings"]]
    assert found == [("out-of-bounds", 2), ("overflow", 1)]


EXPECTATIONS = """
    def test_good_error():
        with expect_finding("Out_Of_Bounds", match="4 bytes past") as found:
            overrun()
        assert [finding.kernel for finding in found] == ["count_up"]
    def test_good_warning(recwarn):
        with expect_finding("overflow"):
            overflow()
        assert not recwarn
    def test_good_nested(npu_device):
        with expect_finding("out-of-bounds"), expect_finding("overflow"):
            overflow()
            overrun()
    def test_good_unsupported():
        with expect_finding("unsupported"), Device("Ascend910A"):
            broadcast()
    def test_bad_nothing():
        with expect_finding("race"):
            clean()
    def test_bad_kind():
        with expect_finding("race"):
            overrun()
    def test_bad_message():
        with expect_finding("out-of-bounds", match="before it"):
            overrun()
    def test_bad_extra():
        with expect_finding("overflow"), contextlib.suppress(KernelError):
            overflow()
            overrun()
    def test_bad_afterwards():
        test_good_error()
        overrun()
    def test_bad_spelling():
        with expect_finding("rase"):
            pass
    from npucore.device import Device
"""


@pytest.mark.parametrize("options", [["--npu-soc", NEW], []], ids=["asked", "not asked"])
def test_expect_finding(suite, options):
    suite.write(EXPECTATIONS)
    if not options:
        for file in suite.path.glob("*.py"):
            text = file.read_text().replace("import asc\n", "from npucore import asc\n")
            file.write_text(
                text.replace(" asc.lib", " npucore.asc.lib").replace("m asc.", "m npucore.asc.")
            )
    suite.run(*options)
    assert list(suite.outcomes.values()) == ["passed"] * 4 + ["failed"] * 6
    texts = {name.partition("[")[0]: text for name, text in suite.texts.items()}
    assert "expected a finding of kind race, but there was none" in texts["test_bad_nothing"]
    assert "error[out-of-bounds]" in texts["test_bad_kind"]
    assert "error[out-of-bounds]" in texts["test_bad_extra"]
    assert "did you mean race?" in texts["test_bad_spelling"]


@pytest.mark.parametrize(
    ("option", "outcome"),
    [("--npu-check=off", "skipped"), ("--npu-ignore=out-of-bounds", "passed")],
)
def test_an_expectation_survives_the_options(suite, option, outcome):
    suite.write(EXPECTATIONS)
    suite.run("--npu-soc", NEW, option, "-k", "good_error")
    assert list(suite.outcomes.values()) == [outcome]


NOWHERE = """
    UB = asc.TPosition.VECCALC
    @asc.jit
    def narrow():
        wide = asc.LocalTensor(asc.float32, UB, 0, 64)
        asc.duplicate(wide, 1.0, 64)
        asc.cast(asc.LocalTensor(asc.int8, UB, 256, 64), wide, asc.RoundMode.CAST_RINT, 64)
    @asc.jit
    def fill_bytes():
        asc.duplicate(asc.LocalTensor(asc.int64, UB, 0, 32), 1, 32)
    @asc.jit
    def backwards():
        left = asc.LocalTensor(asc.float16, asc.TPosition.A2, 0, 256)
        asc.data_copy(asc.LocalTensor(asc.float16, UB, 0, 256), left, 256)
    def test_cast(): narrow[1]()
    def test_type(): fill_bytes[1]()
    def test_path(): backwards[1]()
    def test_swallowed():
        with contextlib.suppress(KernelError):
            narrow[1]()
    def test_after_a_lack():
        with contextlib.suppress(KernelError):
            broadcast()
        narrow[1]()
"""


def test_what_no_soc_has_is_a_failure(suite):
    suite.write(NOWHERE)
    assert suite.run("--npu-soc", f"{OLD},{NEW}", "--npu-report=out.json") == 1
    assert list(suite.outcomes.values()) == ["failed"] * 10
    found = json.loads((suite.path / "out.json").read_text())["findings"]
    assert {(each["kind"], *each["available_on"]) for each in found} == {("unsupported",)}


def test_with_one_backend_it_says_that_others_might_have_it(suite, monkeypatch):
    for name in ("v100", "v200"):
        monkeypatch.delitem(registry()._backends, name)
    suite.write(NOWHERE + '    @pytest.mark.npu_soc("v100")\n    def test_marked(): narrow[1]()')
    assert suite.run("--npu-soc", NEW, "-k", "cast or marked") == 1
    assert list(suite.outcomes.values()) == ["failed", "skipped"]
    assert "v100, v200 are not installed" in suite.texts[f"test_cast[{NEW}]"]


def test_a_lack_does_not_excuse_another_failure(suite):
    suite.write("""
        def test_wrong_way_round():
            with contextlib.suppress(KernelError):
                broadcast()
            assert clean() == [3, 2, 1, 0]
        def test_wrong_call():
            with contextlib.suppress(KernelError):
                broadcast()
            count_up[0](np.zeros(4, np.int32), 4)
    """)
    assert suite.run("--npu-soc", OLD) == 1
    assert list(suite.outcomes.values()) == ["failed"] * 2
