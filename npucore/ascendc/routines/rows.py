"""Routines that normalise each row of a matrix: SoftMax and RmsNorm.

Each row, and each row's padding, is an instruction of its own. So unwritten padding, or an unused
row of a last tile, does not count as reaching the other results.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from npucore.ascendc.routines.frame import Frame, vector_routine
from npucore.ascendc.tensors import ShapeInfo, Tensor
from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Effect, Flow
from npucore.contract.operands import Immediate, Operand, Span
from npucore.isa.borrowing import pulse
from npucore.isa.fields import checked_count
from npucore.isa.operands import report_overlap, require_one_type, require_unified_buffer
from npucore.isa.reduce.folds import tree_total
from npucore.isa.vector.lanes import REPEAT_BYTES
from npucore.machine.core import Core
from npucore.machine.decoder import Decoder
from npucore.numerics.dtypes import FLOAT32, Array, DType

_LANES = REPEAT_BYTES // FLOAT32.size
_NZ_WIDTH = 16
_BASIC_ROWS, _BASIC_WIDTH_LIMIT = 8, 2048


class SoftmaxTiling(NamedTuple):
    """How `softmax` splits its rows. One made for another shape, such as all zeros, is ignored."""

    src_m: int = 0
    src_k: int = 0
    src_size: int = 0
    out_max_m: int = 0
    out_max_k: int = 0
    out_max_size: int = 0
    split_m: int = 0
    split_k: int = 0
    split_size: int = 0
    reduce_m: int = 0
    reduce_k: int = 0
    reduce_size: int = 0
    range_m: int = 0
    tail_m: int = 0
    tail_split_size: int = 0
    tail_reduce_size: int = 0


class RmsNormTiling(NamedTuple):
    """The shape for `rmsnorm`: `loop_round` rounds of `main_bs_length` rows, and then a tail."""

    b_length: int = 0
    s_length: int = 0
    h_length: int = 0
    original_h_length: int = 0
    reciprocal_of_h_length: float = 0.0
    main_bsh_length: int = 0
    main_bs_length: int = 0
    main_bs_length_align: int = 0
    loop_round: int = 0
    input_tail_pos: int = 0
    tail_bsh_length: int = 0
    tail_bs_length: int = 0


class _Matrix(NamedTuple):
    """`rows` rows of `width` elements, of which the first `valid` are not padding."""

    rows: int
    width: int
    valid: int
    # For the NZ format, the rows in each strip of 16 columns; 0 for row-major.
    strip_rows: int = 0
    # How many rows the tiling takes at a time. 0 leaves that to the library.
    split: int = 0

    def part(self, at: Operand, row: int, start: int, stop: int) -> Span:
        """The columns `start:stop` of one row."""
        size = at.element.size
        if not self.strip_rows:
            first = at.moved((row * self.width + start) * size)
            return first.dense(stop - start, size if start else 0)
        strip, column = np.divmod(np.arange(start, stop), _NZ_WIDTH)
        offsets = (strip * self.strip_rows * _NZ_WIDTH + column) * size
        return at.moved(row * _NZ_WIDTH * size).indexed(offsets)

    def whole(self, at: Operand) -> Span:
        return at.dense((self.strip_rows or self.rows) * self.width)


def softmax(
    dst: Tensor,
    sums: Tensor,
    maxima: Tensor,
    src: Tensor,
    temp_buffer: Tensor | None,
    tiling: SoftmaxTiling,
    basic_block: bool = False,
    data_format_nz: bool = False,
) -> None:
    """Along the last axis of `src`. Each row's sum and maximum fill one block of their tensors."""
    shape = src.shape_info
    _softmax(temp_buffer, dst, sums, maxima, src, tiling, shape, basic_block, data_format_nz)


@vector_routine("adv.softmax")
def _softmax(
    frame: Frame,
    dst: Operand,
    sums: Operand,
    maxima: Operand,
    src: Operand,
    tiling: SoftmaxTiling,
    shape: ShapeInfo,
    basic_block: bool,
    is_nz: bool,
) -> None:
    core, name, element, fit = frame.core, frame.name, src.element, frame.fit
    per_block = BLOCK_BYTES // sums.element.size
    matrix = _softmax_matrix(core, tiling, shape, per_block, is_nz)
    frame.begin(dst, src)
    require_unified_buffer(core, name, sums, maxima)
    kept = require_one_type(core, name, "[[sum]] and [[max]]", sums, maxima)
    if kept is not FLOAT32:
        require_one_type(core, name, "a float32 [[sum]], or else [[src]] and [[sum]]", src, sums)
    basic_from = REPEAT_BYTES // element.size if basic_block and not matrix.strip_rows else 0
    matrix = _checked(core, name, matrix, element, basic_from)
    data = [matrix.whole(dst), matrix.whole(src)]
    totals = [at.dense(matrix.rows * per_block) for at in (sums, maxima)]
    _check_in_place(core, name, *data)
    if any(core.distance(total, each) is not None for total in totals for each in data):
        report_overlap(core, name, "[[sum]] or [[max]], and [[dst]] or [[src]],")
    used = _softmax_memory(frame, matrix, element, per_block)
    if matrix.valid < core.chip.rules.vector_library.softmax_waits_below and not matrix.strip_rows:
        pulse(core, Pipe.V, Pipe.S)
    by_reciprocal = core.chip.offers(Feature.RECIPROCAL, name)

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
            total = tree_total(_lane_sums(exponentials), _LANES, None)
            out[...] = shares(exponentials)
            sum_out[...], max_out[...] = fit(total, kept), fit(peak, kept)

        def padding(x: Array, out: Array) -> None:
            out[...] = x if matrix.strip_rows else shares(powers(x))

        return body, padding

    for row in range(matrix.rows):
        results = [at.moved(row * BLOCK_BYTES).dense(per_block) for at in (sums, maxima)]
        _issue_row(frame, matrix, row_effects, (dst, row), [(src, row)], results=results)
    if used:
        frame.overwrite(frame.leading(used), data + totals, drains=True)


def _softmax_matrix(
    core: Decoder, tiling: SoftmaxTiling, shape: ShapeInfo, per_block: int, is_nz: bool
) -> _Matrix:
    if not (shape.dims and shape.original_dims):
        core.refuse(
            "[[adv.softmax]] takes its shape from [[src]], which has none",
            "give [[src]] a ShapeInfo with [[set_shape_info]] first",
        )
    stored, width = prod(shape.dims[:-1]), shape.dims[-1]
    rows, valid = prod(shape.original_dims[:-1]), shape.original_dims[-1]
    if (tiling.src_m, tiling.src_k) != (rows if is_nz else stored, width):
        return _Matrix(rows, width, valid, stored * is_nz)
    split, tail = tiling.split_m, tiling.tail_m if tiling.range_m else 0
    implied = {"split_size": split * width}
    if not is_nz:
        implied |= {"split_k": width, "reduce_k": per_block, "reduce_size": split * per_block}
        if tail:
            implied |= {"tail_split_size": tail * width, "tail_reduce_size": tail * per_block}
    _require_implied(core, "adv.softmax", tiling, implied)
    return _Matrix(split * (tiling.range_m or 1) + tail, width, valid, tiling.src_m * is_nz, split)


def _softmax_memory(frame: Frame, matrix: _Matrix, element: DType, per_block: int) -> int:
    """How many bytes of the temporary buffer are written."""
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
    if not frame.suffices(least, advised):
        return 0
    split = matrix.split or min(frame.room.size // planned, matrix.rows)
    if not matrix.split and _BASIC_ROWS < split < matrix.rows:
        split -= split % _BASIC_ROWS
    return split * written


def rmsnorm(
    dst: Tensor,
    src: Tensor,
    gamma: Tensor,
    temp_buffer: Tensor | None,
    epsilon: Immediate,
    tiling: RmsNormTiling,
    basic_block: bool = False,
) -> None:
    """Each row divided by the root of its mean square plus `epsilon`, times `gamma`."""
    # The reciprocal is data, so it must not select the plan.
    scalars = epsilon, np.float32(tiling.reciprocal_of_h_length)
    sizes = tiling._replace(reciprocal_of_h_length=0)
    _rmsnorm(temp_buffer, dst, src, gamma, *scalars, sizes, basic_block)


@vector_routine("adv.rmsnorm")
def _rmsnorm(
    frame: Frame,
    dst: Operand,
    src: Operand,
    gamma: Operand,
    epsilon: Immediate,
    reciprocal: Immediate,
    tiling: RmsNormTiling,
    basic_block: bool,
) -> None:
    core, name, element, fit = frame.core, frame.name, src.element, frame.fit
    matrix = _rmsnorm_matrix(core, tiling)
    frame.begin(dst, src, gamma)
    matrix = _checked(core, name, matrix, element, _LANES if basic_block else 0)
    # The temporary buffer starts with the factors. A single one is fetched in time.
    factors = tiling.main_bs_length_align
    if max(factors, 1) < matrix.split or factors * FLOAT32.size % BLOCK_BYTES:
        core.report(
            Kind.BAD_PARAMETER,
            f"[[{name}]] has a tiling with [[main_bs_length_align]] {factors}, for {matrix.split} "
            "rows at a time, so the library's temporary values overlap or are misaligned",
            "set it to [[main_bs_length]], rounded up to a multiple of "
            f"{BLOCK_BYTES // FLOAT32.size}",
        )
    write, read, weights = matrix.whole(dst), matrix.whole(src), gamma.dense(matrix.width)
    _check_in_place(core, name, write, read)
    if core.distance(write, weights) is not None:
        report_overlap(core, name, "[[dst]] and [[gamma]]")
    used = (factors + matrix.split * matrix.width * (1 if element is FLOAT32 else 2)) * FLOAT32.size
    suffices = frame.suffices(used, used)
    clamp = FLOAT32 if FLOAT32 in core.saturating else None
    if not basic_block or matrix.rows <= max(_BASIC_ROWS, matrix.width // _LANES):
        # The scalar unit fetches each row's factor, so it waits for the vector work so far.
        pulse(core, Pipe.V, Pipe.S)

    def row_effects(epsilon: Any, reciprocal: Any) -> tuple[Effect, Effect]:
        factor: Any = None

        def body(x: Array, gains: Array, out: Array) -> None:
            nonlocal factor
            squares = fit(np.square(x.astype(np.float32)), FLOAT32)
            total = tree_total(_lane_sums(squares) if basic_block else squares, _LANES, clamp)
            mean = fit(total * reciprocal + np.float32(epsilon), FLOAT32)
            # The library takes the inverse root by way of a logarithm.
            factor = fit(np.exp(fit(np.log(mean), FLOAT32) * np.float32(-0.5)), FLOAT32)
            scale(x, gains, out)

        def scale(x: Array, gains: Array, out: Array) -> None:
            out[...] = fit(fit(x * factor, FLOAT32) * gains, element)

        return body, scale

    for row in range(matrix.rows):
        sources = [(src, row), (gamma, 0)]
        _issue_row(frame, matrix, row_effects, (dst, row), sources, (epsilon, reciprocal))
    if suffices:
        frame.overwrite(frame.leading(used), (write, read, weights), drains=True)


def _rmsnorm_matrix(core: Decoder, tiling: RmsNormTiling) -> _Matrix:
    width, main, tail = tiling.h_length, tiling.main_bs_length, tiling.tail_bs_length
    body = tiling.loop_round * main
    implied = {"main_bsh_length": main * width}
    if tail:
        implied |= {"input_tail_pos": body * width, "tail_bsh_length": tail * width}
    _require_implied(core, "adv.rmsnorm", tiling, implied)
    if not body + tail:
        core.refuse(
            "[[adv.rmsnorm]] has a tiling that covers no row",
            "it works on [[loop_round]] * [[main_bs_length]] + [[tail_bs_length]] rows",
        )
    return _Matrix(body + tail, width, tiling.original_h_length, split=max(main, tail))


def _require_implied(core: Decoder, name: str, tiling: object, implied: dict[str, int]) -> None:
    """The library trusts every field, so one that contradicts the others corrupts the result."""
    for field, expected in implied.items():
        if (given := getattr(tiling, field)) != expected:
            core.refuse(
                f"[[{name}]] has a tiling with [[{field}]] {given}, but the rest implies {expected}"
            )


def _checked(core: Decoder, name: str, matrix: _Matrix, element: DType, basic_from: int) -> _Matrix:
    """`basic_from` is the least width of a basic block, or 0 if the caller promised none."""
    rows, width, valid, strip_rows, _ = matrix
    unit = _NZ_WIDTH if strip_rows else BLOCK_BYTES // element.size
    if rows < 1 or not 0 < valid <= width or width % unit:
        core.refuse(
            f"[[{name}]] has {rows} rows of {valid} elements, stored {width} wide",
            f"pad each row to a multiple of {unit} elements, and give both lengths",
        )
    checked_count(core, name, max(rows, strip_rows) * width)
    if not basic_from:
        return matrix
    if rows % _BASIC_ROWS or width % _LANES or not basic_from <= width < _BASIC_WIDTH_LIMIT:
        core.report(
            Kind.BAD_PARAMETER,
            f"[[{name}]] has [[basic_block]]=[[true]], but {rows} x {width} is not a basic block",
            f"that takes a multiple of {_BASIC_ROWS} rows, and a width that is a multiple of "
            f"{_LANES}, from {basic_from} and below {_BASIC_WIDTH_LIMIT}",
        )
    return matrix._replace(valid=width)  # this path does not mask the padding


def _check_in_place(core: Decoder, name: str, write: Span, read: Span) -> None:
    if core.distance(write, read):
        report_overlap(core, name, "parts of [[dst]] and [[src]]")


def _lane_sums(values: Array) -> Array:
    """The repeats, added lane by lane."""
    padded = np.concatenate((values, np.zeros(-values.size % _LANES, values.dtype)))
    return np.asarray(padded.reshape(-1, _LANES).sum(axis=0))


class _LatestRow:
    """A row's padding takes values from the row's body, so each run makes both effects anew."""

    def __init__(self, core: Core) -> None:
        self.padding: Effect


def _bind_body(effects: Callable[..., tuple[Effect, Effect]], core: Core, *scalars: Any) -> Effect:
    body, core.state(_LatestRow).padding = effects(*scalars)
    return body


def _bind_padding(core: Core) -> Effect:
    return core.state(_LatestRow).padding


def _issue_row(
    frame: Frame,
    matrix: _Matrix,
    effects: Callable[..., tuple[Effect, Effect]],
    dst: tuple[Operand, int],
    sources: list[tuple[Operand, int]],
    scalars: Sequence[Immediate] = (),
    results: Sequence[Span] = (),
) -> None:
    """Issue one row and then its padding. Each tensor comes with the row to take from it."""
    write, *reads = (matrix.part(*each, 0, matrix.valid) for each in (dst, *sources))
    core, name, body = frame.core, frame.name, partial(_bind_body, effects)
    core.issue(name, Pipe.V, Flow.OPAQUE, body, reads, (write, *results), scalars=scalars)
    if matrix.valid < matrix.width:
        write, *reads = (matrix.part(*each, matrix.valid, matrix.width) for each in (dst, *sources))
        core.issue(name, Pipe.V, Flow.LANES, _bind_padding, reads, (write,), scalars=())
