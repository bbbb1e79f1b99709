"""Copies that seem to be atomic only because the mode was still on.

Intent cannot be seen, so this asks for every sign at once. Under one setting of the mode, a first
line gathers several copies in one array. A later line writes another array, where no two copies
meet, and where the old contents change the result.
"""

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from npucore.contract.findings import Kind, Location, Severity, Site
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Atomic
from npucore.contract.operands import Access, Region
from npucore.machine.core import Core
from npucore.machine.launch import Launch


class _Suspect(NamedTuple):
    does: str
    first: Region
    places: list[Location]


class Strays:
    """For `Launch.state`."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._spans: defaultdict[Region, list[tuple[int, int]]] = defaultdict(list)
        self._suspects: dict[tuple[Site, Region], _Suspect] = {}
        launch.scheduler.at_end.append(self._judge)

    def note(self, write: Access) -> None:
        self._spans[write.region].append((write.start, write.stop))

    def suspect(
        self,
        core: Core,
        name: str,
        pipe: Pipe,
        operation: Atomic,
        write: Access,
        first: Region,
        set_at: Site | None,
    ) -> None:
        """`write` follows an atomic copy to the array `first`, under the mode from `set_at`."""
        key = (core.site, write.region)
        if key not in self._suspects and (operation is not Atomic.ADD or write.load().any()):
            does = (
                f"[[{name}]] is still under atomic {operation}, and combines with the old contents"
            )
            places = [core.locate(pipe=pipe), core.locate(set_at, note="mode set here")]
            self._suspects[key] = _Suspect(does, first, places)

    def _judge(self) -> None:
        for (_, region), (does, first, places) in self._suspects.items():
            if self._gathers(first) and not self._gathers(region):
                self._launch.report(
                    Kind.LEAK,
                    f"{does} of {region.name}; several copies meet in {first.name}, but none do "
                    "there, so it may be meant as a plain copy",
                    "call [[set_atomic_none]] before it; or, if it is meant, set the mode again",
                    locations=places,
                    severity=Severity.WARNING,
                )

    def _gathers(self, region: Region) -> bool:
        return any(later[0] < one[1] for one, later in pairwise(sorted(self._spans[region])))
