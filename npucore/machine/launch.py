"""One kernel running on one chip, and its findings."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from threading import get_ident
from typing import Any, NoReturn, TypeVar, cast

from npucore.contract.findings import KERNEL_WARNINGS, Finding, Kind, Location, Severity
from npucore.contract.frontend import spelled
from npucore.contract.hardware import CorePlan, SaturationMode, Space
from npucore.contract.launch import LaunchSpec
from npucore.contract.observer import Claim, Observer
from npucore.contract.options import CheckMode, Options, kind_names
from npucore.contract.products import Product
from npucore.diagnostics.silencing import near_miss, silences
from npucore.machine.chip import Chip
from npucore.machine.core import Core
from npucore.machine.interrupts import TRAFFIC
from npucore.machine.polls import Polls
from npucore.machine.scheduler import Scheduler
from npucore.machine.skips import Skips
from npucore.memory.global_memory import GlobalMemory
from npucore.numerics.dtypes import DTYPES
from npucore.support.errors import NpuError

State = TypeVar("State")


class Aborted(BaseException):
    """Unwinds the cores after a fatal finding. No `except Exception` in a kernel can stop it."""


def _finish(observer: Observer, error: BaseException | None) -> None:
    try:
        observer.finish(error)
    except Exception as failure:
        # An interrupt can land in the middle of an observer's own bookkeeping.
        if not isinstance(error, KeyboardInterrupt):
            raise
        error.add_note(f"what {type(observer).__name__} saw of this launch is lost: {failure!r}")


def _key(kind: str, vendor_code: str | None, locations: Sequence[Location]) -> object:
    return kind, vendor_code, frozenset((place.file, place.line) for place in locations)


class Launch:
    """Runs `body` on every core of every block."""

    plan: CorePlan
    skips: Skips

    def __init__(
        self,
        chip: Chip,
        memory: GlobalMemory,
        options: Options,
        saturation: SaturationMode,
        spec: LaunchSpec,
        body: Callable[[Core], None],
    ) -> None:
        self.chip = chip
        self.soc = chip.soc
        self.rules = chip.rules
        self.memory_map = chip.memory_map
        self.memory = memory
        self.options = options
        self.spec = spec
        self.saturating = frozenset(DTYPES[name] for name in chip.rules.saturation[saturation])
        self.scheduler = Scheduler(self, body)
        self.observers: list[Observer] = []
        # Told of each new error finding that is not silenced, while memory is as it found it.
        self.on_error: list[Callable[[Finding], None]] = []
        # Told of work that no instruction shows: a buffer taken, or a Matmul object's product.
        self.on_claim: list[Callable[[Core, Space, Claim], None]] = []
        self.on_product: list[Callable[[Core, Product], None]] = []
        # Whether a fault with no sensible continuation ended the launch.
        self.aborted = False
        # Cores with a fatal fault, which run on only so that its finding can count everything.
        self.doomed: set[Core] = set()
        self._deferred: dict[Core, list[Callable[[], None]]] = {}
        self._findings: dict[object, Finding] = {}
        self._silenced: dict[object, Finding] = {}
        self._counts: Counter[object] = Counter()
        self._states: dict[Any, Any] = {}

    @property
    def findings(self) -> list[Finding]:
        return self._counted(self._findings)

    @property
    def silenced(self) -> list[Finding]:
        """The findings that the options or a comment set aside."""
        return self._counted(self._silenced)

    def run(self) -> None:
        """Run to the end or to a fatal finding. A kernel's own exception passes through."""
        error: BaseException | None = None
        try:
            self.plan = self._plan()
            self.skips = Skips(self)
            self.observers = self.chip.hooks.npucore_observer(launch=self)
            if self.spec.polls or self.spec.counts_in_memory:
                # First in line, since it may let other cores run before an instruction begins.
                self.observers.insert(0, self.state(Polls))
            self._run_cores()
        except Aborted as abort:
            error = abort
            self._settle_all()
        except BaseException as raised:
            error = raised
            if self._settle_all() and isinstance(raised, Exception):
                error = Aborted()
                return
            if isinstance(raised, NpuError):
                raised.args = (spelled(str(raised), self.spec.frontend),)
            if core := self.scheduler.running:
                raised.add_note(f"in kernel {self.spec.kernel}, on core {core.name}")
            raise
        finally:
            # An interrupt or a fault in one observer must not cost what the others have seen.
            with ExitStack() as ending:
                for observer in reversed(self.observers):
                    ending.callback(_finish, observer, error)
                del error  # its traceback leads here, and on to the caller's arrays

    def state(self, factory: Callable[["Launch"], State]) -> State:
        """This launch's one object from `factory`: what its cores share."""
        if factory not in self._states:
            self._states[factory] = factory(self)
        return cast("State", self._states[factory])

    def defer(self, core: Core, verdict: Callable[[], None], *, fatal: bool = False) -> None:
        """Call `verdict` once `core` or the launch ends, when it has all the facts.

        After a `fatal` one, all else that is found may only follow from it, and is dropped.
        """
        self._deferred.setdefault(core, []).append(verdict)
        if fatal:
            self.doomed.add(core)

    def settle(self, core: Core) -> None:
        """Give the core's deferred verdicts. A fatal one ends the launch."""
        if core in self.doomed:
            self._settle_all()
            raise Aborted
        for verdict in self._deferred.pop(core, ()):
            verdict()

    def report(
        self,
        kind: str,
        message: str,
        hint: str = "",
        *,
        locations: Sequence[Location],
        vendor_code: str | None = None,
        severity: Severity | None = None,
        count: int = 1,
    ) -> None:
        """Record a finding. Findings of one kind and code at the same lines count as one."""
        if (self.doomed or self.options.check is CheckMode.OFF) and not self.aborted:
            return
        key = _key(kind, vendor_code, locations)
        self._counts[key] += count
        if key not in self._findings and key not in self._silenced:
            message, hint, locations = self._spelled(message, hint, locations)
            quiet = kind_names(kind) <= self.options.ignore or silences(kind, locations)
            if not quiet and not self.aborted:
                hint = "; ".join(filter(None, [hint, near_miss(kind, locations)]))
            usual = Severity.WARNING if kind in KERNEL_WARNINGS else Severity.ERROR
            (self._silenced if quiet else self._findings)[key] = found = Finding(
                kind=kind,
                severity=severity or usual,
                message=message,
                hint=hint,
                soc=self.soc.name,
                kernel=self.spec.kernel,
                vendor_code=vendor_code,
                locations=tuple(locations),
            )
            if not quiet and found.severity is Severity.ERROR:
                for listener in self.on_error:
                    listener(found)

    def fail(
        self,
        kind: str,
        message: str,
        hint: str = "",
        *,
        locations: Sequence[Location],
        vendor_code: str | None = None,
    ) -> NoReturn:
        """Record a fault with no sensible continuation, and end the launch."""
        if self.doomed:
            self._settle_all()
            raise Aborted
        self.aborted = True
        self.report(kind, message, hint, locations=locations, vendor_code=vendor_code)
        if found := self._silenced.pop(key := _key(kind, vendor_code, locations), None):
            message, hint, locations = self._spelled(message, hint, locations)
            hint = "; ".join(filter(None, [hint, "this ends the launch, so it cannot be silenced"]))
            self._findings[key] = replace(
                found, message=message, hint=hint, locations=tuple(locations)
            )
        raise Aborted(message)

    def unsupported(
        self,
        what: str,
        available: Callable[[Chip], bool],
        hint: str = "",
        *,
        locations: Sequence[Location],
    ) -> NoReturn:
        """End the launch for want of `what`, naming the SoCs on which `available` holds."""
        message, having = self.chip.lack(what, available)
        try:
            self.fail(Kind.UNSUPPORTED, message, hint, locations=locations)
        except Aborted:
            key = _key(Kind.UNSUPPORTED, None, locations)
            if key in self._findings:  # a deferred fault may have taken its place
                self._findings[key] = replace(self._findings[key], available_on=having)
            raise

    def _spelled(
        self, message: str, hint: str, locations: Sequence[Location]
    ) -> tuple[str, str, list[Location]]:
        frontend = self.spec.frontend
        places = [replace(place, note=spelled(place.note, frontend)) for place in locations]
        return spelled(message, frontend), spelled(hint, frontend), places

    def _settle_all(self) -> bool:
        """Give every deferred verdict, and say whether one was fatal."""
        fatal, deferred = bool(self.doomed), self._deferred
        self.aborted |= fatal
        self.doomed, self._deferred = set(), {}
        for verdicts in deferred.values():
            for verdict in verdicts:
                with suppress(Aborted):
                    verdict()
        return fatal

    def _run_cores(self) -> None:
        """`Device.launch` takes the thread off `TRAFFIC.finishing`, once the findings are safe."""
        thread = get_ident()
        try:
            TRAFFIC.running.add(thread)
            if TRAFFIC.closed:
                raise KeyboardInterrupt
            self.scheduler.run()
            self.skips.judge()
        finally:
            TRAFFIC.finishing.add(thread)
            TRAFFIC.running.discard(thread)

    def _counted(self, findings: dict[object, Finding]) -> list[Finding]:
        return [replace(found, count=self._counts[key]) for key, found in findings.items()]

    def _plan(self) -> CorePlan:
        mode, blocks = self.spec.mode, self.spec.blocks

        def plan_on(chip: Chip) -> CorePlan | None:
            answer = chip.hooks.npucore_plan_cores(soc=chip.soc, mode=mode, blocks=blocks)
            return cast("CorePlan | None", answer)

        plan = plan_on(self.chip)
        if plan is None:
            self.unsupported(
                f"kernels of type {mode}",
                lambda chip: plan_on(chip) is not None,
                locations=[Location(*self.spec.site)],
            )
        return plan
