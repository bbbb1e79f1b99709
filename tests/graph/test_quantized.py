"""Quantized products are integer arithmetic: against NumPy's integers and the QLinear operators."""

import itertools

import numpy as np
import pytest
from graph.test_engine import V100, V200, V220, model_of, overflows, program, rounded
from onnx.reference import ReferenceEvaluator

from npucore.graph import KeepList
from npucore.graph._engine import Placement
from npucore.support.errors import UsageError

RNG = np.random.default_rng(1)
# The factor from sums to codes is near 1 / 100, so that many sums lie almost on a tie.
SCALES = {"sa": np.float32(0.03), "sb": np.float32(0.07), "sy": np.float32(0.21)}
ZEROS = {"za": np.uint8(131), "zb": np.int8(-3), "zy": np.int8(5)}
OPERANDS = "left = DequantizeLinear(a, sa, za)  right = DequantizeLinear(b, sb, zb)"
A = RNG.integers(90, 170, (48, 40), np.uint8)
B = RNG.integers(-60, 60, (40, 48), np.int8)
SUMS = (A.astype(int) - 131) @ (B.astype(int) + 3)


def built(body, outputs="int8[M, N] y", opset=17, **constants):
    values = {"b": B} | SCALES | ZEROS | constants
    used = {name: np.asarray(value) for name, value in values.items() if name in body}
    return model_of(f"g (uint8[M, K] a) => ({outputs}) {{ {body} }}", opset, **used)


def codes_of(sums, sb=SCALES["sb"], low=-128, high=127):
    factor = SCALES["sa"] * sb / SCALES["sy"]
    return np.clip(np.rint(sums.astype(np.float32) * factor) + 5, low, high).astype(np.int8)


def codes(model, *args, **options):
    return program(model, *args, **options).run({"a": A}).outputs["y"]


GROUP = f"{OPERANDS}  product = MatMul(left, right)  y = QuantizeLinear(product, sy, zy)"


@pytest.mark.parametrize("opset", [10, 21])
@pytest.mark.parametrize("soc", [V100, V200, V220])
@pytest.mark.parametrize("mode", ["force_fp16", "origin", "force_fp32", "mixed_float16"])
def test_a_group_gives_the_codes_of_the_integer_product(mode, soc, opset):
    np.testing.assert_array_equal(codes(built(GROUP, opset=opset), mode, soc), codes_of(SUMS))


def test_sums_stay_exact_beyond_float32s_whole_numbers():
    a = RNG.integers(200, 256, (8, 4000), np.uint8)
    b = RNG.integers(100, 128, (4000, 8), np.int8)
    body = "l = DequantizeLinear(a, sa)  r = DequantizeLinear(b, sa)  y = MatMul(l, r)"
    compiled = program(built(body, "float[M, N] y", b=b, sa=np.float32(1)), "origin")
    want = (a.astype(int) @ b.astype(int)).astype(np.float32)
    np.testing.assert_array_equal(compiled.run({"a": a}).outputs["y"], want)


PER_COLUMN = (0.07 * RNG.integers(1, 4, 48)).astype(np.float32)
COLUMNS = {"sb": PER_COLUMN, "zb": np.full(48, -3, np.int8)}


@pytest.mark.parametrize(
    ("right", "b"),
    [
        ("right = DequantizeLinear <axis = -1> (b, sb, zb)  p = MatMul(left, right)", B),
        ("r = DequantizeLinear <axis = 0> (b, sb, zb) t = Transpose(r) p = MatMul(left, t)", B.T),
        ("r = DequantizeLinear <axis = 0> (b, sb, zb)  p = Gemm <transB = 1> (left, r)", B.T),
        (
            "q = QuantizeLinear(b, sb, zb)  r = DequantizeLinear(q, sb, zb)  p = MatMul(left, r)",
            (B + np.float32(3)) * PER_COLUMN,
        ),
    ],
)
def test_weights_may_have_a_scale_for_each_column(right, b):
    body = f"left = DequantizeLinear(a, sa, za)  {right}  y = QuantizeLinear(p, sy, zy)"
    np.testing.assert_array_equal(codes(built(body, b=b, **COLUMNS)), codes_of(SUMS, PER_COLUMN))


def test_scales_along_the_summed_axis_make_a_float_product():
    body = GROUP.replace("(b, sb", "<axis = 0> (b, sb")
    model = built(body, sb=PER_COLUMN[:40], zb=COLUMNS["zb"][:40])
    assert program(model).plan["product"].dtype_in == "float16"
    (want,) = ReferenceEvaluator(
        built(body, opset=21, sb=PER_COLUMN[:40], zb=COLUMNS["zb"][:40])
    ).run(None, {"a": A})
    assert np.abs(codes(model).astype(int) - want).max() == 1


def test_quantized_weights_alone_make_a_float_product():
    body = "f = Cast <to = 1> (a)  right = DequantizeLinear(b, sb, zb)  y = MatMul(f, right)"
    assert program(built(body, "float[M, N] y")).plan["y"].dtype_in == "float16"


BIAS = RNG.integers(-3000, 3000, 48).astype(np.int32)
STEP = SCALES["sa"] * SCALES["sb"]


@pytest.mark.parametrize(
    ("middle", "want"),
    [
        ("m = MatMul(left, right)  p = Relu(m)", codes_of(SUMS, low=5)),
        ("m = MatMul(left, right)  p = Clip(m, , six)", codes_of(SUMS, high=5 + 29)),
        ("c = DequantizeLinear(bias, step)  p = Gemm(left, right, c)", codes_of(SUMS + BIAS)),
        (
            "c = DequantizeLinear(bias, step) m = MatMul(left, right) n = Add(c, m) p = Relu(n)",
            codes_of(SUMS + BIAS, low=5),
        ),
        ("p = Gemm <alpha = 2.0, beta = 4.0> (left, right, real)", None),
    ],
)
def test_a_bias_and_an_activation_belong_to_the_group(middle, want):
    real = RNG.normal(size=48).astype(np.float32)
    body = f"{OPERANDS}  {middle}  y = QuantizeLinear(p, sy, zy)"
    got = codes(built(body, six=np.float32(6), bias=BIAS, step=STEP, real=real))
    if want is None:
        exact = np.clip((2 * SUMS * float(STEP) + 4 * real) / 0.21 + 5, -128, 127)
        assert np.abs(got - exact).max() < 0.5001
    else:
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("soc", [V200, V220])
@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
def test_convolutions_pad_with_the_zero_point_and_scale_each_channel(operator, soc):
    transposed = operator == "ConvTranspose"
    a = RNG.integers(0, 256, (2, 4, 6, 6), np.uint8)
    b = RNG.integers(-20, 20, (4, 3, 3, 3) if transposed else (6, 2, 3, 3), np.int8)
    sb = PER_COLUMN[: 3 if transposed else 6]
    each = np.tile(sb, 6 // sb.size)
    convolve = f"{operator} <group = 2, pads = [1, 1, 1, 1]>"
    text = f"""g (uint8[2, 4, 6, 6] a) => (int8[2, 6, 6, 6] y) {{
        left = DequantizeLinear(a, sa, za)  c = DequantizeLinear <axis = 0> (bias, step)
        right = DequantizeLinear <axis = {int(transposed)}> (b, sb)
        p = {convolve} (left, right, c)  y = QuantizeLinear(p, sy, zy) }}"""
    values = SCALES | ZEROS | {"b": b, "sb": sb, "bias": BIAS[:6], "step": SCALES["sa"] * each}
    compiled = program(
        model_of(text, **{k: np.asarray(v) for k, v in values.items()}), "origin", soc
    )

    padded = np.pad(a.astype(int) - 131, [(0, 0), (0, 0), (1, 1), (1, 1)])
    sums = np.zeros((2, 6, 6, 6), int) + BIAS[:6, None, None]
    for out, within, row, column in itertools.product(range(6), range(2), range(3), range(3)):
        channel = out // 3 * 2 + within
        weight = (
            b[channel, out % 3, 2 - row, 2 - column] if transposed else b[out, within, row, column]
        )
        sums[:, out] += padded[:, channel, row : row + 6, column : column + 6] * int(weight)
    got = compiled.run({"a": a}).outputs["y"]
    np.testing.assert_array_equal(got, codes_of(sums, each[:, None, None]))
    assert (compiled.plan["p"].placement, compiled.plan["p"].hf32) == (Placement.AI_CORE, False)


def test_other_readers_get_float16_and_leave_the_codes_alone():
    model = built(
        f"{GROUP}  other = Neg(left)", "int8[M, N] y, float[M, N] product, float[M, K] other"
    )
    outputs = program(model).run({"a": A}).outputs
    np.testing.assert_array_equal(outputs["y"], codes_of(SUMS))
    np.testing.assert_array_equal(outputs["product"], rounded(SUMS.astype(np.float32) * STEP))
    np.testing.assert_array_equal(outputs["other"], rounded((131 - A.astype("f")) * SCALES["sa"]))


def test_only_a_result_that_is_stored_overflows_and_keeping_its_node_mends_that():
    large = {"sa": np.float32(4000), "sy": np.float32(28000)}
    assert overflows(program(built(GROUP, **large)), a=A) == []
    stored = built(GROUP, "int8[M, N] y, float[M, N] product", **large)
    assert [node for node, _ in overflows(program(stored), a=A)] == ["product"]
    assert overflows(program(stored, keep=KeepList(["product"])), a=A) == []


def test_a_group_may_reach_into_a_subgraph():
    body = f"""{OPERANDS}  y = If(yes) <
        then_branch = t () => (int8[M, N] r) {{
            p = MatMul(left, right)  r = QuantizeLinear(p, sy, zy) }},
        else_branch = e () => (int8[M, N] s) {{ s = Cast <to = 3> (left) }}>"""
    compiled = program(built(body, yes=True))
    np.testing.assert_array_equal(compiled.run({"a": A}).outputs["y"], codes_of(SUMS))
    *_, last = compiled.trace({"a": A}, ["p", "r"])
    np.testing.assert_array_equal(last.outputs[0], codes_of(SUMS))


def test_each_node_of_a_group_shows_its_own_values_and_may_be_exact():
    compiled = program(built(GROUP))
    assert compiled.plan["product"].dtype_in == "uint8"
    left, right = (A - np.float32(131)) * SCALES["sa"], (B + np.float32(3)) * SCALES["sb"]
    product = SUMS.astype(np.float32) * STEP
    want = {"left": left, "right": right, "product": product, "y": codes_of(SUMS)}
    mixtures = (itertools.combinations(want, count) for count in range(5))
    for mixed in (
        compiled.with_precision(None),
        *map(compiled.with_exact, itertools.chain(*mixtures)),
    ):
        steps = {step.node: step for step in mixed.trace({"a": A})}
        np.testing.assert_equal({name: step.outputs[0] for name, step in steps.items()}, want)
        np.testing.assert_equal(steps["product"].inputs, (left, right))


def test_rows_may_have_scales_and_a_scale_may_be_zero():
    sa, sb = PER_COLUMN[::-1].copy(), PER_COLUMN * (np.arange(48) > 0)
    body = """left = DequantizeLinear <axis = 0> (a, sa, za)  right = DequantizeLinear(b, sb, zb)
        y = Gemm(left, right, real)"""
    rows = {"sa": sa, "za": np.full(48, 131, np.uint8), "real": np.float32([3])}
    compiled = program(built(body, "float[M, N] y", **COLUMNS | rows | {"sb": sb}), "origin")
    assert compiled.plan["y"].dtype_in == "uint8"
    got = compiled.run({"a": A}).outputs["y"]
    np.testing.assert_allclose(got, SUMS * sa[:, None] * sb + 3, rtol=1e-6, atol=2e-5)


def test_an_error_in_the_shapes_names_the_product():
    with pytest.raises(UsageError, match="product"):
        program(built(GROUP)).run({"a": A[:, :3]})


DYNAMIC = """g (float[M, K] x) => (float[M, N] y) {{
    a, sa, za = DynamicQuantizeLinear(x)  sums = MatMulInteger(a, b, za)
    real = Cast <to = 1> (sums)  {} }}"""


@pytest.mark.parametrize("soc", [V100, V200, V220])
@pytest.mark.parametrize(
    "scaling", ["s = Mul(sa, sb)  y = Mul(real, s)", "half = Mul(real, sa)  y = Mul(sb, half)"]
)
def test_dynamically_quantized_sums_are_scaled_in_one_step(scaling, soc):
    x = rounded(RNG.uniform(0, 100, (8, 40)))

    def compiled(scale):
        model = model_of(DYNAMIC.format(scaling), b=np.abs(B), sb=np.array(scale, np.float32))
        return program(model, soc=soc)

    small = compiled(1e-7)
    want = small.with_precision(None).run({"x": x}).outputs["y"]
    assert want.min() / 1e-7 > 30000
    result = small.run({"x": x}, detect_overflow=True)
    np.testing.assert_array_equal(result.outputs["y"], rounded(want))
    assert not result.overflows
    assert [node for node, _ in overflows(compiled(10), x=x)] == ["y"]


def test_other_large_integers_still_overflow():
    text = (
        "g (int32[1] n) => (float[1] y) <float k = {1e-3}> { f = Cast <to = 1> (n) y = Mul(f, k) }"
    )
    assert overflows(program(text), n=np.int32([70000])) == [("y", 70000)]
