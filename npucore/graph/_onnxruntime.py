"""onnxruntime sessions that compute exactly the nodes given."""

import ctypes
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

# Newer builds report each session to their maker unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime
from onnx import ModelProto, numpy_helper
from onnx.parser import parse_model

from npucore.support.errors import NotModelledError, UsageError

_FATAL_ONLY = 4
# An arena that grows by what is asked can shrink to nothing.
_AS_REQUESTED = 1
# Each session has threads of its own, and a trace keeps dozens of sessions open.
_MOST_THREADS = 8
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |\S+\.(?:cc|h):\d+ (?:[^\n]*?\)(?: const)? )?"
)


class RunError(UsageError):
    """A graph that compiled cannot run on these values."""


def open_session(model: ModelProto | bytes, threads: int | None, *, shared: bool = False) -> Any:
    """Load a model. Optimisations are off, since they change results.

    A session holds on to the most memory that it ever needed, so small ones have `shared` memory.
    """
    options = onnxruntime.SessionOptions()
    if shared:
        _register_arena()
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.enable_mem_pattern = False
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # The order of the file probes each value while it is fresh, and then frees it.
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = threads or min(os.cpu_count() or 1, _MOST_THREADS)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    with explained("cannot be compiled"):
        return onnxruntime.InferenceSession(
            model if isinstance(model, bytes) else model.SerializeToString(),
            options,
            providers=["CPUExecutionProvider"],
            # It would print a failure on standard output, and then try the same provider again.
            enable_fallback=False,
        )


def release_shared_memory() -> None:
    """Give back what the sessions with `shared` memory are not using."""
    options = onnxruntime.RunOptions()
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    _idle_session().run(None, {}, options)


@cache
def _register_arena() -> None:
    place = onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    )
    config = onnxruntime.OrtArenaCfg({"arena_extend_strategy": _AS_REQUESTED})
    with suppress(RuntimeError):  # the program has registered one itself
        onnxruntime.create_and_register_allocator(place, config)


@cache
def _idle_session() -> Any:
    text = '<ir_version: 7, opset_import: ["": 13]> g () => (int64 y) {y = Constant<value_int=0>()}'
    return open_session(parse_model(text), 1, shared=True)


def feedable(value: Any) -> Any:
    """onnxruntime takes no array of an 8-bit float or a smaller type, only its packed bytes."""
    if not (isinstance(value, np.ndarray) and value.dtype.type.__module__ == "ml_dtypes"):
        return value
    tensor = numpy_helper.from_array(value)
    fed = onnxruntime.OrtValue.ortvalue_from_shape_and_type(list(value.shape), tensor.data_type)
    size = min(len(tensor.raw_data), fed.tensor_size_in_bytes())
    ctypes.memmove(fed.data_ptr(), tensor.raw_data, size)
    return fed


@contextmanager
def explained(failure: str, kind: type[UsageError] = UsageError) -> Iterator[None]:
    """Turn onnxruntime's errors, which have no common base, into ours."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        reason = " ".join(_NOISE.sub("", str(error)).split())
        if type(error).__name__ == "NotImplemented":
            raise NotModelledError(f"onnxruntime cannot compute this graph: {reason}") from None
        raise kind(f"the graph {failure}: {reason}") from None
