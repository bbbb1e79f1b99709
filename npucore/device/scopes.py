"""Which SoC, device id and options are in force: for the process, a run, or a `with` block."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from npucore.contract.hardware import Soc
from npucore.contract.options import Options
from npucore.diagnostics.journal import Journal
from npucore.memory.allocation import whole_number
from npucore.platform.catalog import default_soc, find_soc
from npucore.runs import RUN_VARIABLE
from npucore.support.errors import Status, UsageError

SOC_VARIABLE = "NPUCORE_SOC"
DEVICE_COUNT = 8


class Scope:
    """The options of a run or a `with Device` block, and its selected SoC and device id.

    `pinned_by` names what fixed the SoC, if a script may not switch it. `run_journal` is set
    while something else shows the findings. `is_block` tells a block from a whole process or run.

    A thread's selection is its own. One that has made none follows the thread that entered the
    block, or else the main one.
    """

    def __init__(
        self,
        soc: Soc | None,
        pinned_by: str | None,
        options: Options,
        run_journal: Journal | None,
        *,
        is_block: bool = False,
    ) -> None:
        self.options = options
        self.run_journal = run_journal
        self.is_block = is_block
        self._leader = threading.current_thread() if is_block else None
        self._selected = threading.local()
        self._device_id = 0
        self._soc = soc
        # As `pinned_by`, but without the environment variable.
        self.soc_given_by = pinned_by
        self._said: set[str] = set()

    @property
    def pinned_by(self) -> str | None:
        return self.soc_given_by or (SOC_VARIABLE if _soc_from_environment() else None)

    @property
    def device_id(self) -> int:
        return getattr(self._selected, "device_id", self._device_id)

    @property
    def soc(self) -> Soc:
        own: Soc | None = getattr(self._selected, "soc", None)
        if own is not None:
            return own
        if self._soc is None:
            self._soc = find_soc(_soc_from_environment() or default_soc())
        return self._soc

    def select_device(self, device_id: int) -> None:
        self._selected.device_id = device_id = checked_device_id(device_id)
        if self._leads():
            self._device_id = device_id

    def select_soc(self, name: str | None) -> None:
        """Switch to a SoC, or to the default one, unless the SoC is pinned."""
        if self.pinned_by is None:
            self.restore_soc(find_soc(default_soc() if name is None else name))
        elif name is not None and name.casefold() != self.soc.name.casefold():
            self.say_once(f"running on {self.soc.name}, as {self.pinned_by} asks, not on {name}")

    def restore_soc(self, soc: Soc) -> None:
        """Go back to what `soc` was before a `select_soc`."""
        self._selected.soc = soc
        if self._leads():
            self._soc = soc

    def _leads(self) -> bool:
        return threading.current_thread() is (self._leader or threading.main_thread())

    def say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            print(f"npucore: {message}", file=sys.stderr)


def _soc_from_environment() -> str:
    return os.environ.get(SOC_VARIABLE, "").strip()


def checked_device_id(device_id: int) -> int:
    device_id = whole_number(device_id, "a device id")
    if not 0 <= device_id < DEVICE_COUNT:
        message = f"a device id must be from 0 to {DEVICE_COUNT - 1}, not {device_id}"
        raise UsageError(message, Status.BAD_DEVICE)
    return device_id


# The last is what a thread sees outside any `with Device` block.
_process_scopes: list[Scope] = []
_first_scope: list[Scope] = []
_starting = threading.Lock()
_entered: ContextVar[tuple[Scope, ...]] = ContextVar("npucore_scopes", default=())


def current_scope() -> Scope:
    return (_entered.get() or _process_scopes or _first_scope or _start())[-1]


def _start() -> list[Scope]:
    """A program that a run has started becomes part of that run once it uses a device."""
    with _starting:
        if not _first_scope:
            scope = Scope(None, None, Options(), None)
            if invitation := os.environ.get(RUN_VARIABLE):
                from npucore.runs.run import Run

                if run := Run.join(invitation):
                    scope.options, scope.run_journal = run.options, run.journal
            _first_scope.append(scope)
    return _first_scope


def enter_block(scope: Scope) -> None:
    """Make `scope` current in this thread or task, until `leave_block`."""
    _entered.set((*_entered.get(), scope))


def leave_block() -> None:
    _entered.set(_entered.get()[:-1])


@contextmanager
def in_every_thread(scope: Scope) -> Iterator[None]:
    """Make `scope` current wherever no `with Device` block says otherwise."""
    _process_scopes.append(scope)
    try:
        yield
    finally:
        _process_scopes.remove(scope)


@contextmanager
def configure(soc: Soc | None, options: Options, journal: Journal) -> Iterator[None]:
    """Set up the whole process, its threads included, for one run that reports to `journal`."""
    with in_every_thread(Scope(soc, None if soc is None else "the command line", options, journal)):
        token = _entered.set(())
        try:
            yield
        finally:
            _entered.reset(token)
