"""Graphs from ONNX files. Plain onnxruntime runs what was loaded, so no engine is involved."""

import contextlib
import os
import subprocess
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from npucore.graph import Graph
from npucore.support.errors import UsageError

WEIGHT = np.arange(2048, dtype=np.float32).reshape(2, 1024)


def parse(text, opset=17):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> {text}')


def run(graph, **feeds):
    session = onnxruntime.InferenceSession(graph.model.SerializeToString())
    return session.run(None, graph.check_feeds(feeds) | dict(graph.weights))


def dense():
    model = parse("dense (float[n, 2] x) => (float[n, 1024] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(WEIGHT, "w"))
    return model


def save_external(folder, location=None):
    folder.mkdir(exist_ok=True)
    path = folder / "dense.onnx"
    onnx.save(dense(), path, save_as_external_data=True, location="dense.data")
    if location is not None:
        model = onnx.load(path, load_external_data=False)
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
    return path


def refusal(path):
    with pytest.raises(UsageError) as caught:
        Graph.load(path)
    assert str(path) in str(caught.value)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_a_graph_describes_itself_and_leaves_the_source_alone():
    model = dense()
    graph = Graph.from_onnx(model)
    assert model == dense()
    assert [(i.name, i.dtype, i.shape) for i in graph.inputs] == [("x", np.float32, ("n", 2))]
    assert (graph.node_count, graph.input_count, graph.output_count) == (2, 1, 1)
    assert [node.type for node in graph.nodes] == ["Data", "MatMul"]
    assert graph.nodes[0].attributes["_host_tensor"] is True
    assert graph.model.ByteSize() < 200
    assert not graph.weights["w"].flags.writeable
    np.testing.assert_array_equal(run(graph, x=[[1, 2]])[0], [WEIGHT[0] + 2 * WEIGHT[1]])


def test_external_data_is_read_once(tmp_path):
    big = np.ones((2, 1 << 20), np.float16)
    model = parse("g (float16[2, n] x) => (float16[2, n] y) { y = Add(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(big, "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    Graph.from_onnx(dense())
    tracemalloc.start()
    graph = Graph.load(tmp_path / "m.onnx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * big.nbytes
    np.testing.assert_array_equal(graph.weights["w"], big, strict=True)


def test_external_data_past_two_gibibytes(tmp_path):
    path, offset = save_external(tmp_path), 2**31 + 4096
    model = onnx.load(path, load_external_data=False)
    (entry,) = (e for e in model.graph.initializer[0].external_data if e.key == "offset")
    entry.value = str(offset)
    path.write_bytes(model.SerializeToString())
    with (tmp_path / "dense.data").open("wb") as file:
        file.seek(offset)
        file.write(WEIGHT.tobytes())
    np.testing.assert_array_equal(Graph.load(path).weights["w"], WEIGHT)
    (tmp_path / "dense.data").unlink()


def test_external_data_stays_in_the_folder(tmp_path):
    outside = tmp_path / "other.data"
    outside.write_bytes(WEIGHT.tobytes())
    for number, location in enumerate(["../other.data", str(outside), "link"]):
        path = save_external(tmp_path / str(number), location)
        (path.parent / "link").symlink_to(outside)
        assert "outside the model's folder" in refusal(path)


def test_a_cache_may_link_the_model_and_its_data(tmp_path):
    save_external(tmp_path / "blobs")
    (tmp_path / "snapshot").mkdir()
    for name in ("dense.onnx", "dense.data"):
        (tmp_path / "snapshot" / name).symlink_to(tmp_path / "blobs" / name)
    graph = Graph.load(tmp_path / "snapshot" / "dense.onnx")
    np.testing.assert_array_equal(graph.weights["w"], WEIGHT)


def test_bad_external_data_is_named(tmp_path):
    path, data = save_external(tmp_path), tmp_path / "dense.data"
    with pytest.raises(UsageError, match=r"use Graph\.load"):
        Graph.from_onnx(onnx.load(path, load_external_data=False))
    data.write_bytes(bytes(100))
    assert "cut short: 100 bytes of 8192" in refusal(path)
    data.write_bytes(b"version https://git-lfs.github.com/spec/v1\n")
    assert "Git LFS pointer" in refusal(path)
    data.unlink()
    assert "'dense.data', but the model's folder has no such file" in refusal(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\r\nsize 9\r\n", "Git LFS pointer"),
        (b"PK\x03\x04....", "zip archive"),
        (b"\n<!DOCTYPE html>", "web page"),
        (b"some notes\n", "not an ONNX model"),
        (dense().SerializeToString()[:4000], "cut short"),
        (parse("g (float x) => (float y) { y = Relu(x) }", 999).SerializeToString(), "opset 999"),
        (parse("g (float x) => (float y) { y = Relu(z) }").SerializeToString(), "reads 'z'"),
        (parse("g (float x) => (float y) { z = Relu(x) }").SerializeToString(), "include 'y'"),
        (parse("g (float x) => (float y) { y = Add(x, y) }").SerializeToString(), "cycle"),
        (parse("g (float x) => (float y) {y=Abs(x) y=Neg(x)}").SerializeToString(), "already"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_its_cause(tmp_path, content, cause):
    (tmp_path / "m.onnx").write_bytes(content)
    assert cause in refusal(tmp_path / "m.onnx").partition("m.onnx")[2]


def test_what_is_no_file_is_named(tmp_path):
    assert "No such file" in refusal(tmp_path / "absent.onnx")
    assert "it is a folder" in refusal(tmp_path)
    (tmp_path / "saved_model.pb").touch()
    assert "from_tensorflow" in refusal(tmp_path)


def test_every_truncation_is_refused(tmp_path):
    content = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }").SerializeToString()
    for length in range(len(content)):
        (tmp_path / "m.onnx").write_bytes(content[:length])
        refusal(tmp_path / "m.onnx")


@given(st.integers(0, 99), st.integers(0, 255))
def test_a_changed_byte_raises_only_usage_errors(tmp_path, position, byte):
    text = (
        "g (float[n] x) => (float[n] y) <float[1] c = {1}> { a = Add(x, c) y = Elu<alpha=2.>(a) }"
    )
    content = bytearray(parse(text).SerializeToString())
    content[position] = byte
    (tmp_path / "m.onnx").write_bytes(content)
    with contextlib.suppress(UsageError):
        graph = Graph.load(tmp_path / "m.onnx")
        assert len(graph.nodes) == graph.node_count


def nested(depth):
    model = parse("g (bool c, float x) => (float y) { y = Relu(x) }")
    graph = model.graph
    for level in range(depth):
        node = graph.node[0]
        node.op_type, node.input[0] = "If", "c"
        for branch in ("then_branch", "else_branch"):
            graph = node.attribute.add(name=branch, type=onnx.AttributeProto.GRAPH).g
            graph.node.append(helper.make_node("Relu", ["x"], [f"y{level}"]))
            graph.output.append(helper.make_tensor_value_info(f"y{level}", TensorProto.FLOAT, []))
    return model


def test_the_limit_of_nesting(tmp_path):
    assert run(Graph.from_onnx(nested(16)), c=False, x=3.0) == [3.0]
    for depth in (17, 60):
        (tmp_path / "m.onnx").write_bytes(nested(depth).SerializeToString())
        assert "nested more than 16 deep" in refusal(tmp_path / "m.onnx")


@pytest.mark.parametrize(("last", "cause"), [("Neg", "1,000,000 nodes"), ("my.F0", "64 deep")])
def test_the_limits_of_functions(last, cause):
    calls = [*(f"my.F{n}" for n in range(1, 30)), last]
    functions = "".join(
        f'<domain: "my", opset_import: ["": 17, "my": 1]> F{n} (a) => (c) {{ b={f}(a) c={f}(b) }}'
        for n, f in enumerate(calls)
    )
    with pytest.raises(UsageError, match=cause):
        Graph.from_onnx(parse("g (float x) => (float y) { y = my.F0(x) }" + functions))


def test_nodes_get_unique_names_and_an_order():
    model = parse("""g (float x) => (float y) {
        y = Neg(c)  c = Abs(b)  b = Exp(a)  a = Relu(x) }""")
    for node, name in zip(model.graph.node, ["n", "n", "n_1", ""], strict=True):
        node.name = name
    graph = Graph.from_onnx(model)
    assert [node.name for node in graph.nodes] == ["x", "Relu_3", "n_1", "n_2", "n"]
    assert run(graph, x=0.0) == [-1.0]


def test_branches_may_hold_weights_of_one_name():
    model = parse("""g (bool c) => (float[2, 1024] y) { y = If(c) <
        then_branch = t () => (float[2, 1024] r) { r = Neg(w) },
        else_branch = e () => (float[2, 1024] w) { } > }""")
    for factor, attribute in enumerate(model.graph.node[0].attribute, 1):
        attribute.g.initializer.append(numpy_helper.from_array(WEIGHT * factor, "w"))
    graph = Graph.from_onnx(model)
    assert len(graph.weights) == 2
    assert [child.type for child in graph.nodes[1].children] == ["Neg", "Identity"]
    np.testing.assert_array_equal(run(graph, c=True)[0], -WEIGHT)
    np.testing.assert_array_equal(run(graph, c=False)[0], 2 * WEIGHT)


def test_a_loop_reads_a_value_made_later_in_the_file():
    model = parse("""g (int64 n, float x) => (float y) {
        y = Loop(n, "", x) < body = b (int64 i, bool c, float s) => (bool d, float t) {
            d = Identity(c)  t = Add(s, step) } >
        step = Neg(x) }""")
    assert run(Graph.from_onnx(model), n=4, x=2.0) == [-6.0]


def test_large_constants_and_functions_become_plain():
    model = parse("""g (float[2, 1024] x) => (float[2, 1024] y) { y = mine.Twice(w) }
        <domain: "mine", opset_import: ["": 17]> Twice (a) => (b) { b = Add(a, a) }""")
    model.opset_import.add(domain="mine", version=1)
    constant = helper.make_node("Constant", [], ["w"], value=numpy_helper.from_array(WEIGHT))
    model.graph.node.insert(0, constant)
    graph = Graph.from_onnx(model)
    assert [node.type for node in graph.nodes] == ["Data", "Identity", "Add"]
    np.testing.assert_array_equal(run(graph, x=WEIGHT)[0], 2 * WEIGHT)


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"X": [[1, 2]]}, "no input 'X'; did you mean x?"),
        ({}, "input 'x' (float32 [n, 2]) is missing"),
        ({"x": np.ones((1, 2))}, "input 'x' is float64, and the model takes float32"),
        ({"x": [[1, 2, 3]]}, "input 'x' has the shape [1, 3], and the model takes [n, 2]"),
        ({"x": [1, 2]}, "has the shape [2]"),
        ({"x": [[1, 2], [3]]}, "input 'x' cannot be made an array"),
        ([[[1, 2]], [[1, 2]]], "2 inputs were given"),
    ],
)
def test_a_wrong_feed_is_named(feeds, message):
    with pytest.raises(UsageError) as caught:
        Graph.from_onnx(dense()).check_feeds(feeds)
    assert message in str(caught.value)


def test_feeds_may_be_strided_or_big_endian():
    (fed,) = Graph.from_onnx(dense()).check_feeds([WEIGHT.astype(">f4").T]).values()
    assert fed.flags.c_contiguous
    np.testing.assert_array_equal(fed, WEIGHT.T, strict=True)


def fed(onnx_type, value):
    graph = Graph.from_onnx(
        parse(f"g ({onnx_type}[n] x) => ({onnx_type}[n] y) {{ y = Identity(x) }}", 23)
    )
    return graph.check_feeds([value])["x"]


@pytest.mark.parametrize(
    ("onnx_type", "given", "rounded"),
    [
        # bfloat16 has steps of 2 from 256 on, so 257 and 259 are ties.
        ("bfloat16", np.float32([257, 259, 257.01, -np.inf]), [256, 260, 258, -np.inf]),
        ("bfloat16", np.float32([3.39e38, np.nan]), [255 * 2.0**120, np.nan]),
        ("bfloat16", [1, 2.5], [1, 2.5]),
        ("float8e4m3fn", np.float32([17, 460]), [16, 448]),
        ("float8e5m2", np.float32([9, np.inf]), [8, np.inf]),
        ("float4e2m1", np.float32([2.5, -6.9]), [2, -6]),
        ("int4", np.int8([-8, 7]), [-8, 7]),
        ("uint4", [0, 15], [0, 15]),
    ],
)
def test_a_type_that_npy_lacks_is_fed_from_a_wider_one(onnx_type, given, rounded):
    array = fed(onnx_type, given)
    assert array.dtype.name.replace("_", "").startswith(onnx_type)
    np.testing.assert_array_equal(array.astype(np.float64), rounded)


@pytest.mark.parametrize(
    ("onnx_type", "given", "message"),
    [
        ("bfloat16", np.float32([1, -3.4e38]), "holds -3.4e+38, which bfloat16 cannot"),
        ("bfloat16", [1e39], "holds 1e+39, which bfloat16 cannot"),
        ("bfloat16", np.uint16([16256]), "is uint16, and the model takes bfloat16 or float32"),
        ("float8e4m3fn", np.float32([470]), "holds 470"),
        ("float8e4m3fn", np.float32([np.inf]), "holds inf"),
        ("float4e2m1", np.float32([7.1]), "holds 7.1"),
        ("float4e2m1", np.float32([np.nan]), "holds nan"),
        ("int4", np.int64([8]), "holds 8, which int4 cannot"),
        ("uint4", [-1], "holds -1"),
        ("int4", [0.5], "is float64"),
        ("float16", np.float32([1]), "is float32, and the model takes float16"),
    ],
)
def test_a_value_that_the_narrow_type_cannot_hold_is_refused(onnx_type, given, message):
    with pytest.raises(UsageError) as caught:
        fed(onnx_type, given)
    assert f"input 'x' {message}" in str(caught.value)


def test_bfloat16_that_numpy_saved_as_bytes_is_read_back(tmp_path):
    np.save(tmp_path / "x.npy", np.array([1.5, -96], ml_dtypes.bfloat16))
    assert fed("bfloat16", np.load(tmp_path / "x.npy")).tolist() == [1.5, -96]


@pytest.mark.parametrize(
    ("name", "start", "size"),
    [("a.onnx", b"IMOD", 256), ("a.OM", b"PK\x03\x04", 256), ("a.om", b"IMOD", 2**31 + 1)],
)
def test_an_offline_model_says_what_to_pass(tmp_path, name, start, size):
    with (tmp_path / name).open("wb") as file:
        file.write(start)
        file.truncate(size)
    assert "pass the ONNX or TensorFlow model that ATC was given" in refusal(tmp_path / name)


def test_an_onnx_file_with_the_suffix_of_an_offline_model_loads(tmp_path):
    onnx.save(dense(), tmp_path / "dense.om")
    assert Graph.load(tmp_path / "dense.om").name == "dense"


def test_random_feeds_repeat_and_fit():
    graph = Graph.from_onnx(
        parse("g (float16[b, n] x, int64[n] ids) => (float16[b, n] y) { y = Relu(x) }")
    )
    feeds = graph.check_feeds(graph.random_feeds(1, {"n": 50}))
    assert feeds["x"].shape == (1, 50)
    assert set(feeds["ids"]) == {0, 1}
    np.testing.assert_array_equal(feeds["x"], graph.random_feeds(1, {"n": 50})["x"])
    assert (feeds["x"] != graph.random_feeds(2, {"n": 50})["x"]).any()
    with pytest.raises(UsageError, match="no dimension 'N'; did you mean n"):
        graph.random_feeds(dims={"N": 2})
    with pytest.raises(UsageError, match="more than 2 GiB"):
        graph.random_feeds(dims={"n": 10**12})


def test_telemetry_is_switched_off_before_onnxruntime_loads():
    code = """
import os, sys
class Stop:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"))
            sys.exit()
sys.meta_path.insert(0, Stop())
from npucore.graph._load import newest_opset
newest_opset()
"""
    env = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", code], env=env).strip() == b"1"


def test_the_package_loads_onnx_only_on_use():
    code = "import sys, npucore.graph; sys.exit('onnx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
