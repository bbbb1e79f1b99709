"""The builder, with plain onnxruntime to run what it builds."""

import numpy as np
import onnxruntime
import pytest

from npucore.graph import GraphBuilder
from npucore.support.errors import UsageError


def run(graph, variables=None, **feeds):
    session = onnxruntime.InferenceSession(graph.model.SerializeToString())
    fed = {**graph.check_feeds(feeds), **graph.weights, **(variables or graph.variables)}
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, fed), strict=True))


def test_arithmetic_matches_numpy():
    def formula(x, matrix):
        return -(2 - x) * 3 / (1 + x) @ matrix + 1 / (np.float32([[2, 4]]) @ (0.5 * x)) @ matrix

    x = np.float32([[1, 2], [3, 4]])
    matrix = np.arange(2048, dtype=np.float32).reshape(2, -1)
    builder = GraphBuilder()
    builder.output("y", formula(builder.input("x", np.float32, [2, 2]), matrix))
    graph = builder.build()
    assert graph.outputs[0].shape == (2, 1024)
    np.testing.assert_allclose(run(graph, x=x)["y"], formula(x, matrix), atol=1e-3)


def test_python_numbers_take_the_type_that_the_operator_wants():
    builder = GraphBuilder()
    x = builder.input("x", np.float16, ["n", 4])
    values, places = builder.op("TopK", builder.op("Clip", x, None, 5), [1], outputs=2)
    builder.output("top", values)
    builder.output("place", places + 1)
    got = run(builder.build(), x=[[1, 9, 2, 3]])
    np.testing.assert_array_equal(got["top"], np.float16([[5]]), strict=True)
    np.testing.assert_array_equal(got["place"], np.int64([[2]]), strict=True)


def test_assignments_see_the_old_values():
    builder = GraphBuilder()
    a, b = builder.variable("a", 0), builder.variable("b", 1)
    builder.assign(a, b)
    builder.assign(b, a + b)
    graph = builder.build()
    assert (graph.inputs, graph.outputs) == ((), ())
    state = graph.variables
    for _ in range(10):
        values = run(graph, state)
        state = {name: values[value] for name, value in graph.assignments.items()}
    assert state == {"a": 55, "b": 89}


def test_a_graph_is_untouched_by_later_changes():
    builder, initial = GraphBuilder(), np.ones(2, np.float32)
    w = builder.variable("w", initial)
    builder.output("y", builder.op("Elu", w, alpha=2.0, name="elu", keep_dtype=True))
    graph = builder.build()
    initial[:] = 7
    builder.output("z", builder.variable("v", 1.0))
    assert {name: list(value) for name, value in graph.variables.items()} == {"w": [1, 1]}
    assert [node.type for node in graph.nodes] == ["Variable", "Elu", "Identity"]
    assert (graph.nodes[1].name, graph.nodes[1].attributes) == (
        "elu",
        {"alpha": 2, "_keep_dtype": 1},
    )


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b, x, w: b.op("relu", x), "no operator 'relu'; did you mean Relu"),
        (lambda b, x, w: b.op("Relu", x, slope=1), "slope"),
        (lambda b, x, w: b.op("Add", x), "cannot add Add"),
        (lambda b, x, w: x @ x, "cannot add MatMul"),
        (lambda b, x, w: x + np.ones(3), "cannot add Add"),
        (lambda b, x, w: b.op("Shape", x) * 0.5, "float64.*int64"),
        (lambda b, x, w: b.input("w", np.float32, []), "'w' is taken"),
        (lambda b, x, w: b.input("z", "real", []), "'z' has a wrong dtype"),
        (lambda b, x, w: [b.op("Abs", x, name="n") for _ in "12"], "'n' is taken"),
        (lambda b, x, w: b.assign(x, x), "only a variable"),
        (lambda b, x, w: b.assign(w, x), r"'w' is float32 \[3\].*\[2, 3\]"),
        (lambda b, x, w: [b.assign(w, w) for _ in "12"], "assigned twice"),
        (lambda b, x, w: GraphBuilder().op("Abs", x), "another builder"),
        (lambda b, x, w: b.build(), "no output"),
    ],
)
def test_a_mistake_is_refused_where_it_is_made(mistake, message):
    builder = GraphBuilder()
    x, w = builder.input("x", np.float32, [2, 3]), builder.variable("w", [1.0, 2.0, 3.0])
    with pytest.raises(UsageError, match=message):
        mistake(builder, x, w)
