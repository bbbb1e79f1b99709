"""Operator and overflow dumps of one graph."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from npucore.contract.dump import DumpType
from npucore.contract.dump_config import DumpConfig
from npucore.contract.files import explained
from npucore.contract.hardware import Soc
from npucore.contract.sessions import (
    GraphBuild,
    GraphRun,
    NodeValues,
)
from npucore.dump._layouts import as_format, to_stored
from npucore.dump._names import dump_path, safe_name
from npucore.dump._overflow_record import OverflowRecord, OverflowStatus, write_overflow
from npucore.dump._selection import MAX_REMARKS, Selection, remark
from npucore.dump._sinks import announce
from npucore.dump._stats import write_stats
from npucore.dump._tensor import DumpTensor, Role
from npucore.dump._writer import write_dump
from npucore.numerics.formats import Format
from npucore.plugins import registry

_STREAM = 0
_MAX_FOLDER_BYTES = 255
# The axes of an ONNX tensor that a layout takes. Any other layout takes two or more.
_AXES = {
    Format.NC1HWC0: Format.NCHW,
    Format.FRACTAL_Z: Format.NCHW,
    Format.NDC1HWC0: Format.NCDHW,
    Format.FRACTAL_Z_3D: Format.NCDHW,
}
_FILTERS = (Format.FRACTAL_Z, Format.FRACTAL_Z_3D)


class GraphDumps:
    """Holds a few nodes' values at a time, and the outputs of the watched nodes."""

    def __init__(
        self, config: DumpConfig, selection: Selection, build: GraphBuild, device_id: int, soc: Soc
    ) -> None:
        kind = DumpType.OP_OVERFLOW if config.overflow else DumpType.OPERATOR
        self._announce = partial(announce, registry().hooks(soc), soc, kind)
        self._config, self._selection, self._plan = config, selection, build.plan
        model = safe_name(build.graph.name).encode()[:_MAX_FOLDER_BYTES].decode(errors="ignore")
        self._model_folder = config.device_folder(device_id) / model
        self._model_id = 0
        self._skipped: set[str] = set()

    def write(self, run: GraphRun) -> None:
        if not self._config.covers(run.step):
            return
        selection = self._selection
        traced = run.trace(selection.nodes | selection.watched)
        if selection.watched or any(entry.watched for entry in self._config.entries):
            self._watch(traced, run.step)
            return
        for values in traced:
            if values.overflowed or not self._config.overflow:
                self._save(values.node, self._tensors(values), run.step)
                if self._config.overflow:
                    self._save_record(values.node, run.step)

    def _watch(self, traced: Iterable[NodeValues], step: int) -> None:
        held: dict[str, list[DumpTensor]] = {}
        for values in traced:
            if values.node in self._selection.nodes:
                for node, tensors in held.items():
                    self._save(node, tensors, step, after=values.node)
            if values.node in self._selection.watched:
                held[values.node] = self._tensors(values)
                self._save(values.node, held[values.node], step)

    def _save(self, node: str, tensors: list[DumpTensor], step: int, after: str = "") -> None:
        if not tensors:
            return
        name = f"{after}_To_{node}" if after else node
        now = time.time_ns() // 1000
        parts = (self._plan[node].op_type, name, self._selection.tasks[after or node], _STREAM, now)
        if self._config.data == "stats":
            path = dump_path(self._folder(step), *parts, suffix=".csv")
            write_stats(path, tensors, self._config.stats)
        else:
            path = dump_path(self._folder(step), *parts)
            write_dump(path, name, tensors, dump_time=now)
        self._announce(path, node)

    def _save_record(self, node: str, step: int) -> None:
        plan, folder = self._plan[node], self._folder(step)
        cast = plan.op_type == "Cast" and plan.dtype_out == "float16"
        record = OverflowRecord(
            unit="AIC",  # a plan does not say which kind of core runs a node
            status=OverflowStatus.CAST_TO_FLOAT16 if cast else OverflowStatus.FLOAT_ARITHMETIC,
            stream_id=_STREAM,
            task_id=self._selection.tasks[node],
            model_id=self._model_id,
        )
        self._announce(write_overflow(folder, record, time.time_ns() // 1000), node)

    def _folder(self, step: int) -> Path:
        if not self._model_id:
            self._model_id = _claim_model_id(self._model_folder)
        return self._model_folder / str(self._model_id) / str(step)

    def _tensors(self, values: NodeValues) -> list[DumpTensor]:
        plan = self._plan[values.node]
        sides: dict[Role, tuple[Any, ...]] = {
            "input": (values.inputs, plan.input_dtypes, plan.input_layouts),
            "output": (values.outputs, plan.output_dtypes, plan.output_layouts),
        }
        return [
            tensor
            for role, side in sides.items()
            if role in self._config.roles
            for tensor in self._side(values.node, role, zip(*side, strict=False))
        ]

    def _side(
        self, node: str, role: Role, described: Iterable[tuple[Any, str | None, str]]
    ) -> Iterator[DumpTensor]:
        plan = self._plan[node]
        first = len(plan.input_dtypes) if role == "output" else 0
        for index, (value, dtype, layout) in enumerate(described):
            if value is None or self._selection.excludes(node, role, index):
                continue
            if isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "OSU":
                tensor = _as_stored(np.asarray(value), role, dtype, as_format(layout), plan.groups)
                yield replace(tensor, arg_index=first + index)
            elif node not in self._skipped and len(self._skipped) < MAX_REMARKS:
                self._skipped.add(node)
                remark(f"the dump of {node[:200]!r} leaves out what is no tensor of numbers")


def _as_stored(
    array: np.ndarray[Any, Any], role: Role, dtype: str | None, layout: Format, groups: int
) -> DumpTensor:
    if dtype is not None and array.dtype == np.float32:
        with np.errstate(over="ignore"):
            array = array.astype(dtype, copy=False)
    axes = _AXES.get(layout, Format.ND)
    fits = array.ndim >= 2 if axes is Format.ND else array.ndim == len(axes.name)
    if layout is Format.ND or not fits:
        return DumpTensor.from_array(array, role, original_format=Format.ND)
    groups = groups if layout in _FILTERS else 1
    return DumpTensor.from_array(
        to_stored(array, axes, layout, groups=groups),
        role,
        format=layout,
        sub_format=groups if groups > 1 else 0,
        original_shape=array.shape,
        original_format=axes,
    )


def _claim_model_id(folder: Path) -> int:
    """The first number that no other graph or process has taken in `folder`."""
    with explained(f"cannot create {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        for model_id in count(1):
            with suppress(FileExistsError):
                (folder / str(model_id)).mkdir()
                break
    return model_id
