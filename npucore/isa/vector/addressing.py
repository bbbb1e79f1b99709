"""Which elements a vector instruction touches.

A call states a `Form`. `select_lanes` puts it through the core's mask register and gives `Lanes`,
which turn each operand's pointer and `Stride` into an `Access`:

    lanes = select_lanes(core, name, form, widest_element_size)
    if lanes.count:
        read, write = lanes.accesses((src, src_stride), (dst, dst_stride))
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Register, Space
from npucore.contract.instructions import Effect
from npucore.contract.layout import Layout
from npucore.contract.operands import Access, Pointer
from npucore.isa.vector.mask_register import UNSET_MASK, WORD, MaskRegister, check_inherited_mask
from npucore.machine.core import Core
from npucore.machine.registers import Registers
from npucore.numerics.dtypes import Array, DType
from npucore.numerics.saturation import saturating

REPEAT_BLOCKS = 8
REPEAT_BYTES = BLOCK_BYTES * REPEAT_BLOCKS
# More elements than any unified buffer holds. Such a count is refused, not played out.
MAX_COUNT = 1 << 20


class Stride(NamedTuple):
    """One operand's steps, in blocks: from block to block, and from repeat to repeat."""

    block: int = 1
    repeat: int = REPEAT_BLOCKS

    @staticmethod
    def packed(size: int, widest: int) -> "Stride":
        """No gaps, for `size`-byte elements in an instruction whose widest have `widest`."""
        return Stride(1, REPEAT_BLOCKS * size // widest)


DENSE = Stride()


class Repeats(NamedTuple):
    """A call that states its own repeats."""

    # The number of leading lanes, a bit mask as (low, high), or None to leave the register as is.
    mask: int | tuple[int, int] | None
    times: int


# A plain int is the count form: that many elements in a row.
Form = int | Repeats


@dataclass(frozen=True, eq=False)
class Lanes:
    """The elements that take part. Every access lists them by repeat, then by lane."""

    # Lanes in a repeat, taking part or not.
    width: int
    repeats: int
    # One bit per lane, for every repeat.
    bits: int
    # The total. In counter mode it cuts the last repeat short.
    count: int

    @cached_property
    def active(self) -> Array:
        """Whether each lane takes part, in the shape `(repeats, width)`."""
        row = np.array([self.bits >> lane & 1 for lane in range(self.width)], bool)
        active = np.tile(row, (self.repeats, 1))
        if self.ragged:
            active.reshape(-1)[self.count :] = False
        return active

    @property
    def ragged(self) -> bool:
        """Whether the last repeat is shorter than the others."""
        return self.count != self.repeats * self.bits.bit_count()

    def spread(self, values: Array, fill: object) -> Array:
        """An access's values as `(repeats, width)`, with `fill` in the idle lanes. Do not write.

        Reshape it to `(repeats, REPEAT_BLOCKS, -1)` to see the blocks.
        """
        if self.count == self.repeats * self.width:
            return values.reshape(self.repeats, self.width)
        grid = np.full((self.repeats, self.width), fill, values.dtype)
        grid[self.active] = values.reshape(-1)
        return grid

    def access(self, pointer: Pointer, stride: Stride = DENSE) -> Access:
        return self.accesses((pointer, stride))[0]

    def accesses(self, *operands: tuple[Pointer, Stride]) -> tuple[Access, ...]:
        """One access per operand, all of one shape even where their widths differ."""
        layouts = _layouts(self, tuple([(at.element.size, stride) for at, stride in operands]))
        if layouts is None:
            return tuple([at.dense(self.count) for at, _ in operands])
        return tuple([at.shaped(layout) for (at, _), layout in zip(operands, layouts, strict=True)])


def select_lanes(core: Core, name: str, form: Form, size: int) -> Lanes:
    """Apply `form` to the mask register. `size` is the widest operand's element size."""
    register = core.state(MaskRegister)
    width = REPEAT_BYTES // size
    if isinstance(form, int):
        register.after_count(form, width)
        return _counted(width, checked_count(core, name, form))
    mask = form.mask
    if mask is not None:
        register.asked = register.left = None
    if mask is None:
        check_inherited_mask(core, name, register, width)
    elif isinstance(mask, tuple):
        register.set_words(*mask)
        if not (register.bits or register.counter):
            _check_empty_mask(core, name)
    elif register.counter:
        _report_plain_mask(core, name, mask, form.times, width)
        register.set_words(checked_count(core, name, mask), 0)
    else:
        register.set_leading(core, name, mask)
        if mask > width:
            core.report(
                Kind.NOT_PORTABLE,
                f"{name} has mask {mask}, but a repeat holds {width} elements of {size} bytes, so "
                f"it acts as {width}; a debug build of Ascend C stops here",
                f"use a mask of at most {width}, and more repeats for more elements",
            )
        elif not mask:
            _check_empty_mask(core, name)
    if not register.counter:
        if register.bits is UNSET_MASK:
            core.state(Registers).report_unset(name, Register.MASK, "set_vector_mask")
        elif register.counter is None:
            core.state(Registers).report_assumed(name, Register.MASK_MODE)
            register.counter = False  # one warning is enough
        times = in_field(core, name, "repeat_times", form.times, 8)
        return _masked(width, times, register.bits & (1 << width) - 1)
    if register.bits & WORD > MAX_COUNT:
        core.fail(
            Kind.BAD_PARAMETER,
            f"{name} runs in counter mode, with a mask of {register.bits & WORD} elements",
            "set the count with set_vector_mask, or go back with set_mask_norm",
            locations=register.in_counter_mode(core),
        )
    return _counted(width, register.bits & WORD)


def _check_empty_mask(core: Core, name: str) -> None:
    chip = core.launch.chip
    if not chip.offers(Feature.EMPTY_MASK, "set_vector_mask"):
        core.report(
            Kind.BAD_PARAMETER,
            f"{name} has a mask of 0, which {chip.soc.name} does not allow",
            "skip the call when there are no elements",
        )


def _report_plain_mask(core: Core, name: str, mask: int, times: int, width: int) -> None:
    # Several repeats of no more than one repeat's lanes make sense only in normal mode.
    if times > 1 and mask <= width:
        core.report(
            Kind.LEAK,
            f"{name} asks for {times} repeats of {mask} lanes, but counter mode is still on, so "
            f"it ignores the repeats and works on {mask} elements in all",
            "call set_mask_norm before this call",
            locations=core.state(MaskRegister).in_counter_mode(core),
        )
    else:
        core.report(
            Kind.NOT_PORTABLE,
            f"{name} sets a plain mask in counter mode: the reference reads it as a count, as "
            "npucore does, but the library's code turns it into a bit pattern first",
            "pass the count as mask=[count, 0], or call set_mask_norm first",
        )


def lanes_under_mask(core: Core, name: str, count: int, size: int) -> Lanes:
    """The lanes of a count form that was told to leave the mask register alone."""
    register = core.state(MaskRegister)
    if register.has_counter:
        return select_lanes(core, name, Repeats(None, 1), size)
    if register.bits is UNSET_MASK:
        core.state(Registers).report_unset(name, Register.MASK, "set_vector_mask")
    width = REPEAT_BYTES // size
    check_inherited_mask(core, name, register, width)
    times = -(-checked_count(core, name, count) // width)
    return _masked(width, times, register.bits & (1 << width) - 1)


def whole_repeats(width: int, times: int) -> Lanes:
    """The lanes of an instruction that pays no heed to the mask register."""
    return _counted(width, width * times)


def checked_count(core: Core, name: str, count: int) -> int:
    """The number of elements to work on. A negative count is reported and does nothing."""
    if count > MAX_COUNT:
        core.fail(
            Kind.OUT_OF_BOUNDS,
            f"{name} has count {count}, which is more than the unified buffer holds",
            "work on one tile at a time",
        )
    if count < 0:
        core.report(Kind.BAD_PARAMETER, f"{name} has count {count}; it must not be negative")
        return 0
    return count


def in_field(core: Core, name: str, parameter: str, value: int, bits: int) -> int:
    """What an unsigned field of `bits` bits keeps of `value`. Any loss is reported."""
    kept = value & (1 << bits) - 1
    if kept != value:
        core.report(
            Kind.BAD_PARAMETER,
            f"{name} has {parameter} {value}, outside 0 to {(1 << bits) - 1}; it acts as {kept}",
            "split the work into several calls" if value > 0 else "",
        )
    return kept


def checked_stride(
    core: Core,
    name: str,
    operand: str,
    stride: Stride,
    block_bits: int = 16,
    repeat_bits: int = 8,
) -> Stride:
    """`stride` as the instruction's fields hold it. Any loss is reported."""
    if not (stride.block >> block_bits or stride.repeat >> repeat_bits):
        return stride
    return Stride(
        in_field(core, name, f"{operand} block stride", stride.block, block_bits),
        in_field(core, name, f"{operand} repeat stride", stride.repeat, repeat_bits),
    )


def require_unified_buffer(core: Core, name: str, *operands: Pointer) -> None:
    """End the launch unless the vector unit can reach every operand."""
    for operand in operands:
        if operand.space is not Space.UB:
            core.fail(
                Kind.BAD_PARAMETER,
                f"{name} works on the unified buffer, but {operand.region.name} is in "
                f"{operand.space}",
                "copy the data to a tensor at VECIN, VECCALC or VECOUT first",
            )


def saturated(core: Core, element: DType, effect: Effect) -> Effect:
    """`effect`, with its last array clamped if this core saturates `element`."""
    return saturating(effect, element) if element in core.saturating else effect


@lru_cache(maxsize=1024)
def _counted(width: int, count: int) -> Lanes:
    return Lanes(width, -(-count // width), (1 << min(count, width)) - 1, count)


@lru_cache(maxsize=1024)
def _masked(width: int, repeats: int, bits: int) -> Lanes:
    return Lanes(width, repeats, bits, repeats * bits.bit_count())


@lru_cache(maxsize=512)
def _layouts(lanes: Lanes, operands: tuple[tuple[int, Stride], ...]) -> tuple[Layout, ...] | None:
    """The plainest layouts that have one shape, or None if every operand is dense."""
    if not lanes.count:
        return None
    chosen = np.flatnonzero(lanes.active[0]).astype(np.int64)
    # Per operand: the element size, the offsets within a repeat, and the step between repeats.
    rows = []
    for size, stride in operands:
        block, within = np.divmod(chosen * size, BLOCK_BYTES)
        offsets = block * stride.block * BLOCK_BYTES + within
        rows.append((size, offsets, stride.repeat * BLOCK_BYTES))
    if all(
        np.array_equal(offsets, np.arange(len(chosen)) * size)
        and (lanes.repeats == 1 or step == len(chosen) * size)
        for size, offsets, step in rows
    ):
        return None
    if not lanes.ragged:
        for shape in _row_shapes(len(chosen), [size for size, _ in operands]):
            found = [_steps(offsets.reshape(shape)) for _, offsets, _ in rows]
            regular = [steps for steps in found if steps is not None]
            if len(regular) == len(rows):
                return tuple(
                    Layout.strided((lanes.repeats, *shape), (step, *steps), size)
                    for (size, _, step), steps in zip(rows, regular, strict=True)
                )
    starts = np.arange(lanes.repeats, dtype=np.int64)
    return tuple(
        Layout.indexed(np.add.outer(starts * step, offsets).reshape(-1)[: lanes.count], size)
        for size, offsets, step in rows
    )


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
    regular = np.tensordot(steps, np.indices(offsets.shape), 1)
    return steps if np.array_equal(regular, offsets) else None
