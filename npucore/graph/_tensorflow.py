"""Converts a TensorFlow SavedModel or frozen GraphDef with tf2onnx."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import ModelProto

from npucore.contract.errors import BackendError, NpuError, UsageError, did_you_mean
from npucore.contract.installing import pip_install
from npucore.graph._load import first_line
from npucore.graph._structure import all_nodes, rename_uses, value_names
from npucore.graph._weights import MAX_PROTO_BYTES, refuse_lfs_pointer

OPSET = 17
DEFAULT_SIGNATURE = "serving_default"


def convert(
    path: Path, inputs: Sequence[str] | None, outputs: Sequence[str] | None, signature: str | None
) -> ModelProto:
    """The model in ONNX form."""
    if path.name == "saved_model.pb":
        path = path.parent
    file = path / "saved_model.pb" if path.is_dir() else path
    if not file.is_file():
        raise UsageError("the folder has no saved_model.pb" if path.is_dir() else "no such file")
    if path.is_dir() and (inputs is not None or outputs is not None):
        raise UsageError("a SavedModel takes `signature`, not `inputs` and `outputs`")
    if path.is_file() and signature is not None:
        raise UsageError("a frozen GraphDef takes `inputs` and `outputs`, not `signature`")
    if file.stat().st_size > MAX_PROTO_BYTES:
        raise UsageError("a TensorFlow graph holds at most 2 GiB")
    try:
        import tensorflow as tf
        import tf2onnx
    except ImportError as error:
        command = pip_install("tensorflow", "tf2onnx>=1.17")
        raise BackendError(
            f"TensorFlow models need two more packages ({error}); install them with: {command}"
        ) from None
    try:
        refuse_lfs_pointer(file, "it")
        with _quiet():
            if path.is_dir():
                graph_def, names_in, names_out = _saved_model(tf, tf2onnx, path, signature)
            else:
                graph_def, names_in, names_out = _frozen(tf, path, inputs, outputs)
            model: ModelProto = tf2onnx.convert.from_graph_def(
                graph_def,
                name=path.stem,
                input_names=list(names_in),
                output_names=list(names_out),
                opset=OPSET,
            )[0]
    except NpuError:
        raise
    except Exception as error:  # TensorFlow and tf2onnx raise errors of every kind.
        raise UsageError(first_line(error)) from error
    for node in all_nodes(model.graph):
        if not node.domain and not onnx.defs.has(node.op_type):
            # Leaves the node to a custom op, or to the message about an unknown operator.
            node.domain = "tensorflow"
    if any(node.domain == "tensorflow" for node in all_nodes(model.graph)):
        model.opset_import.add(domain="tensorflow", version=1)
    _rename(model.graph, names_in | names_out)
    return model


def _saved_model(
    tf: Any, tf2onnx: Any, path: Path, signature: str | None
) -> tuple[Any, dict[str, str], dict[str, str]]:
    """The frozen graph, and the signature's name for each input and output tensor."""
    signatures = list(tf.saved_model.load(str(path)).signatures)
    if signature is None:
        signature = signatures[0] if len(signatures) == 1 else DEFAULT_SIGNATURE
    if signature not in signatures:
        raise UsageError(f"it has no signature {signature!r}, only {signatures}")
    graph_def, inputs, outputs, names = tf2onnx.tf_loader.from_saved_model(
        str(path), None, None, signatures=[signature], return_tensors_to_rename=True
    )
    return graph_def, {n: names.get(n, n) for n in inputs}, {n: names.get(n, n) for n in outputs}


def _frozen(
    tf: Any, path: Path, inputs: Sequence[str] | None, outputs: Sequence[str] | None
) -> tuple[Any, dict[str, str], dict[str, str]]:
    """The graph, and the user's name for each input and output tensor."""
    try:
        graph_def = tf.compat.v1.GraphDef.FromString(path.read_bytes())
    except DecodeError:
        raise UsageError("it is not a binary GraphDef, or is cut short") from None
    types = {node.name: node.op for node in graph_def.node}
    if not types:
        raise UsageError("it is not a GraphDef: it holds no nodes")
    for name, op in types.items():
        if op in ("Variable", "VariableV2", "VarHandleOp"):
            raise UsageError(f"it is not frozen: node {name!r} is a variable")
    if inputs is None:
        inputs = [name for name, op in types.items() if op == "Placeholder"]
    if outputs is None:
        read = {name.partition(":")[0] for node in graph_def.node for name in node.input}
        idle = ("Const", "NoOp", "Placeholder", "Assert")
        outputs = [name for name, op in types.items() if name not in read and op not in idle]

    def tensors(names: Sequence[str]) -> dict[str, str]:
        listed = [names] if isinstance(names, str) else names
        for node in (name.partition(":")[0] for name in listed):
            if node not in types:
                raise UsageError(f"it has no node {node!r}{did_you_mean(node, types)}")
        return {name if ":" in name else f"{name}:0": name for name in listed}

    return graph_def, tensors(inputs), tensors(outputs)


def _rename(graph: onnx.GraphProto, wanted: dict[str, str]) -> None:
    """Rename inputs and outputs. One whose new name is taken keeps TensorFlow's."""
    taken, renamed = set(value_names(graph)), {}
    for old, new in wanted.items():
        if new not in taken:
            renamed[old] = new
            taken.add(new)
    rename_uses(graph, renamed)
    for node in graph.node:
        node.output[:] = [renamed.get(name, name) for name in node.output]
    for entries in (graph.input, graph.output, graph.value_info, graph.initializer):
        for entry in entries:
            entry.name = renamed.get(entry.name, entry.name)


@contextmanager
def _quiet() -> Iterator[None]:
    logger = logging.getLogger("tf2onnx")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
