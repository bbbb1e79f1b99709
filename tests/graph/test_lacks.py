"""What a SoC lacks is said so."""

import warnings

import ml_dtypes
import numpy as np
import pytest
from graph.session_kit import session_on
from graph.test_engine import NET, V100, V200, V220, floats, model_of, program

from npucore.device import Device
from npucore.graph import Graph, GraphWarning, KeepList, Precision, check
from npucore.graph._engine import Placement
from npucore.graph._lacks import review_types, warn_of_lacked_kernels
from npucore.support.errors import NpuError

SQUARE = "g (bfloat16[1] x) => (bfloat16[1] y) { square = Mul(x, x)  y = Neg(square) }"
CASTS = "g (float[1] x) => (float[1] y) {{ down = Cast <to = {}> (x)  y = Cast <to = 1> (down) }}"


@pytest.mark.parametrize("soc", [V100, V200])
@pytest.mark.parametrize(("text", "node"), [(SQUARE, "square"), (CASTS.format(16), "down")])
def test_bfloat16_is_a_warning_before_v220(text, node, soc):
    (finding,) = review_types(program(text, soc=soc))
    assert (finding.kind, finding.severity, finding.node) == ("unsupported", "warning", node)
    assert f"uses bfloat16, and so does 1 other node, but {soc} lacks bfloat16" in finding.message
    assert V220 in finding.available_on
    assert review_types(program(text, soc=V220)) == ()


def test_bfloat16_weights_that_the_compiler_widens_are_no_lack():
    text = "g (float[1] x) => (float[1] y) { wide = Cast <to = 1> (w)  y = Mul(x, wide) }"
    assert review_types(program(model_of(text, w=np.ones(1, ml_dtypes.bfloat16)), soc=V200)) == ()


@pytest.mark.parametrize(
    ("mode", "soc", "dtype"),
    [
        ("force_fp16", V200, "float16"),
        ("origin", V200, "float32"),
        ("allow_fp32_to_fp16", V200, "float32"),
        ("allow_fp32_to_fp16", V220, "bfloat16"),
    ],
)
def test_a_bfloat16_node_is_widened_where_the_mode_allows(mode, soc, dtype):
    plan = program(SQUARE, mode, soc).plan["square"]
    assert (plan.placement, plan.dtype_in) == (Placement.AI_CORE, dtype)


def test_the_ai_cpu_casts_what_the_ai_core_lacks():
    compiled = program(CASTS.format(16), soc=V200)
    assert compiled.plan["down"].placement is Placement.AI_CPU
    assert compiled.run({"x": floats(257)}).outputs["y"] == 256
    assert program(CASTS.format(16)).plan["down"].placement is Placement.AI_CORE


def test_types_that_nothing_casts_are_refused():
    with pytest.raises(NpuError, match=r"'down' uses float8_e4m3fn.*no installed SoC has it"):
        review_types(program(model_of(CASTS.format(17), 21)))
    text = """g (float[2] x) => (float[2] y) <float s = {0.5}> {
        codes = QuantizeLinear <output_dtype = 22> (x, s)  y = DequantizeLinear(codes, s) }"""
    with pytest.raises(NpuError, match=r"Ascend910A lacks int4; these SoCs have it: .*Ascend310P3"):
        review_types(program(model_of(text, 21), soc=V100))
    assert review_types(program(model_of(text, 21), soc=V200)) == ()


def warned(compiled):
    with warnings.catch_warnings(record=True, action="always") as caught:
        warn_of_lacked_kernels(compiled)
    assert all(each.category is GraphWarning for each in caught)
    return [str(each.message) for each in caught]


def test_origin_says_which_nodes_go_to_the_ai_cpu():
    conv, pool = warned(program(NET, "origin", V200))
    assert "no float32 kernel for Conv2D, so such a node runs on the AI CPU" in conv
    assert (conv[-6:], pool[-6:]) == ("'conv'", "'pool'")


def test_a_kept_node_that_drops_to_float16_is_named():
    keep = KeepList(["conv", "gray"])
    (message,) = warned(program(NET, soc=V200, keep=keep))
    assert message.endswith("runs in float16, although it is listed to be kept: 'conv'")
    assert warned(program(NET, soc=V220, keep=keep)) == []
    assert warned(program(NET, "allow_fp32_to_fp16", V200)) == []


def test_check_says_all_of_it():
    device = Device(V200)
    (finding,) = check(Graph.from_onnx(model_of(SQUARE)), [floats(3)], device=device).findings
    assert (finding.kind, finding.node) == ("unsupported", "square")
    x = np.ones((1, 1, 4, 4), np.float32)
    with pytest.warns(GraphWarning, match="runs on the AI CPU"):
        check(Graph.from_onnx(NET), [x], Precision("origin"), device=device)


def test_a_session_refuses_float8():
    with session_on() as session:
        session.add_graph(0, Graph.from_onnx(model_of(CASTS.format(17), 21)))
        with pytest.raises(NpuError, match="lacks float8_e4m3fn"):
            session.run_graph(0, [floats(1)])
