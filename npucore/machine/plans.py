"""A plan: all that one call does, with no address, no scalar and no core in it.

Where those belong, a plan has stand-ins, which name the call's operands by position. So one plan
serves every tile of a loop and every core of a launch.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from npucore.contract.findings import Site
from npucore.contract.hardware import Pipe, Space
from npucore.contract.instructions import Atomic, Effect, Flow, Instruction
from npucore.contract.layout import Layout
from npucore.contract.operands import Access, Pointer
from npucore.contract.products import Product
from npucore.machine.context import RegisterValue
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
        return Access(
            pointer, start, start + self.extent, self.element, self.layout, self.alignment
        )


@dataclass(frozen=True, slots=True)
class ScalarSlot:
    """Stands for the NumPy scalar or array at `index`."""

    index: int
    dtype: np.dtype[Any]

    def place(self, operands: Operands) -> Any:
        return operands[self.index]


Slot = TensorSlot | SpanSlot | ScalarSlot


class Work(NamedTuple):
    """One instruction. Its `arguments` are its reads, its writes and then its scalars."""

    name: str
    pipe: Pipe
    flow: Flow
    # If `binds`, this is called with the core and the scalars at each run, and gives the effect.
    effect: Effect
    binds: bool
    arguments: tuple[Any, ...]
    reads: slice
    writes: slice
    atomic: Atomic | None
    chained: bool
    product: Product | None

    def instruction(self, site: Site, effect: Effect, arguments: list[Any]) -> Instruction:
        """The instruction, once `arguments` have taken the place of the stand-ins."""
        name, pipe, flow, _, _, _, reads, writes, atomic, chained, product = self
        accesses = tuple(arguments)
        return Instruction(
            name,
            site,
            pipe,
            flow,
            effect,
            accesses[reads],
            accesses[writes],
            atomic,
            chained,
            product,
        )


class Action(NamedTuple):
    """What touches no bytes, such as a barrier or a finding: `run(core, *arguments)`."""

    run: Callable[..., Any]
    arguments: tuple[Any, ...]


class Condition(NamedTuple):
    """What the decoder was told about the addresses: `question(*pointers)` gave `answer`."""

    question: Callable[..., Hashable]
    tensors: tuple[TensorSlot, ...]
    answer: Hashable

    def holds(self, operands: Operands) -> bool:
        return self.question(*[tensor.place(operands) for tensor in self.tensors]) == self.answer


class Distance(NamedTuple):
    """The commonest condition: `other` starts `answer` bytes after `origin`, or None if apart."""

    origin: SpanSlot
    other: SpanSlot
    answer: int | None

    @property
    def tensors(self) -> tuple[SpanSlot, SpanSlot]:
        return self.origin, self.other

    def holds(self, operands: Operands) -> bool:
        origin, other, answer = self
        first, second = operands[origin.index], operands[other.index]
        distance = second.offset + other.distance - first.offset - origin.distance
        if (
            -other.extent < distance < origin.extent
            and first.region.storage is second.region.storage
        ):
            return bool(distance == answer)
        return answer is None


class Plan(NamedTuple):
    """It is right wherever the registers hold what it `expects`, and its conditions hold."""

    steps: tuple[Work | Action, ...]
    expects: Registers
    # These take effect before the first step.
    sets: Registers
    conditions: tuple[Condition | Distance, ...]
    # False if the decoder has looked at an address or at data, so that it fits one call only.
    general: bool
    # False if a condition is about global memory, whose offsets are in no key.
    repeatable: bool
