"""Which tests run on which SoCs."""

import os
import re
import sys
from pathlib import Path

import pytest

OLD, MID, NEW = "Ascend910A", "Ascend310P3", "Ascend910B1"
ON_ITS_SOC = """
    def test_it(request):
        config.set_platform(config.Backend.Model, config.Platform.Ascend910B4)
        assert request.node.name == f"test_it[{rt.current_platform()}]"
"""


@pytest.mark.parametrize(
    "options",
    [
        [f"--npu-soc={NEW},{MID}"],
        ["--npu-soc", " ascend910b1 , ASCEND310P3,"],
        ["--npu-soc", f"{NEW} {MID}"],
        ["--npu-soc", NEW, "--npu-soc", f"{MID},{NEW.lower()}"],
        ["-o", f"npu_soc={NEW}\n{MID}"],
        ["-o", "npu_soc=all", f"--npu-soc={NEW},{MID}"],
    ],
)
def test_ways_to_name_socs(suite, options):
    suite.write(ON_ITS_SOC)
    assert suite.run(*options) == 0
    assert list(suite.outcomes) == [f"test_it[{NEW}]", f"test_it[{MID}]"]


def test_all_is_every_installed_soc(suite):
    from npucore.platform import installed_socs

    suite.write(ON_ITS_SOC)
    assert suite.run("--npu-soc", "ALL") == 0
    assert list(suite.outcomes) == [f"test_it[{soc.name}]" for soc in installed_socs()]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--npu-soc=Ascend910B11"], "did you mean Ascend910B1?"),
        (["--npu-soc= , "], "no SoC is named"),
        (["--npu-soc=no such.ini"], "no such.ini"),
        (["-o", "npu_soc=nothing"], "npu_soc: unknown SoC"),
        (["--npu-soc=all", "--npu-ignore=rase"], "did you mean race?"),
        (["--npu-soc=all", "--npu-report=no/out.json"], "there is no folder"),
        (["--npu-soc=all", "--npu-report", "test_it.py"], "will not write"),
        (["--npu-check=warn"], "--npu-check needs --npu-soc"),
    ],
)
def test_bad_options_are_refused(suite, capsys, options, message):
    suite.write(ON_ITS_SOC)
    assert suite.run(*options) == pytest.ExitCode.USAGE_ERROR
    assert message in capsys.readouterr().err
    assert "def test_it" in (suite.path / "test_it.py").read_text()


def test_an_old_pytest_is_refused_only_when_asked(suite, capsys, monkeypatch):
    monkeypatch.setattr(pytest, "version_tuple", (7, 4, 4))
    suite.pytester.makepyfile("def test_it(): pass")
    assert suite.run() == 0
    assert suite.run("--npu-soc", NEW) == pytest.ExitCode.USAGE_ERROR
    assert "needs pytest 8.2 or later" in capsys.readouterr().err


def test_a_run_leaves_the_process_as_it_was(suite):
    from npucore.device.scopes import current_scope

    suite.write(ON_ITS_SOC)
    before = (current_scope(), sys.modules.get("asc"), list(sys.meta_path))
    assert suite.run("--npu-soc", f"{OLD},{MID}") == 0
    assert (current_scope(), sys.modules.get("asc"), sys.meta_path) == before
    assert "NPUCORE_SOC" not in os.environ


def test_a_suite_in_the_manner_of_pyascs(suite):
    suite.write(
        """
        def pytest_addoption(parser):
            parser.addoption("--backend", default=config.Backend.Model)
        @pytest.fixture
        def backend(request):
            return request.config.getoption("--backend")
        """,
        "conftest.py",
    )
    suite.write("""
        def setup_function():
            config.set_platform(config.Backend.Model, check=False)
        @pytest.mark.parametrize("n", [1, 2])
        def test_it(backend, n):
            config.set_platform(backend)
            assert clean() == [0, 1, 2, 3]
    """)
    assert suite.run("--npu-soc", f"{NEW},{OLD}") == 0
    assert list(suite.outcomes) == [f"test_it[{n}-{soc}]" for soc in (NEW, OLD) for n in (1, 2)]


def test_shared_fixtures_are_made_for_each_soc(suite):
    suite.write("""
        from npucore.device import current_device
        def log(event):
            with open("log", "a") as file:
                print(event, rt.current_platform(), file=file)
        @pytest.fixture(scope="session")
        def block():
            log("allocate")
            block = current_device().memory.allocate(16).view(np.int32)
            yield block
            current_device().memory.free(block)
            log("free")
        @pytest.mark.parametrize("n", [3, 4])
        def test_it(block, n):
            count_up[1](block, n)
        class TestOld(unittest.TestCase):
            @classmethod
            def setUpClass(cls):
                log("class")
            def test_method(self):
                log("method")
    """)
    assert suite.run("--npu-soc", f"{OLD},{NEW}") == 0
    events = ("allocate", "class", "method", "free")
    expected = [f"{event} {soc}" for soc in (OLD, NEW) for event in events]
    assert (suite.path / "log").read_text().splitlines() == expected
    assert suite.run("--npu-soc", f"{OLD},{NEW}", f"test_it.py::TestOld::test_method[{NEW}]") == 0
    assert list(suite.outcomes) == [f"TestOld::test_method[{NEW}]"]


@pytest.mark.parametrize("mode", ["prepend", "importlib"])
def test_a_file_that_asks_about_the_soc_is_imported_for_each(suite, mode):
    suite.pytester.syspathinsert()
    suite.write("""
        import sys
        SOC = rt.current_platform()
        @pytest.fixture
        def soc():
            return SOC
        class TestIt:
            def test_it(self, soc):
                assert soc == SOC == sys.modules[__name__].SOC == rt.current_platform()
        @pytest.mark.skipif(SOC == "Ascend910A", reason="too old")
        def test_new():
            pass
    """)
    assert suite.run("--npu-soc", f"{OLD},{NEW}", f"--import-mode={mode}") == 0
    assert list(suite.outcomes.items()) == [
        (f"TestIt::test_it[{OLD}]", "passed"),
        (f"test_new[{OLD}]", "skipped"),
        (f"TestIt::test_it[{NEW}]", "passed"),
        (f"test_new[{NEW}]", "passed"),
    ]


def test_launches_at_the_top_level(suite):
    suite.write("""
        broadcast()
        if rt.current_platform() == "Ascend310P3":
            with contextlib.suppress(KernelError):
                overrun()
        def test_it():
            pass
    """)
    assert suite.run("--npu-soc", f"{OLD},{MID},{NEW}") == 1
    assert suite.outcomes == {
        f"import[{OLD}]": "skipped",
        f"import[{MID}]": "failed",
        f"test_it[{MID}]": "passed",
        f"import[{NEW}]": "passed",
        f"test_it[{NEW}]": "passed",
    }
    assert "error[out-of-bounds]" in suite.texts[f"import[{MID}]"]
    assert suite.run("--npu-soc", MID, "test_it.py::test_it") == 1


def test_a_file_that_cannot_be_imported_is_still_a_collection_error(suite):
    suite.write("import no_such_module")
    assert suite.run("--npu-soc", f"{OLD},{NEW}") == pytest.ExitCode.INTERRUPTED


def test_last_failed_repeats_only_that_soc(suite):
    suite.write("def test_it(): assert rt.current_platform() != 'Ascend310P3'")
    suite.run("--npu-soc", f"{OLD},{MID},{NEW}")
    suite.run("--npu-soc", f"{OLD},{MID},{NEW}", "--lf")
    assert suite.outcomes == {f"test_it[{MID}]": "failed"}


def test_the_marker(suite):
    suite.write("""
        @pytest.mark.npu_soc("ascend910a", config.Platform.Ascend910B1)
        def test_named(): pass
        @pytest.mark.npu_soc("v200", "v220", exclude=["Ascend910B1"], reason="too small")
        def test_backends(): pass
        @pytest.mark.npu_soc("Ascend910A", "Ascend910X1")
        def test_misspelt(): pass
    """)
    suite.run("--npu-soc", f"{OLD},{MID},{NEW}", "--strict-markers")
    assert list(suite.outcomes.values()) == [
        *("passed", "skipped", "failed"),
        *("skipped", "passed", "failed"),
        *("passed", "skipped", "failed"),
    ]
    assert "only for ascend910a, Ascend910B1" in suite.texts[f"test_named[{MID}]"]
    assert "too small" in suite.texts[f"test_backends[{NEW}]"]
    assert "unknown SoC 'Ascend910X1'" in suite.texts[f"test_misspelt[{OLD}]"]


def test_the_device_fixture_is_fresh_and_serves_threads(suite):
    suite.write("""
        @pytest.mark.parametrize("n", [1, 2])
        def test_it(npu_device, request, n):
            assert npu_device.soc.name in request.node.name
            assert not npu_device.memory.allocations()
            block = npu_device.memory.allocate(16).view(np.int32)
            thread = threading.Thread(target=count_up[1], args=(block, 4))
            thread.start()
            thread.join()
            assert npu_device.memory.read(block).tolist() == [0, 1, 2, 3]
    """)
    assert suite.run("--npu-soc", f"{OLD},{NEW}") == 0


def test_without_the_option_the_marker_only_steers_the_fixture(suite):
    suite.pytester.makepyfile("""
        import pytest
        pytestmark = pytest.mark.npu_soc("Ascend310P3")
        def test_plain():
            pass
        def test_device(npu_device):
            assert npu_device.soc.name == "Ascend310P3"
    """)
    suite.run()
    assert suite.outcomes == {"test_plain": "passed", "test_device": "passed"}


def test_the_manuals_example(suite):
    page = (Path(__file__).parents[2] / "docs" / "pytest.md").read_text(encoding="utf-8")
    suite.pytester.makepyfile(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    assert suite.run("--npu-soc", f"{NEW},Ascend910B4") == 0
    assert list(suite.outcomes.values()) == ["passed", "passed", "skipped", "passed"]


BOARD = """\
[version]
SoC_version=Board7
AIC_version=AIC-C-220
[SoCInfo]
ai_core_cnt=4
cube_core_cnt=4
vector_core_cnt=6
[AICoreSpec]
ub_size=4096
l1_size=8192
l0_a_size=1024
l0_b_size=1024
l0_c_size=2048
bt_size=64
"""


def test_platform_files(suite, monkeypatch, capsys):
    suite.write(ON_ITS_SOC)
    (suite.path / "my board.ini").write_text(BOARD)
    (suite.path / "twin.ini").write_text(BOARD.replace("4096", "8192"))
    assert suite.run(f"--npu-soc=my board.ini, {OLD},./my board.ini") == 0
    assert list(suite.outcomes) == ["test_it[Board7]", f"test_it[{OLD}]"]

    assert suite.run("--npu-soc=my board.ini,twin.ini") == pytest.ExitCode.USAGE_ERROR
    assert "different SoCs with one name, Board7" in capsys.readouterr().err

    suite.pytester.makeini("[pytest]\nnpu_soc = my board.ini")
    monkeypatch.chdir(suite.pytester.mkdir("below"))
    assert suite.run("..") == 0
    assert list(suite.outcomes) == ["test_it[Board7]"]
