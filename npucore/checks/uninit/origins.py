"""Where unwritten data came from, and the finding that says so."""

from typing import NamedTuple

import numpy as np

from npucore.checks.uninit.shadow import ALL_BITS, TRAIL_SHIFT
from npucore.contract.findings import Kind, Location, Severity, Site
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Flow, Instruction
from npucore.contract.launch import CoreView, LaunchView
from npucore.contract.operands import Access, Borrowed
from npucore.memory.shadow import Origin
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
    # What the host and earlier launches did with them.
    history: tuple[Location, ...] = ()


class Trails:
    """A launch's trails. They grow with the kernel's lines, not with its data."""

    def __init__(self, launch: LaunchView) -> None:
        self._launch = launch
        self._origins: dict[int, Origin] = {}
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

    def resume(self, origin: Origin) -> int:
        """The mark of a byte that is read from global memory."""
        number = self._numbers.get(origin)
        if number is None:
            made = f"which the host made from {origin.source}, " * bool(origin.source)
            cause = Cause(made + origin.clause, origin.hint)
            number = self._add(origin, _Trail(cause, history=origin.locations))
            self._origins[number] = origin
        return number << TRAIL_SHIFT | ALL_BITS

    def suspend(self, mark: int) -> Origin:
        """The reverse of `resume`. An origin outlives the launch, which a mark does not."""
        number = mark >> TRAIL_SHIFT
        if number not in self._origins:
            cause, steps, *_ = self._trails[number]
            places = tuple(Location.at(step.site, note=step.note) for step in steps)
            self._origins[number] = origin = Origin(cause.clause, cause.hint, places)
            self._numbers[origin] = number
        return self._origins[number]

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
                steps = (*trail.steps, step)
                if cause.kind is Kind.CAPACITY and not trail.source and read.region.site:
                    steps += (_Step(read.region.site, None, "the buffer is placed here"),)
                longer = self._add(key, _Trail(cause, steps, source, folds, trail.history))
            marks = np.where(own, marks & ALL_BITS | longer << TRAIL_SHIFT, marks)
        return marks

    def report(self, core: CoreView, instruction: Instruction, mark: int, does: str) -> None:
        trail = self._trails[mark >> TRAIL_SHIFT]
        core.report(
            trail.cause.kind,
            f"{instruction.name} {does}; they come from {trail.source}, {trail.cause.clause}",
            trail.cause.hint,
            locations=_locations(core, instruction, trail),
            vendor_code="ErrorRead2",
        )

    def report_padding(self, core: CoreView, instruction: Instruction, mark: int, does: str) -> int:
        """Warn of a store that ends in padding, and give the mark that the padding keeps."""
        hint = "store the exact length with data_copy_pad, or fill the padding first"
        # With the vendor's code, a later error at these lines would be counted as this warning.
        self._launch.report(
            Kind.UNINITIALIZED,
            f"{instruction.name} {does}; they only round the store up to 32 bytes",
            hint,
            locations=_locations(core, instruction, self._trails[mark >> TRAIL_SHIFT]),
            severity=Severity.WARNING,
        )
        # The line is no location, or a comment that silences the warning would hide the error.
        kernel, line = self._launch.spec.kernel, instruction.site[1]
        clause = f"where kernel {kernel} stored padding without data, at line {line}"
        return self.resume(Origin(clause, f"leave the padding out, or {hint}"))

    def _add(self, key: object, trail: _Trail) -> int:
        self._trails.append(trail)
        number = self._numbers[key] = len(self._trails) - 1
        return number


def _locations(core: CoreView, instruction: Instruction, trail: _Trail) -> list[Location]:
    earlier = (
        core.locate(*step) for step in trail.steps if step.site.bare is not instruction.site.bare
    )
    return [core.locate(instruction.site, instruction.pipe), *earlier, *trail.history]
