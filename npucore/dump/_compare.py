"""Comparing a run's dumps with another run's, or with golden arrays."""

import csv
import io
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from math import prod
from pathlib import Path
from typing import Any, Literal

from npucore.contract.errors import NpuError, UsageError
from npucore.contract.files import PathName, atomic_write
from npucore.contract.leftovers import scratch_folder
from npucore.contract.report import printable
from npucore.dump._layouts import as_format
from npucore.dump._metrics import Metrics, is_integral, is_numeric, measure
from npucore.dump._names import safe_cell, safe_name
from npucore.dump._reader import DumpFile
from npucore.dump._tensor import DumpTensor
from npucore.dump._tree import GoldenArray, golden_arrays, op_name_of, read_tree, step_of
from npucore.dump._values import Values, array_values, logical_values, stored_values

Verdict = Literal["equal", "close", "diverged", "skipped", "unmatched"]
_Outcome = tuple[Verdict, str, Metrics | None]
_Entry = tuple[DumpFile, DumpTensor]


@dataclass(frozen=True, kw_only=True)
class TensorComparison:
    """One input or output. `file` or `golden_file` is empty if only the other side has it."""

    op_name: str
    role: str
    index: int
    verdict: Verdict
    note: str = ""
    file: str = ""
    golden_file: str = ""
    metrics: Metrics | None = None
    #: The kernel's name for the argument, if a dump gives it.
    name: str = ""


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """`tensors` are in execution order, followed by those that only the golden side has."""

    tensors: tuple[TensorComparison, ...]
    #: A message for each dump file that could not be read.
    unreadable: tuple[str, ...]

    @property
    def first_divergence(self) -> TensorComparison | None:
        return next((each for each in self.tensors if each.verdict == "diverged"), None)

    @property
    def unmatched(self) -> tuple[TensorComparison, ...]:
        return tuple(each for each in self.tensors if each.verdict == "unmatched")

    def write_csv(self, path: PathName) -> None:
        """Write a row for each tensor, with every digit of each figure."""
        names = [each.name for each in (*fields(TensorComparison), *fields(Metrics))]
        text = io.StringIO()
        # Columns keep their places from release to release, so the newest is the last.
        columns = [name for name in names if name not in ("metrics", "name")]
        writer = csv.DictWriter(text, [*columns, "name"])
        writer.writeheader()
        for tensor in self.tensors:
            row = asdict(tensor)
            row |= row.pop("metrics") or {}
            writer.writerow(
                {
                    key: safe_cell(printable(cell)) if isinstance(cell, str) else cell
                    for key, cell in row.items()
                }
            )
        with atomic_write(path) as file:
            file.write(text.getvalue().encode(errors="backslashreplace"))


def compare(
    dumps: PathName,
    golden: PathName,
    *,
    tolerance: float = 0.01,
    original_format: int | str | None = None,
) -> Comparison:
    """Compare a dump, or a folder of them, with other dumps, .npy files or an .npz file.

    A float tensor diverges if its relative Euclidean distance exceeds `tolerance`.
    `original_format` is the axis order of the tensors whose files leave it open.
    """
    if not tolerance >= 0:
        raise UsageError(f"the tolerance must be 0 or more, not {tolerance}")
    order = None if original_format is None else as_format(original_format)
    ours, unreadable = read_tree(Path(dumps))
    if not (ours or unreadable) and golden_arrays(Path(dumps)):
        raise UsageError(f"{dumps} holds arrays; name the dumps first and the arrays second")
    if not ours:
        raise UsageError(next(iter(unreadable), f"{dumps} holds no tensor dump"))
    arrays = golden_arrays(Path(golden))
    theirs, problems = ([], []) if arrays and Path(golden).is_file() else read_tree(Path(golden))
    if theirs and arrays:
        raise UsageError(f"{golden} holds both dumps and .npy files; name a folder with one kind")
    if not (theirs or arrays):
        raise UsageError(next(iter(problems), f"{golden} holds no tensor dump and no .npy file"))
    with scratch_folder() as scratch:
        judge = _Judge(tolerance, order, Path(scratch, "golden.npy"))
        rows = _with_dumps(ours, theirs, judge) if theirs else _with_arrays(ours, arrays, judge)
        return Comparison(tensors=tuple(rows), unreadable=(*unreadable, *problems))


@dataclass(frozen=True)
class _Judge:
    tolerance: float
    order: int | None
    scratch: Path

    def __call__(self, tensor: DumpTensor, golden: DumpTensor | GoldenArray) -> _Outcome:
        try:
            if isinstance(golden, DumpTensor):
                return self._tensors(tensor, golden)
            return self._values(
                logical_values(tensor, self.order), array_values(golden.as_file(self.scratch))
            )
        except NpuError as error:
            return "skipped", str(error), None

    def _tensors(self, ours: DumpTensor, golden: DumpTensor) -> _Outcome:
        alike = _layout(ours) == _layout(golden)
        if alike and ours.dtype == golden.dtype and not ours.decodable:
            same = ours.sha256() == golden.sha256()
            return "equal" if same else "diverged", f"{ours.dtype_name}, compared as bytes", None
        try:
            return self._values(
                logical_values(ours, self.order), logical_values(golden, self.order)
            )
        except NpuError:
            if not alike:
                raise
        verdict, note, metrics = self._values(stored_values(ours), stored_values(golden))
        return verdict, note or "compared as stored, padding included", metrics

    def _values(self, ours: Values, golden: Values) -> _Outcome:
        if not is_numeric(golden.dtype):
            raise UsageError(
                f"the golden array holds {golden.dtype}; save it as a NumPy number type"
            )
        if _are_bytes_of(ours, golden):
            ours, dtype = _typed_like(ours, golden), golden.dtype
        elif _are_bytes_of(golden, ours):
            golden, dtype = _typed_like(golden, ours), ours.dtype
        else:
            return self._elements(ours, golden)
        verdict, note, metrics = self._elements(ours, golden)
        return verdict, "; ".join(filter(None, (note, f"bytes read as {dtype.name}"))), metrics

    def _elements(self, ours: Values, golden: Values) -> _Outcome:
        golden = golden.in_order(ours.order)
        if not _shapes_agree(ours.shape, golden.shape):
            return "diverged", f"shape {list(ours.shape)} against {list(golden.shape)}", None
        metrics = measure(lambda: zip(ours.pieces(), golden.pieces(), strict=True))
        if not metrics.different:
            return "equal", "", metrics
        if metrics.nonfinite_mismatches:
            return (
                "diverged",
                f"Inf or NaN differs in {metrics.nonfinite_mismatches} of {metrics.count}",
                metrics,
            )
        exact = is_integral(ours.dtype) and is_integral(golden.dtype)
        close = not exact and (metrics.relative_euclidean_distance or 0) <= self.tolerance
        return "close" if close else "diverged", "", metrics


def _are_bytes_of(flat: Values, typed: Values) -> bool:
    """A kernel's argument that came as a bare address is dumped as a vector of uint8."""
    if flat.dtype != "uint8" or len(flat.shape) != 1 or typed.dtype == "uint8":
        return False
    return typed.dtype == "int8" or flat.shape[0] != prod(typed.shape)


def _typed_like(flat: Values, typed: Values) -> Values:
    needed = prod(typed.shape) * typed.dtype.itemsize
    if flat.shape[0] != needed:
        raise UsageError(
            f"one side is {flat.shape[0]} bare bytes, and the other's {typed.dtype.name} "
            f"{list(typed.shape)} takes {needed}"
        )
    return flat.viewed_as(typed.dtype)


def _shapes_agree(ours: tuple[int, ...], golden: tuple[int, ...]) -> bool:
    if 1 in (len(ours), len(golden)):  # a kernel often takes a tensor as a flat buffer
        return prod(ours) == prod(golden)
    return [n for n in ours if n != 1] == [n for n in golden if n != 1]


def _layout(tensor: DumpTensor) -> tuple[object, ...]:
    return tensor.format, tensor.sub_format, tensor.shape, tensor.original_shape


def _entries(dumps: list[DumpFile]) -> list[_Entry]:
    return [(dump, tensor) for dump in dumps for tensor in (*dump.inputs, *dump.outputs)]


def _row(entry: _Entry, outcome: _Outcome, file: object, golden_file: object) -> TensorComparison:
    (dump, tensor), (verdict, note, metrics) = entry, outcome
    return TensorComparison(
        op_name=op_name_of(dump),
        role=tensor.role,
        index=tensor.index,
        verdict=verdict,
        note=note,
        file=str(file),
        golden_file=str(golden_file),
        metrics=metrics,
        name=tensor.name,
    )


_ONLY_OURS: _Outcome = ("unmatched", "not on the golden side", None)
_ONLY_GOLDEN: _Outcome = ("unmatched", "only on the golden side", None)


def _with_dumps(
    ours: list[DumpFile], theirs: list[DumpFile], judge: _Judge
) -> Iterator[TensorComparison]:
    steps, their_steps = ({step_of(dump) for dump in side} for side in (ours, theirs))
    by_step = None not in steps | their_steps and bool(steps & their_steps)

    def named(dump: DumpFile, tensor: DumpTensor) -> tuple[str, str, str]:
        return op_name_of(dump), tensor.role, tensor.name

    # An argument's index shifts when another one changes its role, but its name does not.
    names, their_names = ({named(*entry) for entry in _entries(side)} for side in (ours, theirs))
    in_both = names & their_names

    def key(dump: DumpFile, tensor: DumpTensor) -> tuple[object, ...]:
        which = tensor.name if tensor.name and named(dump, tensor) in in_both else tensor.index
        return op_name_of(dump), tensor.role, which, by_step and step_of(dump)

    waiting: dict[Any, deque[_Entry]] = defaultdict(deque)
    for entry in _entries(theirs):
        waiting[key(*entry)].append(entry)
    for entry in _entries(ours):
        if queue := waiting[key(*entry)]:
            dump, tensor = queue.popleft()
            yield _row(entry, judge(entry[1], tensor), entry[0].path, dump.path)
        else:
            yield _row(entry, _ONLY_OURS, entry[0].path, "")
    for queue in waiting.values():
        yield from (_row(entry, _ONLY_GOLDEN, "", entry[0].path) for entry in queue)


def _targets_by_name(dumps: list[DumpFile]) -> dict[str, tuple[str, str, int]]:
    """What `OP.NAME` stands for, and `NAME` where one op has it. An output wins over an input."""
    targets, owners = {}, defaultdict(set)
    for dump, tensor in _entries(dumps[::-1]):
        if tensor.name:
            op = safe_name(op_name_of(dump))
            targets[f"{op}.{tensor.name}"] = op, tensor.role, tensor.index
            owners[tensor.name].add(op)
    unique = ((name, *ops) for name, ops in owners.items() if len(ops) == 1)
    return targets | {name: targets[f"{op}.{name}"] for name, op in unique}


def _with_arrays(
    ours: list[DumpFile], arrays: list[GoldenArray], judge: _Judge
) -> Iterator[TensorComparison]:
    ops = {safe_name(op_name_of(dump)) for dump in ours}
    waiting: dict[tuple[str, str, int], deque[GoldenArray]] = defaultdict(deque)
    by_name = _targets_by_name(ours)
    for array in sorted(arrays, key=lambda array: array.target(ops)[1]):
        target = array.target(ops)[0]
        waiting[target if target[0] in ops else by_name.get(array.name, target)].append(array)
    for entry in _entries(ours):
        dump, tensor = entry
        if queue := waiting[safe_name(op_name_of(dump)), tensor.role, tensor.index]:
            array = queue.popleft()
            yield _row(entry, judge(tensor, array), dump.path, array.member or array.path)
        elif tensor.role == "output":  # golden arrays seldom include inputs
            yield _row(entry, _ONLY_OURS, dump.path, "")
    verdict, note, _ = _ONLY_GOLDEN
    for (op_name, role, index), queue in waiting.items():
        for array in queue:
            file = str(array.member or array.path)
            yield TensorComparison(
                op_name=op_name,
                role=role,
                index=index,
                verdict=verdict,
                note=note,
                golden_file=file,
            )
