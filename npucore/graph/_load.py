"""Reads an ONNX file, and brings a model into the form that `Graph` promises."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError, EncodeError
from onnx import ModelProto, NodeProto, TensorProto, helper

from npucore.graph._structure import name_nodes, sort_nodes
from npucore.graph._weights import (
    MAX_PROTO_BYTES,
    TOO_MUCH_EMBEDDED,
    refuse_lfs_pointer,
    take_weights,
)
from npucore.numerics.dtypes import Array
from npucore.support.errors import NpuError, UsageError
from npucore.support.onnx_walks import MAX_NESTING, all_graphs, all_nodes, subgraphs

MAX_CALL_DEPTH = 64
MAX_EXPANDED_NODES = 1_000_000

# From this version on, an initializer need not be listed as an input.
_MIN_IR_VERSION = 4
# Every writer puts field 1, the IR version, first.
_IR_VERSION_TAG = b"\x08"

_FOLDER = "it is a folder; give the ONNX file, or the folder that holds saved_model.pb"
_OFFLINE_MODEL = (
    "an offline model (.om), which ATC compiled for a chip; pass the ONNX or TensorFlow model "
    "that ATC was given"
)
_OTHER_FORMATS = {
    b"IMOD": _OFFLINE_MODEL,
    b"PK\x03\x04": "a zip archive, such as a PyTorch checkpoint; export the model to ONNX",
    b"\x89HDF": "an HDF5 file; export the model to ONNX",
    b"\x93NUMPY": "a NumPy array",
    b"\x1f\x8b": "a gzip archive; unpack it",
    b"<": "a web page or XML; download the model itself",
    b"{": "JSON",
}


def read_model(path: Path) -> ModelProto:
    """Parse a file, leaving its external data unread."""
    try:
        if (path / "saved_model.pb").is_file():
            raise UsageError("it is a TensorFlow SavedModel; use Graph.from_tensorflow")
        if path.exists() and not path.is_file():
            raise UsageError(_FOLDER if path.is_dir() else "it is not a regular file")
        _refuse_other_format(path)
        if path.stat().st_size > MAX_PROTO_BYTES:
            raise UsageError("an ONNX file holds at most 2 GiB; save its weights as external data")
        refuse_lfs_pointer(path, "it")
        content = path.read_bytes()
    except OSError as error:
        raise UsageError(str(error.strerror or error)) from None
    if not content:
        raise UsageError("the file is empty")
    advice = "; for a frozen GraphDef, use Graph.from_tensorflow" if path.suffix == ".pb" else ""
    try:
        model: ModelProto = ModelProto.FromString(content)
    except DecodeError:
        if content.startswith(_IR_VERSION_TAG):
            # Not every protobuf tells its limit of depth from damage.
            raise UsageError(
                f"the file is cut short or damaged, or nested more than {MAX_NESTING} deep{advice}"
            ) from None
        raise UsageError(f"it is not an ONNX model{advice}") from None
    if not model.HasField("graph"):
        raise UsageError(f"it is not an ONNX model: it holds no graph{advice}")
    return model


def _refuse_other_format(path: Path) -> None:
    with path.open("rb") as file:
        head = file.read(64).lstrip()
    # Not every offline model has the magic number: it may be an archive, or encrypted.
    if path.suffix.lower() in (".om", ".om2") and not head.startswith(_IR_VERSION_TAG):
        raise UsageError(f"it is not an ONNX model but {_OFFLINE_MODEL}")
    for start, what in _OTHER_FORMATS.items():
        if head.startswith(start):
            raise UsageError(f"it is not an ONNX model but {what}")


def normalize(model: ModelProto, path: Path | None) -> tuple[ModelProto, dict[str, Array]]:
    """A model without weights or functions, its nodes named and in order; and the weights.

    `model` is used up.
    """
    if not model.graph.output:
        raise UsageError("its graph has no outputs")
    _refuse_broken_text(model.graph)
    for entry in (*model.opset_import, *all_nodes(model.graph)):
        if entry.domain == "ai.onnx":
            entry.domain = ""
    _check_versions(model)
    weights = take_weights(model, path)
    # Protobuf frees a message's memory only as a whole, so go on with a copy.
    try:
        light = ModelProto.FromString(model.SerializeToString())
    except (DecodeError, EncodeError):
        raise UsageError(TOO_MUCH_EMBEDDED) from None
    if light.functions:
        _check_expansion(light)
        try:
            light = onnx.inliner.inline_local_functions(light, convert_version=True)
        except (RuntimeError, ValueError, onnx.checker.ValidationError) as error:
            raise UsageError(f"its functions cannot be expanded: {first_line(error)}") from None
        weights |= take_weights(light, path)
    for inner in all_graphs(light.graph):
        inner.name = inner.name or "graph"
    name_nodes(light.graph)
    sort_nodes(light.graph)
    return light, weights


def first_line(error: BaseException) -> str:
    """What another library's error says, in short."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:300]


def _refuse_broken_text(graph: onnx.GraphProto) -> None:
    # Protobuf hands over a string that is not UTF-8 as bytes.
    texts = []
    for inner in all_graphs(graph):
        values = (*inner.input, *inner.output)
        texts += [inner.name, *(entry.name for entry in (*values, *inner.initializer))]
        texts += [dim.dim_param for value in values for dim in value.type.tensor_type.shape.dim]
    for node in all_nodes(graph):
        texts += [node.name, node.op_type, node.domain, *node.input, *node.output]
        texts += [attribute.name for attribute in node.attribute]
    if not all(isinstance(text, str) for text in texts):
        raise UsageError("it is damaged: a name in it is not UTF-8")


def _check_expansion(model: ModelProto) -> None:
    bodies = {(f.domain, f.name, f.overload): f.node for f in model.functions}

    @cache
    def function_size(key: tuple[str, str, str], depth: int) -> int:
        return size(bodies[key], depth + 1) if key in bodies else 1

    def size(nodes: Iterable[NodeProto], depth: int) -> int:
        if depth > MAX_CALL_DEPTH:
            raise UsageError(f"its functions are nested more than {MAX_CALL_DEPTH} deep")
        return sum(
            function_size((node.domain, node.op_type, node.overload), depth)
            + sum(size(inner.node, depth + 1) for inner in subgraphs(node))
            for node in nodes
        )

    if size(model.graph.node, 0) > MAX_EXPANDED_NODES:
        raise UsageError(f"its functions expand to more than {MAX_EXPANDED_NODES:,} nodes")


def _check_versions(model: ModelProto) -> None:
    if not model.opset_import:
        raise UsageError("it names no opset, so it is cut short or damaged")
    for opset in model.opset_import:
        if not opset.domain and opset.version > newest_opset():
            raise UsageError(
                f"it uses opset {opset.version}, and the installed onnx and onnxruntime go up to "
                f"{newest_opset()}; upgrade them or export with an older opset"
            )
    # onnx stamps its own IR version on a model, whatever the model uses.
    needed = helper.find_min_ir_version_for([helper.make_opsetid("", newest_opset())])
    model.ir_version = max(min(model.ir_version, needed), _MIN_IR_VERSION)


@cache
def newest_opset() -> int:
    """The newest opset that onnx and onnxruntime both take. The latter tells only by trial."""
    from npucore.graph._onnxruntime import open_session

    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "probe", [x], [y])
    for version in range(onnx.defs.onnx_opset_version(), 0, -1):
        try:
            opsets = [helper.make_opsetid("", version)]
            open_session(helper.make_model_gen_version(graph, opset_imports=opsets), 1)
        except (NpuError, ValueError):  # The latter is onnx's, for an opset with no IR version.
            continue
        return version
    raise UsageError("onnxruntime runs no model at all; reinstall it")
