"""Which nodes of a graph, and which of their tensors, a `dump_list` asks for."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from npucore.contract.dump_config import DumpConfig, DumpEntry
from npucore.dump._config import DumpConfigWarning

MAX_REMARKS = 10
# A plan's placements that are no task on a card.
_NO_TASK = ("compiler", "host")


def remark(message: str) -> None:
    """Say that a part of the configuration comes to nothing."""
    warnings.warn(message, DumpConfigWarning, stacklevel=2)


class Selection:
    """A configuration applied to one graph's plan.

    `tasks` numbers the nodes that can be dumped. `remarks` say which names came to nothing.
    """

    def __init__(
        self, config: DumpConfig, model: str, plan: Mapping[str, Any], *, remarks_on_unknown: bool
    ) -> None:
        self._remarks_on_unknown = remarks_on_unknown
        runs = (n for n, node in plan.items() if node.placement not in _NO_TASK)
        self.tasks = {name: task for task, name in enumerate(runs)}
        self.remarks: list[str] = []
        self._plan = plan
        self._order = list(plan)
        self._places = {name: place for place, name in enumerate(plan)}
        entries = [entry for entry in config.entries if entry.model in (None, model)]
        self.watched = self._named(name for entry in entries for name in entry.watched)
        self.nodes = set(self.tasks) if config.overflow else self._listed(entries)
        self._excluded = {
            (kind, exclusion.name, position)
            for entry in entries
            for kind, blacklist in (("type", entry.excluded_types), ("name", entry.excluded_names))
            for exclusion in blacklist
            for position in exclusion.positions
        }
        chosen = config.overflow or self.watched or self._excluded
        self.is_complete = not chosen and len(self.nodes) == len(self.tasks)

    def excludes(self, node: str, role: str, index: int) -> bool:
        """Whether a blacklist leaves this tensor out."""
        keys = (("name", node), ("type", self._plan[node].op_type))
        return any((*key, f"{role}{index}") in self._excluded for key in keys)

    def _listed(self, entries: list[DumpEntry]) -> set[str]:
        named = self._named(name for entry in entries for name in entry.layers)
        spans = sorted(self._span(*ends) for entry in entries for ends in entry.ranges)
        if any(not entry.layers and not entry.ranges for entry in entries):
            return set(self.tasks)
        reached = 0
        for start, stop in spans:
            named.update(self._order[max(start, reached) : stop])
            reached = max(reached, stop)
        return named & self.tasks.keys()

    def _span(self, begin: str, end: str) -> tuple[int, int]:
        if begin not in self._places or self._places.get(end, -1) < self._places[begin]:
            self.remarks.append(f"no nodes run from {begin[:200]!r} to {end[:200]!r}")
            return 0, 0
        stop = self._places[end] + 1
        # The plan lists the nodes inside an If or a loop after it, but they run before it ends.
        if not self._plan[end].nested:
            while stop < len(self._order) and self._plan[self._order[stop]].nested:
                stop += 1
        return self._places[begin], stop

    def _named(self, names: Iterable[str]) -> set[str]:
        found = set()
        for name in dict.fromkeys(names):
            if name in self.tasks:
                found.add(name)
            elif name in self._plan:
                self.remarks.append(f"{name[:200]!r} is no task: {self._plan[name].why}")
            elif self._remarks_on_unknown:
                self.remarks.append(f"there is no node {name[:200]!r}")
        return found
