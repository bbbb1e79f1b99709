"""The right things in the wrong place on a command line."""

import numpy as np
import pytest
from click.testing import CliRunner

from npucore import dump
from npucore.cli.main import main


@pytest.mark.parametrize(("text", "warned"), [("", True), ("# --soc", False), ("# argv", False)])
def test_an_option_after_the_script_is_pointed_out_and_passed_on(npucore, write, text, warned):
    write("echo.py", "import sys; print(*sys.argv[1:])")
    write("kernel.py", f"import echo  {text}")
    done = npucore("run", "kernel.py", "--soc=Ascend310P3")
    assert (done.returncode, done.stdout) == (0, "--soc=Ascend310P3\n")
    assert ("put it before kernel.py" in done.stderr) is warned


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("run net.onnx", "npucore model run net.onnx"),
        ("dump show golden.npz", "such as an .npz file"),
        ("dump compare Relu.relu.1.0.1 golden.npz", "name a golden array after its op"),
    ],
)
def test_a_file_of_the_wrong_sort_is_named(arguments, advice, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = np.ones(4, np.float32)
    (tmp_path / "net.onnx").write_bytes(b"\x08\x08\x00")
    np.savez("golden.npz", y=values)
    dump.write_dump("Relu.relu.1.0.1", "relu", [dump.DumpTensor.from_array(values, "output")])
    done = CliRunner().invoke(main, arguments.split())
    assert (done.exit_code, advice in done.stderr) == (2, True)
