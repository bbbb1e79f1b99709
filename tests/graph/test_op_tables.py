"""Op types, lists and float types, against the vendor's parser plugins and operator tables."""

import pytest
from onnx import helper

from npucore.device import Device
from npucore.graph._engine.operators import ascend_type
from npucore.graph._engine.precision import graph_rules

V100, V200, V220 = "Ascend910A", "Ascend310P3", "Ascend910B1"


def type_of(operator, rank):
    return ascend_type(helper.make_node(operator, ["a", "b"], ["y"]), [rank, rank])


@pytest.mark.parametrize(
    ("operator", "rank", "want"),
    [
        ("MatMul", 2, "BatchMatMulV2"),
        ("Gemm", 2, "MatMulV2"),
        ("ConvTranspose", 4, "Conv2DTranspose"),
        ("ConvTranspose", 5, "Conv3DTranspose"),
        ("AveragePool", 3, "AvgPoolV2"),
        ("MaxPool", 5, "MaxPool3D"),
        ("Sum", 5, "AccumulateNV2"),
    ],
)
def test_a_node_has_the_type_that_the_parser_gives_it(operator, rank, want):
    assert type_of(operator, rank) == want


@pytest.mark.parametrize(
    ("soc", "operator", "rank", "colour", "dtypes"),
    [
        (V100, "ReduceProd", 2, "black", "float16 float32"),
        (V200, "ReduceProd", 2, "gray", "float16 float32"),
        (V100, "LSTM", 3, "white", "float16"),
        (V200, "LSTM", 3, "gray", "float16"),
        (V200, "AveragePool", 5, "gray", "float16"),
        (V220, "AveragePool", 5, "gray", "float16 float32 bfloat16"),
        (V220, "MaxPool", 4, "white", "float16 float32"),
        (V220, "ConvTranspose", 5, "white", "float16 bfloat16"),
        (V220, "InstanceNormalization", 4, "gray", "float16 float32"),
    ],
)
def test_an_op_has_its_socs_list_and_types(soc, operator, rank, colour, dtypes):
    rules, op_type = graph_rules(Device(soc)), type_of(operator, rank)
    assert (op_type in rules.white_list) == (colour == "white")
    assert (op_type in rules.black_list) == (colour == "black")
    assert rules.op(op_type).dtypes == set(dtypes.split())
