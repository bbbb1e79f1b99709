"""Routines that normalise each row of a matrix: `softmax` and `rmsnorm`.

Each row, and each row's padding, is an instruction of its own. So unwritten padding, or an unused
row of a last tile, does not count as reaching the other results.
"""

from typing import Any, NamedTuple

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Effect, Flow, Op
from npucore.contract.operands import Access, Pointer
from npucore.isa.reduce.folds import tree_sums
from npucore.isa.routines.frame import (
    Fit,
    Scratch,
    begin,
    overlaps,
    report_overlap,
    same_type,
    use_scratch,
)
from npucore.isa.vector.addressing import REPEAT_BYTES, checked_count, require_unified_buffer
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
    rows, width, valid, strip_rows = matrix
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
    rows, width, valid, strip_rows = matrix
    per_block = BLOCK_BYTES // kept.size
    operands = [
        *map(matrix.whole, (dst, src)),
        *(t.dense(rows * per_block) for t in (sums, maxima)),
    ]
    _check_in_place(core, name, *operands[:2])
    use_scratch(core, name, scratch, width * element.size, operands)
    by_reciprocal = core.launch.chip.has(name, "reciprocal")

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


def rmsnorm(
    core: Core,
    dst: Pointer,
    src: Pointer,
    gamma: Pointer,
    epsilon: Any,
    matrix: Matrix,
    reciprocal: float,
    scratch: Scratch | None,
    basic_block: bool,
) -> None:
    """`reciprocal` turns a row's sum of squares into their mean."""
    name, element, fit = "adv.rmsnorm", src.element, Fit(core)
    begin(core, name, dst, src, gamma)
    matrix = _checked(core, name, matrix, element, _LANES if basic_block else 0)
    rows, width, valid, _ = matrix
    operands = [matrix.whole(dst), matrix.whole(src), gamma.dense(width)]
    _check_in_place(core, name, *operands[:2])
    if overlaps(operands[0], operands[2]):
        report_overlap(core, name, "dst and gamma")
    use_scratch(core, name, scratch, width * FLOAT32.size, operands)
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


OPS = (Op("adv.softmax", softmax, Pipe.V), Op("adv.rmsnorm", rmsnorm, Pipe.V))
