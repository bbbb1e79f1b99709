"""One core running one block."""

from collections.abc import Callable, Hashable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, TypeVar, cast

import numpy as np

from npucore.contract.hardware import CoreSlot, Pipe, Space, core_name
from npucore.contract.instructions import Atomic, Effect, Flow, Instruction
from npucore.contract.operands import POISON, Access, Operand, Pointer, Span, Storage
from npucore.contract.products import Product
from npucore.machine.context import Context, RegisterValue, Value
from npucore.machine.decoder import DATA, Decoder
from npucore.machine.events import Events
from npucore.machine.faults import apply_carefully, refuse_wild_addresses, report_faults
from npucore.machine.launch import Launch
from npucore.machine.plan_cache import MOST_ENTRIES, PlanCache
from npucore.machine.plans import Operands, Plan, Step, Work
from npucore.machine.registers import RegisterFile, interned
from npucore.machine.stalls import Stalls
from npucore.machine.watchers import Watchers
from npucore.support.errors import UsageError

State = TypeVar("State")
_Look = Callable[[Instruction], None]
# A plan, and its steps with the addresses of one call.
_Placed = tuple[Plan, list[Step | Instruction]]


@dataclass(frozen=True, eq=False, slots=True)
class Definition:
    """A call that a kernel can make. `machine.ops` makes these."""

    name: str | None
    pipe: Pipe | None
    # If it `decodes`, this takes a `Decoder`. Otherwise it takes the core, and runs at each call.
    function: Callable[..., Any]
    decodes: bool


class Core(Context):
    """Its memories, registers and flags, and the one door through which calls reach them."""

    def __init__(self, launch: Launch, block: int, slot: CoreSlot) -> None:
        super().__init__(launch, slot.kind, core_name(slot, block), launch.spec.site)
        self.launch = launch
        self.block = block
        self.sub_block = slot.sub_block
        self.task_ratio = slot.task_ratio
        self.block_index = block * slot.task_ratio + slot.sub_block
        self.stalls = Stalls(self)
        # Run when the kernel returns, latest first.
        self.at_exit: list[Callable[[], None]] = []
        self._held = self.stalls.held
        self._registers = RegisterFile()
        self._plans = launch.state(PlanCache)
        self._placed: dict[Hashable, _Placed] = {}
        self._seen: set[int] = set()
        self._storages: dict[Space, Storage] = {}
        self._states: dict[Any, Any] = {}
        self.watchers = Watchers([observer.watch(self) for observer in launch.observers])
        self.events = Events(self, self.stalls, self.watchers)
        self._watchpoints: tuple[_Look, ...] = ()
        self._before, self._after = self.watchers.before, self.watchers.after

    def execute(
        self, call: Definition, operands: Operands, named: Mapping[str, Any] | None = None
    ) -> Any:
        """Make a call: find its plan, set its registers and take its steps.

        Only a backend's own op has `named` operands.
        """
        if not call.decodes:
            run = self._admit(call)
            return run(self, *operands, **named) if named else run(self, *operands)
        # All that the plan depends on, but for registers and conditions; and where its tensors lie.
        form: list[Hashable] = [call, self.site, self.kind]
        places: list[Hashable] = []
        for value in operands:
            if isinstance(value, Pointer):
                region, generation = value.region, value.generation
                form += value.element, region.storage.space
                places += region, region.on_chip and value.offset, generation.usable or generation
            else:
                form.append(value.dtype if isinstance(value, DATA) else value)
        key, registers = (tuple(form), *places), self._registers
        plan, steps = self._placed.get(key) or self._place(key, call, operands)
        for register, expected in plan.expects:
            if registers[register] is not expected:
                plan, steps = self._place(key, call, operands)
                break
        if plan.sets:
            registers.update(plan.sets)
        result = None
        for step in steps:
            if type(step) is not Step:
                self._issue(step)
                continue
            does, values = step.does, step.arguments.copy()
            for index, slot in step.varying:
                values[index] = slot.place(operands)
            if type(does) is Work:
                self._issue(does.instruction(self, tuple(values)))
            else:
                result = does(self, *values)
        return result

    def issue(
        self,
        name: str,
        pipe: Pipe,
        flow: Flow,
        effect: Effect,
        reads: tuple[Any, ...],
        writes: tuple[Any, ...],
        atomic: Atomic | None = None,
        chained: bool = False,
        product: Product | None = None,
    ) -> None:
        """One instruction of the routine, or the backend's op, that `execute` is running.

        `atomic` only informs the observers: to combine old and new values is the effect's job.
        On a stalled pipe the effect runs later, so it must not read the core's registers.
        """
        self._issue(
            Instruction(
                name, self.site, pipe, flow, effect, reads, writes, atomic, chained, product
            )
        )

    def add_watchpoint(self, issued: _Look, done: _Look | None = None) -> None:
        """From now on, show each instruction as it is `issued`, and once the observers saw it."""
        self._watchpoints += (issued,)
        self._after += (done,) if done else ()

    def read(self, register: type[Value]) -> Value:
        return cast("Value", self._registers[register])

    def write(self, value: RegisterValue) -> None:
        self._registers[type(value)] = interned(value)

    def init_soc_state(self) -> None:
        """Give the registers that InitSocState covers on this core their defaults."""
        self._registers.initialize(self.kind.initialized)

    def then(self, action: Callable[..., object], *arguments: object) -> None:
        action(self, *arguments)

    def distance(self, origin: Span, other: Span) -> int | None:
        first, second = self.access(origin), self.access(other)
        return second.start - first.start if first.meets(second) else None

    def pointer(self, operand: Operand) -> Pointer:
        return cast("Pointer", operand)

    def access(self, span: Span) -> Access:
        return cast("Access", span)

    def barrier(self, pipe: Pipe | None = None) -> None:
        if pipe is not None and pipe not in self.kind.pipes:
            return
        if not self._held:
            self._drain(pipe)
        elif pipe is None:
            self.stalls.deadlock()
        else:
            self.when_reached(pipe, partial(self._drain, pipe))

    def when_reached(
        self, pipe: Pipe, action: Callable[[], object], instruction: Instruction | None = None
    ) -> None:
        """Do `action` once `pipe` gets there: now, unless the pipe is stalled."""
        if pipe in self._held:
            self.stalls.postpone(pipe, action, instruction)
        else:
            action()

    def finish(self) -> None:
        """The kernel has returned."""
        while self.at_exit:
            self.at_exit.pop()()
        for value in list(self._registers.values()):
            value.check_at_exit(self)
        self.launch.reporter.settle(self)
        self.barrier()
        for event in self.events.values():
            event.report_leftovers()
        for finish in self.watchers.finish:
            finish()
        # These refer back to the core. Left to the cycle collector, they slow down small blocks.
        for parts in (self._states, self._storages, self._placed, self.events):
            parts.clear()
        del self.watchers, self._watchpoints, self._before, self._after
        del self.events, self.stalls

    def state(self, factory: Callable[["Core"], State]) -> State:
        """This core's one object from `factory`, such as a set of registers."""
        try:
            state: State = self._states[factory]
        except KeyError:
            state = self._states[factory] = factory(self)
        return state

    def storage(self, space: Space) -> Storage:
        """One of this core's memories, full of poison at first."""
        if space not in self._storages:
            memory_map = self.launch.memory_map
            data = np.full(memory_map.sizes.get(space, 0), POISON, np.uint8)
            self._storages[space] = Storage(space, data, memory_map.alignment.get(space, 1))
        return self._storages[space]

    def skip(self, what: str, *, harmless: bool = False) -> None:
        self.launch.skips.skip(self, what, harmless=harmless)

    def _admit(self, call: Definition) -> Callable[..., Any]:
        """What does the call on this core: its own function, the backend's, or a skip."""
        name, run, pipe = call.name, call.function, call.pipe
        if name is None:
            return run
        if name not in self.chip.variants:
            self.unsupported(f"[[{name}]]", lambda other: other.has(name))
        self.launch.skips.note(self, name)
        if replacement := self.chip.ops.get(name):
            run, pipe = replacement.run, replacement.pipe
        return run if pipe is None or pipe in self.kind.pipes else partial(_skip, name)

    def _place(self, key: tuple[Hashable, ...], call: Definition, operands: Operands) -> _Placed:
        """Give the call's plan its addresses on chip. Keep that once a loop comes back to them."""
        plan = self._plans.find(key[0], self._registers, operands)
        plan = plan or self._plans.keep(key[0], self._decode(call, operands))
        placed = plan, [step.placed(self, operands) for step in plan.steps]
        if plan.repeatable:
            if len(self._seen) >= MOST_ENTRIES:
                self._seen.clear()
                self._placed.clear()
            if (mark := hash(key)) in self._seen:
                self._placed[key] = placed
            self._seen.add(mark)
        return placed

    def _decode(self, call: Definition, operands: Operands) -> Plan:
        function = self._admit(call)
        if function is not call.function:
            function = partial(_hand_over, function)
        return Decoder(self, operands).decode(function)

    def _issue(self, instruction: Instruction) -> None:
        """Check the accesses, and apply the instruction once its pipe gets to it."""
        if instruction.views is None:
            refuse_wild_addresses(self, instruction)
        for look in self._watchpoints:
            look(instruction)
        held = self._held
        if held and instruction.pipe is Pipe.S and self.stalls.blocks(instruction):
            self.stalls.deadlock()
        if instruction.views is None:
            self._report_faults(instruction)
        if held and instruction.pipe in held:
            self.when_reached(instruction.pipe, partial(self._apply, instruction), instruction)
        else:
            self._apply(instruction)

    def _report_faults(self, instruction: Instruction) -> None:
        accesses = instruction.reads + instruction.writes
        if self in self.launch.reporter.doomed and not all(access.in_bounds for access in accesses):
            # The buffer may be too large to have been given any memory.
            self.launch.reporter.settle(self)
        report_faults(self, instruction)

    def _apply(self, instruction: Instruction) -> None:
        instruction.overflowed = False
        for watch in self._before:
            watch(instruction)
        if instruction.views is None:
            apply_carefully(instruction)
        else:
            instruction.effect(*instruction.views)
        for watch in self._after:
            watch(instruction)

    def _drain(self, pipe: Pipe | None) -> None:
        for barrier in self.watchers.barrier:
            barrier(pipe)


def _hand_over(run: Callable[..., Any], core: Decoder, *operands: object) -> None:
    core.then(run, *operands)


def _skip(name: str, core: Core, *_: object, **__: object) -> None:
    # No instruction of this core reads the register that such a call would set.
    core.skip(f"[[{name}]]", harmless=name.startswith(("set_", "reset_")))


class OutsideKernelError(UsageError):
    """The host made a call that only a core can make."""


class _NoCore:
    def __getattr__(self, name: str) -> NoReturn:
        raise OutsideKernelError(
            "this call works only inside a running kernel; launch it as kernel[n](...)"
        )


RUNNING_CORE: ContextVar[Core] = ContextVar("core", default=cast("Core", _NoCore()))  # noqa: B039
current_core = RUNNING_CORE.get
