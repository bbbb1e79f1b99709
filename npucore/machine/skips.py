"""Work that a core skips since it lacks the pipe or memory, and that no other core does."""

from collections import defaultdict
from typing import NamedTuple

from npucore.contract.findings import Kind, Location, Site
from npucore.contract.hardware import CoreKind
from npucore.contract.launch import CoreView, LaunchView


class _Skip(NamedTuple):
    place: Location
    harmless: bool
    # Where the core last asked for its kind.
    guard: Site | None


class Skips:
    """In a mixed kernel each kind skips the other's work, so the verdict waits for the end."""

    def __init__(self, launch: LaunchView) -> None:
        self._launch = launch
        self.mixed = len({slot.kind for slot in launch.plan.slots}) > 1
        # Whether any core has called an instruction that does work.
        self.busy = False
        self._skipped: dict[tuple[CoreKind, Site, str], _Skip] = {}
        self._reached: defaultdict[CoreKind, set[Site]] = defaultdict(set)
        self._guards: dict[str, Site] = {}
        # Cores that have skipped a read. They go on with a 0, and so may take another way.
        self._misled: set[str] = set()
        self._barred: Location | None = None
        self._admitted = False

    def note(self, core: CoreView, name: str) -> None:
        """A core makes a call, which it may yet skip."""
        # To read a value or set a register is no work.
        if not self.busy:
            self.busy = name == "set_value" or not name.startswith(("get_", "set_", "reset_"))
        self._reached[core.kind].add(core.site.bare)

    def skip(self, core: CoreView, what: str, *, harmless: bool) -> None:
        if not self.mixed:
            core.report(
                Kind.NOT_PORTABLE if harmless else Kind.BAD_PARAMETER,
                f"{what} does nothing on an {core.kind.name} core, and a kernel of type "
                f"{self._launch.spec.mode} has no other",
                "give the kernel a [[kernel_type]] with the cores that it needs",
            )
        elif core.name not in self._misled:
            if (key := (core.kind, core.site.bare, what)) not in self._skipped:
                self._skipped[key] = _Skip(core.locate(), harmless, self._guards.get(core.name))
            if what.lstrip("[").startswith("get_"):
                self._misled.add(core.name)

    def misled(self, core: CoreView) -> bool:
        """Whether the core computes with a 0 in place of a value that only the other kind has."""
        return core.name in self._misled

    def guard(self, core: CoreView) -> None:
        """The core asks for its kind."""
        self._guards[core.name] = core.site

    def branch(self, core: CoreView, *, admitted: bool) -> None:
        """The answer has let the core into a branch with calls, or kept it from the only one."""
        self._admitted |= admitted
        if not admitted and self._barred is None:
            self._barred = core.locate()

    def judge(self) -> None:
        """Every core has finished."""
        launch = self._launch
        if self._barred and not (self.busy or self._admitted):
            names = " and ".join(dict.fromkeys(slot.kind.name for slot in launch.plan.slots))
            launch.report(
                Kind.BAD_PARAMETER,
                f"the kernel does no work: on {launch.soc.name}, a kernel of type "
                f"{launch.spec.mode} has only {names} cores, and this test keeps them from it",
                "give the kernel a [[kernel_type]] with the cores that it needs; a core with both "
                "a cube and a vector unit is neither [[ascend_is_aic]]() nor [[ascend_is_aiv]]()",
                locations=[self._barred],
            )
        skipping = {(kind, site) for kind, site, _ in self._skipped}
        idle = all((kind, at) in skipping for kind, sites in self._reached.items() for at in sites)
        for (kind, site, what), skip in self._skipped.items():
            if not any(
                site in sites and (other, site, what) not in self._skipped
                for other, sites in self._reached.items()
            ):
                self._report(kind, what, skip, certain=idle or skip.guard is not None)

    def _report(self, kind: CoreKind, what: str, skip: _Skip, *, certain: bool) -> None:
        """Without a guard, the block index may be all that kept the other cores away."""
        places = [skip.place]
        if skip.guard is not None:
            places.append(Location.at(skip.guard, skip.place.core, note="last asked for its kind"))
        harmful = certain and not skip.harmless
        self._launch.report(
            Kind.BAD_PARAMETER if harmful else Kind.NOT_PORTABLE,
            f"{what} does nothing on an {kind.name} core, and no other kind of core gets here",
            "check the conditions around it: vector work and UB need [[ascend_is_aiv]](); the "
            "cube, L1 and L0 need [[ascend_is_aic]]()",
            locations=places,
        )
