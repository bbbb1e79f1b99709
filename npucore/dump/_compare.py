"""Comparing a run's dumps with another run's, or with golden arrays."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path

from npucore.diagnostics.report import printable
from npucore.dump._flow import Flow, Judged
from npucore.dump._golden import array_records
from npucore.dump._judge import Judge, Outcome, Verdict
from npucore.dump._masks import Mask, Masks
from npucore.dump._metrics import Metrics
from npucore.dump._names import safe_cell, safe_name
from npucore.dump._pairing import Pairing, comparable, pair
from npucore.dump._runs import ComparedRun, Record, Side, grouped
from npucore.dump._tensor import DumpTensor
from npucore.dump._tree import Slot, golden_arrays
from npucore.numerics.layouts import as_format
from npucore.support.errors import UsageError
from npucore.support.files import PathName, atomic_write
from npucore.support.leftovers import scratch_folder

# The ops that a card's compiler puts between a model's own, for layouts and types.
_INSERTED = re.compile(r"trans_[A-Za-z0-9]+_[0-9]+")
# Columns keep their places from release to release, so the newest are the last.
_NEWER_COLUMNS = ("name", "step", "iteration", "missing")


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
    #: The step of a graph, if the file's folder gives it.
    step: int | None = None
    #: For a node in a loop, the index of each loop around it, the outermost first.
    iteration: tuple[int, ...] = ()
    #: Whether it is `unmatched` in a way that fails the comparison.
    missing: bool = False


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """`tensors` are in execution order, followed by those that only the golden side has."""

    tensors: tuple[TensorComparison, ...]
    #: A message for each dump file that could not be read, and for a kernel's later fault.
    unreadable: tuple[str, ...]
    run: ComparedRun
    golden_run: ComparedRun

    @property
    def passed(self) -> bool:
        """Whether nothing diverges, is missing or was skipped: the command's exit status 0."""
        verdicts = {each.verdict for each in self.tensors}
        faults = self.missing or self.unreadable or verdicts & {"diverged", "skipped"}
        return not faults and bool(verdicts - {"unmatched"})

    @property
    def missing(self) -> tuple[TensorComparison, ...]:
        return tuple(each for each in self.tensors if each.missing)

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
        columns = [name for name in names if name not in ("metrics", *_NEWER_COLUMNS)]
        writer = csv.DictWriter(text, [*columns, *_NEWER_COLUMNS])
        writer.writeheader()
        for tensor in self.tensors:
            row = asdict(tensor)
            row |= row.pop("metrics") or {}
            row["iteration"] = " ".join(map(str, tensor.iteration))
            texts = {key: cell for key, cell in row.items() if isinstance(cell, str)}
            writer.writerow(row | {key: safe_cell(printable(it)) for key, it in texts.items()})
        with atomic_write(path) as file:
            file.write(text.getvalue().encode(errors="backslashreplace"))


def compare(
    dumps: PathName,
    golden: PathName,
    *,
    tolerance: float = 0.01,
    original_format: int | str | None = None,
    subset: bool = False,
) -> Comparison:
    """Compare the latest run in `dumps` with the latest in other dumps, .npy files or an .npz file.

    A float tensor diverges if its relative Euclidean distance exceeds `tolerance`.
    `original_format` is the axis order of the tensors whose files leave it open.
    With `subset`, `dumps` may lack ops, tensors, steps and iterations of the golden run.
    """
    if not tolerance >= 0:
        raise UsageError(f"the tolerance must be 0 or more, not {tolerance}")
    order = None if original_format is None else as_format(original_format)
    mine = Side(Path(dumps))
    ours, unreadable = mine.dumps()
    if not (ours or unreadable) and golden_arrays(mine.root, mine.files):
        raise UsageError(f"{dumps} holds arrays; name the dumps first and the arrays second")
    if not ours:
        raise mine.lacks("no tensor dump", unreadable)
    other = Side(Path(golden))
    arrays = golden_arrays(other.root, other.files)
    theirs, problems = ([], []) if arrays and other.root.is_file() else other.dumps()
    if theirs and arrays:
        raise UsageError(f"{golden} holds both dumps and .npy files; name a folder with one kind")
    if not (theirs or arrays):
        raise other.lacks("no tensor dump and no .npy file", problems)
    theirs = mine.same_part(theirs or array_records(other, arrays, ours))
    if not comparable(ours, theirs, "branch"):
        ours, theirs = mine.latest_branch(ours), other.latest_branch(theirs)
    pairing = pair(ours, theirs, safe_name if arrays else str)
    last = [record for record in ours if record.origin.run == ours[-1].origin.run]
    if pairing.partners and pairing.partners.keys().isdisjoint(last):
        problems.append(f"no op of the latest run is on the golden side: {last[0].path.parent}")
    ops = {
        it: Judged(it, partner, _partners(it, partner)) for it, partner in pairing.partners.items()
    }
    with scratch_folder() as scratch:
        judge = Judge(tolerance, order, Path(scratch, "golden.npy"))
        steps, golden_steps = (grouped(side, lambda it: it.place) for side in (ours, theirs))
        for records in steps.values():
            if step := [ops[record] for record in records if record in ops]:
                flow = Flow(records) or Flow(golden_steps[step[0].golden.place])
                _judge_step(step, flow, judge)
    whole = not (subset or mine.root.is_file())
    rows = (
        *_our_rows(ours, ops, pairing, whole=whole and other.root.is_dir(), arrays=bool(arrays)),
        *_golden_rows(ours, theirs, ops, whole=whole),
    )
    return Comparison(
        tensors=rows, unreadable=(*unreadable, *problems), run=mine.run, golden_run=other.run
    )


def _partners(ours: Record, golden: Record) -> dict[Slot, Slot]:
    """An argument's index shifts when another one changes its role, but its name does not."""
    named = [
        {(slot[0], name): slot for slot in side.tensors if (name := side.name(slot))}
        for side in (ours, golden)
    ]
    partners = {slot: named[1][key] for key, slot in named[0].items() if key in named[1]}
    free = golden.tensors.keys() - partners.values()
    return {slot: slot for slot in ours.tensors if slot in free} | partners


def _judge_step(step: list[Judged], flow: Flow, judge: Judge) -> None:
    masks = Masks(by_share=not flow)
    for op in step:
        read = flow.masks_for(op)
        inputs = [slot for slot in op.ours.tensors if slot[0] == "input"]
        for slot in inputs:
            _judge_slot(op, slot, judge, partial(masks.in_input, given=bool(read)))
        if seen_all := bool(inputs) and len(op.outcomes) == len(inputs):
            read = []
        read += (outcome.mask for outcome in op.outcomes.values() if outcome.mask)
        in_output = partial(masks.in_output, op_type=op.ours.op_type, read=read, seen_all=seen_all)
        for slot in (slot for slot in op.ours.tensors if slot[0] == "output"):
            outcome = _judge_slot(op, slot, judge, in_output)
            if outcome and outcome.verdict == "diverged" and read and not outcome.mask:
                outcome = outcome._replace(cause=outcome.cause or "the effect of a mask")
                op.outcomes[slot] = outcome.noting("the op reads a mask")
        flow.add(op)
    flow.mark_absorbed()


def _judge_slot(
    op: Judged, slot: Slot, judge: Judge, is_mask: Callable[[Mask], bool]
) -> Outcome | None:
    if slot in op.partners:
        tensor = op.ours.tensors[slot]
        assert isinstance(tensor, DumpTensor)
        op.outcomes[slot] = judge(tensor, op.golden.tensors[op.partners[slot]], is_mask)
    return op.outcomes.get(slot)


def _our_rows(
    ours: list[Record], ops: dict[Record, Judged], pairing: Pairing, *, whole: bool, arrays: bool
) -> Iterator[TensorComparison]:
    for record in ours:
        op, surplus = ops.get(record), whole and not arrays and record in pairing.surplus
        note = "missing: not on the golden side" if surplus else "not on the golden side"
        for slot in record.tensors:
            if op and slot in op.partners:
                files = record.file(slot), op.golden.file(op.partners[slot])
                outcome, step = op.outcomes[slot], op.golden.place.step
                if None not in (step, record.place.step) and step != record.place.step:
                    outcome = outcome.noting(f"against step {step}")
                yield _row(record, slot, outcome, files)
            elif slot[0] == "output" or not arrays:  # golden arrays seldom include inputs
                files = record.file(slot), ""
                yield _row(record, slot, Outcome("unmatched", note), files, missing=surplus)


def _golden_rows(
    ours: list[Record], theirs: list[Record], ops: dict[Record, Judged], *, whole: bool
) -> Iterator[TensorComparison]:
    taken = {op.golden: set(op.partners.values()) for op in ops.values()}
    outputs_only = all(role == "output" for record in ours for role, _ in record.tensors)
    for record in theirs:
        inserted = record.op_type == "TransData" or _INSERTED.fullmatch(record.op)
        for slot in record.tensors:
            if slot in taken.get(record, ()):
                continue
            note, missing = "only on the golden side", False
            if inserted and record not in taken:
                note += "; a card's compiler adds it"
            elif outputs_only and slot[0] == "input" and record in taken:
                note += "; the run dumped no inputs"
            else:
                missing = whole
            outcome = Outcome("unmatched", f"missing: {note}" if missing else note)
            yield _row(record, slot, outcome, ("", record.file(slot)), missing=missing)


def _row(
    record: Record, slot: Slot, outcome: Outcome, files: tuple[str, str], *, missing: bool = False
) -> TensorComparison:
    return TensorComparison(
        op_name=record.op,
        role=slot[0],
        index=slot[1],
        verdict=outcome.verdict,
        note=outcome.note,
        file=files[0],
        golden_file=files[1],
        metrics=outcome.metrics,
        name=record.name(slot),
        step=record.place.step,
        iteration=record.origin.iteration,
        missing=missing,
    )
