"""Random inputs suit the way in which a graph uses them, or the user hears which to give."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from npucore.graph import Graph, GraphWarning
from npucore.support.errors import UsageError

pytestmark = pytest.mark.filterwarnings("error")


def graph(text, **shapes):
    """`shapes` are those of its float weights."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {text}')
    for name, shape in shapes.items():
        model.graph.initializer.append(numpy_helper.from_array(np.ones(shape, np.float32), name))
    return Graph.from_onnx(model)


def shapes_of(feeds):
    return {name: array.shape for name, array in feeds.items()}


def refusal(model, **dims):
    with pytest.raises(UsageError) as caught:
        model.random_feeds(dims=dims)
    return str(caught.value)


@pytest.mark.parametrize(("dtype", "rows", "end"), [("int64", 5, 5), ("int8", 2000, 127)])
def test_ids_fill_the_table_that_they_index(dtype, rows, end):
    text = f"""({dtype}[b, n] ids) => (float[b, n, 2] y) {{
        wide = Cast<to = 7>(ids)  y = Gather(table, wide) }}"""
    model = graph(text, table=(rows, 2))
    assert model.random_feeds()["ids"].shape == (1, 16)
    assert set(model.random_feeds(dims={"n": 5000})["ids"].flat) == set(range(end))


def test_an_index_stays_within_the_least_of_its_tables_on_their_axes():
    model = graph(
        """(float[n, 9] x, int64[200] i) => (float[] y, float[] z) {
            y = Gather(x, i)  z = Gather<axis = -1>(table, i) }""",
        table=(2, 7),
    )
    assert set(model.random_feeds(dims={"n": 3})["i"]) == set(range(3))
    assert set(model.random_feeds(dims={"n": 30})["i"]) == set(range(7))


def decoder(total):
    return graph(
        f"""(int64[b, s] ids, int64[b, s] position_ids, int64[b, "{total}"] m,
            float[b, past, 4] kv) => (float[b, s, 4] y, float[b, t, 4] present)
        <float one = {{1}}, float low = {{-10000}}, int64[1] axis = {{1}}> {{
            words = Gather(table, ids)  places = Gather(table, position_ids)  x = Add(words, places)
            present = Concat<axis = 1>(kv, x)
            keys = Transpose<perm = [0, 2, 1]>(present)  scores = MatMul(x, keys)
            rows = Unsqueeze(m, axis)  real = Cast<to = 1>(rows)  hidden = Sub(one, real)
            bias = Mul(hidden, low)  biased = Add(scores, bias)
            weights = Softmax(biased)  y = MatMul(weights, present) }}""",
        table=(50, 4),
    )


@pytest.mark.parametrize("total", ["past + 1", "past+s", "total_sequence_length", "s"])
def test_a_mask_covers_the_cache_and_the_new_tokens(total):
    feeds = decoder(total).random_feeds(dims={"past": 5})
    assert feeds["kv"].shape == (1, 5, 4)
    assert feeds["position_ids"].tolist() == [[5]]
    assert set(feeds["m"].flat) == {1}
    # A mask of one token broadcasts, so the model's own name for its length stands.
    assert feeds["m"].shape == (1, 1 if total == "s" else 6)


def test_a_cache_follows_the_sizes_given():
    feeds = decoder("s").random_feeds(dims={"past": 5, "s": 3})
    assert (feeds["position_ids"].tolist(), feeds["m"].shape) == ([[5, 6, 7]], (1, 8))
    assert decoder("past + 1").random_feeds()["m"].shape == (1, 17)
    assert decoder("past + 1").random_feeds(dims={"past + 1": 9})["kv"].shape == (1, 8, 4)
    assert decoder("past + s").random_feeds(dims={"past": 0, "s": 2})["m"].shape == (1, 2)
    assert decoder("all").random_feeds(dims={"all": 9, "s": 2})["kv"].shape == (1, 7, 4)
    assert "from 1, not 0" in refusal(decoder("past + s"), s=0)
    assert "cannot run on random inputs" in refusal(decoder("all"), all=3, past=5)


@pytest.mark.parametrize(("name", "size"), [("2*n + 1", 7), ("n - 1", 2), ("n-size", 1)])
def test_a_dimension_may_be_a_formula(name, size):
    model = graph(f'(float[n] x, float["{name}"] z) => (float[n] y) {{ y = Relu(x) }}')
    assert model.random_feeds(dims={"n": 3})["z"].shape == (size,)


@pytest.mark.parametrize(("low", "is_mask"), [(-1e9, True), (-2, False)])
def test_a_float_mask_is_told_from_data(low, is_mask):
    model = graph(f"""(float[1, 8] x) => (float[1, 8] y) <float one = {{1}}, float k = {{{low}}}> {{
        rest = Sub(one, x)  bias = Mul(rest, k)  y = Softmax(bias) }}""")
    assert (model.random_feeds()["x"].tolist() == [[1] * 6 + [0] * 2]) is is_mask


def test_a_length_is_that_of_its_sequence():
    model = graph("""(float[b, 3, t] x, int64[b] n) => (bool[t] y)
        <int64 zero = {0}, int64 one = {1}, int64 two = {2}> {
        shape = Shape(x)  t = Gather(shape, two)
        steps = Range(zero, t, one)  y = Less(steps, n) }""")
    assert model.random_feeds(dims={"t": 11})["n"].tolist() == [11]


@pytest.mark.parametrize(
    ("dtype", "node"), [("int32", "Div(a, x)"), ("int64", "Mod(a, x)"), ("float", "Log(x)")]
)
def test_divisors_and_logarithms_get_positive_values(dtype, node):
    model = graph(f"({dtype}[99] x) => ({dtype}[99] y) <{dtype} a = {{7}}> {{ y = {node} }}")
    values = model.random_feeds()["x"]
    assert values.min() > 0
    assert len(set(values)) > 2


def test_plain_floats_are_standard_normal():
    model = graph("(float[n, 3] x) => (float[n, 3] y) <float a = {7}> { y = Div(x, a) }")
    expected = np.random.default_rng(4).standard_normal((1, 3), np.float32)
    np.testing.assert_array_equal(model.random_feeds(4)["x"], expected, strict=True)


def test_weights_fix_the_channels_and_an_image_is_not_one_pixel():
    text = """(uint8[b, c, h, w] x, float[b, f] z) => (float[] y, float[] u) {
        real = Cast<to = 1>(x)  y = Conv<group = 2>(real, k)  u = MatMul(z, m) }"""
    feeds = graph(text, k=(2, 3, 5, 5), m=(7, 2)).random_feeds(dims={"w": 9})
    assert shapes_of(feeds) == {"x": (1, 6, 224, 9), "z": (1, 7)}
    assert (feeds["x"].min(), feeds["x"].max()) == (0, 255)


def test_a_text_is_cut_to_one_token_if_the_model_takes_no_long_one():
    text = "(int64[1, n] ids) => (float[] y) { e = Gather(table, ids)  y = Add(e, places) }"
    assert graph(text, table=(9, 2), places=(16, 2)).random_feeds()["ids"].shape == (1, 16)
    assert graph(text, table=(9, 2), places=(4, 2)).random_feeds()["ids"].shape == (1, 1)


LOOP = """(int64 v, float x) => (float y) { y = Loop(v, "", x) <
    body = b (int64 i, bool c, float s) => (bool d, float t) { d = Identity(c)  t = Neg(s) }> }"""
BRANCH = """(bool[1] v, int64[99] ids) => (float[99] y) { y = If(v) <
    then_branch = a () => (float[99] t) { t = Gather(table, ids) },
    else_branch = b () => (float[99] e) { e = Gather(table, ids) }> }"""
SPEED = """(float[1] v) => (float[] y) {
    up = Ceil(v)  n = Cast<to = 7>(up)  y = ConstantOfShape(n) }"""


@pytest.mark.parametrize(
    ("text", "remark", "value"),
    [
        (LOOP, "sets a count", 4),
        (BRANCH, "chooses a branch", True),
        (SPEED, "sets a size", 1),
        ("(int64[1] v) => (float[] y) { y = Tile(table, v) }", "sets a size", 1),
        ("(int64 v) => (float y) { y = Cast<to = 1>(v) }", "has no range", 1),
    ],
)
def test_a_guess_is_named(text, remark, value):
    with pytest.warns(GraphWarning, match=f"input 'v' {remark}.*give it a real value"):
        feeds = graph(text, table=3).random_feeds()
    assert feeds["v"].item() == value
    assert set(feeds.get("ids", range(3))) == set(range(3))


def test_a_failure_names_the_guess_that_reaches_the_node():
    message = refusal(
        graph("""(float[6] x, int64[2] to, int64[1] times) => (float[] y, float[] z) {
            [fold] y = Reshape(x, to)  z = Tile(x, times) }""")
    )
    assert "cannot run on random inputs (x [6], to [2])" in message
    assert "with real values for 'to'. " in message
    assert "'fold'" in message


def test_a_failure_names_the_dimensions_that_reach_the_node():
    model = graph("""(float[n] x, float[m] z) => (float[] y, float[m] u) <int64[2] to = {3, -1}> {
        r = Relu(x)  y = Reshape(r, to)  u = Relu(z) }""")
    assert "(x [1]); give sizes that suit it (--dim n=SIZE), or give the inputs" in refusal(model)
    image = graph("(float[b, c, h, 9] x) => (float[] y) { y = Conv(x, k) }", k=(1, 3, 300, 1))
    assert "(--dim h=SIZE)" in refusal(image)
    assert shapes_of(model.random_feeds(dims={"n": 6})) == {"x": (6,), "z": (1,)}


def test_a_model_that_cannot_be_compiled_is_not_blamed_on_its_inputs():
    model = graph("(float[n] x) => (float[n] y) { y = NoSuchOp(x) }")
    assert model.random_feeds()["x"].shape == (1,)


@pytest.mark.parametrize(
    ("nodes", "positive"),
    [
        ("s = Add(x, tiny)  y = Log(s)", True),
        ("s = Add(tiny, x)  y = Div(two, s)", True),
        ("y = Pow(x, tiny)", True),
        ("y = Pow(x, two)", False),
        ("q = Mul(x, x)  s = Add(q, tiny)  y = Sqrt(s)", False),
    ],
)
def test_an_input_is_positive_behind_an_epsilon_or_under_a_root(nodes, positive):
    model = graph(
        f"(float[99] x) => (float[99] y) <float tiny = {{0.001}}, float two = {{2}}> {{ {nodes} }}"
    )
    assert (model.random_feeds()["x"] > 0).all() == positive


@pytest.mark.parametrize("shape", ["[?, ?]", "[]"])
def test_sizes_without_a_name_are_asked_for_by_shape(shape):
    text = f"(float{shape} x) => (float[] y) {{ r = Relu(x)  y = MatMul(r, w) }}"
    assert "--input_shape" in refusal(graph(text, w=(8, 4)))
