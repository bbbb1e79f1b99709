"""Reductions with one result for each pair of lanes, each block or each repeat."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Protocol

import numpy as np

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Flow, TracedEffect, wholly_unknown
from npucore.contract.layout import Layout
from npucore.contract.operands import Operand
from npucore.isa.fields import in_field
from npucore.isa.reduce.folds import FIND, Fold, checked_clamp, tree_sums
from npucore.isa.vector.lanes import REPEAT_BYTES, Lanes, Repeats, Stride
from npucore.isa.vector.masks import select_lanes
from npucore.isa.vector.overlap import check_no_feeding
from npucore.machine.decoder import Decoder
from npucore.machine.ops import define
from npucore.numerics.dtypes import UINT32, UNSIGNED_OF_SIZE, Array, DType
from npucore.numerics.saturation import saturate


class ReduceOrder(IntEnum):
    """What a search for a repeat's extreme stores. The index is the lane's number."""

    ORDER_VALUE_INDEX = 0
    ORDER_INDEX_VALUE = 1
    ORDER_ONLY_VALUE = 2
    ORDER_ONLY_INDEX = 3


_VALUE_INDEX, _INDEX_VALUE, _ONLY_VALUE, _ONLY_INDEX = ReduceOrder


class Reduction(Protocol):
    __name__: str

    def __call__(
        self,
        dst: Operand,
        src: Operand,
        form: Repeats,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
        order: ReduceOrder | None = None,
    ) -> None: ...


def _reduction(name: str, text: str, fold: Fold, group_bytes: int | None) -> Reduction:
    """The instruction that folds each `group_bytes` of a repeat, or each pair if that is None."""

    def decode(
        core: Decoder,
        dst: Operand,
        src: Operand,
        form: Repeats,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
        order: ReduceOrder | None = None,
    ) -> None:
        clamp, size = checked_clamp(core, name, src, dst), src.element.size
        if order is not None:
            core.require(name, order.name.removeprefix("ORDER_").lower().replace("_", "-"))
        if dst_rep_stride == 0:
            core.require_feature(Feature.DST_STRIDE_0, name)
        # This one is counted in the results of one repeat.
        dst_step = in_field(core, name, "[[dst_rep_stride]]", dst_rep_stride, 16)
        stride = Stride(src_blk_stride, src_rep_stride).checked(core, name, "src", 16, 16)
        lanes = select_lanes(core, name, form, size)
        if lanes.count:
            group = 2 if group_bytes is None else group_bytes // size
            live = np.flatnonzero(lanes.active.reshape(-1, group).any(axis=1))
            everywhere = live.size * group == lanes.active.size
            stored = _ONLY_VALUE if order is None else order
            effect = _FoldGroups(fold, lanes, group, None if everywhere else live, stored, clamp)
            _issue(core, name, effect, dst, dst_step, src, stride)

    return define(name, text, decode, Pipe.V)


@dataclass
class _FoldGroups(TracedEffect):
    fold: Fold
    lanes: Lanes
    # The lanes that give one result.
    group: int
    # The groups that have an active lane, unless all have.
    live: Array | None
    order: ReduceOrder
    clamp: DType | None

    @property
    def parts(self) -> int:
        """The elements in one result."""
        return 2 if self.order in (_VALUE_INDEX, _INDEX_VALUE) else 1

    @cached_property
    def _busy(self) -> tuple[Lanes, int]:
        """The lanes and the group, without the upper halves of a repeat that are wholly idle."""
        if self.group < self.lanes.width:
            return self.lanes, self.group
        width = max(2, 1 << (self.lanes.bits.bit_length() - 1).bit_length())
        return replace(self.lanes, width=width), width

    def __call__(self, *arrays: Array) -> None:
        source, destination = arrays
        lanes, group = self._busy
        if self.fold is not Fold.SUM:
            results = self._extremes(
                lanes, lanes.spread(source, self.fold.value).reshape(-1, group)
            )
        else:
            results = tree_sums(lanes.spread(source, 0).reshape(-1), group, self.clamp)
            if group < self.group:
                results += 0  # the idle part turns -0 into +0
        destination[...] = self._stored(results).reshape(destination.shape)

    def follow(self, reads: Sequence[Array], unknown: Sequence[Array]) -> Array:
        tainted = np.asarray(self.lanes.spread(unknown[0], 0).reshape(-1, self.group).any(axis=1))
        size = UINT32.size if self.order is _ONLY_INDEX else reads[0].itemsize
        return wholly_unknown(self._stored(tainted).repeat(self.parts), size)

    def _stored(self, results: Array) -> Array:
        return results if self.live is None else results[self.live]

    def _extremes(self, lanes: Lanes, grid: Array) -> Array:
        each = np.arange(len(grid))
        found = FIND[self.fold](grid, axis=1)
        values: Array = grid[each, found]
        if self.clamp:
            saturate(values, self.clamp)
        if self.order is _ONLY_VALUE:
            return values
        if lanes.count < grid.size:
            # An idle lane wins only by a tie with every active one.
            active = lanes.active.reshape(grid.shape)
            found = np.where(active[each, found], found, active.argmax(axis=1))
        if self.order is _ONLY_INDEX:
            return found
        indices = found.astype(UNSIGNED_OF_SIZE[grid.itemsize].numpy).view(grid.dtype)
        return np.array((values, indices) if self.order is _VALUE_INDEX else (indices, values)).T


def _issue(
    core: Decoder,
    name: str,
    effect: _FoldGroups,
    dst: Operand,
    dst_step: int,
    src: Operand,
    stride: Stride,
) -> None:
    if effect.order is _ONLY_INDEX:
        dst = dst.moved(0, UINT32)
    lanes, parts, size = effect.lanes, effect.parts, dst.element.size
    groups = lanes.width // effect.group
    repeat_bytes = groups * parts * size
    steps = (dst_step * repeat_bytes, parts * size, size)
    layout = Layout.strided((lanes.repeats, groups, parts), steps, size)
    if effect.live is not None:
        layout = Layout.indexed(layout.offsets.reshape(-1, parts)[effect.live], size)
        groups = int((effect.live < groups).sum())
        if not core.chip.offers(Feature.SKIPS_IDLE, name):
            core.report(
                Kind.NOT_PORTABLE,
                f"[[{name}]] has results for which the mask selects no element; the reference does "
                "not say what this SoC stores there, and npucore stores nothing",
                "do not rely on those elements of [[dst]]",
            )
    read, write = lanes.span(src, stride), dst.shaped(layout, min(repeat_bytes, BLOCK_BYTES))
    check_no_feeding(core, name, "[[src]]", read, write, (lanes.per_repeat, groups * parts))
    core.issue(name, Pipe.V, Flow.REDUCE, effect, (read,), (write,))


whole_reduce_sum = _reduction("whole_reduce_sum", "each repeat's sum", Fold.SUM, REPEAT_BYTES)
whole_reduce_max = _reduction("whole_reduce_max", "each repeat's maximum", Fold.MAX, REPEAT_BYTES)
whole_reduce_min = _reduction("whole_reduce_min", "each repeat's minimum", Fold.MIN, REPEAT_BYTES)
repeat_reduce_sum = _reduction("repeat_reduce_sum", "each repeat's sum", Fold.SUM, REPEAT_BYTES)
block_reduce_sum = _reduction("block_reduce_sum", "each block's sum", Fold.SUM, BLOCK_BYTES)
block_reduce_max = _reduction("block_reduce_max", "each block's maximum", Fold.MAX, BLOCK_BYTES)
block_reduce_min = _reduction("block_reduce_min", "each block's minimum", Fold.MIN, BLOCK_BYTES)
pair_reduce_sum = _reduction("pair_reduce_sum", "each pair's sum", Fold.SUM, None)
