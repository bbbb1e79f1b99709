"""Pipes that wait for a flag which is not set yet, and the work held up behind them."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NoReturn

from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Instruction, conflict
from npucore.machine.context import Context


@dataclass(frozen=True)
class Pending:
    """Work issued to a pipe. `attempt` does it, or returns False if it must go on waiting."""

    site: Site
    attempt: Callable[[], bool]
    waits_for: str | None = None
    sets: str | None = None
    instruction: Instruction | None = None
    # For a wait: finds a similar flag that is up, and where that was set.
    near_miss: Callable[[], tuple[str, Site] | None] | None = None


class Stalls:
    """A wait blocks only its own pipe, so the kernel issues on, and may yet set the flag."""

    def __init__(self, core: Context) -> None:
        self._core = core
        # Oldest stall first. Empty nearly always, so a correct call only tests that.
        self.held: dict[Pipe, deque[Pending]] = {}

    def submit(self, pipe: Pipe, step: Pending) -> None:
        """Do `step` when its pipe gets to it, and all that this sets free."""
        self.held.setdefault(pipe, deque()).append(step)
        issued_at = self._core.site
        while any(self._advance(waiting) for waiting in list(self.held)):
            pass
        self._core.site = issued_at
        if Pipe.S in self.held:
            self.deadlock()

    def postpone(
        self, pipe: Pipe, action: Callable[[], object], instruction: Instruction | None = None
    ) -> None:
        """As `submit`, for work that never waits."""

        def attempt() -> bool:
            action()
            return True

        self.submit(pipe, Pending(self._core.site, attempt, instruction=instruction))

    def blocks(self, scalar_access: Instruction) -> bool:
        """Whether the compiler would make this scalar access wait for a stalled pipe."""
        covered = self._core.kind.auto_synced if self._core.spec.auto_sync else ()
        return any(
            step.instruction is not None and conflict(step.instruction, scalar_access)
            for pipe, step in self._steps()
            if (pipe, Pipe.S) in covered
        )

    def deadlock(self) -> NoReturn:
        """Nothing more can be issued, so the oldest wait will never end."""
        core = self._core
        pipe, steps = next(iter(self.held.items()))
        wait = steps[0]
        places = [core.locate(wait.site, pipe, f"waits for {wait.waits_for}")]
        setter = next(((p, s) for p, s in self._steps() if s.sets == wait.waits_for), None)
        if setter is None:
            cause = "nothing sets it"
            hint = "each [[wait_flag]] needs a [[set_flag]] of the same event and id"
            if similar := wait.near_miss and wait.near_miss():
                cause += f", though line {similar[1][1]} has set {similar[0]}"
                places.append(core.locate(similar[1], note=f"sets {similar[0]}"))
        else:
            cause = f"the [[set_flag]] of line {setter[1].site[1]} is itself blocked by a wait"
            hint = "set the flag once before the first wait, or move the set above the wait"
            places.append(core.locate(setter[1].site, setter[0], "would set it"))
        core.fail(
            Kind.DEADLOCK,
            f"pipe {pipe.name} of {places[0].core} waits forever for {wait.waits_for}: {cause}",
            hint,
            locations=places,
            vendor_code="ErrorSync3",
        )

    def _advance(self, pipe: Pipe) -> bool:
        steps = self.held[pipe]
        before = len(steps)
        while steps:
            self._core.site = steps[0].site
            if not steps[0].attempt():
                return len(steps) < before
            steps.popleft()
        del self.held[pipe]
        return True

    def _steps(self) -> Iterator[tuple[Pipe, Pending]]:
        return ((pipe, step) for pipe, steps in self.held.items() for step in steps)
