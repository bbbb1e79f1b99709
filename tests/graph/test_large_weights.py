import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from npucore.device import Device
from npucore.graph import Graph
from npucore.graph._engine import Precision, PrecisionMode, Program
from npucore.support.errors import UsageError

# Small integers make every sum exact in any order. 2049 is the first that float16 lacks.
WEIGHT = np.random.default_rng(0).integers(-3, 4, (256, 300)).astype(np.float32)
WEIGHT[5, 7] = 2049
MODES = {None: np.float32, "must_keep_origin_dtype": np.float32, "force_fp16": np.float16}


def product(shape, mode):
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, dims)
        for name, dims in [("x", shape), ("y", [None] * len(shape))]
    )
    node = helper.make_node("MatMul", ["x", "w"], ["y"], "dense")
    graph = helper.make_graph([node], "g", [x], [y], [numpy_helper.from_array(WEIGHT, "w")])
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
    precision = mode and Precision(PrecisionMode.parse(mode))
    return Program(Graph.from_onnx(model), Device("Ascend910B1"), precision)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("rows", [(), (1,), (13,), (2, 3, 5), (2, 0)])
def test_a_product_with_a_large_weight_runs_and_traces_like_any_other(rows, mode):
    x = np.random.default_rng(1).integers(-3, 4, (*rows, 256)).astype(np.float32)
    stored = WEIGHT.astype(MODES[mode]).astype(np.float32)
    expected = (x @ stored).astype(MODES[mode]).astype(np.float32)
    program = product([None] * len(rows) + [256], mode)
    assert "Gemm" in [node.op_type for node in program.rewritten_model.graph.node]
    np.testing.assert_array_equal(program.run({"x": x}).outputs["y"], expected, strict=True)
    (trace,) = program.trace({"x": x})
    np.testing.assert_array_equal(trace.inputs[1], stored, strict=True)
    np.testing.assert_array_equal(trace.outputs[0], expected, strict=True)


def test_a_wrong_inner_size_names_the_node():
    with pytest.raises(UsageError, match="dense"):
        product([None, None], "force_fp16").run({"x": np.ones((2, 128), np.float32)})
