"""TensorFlow models, against NumPy."""

import sys

import numpy as np
import onnxruntime
import pytest

from npucore.contract.errors import BackendError, UsageError
from npucore.graph import Graph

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


@pytest.mark.slow
def test_an_op_that_onnx_lacks_keeps_its_type(tf, tmp_path):
    with tf.Graph().as_default() as source:
        tf.math.digamma(tf.compat.v1.placeholder(tf.float32, [4], name="x"), name="y")
    (tmp_path / "g.pb").write_bytes(source.as_graph_def().SerializeToString())
    graph = Graph.from_tensorflow(tmp_path / "g.pb")
    assert ("tensorflow", "Digamma") in [(node.domain, node.type) for node in graph.nodes]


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
