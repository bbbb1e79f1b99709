"""ATC clips the constants that a Cast narrows, whether the model or the compiler put it there."""

import ml_dtypes
import numpy as np
import pytest
from graph.session_kit import FP16, session_on
from graph.test_engine import floats, model_of, program

from npucore.graph import Graph, Precision
from npucore.support.errors import UsageError

WEIGHT = floats(-3.4e38, np.inf, np.nan, 65504, 1)
CLIPPED = [-65504, 65504, np.nan, 65504, 1]
UNCLIPPED = [-np.inf, np.inf, np.nan, 65504, 1]


def times_one(body, mode="force_fp16", weight=WEIGHT, **options):
    model = model_of(f"g (float[1] x) => (float[N] y) {{ {body} }}", w=weight)
    return program(model, mode, **options).run({"x": floats(1)}).outputs["y"]


@pytest.mark.parametrize(
    ("body", "mode"),
    [
        ("y = Mul(x, w)", "force_fp16"),
        ("folded = Transpose(w)  y = Mul(x, folded)", "force_fp16"),
        ("half = Cast <to = 10> (w)  back = Cast <to = 1> (half)  y = Mul(x, back)", "origin"),
    ],
)
def test_a_narrowed_constant_is_clipped_unless_that_is_switched_off(body, mode):
    np.testing.assert_array_equal(times_one(body, mode), CLIPPED)
    np.testing.assert_array_equal(times_one(body, mode, weight_clip=False), UNCLIPPED)


def test_the_value_of_a_fill_is_clipped():
    body = "shape = Shape(x)  y = ConstantOfShape <value = float[1] {-1e9}> (shape)"
    assert times_one(body) == -65504
    assert times_one(body, weight_clip=False) == -np.inf


def test_bfloat16_and_float32_have_limits_of_their_own():
    column = floats([np.inf])
    limit = np.float32(ml_dtypes.bfloat16(3.38e38))
    assert times_one("y = MatMul(x, w)", "mixed_bfloat16", column) == limit
    body = "single = Cast <to = 1> (w)  y = Mul(x, single)"
    assert times_one(body, "origin", np.array([1e300])) == np.finfo(np.float32).max


def test_what_no_cast_narrows_is_not_clipped():
    np.testing.assert_array_equal(times_one("y = Mul(x, w)", "origin"), WEIGHT)
    text = "g (float16[1] x) => (float16[1] y) { square = Mul(w, w)  y = Mul(x, square) }"
    half = program(model_of(text, w=np.float16([300])))
    assert half.run({"x": np.float16([1])}).outputs["y"] == np.inf
    fed = program("g (float[1] x) => (float[1] y) { y = Neg(x) }")
    assert fed.run({"x": floats(1e9)}).outputs["y"] == -np.inf


@pytest.mark.filterwarnings("ignore::npucore.device.FindingWarning")
@pytest.mark.filterwarnings("ignore::npucore.graph.GraphWarning")
@pytest.mark.parametrize(
    ("options", "expected"), [({}, UNCLIPPED), ({"ge.is_weight_clip": "1"}, CLIPPED)]
)
def test_a_session_clips_only_when_asked(options, expected):
    model = model_of("g (float[1] x) => (float[5] y) { y = Mul(x, w) }", w=WEIGHT)
    with session_on(options=FP16 | options) as session:
        session.add_graph(1, Graph.from_onnx(model))
        np.testing.assert_array_equal(session.run_graph(1, [floats(1)])["y"], expected)


def test_the_flag_is_not_taken_from_text():
    with pytest.raises(UsageError, match="True or False, not '0'"):
        Precision(weight_clip="0")
