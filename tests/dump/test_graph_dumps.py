"""Dumps of a session's graphs."""

import csv
import json
import re
import runpy
import shlex
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from npucore import asc
from npucore.backend import hookimpl
from npucore.device import Device, KernelError
from npucore.dump import DumpConfigWarning, compare, read_acl_config, read_dump
from npucore.graph import CustomOp, GraphBuilder, Session, plugin_init
from npucore.plugins import registry
from npucore.support.errors import UsageError

ROOT = Path(__file__).parents[2]
FP16 = {"ge.exec.precision_mode": "force_fp16"}
X = np.array([1, 2, 3], np.float32)


def chain(name="chain"):
    """-(x * x + 1), then its absolute value, which an Identity hands out."""
    builder = GraphBuilder(name)
    x = builder.input("x", np.float32, [3])
    total = builder.op("Add", builder.op("Mul", x, x, name="a"), 1.0, name="b")
    builder.output("y", builder.op("Abs", builder.op("Neg", total, name="c"), name="d"))
    return builder.build()


def run(graph, *feeds, dump=None, options=None, soc="Ascend910B1"):
    with (
        Device(soc, dump=dump, check="off"),
        plugin_init(),
        Session(FP16 | (options or {})) as session,
    ):
        session.add_graph(0, graph)
        return [session.run_graph(0, [feed]) for feed in feeds]


def files(folder):
    return {path.name.split(".")[1]: path for path in folder.rglob("*.*.*.*")}


def values(path):
    return [(tensor.role, tensor.logical().tolist()) for tensor in read_dump(path).tensors]


def acl(folder, **dump):
    (folder / "acl.json").write_text(json.dumps({"dump": {"dump_path": str(folder), **dump}}))
    return read_acl_config(folder / "acl.json")


def test_a_sink_hears_of_each_file(tmp_path):
    heard = []

    class Plugin:
        @hookimpl
        def npucore_dump_sink(self):
            return heard.append

    with registry().registered(Plugin()):
        run(chain(), X, dump=tmp_path)
    assert len(heard) == 5
    assert {written.op_name: written.path for written in heard} == files(tmp_path)


def test_every_node_is_dumped_under_the_vendors_path(tmp_path):
    run(chain(), X, dump=tmp_path)
    found = files(tmp_path)
    assert sorted(found) == ["Identity_4", "a", "b", "c", "d"]
    stamp, *folders, name = found["b"].relative_to(tmp_path).parts
    assert (len(stamp), folders) == (14, ["0", "chain", "1", "0"])
    assert name.startswith("Add.b.1.0.")
    assert values(found["b"]) == [("input", [1, 4, 9]), ("input", 1), ("output", [2, 5, 10])]
    assert {tensor.dtype_name for tensor in read_dump(found["b"]).tensors} == {"DT_FLOAT16"}


@pytest.mark.parametrize("groups", [1, 2])
def test_a_convolution_is_stored_in_tiles(tmp_path, groups):
    image = np.arange(24, dtype=np.float32).reshape(1, 4, 2, 3)
    weights = np.arange(24 // groups, dtype=np.float32).reshape(6, 4 // groups, 1, 1)
    builder = GraphBuilder("conv")
    x = builder.input("x", np.float32, image.shape)
    builder.output("y", builder.op("Conv", x, weights, name="conv", group=groups))
    (outputs,) = run(builder.build(), image, dump=tmp_path)
    given, kernel, result = read_dump(files(tmp_path)["conv"]).tensors
    assert (given.format_name, given.shape) == ("NC1HWC0", (1, 1, 2, 3, 16))
    assert given.stored()[0, 0, 1, 2].tolist() == [5, 11, 17, 23] + [0] * 12
    assert (kernel.format_name, kernel.sub_format) == ("FRACTAL_Z", {1: 0, 2: 2}[groups])
    np.testing.assert_array_equal(kernel.logical(original_format="NCHW"), weights)
    np.testing.assert_array_equal(result.logical(), outputs["y"])


def test_graph_options_choose_steps_layers_and_mode(tmp_path):
    options = {"enableDump": 1, "dumpPath": tmp_path, "dumpStep": "1", "dumpLayer": "c"}
    options = {f"ge.exec.{key}": value for key, value in (options | {"dumpMode": "input"}).items()}
    run(chain(), X, 2 * X, 3 * X, options=options)
    (path,) = tmp_path.rglob("*.*")
    assert (path.parent.name, values(path)) == ("1", [("input", [5, 17, 37])])


def test_statistics(tmp_path):
    chosen = {"dump_data": "stats", "dump_stats": ["Max"], "dump_list": [{"layer": ["b"]}]}
    run(chain(), X, dump=acl(tmp_path, **chosen))
    (row,) = csv.DictReader(files(tmp_path)["b"].read_text().splitlines())
    assert (row["Input/Output"], row["Count"], float(row["Max Value"])) == ("Output", "3", 10)


def test_ranges_and_blacklists(tmp_path):
    entry = {
        "model_name": "chain",
        "opname_range": [{"begin": "b", "end": "c"}],
        "optype_blacklist": [{"name": "Add", "pos": ["input1"]}],
        "opname_blacklist": [{"name": "c", "pos": ["output0"]}],
    }
    run(chain(), X, dump=acl(tmp_path, dump_level="op", dump_mode="all", dump_list=[entry]))
    assert {name: values(path) for name, path in files(tmp_path).items()} == {
        "b": [("input", [1, 4, 9]), ("output", [2, 5, 10])],
        "c": [("input", [2, 5, 10])],
    }


def test_a_watched_output_is_dumped_again_after_each_later_layer(tmp_path):
    entry = {"layer": ["a", "d"], "watcher_nodes": ["b"]}
    run(chain(), X, dump=acl(tmp_path, dump_scene="watcher", dump_list=[entry]))
    dumped = {name: values(path) for name, path in files(tmp_path).items()}
    assert dumped == {"b": [("output", [2, 5, 10])], "d_To_b": [("output", [2, 5, 10])]}


@pytest.mark.parametrize(
    ("entry", "remark"),
    [
        ({"model_name": "other"}, "which ran 'chain'"),
        ({"layer": ["e"]}, "there is no node 'e'"),
        ({"model_name": "chain", "opname_range": [{"begin": "c", "end": "a"}]}, "no nodes run"),
    ],
)
def test_a_list_that_selects_nothing_says_so(tmp_path, entry, remark):
    with pytest.warns(DumpConfigWarning, match=remark):
        run(chain(), X, dump=acl(tmp_path, dump_level="op", dump_list=[entry]))
    assert files(tmp_path) == {}


def test_only_the_node_that_overflows_is_dumped_with_its_record(tmp_path):
    run(chain(), X, 100 * X, dump=acl(tmp_path, dump_debug="on"))
    found = files(tmp_path)
    assert {name: path.parent.name for name, path in found.items()} == {
        "a": "1",
        "Node_OpDebug": "1",
    }
    assert values(found["a"])[-1] == ("output", [10000, 40000, np.inf])
    (record,) = read_dump(found["Node_OpDebug"]).tensors
    assert record.size == 2048
    assert struct.unpack_from("<I", record.raw()) == (0x5A5A5A5A,)
    assert struct.unpack_from("<3Q", record.raw(), 24) == (1, 0, 0)  # model, stream, task


def test_graphs_of_one_name_keep_apart_and_inside_the_folder(tmp_path):
    with Device(dump=tmp_path / "out"), plugin_init(), Session() as session:
        for graph_id in (0, 1):
            session.add_graph(graph_id, chain("../.."))
            session.run_graph(graph_id, [X])
    folders = sorted(path.parts[-4:-2] for path in (tmp_path / "out").rglob("Mul.*"))
    assert folders == [("_____", "1"), ("_____", "2")]


def run_kernel(launch, options=None):
    op = CustomOp(type="Mine", run=launch)
    builder = GraphBuilder("custom")
    builder.output("y", builder.custom(op, builder.input("x", np.float32, [1, 256]), name="mine"))
    with plugin_init(), Session(options, custom_ops=[op]) as session:
        session.add_graph(0, builder.build())
        session.run_graph(0, [np.ones((1, 256), np.float32)])


@asc.jit
def idle(x: asc.GlobalAddress, y: asc.GlobalAddress):
    pass


@asc.jit
def stuck(x: asc.GlobalAddress, y: asc.GlobalAddress):
    asc.wait_flag(asc.HardEvent.MTE2_V, 0)


def test_the_kernel_of_a_custom_op_is_dumped_once(tmp_path):
    with Device(dump=tmp_path, check="off"):
        run_kernel(idle[1])
    assert [len(list(tmp_path.rglob(f"*.{name}.*"))) for name in ("idle", "mine")] == [1, 1]


@pytest.mark.parametrize(("level", "pattern"), [(1, "*.stuck.*"), (2, "exception_info.*")])
def test_a_session_dumps_the_fault_of_a_custom_op(tmp_path, monkeypatch, level, pattern):
    monkeypatch.setenv("ASCEND_WORK_PATH", str(tmp_path))
    with Device(), pytest.raises(KernelError):
        run_kernel(stuck[1], {"ge.exec.enable_exception_dump": level})
    assert len(list(tmp_path.glob(f"extra-info/data-dump/0/{pattern}"))) == 1


def test_the_exception_dump_is_no_option_of_a_graph():
    with plugin_init(), Session() as session, pytest.raises(UsageError, match="not of a graph"):
        session.add_graph(0, chain(), {"ge.exec.enable_exception_dump": 1})


def npucore(*arguments, cwd):
    command = [sys.executable, "-m", "npucore", *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)


CHILD = """
import multiprocessing
from npucore.graph import Graph, Session, plugin_init

def work():
    graph = Graph.load("chain.onnx")
    with plugin_init(), Session() as session:
        session.add_graph(0, graph)
        session.run_graph(0, graph.random_feeds(0, {}))

if __name__ == "__main__":
    work()
    child = multiprocessing.get_context("spawn").Process(target=work)
    child.start()
    child.join()
"""


def test_the_command_line_reaches_a_spawned_child(tmp_path):
    onnx.save(chain().model, tmp_path / "chain.onnx")
    (tmp_path / "script.py").write_text(CHILD)
    done = npucore("run", "--dump", "out", "script.py", cwd=tmp_path)
    assert sorted(files(tmp_path / "out")) == ["Identity_4", "a", "b", "c", "d"], done.stderr
    result = compare(tmp_path / "out", tmp_path / "out")
    assert (result.run.earlier, sum(row.op_name == "d" for row in result.tensors)) == (0, 4)


def test_model_run_takes_an_acl_json(tmp_path):
    onnx.save(chain().model, tmp_path / "chain.onnx")
    acl(tmp_path, dump_list=[{"model_name": "chain", "layer": ["c"]}])
    done = npucore("model", "run", "chain.onnx", "--acl-config", "acl.json", cwd=tmp_path)
    assert (done.returncode, list(files(tmp_path))) == (0, ["c"]), done.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--dump", "script.py"], "is a file"),
        (["--dump", ""], "is empty"),
        (["--acl-config", "absent.json"], "EP0004"),
        (["--dump", "out", "--acl-config", "acl.json"], "not both"),
    ],
)
def test_a_wrong_option_is_refused_before_the_script_runs(tmp_path, options, cause):
    (tmp_path / "script.py").write_text("print('ran')")
    done = npucore("run", *options, "script.py", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


@pytest.mark.slow
def test_the_manuals_comparison_of_resnet18_on_two_chips(tmp_path):
    pytest.importorskip("huggingface_hub")
    runpy.run_path(str(ROOT / "benchmarks" / "models.py"))["prepare"]("resnet18", tmp_path)
    page = (ROOT / "docs" / "dumps.md").read_text(encoding="utf-8")
    commands = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    lines = re.findall(r"^npucore (.*)$", commands, re.MULTILINE)
    done = [npucore(*shlex.split(line), cwd=tmp_path) for line in lines]
    assert [each.returncode for each in done] == [0, 0, 0, 0, 3], [each.stderr for each in done]
    # 20 Conv, 17 Relu, 8 Add, two pools, Flatten and Gemm.
    assert len(list((tmp_path / "310p3").rglob("*.*"))) == 49
    assert f"This ends in `{done[2].stdout.splitlines()[-1]}`" in page
    assert "The first op that diverges is /" in done[4].stdout
