"""Operator and overflow dumps of one graph."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from npucore.contract.dump import DumpType
from npucore.contract.dump_config import DumpConfig
from npucore.contract.sessions import GraphBuild, NodeValues, SessionView
from npucore.dump._header import OUTSIDE, Links, Origin
from npucore.dump._names import dump_path, safe_name
from npucore.dump._overflow_record import OverflowRecord, OverflowStatus, write_overflow
from npucore.dump._selection import MAX_REMARKS, Selection, remark
from npucore.dump._sinks import announce
from npucore.dump._stats import write_stats
from npucore.dump._tensor import DumpTensor, Role
from npucore.dump._writer import write_dump
from npucore.numerics.formats import Format
from npucore.numerics.layouts import as_format, to_stored
from npucore.support.files import claim_numbered, explained, make_folder
from npucore.support.onnx_walks import names_read, subgraphs

# Of one node in one step. A long loop must not fill the disk with small files.
MAX_ITERATIONS = 10_000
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


@dataclass
class _Step:
    """What a step has done so far."""

    number: int
    files: list[Path] = field(default_factory=list)
    turns: Counter[str] = field(default_factory=Counter)
    watched: dict[str, list[DumpTensor]] = field(default_factory=dict)


class GraphDumps:
    """Writes each node's file as the node runs. It holds only the outputs of watched nodes."""

    def __init__(
        self, config: DumpConfig, selection: Selection, build: GraphBuild, session: SessionView
    ) -> None:
        kind = DumpType.OP_OVERFLOW if config.overflow else DumpType.OPERATOR
        self._announce = partial(announce, session, kind)
        self._config, self._selection, self._plan = config, selection, build.plan
        model = safe_name(build.graph.name).encode()[:_MAX_FOLDER_BYTES].decode(errors="ignore")
        self._model_folder = config.device_folder(session.device_id) / model
        self._model_id = 0
        self._watches = any(entry.watched for entry in config.entries)
        links = dict(_links(build.source_model().graph, selection.tasks, OUTSIDE))
        # They are of no use if a graph pass has changed the nodes.
        self._links = links if links.keys() == build.plan.keys() else {}
        self._complete = selection.is_complete and "output" in config.roles
        self._remarks: set[str] = set()
        self._time = 0
        self._step = _Step(0)

    def begin(self, step: int) -> set[str]:
        """Start a step, and give the nodes that it dumps."""
        # A step that failed has passed its number on, and its files must not pass for this one's.
        for path in self._step.files if step == self._step.number else ():
            with explained(f"cannot remove {path}, of a step that failed"):
                path.unlink(missing_ok=True)
        self._step = _Step(step)
        if not self._config.covers(step):
            return set()
        if not self._config.overflow:
            make_folder(self._folder())  # so that a run that fails at once is still the latest
        return self._selection.nodes | self._selection.watched

    def write(self, values: NodeValues) -> None:
        if self._config.overflow and not values.overflowed:
            return
        node, turns = values.node, self._step.turns
        turns[node] += 1
        if turns[node] > MAX_ITERATIONS:
            self._remark(
                f"only the first {MAX_ITERATIONS:,} iterations of {node[:200]!r} are dumped"
            )
        elif self._watches:
            self._watch(values)
        else:
            self._save(node, self._tensors(values), values)
            if self._config.overflow:
                self._save_record(node)

    def _watch(self, values: NodeValues) -> None:
        held = self._step.watched
        if values.node in self._selection.nodes:
            for node, tensors in held.items():
                self._save(node, tensors, values, name=f"{values.node}_To_{node}")
        if values.node in self._selection.watched:
            held[values.node] = self._tensors(values)
            self._save(values.node, held[values.node], values)

    def _save(self, node: str, tensors: list[DumpTensor], ran: NodeValues, name: str = "") -> None:
        """Write the tensors of `node` as they are when `ran` has run."""
        if not tensors:
            return
        plan, name, now = self._plan[node], name or node, self._now()
        parts = (plan.op_type, name, self._selection.tasks[ran.node], _STREAM, now)
        if self._config.data == "stats":
            path = dump_path(self._folder(), *parts, suffix=".csv")
            write_stats(path, tensors, self._config.stats)
        else:
            path = dump_path(self._folder(), *parts)
            links = self._links_of(node, tensors) if name == node else None
            origin = Origin(self._config.run_id, ran.iteration, links, self._complete)
            write_dump(path, name, tensors, dump_time=now, attrs=origin.as_attrs())
        self._written(path, node)

    def _links_of(self, node: str, tensors: list[DumpTensor]) -> Links | None:
        if (links := self._links.get(node)) is None:
            return None
        first = len(self._plan[node].input_dtypes)
        saved = {tensor.arg_index - first for tensor in tensors}
        ranked = sorted(enumerate(links.readers), key=lambda entry: entry[0] not in saved)
        return links._replace(readers=tuple(readers for _, readers in ranked))

    def _save_record(self, node: str) -> None:
        plan = self._plan[node]
        cast = plan.op_type == "Cast" and plan.dtype_out == "float16"
        record = OverflowRecord(
            unit="AIC",  # a plan does not say which kind of core runs a node
            status=OverflowStatus.CAST_TO_FLOAT16 if cast else OverflowStatus.FLOAT_ARITHMETIC,
            stream_id=_STREAM,
            task_id=self._selection.tasks[node],
            model_id=self._model_id,
        )
        self._written(write_overflow(self._folder(), record, self._now()), node)

    def _written(self, path: Path, node: str) -> None:
        self._step.files.append(path)
        self._announce(path, node)

    def _now(self) -> int:
        """Microseconds that never repeat or go back, since they order the iterations of a loop."""
        self._time = max(time.time_ns() // 1000, self._time + 1)
        return self._time

    def _remark(self, text: str) -> None:
        if text not in self._remarks and len(self._remarks) < MAX_REMARKS:
            self._remarks.add(text)
            remark(text)

    def _folder(self) -> Path:
        if not self._model_id:
            with explained(f"cannot create {self._model_folder}"):
                self._model_id = int(claim_numbered(self._model_folder, "{}", Path.mkdir).name)
        return self._model_folder / str(self._model_id) / str(self._step.number)

    def _tensors(self, values: NodeValues) -> list[DumpTensor]:
        node, plan = values.node, self._plan[values.node]
        inputs = zip(values.inputs, plan.input_dtypes, plan.input_layouts, strict=False)
        outputs = zip(values.outputs, plan.output_dtypes, plan.output_layouts, strict=False)
        return [*self._side(node, "input", inputs), *self._side(node, "output", outputs)]

    def _side(
        self, node: str, role: Role, described: Iterable[tuple[Any, str | None, str]]
    ) -> Iterator[DumpTensor]:
        if role not in self._config.roles:
            return
        plan = self._plan[node]
        first = len(plan.input_dtypes) if role == "output" else 0
        for index, (value, dtype, layout) in enumerate(described):
            if value is None or self._selection.excludes(node, role, index):
                continue
            if isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "OSU":
                tensor = _as_stored(np.asarray(value), role, dtype, as_format(layout), plan.groups)
                yield replace(tensor, arg_index=first + index)
            else:
                self._remark(f"the dump of {node[:200]!r} leaves out what is no tensor of numbers")


def _links(graph: Any, tasks: Mapping[str, int], holder: int) -> Iterator[tuple[str, Links]]:
    """For each node, the tasks that read its outputs."""
    readers: dict[str, set[int]] = defaultdict(set)
    for value in graph.output:
        readers[value.name].add(holder)
    for node in graph.node:
        for name in names_read(node) if node.name in tasks else ():  # others read only shapes
            readers[name].add(tasks[node.name])
    for node in graph.node:
        task = tasks.get(node.name, OUTSIDE)
        by_output = tuple(tuple(sorted(readers[name])) if name else () for name in node.output)
        yield node.name, Links(task, holder, by_output)
        for inner in subgraphs(node):
            yield from _links(inner, tasks, task)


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
