"""TensorFlow models, against NumPy."""

import os
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

from npucore.graph import CustomOp, Graph, GraphWarning, InferSession, check
from npucore.support.errors import BackendError, NotModelledError, UsageError

WEIGHT = np.random.default_rng(0).standard_normal((4, 300), np.float32)
X = np.random.default_rng(1).standard_normal((3, 4), np.float32)


@pytest.fixture
def tf():
    pytest.importorskip("tf2onnx")
    return pytest.importorskip("tensorflow")


def run(graph, **feeds):
    session = onnxruntime.InferenceSession(graph.model.SerializeToString())
    values = session.run(None, graph.check_feeds(feeds) | dict(graph.weights))
    return {info.name: value for info, value in zip(graph.outputs, values, strict=True)}


@pytest.mark.slow
def test_a_saved_model_keeps_its_signatures_names(tf, tmp_path):
    module = tf.Module()
    module.weight = tf.Variable(WEIGHT)

    @tf.function(input_signature=[tf.TensorSpec([None, 4], name="pixels")])
    def serve(pixels):
        scores = tf.nn.relu(pixels @ module.weight)
        return {"scores": scores, "best": tf.argmax(scores, 1)}

    tf.saved_model.save(module, str(tmp_path), signatures=serve)
    got = run(Graph.from_tensorflow(tmp_path), pixels=X)
    np.testing.assert_allclose(got["scores"], np.maximum(X @ WEIGHT, 0), atol=1e-5)
    np.testing.assert_array_equal(got["best"], (X @ WEIGHT).argmax(1))
    with pytest.raises(UsageError, match=r"no signature 'other', only \['serving_default'\]"):
        Graph.from_tensorflow(tmp_path, signature="other")


@pytest.mark.slow
def test_a_frozen_graph_def(tf, tmp_path):
    path = tmp_path / "frozen.pb"
    with tf.Graph().as_default() as source:
        x = tf.compat.v1.placeholder(tf.float32, [None, 4], name="x")
        tf.nn.relu(tf.matmul(x, WEIGHT, name="dense"), name="scores")
    path.write_bytes(source.as_graph_def().SerializeToString())
    whole = run(Graph.from_tensorflow(path), x=X)
    np.testing.assert_allclose(whole["scores"], np.maximum(X @ WEIGHT, 0), atol=1e-5)
    part = run(Graph.from_tensorflow(path, inputs=["x"], outputs=["dense:0"]), x=X)
    np.testing.assert_allclose(part["dense:0"], X @ WEIGHT, atol=1e-5)
    with pytest.raises(UsageError, match="no node 'score'; did you mean scores"):
        Graph.from_tensorflow(path, outputs=["score"])
    with pytest.raises(UsageError, match="from_tensorflow"):
        Graph.load(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(UsageError, match="cut short"):
        Graph.from_tensorflow(path)


def frozen(tf, folder, compute):
    with tf.Graph().as_default() as source:
        compute(tf.compat.v1.placeholder(tf.float32, [3, 4], name="x"))
    (folder / "g.pb").write_bytes(source.as_graph_def().SerializeToString())
    return Graph.from_tensorflow(folder / "g.pb")


@pytest.mark.slow
def test_an_op_that_the_converter_lacks_is_named_unless_a_custom_op_runs_it(tf, tmp_path):
    graph = frozen(tf, tmp_path, lambda x: tf.negative(tf.math.digamma(x, name="psi"), name="y"))
    assert ("tensorflow", "Digamma") in [(node.domain, node.type) for node in graph.nodes]
    with pytest.raises(NotModelledError, match=r"Digamma \(node 'psi'\); .* give a CustomOp"):
        check(graph, [X])
    op = CustomOp(type="Digamma", run=lambda x, y, **_: np.copyto(y, x))
    assert 0 < check(graph, [X], custom_ops=[op]).outputs["y"].relative < 2**-11


@pytest.mark.slow
def test_a_failed_conversion_is_named_though_onnx_has_an_operator_of_that_name(tf, tmp_path):
    graph = frozen(tf, tmp_path, lambda x: tf.transpose(x, [1, 0], name="fixed"))
    assert check(graph, [X]).outputs["fixed"].relative < 2**-11
    graph = frozen(tf, tmp_path, lambda x: tf.transpose(x, tf.argsort(x[0, :2]), name="open"))
    with pytest.raises(NotModelledError, match=r"Transpose \(node 'open'\)"):
        check(graph, [X])


@pytest.mark.slow
def test_a_keras_export_converts_in_silence(tf, tmp_path):
    layers = tf.keras.layers
    model = tf.keras.Sequential([layers.Input((4,), name="x"), layers.Dense(2, "softmax")])
    model.export(str(tmp_path / "net"), verbose=False)
    graph = Graph.from_tensorflow(tmp_path / "net")
    assert graph.name == "net"
    np.testing.assert_allclose(*run(graph, x=X).values(), model(X), atol=1e-6)
    np.testing.assert_allclose(*InferSession(tmp_path / "net").infer([X]), model(X), atol=2e-3)
    code = """
import os, sys
from npucore.graph import Graph
Graph.from_tensorflow(sys.argv[1])
assert "TF_CPP_MIN_LOG_LEVEL" not in os.environ
"""
    plain = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    command = [sys.executable, "-c", code, tmp_path / "net"]
    done = subprocess.run(command, env=plain, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.slow
def test_an_input_of_unknown_shape_needs_a_rank(tf, tmp_path):
    with tf.Graph().as_default() as source:
        x = tf.nn.relu(tf.compat.v1.placeholder(tf.float32, name="x"), name="relu")
        tf.matmul(x, WEIGHT, name="y")
    (path := tmp_path / "g.pb").write_bytes(source.as_graph_def().SerializeToString())
    with pytest.raises(UsageError, match="input 'x' has an unknown shape"):
        Graph.from_tensorflow(path)
    got = run(Graph.from_tensorflow(path, ranks={"x": 2}), x=X)["y"]
    np.testing.assert_allclose(got, np.maximum(X, 0) @ WEIGHT, atol=1e-5)
    del (short := source.as_graph_def()).node[2:]
    path.write_bytes(short.SerializeToString())
    with pytest.warns(GraphWarning, match="taken for a scalar"):
        assert Graph.from_tensorflow(path).inputs[0].shape == ()


def test_a_keras_file_says_how_to_export_it(tmp_path):
    (tmp_path / "net.keras").write_bytes(b"PK\x03\x04")
    with pytest.raises(UsageError, match=r"model\.export\(folder\)"):
        Graph.from_tensorflow(tmp_path / "net.keras")


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    with pytest.raises(UsageError, match=r"no saved_model\.pb"):
        Graph.from_tensorflow(tmp_path)
    (tmp_path / "saved_model.pb").touch()
    with pytest.raises(BackendError, match=r"-m pip install tensorflow .tf2onnx"):
        Graph.from_tensorflow(tmp_path)


def test_an_oversized_graph_is_refused_before_tensorflow_loads(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    with (tmp_path / "saved_model.pb").open("wb") as file:
        file.truncate(2**31)
    with pytest.raises(UsageError, match="at most 2 GiB"):
        Graph.from_tensorflow(tmp_path)
