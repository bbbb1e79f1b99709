"""Warns where one piece of host memory under two arguments gives another result in pyasc.

npucore works on host arrays in place. pyasc copies each argument to the card by itself, and copies
all of them back in order. So no argument sees what was written through another, and the last
argument that holds a byte decides it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from npucore.contract.findings import Kind, Location, Site
from npucore.contract.instructions import Instruction
from npucore.contract.launch import Argument, CoreView, LaunchView
from npucore.contract.observer import CoreObserver, Observer
from npucore.contract.operands import Access, Region, Storage

_HINT = "pass the array once, or pass a copy; tensors on the npu device may be passed twice"


def overlapping(arguments: Sequence[Argument], given: Mapping[str, Any]) -> list[Region]:
    """The regions of the host arguments that share a storage, in the order of the arguments."""
    regions = [each.region for each in arguments if each.region]
    storages = [region.storage for region in regions]
    if len(set(storages)) == len(storages):
        return []
    return [r for r in regions if storages.count(r.storage) > 1 and _is_copied(given[r.name])]


def _is_copied(value: Any) -> bool:
    return isinstance(value, np.ndarray) or (
        hasattr(value, "data_ptr") and not getattr(value, "is_npu", False)
    )


def _bytes_of(access: Access) -> slice | np.ndarray:
    starts, stops = access.runs()
    if len(starts) == 1:
        return slice(starts[0], stops[0])
    lengths = stops - starts
    offsets: np.ndarray = np.repeat(stops - np.cumsum(lengths), lengths) + np.arange(lengths.sum())
    return offsets


@dataclass
class _CoreCopies(CoreObserver):
    copies: "SeparateCopies"
    core: CoreView

    def before(self, instruction: Instruction) -> None:
        self.copies.look(self.core, instruction)


class SeparateCopies(Observer):
    """Follows which argument, at which line, last wrote each byte."""

    def __init__(self, launch: LaunchView, regions: list[Region]) -> None:
        self._launch = launch
        self._regions = regions
        # A byte holds its writer's number here, or 0.
        self._numbers: dict[tuple[Region, Site], int] = {}
        self._last: dict[Storage, np.ndarray] = {
            region.storage: np.zeros(region.storage.data.size, np.uint16) for region in regions
        }

    def watch(self, core: CoreView) -> CoreObserver:
        return _CoreCopies(self, core)

    def look(self, core: CoreView, instruction: Instruction) -> None:
        site = instruction.site
        for access in instruction.reads + instruction.writes * bool(instruction.atomic):
            if access.region in self._regions:
                self._check_read(core, access, site)
        for access in instruction.writes:
            if access.region in self._regions:
                number = self._numbers.setdefault((access.region, site), len(self._numbers) + 1)
                self._last[access.storage][_bytes_of(access)] = number

    def _check_read(self, core: CoreView, access: Access, site: Site) -> None:
        writers = self._last[access.storage][_bytes_of(access)]
        for (region, written), number in self._numbers.items() if writers.any() else ():
            if region is not access.region and (writers == number).any():
                reader = access.region.name
                core.report(
                    Kind.NOT_PORTABLE,
                    f"{reader} and {region.name} are the same host memory, but pyasc gives "
                    f"each a copy, so this read of {reader} does not see what was written to "
                    f"{region.name}",
                    _HINT,
                    locations=[core.locate(site), Location.at(written, note="written here")],
                )

    def finish(self, error: BaseException | None) -> None:
        for (region, site), number in self._numbers.items() if error is None else ():
            kept = self._last[region.storage] == number
            for later in self._regions[self._regions.index(region) + 1 :]:
                if later.storage is region.storage and kept[later.start : later.stop].any():
                    self._launch.report(
                        Kind.NOT_PORTABLE,
                        f"{region.name} and {later.name} are the same host memory, but pyasc gives "
                        f"each a copy and copies {later.name} back last, so what this line writes "
                        f"to {region.name} is lost",
                        _HINT,
                        locations=[Location.at(site)],
                    )
