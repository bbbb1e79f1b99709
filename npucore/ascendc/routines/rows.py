"""Routines that normalise each row of a matrix: `softmax` and `rmsnorm`.

Each row, and each row's padding, is an instruction of its own. So unwritten padding, or an unused
row of a last tile, does not count as reaching the other results.
"""

from typing import Any, NamedTuple

import numpy as np

from npucore.ascendc.routines.frame import (
    Fit,
    begin,
    overlaps,
    raw_bytes,
    report_overlap,
    same_type,
)
from npucore.ascendc.routines.temporary import Scratch, overwrite, temporary_buffer
from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Effect, Flow, Op
from npucore.contract.operands import Access, Pointer
from npucore.isa.operands import checked_count, require_unified_buffer
from npucore.isa.reduce.folds import tree_sums
from npucore.isa.vector.lanes import REPEAT_BYTES
from npucore.machine.core import Core
from npucore.numerics.dtypes import FLOAT32, Array, DType

_LANES = REPEAT_BYTES // FLOAT32.size
_NZ_WIDTH = 16
_BASIC_ROWS, _BASIC_WIDTH_LIMIT = 8, 2048


class Matrix(NamedTuple):
    """`rows` rows of `width` elements, of which the first `valid` are not padding."""

    rows: int
    width: int
    valid: int
    # For the NZ format, the rows in each strip of 16 columns; 0 for row-major.
    strip_rows: int = 0
    # How many rows the tiling takes at a time. 0 leaves that to the library.
    split: int = 0

    def part(self, at: Pointer, row: int, start: int, stop: int) -> Access:
        """The columns `start:stop` of one row."""
        size = at.element.size
        if not self.strip_rows:
            first = at.moved((row * self.width + start) * size)
            return first.dense(stop - start, size if start else 0)
        strip, column = np.divmod(np.arange(start, stop), _NZ_WIDTH)
        offsets = (strip * self.strip_rows * _NZ_WIDTH + column) * size
        return at.moved(row * _NZ_WIDTH * size).indexed(offsets)

    def whole(self, at: Pointer) -> Access:
        return at.dense((self.strip_rows or self.rows) * self.width)


def _checked(core: Core, name: str, matrix: Matrix, element: DType, basic_from: int) -> Matrix:
    """`basic_from` is the least width of a basic block, or 0 if the caller promised none."""
    rows, width, valid, strip_rows, _ = matrix
    unit = _NZ_WIDTH if strip_rows else BLOCK_BYTES // element.size
    if rows < 1 or not 0 < valid <= width or width % unit:
        core.fail(
            Kind.BAD_PARAMETER,
            f"{name} has {rows} rows of {valid} elements, stored {width} wide",
            f"pad each row to a multiple of {unit} elements, and give both lengths",
        )
    checked_count(core, name, max(rows, strip_rows) * width)
    if not basic_from:
        return matrix
    if rows % _BASIC_ROWS or width % _LANES or not basic_from <= width < _BASIC_WIDTH_LIMIT:
        core.report(
            Kind.BAD_PARAMETER,
            f"{name} has basic_block=True, but {rows} x {width} is no basic block",
            f"that takes a multiple of {_BASIC_ROWS} rows, and a width that is a multiple of "
            f"{_LANES}, from {basic_from} and below {_BASIC_WIDTH_LIMIT}",
        )
    return matrix._replace(valid=width)  # this path does not mask the padding


def _check_in_place(core: Core, name: str, write: Access, read: Access) -> None:
    if overlaps(write, read) and write.start != read.start:
        report_overlap(core, name, "parts of dst and src")


def _sum_of_repeats(values: Array, clamp: DType | None) -> Array:
    """Add the repeats lane by lane, and then the lanes."""
    padded = np.concatenate((values, np.zeros(-values.size % _LANES, values.dtype)))
    return tree_sums(padded.reshape(-1, _LANES).sum(axis=0), _LANES, clamp)


def _sum_of_trees(values: Array, clamp: DType | None) -> Array:
    while values.size > 1:
        values = tree_sums(values, _LANES, clamp)
    return values


def softmax(
    core: Core,
    dst: Pointer,
    sums: Pointer,
    maxima: Pointer,
    src: Pointer,
    matrix: Matrix,
    scratch: Scratch | None,
    basic_block: bool,
) -> None:
    """Each row's sum and maximum fill one block of `sums` and of `maxima`."""
    name, element, fit = "adv.softmax", src.element, Fit(core)
    begin(core, name, dst, src)
    require_unified_buffer(core, name, sums, maxima)
    kept = same_type(core, name, "sum and max", sums, maxima)
    if kept is not FLOAT32:
        same_type(core, name, "src and sum, unless sum is float32", src, sums)
    basic_from = REPEAT_BYTES // element.size if basic_block and not matrix.strip_rows else 0
    matrix = _checked(core, name, matrix, element, basic_from)
    rows, width, valid, strip_rows, _ = matrix
    per_block = BLOCK_BYTES // kept.size
    operands = [
        *map(matrix.whole, (dst, src)),
        *(t.dense(rows * per_block) for t in (sums, maxima)),
    ]
    _check_in_place(core, name, *operands[:2])
    if any(overlaps(operands[own], other) for own in (2, 3) for other in operands[:2]):
        report_overlap(core, name, "sum or max, and dst or src,")
    scratch, used = _softmax_memory(core, matrix, element, per_block, scratch)
    if valid < core.launch.rules.vector_library.softmax_waits_below and not strip_rows:
        core.events[Pipe.V, Pipe.S].pulse()
    by_reciprocal = core.launch.chip.offers(Feature.RECIPROCAL, name)

    def row_effects() -> tuple[Effect, Effect]:
        peak: Any = None
        total: Any = None

        def powers(x: Array) -> Array:
            return fit(np.exp(fit(x.astype(np.float32) - peak, FLOAT32)), FLOAT32)

        def shares(of: Array) -> Array:
            return fit(of * (np.float32(1) / total) if by_reciprocal else of / total, element)

        def body(x: Array, out: Array, sum_out: Array, max_out: Array) -> None:
            nonlocal peak, total
            peak = x.max(keepdims=True).astype(np.float32)
            exponentials = powers(x)
            total = _sum_of_repeats(exponentials, None)
            out[...] = shares(exponentials)
            sum_out[...], max_out[...] = fit(total, kept), fit(peak, kept)

        def padding(x: Array, out: Array) -> None:
            out[...] = x if strip_rows else shares(powers(x))

        return body, padding

    for row in range(rows):
        body, padding = row_effects()
        read, write = (matrix.part(at, row, 0, valid) for at in (src, dst))
        totals = (at.moved(row * BLOCK_BYTES).dense(per_block) for at in (sums, maxima))
        core.issue(name, Pipe.V, Flow.OPAQUE, body, (read,), (write, *totals))
        if valid < width:
            read, write = (matrix.part(at, row, valid, width) for at in (src, dst))
            core.issue(name, Pipe.V, Flow.LANES, padding, (read,), (write,))
    if scratch and used:
        overwrite(core, name, scratch, raw_bytes(scratch.at, used), operands)


def _softmax_memory(
    core: Core, matrix: Matrix, element: DType, per_block: int, given: Scratch | None
) -> tuple[Scratch | None, int]:
    """The temporary buffer, and how many of its bytes are written."""
    # In float32 elements a row: a copy of the row, its result, and a repeat to fold a long row in.
    copy = matrix.width if matrix.strip_rows or element is not FLOAT32 else 0
    if matrix.strip_rows:
        planned = written = copy + _NZ_WIDTH
    else:
        planned = copy + per_block + _LANES
        narrows = per_block * FLOAT32.size > BLOCK_BYTES
        written = copy + per_block * narrows + _LANES * (matrix.valid >= _LANES)
    planned, written = planned * FLOAT32.size, written * FLOAT32.size
    advised = (matrix.width + per_block + _LANES) * FLOAT32.size
    least = matrix.split * written if matrix.split else planned
    scratch = temporary_buffer(core, "adv.softmax", given, least, advised)
    if scratch is None:
        return None, 0
    split = matrix.split or min(scratch.size // planned, matrix.rows)
    if not matrix.split and _BASIC_ROWS < split < matrix.rows:
        split -= split % _BASIC_ROWS
    return scratch, split * written


def rmsnorm(
    core: Core,
    dst: Pointer,
    src: Pointer,
    gamma: Pointer,
    epsilon: Any,
    matrix: Matrix,
    reciprocal: float,
    factors: int,
    scratch: Scratch | None,
    basic_block: bool,
) -> None:
    """`reciprocal` turns a row's sum of squares into their mean.

    The temporary buffer starts with room for `factors` rows' factors.
    """
    name, element, fit = "adv.rmsnorm", src.element, Fit(core)
    begin(core, name, dst, src, gamma)
    matrix = _checked(core, name, matrix, element, _LANES if basic_block else 0)
    rows, width, valid, *_ = matrix
    # A single factor is fetched before anything overwrites it.
    if max(factors, 1) < matrix.split or factors * FLOAT32.size % BLOCK_BYTES:
        core.report(
            Kind.BAD_PARAMETER,
            f"{name} has a tiling with main_bs_length_align {factors}, for {matrix.split} rows at "
            "a time, so the library's temporary values overlap or are misaligned",
            f"set it to main_bs_length, rounded up to a multiple of {BLOCK_BYTES // FLOAT32.size}",
        )
    operands = [matrix.whole(dst), matrix.whole(src), gamma.dense(width)]
    _check_in_place(core, name, *operands[:2])
    if overlaps(operands[0], operands[2]):
        report_overlap(core, name, "dst and gamma")
    used = (factors + matrix.split * width * (1 if element is FLOAT32 else 2)) * FLOAT32.size
    scratch = temporary_buffer(core, name, scratch, used, used)
    add_up = _sum_of_repeats if basic_block else _sum_of_trees
    clamp = FLOAT32 if FLOAT32 in core.saturating else None
    if not basic_block or rows <= max(_BASIC_ROWS, width // _LANES):
        # The scalar unit fetches each row's factor, so it waits for the vector work so far.
        core.events[Pipe.V, Pipe.S].pulse()

    def row_effects() -> tuple[Effect, Effect]:
        factor: Any = None

        def body(x: Array, weights: Array, out: Array) -> None:
            nonlocal factor
            total = add_up(fit(np.square(x.astype(np.float32)), FLOAT32), clamp)
            mean = fit(total * np.float32(reciprocal) + np.float32(epsilon), FLOAT32)
            # The library takes the inverse root by way of a logarithm.
            factor = fit(np.exp(fit(np.log(mean), FLOAT32) * np.float32(-0.5)), FLOAT32)
            scale(x, weights, out)

        def scale(x: Array, weights: Array, out: Array) -> None:
            out[...] = fit(fit(x * factor, FLOAT32) * weights, element)

        return body, scale

    for row in range(rows):
        parts = zip(
            row_effects(), (Flow.OPAQUE, Flow.LANES), (0, valid), (valid, width), strict=True
        )
        for effect, flow, start, stop in parts:
            if start < stop:
                reads = (matrix.part(src, row, start, stop), matrix.part(gamma, 0, start, stop))
                core.issue(name, Pipe.V, flow, effect, reads, (matrix.part(dst, row, start, stop),))
    if scratch:
        overwrite(core, name, scratch, raw_bytes(scratch.at, used), operands)


OPS = (Op("adv.softmax", softmax, Pipe.V), Op("adv.rmsnorm", rmsnorm, Pipe.V))
