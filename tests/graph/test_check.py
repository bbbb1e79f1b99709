"""The verdict of `check` on the outputs, and the node that it blames."""

import math
from dataclasses import replace

import numpy as np
import pytest
from graph.verdict_kit import CANCELS, MASKED, NORM, SOCS, V200, V220, model, on, samples, told

from npucore.errors import UsageError
from npucore.graph import Graph, Precision, Samples, check
from npucore.numerics.metrics import difference

PLACES = {
    "plain": "%s  y = Identity(r)",
    "if": """yes = Constant <value = bool {1}> ()
        y = If(yes) <then_branch = t () => (float[2] r) { %s },
                     else_branch = e () => (float[2] b) { b = Identity(x) }>""",
    "loop": """n = Constant <value = int64 {2}> ()  yes = Constant <value = bool {1}> ()
        y = Loop(n, yes, x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] r) {
            d = Identity(c)  %s }>""",
}
ANYWHERE = pytest.mark.parametrize("place", PLACES)


def within(place, nodes, constants=""):
    """A model whose `nodes` make r from x."""
    declared = f"<{constants}>" * bool(constants)
    return f"(float[2] x) => (float[2] y) {declared} {{ {PLACES[place] % nodes} }}"


def test_the_error_sees_the_scale_that_cosine_misses():
    halved = difference(np.float32([1.5, 2, 0]), np.float32([3, 4, -np.inf]))
    assert (halved.relative, halved.largest, halved.cosine) == (0.5, 2, 1)
    assert difference(np.float32([3, np.nan]), np.float32([3, 4])).relative == math.inf


@pytest.mark.parametrize("scale", [1e-30, 1e-12, 1, 1e14, 1e30])
def test_the_error_does_not_depend_on_the_scale(scale):
    exact, noise = np.random.default_rng(0).standard_normal((2, 100_000))
    got = exact + noise / 1000
    want = np.linalg.norm(got - exact) / np.linalg.norm(exact)
    found = difference(np.float32(scale * got), np.float32(scale * exact))
    assert found.relative == pytest.approx(want, rel=1e-3)


def test_labels_are_counted_and_pixels_are_measured():
    assert difference(np.array([1, 2, 3, 5]), np.array([1, 2, 3, 4])).relative == 0.25
    pixels = np.uint8([0, 200] * 2)
    assert difference(pixels + np.uint8([1, 0, 0, 0]), pixels).relative == 0.5 / 100
    assert difference(np.uint8([200, 200, 0, 200]), pixels).relative == 0.25


@SOCS
def test_the_first_overflow_that_ruins_an_output_is_blamed(soc):
    result = on(soc, check, NORM, {"x": [[100, 700]]})
    assert (result.overflows[0].node, result.overflows[0].magnitude) == ("square", 490000)
    assert (told(result), result.passed) == ([("error", "overflow", "square")], False)
    assert result.worst_first()[-1].node == "relu"


@SOCS
@ANYWHERE
def test_a_harmless_overflow_is_a_warning_and_never_takes_the_blame(soc, place):
    harmless = "[big] s = Mul(x, x)  [flat] t = Tanh(s)"
    result = on(soc, check, within(place, f"{harmless}  r = Add(t, x)"), {"x": [1, 300]})
    assert (told(result), result.passed) == ([("warning", "overflow", "big")], True)
    text = within(place, f"{harmless}  [up] u = Add(t, k)  r = Sub(u, k)", "float k = {4096}")
    found = told(on(soc, check, text, {"x": [1, 300]}))
    assert found == [("error", "tolerance", "up"), ("warning", "overflow", "big")]


@SOCS
@ANYWHERE
@pytest.mark.parametrize("last", ["r = Sqrt(s)", "r = Div(s, s)", "r = Log(s)"])
def test_an_underflow_is_blamed_before_the_node_that_shows_it(soc, place, last):
    text = within(place, f"[square] s = Mul(x, x)  {last}")
    assert told(on(soc, check, text, {"x": [1e-4, 1e-4]})) == [("error", "underflow", "square")]
    assert on(soc, check, text, {"x": [0.3, 1.7]}).findings == ()


@SOCS
def test_a_constant_that_underflows_is_blamed_where_it_is_taken(soc):
    text = within("plain", "[pad] p = Add(x, eps)  r = Log(p)", "float eps = {1e-12}")
    result = on(soc, check, text, {"x": [0, 1]})
    assert told(result) == [("error", "underflow", "pad")]


@SOCS
@ANYWHERE
def test_an_inf_that_only_the_chip_makes_is_listed_at_its_node(soc, place):
    result = on(soc, check, within(place, "[log] r = Log(x)"), {"x": [1, 1e-9]})
    assert [each.node for each in result.overflows] == ["log"]
    assert told(result) == [("error", "underflow", "log")]


def test_saturation_in_float32_is_blamed():
    text = """(float[2] x) => (float[2] y) <float k = {1e-38}> {
        [log] l = Log(x)  scaled = Mul(l, k)  y = Exp(scaled)
    }"""
    origin = Precision("origin")
    assert on(V220, check, text, {"x": [0, 1]}, origin).findings == ()
    result = on(V200, check, text, {"x": [0, 1]}, origin)
    assert told(result) == [("error", "overflow", "log")]
    assert "saturation in float32" in result.findings[0].message


def test_lost_precision_is_judged_by_the_tolerance():
    # Float16 steps by 4 at 4096, so 99 becomes 100.
    result = on(V220, check, CANCELS, {"x": [99]})
    assert result.outputs["y"].relative == pytest.approx(1 / 99)
    assert told(result) == [("error", "tolerance", "up")]
    assert on(V220, check, CANCELS, {"x": [99]}, tolerance=0.011).findings == ()


def test_errors_that_add_up_are_said_to():
    steps = " ".join(f"[add{n}] v{n + 1} = Add(v{n}, small)" for n in range(60))
    text = f"(float[1] v0) => (float[1] v60) <float small = {{0.0004}}> {{ {steps} }}"
    (finding,) = on(V220, check, text, {"v0": [1]}).findings
    # Each step is lost, and 26 of them are the first to make 1% of 1.024.
    assert (finding.node, "add up" in finding.message) == ("add25", True)


def test_lost_precision_does_not_hide_a_later_overflow():
    text = CANCELS.replace("y = Abs(c)", "d = Mul(c, big)  y = Sqrt(d)")
    found = told(on(V220, check, text, {"x": [33]}))
    assert found == [("error", "tolerance", "up"), ("error", "overflow", "after")]


def test_an_overflow_that_starts_the_harm_is_blamed_before_a_worse_one():
    text = """(float[1] x) => (float[1] y) <float big = {1000}> {
        [slight] s = Mul(x, x)  r = Sqrt(s)  [grave] t = Mul(r, big)  y = Div(t, big)
    }"""
    assert told(on(V200, check, text, {"x": [257]})) == [("error", "overflow", "slight")]


def test_each_output_has_its_own_culprit():
    text = """(float[1] x, float[1] z) => (float[1] y, float[1] w) {
        [big] s = Mul(x, x)  y = Sqrt(s)  [tiny] t = Mul(z, z)  w = Sqrt(t)
    }"""
    found = told(on(V220, check, text, {"x": [300], "z": [1e-4]}))
    assert found == [("error", "overflow", "big"), ("error", "underflow", "tiny")]


def test_another_shape_is_an_error():
    text = """(float[1] x) => (float[N] y) {
        [whole] c = Ceil(x)  n = Cast<to = 7>(c)  y = ConstantOfShape<value = float[1] {1}>(n)
    }"""
    (finding,) = on(V220, check, text, {"x": [3.0001]}).findings
    assert (finding.node, "another shape" in finding.message) == ("whole", True)


def test_another_branch_is_an_error():
    text = """(float x) => (float y) <float one = {1}> {
        [test] c = Greater(x, one)
        y = If(c) <then_branch = t () => (float a) { a = Neg(x) },
                   else_branch = e () => (float b) { b = Abs(x) }>
    }"""
    assert told(on(V220, check, text, {"x": 1.0001})) == [("error", "tolerance", "test")]


def test_an_overflow_that_ends_the_run_is_still_blamed():
    text = """(float[1] x) => (float[1] y) <float[2] table = {1, 2}> {
        [square] s = Mul(x, x)  one = Div(s, s)  i = Cast <to = 7> (one)  y = Gather(table, i)
    }"""
    result = on(V220, check, text, {"x": [300]})
    assert told(result) == [("error", "overflow", "square")]
    assert "failed to run" in result.failure
    with pytest.raises(UsageError, match="failed to run"):
        on(V220, check, text, {"x": [0]})


@SOCS
@ANYWHERE
def test_an_inf_that_float32_makes_too_is_a_warning_if_it_reaches_an_output(soc, place):
    text = within(place, "[log] g = Log(x)  [big] r = Mul(g, k)", "float k = {10000}")
    assert told(on(soc, check, text, {"x": [0, 2]})) == [("warning", "non-finite", "log")]
    assert told(on(soc, check, text, {"x": [0, 60000]}))[0] == ("error", "overflow", "big")
    cured = within(place, "g = Log(x)  h = Add(g, g)  r = Exp(h)")
    assert on(soc, check, cured, {"x": [0, 2]}).findings == ()


@SOCS
@ANYWHERE
def test_an_inf_from_an_input_is_no_fault_and_hides_none(soc, place):
    text = within(place, "[log] r = Log(x)")
    assert on(soc, check, text, {"x": [np.inf, 2]}).findings == ()
    assert told(on(soc, check, text, {"x": [np.inf, 1e-9]})) == [("error", "underflow", "log")]
    assert told(on(soc, check, text, {"x": [np.inf, -1]})) == [("warning", "non-finite", "log")]
    assert told(on(soc, check, text, {"x": [np.inf, 0]})) == [("warning", "non-finite", "log")]


@SOCS
def test_a_branch_is_not_blamed_for_an_inf_that_it_reads(soc):
    branch = PLACES["if"] % "r = Log(x)"
    text = f"(float[2] z) => (float[2] y) {{ [square] x = Mul(z, z)  {branch} }}"
    assert [each.node for each in on(soc, check, text, {"z": [300, 1]}).overflows] == ["square"]


@pytest.mark.parametrize(
    ("soc", "clip", "level"),
    [(V220, False, "error"), (V220, True, "warning"), (V200, False, "warning")],
)
def test_a_mask_constant_is_listed_apart(soc, clip, level):
    feeds = {"x": [1, -100], "hidden": [0, 1]}
    result = on(soc, check, MASKED, feeds, Precision("fp16", weight_clip=clip))
    assert result.overflows == ()
    assert [constant.name for constant in result.constants] == ["low"]
    assert told(result) == [(level, "overflow", "mask")]


@pytest.mark.parametrize(("dtype", "advice"), [("float16", "change the"), ("float", "model tune")])
def test_tune_is_advised_only_where_it_can_help(dtype, advice):
    graph = Graph.from_onnx(model(f"({dtype}[1] x) => ({dtype}[1] y) {{ y = Mul(x, x) }}"))
    (finding,) = check(graph, {"x": [300]}).findings
    assert advice in finding.hint


def test_random_nodes_give_both_sides_the_same_noise():
    text = "(float[500] x) => (float[500] y) { n = RandomNormalLike(x)  y = Add(x, n) }"
    feeds = {"x": [0] * 500}
    errors = [on(V220, check, text, feeds, seed=seed).outputs["y"].relative for seed in (0, 0, 1)]
    assert errors[0] == errors[1] != errors[2]
    assert all(1e-5 < error < 2**-11 for error in errors)


def test_samples_get_one_verdict_that_names_the_worst():
    given = samples(good={"x": [[1, 2]]}, big={"x": [[1, 700]]}, tiny={"x": [[1e-4, 1e-4]]})
    text = NORM.replace("[divide] y = Div(x, root)", "[back] y = Add(root, x)")
    result = on(V220, check, text, given)
    assert [name for name, error in result.samples.items() if error > 0.01] == ["big", "tiny"]
    assert result.outputs["y"].relative == math.inf
    assert result.findings[0].message.startswith("in sample big, ")
    assert on(V220, check, text, samples(a={"x": [[1, 2]]}, b={"x": [[3, 4]]})).passed


def test_wrong_arguments_are_named():
    with pytest.raises(UsageError, match="sample b: there is no input 'z'"):
        on(V220, check, NORM, samples(a={"x": [[1, 2]]}, b={"z": [[3, 4]]}))
    for options in ({"tolerance": -1}, {"tolerance": math.nan}, {"seed": -1}):
        with pytest.raises(UsageError, match=next(iter(options))):
            on(V220, check, NORM, {"x": [[1, 2]]}, **options)
    with pytest.raises(UsageError, match="no samples"):
        Samples({})


@pytest.mark.filterwarnings("error:Glyph")
def test_a_plot_ignores_the_scripts_style_and_takes_any_name(tmp_path):
    matplotlib = pytest.importorskip("matplotlib")
    result = replace(on(V220, check, NORM, {"x": [[1, 2]]}), graph="张量")
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "#123456"}):
        result.plot(tmp_path / "error.svg")
    assert "#123456" not in (tmp_path / "error.svg").read_text(encoding="utf-8")


@SOCS
@pytest.mark.parametrize(("factor", "found"), [(2, []), (1e6, [("error", "overflow", "cast")])])
def test_a_constant_may_take_its_type_from_an_input(soc, factor, found):
    text = f"""(float[1] x) => (float16[1] y) <float k = {{{factor}}}> {{
        h = Cast<to = 10>(x)  [cast] c = CastLike(k, h)  y = Mul(c, h)
    }}"""
    assert told(on(soc, check, text, {"x": [0.01]})) == found


@SOCS
@pytest.mark.parametrize("bystander", [1e-9, -1e6])
def test_a_value_out_of_range_is_not_the_cause_of_digits_lost_beside_it(soc, bystander):
    text = "(float[2] x, float[2] z) => (float[2] y) { [less] d = Sub(x, z)  y = Relu(d) }"
    result = on(soc, check, text, {"x": [bystander, 1.0004], "z": [0, 1]})
    assert told(result) == [("error", "tolerance", "less")]


def test_an_underflow_inside_a_node_is_called_one():
    text = """(float[2] x) => (float[2] y) <float[2] ones = {1, 1}> {
        [norm] y = LayerNormalization<epsilon = 1e-12>(x, ones)
    }"""
    assert told(on(V220, check, text, {"x": [1e-4, -1e-4]})) == [("error", "underflow", "norm")]


@SOCS
def test_a_loop_blames_the_node_that_makes_a_large_value_and_not_the_next_to_take_it(soc):
    text = within("loop", "[take] a = Relu(v)  [grow] b = Mul(a, k)  r = Abs(b)", "float k = {300}")
    assert told(on(soc, check, text, {"x": [1, 300]})) == [("error", "overflow", "grow")]


@pytest.mark.parametrize(("low", "found"), [(0, []), (1e6, [("error", "overflow", "clip")])])
def test_the_open_side_of_a_clip_is_no_constant_out_of_range(low, found):
    text = within(
        "plain", "[clip] r = Clip(x, low, top)", f"float low = {{{low}}}, float top = {{3e38}}"
    )
    assert told(on(V220, check, text, {"x": [-1, 2]})) == found


def test_a_constant_inf_that_is_clipped_is_named():
    text = within("plain", "[mask] m = Add(x, k)  r = Cast<to = 1>(n)", "float k = {-inf}")
    text = text.replace("r = Cast", "n = IsInf(m)  r = Cast")
    (finding,) = on(V220, check, text, {"x": [0, 1]}).findings
    assert (finding.node, "constant Inf" in finding.message) == ("mask", True)


def test_a_constant_that_cannot_be_computed_does_no_harm_in_a_branch_that_is_not_taken():
    text = """(float[1] x) => (float[1] y) <bool no = {0}, int64 i = {7}, float[1] k = {1}> {
        y = If(no) <then_branch = t () => (float[1] a) { g = Gather(k, i)  a = Mul(g, x) },
                    else_branch = e () => (float[1] b) { b = Neg(x) }>
    }"""
    assert on(V220, check, text, {"x": [1]}).findings == ()


def test_a_sparse_mask_that_is_lost_is_ruined():
    exact = np.arange(10_000) < 50
    assert difference(np.zeros_like(exact), exact).relative == 1
    assert difference(np.arange(10_000) < 45, exact).relative == 5 / 10_000
