"""No output takes the place of a file of another kind, or of one that the run reads."""

import io
import json
import os
import shutil
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from slow_kit import slow_after

from npucore.cli.main import main

STORED = Path(__file__).parents[1] / "stored" / "0.1"
MODEL = """<ir_version: 8, opset_import: ["": 17]>
    g (float[2] x) => (float[2] y) { [square] s = Mul(x, x) [root] y = Sqrt(s) }"""
GIVEN = "m.onnx --inputs in.npz"
# Each ends in the option that names the file.
WRITERS = {
    f"model run {GIVEN} --output": "o.npz",
    f"model run {GIVEN} --report": "o.json",
    f"model run {GIVEN} --trace": "o.json",
    f"model run {GIVEN} --plot": "o.pdf",
    f"model check {GIVEN} --plot": "o.png",
    "model check m.onnx --plot": "o.svg",
    f"model check {GIVEN} --report": "o.json",
    f"model tune {GIVEN} --output": "o.cfg",
    "dump compare dumps dumps --output": "o.csv",
}
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links")


def call(command):
    return CliRunner().invoke(main, command.split())


def saved(save):
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def foreign():
    pictures = [
        saved(lambda to, form=form: Figure((11, 8.5), 130).savefig(to, format=form))
        for form in ("png", "svg", "pdf")
    ]
    texts = ["print(6 * 7)\n", "precious\n", "numpy\nonnx\n", "a,b\n1,2\n", "import x\nsquare\n"]
    texts += ['{"format": 1}', '{"traceEvents":[]}', "[" * 5000, '{"format":' * 5000]
    arrays = [saved(lambda to, name=name: np.savez(to, **{name: [1]})) for name in ("x", "labels")]
    return [*pictures, *arrays, b"PK\x03\x04", b"\0\xff", *(text.encode() for text in texts)]


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.parser.parse_model(MODEL), "m.onnx")
    np.savez("in.npz", x=np.array([300, 400], np.float32))
    call("model run m.onnx --dump dumps")


@pytest.mark.parametrize("command", WRITERS)
def test_only_an_empty_file_or_an_earlier_output_is_replaced(command, model, foreign):
    path = Path(WRITERS[command])
    for content in foreign:
        path.write_bytes(content)
        done = call(f"{command} {path}")
        assert (done.exit_code, path.read_bytes()) == (2, content)
        assert "would overwrite a file that is not" in done.stderr
    path.write_bytes(b"")
    for _ in range(2):
        os.utime(path, (0, 0))
        assert call(f"{command} {path}").exit_code in (0, 3)
        assert path.stat().st_mtime > 0 < path.stat().st_size


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("model check m.onnx --report", "report.json"),
        ("model tune m.onnx --output", "keep_dtype.cfg"),
    ],
)
def test_a_file_of_the_first_release_is_replaced(command, name, model):
    shutil.copyfile(STORED / name, name)
    assert call(f"{command} {name}").exit_code == 0
    assert Path(name).read_bytes() != (STORED / name).read_bytes()


def test_the_outputs_of_this_model_or_of_an_earlier_run_are_replaced(model):
    np.savez("o.npz", y=np.ones(5))
    onnx.save(onnx.parser.parse_model(MODEL.replace(" y", " z")), "other.onnx")
    for name, output in ("m.onnx", "y"), ("other.onnx", "z"):
        assert call(f"model run {name} --output o.npz").exit_code == 0
        with np.load("o.npz") as arrays:
            assert arrays[output].shape == (2,)


def test_a_report_is_no_trace_and_no_dump_folder(model):
    call("model run m.onnx --report r.json --trace t.json")
    for options in ("--trace r.json", "--report t.json", "--dump r.json", "--dump d --report d"):
        assert call(f"model run m.onnx {options}").exit_code == 2
    assert "findings" in json.loads(Path("r.json").read_text())
    assert "traceEvents" in json.loads(Path("t.json").read_text())


def test_an_export_writes_nothing_if_one_file_is_in_the_way(model):
    for _ in range(2):
        assert call("dump export dumps --output out").exit_code == 0
    *others, last = sorted(Path("out").rglob("*.npy"))
    for path in others:
        path.unlink()
    last.write_text("notes")
    assert call("dump export dumps --output out").exit_code == 2
    assert (list(Path("out").rglob("*.npy")), last.read_text()) == ([last], "notes")


@pytest.fixture
def earlier(tmp_path):
    shutil.copyfile(STORED / "report.json", tmp_path / "r.json")
    return lambda: (tmp_path / "r.json").read_bytes() == (STORED / "report.json").read_bytes()


@posix
@pytest.mark.parametrize("argument", ["r.json", "--base=./r.json", "-br.json", "soft", "hard"])
def test_an_argument_is_an_input_under_any_name(argument, earlier, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("main.py").touch()
    Path("soft").symlink_to("r.json")
    Path("hard").hardlink_to("r.json")
    done = call(f"run --report {tmp_path}/../{tmp_path.name}/r.json main.py {argument}")
    assert (done.exit_code, earlier()) == (2, True)
    assert "would overwrite the input" in done.stderr


def test_standard_input_is_an_input(npucore, script, earlier, tmp_path):
    with (tmp_path / "r.json").open() as file:
        done = npucore("run", "--report=r.json", script(""), stdin=file)
    assert (done.returncode, earlier()) == (2, True)


READERS = {
    "itself": "read()",
    "a program": "subprocess.run('grep -o Small r.json | head -1', shell=True)",
    "after a checkpoint": "overflow(); os.chdir('/'); read(sys.path[0] + '/r.json')",
    "a symbolic link": "os.symlink('r.json', 'soft'); read('soft')",
    "a hard link": "read('hard')",
    "an exit handler": "atexit.register(read)",
    "a spawned child": "multiprocessing.get_context('spawn').Process(target=read).start()",
}


@posix
@pytest.mark.parametrize(
    ("reader", "socs"),
    slow_after(
        2, [*((name, "Ascend910B1") for name in READERS), ("itself", "Ascend910B1,Ascend910B2")]
    ),
)
def test_a_script_that_reads_the_earlier_report_keeps_it(
    reader, socs, npucore, script, earlier, tmp_path
):
    (tmp_path / "hard").hardlink_to(tmp_path / "r.json")
    name = script(f"""
        import json
        def read(path="r.json"):
            print(*json.load(open(path))["socs"])
        if __name__ == "__main__":
            {READERS[reader]}
    """)
    done = npucore("run", "--report=r.json", f"--soc={socs}", name)
    assert (done.returncode, earlier()) == (2, True)
    assert "Small\n" in done.stdout + done.stderr
    assert "that the run itself uses" in done.stderr


def test_a_script_may_look_at_a_report_that_displaced_nothing(npucore, script, report):
    name = script("import json; print(json.load(open('r.json'))['finished'])")
    done = npucore("run", "--report=r.json", name)
    assert (done.returncode, done.stdout, report()) == (0, "False\n", (True, []))


def test_a_script_may_move_the_earlier_report_away(npucore, script, earlier, report, tmp_path):
    assert npucore("run", "--report=r.json", script("os.rename('r.json', 'old')")).returncode == 0
    assert (tmp_path / "old").read_bytes() == (STORED / "report.json").read_bytes()
    assert report() == (True, [])


@posix
@pytest.mark.parametrize(
    ("option", "writer"),
    slow_after(
        2,
        [
            (
                "--report=out.png",
                "file = open('out.png', 'a'); overflow(); file.write('mine'); file.close()",
            ),
            ("--report=out.png", "os.system('printf mine > out.png'); overflow()"),
            ("--trace=out.png", "os.system('printf mine > out.png'); clean()"),
            ("--plot=out.png", "print(end='mine', file=open('out.png', 'w'), flush=True)"),
        ],
    ),
)
def test_a_file_that_appears_during_the_run_stays(option, writer, npucore, script, tmp_path):
    done = npucore("run", option, script(writer))
    assert (done.returncode, (tmp_path / "out.png").read_text()) == (2, "mine")


def test_an_empty_module_that_the_script_imports_stays(npucore, script, write):
    module = write("package/__init__.py", "")
    done = npucore("run", f"--trace={module}", script("import package"))
    assert (done.returncode, module.read_text()) == (2, "")


def test_each_socs_file_is_checked_before_any_run(npucore, script, write):
    other = write("t.Ascend910B2.json", "mine")
    for options in (["--trace=t.json"], ["--trace=r.json", "--report=r.Ascend910B1.json"]):
        done = npucore("run", "--soc=Ascend910B1,Ascend910B2", *options, script(""))
        assert (done.returncode, done.stdout, other.read_text()) == (2, "", "mine")


@posix
def test_streams_take_any_output(npucore, script):
    done = npucore("run", "--report=/dev/stdout", "--trace=/dev/null", script("clean()"))
    assert (done.returncode, json.loads(done.stdout)["finished"]) == (0, True)
