"""Which elements a vector instruction touches.

A call states a `Form`. `masks.select_lanes` puts it through the mask register and gives `Lanes`,
which turn each operand and its `Stride` into a span:

    lanes = select_lanes(core, name, form, widest_element_size)
    if lanes.count:
        write, read = lanes.spans((dst, dst_stride), (src, src_stride))
"""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple, Protocol

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES
from npucore.contract.layout import Layout
from npucore.contract.operands import Operand, Span
from npucore.isa.fields import in_field
from npucore.machine.context import Context
from npucore.numerics.dtypes import Array
from npucore.numerics.sizes import ceil_div

REPEAT_BLOCKS = 8
REPEAT_BYTES = BLOCK_BYTES * REPEAT_BLOCKS
# The operands of an instruction that has one, two or three.
OPERAND_NAMES = {1: ("dst",), 2: ("dst", "src"), 3: ("dst", "src0", "src1")}


class Stride(NamedTuple):
    """One operand's steps, in blocks: from block to block, and from repeat to repeat."""

    block: int = 1
    repeat: int = REPEAT_BLOCKS

    @staticmethod
    def packed(size: int, widest: int) -> "Stride":
        """No gaps, for `size`-byte elements in an instruction whose widest have `widest`."""
        return Stride(1, REPEAT_BLOCKS * size // widest)

    def strides(self) -> tuple["Stride", ...]:
        return (self,)

    def checked(
        self, core: Context, name: str, operand: str, block_bits: int, repeat_bits: int
    ) -> "Stride":
        """The stride as the instruction's fields hold it. Any loss is reported."""
        return Stride(
            in_field(core, name, f"[[{operand}]] block stride", self.block, block_bits),
            in_field(core, name, f"[[{operand}]] repeat stride", self.repeat, repeat_bits),
        )

    def offsets(self, count: int, size: int, repeats: int) -> Array:
        """The byte offsets of repeats of `count` elements, in the shape `(repeats, count)`."""
        block, within = np.divmod(np.arange(count, dtype=np.int64) * size, BLOCK_BYTES)
        blocks = np.add.outer(np.arange(repeats) * self.repeat, block * self.block)
        offsets: Array = blocks * BLOCK_BYTES + within
        return offsets


class RepeatParams(Protocol):
    def strides(self) -> tuple[Stride, ...]:
        """The destination's stride, and then each source's."""


class UnaryRepeatParams(NamedTuple):
    """The strides of a call with one source, in blocks of 32 bytes."""

    dst_blk_stride: int = 1
    src_blk_stride: int = 1
    dst_rep_stride: int = 8
    src_rep_stride: int = 8

    def strides(self) -> tuple[Stride, ...]:
        return tuple(map(Stride, self[:2], self[2:]))


class BinaryRepeatParams(NamedTuple):
    """The strides of a call with two sources, in blocks of 32 bytes."""

    dst_blk_stride: int = 1
    src0_blk_stride: int = 1
    src1_blk_stride: int = 1
    dst_rep_stride: int = 8
    src0_rep_stride: int = 8
    src1_rep_stride: int = 8

    def strides(self) -> tuple[Stride, ...]:
        return tuple(map(Stride, self[:3], self[3:]))


class Repeats(NamedTuple):
    """The arguments of a call that states its own repeats."""

    # The number of leading lanes, a bit mask as (low, high), or None if isSetMask is false.
    mask: int | tuple[int, ...] | None
    times: int
    params: RepeatParams | None = None


class CountUnderMask(NamedTuple):
    """The count of a call whose isSetMask is false."""

    elements: int


# A plain int is the count form: that many elements in a row.
Form = int | CountUnderMask | Repeats


def checked_strides(
    core: Context, name: str, form: Form, *operands: Operand, repeat_bits: int = 8
) -> list[Stride]:
    """The stride of the destination and of each source. A form that states none packs them."""
    if not isinstance(form, Repeats) or form.params is None:
        widest = max(operand.element.size for operand in operands)
        return [Stride.packed(operand.element.size, widest) for operand in operands]
    strides = form.params.strides()
    # Three operands leave less room in the instruction for each block stride.
    block_bits = 8 if len(strides) == 3 else 16
    return [
        stride.checked(core, name, operand, block_bits, repeat_bits)
        for operand, stride in zip(OPERAND_NAMES[len(strides)], strides, strict=True)
    ][: len(operands)]


def check_block_stride(core: Context, name: str, stride: Stride) -> None:
    """For a destination of which a repeat writes more than one block."""
    if not stride.block:
        core.report(
            Kind.BAD_PARAMETER,
            f"[[{name}]] has [[dst]] block stride 0, for which the result is undefined",
            "1 writes the blocks side by side",
        )


def element_offsets(span: Span) -> Array:
    """Each element's distance in bytes from the start of the span, in the span's shape."""
    if span.layout is None:
        return np.arange(0, span.extent, span.element.size)
    return span.layout.offsets


def leading(lanes: int) -> int:
    """The bit mask of the first lanes."""
    return (1 << lanes) - 1


@dataclass(frozen=True)
class Lanes:
    """The elements that take part. Every span lists them by repeat, then by lane."""

    # The lanes in a repeat, active or not.
    width: int
    repeats: int
    # One bit per lane, for every repeat.
    bits: int
    # The total. In counter mode it cuts the last repeat short.
    count: int

    @staticmethod
    def counted(width: int, count: int) -> "Lanes":
        return Lanes(width, ceil_div(count, width), leading(min(count, width)), count)

    @staticmethod
    def masked(width: int, repeats: int, mask: int) -> "Lanes":
        bits = mask & leading(width)
        return Lanes(width, repeats, bits, repeats * bits.bit_count())

    @cached_property
    def per_repeat(self) -> int:
        return self.bits.bit_count()

    def beyond_first_block(self, size: int) -> bool:
        return bool(self.bits >> BLOCK_BYTES // size)

    @cached_property
    def active(self) -> Array:
        """Whether each lane takes part, in the shape `(repeats, width)`."""
        active = np.tile(self._row(), (self.repeats, 1))
        if self._ragged():
            active.reshape(-1)[self.count :] = False
        return active

    def spread(self, values: Array, fill: object) -> Array:
        """A span's values as `(repeats, width)`, with `fill` in the idle lanes. Do not write."""
        if self.count == self.repeats * self.width:
            return values.reshape(self.repeats, self.width)
        grid = np.full((self.repeats, self.width), fill, values.dtype)
        if self._leading() and not self._ragged():
            grid[:, : self.per_repeat] = values.reshape(self.repeats, -1)
        else:
            grid[self.active] = values.reshape(-1)
        return grid

    def span(self, operand: Operand, stride: Stride) -> Span:
        return self.spans((operand, stride))[0]

    def spans(self, *operands: tuple[Operand, Stride]) -> tuple[Span, ...]:
        """One span per operand, all of one shape even where their widths differ."""
        sized = [(operand.element.size, stride) for operand, stride in operands]
        if not self.count or all(self._dense(*each) for each in sized):
            return tuple(operand.dense(self.count) for operand, _ in operands)
        pairs = zip(operands, self._layouts(sized), strict=True)
        return tuple(operand.shaped(layout) for (operand, _), layout in pairs)

    def _row(self) -> Array:
        packed = np.frombuffer(self.bits.to_bytes(REPEAT_BYTES // 8, "little"), np.uint8)
        return np.unpackbits(packed, count=self.width, bitorder="little").view(bool)

    def _leading(self) -> bool:
        return not self.bits & self.bits + 1

    def _ragged(self) -> bool:
        """Whether the last repeat is shorter than the others."""
        return self.count != self.repeats * self.per_repeat

    def _dense(self, size: int, stride: Stride) -> bool:
        """Whether an operand's elements follow one another without gaps."""
        length = self.per_repeat * size
        return (
            self._leading()
            and (stride.block == 1 or length <= BLOCK_BYTES)
            and (self.repeats == 1 or stride.repeat * BLOCK_BYTES == length)
        )

    def _layouts(self, operands: list[tuple[int, Stride]]) -> list[Layout]:
        """The plainest layouts that have one shape."""
        chosen = self._row()
        # Per operand: the element size, the offsets within a repeat, and the step between repeats.
        rows = [
            (size, stride.offsets(self.width, size, 1)[0, chosen], stride.repeat * BLOCK_BYTES)
            for size, stride in operands
        ]
        sizes = [size for size, _ in operands]
        for shape in () if self._ragged() else _row_shapes(self.per_repeat, sizes):
            regular = [
                Layout.strided((self.repeats, *shape), (step, *steps), size)
                for size, offsets, step in rows
                if (steps := _steps(offsets.reshape(shape))) is not None
            ]
            if len(regular) == len(rows):
                return regular
        starts = np.arange(self.repeats, dtype=np.int64)
        return [
            Layout.indexed(np.add.outer(starts * step, offsets).reshape(-1)[: self.count], size)
            for size, offsets, step in rows
        ]


def _row_shapes(length: int, sizes: list[int]) -> list[tuple[int, ...]]:
    """Ways to fold a repeat's lanes: flat, by the widest operand's blocks, by the narrowest's."""
    few, many = BLOCK_BYTES // max(sizes), BLOCK_BYTES // min(sizes)
    folds = ((), (few,), (many // few, few))
    return [(length // prod(fold), *fold) for fold in folds if length % prod(fold) == 0]


def _steps(offsets: Array) -> tuple[int, ...] | None:
    """The non-negative strides that give exactly `offsets`, if there are any."""
    steps = tuple(
        int(offsets.take(1, axis).flat[0]) if length > 1 else 0
        for axis, length in enumerate(offsets.shape)
    )
    regular = Layout.strided(offsets.shape, steps, 1).offsets
    return steps if np.array_equal(regular, offsets) else None
