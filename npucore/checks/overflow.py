"""Instructions that make Inf or NaN from finite inputs, or that saturate.

NumPy's floating-point error callback says when to look, so correct arithmetic is never scanned.
"""

from collections.abc import Iterator

import numpy as np

from npucore.checks.uninit.tracking import UninitCheck
from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Flow, Instruction, lines_up
from npucore.contract.operands import Access
from npucore.numerics.dtypes import Array
from npucore.numerics.saturation import limits

_INVALID = "invalid value"
# The calls that make NaN from finite inputs in one step, and how such an input compares with 0.
_DOMAIN_ERRORS = {"div": np.equal, "ln": np.less, "rsqrt": np.less, "sqrt": np.less}
# Quantisation to a byte clamps its outliers on purpose. A wrong scale or zero point clamps more
# than this share of a tile, and at least this many elements...
_CLAMPED_SHARE, _CLAMPED_COUNT = 1 / 3, 8
# ...or meets a value that is this many times too large.
_FAR_OUT = 4


class _Signals(set[str]):
    """The floating-point errors since the last instruction."""

    def __call__(self, error: str, flag: int) -> None:
        self.add(error)


class OverflowCheck(UninitCheck):
    """Examines the results for which NumPy signalled an error, in the lanes that hold data."""

    _signals: _Signals | None = None

    def after(self, instruction: Instruction) -> None:
        if self._signals is None:
            # NumPy's error state belongs to the running core, so it cannot be set any sooner. A
            # core's first instruction has no data on chip to compute with.
            self._signals = _Signals()
            np.seterrcall(self._signals)
            np.seterr(over="call", divide="call", invalid="call")
        elif self._signals and instruction.writes:
            reads, flow = instruction.reads, instruction.flow
            # Matmul computes its tiles first, and then stores them one by one.
            stores_tile = flow is Flow.OPAQUE and not reads and instruction.pipe is not Pipe.S
            if stores_tile or (reads and flow in (Flow.LANES, Flow.REDUCE, Flow.OPAQUE)):
                with np.errstate(all="ignore"):
                    self._examine(instruction, set(self._signals))
            if not stores_tile:
                self._signals.clear()

    def _examine(self, instruction: Instruction, signals: set[str]) -> None:
        write = instruction.writes[0]
        padding = self.unknown_lanes(write)
        # The inputs that the result has not overwritten.
        intact = [read for read in instruction.reads if not read.meets(write)]
        valid = ~padding
        for read in intact:
            finite = np.isfinite(read.load())
            if instruction.flow is Flow.LANES and lines_up(read, write):
                valid = valid & finite
            elif not (finite | self.unknown_lanes(read)).all():
                return
        padded = bool(padding.any())
        outcomes: list[tuple[str, Array]] = []
        if signals - {_INVALID}:
            outcomes += _too_large(instruction, intact, valid, padded=padded)
        if _INVALID in signals:
            outcomes += _undefined(instruction, intact, padded=padded)
        for does, lanes in outcomes:
            if (hit := lanes & valid).any():
                self._report(instruction, does, hit)
                return

    def _report(self, instruction: Instruction, does: str, lanes: Array) -> None:
        write, count = instruction.writes[0], np.count_nonzero(lanes)
        first = write.region.describe(int(write.byte_offsets()[lanes].min()))
        instruction.overflowed = True
        self.core.report(
            Kind.OVERFLOW,
            f"[[{instruction.name}]] {does} {count} of {lanes.size} elements, the first at {first}",
            "check the scale and the zero point; to clamp on purpose, use [[mins]] and [[maxs]]"
            if write.element.size == 1
            else "keep the inputs within the function's domain, scale them, or use a wider type",
            locations=[self.core.locate(instruction.site, instruction.pipe)],
        )


def _too_large(
    instruction: Instruction, intact: list[Access], valid: Array, *, padded: bool
) -> Iterator[tuple[str, Array]]:
    write = instruction.writes[0]
    element, values = write.element, write.load()
    lowest, highest = limits(element)
    clamped = (values == lowest) | (values == highest)
    if element.kind == "float":
        yield "makes Inf from finite inputs in", np.isinf(values)
    elif padded:
        # The signal may have come from the padding, and the limit be a true result.
        if len(intact) != 1 or instruction.flow is not Flow.LANES:
            return
        source = intact[0].load().astype(np.float64)
        clamped &= (source < lowest) | (source > highest)
    if element.size == 1:
        clamped = _beyond_outliers(instruction, intact, clamped & valid, int(valid.sum()))
    yield f"saturates {element} in", clamped


def _beyond_outliers(
    instruction: Instruction, intact: list[Access], clamped: Array, lanes: int
) -> Array:
    """The clamped lanes of a result in bytes, or none if they are only outliers."""
    write = instruction.writes[0]
    lowest, highest = limits(write.element)
    if instruction.name == "cast" and intact:
        source = intact[0].load().astype(np.float64)
        clamped &= (source < lowest) | (source > highest)
        if (np.abs(source[clamped]) > _FAR_OUT * highest).any():
            return clamped
        # A scale of 128 / peak leaves the peak one step too high.
        clamped &= (source < lowest - 1) | (source > highest + 1)
    else:
        # Without the value before the clamp, an unsigned 0 may well be a true one.
        clamped &= write.load() != 0
    count = np.count_nonzero(clamped)
    many = count >= _CLAMPED_COUNT and count > _CLAMPED_SHARE * lanes
    return clamped if many else np.zeros_like(clamped)


def _undefined(
    instruction: Instruction, intact: list[Access], *, padded: bool
) -> Iterator[tuple[str, Array]]:
    values, outside = instruction.writes[0].load(), _DOMAIN_ERRORS.get(instruction.name)
    in_place, nan = len(intact) < len(instruction.reads), np.isnan(values)
    if outside is None:
        if intact and not in_place and instruction.flow is not Flow.LANES:
            yield "makes NaN from finite inputs in", nan
        return
    suspect = np.ones(values.shape, bool)
    for read in intact:
        suspect &= outside(read.load(), 0)
    if nan.any():
        # An input that is overwritten may have held NaN already.
        yield "makes NaN from finite inputs in", nan & suspect if in_place else nan
    elif not (in_place and padded):
        # In place, a true 0 looks like a clamped NaN, and the signal may be the padding's.
        does = "makes NaN from finite inputs and clamps it to 0 in" + " up to" * in_place
        yield does, (values == 0) & suspect
