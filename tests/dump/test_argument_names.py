"""A launch's dumps carry the names of its arguments."""

import csv
import json

import numpy as np
import pytest
from click.testing import CliRunner

from npucore import asc, dump
from npucore.cli.main import main
from npucore.contract.dump_config import Scene
from npucore.device import Device, KernelError

pytestmark = pytest.mark.filterwarnings("ignore:.*pyasc rejects the list")
X = np.arange(8, dtype=np.int32)


@asc.jit
def add_first(extras, x, total, scratch, at: int, accumulate: int):
    source, target = asc.GlobalTensor(), asc.GlobalTensor()
    source.set_global_buffer(x)
    target.set_global_buffer(total)
    value = source.get_value(at)
    if accumulate > 0:
        value += target.get_value(0)
    target.set_value(0, value)


add_first.set_arg_info_list(scratch="workspace")


def launch(config, at=3, accumulate=0):
    with Device(dump=config):
        add_first[1]([X + 1, X + 2], X, np.zeros(1, np.int32), X + 3, at, accumulate)


def only(folder):
    (path,) = (p for p in folder.rglob("*") if p.is_file() and p.suffix != ".py")
    return path


def command(*words):
    return CliRunner().invoke(main, ["dump", *map(str, words)])


def test_each_tensor_has_its_arguments_name(tmp_path):
    launch(tmp_path)
    read = dump.read_dump(only(tmp_path))
    names = ["extras[0]", "extras[1]", "x", "total", "scratch"]
    assert ([tensor.name for tensor in read.tensors], read.attrs) == (names, {})
    assert read.tensors[1].logical().tolist() == (X + 2).tolist()
    shown = json.loads(command("show", "--json", read.path).stdout)
    assert [tensor["name"] for tensor in shown["tensors"]] == names
    assert "extras[1]" in command("show", read.path).stdout


@pytest.mark.parametrize("scene", [Scene.NORM, Scene.BRIEF])
def test_the_dump_of_a_fault_has_them_too(tmp_path, scene):
    with pytest.raises(KernelError):
        launch(dump.DumpConfig(scene=scene, scene_path=tmp_path), at=8)
    assert [tensor.name for tensor in dump.read_dump(only(tmp_path)).outputs] == ["total"]


def test_an_export_says_which_file_holds_which_argument(tmp_path):
    launch(tmp_path / "run")
    written = dump.export(tmp_path / "run", tmp_path / "out")
    (index,) = (tmp_path / "out").rglob("*.names.json")
    files = {name: index.with_name(file) for file, name in json.loads(index.read_text()).items()}
    assert set(files.values()) == set(written)
    assert np.load(files["total"]).tolist() == [3]
    again = dump.compare(tmp_path / "run", tmp_path / "out")
    assert {row.verdict for row in again.tensors} == {"equal"}


@pytest.mark.parametrize("name", ["total", "add_first.total", "add_first"])
def test_a_golden_array_may_be_named_after_the_argument(tmp_path, name):
    launch(tmp_path / "run")
    np.savez(tmp_path / "golden.npz", x=X, **{name: np.array([4], np.int32)})
    table = tmp_path / "table.csv"
    done = command("compare", tmp_path / "run", tmp_path / "golden.npz", "--output", table)
    assert "add_first, in output 0 (total)." in done.stdout
    rows = csv.DictReader(table.read_text().splitlines())
    assert {row["name"]: row["verdict"] for row in rows} == {"x": "equal", "total": "diverged"}


@pytest.mark.parametrize("other", ["b", "renamed", ""])
def test_two_dumps_pair_by_name_and_otherwise_by_index(tmp_path, other):
    def write(path, **arrays):
        tensors = [dump.DumpTensor.from_array(v, "input", name=k) for k, v in arrays.items()]
        dump.write_dump(tmp_path / path, "op", tensors)

    write("ours", b=X)
    write("theirs", **({"a": X + 1, "b": X} if other == "b" else {other: X}))
    first, *_ = dump.compare(tmp_path / "ours", tmp_path / "theirs").tensors
    assert (first.name, first.verdict) == ("b", "equal")


@pytest.mark.parametrize("value", ["not JSON", '["a", "b"]', "[1]", "[" * 5000], ids=range(4))
def test_names_that_do_not_fit_the_tensors_stay_a_plain_attribute(tmp_path, value):
    attrs = {"npucore.names": value}
    dump.write_dump(tmp_path / "op", "op", [dump.DumpTensor.from_array(X, "input")], attrs=attrs)
    read = dump.read_dump(tmp_path / "op")
    assert (read.tensors[0].name, read.attrs) == ("", attrs)
