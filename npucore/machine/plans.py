"""A plan: all that one call does, with no address, no scalar and no core in it.

Where those belong, a plan has stand-ins, which name the call's operands by position. So one plan
serves every tile of a loop and every core of a launch.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, final

import numpy as np

from npucore.contract.hardware import Pipe, Space
from npucore.contract.instructions import Atomic, Flow, Instruction
from npucore.contract.layout import Layout
from npucore.contract.operands import Access, Pointer
from npucore.contract.products import Product
from npucore.machine.context import Context, RegisterValue
from npucore.numerics.dtypes import Array, DType

Operands = Sequence[Any]
Registers = tuple[tuple[type[RegisterValue], RegisterValue], ...]


@dataclass(frozen=True, slots=True)
class TensorSlot:
    """Stands for a `Pointer`: the operand at `index`, moved by `distance` bytes."""

    index: int
    element: DType
    space: Space
    distance: int = 0

    def place(self, operands: Operands) -> Pointer:
        pointer: Pointer = operands[self.index]
        if self.distance or self.element is not pointer.element:
            return pointer.moved(self.distance, self.element)
        return pointer

    def moved(self, distance: int, element: DType | None = None) -> "TensorSlot":
        return TensorSlot(self.index, element or self.element, self.space, self.distance + distance)

    def dense(self, count: int, alignment: int = 0) -> "SpanSlot":
        return self._span(self.element.bytes_for(count), None, alignment)

    def shaped(self, layout: Layout, alignment: int = 0) -> "SpanSlot":
        return self._span(layout.extent, layout, alignment)

    def strided(
        self, shape: tuple[int, ...], strides: tuple[int, ...], alignment: int = 0
    ) -> "SpanSlot":
        return self.shaped(Layout.strided(shape, strides, self.element.size), alignment)

    def indexed(self, offsets: Array, alignment: int = 0) -> "SpanSlot":
        return self.shaped(Layout.indexed(offsets, self.element.size), alignment)

    def _span(self, extent: int, layout: Layout | None, alignment: int) -> "SpanSlot":
        element = self.element.accessed_as
        return SpanSlot(self.index, self.distance, extent, element, self.space, layout, alignment)


@dataclass(frozen=True, slots=True)
class SpanSlot:
    """Stands for an `Access` that starts `distance` bytes after the operand at `index`."""

    index: int
    distance: int
    extent: int
    element: DType
    space: Space
    layout: Layout | None
    alignment: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.extent // self.element.size,) if self.layout is None else self.layout.shape

    def place(self, operands: Operands) -> Access:
        pointer = operands[self.index]
        start = pointer.offset + self.distance
        stop = start + self.extent
        return Access(pointer, start, stop, self.element, self.layout, self.alignment)


@dataclass(frozen=True, slots=True)
class ScalarSlot:
    """Stands for the NumPy scalar or array at `index`."""

    index: int
    dtype: np.dtype[Any]

    def place(self, operands: Operands) -> Any:
        return operands[self.index]


Slot = TensorSlot | SpanSlot | ScalarSlot


@final
@dataclass(frozen=True, slots=True)
class Work:
    """One instruction, but for its accesses and scalars."""

    name: str
    pipe: Pipe
    flow: Flow
    # With `scalars`, this is called with the core and those at each run, and gives the effect.
    effect: Callable[..., Any]
    # Where each group lies among the step's arguments.
    reads: slice
    writes: slice
    scalars: slice | None
    atomic: Atomic | None
    chained: bool
    product: Product | None

    def instruction(self, core: Context, values: tuple[Any, ...]) -> Instruction:
        """The instruction, once `values` have taken the place of all stand-ins."""
        return Instruction(
            self.name,
            core.site,
            self.pipe,
            self.flow,
            self.effect(core, *values[self.scalars]) if self.scalars else self.effect,
            values[self.reads],
            values[self.writes],
            self.atomic,
            self.chained,
            self.product,
        )


# Not frozen, since a call at a new offset makes one, and that would take twice as long.
@final
@dataclass(slots=True)
class Step:
    """An instruction, or an action that touches no bytes: `does(core, *arguments)`."""

    does: Work | Callable[..., Any]
    arguments: list[Any]
    # The stand-ins among the arguments, with their positions. A loop repeats those on chip, so they
    # are filled in once. The others, such as scalars and global memory, are filled in at each run.
    on_chip: Sequence[tuple[int, SpanSlot]]
    varying: Sequence[tuple[int, Slot]]

    @classmethod
    def of(cls, does: Work | Callable[..., Any], *arguments: Any) -> "Step":
        on_chip, varying = [], []
        for index, value in enumerate(arguments):
            if isinstance(value, SpanSlot) and value.space is not Space.GM:
                on_chip.append((index, value))
            elif isinstance(value, Slot):
                varying.append((index, value))
        return cls(does, list(arguments), on_chip, varying)

    def placed(self, core: Context, operands: Operands) -> "Step | Instruction":
        """The step with a call's addresses on chip. If nothing varies, that is the instruction."""
        does, values = self.does, self.arguments.copy()
        for index, span in self.on_chip:
            values[index] = span.place(operands)
        if self.varying or type(does) is not Work or does.scalars:
            return Step(does, values, (), self.varying)
        return does.instruction(core, tuple(values))


@dataclass(frozen=True, slots=True)
class Condition:
    """What the decoder was told about the addresses: `question(*pointers)` gave `answer`."""

    question: Callable[..., Hashable]
    tensors: tuple[TensorSlot, ...]
    answer: Hashable

    def holds(self, operands: Operands) -> bool:
        return self.question(*[tensor.place(operands) for tensor in self.tensors]) == self.answer


@dataclass(frozen=True, slots=True)
class Distance:
    """The commonest condition: the bytes from the first span to the second, or None if apart."""

    tensors: tuple[SpanSlot, SpanSlot]
    answer: int | None

    def holds(self, operands: Operands) -> bool:
        origin, other = self.tensors
        first, second = operands[origin.index], operands[other.index]
        distance = second.offset + other.distance - first.offset - origin.distance
        near = -other.extent < distance < origin.extent
        meet = near and first.region.storage is second.region.storage
        return self.answer == (distance if meet else None)


@dataclass(frozen=True, slots=True)
class Plan:
    """It is right wherever the registers hold what it `expects`, and its conditions hold."""

    steps: tuple[Step, ...]
    expects: Registers
    # These take effect before the first step.
    sets: Registers
    conditions: tuple[Condition | Distance, ...]
    # False if the decoder has looked at an address or at data, so that it fits one call only.
    general: bool
    # False if a condition is about global memory, whose offsets are in no key.
    repeatable: bool
