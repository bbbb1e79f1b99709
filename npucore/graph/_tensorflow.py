"""Converts a TensorFlow SavedModel or frozen GraphDef with tf2onnx."""

import logging
import os
import sys
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import ModelProto

from npucore.graph._load import first_line
from npucore.graph._messages import MAX_NAMES_SHOWN, warn
from npucore.graph._structure import rename_values
from npucore.graph._weights import MAX_PROTO_BYTES, refuse_lfs_pointer
from npucore.support.errors import (
    BackendError,
    NotModelledError,
    NpuError,
    UsageError,
    did_you_mean,
)
from npucore.support.installing import pip_install
from npucore.support.onnx_walks import all_nodes, value_names

OPSET = 17
DEFAULT_SIGNATURE = "serving_default"
# Marks the nodes that tf2onnx left as they were.
DOMAIN = "tensorflow"
# Read as TensorFlow loads. oneDNN announces itself at any log level, and converting needs none.
_QUIET_ENVIRONMENT = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}


def convert(
    path: Path,
    inputs: Sequence[str] | None,
    outputs: Sequence[str] | None,
    signature: str | None,
    ranks: Mapping[str, int],
) -> ModelProto:
    """The model in ONNX form."""
    if path.name == "saved_model.pb":
        path = path.parent
    file = path / "saved_model.pb" if path.is_dir() else path
    if not file.is_file():
        raise UsageError("the folder has no saved_model.pb" if path.is_dir() else "no such file")
    if path.is_file() and path.suffix.lower() in (".keras", ".h5"):
        raise UsageError("it is a Keras file; make a SavedModel of it with model.export(folder)")
    if path.is_dir() and (inputs is not None or outputs is not None):
        raise UsageError("a SavedModel takes `signature`, not `inputs` and `outputs`")
    if path.is_file() and signature is not None:
        raise UsageError("a frozen GraphDef takes `inputs` and `outputs`, not `signature`")
    if file.stat().st_size > MAX_PROTO_BYTES:
        raise UsageError("a TensorFlow graph holds at most 2 GiB")
    try:
        with _quiet_start():
            import tensorflow as tf
            import tf2onnx.convert
    except ImportError as error:
        command = pip_install("tensorflow", "tf2onnx>=1.17")
        raise BackendError(
            f"TensorFlow models need two more packages ({error}); install them with: {command}"
        ) from None
    unranked = []
    try:
        refuse_lfs_pointer(file, "it")
        with _captured_log() as log:
            if path.is_dir():
                graph_def, names_in, names_out = _saved_model(tf, tf2onnx, path, signature)
            else:
                graph_def, names_in, names_out = _frozen(tf, path, inputs, outputs)
            unranked = _set_ranks(tf, graph_def, names_in, ranks)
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
        raise UsageError("; ".join([first_line(error), *map(_unranked, unranked[:1])])) from error
    for name in unranked:
        warn(_unranked(name))
    _mark_unconverted(model, log)
    model.graph.name = path.resolve().name if path.is_dir() else path.stem
    _rename(model.graph, names_in | names_out)
    return model


def refuse_unconverted(graph: onnx.GraphProto, custom_types: Container[str]) -> None:
    """Name the nodes that tf2onnx could not convert, unless custom ops run them."""
    left = [
        f"{node.op_type} (node {node.name!r})"
        for node in all_nodes(graph)
        if node.domain == DOMAIN and node.op_type not in custom_types
    ]
    if left:
        more = f" and {len(left) - MAX_NAMES_SHOWN} more" if len(left) > MAX_NAMES_SHOWN else ""
        raise NotModelledError(
            f"tf2onnx cannot convert TensorFlow's {', '.join(left[:MAX_NAMES_SHOWN])}{more}; "
            "build the model from other ops, or give a CustomOp for each such type"
        )


def _mark_unconverted(model: ModelProto, log: Sequence[logging.LogRecord]) -> None:
    # Such a node may have the type of an ONNX operator, so only tf2onnx's log tells of it.
    failed = {
        record.args[0]
        for record in log
        if str(record.msg).startswith(("Failed to convert node", "Tensorflow op ["))
        and isinstance(record.args, tuple)
    }
    for node in all_nodes(model.graph):
        if not node.domain and (node.name in failed or not onnx.defs.has(node.op_type)):
            node.domain = DOMAIN
    if any(node.domain == DOMAIN for node in all_nodes(model.graph)):
        model.opset_import.add(domain=DOMAIN, version=1)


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


def _set_ranks(
    tf: Any, graph_def: Any, names: Mapping[str, str], ranks: Mapping[str, int]
) -> list[str]:
    """tf2onnx takes an input of unknown rank for a scalar. Returns those that remain so."""
    by_name = {name.removesuffix(":0"): rank for name, rank in ranks.items()}
    left = []
    for node in graph_def.node:
        if node.op != "Placeholder" or (name := names.get(f"{node.name}:0")) is None:
            continue
        if "shape" not in node.attr or node.attr["shape"].shape.unknown_rank:
            if (rank := by_name.get(name.removesuffix(":0"))) is None:
                left.append(name)
            else:
                node.attr["shape"].shape.CopyFrom(tf.TensorShape([None] * rank).as_proto())
                node.attr.pop("_output_shapes", None)
    return left


def _unranked(name: str) -> str:
    return (
        f"input {name!r} has an unknown shape, and is taken for a scalar; if it is none, give "
        "--input_shape, or `ranks` in Python"
    )


def _rename(graph: onnx.GraphProto, wanted: dict[str, str]) -> None:
    """Rename inputs and outputs. One whose new name is taken keeps TensorFlow's."""
    taken, renamed = set(value_names(graph)), {}
    for old, new in wanted.items():
        if new not in taken:
            renamed[old] = new
            taken.add(new)
    rename_values(graph, renamed)
    for entry in (*graph.input, *graph.output, *graph.initializer):
        entry.name = renamed.get(entry.name, entry.name)


@contextmanager
def _quiet_start() -> Iterator[None]:
    with ExitStack() as undo:
        for name, value in _QUIET_ENVIRONMENT.items():
            if name in os.environ:  # tf2onnx overwrites the level.
                undo.callback(os.environ.update, {name: os.environ[name]})
            else:
                os.environ[name] = value
                undo.callback(os.environ.pop, name, None)
        yield


@contextmanager
def _captured_log() -> Iterator[list[logging.LogRecord]]:
    """What TensorFlow and tf2onnx log, which is then shown nowhere."""
    handler = BufferingHandler(sys.maxsize)
    with ExitStack() as undo:
        for logger in map(logging.getLogger, ("tf2onnx", "tensorflow", "absl")):
            undo.callback(logger.setLevel, logger.level)
            undo.callback(vars(logger).update, handlers=logger.handlers, propagate=logger.propagate)
            logger.setLevel(logging.ERROR)
            logger.handlers, logger.propagate = [handler], False
        yield handler.buffer
