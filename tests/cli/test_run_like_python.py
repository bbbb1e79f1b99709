"""`npucore run` against the interpreter itself."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from slow_kit import slow_after

PROBE = """
    import atexit, pickle, sys
    class Mine: pass
    atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Mine()))).__name__))
    print(__name__, __file__, __package__, __spec__ and __spec__.name, sys.argv, sys.path[0])
"""


@pytest.fixture
def compare(npucore, tmp_path):
    def both(*arguments):
        ours = npucore("run", *arguments)
        python = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert (ours.stdout, ours.stderr) == (python.stdout, python.stderr)
        assert ours.returncode == python.returncode
        return ours

    return both


@pytest.mark.parametrize(
    "target",
    slow_after(
        4,
        [
            ["my tools/probe.py"],
            ["-m", "package"],
            ["package"],
            ["-mpackage"],
            ["-Bum", "package"],
            ["-uBmpackage"],
        ],
    ),
)
def test_the_script_sees_what_python_would_show_it(target, compare, write):
    write("my tools/probe.py", PROBE)
    write("package/__init__.py", "")
    write("package/__main__.py", PROBE)
    done = compare(*target, "--soc", "-m", "--", "--help", "two words")
    assert done.stdout.endswith("Mine\n")


@pytest.mark.parametrize(
    ("source", "status"),
    [
        (b"import sys; sys.exit(7)", 7),
        (b"raise SystemExit('gave up')", 1),
        (b"def (:\n", 1),
        (b"def f():\n    return {}[1]\ntry:\n    f()\nexcept KeyError:\n    open('absent')\n", 1),
        (b"\xef\xbb\xbfif True:\r\n    print('BOM and CRLF')\r\n", 0),
    ],
)
def test_endings_match_python(source, status, compare, tmp_path):
    (tmp_path / "script.py").write_bytes(source)
    assert compare("script.py").returncode == status


def test_the_report_survives_a_chdir_and_an_interrupt(npucore, write, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    write("script.py", "import os, signal; os.chdir('elsewhere'); signal.raise_signal(2)")
    done = npucore("run", "--report", "out.json", "script.py")
    assert done.returncode == 130
    assert done.stderr.endswith("KeyboardInterrupt\n")
    report = json.loads((tmp_path / "out.json").read_text())
    assert report == {"format": 1, "finished": False, "socs": [], "findings": []}


def test_the_report_may_not_replace_the_module(npucore, write):
    module = write("package/tool.py", "print('ran')")
    done = npucore("run", "--report", module, "-m", "package.tool")
    assert (done.returncode, done.stdout) == (2, "")
    assert module.read_text() == "print('ran')"


def test_a_missing_module_gets_one_line(npucore):
    done = npucore("run", "-m", "no_such.module")
    assert (done.returncode, done.stderr) == (2, "npucore: no module named no_such.module\n")


@pytest.mark.parametrize("form", slow_after(1, [["-c", "{}"], ["-c{}"], ["-uc", "{}"]]))
def test_a_program_as_text(form, compare):
    text = "import sys; print(__name__, sys.argv, repr(sys.path[0]))"
    compare(*(word.format(text) for word in form), "-mine", "--soc")


def test_a_value_that_looks_like_an_option_stays_a_value(npucore, write, tmp_path):
    write("script.py", "")
    assert npucore("run", "--report", "-mine.json", "script.py").returncode == 0
    assert (tmp_path / "-mine.json").is_file()


def test_a_kernel_from_standard_input_is_checked(npucore):
    kernels = Path(__file__).parents[1] / "testing" / "sample_kernels.py"
    done = npucore("run", "-", input=kernels.read_text() + "overrun()")
    assert done.returncode == 3
    assert "<stdin>:12\n 12 | tensor.set_value(i, i)" in done.stderr


def test_an_option_of_the_interpreter_is_told_where_it_goes(npucore):
    done = npucore("run", "-O", "script.py")
    assert done.returncode == 2
    assert "python -O -m npucore run" in done.stderr
