"""Weighted sums of gathered blocks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Flow, Op, Traced, wholly_unknown
from npucore.contract.operands import POISON, Pointer
from npucore.isa.rearrange.gathers import read_offsets
from npucore.isa.rearrange.moves import (
    check_block_stride,
    check_operands,
    check_type,
    covers_twice,
    scratch_bytes,
    share_bytes,
)
from npucore.isa.vector.addressing import (
    REPEAT_BLOCKS,
    REPEAT_BYTES,
    Repeats,
    Stride,
    in_field,
    saturated,
    select_lanes,
)
from npucore.isa.vector.mask_register import FULL_MASK, MaskRegister
from npucore.machine.core import Core
from npucore.numerics.dtypes import UINT32, Array

_NAME = "bilinear_interpolation"


class Interpolation(NamedTuple):
    # The mask, and the number of output rows.
    rows: Repeats
    # How many products are summed for each row.
    terms: int
    weight_per_block: bool
    dst_block_stride: int
    # From row to row of dst, in elements.
    dst_row_step: int
    # The tensors' declared lengths, by which the library sizes its use of the work buffer.
    table_length: int
    weights_length: int


def bilinear_interpolation(
    core: Core,
    dst: Pointer,
    src: Pointer,
    table: Pointer,
    weights: Pointer,
    work: Pointer,
    shape: Interpolation,
) -> None:
    check_operands(core, _NAME, dst, src, weights)
    check_type(core, _NAME, "offsets", table, UINT32)
    size = dst.element.size
    register = core.state(MaskRegister)
    register.counter = False
    lanes = select_lanes(core, _NAME, shape.rows, size)
    terms = in_field(core, _NAME, "h_repeat", shape.terms, 8)
    if not (terms and lanes.repeats):
        core.report(Kind.BAD_PARAMETER, f"{_NAME} needs h_repeat and v_repeat of 1 to 255")
    if not (terms and lanes.count):
        return
    stride = _dst_stride(core, shape, size, lanes.repeats)
    block, lane = np.divmod(np.flatnonzero(lanes.active[0]), BLOCK_BYTES // size)
    if block.any():
        check_block_stride(core, _NAME, stride)
    term = np.arange(lanes.repeats * terms).reshape(-1, terms, 1)
    entry = term * REPEAT_BLOCKS + block
    entries = table.indexed(entry * UINT32.size)
    values = src.indexed(read_offsets(core, _NAME, entries, BLOCK_BYTES) + lane * size)
    factors = weights.indexed((entry if shape.weight_per_block else term) * size)
    write = lanes.access(dst, stride)
    if stride.block and covers_twice(write):
        core.report(Kind.BAD_PARAMETER, f"in {_NAME}, the rows of dst overlap", "raise v_r_offset")

    if (
        share_bytes(values, factors)
        or share_bytes(entries, values)
        or share_bytes(entries, factors)
    ):
        core.report(
            Kind.NOT_PORTABLE,
            f"in {_NAME}, two sources overlap, which the reference does not allow",
            "give each memory of its own",
        )
    if core.launch.chip.offers(Feature.IN_SOFTWARE, _NAME):
        used_weights = term.size * (REPEAT_BLOCKS if shape.weight_per_block else 1)
        if shape.weights_length // REPEAT_BLOCKS * REPEAT_BLOCKS < used_weights:
            core.report(
                Kind.BAD_PARAMETER,
                f"{_NAME} needs {used_weights} weights, but the library takes them from src1 in "
                f"whole groups of {REPEAT_BLOCKS}, and src1 has {shape.weights_length}",
                f"round the length of src1 up to a multiple of {REPEAT_BLOCKS}",
            )
        in_field(core, _NAME, "h_repeat * v_repeat", term.size, 8)
        used = (term.size + shape.weights_length // REPEAT_BLOCKS) * REPEAT_BYTES
    else:
        used = shape.table_length * UINT32.size
        register.leave(core, _NAME, FULL_MASK)
    multiply = saturated(core, dst.element, np.multiply)
    add = saturated(core, dst.element, np.add)

    def effect(blocks: Array, scales: Array, _: Array, out: Array, spoiled: Array) -> None:
        products = np.empty_like(blocks)
        multiply(blocks, scales, products)
        total = np.zeros_like(products[:, 0])
        for place in range(terms):
            add(total, products[:, place], total)
        spoiled.fill(POISON)
        out[...] = total.reshape(out.shape)

    def follow(_: Sequence[Array], unknown: Sequence[Array]) -> Array:
        spoilt = (unknown[0] != 0) | (unknown[1] != 0) | (unknown[2] != 0)
        return wholly_unknown(spoilt.any(axis=1), size)

    writes = (write, scratch_bytes(core, _NAME, work, used, values, factors))
    core.issue(
        _NAME, Pipe.V, Flow.REDUCE, Traced(effect, follow), (values, factors, entries), writes
    )


def _dst_stride(core: Core, shape: Interpolation, size: int, rows: int) -> Stride:
    step = in_field(core, _NAME, "v_r_offset", shape.dst_row_step, 16) * size
    if rows > 1 and (step < REPEAT_BYTES or step % BLOCK_BYTES):
        core.report(
            Kind.BAD_PARAMETER,
            f"{_NAME} has v_r_offset {shape.dst_row_step}; it must be {REPEAT_BYTES // size} or "
            f"more, and a multiple of {BLOCK_BYTES // size}",
        )
    block = in_field(core, _NAME, "dst_blk_stride", shape.dst_block_stride, 16)
    return Stride(block, step // BLOCK_BYTES)


OPS = (Op(_NAME, bilinear_interpolation, Pipe.V),)
