"""Runs a launch's cores in a fixed order, each until it blocks."""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from traceback import walk_stack, walk_tb
from typing import TYPE_CHECKING, NoReturn

import numpy as np
from greenlet import getcurrent, greenlet

from npucore.contract.findings import INTERRUPTED, Kind, Location, Severity
from npucore.contract.hardware import core_name
from npucore.machine.core import RUNNING_CORE, Core
from npucore.machine.order import Order

if TYPE_CHECKING:
    from npucore.machine.launch import Launch

# So often may the core that gave way first be passed over for one that has news.
_PATIENCE = 1024


@dataclass(frozen=True)
class Wait:
    """Why a core cannot go on. `explain` gives the cause and a hint, should it never end."""

    what: str
    over: Callable[[], bool]
    explain: Callable[[], tuple[str, str]]


def some_of(names: Sequence[str], shown: int = 4) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more


class Scheduler:
    """Cores are greenlets on the caller's thread, so Ctrl-C and debuggers work as usual."""

    def __init__(self, launch: "Launch", body: Callable[[Core], None]) -> None:
        self._launch = launch
        self._body = body
        self._order = Order()
        self._turns: deque[Core] = deque()
        # The cores that run only when no other can, each with a test of whether that is of use.
        self._giving_way: dict[Core, Callable[[], bool] | None] = {}
        self._overtaken = 0
        self._greenlets: dict[Core, greenlet] = {}
        self._unfinished: Counter[int] = Counter()
        # What each blocked core waits for.
        self.waits: dict[Core, Wait] = {}
        self.started_blocks = 0
        # How many turns the cores have had, and those that should not give way in theirs.
        self.turns_taken = 0
        self.undisturbed: set[Core] = set()
        self.running: Core | None = None
        # Run once every core has finished.
        self.at_end: list[Callable[[], None]] = []

    @property
    def cores(self) -> list[Core]:
        """The cores that are on the chip and have not finished."""
        return list(self._greenlets)

    def run(self) -> None:
        self._home = getcurrent()
        try:
            self._admit()
            passed_over = 0
            while self._greenlets:
                if passed_over < len(self._turns):
                    core = self._turns.popleft()
                    if core in self.waits and not self.waits[core].over():
                        self._turns.append(core)
                        passed_over += 1
                        continue
                elif self._giving_way:
                    core = self._next_that_gave_way()
                else:
                    self._deadlock()
                passed_over = 0
                self._resume(core)
            for action in self.at_end:
                action()
        except KeyboardInterrupt as interrupt:
            self._report_interrupt(interrupt)
            raise
        finally:
            for abandoned in self._greenlets.values():
                abandoned.throw()

    def block(self, core: Core, wait: Wait) -> None:
        """Called by the running core: let the others run until the wait is over."""
        if not wait.over():
            self.waits[core] = wait
            self._home.switch()

    def give_way(self, core: Core, has_news: Callable[[], bool] | None = None) -> None:
        """Called by the running core: let the others run as far as they can.

        Of the cores that gave way, those that are without news go on last.
        """
        if len(self._greenlets) > 1:
            self._giving_way[core] = has_news
            self._home.switch()

    def whereabouts(self, names: Sequence[str]) -> str:
        """What has become of these cores, for the account of a deadlock."""
        launch = self._launch
        states = {
            core_name(slot, block): (
                "already finished" if block < self.started_blocks else "not started"
            )
            for block in range(launch.spec.blocks)
            for slot in launch.plan.slots
        }
        for core, wait in self.waits.items():
            states[core.name] = f"waiting at line {core.site[1]} for {wait.what}"
        groups: dict[str, list[str]] = {}
        for name in names:
            groups.setdefault(states.get(name, "not in this launch"), []).append(name)
        return "; ".join(f"{some_of(group)}: {state}" for state, group in groups.items())

    def _next_that_gave_way(self) -> Core:
        first = core = next(iter(self._giving_way))
        if self._overtaken < _PATIENCE:
            ready = (each for each, news in self._giving_way.items() if news is None or news())
            core = next(ready, first)
        self._overtaken = 0 if core is first else self._overtaken + 1
        del self._giving_way[core]
        return core

    def _resume(self, core: Core) -> None:
        self.waits.pop(core, None)
        self.running = core
        self.turns_taken += 1
        self._greenlets[core].switch(core)
        self.running = None
        if not self._greenlets[core].dead:
            if core not in self._giving_way:
                self._order.rejoin(self._turns, core)
            return
        del self._greenlets[core]
        self._unfinished[core.block] -= 1
        if not self._unfinished[core.block]:
            del self._unfinished[core.block]
            self._admit()

    def _admit(self) -> None:
        """Start surplus blocks as earlier ones leave the chip."""
        launch = self._launch
        while (
            self.started_blocks < launch.spec.blocks
            and len(self._unfinished) < launch.plan.resident_blocks
        ):
            for slot in launch.plan.slots:
                core = Core(launch, self.started_blocks, slot)
                self._greenlets[core] = runner = greenlet(self._run_core)
                runner.gr_context = copy_context()
                self._order.join(self._turns, core)
                self._unfinished[core.block] += 1
            self.started_blocks += 1

    def _run_core(self, core: Core) -> None:
        RUNNING_CORE.set(core)
        with np.errstate(all="ignore"):
            self._body(core)
            core.finish()

    def _report_interrupt(self, interrupt: KeyboardInterrupt) -> None:
        launch = self._launch
        message = "the launch was stopped before its end"
        if waiting := launch.spec.blocks - self.started_blocks:
            message += f"; {waiting} of its {launch.spec.blocks} blocks had not started"
        places = [self._place_of(core, interrupt) for core in self._greenlets]
        launch.aborted = True
        launch.report(
            INTERRUPTED,
            message,
            locations=places or [Location(*launch.spec.site)],
            severity=Severity.WARNING,
        )

    def _place_of(self, core: Core, interrupt: KeyboardInterrupt) -> Location:
        runner = self._greenlets[core]
        if runner.gr_frame is not None:
            frames = list(walk_stack(runner.gr_frame))
            wait = self.waits.get(core)
            note = f"waits for {wait.what}" if wait else "running"
        elif runner.dead:
            frames, note = list(walk_tb(interrupt.__traceback__))[::-1], "running"
        else:
            frames, note = [], "not started"
        # The core's own site follows only the statements that can reach the machine.
        file, line = core.site
        lines = (number for frame, number in frames if frame.f_code.co_filename == file)
        return core.locate((file, next(filter(None, lines), line)), note=note)

    def _deadlock(self) -> NoReturn:
        launch = self._launch
        # A pipe stuck on its own core is the root cause: what it would have sent never left.
        for core in self.cores:
            if core.stalls.held:
                core.stalls.deadlock()
        stuck = [(core, self.waits[core]) for core in self.cores]
        first, wait = stuck[0]
        cause, hint = wait.explain()
        if self.started_blocks < launch.spec.blocks:
            limit = launch.plan.resident_blocks
            cause += (
                f"; {launch.soc.name} runs at most {limit} blocks of a {launch.spec.mode} kernel "
                f"at once, so {launch.spec.blocks - self.started_blocks} have not started"
            )
            hint = f"launch at most {limit} blocks when cores wait for one another"
        launch.fail(
            Kind.DEADLOCK,
            f"{first.name} waits for {wait.what} for ever: {cause}",
            hint,
            locations=[core.locate(note=f"waits for {wait.what}") for core, wait in stuck],
        )
