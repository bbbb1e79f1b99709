"""Runs a launch's cores in a fixed order, each until it blocks."""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

from greenlet import getcurrent, greenlet

from npucore.contract.findings import INTERRUPTED, Kind, Location, Severity
from npucore.contract.hardware import CoreSlot, core_name
from npucore.contract.launch import CoreView, LaunchView
from npucore.diagnostics.reporter import Aborted, Reporter
from npucore.machine.order import Order
from npucore.machine.stopping import StopFlag

# How often the core that gave way first may be passed over for one whose flag has changed.
_PATIENCE = 1024


class KernelReturn(BaseException):
    """Ends the kernel on the running core, as a `return` from its outermost function would."""


class Task(NamedTuple):
    """A core, and its whole run."""

    core: CoreView
    run: Callable[[], None]
    # Ends the launch if one of the core's pipes waits for a flag that the core has not set.
    fail_if_stalled: Callable[[], None]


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

    def __init__(self, launch: LaunchView, reporter: Reporter, stop: StopFlag) -> None:
        self._launch = launch
        self._reporter = reporter
        self._stop = stop
        self._order = Order()
        self._turns: deque[CoreView] = deque()
        # The cores that run only when no other can, each with a test of whether that is of use.
        self._giving_way: dict[CoreView, Callable[[], bool] | None] = {}
        self._overtaken = 0
        self._runners: dict[CoreView, greenlet] = {}
        self._tasks: dict[CoreView, Task] = {}
        self._unfinished: Counter[int] = Counter()
        # What each blocked core waits for.
        self.waits: dict[CoreView, Wait] = {}
        self.started_blocks = 0
        # How many turns the cores have had, and those that should not give way in theirs.
        self.turns_taken = 0
        self.undisturbed: set[CoreView] = set()
        self.running: CoreView | None = None
        # Run once every core has finished.
        self.at_end: list[Callable[[], None]] = []

    @property
    def cores(self) -> list[CoreView]:
        """The cores that are on the chip and have not finished."""
        return list(self._runners)

    def run(self, start: Callable[[int, CoreSlot], Task]) -> None:
        """Run every block. `start` makes the task of one slot of a block."""
        self._home, self._start = getcurrent(), start
        try:
            self._admit()
            passed_over = 0
            while self._runners:
                self._stop.test()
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
        except KeyboardInterrupt:
            self._stop.end_cores()
            self._report_interrupt()
            raise
        finally:
            self._stop.end_cores()
            del self._start
            # A greenlet is true from its start to its end. Each sees that the launch is over.
            for waiting in filter(None, self._runners.values()):
                with suppress(Aborted):
                    waiting.switch()

    def block(self, core: CoreView, wait: Wait) -> None:
        """Called by the running core: let the others run until the wait is over."""
        if not wait.over():
            self.waits[core] = wait
            self._pause()

    def give_way(self, core: CoreView, can_progress: Callable[[], bool] | None = None) -> None:
        """Called by the running core: let the others run as far as they can.

        Of the cores that gave way, those that cannot progress go on last.
        """
        self._stop.test()
        if len(self._runners) > 1:
            self._giving_way[core] = can_progress
            self._pause()

    def locate(self, core: CoreView, otherwise: str = "running") -> Location:
        """Where an unfinished core is. The note says what it waits for, or else `otherwise`."""
        if wait := self.waits.get(core):
            return core.locate(note=f"waits for {wait.what}")
        runner = self._runners[core]
        return core.locate(note=otherwise if runner or runner.dead else "not started")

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
            states[core.name] = f"waiting at line {core.site.line} for {wait.what}"
        groups: dict[str, list[str]] = {}
        for name in names:
            groups.setdefault(states.get(name, "not in this launch"), []).append(name)
        return "; ".join(f"{some_of(group)}: {state}" for state, group in groups.items())

    def _pause(self) -> None:
        self._home.switch()
        if self._stop.cores_ended:
            raise Aborted

    def _next_that_gave_way(self) -> CoreView:
        first = core = next(iter(self._giving_way))
        if self._overtaken < _PATIENCE:
            ready = (each for each, test in self._giving_way.items() if test is None or test())
            core = next(ready, first)
        self._overtaken = 0 if core is first else self._overtaken + 1
        del self._giving_way[core]
        return core

    def _resume(self, core: CoreView) -> None:
        self.waits.pop(core, None)
        self.running = core
        self.turns_taken += 1
        self._runners[core].switch()
        self.running = None
        if not self._runners[core].dead:
            if core not in self._giving_way:
                self._order.rejoin(self._turns, core)
            return
        del self._runners[core], self._tasks[core]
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
                task = self._start(self.started_blocks, slot)
                self._tasks[task.core] = task
                self._runners[task.core] = runner = greenlet(task.run)
                runner.gr_context = copy_context()
                self._order.join(self._turns, task.core)
                self._unfinished[self.started_blocks] += 1
            self.started_blocks += 1

    def _report_interrupt(self) -> None:
        spec = self._launch.spec
        message = "the launch was stopped before its end"
        if waiting := spec.blocks - self.started_blocks:
            message += f"; {waiting} of its {spec.blocks} blocks had not started"
        places = [self.locate(core) for core in self.cores] or [Location.at(spec.site)]
        self._reporter.aborted = True
        self._reporter.report(INTERRUPTED, message, locations=places, severity=Severity.WARNING)

    def _deadlock(self) -> NoReturn:
        launch = self._launch
        # A pipe stuck on its own core is the root cause: what it would have sent never left.
        for task in self._tasks.values():
            task.fail_if_stalled()
        first = self.cores[0]
        wait = self.waits[first]
        cause, hint = wait.explain()
        if self.started_blocks < launch.spec.blocks:
            limit = launch.plan.resident_blocks
            cause += (
                f"; {launch.soc.name} runs at most {limit} blocks of a {launch.spec.mode} kernel "
                f"at once, so {launch.spec.blocks - self.started_blocks} have not started"
            )
            hint = f"launch at most {limit} blocks when cores wait for one another"
        self._reporter.fail(
            Kind.DEADLOCK,
            f"{first.name} waits for {wait.what} forever: {cause}",
            hint,
            locations=[self.locate(core) for core in self.cores],
        )
