"""Turns a call into its plan.

An instruction's function takes a `Decoder` and the operands. It checks its rules, reads and writes
registers, and issues its work. None of that happens yet: the decoder only notes it. The function
must depend on nothing else, and change nothing else.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np

from npucore.contract.hardware import Pipe, Space
from npucore.contract.instructions import Atomic, Effect, Flow
from npucore.contract.operands import Access, Immediate, Operand, Pointer, Span
from npucore.contract.products import Product
from npucore.machine.context import Context, RegisterValue, Value, record
from npucore.machine.plans import (
    Condition,
    Distance,
    Operands,
    Plan,
    ScalarSlot,
    Slot,
    SpanSlot,
    Step,
    TensorSlot,
    Work,
)
from npucore.machine.registers import interned
from npucore.support.errors import NotModelledError

Answer = TypeVar("Answer", bound=Hashable)
# An operand of these types is data, which a plan takes anew at each run.
DATA = (np.generic, np.ndarray)


class Decoder(Context):
    """Notes what one call does."""

    def __init__(self, core: Context, operands: Operands) -> None:
        super().__init__(core._launch, core.kind, core.name, core.site)
        self._core = core
        self._operands = operands
        self._steps: list[Step] = []
        self._expects: dict[type[RegisterValue], RegisterValue] = {}
        self._sets: dict[type[RegisterValue], RegisterValue] = {}
        self._conditions: list[Condition | Distance] = []
        self._general = True

    def decode(self, function: Callable[..., None]) -> Plan:
        """Call an instruction's function, with stand-ins for its tensors and scalars."""
        try:
            function(self, *[_stand_in(index, each) for index, each in enumerate(self._operands)])
        except NotModelledError:
            self._record_pending()
            raise
        changed = [item for item in self._sets.items() if item not in self._expects.items()]
        asked = [tensor.space for condition in self._conditions for tensor in condition.tensors]
        return Plan(
            tuple(self._steps),
            tuple(self._expects.items()),
            tuple(changed),
            tuple(self._conditions),
            self._general,
            self._general and Space.GM not in asked,
        )

    def issue(
        self,
        name: str,
        pipe: Pipe,
        flow: Flow,
        effect: Effect,
        reads: Sequence[Span],
        writes: Sequence[Span],
        *,
        scalars: Sequence[Immediate | Operand | Span] | None = None,
        atomic: Atomic | None = None,
        chained: bool = False,
        product: Product | None = None,
    ) -> None:
        """Add an instruction. `effect` takes an array for each read and then each write.

        With `scalars`, even none, `effect(core, *scalars)` is called at each run and gives the
        real effect; they arrive as for `then`. `atomic` only informs the observers: to combine
        values is the effect's job.
        """
        spans = (*reads, *writes)
        self._general &= all(type(span) is SpanSlot for span in spans)
        rest = None if scalars is None else slice(len(spans), None)
        groups = slice(len(reads)), slice(len(reads), len(spans)), rest
        work = Work(name, pipe, flow, effect, *groups, atomic, chained, product)
        self._steps.append(Step.of(work, *spans, *scalars or ()))

    def then(self, action: Callable[..., object], *arguments: object) -> None:
        """Call `action(core, *arguments)` at this point of each run. The last one gives the result.

        It gets a `Pointer` for an operand, an `Access` for a span and the value of an immediate.
        """
        self._general &= not any(isinstance(each, Pointer | Access) for each in arguments)
        self._steps.append(Step.of(action, *arguments))

    def ask(self, question: Callable[..., Answer], *operands: Operand) -> Answer:
        """`question(*pointers)`, such as whether an address is aligned. Keep the answers few."""
        answer = question(*map(self._placed, operands))
        if all(type(operand) is TensorSlot for operand in operands):
            tensors = cast("tuple[TensorSlot, ...]", operands)
            self._conditions.append(Condition(question, tensors, answer))
        else:
            self._general = False
        return answer

    def distance(self, origin: Span, other: Span) -> int | None:
        answer = self._core.distance(self._placed(origin), self._placed(other))
        if type(origin) is SpanSlot and type(other) is SpanSlot:
            self._conditions.append(Distance((origin, other), answer))
        else:
            self._general = False
        return answer

    def pointer(self, operand: Operand) -> Pointer:
        """An operand with its address. The plan then serves this call alone, which is slow."""
        self._general = False
        return cast("Pointer", self._placed(operand))

    def access(self, span: Span) -> Access:
        """A span with its address and data. The plan then serves this call alone."""
        self._general = False
        return cast("Access", self._placed(span))

    def read(self, register: type[Value]) -> Value:
        if register in self._sets:
            return cast("Value", self._sets[register])
        value = self._expects[register] = self._core.read(register)
        return value

    def write(self, value: RegisterValue) -> None:
        self._sets[type(value)] = interned(value)

    def barrier(self, pipe: Pipe | None = None) -> None:
        self.then(type(self._core).barrier, pipe)

    def skip(self, what: str, *, harmless: bool = False) -> None:
        self.then(partial(type(self._core).skip, harmless=harmless), what)

    def _placed(self, value: object) -> Any:
        return value.place(self._operands) if isinstance(value, Slot) else value

    def _record_pending(self) -> None:
        """The plan will never run, but what it has found so far still counts."""
        for step in self._steps:
            if step.does is record:
                record(self._core, *step.arguments)


def _stand_in(index: int, value: object) -> object:
    if isinstance(value, Pointer):
        return TensorSlot(index, value.element, value.space)
    return ScalarSlot(index, value.dtype) if isinstance(value, DATA) else value
