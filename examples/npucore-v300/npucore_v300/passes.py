"""A graph pass of our own. It shows the hook, and is not known to be one of the vendor's."""

from onnx import ModelProto, numpy_helper


def square_by_multiplying(model: ModelProto) -> None:
    """Turn Pow(x, 2) into Mul(x, x), in the top graph."""
    graph = model.graph
    # An initializer that is also an input is only a default.
    fed = {value.name for value in graph.input}
    constants = {tensor.name: tensor for tensor in graph.initializer if tensor.name not in fed}
    standard = [node for node in graph.node if node.domain in ("", "ai.onnx")]
    for node in standard:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            constants[node.output[0]] = node.attribute[0].t
        exponent = constants.get(node.input[1]) if node.op_type == "Pow" else None
        # An exponent with axes could broadcast x to another shape.
        if exponent and not exponent.dims and numpy_helper.to_array(exponent) == 2:
            node.op_type, node.input[1] = "Mul", node.input[0]
