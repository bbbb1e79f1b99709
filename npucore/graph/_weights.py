"""Takes the large constants out of a model, so that each is held once and rewrites are cheap."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, TensorProto, helper, numpy_helper
from onnx.external_data_helper import uses_external_data

from npucore.graph._structure import Names, rename_uses
from npucore.numerics.dtypes import Array
from npucore.support.errors import UsageError
from npucore.support.onnx_walks import all_graphs, value_names

# Smaller constants stay in the model, where shape inference can read them.
MIN_WEIGHT_ELEMENTS = 1024
MAX_PROTO_BYTES = 2**31 - 1  # Protobuf's limit.
TOO_MUCH_EMBEDDED = "its sparse, 8-bit float and sub-byte weights take more than 2 GiB"

INTEGER_TYPES = [f"{sign}INT{bits}" for bits in (8, 16, 32, 64) for sign in ("", "U")]
_ARRAY_TYPES = {
    TensorProto.DataType.Value(name)
    for name in ("FLOAT", "FLOAT16", "BFLOAT16", "DOUBLE", "BOOL", *INTEGER_TYPES)
}


def take_weights(model: ModelProto, path: Path | None) -> dict[str, Array]:
    """Turn large constants into inputs of the top graph, and read in all external data.

    `path` is the model's file, if it has one.
    """
    defined = Counter(value_names(model.graph))
    names = Names(defined)
    weights = {}
    for depth, graph in enumerate(list(all_graphs(model.graph))):
        outputs = {output.name for output in graph.output}
        taken, renamed = set(), {}
        for tensor in graph.initializer:
            if not _is_weight(tensor):
                _embed(tensor, tensor.name, path)
                continue
            name = tensor.name
            if name in outputs or (depth and defined[name] > 1):
                name = renamed[tensor.name] = names.fresh(name)
            weights[name] = _read(tensor, tensor.name, path)
            taken.add(tensor.name)
        _drop(graph.initializer, taken)
        _drop(graph.input, taken | {t.name for t in graph.initializer if not depth})
        _take_attributes(graph, weights, names, path)
        for tensor in _rare_tensors(graph):
            _embed(tensor, tensor.name, path)
        if renamed:
            rename_uses(graph, renamed)
        for name in sorted(outputs & renamed.keys()):
            graph.node.append(helper.make_node("Identity", [renamed[name]], [name]))
    for name, array in weights.items():
        element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(helper.make_tensor_value_info(name, element_type, array.shape))
    return weights


def _take_attributes(
    graph: GraphProto, weights: dict[str, Array], names: Names, path: Path | None
) -> None:
    for node in graph.node:
        for attribute in node.attribute:
            if not attribute.HasField("t"):
                continue
            if node.op_type == "Constant" and not node.domain and _is_weight(attribute.t):
                name = names.fresh(f"{node.name or node.op_type}_value")
                weights[name] = _read(attribute.t, node.name, path)
                node.op_type = "Identity"
                node.input[:] = [name]
                del node.attribute[:]
                break
            _embed(attribute.t, node.name, path)


def _rare_tensors(graph: GraphProto) -> Iterator[TensorProto]:
    sparse = list(graph.sparse_initializer)
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        yield from attribute.tensors
        sparse += attribute.sparse_tensors
        if attribute.HasField("sparse_tensor"):
            sparse.append(attribute.sparse_tensor)
    for tensor in sparse:
        yield from (tensor.values, tensor.indices)


def _drop(entries: Any, names: set[str]) -> None:
    for index in reversed(range(len(entries))):
        if entries[index].name in names:
            del entries[index]


def _is_weight(tensor: TensorProto) -> bool:
    return tensor.data_type in _ARRAY_TYPES and math.prod(tensor.dims) >= MIN_WEIGHT_ELEMENTS


def _read(tensor: TensorProto, name: str, path: Path | None) -> Array:
    data = _external_bytes(tensor, name, path) if uses_external_data(tensor) else None
    try:
        if data is None:
            array = numpy_helper.to_array(tensor)
        else:
            array = data.view(helper.tensor_dtype_to_np_dtype(tensor.data_type))
            array = array.reshape(tuple(tensor.dims))
    except (ValueError, TypeError, KeyError):
        raise UsageError(
            f"the data of {name!r} does not fit its type and its shape {list(tensor.dims)}"
        ) from None
    array.flags.writeable = False
    return array


def _embed(tensor: TensorProto, name: str, path: Path | None) -> None:
    if uses_external_data(tensor):
        data = _external_bytes(tensor, name, path)
        if data.size > MAX_PROTO_BYTES:
            raise UsageError(TOO_MUCH_EMBEDDED)
        tensor.raw_data = data.tobytes()
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    if tensor.data_type != TensorProto.STRING:
        _read(tensor, name, path)


def _external_bytes(tensor: TensorProto, name: str, path: Path | None) -> NDArray[np.uint8]:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    where = f"the data of {name!r} is in {location!r}"
    if path is None:
        raise UsageError(f"{where}, which was not loaded; use Graph.load on the model's file")
    try:
        file = (path.parent / location).resolve()
        # A model cache links the model and its data into another folder, side by side.
        if not any(map(file.is_relative_to, (path.parent.resolve(), path.resolve().parent))):
            raise UsageError(f"{where}, outside the model's folder")
        if not file.is_file():
            raise UsageError(f"{where}, but the model's folder has no such file")
        size = file.stat().st_size
        offset = int(entries.get("offset") or 0)
        length = int(entries.get("length") or 0) or _plain_size(tensor) or max(size - offset, 0)
        if offset < 0 or length < 0:
            raise UsageError(f"{where}, at a negative offset or length")
        refuse_lfs_pointer(file, f"{where}, which")
        if offset + length > size:
            raise UsageError(f"{where}, which is cut short: {size} bytes of {offset + length}")
        return np.fromfile(file, np.uint8, count=length, offset=offset)
    except UsageError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"{where}, which cannot be read: {reason}") from None


def _plain_size(tensor: TensorProto) -> int:
    if tensor.data_type not in _ARRAY_TYPES:
        return 0
    return math.prod(tensor.dims) * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize


def refuse_lfs_pointer(path: Path, subject: str) -> None:
    """Name the commonest reason for a model file that makes no sense."""
    with path.open("rb") as file:
        if file.read(64).removeprefix(b"\xef\xbb\xbf").startswith(b"version https://git-lfs"):
            raise UsageError(f"{subject} is a Git LFS pointer; fetch the file with `git lfs pull`")
