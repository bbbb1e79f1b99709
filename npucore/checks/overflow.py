"""Instructions that make Inf or NaN from finite inputs, or that saturate.

NumPy's floating-point error callback says when to look, so sound arithmetic is never scanned.
"""

import numpy as np

from npucore.checks.uninit.tracking import Unwritten
from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Flow, Instruction, lines_up
from npucore.contract.launch import CoreView
from npucore.contract.observer import WhileDue
from npucore.contract.operands import Access
from npucore.numerics.dtypes import Array
from npucore.numerics.saturation import limits

_INVALID = "invalid value"
_NOT_LISTENING = "not listening yet"
_ZEROED = "makes NaN from finite inputs and clamps it to 0"
# Only these make NaN from finite inputs in one step, which matters once an input is overwritten.
_PARTIAL_FUNCTIONS = frozenset({"div", "ln", "rsqrt", "sqrt"})
# Quantisation to a byte clamps its outliers on purpose. A wrong scale or zero point clamps more
# than this share of a tile, and at least this many elements...
_CLAMPED_SHARE, _CLAMPED_COUNT = 1 / 3, 8
# ...or meets a value that is this many times too large.
_FAR_OUT = 4


class Signals(set[str]):
    """The floating-point errors since the last instruction."""

    def __call__(self, error: str, flag: int) -> None:
        self.add(error)


class Overflows:
    """Looks at the results of one core's instructions during which NumPy signalled an error."""

    def __init__(self, core: CoreView, unwritten: Unwritten) -> None:
        self._core = core
        self._unwritten = unwritten
        self._signals = Signals({_NOT_LISTENING})

    def watcher(self) -> WhileDue:
        return WhileDue(self._signals, self._after)

    def _after(self, instruction: Instruction) -> None:
        if _NOT_LISTENING in self._signals:
            # A core's error state is its own, and is put back when it ends. Its first instruction
            # has no data on chip to compute with.
            np.seterrcall(self._signals)
            np.seterr(over="call", divide="call", invalid="call")
            self._signals.clear()
        elif instruction.writes:
            self._examine(instruction, set(self._signals))

    def _examine(self, instruction: Instruction, signals: set[str]) -> None:
        flow = instruction.flow
        # Matmul computes its tiles first, and then stores them one by one.
        delivers = flow is Flow.OPAQUE and not instruction.reads and instruction.pipe is not Pipe.S
        if delivers or (instruction.reads and flow in (Flow.LANES, Flow.REDUCE, Flow.OPAQUE)):
            with np.errstate(all="ignore"):
                self._judge(instruction, signals)
        if not delivers:
            self._signals.clear()

    def _judge(self, instruction: Instruction, signals: set[str]) -> None:
        write = instruction.writes[0]
        element, values = write.element, write.load()
        padding = self._unwritten.lanes(write)
        intact = [read for read in instruction.reads if not _overlaps(read, write)]
        sound = ~padding
        for read in intact:
            finite = np.isfinite(read.load())
            if instruction.flow is Flow.LANES and lines_up(read, write):
                sound = sound & finite
            elif not (finite | self._unwritten.lanes(read)).all():
                return
        outcomes: list[tuple[str, Array]] = []
        if signals - {_INVALID}:
            lowest, highest = limits(element)
            clamped = (values == lowest) | (values == highest)
            if element.kind == "float":
                outcomes.append(("makes Inf from finite inputs", np.isinf(values)))
            elif padding.any():
                # The signal may have come from the padding, and the limit be a true result.
                beyond = np.zeros(values.shape, bool)
                if len(intact) == 1 and instruction.flow is Flow.LANES:
                    source = intact[0].load().astype(np.float64)
                    beyond = (source < lowest) | (source > highest)
                clamped &= beyond
            if element.size == 1:
                clamped = _beyond_quantisation(instruction, intact, clamped, sound)
            outcomes.append((f"saturates {element}", clamped))
        knowable = len(intact) == len(instruction.reads) > 0 and instruction.flow is not Flow.LANES
        if _INVALID in signals and (knowable or instruction.name in _PARTIAL_FUNCTIONS):
            if instruction.name == "div" and len(intact) == 1:
                sound = sound & (np.isinf(values) | (intact[0].load() == 0))
            outcomes.append(("makes NaN from finite inputs", np.isnan(values)))
            # With an input overwritten, the signal may have come from the padding.
            certain = len(intact) == len(instruction.reads) or not padding.any()
            if instruction.name in _PARTIAL_FUNCTIONS and certain and not np.isnan(values).any():
                zeroed = values == 0
                for read in intact:
                    zeroed &= read.load() == 0 if instruction.name == "div" else read.load() < 0
                outcomes.append((_ZEROED, zeroed))
        for does, lanes in outcomes:
            if (hit := lanes & sound).any():
                self._report(instruction, does, hit)
                return

    def _report(self, instruction: Instruction, does: str, lanes: Array) -> None:
        write = instruction.writes[0]
        first = write.region.describe(int(write.byte_offsets()[lanes].min()))
        instruction.overflowed = True
        # In place, a true 0 looks like a clamped NaN.
        unsure = does == _ZEROED and any(_overlaps(read, write) for read in instruction.reads)
        count = f"{'up to ' * unsure}{np.count_nonzero(lanes)}"
        self._core.report(
            Kind.OVERFLOW,
            f"{instruction.name} {does} in {count} of {lanes.size} elements, the first at {first}",
            "check the scale and the zero point; to clamp this much on purpose, use mins and maxs"
            if write.element.size == 1
            else "keep the inputs within the function's domain, scale them, or use a wider type",
            locations=[self._core.locate(instruction.site, instruction.pipe)],
        )


def _beyond_quantisation(
    instruction: Instruction, intact: list[Access], clamped: Array, sound: Array
) -> Array:
    """The lanes of a result in bytes that were clamped, or none if they are only outliers."""
    write = instruction.writes[0]
    lowest, highest = limits(write.element)
    at_limit: Array = clamped & sound
    if instruction.name == "cast" and intact:
        source = intact[0].load().astype(np.float64)
        at_limit &= (source < lowest) | (source > highest)
        if (np.abs(source[at_limit]) > _FAR_OUT * highest).any():
            return at_limit
        # A scale of 128 / peak leaves the peak one step too high.
        at_limit &= (source < lowest - 1) | (source > highest + 1)
    else:
        # Without the value before the clamp, an unsigned 0 may well be a true one.
        at_limit &= write.load() != 0
    count = np.count_nonzero(at_limit)
    many = count >= _CLAMPED_COUNT and count > _CLAMPED_SHARE * np.count_nonzero(sound)
    return at_limit if many else np.zeros_like(at_limit)


def _overlaps(first: Access, second: Access) -> bool:
    shared = first.start < second.stop and second.start < first.stop
    return shared and first.storage is second.storage
