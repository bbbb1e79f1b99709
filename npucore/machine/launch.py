"""What the cores of one launch share."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Protocol, TypeVar, cast

from npucore.contract.findings import Finding, Kind, Location
from npucore.contract.hardware import CorePlan, SaturationMode
from npucore.contract.launch import CoreView, LaunchSpec
from npucore.contract.options import Options
from npucore.diagnostics.reporter import Reporter
from npucore.machine.chip import Chip
from npucore.machine.scheduler import Scheduler
from npucore.machine.skips import Skips
from npucore.machine.stopping import StopFlag
from npucore.memory.global_memory import GlobalMemory
from npucore.numerics.dtypes import DTYPES

State = TypeVar("State")


class Card(Protocol):
    """What a launch takes from its device."""

    chip: Chip
    memory: GlobalMemory
    options: Options

    @property
    def saturation_mode(self) -> SaturationMode: ...


class Launch:
    """One kernel on one chip. Making it ends in `Aborted` if the chip has no cores for it."""

    def __init__(
        self, card: Card, device_id: int, spec: LaunchSpec, reporter: Reporter, stop: StopFlag
    ) -> None:
        self.chip = chip = card.chip
        self.soc = chip.soc
        self.hooks = chip.hooks
        self.rules = chip.rules
        self.memory_map = chip.memory_map
        self.memory = card.memory
        self.options = card.options
        self.device_id = device_id
        self.spec = spec
        saturating = chip.rules.saturation[card.saturation_mode]
        self.saturating = frozenset(DTYPES[name] for name in saturating)
        self.reporter = reporter
        self.report = reporter.report
        self.plan = self._plan_on(chip) or self.unsupported(
            f"kernels of type {spec.mode}",
            lambda other: self._plan_on(other) is not None,
            locations=[Location.at(spec.site)],
        )
        self.scheduler = Scheduler(self, reporter, stop)
        self.skips = Skips(self)
        self.observers = reporter.observers
        self._states: dict[Any, Any] = {}

    @property
    def running(self) -> CoreView | None:
        return self.scheduler.running

    @property
    def findings(self) -> list[Finding]:
        return self.reporter.findings

    def state(self, factory: Callable[["Launch"], State]) -> State:
        """This launch's one object from `factory`: what its cores share."""
        if factory not in self._states:
            self._states[factory] = factory(self)
        return cast("State", self._states[factory])

    def unsupported(
        self,
        what: str,
        available: Callable[[Chip], bool],
        hint: str = "",
        *,
        locations: Sequence[Location],
    ) -> NoReturn:
        """End the launch for lack of `what`, naming the SoCs on which `available` holds."""
        message, socs = self.chip.lack(what, available)
        self.reporter.fail(Kind.UNSUPPORTED, message, hint, locations=locations, available_on=socs)

    def _plan_on(self, chip: Chip) -> CorePlan | None:
        mode, blocks = self.spec.mode, self.spec.blocks
        plan: CorePlan | None = chip.hooks.npucore_plan_cores(
            soc=chip.soc, mode=mode, blocks=blocks
        )
        return plan
