"""Reductions with one result for each pair of lanes, each block or each repeat."""

from collections.abc import Sequence
from enum import StrEnum
from functools import lru_cache, partial

import numpy as np

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Flow, Op, Traced, wholly_unknown
from npucore.contract.layout import Layout
from npucore.contract.operands import Pointer
from npucore.isa.reduce.folds import FIND, NEUTRAL, Fold, check_operands, tree_sums
from npucore.isa.vector.addressing import (
    REPEAT_BYTES,
    Lanes,
    Repeats,
    Stride,
    checked_stride,
    in_field,
    select_lanes,
)
from npucore.isa.vector.overlap import check_no_feeding
from npucore.machine.core import Core
from npucore.numerics.dtypes import UINT32, UNSIGNED_OF_SIZE, Array, DType
from npucore.numerics.saturation import saturate


class Order(StrEnum):
    """What a search for a repeat's extreme stores. The index is the lane's number."""

    VALUE_INDEX = "value-index"
    INDEX_VALUE = "index-value"
    ONLY_VALUE = "only-value"
    ONLY_INDEX = "only-index"


def reduce_groups(
    name: str,
    fold: Fold,
    group_bytes: int | None,
    core: Core,
    dst: Pointer,
    src: Pointer,
    form: Repeats,
    dst_step: int,
    src_stride: Stride,
    order: Order | None = None,
) -> None:
    """Fold each `group_bytes` of a repeat, or each pair if that is None.

    `dst_step` is counted in the results of one repeat. Without `order`, values alone are stored.
    """
    clamp = check_operands(core, name, src, dst)
    if order is not None:
        core.require(name, order)
    if dst_step == 0:
        core.require_feature(Feature.DST_STRIDE_0, name)
    size = src.element.size
    dst_step = in_field(core, name, "dst_rep_stride", dst_step, 16)
    src_stride = checked_stride(core, name, "src", src_stride, repeat_bits=16)
    lanes = select_lanes(core, name, form, size)
    if not lanes.count:
        return
    group = 2 if group_bytes is None else group_bytes // size
    if order is Order.ONLY_INDEX:
        dst = dst.moved(0, UINT32)
    parts = 2 if order in (Order.VALUE_INDEX, Order.INDEX_VALUE) else 1
    layout, live = _results(lanes, group, parts, dst.element.size, dst_step)
    if live is not None and not core.launch.chip.offers(Feature.SKIPS_IDLE, name):
        core.report(
            Kind.NOT_PORTABLE,
            f"{name} has results for which the mask selects no element; the reference does not "
            "say what this SoC stores there, and npucore stores nothing",
            "do not rely on those elements of dst",
        )
    per_repeat = lanes.width // group * parts * dst.element.size
    write = dst.shaped(layout, min(per_repeat, BLOCK_BYTES))
    effect = Traced(
        partial(_fold_groups, fold, lanes, group, live, order, clamp),
        partial(_follow_groups, lanes, group, live, parts, dst.element.size),
    )
    read = lanes.access(src, src_stride)
    results = lanes.width // group if live is None else int((live < lanes.width // group).sum())
    check_no_feeding(core, name, "src", read, write, (lanes.bits.bit_count(), results * parts))
    core.issue(name, Pipe.V, Flow.REDUCE, effect, (read,), (write,))


@lru_cache(maxsize=256)
def _results(
    lanes: Lanes, group: int, parts: int, size: int, step: int
) -> tuple[Layout, Array | None]:
    """Where the results go, and which groups have one unless all do."""
    groups = lanes.width // group
    strides = (step * groups * parts * size, parts * size, size)
    layout = Layout.strided((lanes.repeats, groups, parts), strides, size)
    live = lanes.active.reshape(-1, group).any(axis=1)
    if np.all(live):
        return layout, None
    return Layout.indexed(layout.offsets.reshape(-1, parts)[live], size), np.flatnonzero(live)


def _fold_groups(
    fold: Fold,
    lanes: Lanes,
    group: int,
    live: Array | None,
    order: Order | None,
    clamp: DType | None,
    source: Array,
    destination: Array,
) -> None:
    if fold is Fold.SUM:
        results = tree_sums(lanes.spread(source, 0).reshape(-1), group, clamp)
    else:
        grid = lanes.spread(source, NEUTRAL[fold]).reshape(-1, group)
        results = _extremes(fold, grid, lanes.active.reshape(-1, group), order, clamp)
    destination[...] = (results if live is None else results[live]).reshape(destination.shape)


def _follow_groups(
    lanes: Lanes,
    group: int,
    live: Array | None,
    parts: int,
    size: int,
    reads: Sequence[Array],
    unknown: Sequence[Array],
) -> Array:
    spoilt = np.asarray(lanes.spread(unknown[0], 0).reshape(-1, group).any(axis=1))
    return wholly_unknown((spoilt if live is None else spoilt[live]).repeat(parts), size)


def _extremes(
    fold: Fold, grid: Array, active: Array, order: Order | None, clamp: DType | None
) -> Array:
    each = np.arange(len(grid))
    found = FIND[fold](grid, axis=1)
    values: Array = grid[each, found]
    if clamp:
        saturate(values, clamp)
    if order in (None, Order.ONLY_VALUE):
        return values
    # An idle lane wins only by a tie with every active one.
    found = np.where(active[each, found], found, active.argmax(axis=1))
    if order is Order.ONLY_INDEX:
        return found
    indices = found.astype(UNSIGNED_OF_SIZE[grid.itemsize].numpy).view(grid.dtype)
    return np.stack((values, indices) if order is Order.VALUE_INDEX else (indices, values), axis=1)


def _op(name: str, fold: Fold, group_bytes: int | None) -> Op:
    return Op(name, partial(reduce_groups, name, fold, group_bytes), Pipe.V)


OPS = (
    *(_op(f"whole_reduce_{fold}", fold, REPEAT_BYTES) for fold in Fold),
    *(_op(f"block_reduce_{fold}", fold, BLOCK_BYTES) for fold in Fold),
    _op("repeat_reduce_sum", Fold.SUM, REPEAT_BYTES),
    _op("pair_reduce_sum", Fold.SUM, None),
)
