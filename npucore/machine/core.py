"""One core running one block."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, cast

import numpy as np

from npucore.contract.findings import Kind, Location, Site
from npucore.contract.hardware import CoreSlot, Pipe, Position, Space, core_name
from npucore.contract.instructions import Atomic, Effect, Flow, Instruction
from npucore.contract.operands import ADDRESS_LIMIT, POISON, Access, Region, Storage
from npucore.machine.chip import Chip
from npucore.machine.events import Events
from npucore.machine.faults import apply_carefully, report_faults
from npucore.machine.repeatable import Repeatable
from npucore.machine.skips import does_work
from npucore.machine.stalls import Stalls, Step
from npucore.machine.watchers import Watchers
from npucore.support.errors import UsageError, did_you_mean

if TYPE_CHECKING:
    from npucore.machine.launch import Launch

State = TypeVar("State")


class Core:
    """Its memories, its flags and the one door through which instructions reach memory."""

    def __init__(self, launch: "Launch", block: int, slot: CoreSlot) -> None:
        self.launch = launch
        self.kind = slot.kind
        self.block = block
        self.sub_block = slot.sub_block
        self.task_ratio = slot.task_ratio
        self.block_index = block * slot.task_ratio + slot.sub_block
        self.name = core_name(slot, block)
        self.site: Site = launch.spec.site
        self.variants = launch.chip.variants
        # Call an instruction as `core.ops[name](core, *operands)`.
        self.ops = _Ops(launch.chip, self)
        # The dtypes whose arithmetic clamps instead of overflowing.
        self.saturating = launch.saturating
        self.stalls = Stalls(self)
        self.events = Events(self)
        # Run when the kernel returns, latest first.
        self.at_exit: list[Callable[[], None]] = []
        self._held = self.stalls.held
        self._storages: dict[Space, Storage] = {}
        self._states: dict[Any, Any] = {}
        self._paths: dict[tuple[Space, Space], Pipe] = {}
        self.watchers = Watchers([observer.watch(self) for observer in launch.observers])
        self._screens: tuple[Callable[[Instruction], None], ...] = ()
        # The screens and then the observers, for an instruction that runs as soon as it is issued.
        self._before, self._after = self.watchers.before, self.watchers.after

    def issue(
        self,
        name: str,
        pipe: Pipe,
        flow: Flow,
        effect: Effect,
        reads: tuple[Access, ...],
        writes: tuple[Access, ...],
        atomic: Atomic | None = None,
        chained: bool = False,
    ) -> None:
        """Check the accesses, show the instruction to the observers and apply `effect`.

        `atomic` only informs the observers: combining old and new values is the effect's job.
        On a stalled pipe the effect runs later, so it must not read the core's registers.
        """
        instruction = Instruction()
        instruction.name = name
        instruction.site = self.site
        instruction.pipe = pipe
        instruction.flow = flow
        instruction.effect = effect
        instruction.reads = reads
        instruction.writes = writes
        instruction.atomic = atomic
        instruction.chained = chained
        instruction.overflowed = instruction.reused = False
        if self._held:
            self._issue_carefully(instruction)
            return
        # Most instructions have one read and one write, and are spared the loop below.
        if len(reads) == 1 and len(writes) == 1:
            (read,), (write,) = reads, writes
            source, destination = read.view, write.view
            if (
                source is not None
                and destination is not None
                and read.region.unrestricted
                and write.region.unrestricted
            ):
                for watch in self._before:
                    watch(instruction)
                effect(source, destination)
                for due, watch in self._after:
                    if due:
                        watch(instruction)
                return
        views = []
        for access in reads + writes:
            view = access.view
            if view is None or not access.region.unrestricted:
                self._issue_carefully(instruction)
                return
            views.append(view)
        for watch in self._before:
            watch(instruction)
        effect(*views)
        for due, watch in self._after:
            if due:
                watch(instruction)

    def repeat(self, work: Repeatable, effect: Effect) -> None:
        """As `issue`, for on-chip work that a loop is likely to do again."""
        instruction = work.instruction
        if instruction.site is not self.site:
            instruction = work.move_to(self.site)
        ready = work.sound and not self._held
        for region in work.regions:
            if not region.unrestricted:
                ready = False
        if not ready:
            name, pipe, flow = instruction.name, instruction.pipe, instruction.flow
            self.issue(name, pipe, flow, effect, instruction.reads, instruction.writes)
            return
        instruction.effect = effect
        instruction.overflowed = False
        for watch in self._before:
            watch(instruction)
        effect(*work.views)
        for due, watch in self._after:
            if due:
                watch(instruction)

    def screen(self, look: Callable[[Instruction], None]) -> None:
        """Show `look` every instruction from now on, as it is issued."""
        self._screens += (look,)
        self._before = self._screens + self.watchers.before

    def follow(self, look: Callable[[Instruction], None]) -> None:
        """Show `look` every instruction from now on, once the observers have seen it run."""
        self._after = [*self._after, (True, look)]

    def barrier(self, pipe: Pipe | None = None) -> None:
        """Drain one pipe, or all of them."""
        if pipe is None:
            if self._held:
                self.stalls.deadlock()
            self._drain(None)
        elif pipe in self.kind.pipes:
            self.when_reached(pipe, partial(self._drain, pipe))

    def pipe_barrier(self, pipe: Pipe | None) -> None:
        """A barrier that the kernel itself asks for, perhaps on a pipe that this core lacks."""
        if pipe is Pipe.S:
            self.report(
                Kind.BAD_PARAMETER,
                "pipe_barrier does not take PIPE_S",
                "drop the call: the scalar pipe always runs in order",
            )
        elif pipe is None or pipe in self.kind.pipes:
            self.barrier(pipe)
        elif pipe in self.kind.unguarded_barriers:
            # The library's own Fixpipe does this too, yet a card has been seen to hang on it.
            self.report_unguarded(Kind.NOT_PORTABLE, f"a barrier on PIPE_{pipe.name}")
        elif not any(pipe in kind.pipes for kind in self.launch.rules.kinds):
            self.unsupported(
                f"PIPE_{pipe.name}",
                lambda chip: any(pipe in kind.pipes for kind in chip.rules.kinds),
            )

    def report_unguarded(self, kind: Kind, what: str) -> None:
        self.report(
            kind,
            f"an {self.kind.name} core has no pipe for {what}, and Ascend C does not drop the "
            "call there, so it can hang the card",
            "remove it, or keep it from this kind of core with ascend_is_aic() or ascend_is_aiv()",
        )

    def when_reached(self, pipe: Pipe, action: Callable[[], object]) -> None:
        """Do `action` once `pipe` gets there: now, unless the pipe is stalled."""
        if pipe not in self._held:
            action()
            return

        def attempt() -> bool:
            action()
            return True

        self.stalls.submit(pipe, Step(self.site, attempt))

    def finish(self) -> None:
        """The kernel has returned."""
        while self.at_exit:
            self.at_exit.pop()()
        self.launch.settle(self)
        self.barrier()
        for event in self.events.values():
            event.report_leftovers()
        for finish in self.watchers.finish:
            finish()
        # These refer back to the core. Left to the cycle collector, they slow down small blocks.
        for parts in (self._states, self._storages, self.events):
            parts.clear()
        del self.watchers, self._screens, self._before, self._after
        del self.ops, self.events, self.stalls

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

    def local_space(self, position: Position) -> Space:
        """The on-chip memory behind a position."""

        def space_on(chip: Chip) -> Space:
            return chip.memory_map.positions.get(position, Space.GM)

        space = space_on(self.launch.chip)
        if space is Space.GM:
            self.unsupported(
                f"on-chip memory at position {position}",
                lambda chip: space_on(chip) is not Space.GM,
            )
        return space

    def path(self, name: str, source: Space, destination: Space) -> Pipe | None:
        """The pipe on which `name` moves data this way, or None if this core skips the move."""
        ends = (source, destination)
        pipe = self._paths.get(ends)
        if pipe is not None:
            return pipe
        pipe = self.launch.memory_map.paths.get(ends)
        if pipe is None:
            self.unsupported(
                f"a data path from {source} to {destination} ({name})",
                lambda chip: ends in chip.memory_map.paths,
            )
        spaces = set(ends) - {Space.GM}
        if pipe in self.kind.pipes and spaces <= self.kind.spaces:
            self._paths[ends] = pipe
            return pipe
        self.skip(f"{name} from {source} to {destination}")
        return None

    def skip(self, what: str, *, harmless: bool = False) -> None:
        """This core ignores `what`. That is a fault unless another kind of core does the work.

        It is `harmless` if no result would have changed.
        """
        self.launch.skips.skip(self, what, harmless=harmless)

    def require(self, name: str, variant: str) -> None:
        """End the launch with an `unsupported` finding unless the SoC has this variant."""
        offered = self.variants.get(name, frozenset())
        if variant not in offered:
            near = sorted(offered, key=lambda other: (-_shared_words(variant, other), other))[:8]
            self.unsupported(
                f"{name} for {variant}",
                lambda chip: chip.has(name, variant),
                f"here {name} takes {', '.join(near)}{', ...' * (len(offered) > len(near))}"
                if offered
                else "",
            )

    def unsupported(self, what: str, available: Callable[[Chip], bool], hint: str = "") -> NoReturn:
        """End the launch, naming the SoCs on which `available` holds."""
        self.launch.unsupported(what, available, hint, locations=[self.locate()])

    def report(
        self,
        kind: str,
        message: str,
        hint: str = "",
        *,
        locations: Sequence[Location] = (),
        vendor_code: str | None = None,
    ) -> None:
        """Record a finding, by default at the current line, and go on."""
        places = locations or [self.locate()]
        self.launch.report(kind, message, hint, locations=places, vendor_code=vendor_code)

    def fail(
        self,
        kind: str,
        message: str,
        hint: str = "",
        *,
        locations: Sequence[Location] = (),
        vendor_code: str | None = None,
    ) -> NoReturn:
        """Record a fault with no sensible continuation, and end the launch."""
        places = locations or [self.locate()]
        self.launch.fail(kind, message, hint, locations=places, vendor_code=vendor_code)

    def locate(
        self, site: Site | None = None, pipe: Pipe | None = None, note: str = ""
    ) -> Location:
        """A location on this core, by default the current line."""
        file, line = site or self.site
        return Location(file, line, self.name, None if pipe is None else pipe.name, note)

    def beyond_addresses(self, name: str, region: Region, offset: int) -> NoReturn:
        """End the launch over an access too far from its region to be followed."""
        self.fail(
            Kind.OUT_OF_BOUNDS,
            f"{name} reaches {region.describe(offset)}, which is beyond every address",
            "check the offset: an unsigned number that went below 0 looks like this",
        )

    def _issue_carefully(self, instruction: Instruction) -> None:
        for access in instruction.reads + instruction.writes:
            if abs(access.start) >= ADDRESS_LIMIT or abs(access.stop) >= ADDRESS_LIMIT:
                farthest = max(access.start, access.stop, key=abs)
                self.beyond_addresses(instruction.name, access.region, farthest)
        for look in self._screens:
            look(instruction)
        if instruction.pipe is Pipe.S and self.stalls.blocks(instruction):
            self.stalls.deadlock()
        report_faults(self, instruction)
        execute = partial(self._execute_carefully, instruction)
        if instruction.pipe in self._held:
            self.stalls.submit(instruction.pipe, Step(self.site, execute, instruction=instruction))
        else:
            execute()

    def _execute_carefully(self, instruction: Instruction) -> bool:
        for watch in self.watchers.before:
            watch(instruction)
        apply_carefully(instruction)
        for due, watch in self._after:
            if due:
                watch(instruction)
        return True

    def _drain(self, pipe: Pipe | None) -> None:
        for barrier in self.watchers.barrier:
            barrier(pipe)


class _Ops(dict[str, Callable[..., Any]]):
    """The instructions as one core runs them, looked up on first use."""

    def __init__(self, chip: Chip, core: Core) -> None:
        self._chip = chip
        self._core = core

    def __missing__(self, name: str) -> Callable[..., Any]:
        op = self._chip.ops.get(name)
        if op is None:
            # A name that another SoC has is no typo, and its neighbour here does something else.
            spelt_right = self._chip.socs_where(lambda chip: chip.has(name))
            hint = "" if spelt_right else did_you_mean(name, self._chip.ops).removeprefix("; ")
            self._core.unsupported(name, lambda chip: chip.has(name), hint)
        kind, skips = self._core.kind, self._core.launch.skips
        skips.busy |= does_work(name)
        if op.pipe is not None and op.pipe not in kind.pipes:
            self[name] = partial(_skip, name)
        else:
            self[name] = skips.noting(kind, op.run) if skips.mixed else op.run
        return self[name]


def _skip(name: str, core: Core, *_: object, **__: object) -> None:
    # No instruction of this core reads the register that such a call would set.
    core.skip(name, harmless=name.startswith(("set_", "reset_")))


def _shared_words(first: str, second: str) -> int:
    """How many leading parts two variants, such as `float32>int8:rint`, have in common."""
    parts = (variant.replace(":", ">").split(">") for variant in (first, second))
    return sum(a == b for a, b in zip(*parts, strict=False))


class OutsideKernelError(UsageError):
    """The host made a call that only a core can make."""


class _NoCore:
    def __getattr__(self, name: str) -> NoReturn:
        raise OutsideKernelError(
            "this call works only inside a running kernel; launch it as kernel[n](...)"
        )


RUNNING_CORE: ContextVar[Core] = ContextVar("core", default=cast("Core", _NoCore()))  # noqa: B039
current_core = RUNNING_CORE.get
