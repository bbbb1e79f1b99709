"""Weighted sums of gathered blocks."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Effect, Flow, Traced, wholly_unknown
from npucore.contract.operands import POISON, Access, Operand, Pointer
from npucore.isa.fields import in_field
from npucore.isa.operands import covers_twice, require_type, require_vector_operands, share_bytes
from npucore.isa.rearrange.gathers import read_offsets
from npucore.isa.rearrange.moves import scratch_bytes
from npucore.isa.vector.lanes import (
    REPEAT_BLOCKS,
    REPEAT_BYTES,
    Repeats,
    Stride,
    check_block_stride,
)
from npucore.isa.vector.lanewise import saturated
from npucore.isa.vector.masks import FULL_MASK, end_counter_mode, leave_mask, select_lanes
from npucore.machine.core import Core
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction
from npucore.numerics.dtypes import UINT32, Array, DType

_NAME = "bilinear_interpolation"


class Interpolation(NamedTuple):
    mask: int | tuple[int, ...]
    # How many products are summed for each row.
    h_repeat: int
    # Whether each block has a weight of its own.
    repeat_mode: bool
    dst_blk_stride: int
    # From row to row of dst, in elements.
    v_r_offset: int
    # The number of rows.
    v_repeat: int
    # The tensors' declared lengths, by which the library sizes its use of the work buffer.
    table_length: int
    weights_length: int


@instruction(_NAME, Pipe.V)
def interpolate(
    core: Decoder,
    dst: Operand,
    src: Operand,
    table: Operand,
    weights: Operand,
    work: Operand,
    shape: Interpolation,
) -> None:
    """Make each row the sum of gathered rows times their weights."""
    size = require_vector_operands(core, _NAME, dst, src, weights).size
    require_type(core, _NAME, "offsets", table, UINT32)
    end_counter_mode(core)
    lanes = select_lanes(core, _NAME, Repeats(shape.mask, shape.v_repeat), size)
    terms = in_field(core, _NAME, "[[h_repeat]]", shape.h_repeat, 8)
    if not (terms and lanes.repeats):
        message = f"[[{_NAME}]] needs [[h_repeat]] and [[v_repeat]] of 1 to 255"
        core.report(Kind.BAD_PARAMETER, message)
    if not (terms and lanes.count):
        return
    stride = _dst_stride(core, shape, size, lanes.repeats)
    if lanes.beyond_first_block(size):
        check_block_stride(core, _NAME, stride)
    write = lanes.span(dst, stride)
    if stride.block and covers_twice(write):
        message = f"in [[{_NAME}]], the rows of [[dst]] overlap"
        core.report(Kind.BAD_PARAMETER, message, "raise [[v_r_offset]]")
    block, lane = np.divmod(np.flatnonzero(lanes.active[0]), BLOCK_BYTES // size)
    term = np.arange(lanes.repeats * terms).reshape(-1, terms, 1)
    entry = term * REPEAT_BLOCKS + block
    entries = table.indexed(entry * UINT32.size)
    factors = weights.indexed((entry if shape.repeat_mode else term) * size)
    used = _work_bytes(core, shape, term.size)
    effect = _weighted_sums(core, dst.element)
    core.then(_gather_and_sum, effect, write, src, lane * size, entries, factors, work, used)


def _gather_and_sum(
    core: Core,
    effect: Effect,
    write: Access,
    src: Pointer,
    within_block: Array,
    entries: Access,
    factors: Access,
    work: Pointer,
    used: int,
) -> None:
    values = src.indexed(read_offsets(core, _NAME, entries, BLOCK_BYTES) + within_block)
    reads = (values, factors, entries)
    if any(share_bytes(core, *pair) for pair in combinations(reads, 2)):
        core.report(
            Kind.NOT_PORTABLE,
            f"in [[{_NAME}]], two sources overlap, which the reference does not allow",
            "give each memory of its own",
        )
    writes = (write, scratch_bytes(core, _NAME, work, used, values, factors))
    core.issue(_NAME, Pipe.V, Flow.REDUCE, effect, reads, writes)


def _weighted_sums(core: Decoder, element: DType) -> Effect:
    multiply, add = saturated(core, element, np.multiply), saturated(core, element, np.add)

    def effect(blocks: Array, scales: Array, _: Array, out: Array, scratch: Array) -> None:
        products = np.empty_like(blocks)
        multiply(blocks, scales, products)
        total = np.zeros_like(products[:, 0])
        for term in products.swapaxes(0, 1):
            add(total, term, total)
        scratch.fill(POISON)
        out[...] = total.reshape(out.shape)

    def follow(_: Sequence[Array], unknown: Sequence[Array]) -> Array:
        tainted = (unknown[0] != 0) | (unknown[1] != 0) | (unknown[2] != 0)
        return wholly_unknown(tainted.any(axis=1), element.size)

    return Traced(effect, follow)


def _work_bytes(core: Decoder, shape: Interpolation, terms: int) -> int:
    """How much of the work buffer the library uses for so many products in all."""
    if not core.chip.offers(Feature.IN_SOFTWARE, _NAME):
        leave_mask(core, _NAME, FULL_MASK)
        return shape.table_length * UINT32.size
    needed = terms * (REPEAT_BLOCKS if shape.repeat_mode else 1)
    groups = shape.weights_length // REPEAT_BLOCKS
    if groups * REPEAT_BLOCKS < needed:
        core.report(
            Kind.BAD_PARAMETER,
            f"[[{_NAME}]] needs {needed} weights, but the library takes them from [[src1]] in "
            f"whole groups of {REPEAT_BLOCKS}, and [[src1]] has {shape.weights_length}",
            f"round the length of [[src1]] up to a multiple of {REPEAT_BLOCKS}",
        )
    in_field(core, _NAME, "[[h_repeat]] * [[v_repeat]]", terms, 8)
    return (terms + groups) * REPEAT_BYTES


def _dst_stride(core: Decoder, shape: Interpolation, size: int, rows: int) -> Stride:
    step = in_field(core, _NAME, "[[v_r_offset]]", shape.v_r_offset, 16) * size
    if rows > 1 and (step < REPEAT_BYTES or step % BLOCK_BYTES):
        core.report(
            Kind.BAD_PARAMETER,
            f"[[{_NAME}]] has [[v_r_offset]] {shape.v_r_offset}; it must be "
            f"{REPEAT_BYTES // size} or more, and a multiple of {BLOCK_BYTES // size}",
        )
    block = in_field(core, _NAME, "[[dst_blk_stride]]", shape.dst_blk_stride, 16)
    return Stride(block, step // BLOCK_BYTES)
