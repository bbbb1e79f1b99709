"""Runs a launch from its first core to its observers' last word."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import partial

import numpy as np

from npucore.contract.frontend import spelled
from npucore.contract.hardware import CoreSlot
from npucore.contract.launch import LaunchView
from npucore.contract.observer import Observer
from npucore.diagnostics.reporter import Aborted
from npucore.machine.core import RUNNING_CORE, Core
from npucore.machine.launch import Launch
from npucore.machine.polls import Polls
from npucore.machine.scheduler import KernelReturn, Task
from npucore.support.errors import NpuError

Body = Callable[[Core], None]
# Makes the observers that a front end adds to those of the plugins.
Observe = Callable[[LaunchView], Iterable[Observer]]


def run_launch(launch: Launch, body: Body, observe: Observe | None) -> None:
    """Run `body` on every core, to the end or to a fatal finding. Its exceptions pass through."""
    spec, reporter = launch.spec, launch.reporter
    error: BaseException | None = None
    try:
        launch.observers += launch.hooks.npucore_observer(launch=launch)
        launch.observers += observe(launch) if observe else ()
        if spec.polls or spec.counts_in_memory:
            # First in line, since it may let other cores run before an instruction begins.
            launch.observers.insert(0, launch.state(Polls))
        launch.scheduler.run(partial(_start_core, launch, body))
        launch.skips.judge()
    except Aborted as abort:
        error = abort
        reporter.settle_all()
    except BaseException as raised:
        error = raised
        if reporter.settle_all() and isinstance(raised, Exception):
            error = Aborted()
            return
        if isinstance(raised, NpuError | TypeError) and "[[" in str(raised):
            raised.args = (spelled(str(raised), spec.frontend),)
        if core := launch.running:
            raised.add_note(f"in kernel {spec.kernel}, on core {core.name}")
        raise
    finally:
        # An interrupt or a fault in one observer must not cost what the others have seen.
        with ExitStack() as ending:
            for observer in reversed(launch.observers):
                ending.callback(_finish, observer, error)
            del error  # its traceback leads here, and on to the caller's arrays


def _start_core(launch: Launch, body: Body, block: int, slot: CoreSlot) -> Task:
    core = Core(launch, block, slot)

    def run() -> None:
        RUNNING_CORE.set(core)
        with np.errstate(all="ignore"):
            with suppress(KernelReturn):
                body(core)
            core.finish()

    def fail_if_stalled() -> None:
        if core.stalls.held:
            core.stalls.deadlock()

    return Task(core, run, fail_if_stalled)


def _finish(observer: Observer, error: BaseException | None) -> None:
    try:
        observer.finish(error)
    except Exception as failure:
        # An interrupt can land in the middle of an observer's own bookkeeping.
        if not isinstance(error, KeyboardInterrupt):
            raise
        error.add_note(f"what {type(observer).__name__} saw of this launch is lost: {failure!r}")
