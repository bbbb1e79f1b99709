"""Where unwritten data came from, and the finding that says so."""

from typing import NamedTuple

import numpy as np

from npucore.checks.marks import ALL_BITS, TRAIL_SHIFT
from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import Pipe, Space
from npucore.contract.instructions import Flow, Instruction
from npucore.contract.launch import CoreView
from npucore.contract.operands import Access, Borrowed
from npucore.numerics.dtypes import Array

_FILL = "write it first, for instance with duplicate, or shorten the count or mask to the data"


class Cause(NamedTuple):
    """Why bytes hold no data."""

    clause: str
    hint: str
    # What happened at the line that left them so.
    note: str = ""
    kind: Kind = Kind.UNINITIALIZED


NEVER = Cause("which nothing has written", _FILL)
STALE = Cause(
    "which nothing has written since alloc_tensor, so it holds what an earlier tile left",
    f"{_FILL}; keep what must outlive a tile in a TBuf",
    "allocated here",
)
SCRATCH = Cause(
    "which a routine has used as scratch memory",
    "give the routine a work buffer of its own, and a copy of a source that it overwrites",
    "used as scratch memory here",
)
PADDING = Cause(
    "which is padding of no given value",
    "give the padding a value with is_pad=True, or shorten the count or mask to the data",
    "padded here",
)
REGISTER = Cause(
    "where they stand for idle or unwritten lanes", "compare all the lanes that are used later"
)


def overwritten(call: str, region: Borrowed) -> Cause:
    clause = f"which {call} has overwritten, since it lies in {region.name}"
    return Cause(clause, region.remedy, f"{call} overwrites them", Kind.CAPACITY)


class _Step(NamedTuple):
    site: Site
    pipe: Pipe | None
    note: str


class _Trail(NamedTuple):
    cause: Cause
    steps: tuple[_Step, ...] = ()
    # The place from which the bytes were first read; empty until they are.
    source: str = ""
    folded: bool = False


class Trails:
    """A launch's trails. They grow with the kernel's lines, not with its data."""

    def __init__(self) -> None:
        self._trails = [_Trail(NEVER)]
        self._numbers: dict[object, int] = {}

    def start(self, cause: Cause, site: Site) -> int:
        """The mark of a byte that `site` leaves without data."""
        number = self._numbers.get((cause, site))
        if number is None:
            if cause is REGISTER:
                trail = _Trail(cause, source="bits of the compare register")
            else:
                trail = _Trail(cause, (_Step(site, None, cause.note),))
            number = self._add((cause, site), trail)
        return number << TRAIL_SHIFT | ALL_BITS

    def extend(self, marks: Array, instruction: Instruction, read: Access) -> Array:
        """The marks of a read, now with this instruction on their trails if it is a milestone."""
        folds = instruction.flow is Flow.REDUCE
        present = marks[marks != 0] >> TRAIL_SHIFT
        lowest, highest = int(present.min()), int(present.max())
        for number in [lowest] if lowest == highest else np.unique(present).tolist():
            trail = self._trails[number]
            if trail.source and (trail.folded or not folds):
                continue
            own = (marks >> TRAIL_SHIFT == number) & (marks != 0)
            key = (number, instruction.site, folds)
            longer = self._numbers.get(key)
            if longer is None:
                does = "folds them into its result" if trail.source else "first reads them"
                step = _Step(instruction.site, instruction.pipe, f"{instruction.name} {does}")
                source = trail.source or read.region.describe(int(read.byte_offsets()[own].min()))
                cause = trail.cause
                if cause is NEVER and read.storage.space is Space.GM and not trail.source:
                    cause = cause._replace(hint="fill the allocation from the host or a kernel")
                steps = (*trail.steps, step)
                if cause.kind is Kind.CAPACITY and not trail.source and read.region.site:
                    steps += (_Step(read.region.site, None, "the buffer is placed here"),)
                longer = self._add(key, _Trail(cause, steps, source, folds))
            marks = np.where(own, marks & ALL_BITS | longer << TRAIL_SHIFT, marks)
        return marks

    def report(self, core: CoreView, instruction: Instruction, mark: int, does: str) -> None:
        trail = self._trails[mark >> TRAIL_SHIFT]
        earlier = [step for step in trail.steps if step.site != instruction.site]
        core.report(
            trail.cause.kind,
            f"{instruction.name} {does}; they come from {trail.source}, {trail.cause.clause}",
            trail.cause.hint,
            locations=[
                core.locate(instruction.site, instruction.pipe),
                *(core.locate(*step) for step in earlier),
            ],
            vendor_code="ErrorRead2",
        )

    def _add(self, key: object, trail: _Trail) -> int:
        self._trails.append(trail)
        number = self._numbers[key] = len(self._trails) - 1
        return number
