"""The arithmetic of graphs, against NumPy calculations that go node by node."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import onnx.parser
import pytest
from onnx import helper, numpy_helper

from npucore.backend import BackendError, CustomOp, GraphPass, PrecisionMode, hookimpl
from npucore.device import Device
from npucore.graph import KeepList, MixList
from npucore.graph._engine import Placement, Precision, Program, rounding
from npucore.graph._graph import Graph
from npucore.numerics.hf32 import round_to_hf32
from npucore.plugins import registry
from npucore.support.errors import NotModelledError, NpuError, UsageError

V100, V200, V220 = "Ascend910A", "Ascend310P3", "Ascend910B1"
F16, BF16, F32 = "float16", "bfloat16", "float32"
RNG = np.random.default_rng(0)


def model_of(text, opset=17, **weights):
    """Each node is named after its first output."""
    header = f'<ir_version: 8, opset_import: ["": {opset}, "my": 1, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(header + text)

    def name_nodes(graph):
        for node in graph.node:
            node.name = node.name or node.output[0]
            for attribute in node.attribute:
                name_nodes(attribute.g)

    name_nodes(model.graph)
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    return model


def program(model, mode="force_fp16", soc=V220, saturate=False, **options):
    device = Device(soc)
    if saturate:
        device.saturation_mode = 0
    graph = Graph.from_onnx(model_of(model) if isinstance(model, str) else model)
    return Program(graph, device, Precision(mode, **options), threads=1)


def floats(*values):
    return np.array(values, np.float32)


def rounded(values, dtype=np.float16, saturate=False):
    if saturate:
        values = np.clip(np.nan_to_num(values), -65504, 65504)
    with np.errstate(over="ignore"):
        return values.astype(dtype).astype(np.float32)


def overflows(compiled, **feeds):
    return [(o.node, o.magnitude) for o in compiled.run(feeds, detect_overflow=True).overflows]


CHAIN = """g (float[N] x, float[N] w) => (float[N] y) <float k = {0.1}> {
    a = Mul(x, w)  b = Add(a, k)  c = Sqrt(b)  d = Abs(x)  y = Div(c, d) }"""


@pytest.mark.parametrize("opset", [7, 10, 17])
@pytest.mark.parametrize(
    ("soc", "saturate"), [(V220, False), (V220, True), (V200, True), (V100, True)]
)
def test_every_node_rounds_as_numpy_does(soc, saturate, opset):
    x, w = (RNG.normal(size=(2, 500)) * 10.0 ** RNG.integers(-8, 6, (2, 500))).astype(np.float32)
    x[:3] = np.nan, np.inf, -np.inf

    def half(values):
        return rounded(values, saturate=saturate)

    with np.errstate(all="ignore"):
        want = {"a": half(half(x) * half(w))}
        want["b"] = half(want["a"] + half(floats(0.1)))
        want["c"] = half(np.sqrt(want["b"]))
        want["d"] = np.abs(half(x))
        want["y"] = half(want["c"] / want["d"])
    compiled = program(model_of(CHAIN, opset), soc=soc, saturate=saturate)
    got = {step.node: step.outputs[0] for step in compiled.trace({"x": x, "w": w})}
    np.testing.assert_equal(got, want)
    np.testing.assert_array_equal(compiled.run({"x": x, "w": w}).outputs["y"], want["y"])


def test_float32_saturates_only_where_the_soc_says_so():
    text = "g (float[2] x) => (float[2] y) { y = Log(x) }"
    feeds = {"x": floats(0, -1)}
    clamped = program(text, "origin", V200)
    assert clamped.run(feeds).outputs["y"].tolist() == [np.finfo(np.float32).min, 0]
    assert next(clamped.trace(feeds)).non_finite == tuple(clamped.plan)
    free = program(text, "origin", saturate=True).run(feeds).outputs["y"]
    np.testing.assert_array_equal(free, [-np.inf, np.nan])


def test_an_overflow_shows_beside_inf_and_nan_which_are_none():
    compiled = program("g (float[N] x, float[N] w) => (float[N] y) { y = Mul(x, w) }")
    w = floats(1, 1, 300)
    assert overflows(compiled, x=floats(np.nan, np.inf, -300), w=w) == [("y", 90000)]
    assert overflows(compiled, x=floats(np.nan, np.inf, 1), w=w) == []
    assert overflows(compiled, x=floats(65519), w=floats(1)) == []
    assert overflows(compiled, x=floats(65520), w=floats(0)) == [("y", 65520)]
    assert overflows(compiled, x=floats(), w=floats()) == []


def test_a_float16_model_rounds_between_its_nodes():
    compiled = program(
        "g (float16[1] x) => (float16[1] y) { a = Mul(x, x) y = Div(a, x) }", "origin"
    )
    feeds = {"x": np.array([300], np.float16)}
    y = compiled.run(feeds).outputs["y"]
    assert (y.dtype, y[0]) == (np.float16, np.inf)
    assert compiled.with_precision(None).run(feeds).outputs["y"][0] == 300
    assert compiled.with_precision(Precision("force_fp32")).run(feeds).outputs["y"][0] == 300


def test_a_models_own_cast_rounds():
    text = """g (float[1] x) => (float[1] y) {
        a = Cast <to = 10> (x)  b = Sqrt(a)  y = Cast <to = 1> (b) }"""
    assert overflows(program(text, "origin"), x=floats(70000)) == [("a", 70000)]
    assert program(text, "origin").run({"x": floats(70000)}).outputs["y"][0] == np.inf


NET = model_of(
    """g (float[1, 1, 4, 4] x) => (float[1, 1, 2, 2] y) {
        first = Relu(x)  conv = Conv(first, w)  gray = Tanh(conv)  black = Log(gray)
        after = Exp(black)  pool = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (after)
        y = MatMul(pool, pool) }""",
    w=np.ones((1, 1, 1, 1), np.float32),
)


@pytest.mark.parametrize(
    ("mode", "soc", "want"),
    [
        (None, V220, "hh hh hh hh hh hh hh"),
        ("fp16", V200, "hh hh hh hh hh hh hh"),
        ("allow_fp32_to_fp16", V220, "ff hh ff ff ff hh hh"),
        ("origin", V100, "ff ff ff ff ff ff ff"),
        ("force_fp32", V220, "ff hf ff ff ff hh hf"),
        ("cube_fp16in_fp32out", V100, "ff hf ff ff ff hh hf"),
        ("allow_mix_precision", V220, "ff hh hh ff ff hh hh"),
        ("mixed_float16", V200, "ff hh hh hh hh hh hh"),
        ("mixed_bfloat16", V220, "ff bb bb ff ff hh bb"),
        ("allow_fp32_to_bf16", V220, "ff ff ff ff ff hh ff"),
    ],
)
def test_each_mode_picks_its_types(mode, soc, want):
    letter = {F16: "h", BF16: "b", F32: "f"}
    plans = program(NET, mode, soc).plan.values()
    assert " ".join(letter[plan.dtype_in] + letter[plan.dtype_out] for plan in plans) == want


def test_training_has_defaults_of_its_own():
    assert program(NET, None, V220, training=True).mode is PrecisionMode.MUST_KEEP_ORIGIN_DTYPE
    assert program(NET, None, V100, training=True).mode is PrecisionMode.ALLOW_FP32_TO_FP16


def test_a_soc_refuses_what_it_lacks():
    with pytest.raises(NpuError, match=r"Ascend310P3 lacks precision mode.*Ascend910B1"):
        program(NET, "mixed_bfloat16", V200)
    with pytest.raises(NpuError, match="Ascend910A lacks HF32"):
        program(NET, "origin", V100, hf32=True)
    with pytest.raises(UsageError, match="did you mean force_fp16"):
        Precision("force_f16")
    with pytest.raises(UsageError, match="unknown precision mode"):
        PrecisionMode.parse("origin", version=1)


def test_a_mix_list_moves_ops():
    changes = MixList(black_remove=("Log",), black_add=("Exp",), white_add=("Relu",))
    plan = program(NET, "mixed_float16", mix_list=changes).plan
    assert [plan[name].dtype_in for name in ("first", "black", "after")] == [F16, F16, F32]


def test_a_gray_op_looks_through_an_up_cast():
    text = "g (float16[2] x) => (float[2] y) { up = Cast <to = 1> (x)  y = Exp(up) }"
    assert program(text, "mixed_float16").plan["y"].dtype_in == F16


def test_kept_nodes_stay_in_float32_if_they_have_a_kernel():
    model = model_of("g (float[1] x) => (float[1] y) { y = Mul(x, x) }")
    model.graph.node[0].attribute.append(helper.make_attribute("_keep_dtype", 1))
    assert program(model).run({"x": floats(300)}).outputs["y"][0] == 90000
    kept = program(NET, soc=V200, keep=KeepList(["gray", "conv", "absent"], ["Log"]))
    assert [name for name, plan in kept.plan.items() if plan.dtype_in == F32] == ["gray", "black"]
    assert kept.unmatched == ("absent",)
    assert program(NET, "origin", V200).plan["conv"].placement is Placement.AI_CPU


@pytest.mark.parametrize("soc", [V100, V200, V220])
def test_float64_arithmetic_runs_on_the_ai_cpu_and_is_not_rounded(soc):
    text = """g (double[2] x) => (double[2] root, float[2] y) {
        turned = Transpose(x)  root = Sqrt(turned)  narrow = Cast <to = 1> (root)  y = Neg(narrow)
    }"""
    compiled = program(text, soc=soc)
    on_cpu = [name for name, plan in compiled.plan.items() if plan.placement is Placement.AI_CPU]
    assert on_cpu == ["root", "narrow"]
    assert compiled.run({"x": np.array([2.0, 3.0])}).outputs["root"].tolist() == [2**0.5, 3**0.5]


def test_layouts_come_from_the_backend_and_elementwise_ops_follow():
    plan = program(NET, soc=V100).plan
    assert plan["conv"].input_layouts == ("NC1HWC0", "FRACTAL_Z")
    layouts = [plan[name].output_layouts[0] for name in ("first", "gray", "y")]
    assert layouts == ["ND", "NC1HWC0", "FRACTAL_NZ"]
    assert program(NET).plan["y"].output_layouts == ("ND",)


@pytest.mark.parametrize("opset", [11, 17])
def test_cube_inputs_round_to_hf32_or_bfloat16(opset):
    ties = 1 + np.arange(64, dtype=np.float32) * 2.0**-12
    x = np.concatenate([RNG.normal(size=300), ties, -ties, [np.inf, 1e38]]).astype(np.float32)
    w = floats([1.2345678])
    text = "g (float[N, 1] x) => (float[N, 1] y) { y = MatMul(x, w) }"

    def run(mode, **options):
        compiled = program(model_of(text, opset, w=w), mode, **options)
        return compiled.run({"x": x[:, None]}).outputs["y"][:, 0]

    def brain(values):
        return rounded(values, ml_dtypes.bfloat16)

    np.testing.assert_array_equal(run("origin"), x * w[0])
    np.testing.assert_array_equal(run("origin", hf32="01"), round_to_hf32(x) * round_to_hf32(w[0]))
    np.testing.assert_array_equal(run("mixed_bfloat16"), brain(brain(x) * brain(w[0])))
    assert program(NET, "origin").plan["conv"].hf32
    assert not program(NET, "origin", hf32=False).plan["conv"].hf32


def test_shape_arithmetic_and_settings_are_not_rounded():
    text = """g (float[N] x) => (int64[1] n, float[M] y)
        <float[1] k = {3}, float[1] s = {1.00045}> {
        shape = Shape(x)  size = Cast <to = 1> (shape)  big = Mul(size, k)  n = Cast <to = 7> (big)
        y = Resize(x, , s) }"""
    result = program(text).run({"x": np.zeros(30001, np.float32)}, detect_overflow=True)
    assert (result.outputs["n"][0], result.outputs["y"].size) == (90003, 30014)
    assert not result.overflows


def test_a_fused_scope_rounds_once():
    model = model_of("g (float[1] x) => (float[1] y) { a = Mul(x, x)  y = Sqrt(a) }")
    for node in model.graph.node:
        node.name = f"block/layer_norm_1/{node.name}"
    feeds = {"x": floats(300.1)}
    assert program(model).run(feeds).outputs["y"][0] == np.inf
    fused = program(model, fusions="ScopeLayerNormPass,ScopeClipBoxesPass")
    assert fused.run(feeds).outputs["y"][0] == 300
    assert fused.unmatched == ("ScopeClipBoxesPass",)


def test_constants_out_of_range_are_listed_apart():
    text = """g (float[2] x) => (float[2] y) <float mask = {-3e38}, float k = {400}> {
        a = Mul(x, mask)  square = Mul(k, k)  b = Min(x, square)  shape = Shape(x)
        fill = ConstantOfShape <value = float[1] {1e9}> (shape)  y = Sum(a, b, fill) }"""
    compiled = program(text, weight_clip=False)
    found = [(c.name, c.node, c.value) for c in compiled.constants_out_of_range]
    assert found == [
        ("mask", "a", np.float32(-3e38)),
        ("square", "b", 160000),
        ("fill", "fill", 1e9),
    ]
    assert overflows(compiled, x=floats(0, 1)) == []
    assert np.isnan(compiled.run({"x": floats(0, 1)}).outputs["y"]).all()
    assert program(text, soc=V200).run({"x": floats(0, 1)}).outputs["y"].tolist() == [65504, 1]
    assert not compiled.with_precision(Precision("origin")).constants_out_of_range


def test_large_weights_are_rounded_and_left_unharmed():
    w = RNG.normal(size=5000).astype(np.float32)
    half = program(model_of("g (float[1] x) => (float[5000] y) { y = Mul(x, w) }", w=w))
    feeds = {"x": floats(3)}
    np.testing.assert_array_equal(half.run(feeds).outputs["y"], rounded(3 * rounded(w)))
    kept = half.with_precision(replace(half.precision, keep=KeepList(["y"])))
    np.testing.assert_array_equal(kept.run(feeds).outputs["y"], 3 * w)
    assert half.rewritten_model.ByteSize() < w.nbytes


def test_overflows_are_found_inside_if_within_loop():
    compiled = program("""g (float[1] x, int64 n, bool c) => (float[1] y, float[N, 1] all) {
        y, all = Loop(n, , x) <body = b (int64 i, bool go, float[1] v)
                => (bool on, float[1] next, float[1] each) {
            on = Identity(go)
            next = If(c) <then_branch = t () => (float[1] r) { [square] r = Mul(v, v) },
                          else_branch = e () => (float[1] r) { [double] r = Add(v, v) }>
            each = Neg(next) }> }""")
    feeds = {"x": floats(20), "n": np.array(3), "c": np.array(True)}
    result = compiled.run(feeds, detect_overflow=True)
    assert result.outputs["all"].ravel().tolist() == [-400, -np.inf, -np.inf]
    assert overflows(compiled, **feeds) == [("square", 160000)]
    assert [o.node for o in next(compiled.trace(feeds)).overflows] == ["square"]
    assert overflows(compiled, **feeds | {"c": np.array(False)}) == []
    assert overflows(compiled, **feeds | {"n": np.array(0)}) == []


def test_overflows_are_found_inside_scan_sequence_map_and_functions():
    scan = """g (float[1] s, float[2, 1] x) => (float[1] y) {
        y = Scan(s, x) <num_scan_inputs = 1, body = b (float[1] a, float[1] v) => (float[1] r) {
            r = Mul(a, v) }> }"""
    assert overflows(program(scan), s=floats(1), x=floats([300], [300])) == [("r", 90000)]
    mapped = """g (float[1] x) => (seq(float[1]) y) { s = SequenceConstruct(x, x)
        y = SequenceMap(s) <body = b (float[1] v) => (float[1] r) { r = Mul(v, v) }> }"""
    assert overflows(program(mapped), x=floats(300)) == [("r", 90000)]
    function = """g (float[1] x) => (float[1] y) { y = my.Norm(x) }
        <domain: "my", opset_import: ["": 17]> Norm (v) => (r) { a = Mul(v, v)  r = Sqrt(a) }"""
    assert [size for _, size in overflows(program(function), x=floats(300))] == [90000]


def test_a_long_trace_carries_values_from_stretch_to_stretch():
    body = " ".join(f"v{i + 1} = Add(v{i}, v0)" for i in range(40))
    compiled = program(f"g (float[1] v0) => (float[1] v40) {{ {body} }}")
    feeds = {"v0": floats(1)}
    assert [step.outputs[0][0] for step in compiled.trace(feeds)] == list(range(2, 42))
    assert [step.inputs for step in compiled.trace(feeds, ["v30"])] == [(30, 1)]
    with pytest.raises(UsageError, match="no node 'v99'"):
        compiled.trace(feeds, ["v99"])


def test_onnxruntimes_own_operators_round_too():
    text = "g (float[1] x) => (float[1] y) { a = com.microsoft.Gelu(x)  y = Mul(a, a) }"
    assert overflows(program(text), x=floats(300)) == [("y", 90000)]


def test_plugins_offer_passes_and_custom_ops():
    def sub_for_add(model):
        model.graph.node[0].op_type = "Sub"

    def triple(x, y):
        assert x.dtype == np.float16
        y[:] = 3 * x

    class Plugin:
        run = staticmethod(sub_for_add)

        @hookimpl
        def npucore_graph_passes(self):
            return [GraphPass(name="swap", run=self.run)]

        @hookimpl
        def npucore_custom_ops(self):
            return [CustomOp(type="Triple", run=triple)]

    text = """g (float16[1] x, float16[1] w) => (float16[1] y) {
        a = Add(x, w)  b = my.Triple(a)  c = my.Triple(b)  y = Mul(c, w) }"""
    feeds = {"x": np.float16([5]), "w": np.float16([2])}
    with registry().registered(plugin := Plugin()):
        assert program(text).run(feeds).outputs["y"] == 54
        assert [step.outputs[0][0] for step in program(text).trace(feeds)] == [3, 9, 27, 54]
        plugin.run = lambda model: model.graph.output.pop()
        with pytest.raises(BackendError, match="swap changed the graph's inputs or outputs"):
            program(text)


def test_a_failed_run_names_the_node_and_leaves_the_program_usable():
    compiled = program("g (float[2] x, int64[1] i) => (float[1] pick) { pick = Gather(x, i) }")
    with pytest.raises(UsageError, match=r"pick.*out of data bounds"):
        compiled.run({"x": floats(1, 2), "i": np.array([5])})
    assert compiled.run({"x": floats(1, 2), "i": np.array([1])}).outputs["pick"] == 2


def test_a_loop_without_its_condition_is_refused():
    with pytest.raises(UsageError, match="types do not agree"):
        program("""g (int64 n) => (float[N] y) {
            y = Loop(n) <body = b (int64 i, bool go) => (bool on, float each) {
                on = Identity(go)  each = Cast <to = 1> (i) }> }""")


def test_the_self_test_notices_a_rounding_that_is_skipped(monkeypatch):
    monkeypatch.setattr(rounding.Emitter, "round", lambda self, value, dtype: value)
    monkeypatch.setattr(rounding, "_rounder", rounding._rounder.__wrapped__)
    with pytest.raises(NotModelledError, match="does not round to float16"):
        rounding.self_test.__wrapped__()
