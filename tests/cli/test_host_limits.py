"""A legacy code page, a full disk and too little memory."""

import sys

import numpy as np
import onnx.parser
import pytest
from slow_kit import slow_after

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/full and rlimits")

NAME = "平方"
ESCAPED = NAME.encode("ascii", "backslashreplace").decode()
FEW_THREADS = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}


def limit(name, size):
    import resource

    return lambda: resource.setrlimit(getattr(resource, name), (size, size))


@pytest.fixture
def model(tmp_path):
    made = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[n] x) => (float[n] y) { y = Mul(x, x) }'
    )
    made.graph.node[0].name = NAME
    onnx.save(made, tmp_path / "m.onnx")
    np.savez(tmp_path / "large.npz", x=np.array([1000], np.float32))


@pytest.mark.parametrize(
    ("command", "status"),
    slow_after(
        1,
        [
            ("model check m.onnx", 0),
            ("dump show DUMP", 0),
            ("dump compare d d", 0),
            ("dump export d --output out", 0),
            (f"dump validate {NAME}.json", 0),
            (f"run --soc Ascend910B1,Ascend910B2 -c raise(ValueError('{NAME}'))", 1),
        ],
    ),
)
def test_names_outside_the_code_page_are_escaped(command, status, npucore, model, tmp_path):
    if command.startswith("dump"):
        npucore("model", "run", "m.onnx", "--dump", "d")
        (dump,) = (path for path in (tmp_path / "d").rglob("*") if path.is_file())
        command = command.replace("DUMP", str(dump))
    (tmp_path / f"{NAME}.json").write_text("{}")
    done = npucore(*command.split(), env={"PYTHONIOENCODING": "cp1252"})
    assert (done.returncode, ESCAPED in done.stdout) == (status, True), done.stderr


def test_a_name_that_no_file_can_have_gets_one_line(npucore, model):
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = npucore("model", "run", "m.onnx", "--dump=d", env=ascii_only)
    assert done.returncode == 2
    assert done.stderr.endswith("set PYTHONUTF8=1\n")


@pytest.mark.parametrize(
    ("command", "status"),
    slow_after(
        3,
        [
            ("--help", 2),
            ("run -c print(1)", 2),
            ("model check m.onnx --inputs large.npz", 3),
            ("socs", 2),
            ("info Ascend910B1 --json", 2),
            ("run -c print(1,flush=True)", 1),
            ("model check m.onnx", 2),
        ],
    ),
)
def test_no_room_for_standard_output(command, status, npucore, model):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = npucore(*command.split(), stdout=full)
    assert done.returncode == status
    assert done.stderr.count("No space left on device") == 1
    assert "Error" not in done.stderr


@pytest.mark.parametrize("size", slow_after(1, [0, 200]))
@pytest.mark.parametrize(
    "start", ["hidden()", "os.wait() if os.fork() else (hidden(), os._exit(0))"]
)
def test_no_room_for_files_hides_no_error(size, start, npucore, script, tmp_path):
    options = ["-B", "--report=r.json", "--trace=t.json", script(start)]
    done = npucore("run", *options, preexec_fn=limit("RLIMIT_FSIZE", size))
    assert (done.returncode, done.stderr.count("error[")) == (3, 1)
    assert "File too large" in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(tmp_path.glob(".npucore*"))


@pytest.mark.parametrize("option", slow_after(1, ["--dump=d", "--output=o.npz", "--trace=t.json"]))
def test_no_room_for_files_hides_no_overflow(option, npucore, model):
    command = ["model", "run", "m.onnx", "--inputs=large.npz", option]
    done = npucore(*command, preexec_fn=limit("RLIMIT_FSIZE", 10))
    assert (done.returncode, "File too large" in done.stderr) == (3, True)


@pytest.mark.parametrize(
    ("command", "status"),
    [("model run m.onnx --dim n=500000000", 2), ("run -c bytearray(1<<32)", 1)],
)
def test_too_little_memory(command, status, npucore, model):
    done = npucore(*command.split(), env=FEW_THREADS, preexec_fn=limit("RLIMIT_AS", 1900 << 20))
    (line,) = done.stderr.splitlines()
    assert (done.returncode, "out of memory" in line) == (status, True)
