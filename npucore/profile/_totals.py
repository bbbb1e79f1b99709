"""The sums over all runs of one kernel or graph on one SoC."""

import re
from collections import defaultdict

from npucore.contract.findings import Site
from npucore.contract.hardware import Pipe
from npucore.profile._timeline import Budget, Timeline, Track

# The order in which data passes through a core, so that a picture reads from the top down.
_PIPES = (Pipe.S, Pipe.MTE2, Pipe.MTE1, Pipe.M, Pipe.V, Pipe.FIX, Pipe.MTE3)
_PIPE_ORDER = {pipe.name: place for place, pipe in enumerate(_PIPES)}
# The `core` of the tracks on which a graph's nodes run.
STREAM = "graph"


def family(core: str) -> str:
    """A core's name without its number."""
    return re.sub(r"_?\d+$", "", core)


def track_order(track: Track) -> tuple[object, ...]:
    """Sorts AIV_2 before AIV_10, and a graph's own tracks first."""
    kind = family(track.core)
    number = track.core[len(kind) :].lstrip("_")
    pipe = _PIPE_ORDER.get(track.pipe, len(_PIPE_ORDER))
    return kind != STREAM, kind, int(number or -1), pipe, track.pipe


class Totals:
    """It takes the same memory however many runs are added."""

    def __init__(self, first: Timeline) -> None:
        self.name, self.soc, self.is_graph = first.key
        self.runs = self.failures = 0
        self.duration = 0.0
        self.shortest = self.longest = first.duration
        # By kind of core and pipe: the work of all such cores, and that of each run's busiest.
        self.busy: defaultdict[Track, float] = defaultdict(float)
        self.busiest: defaultdict[Track, float] = defaultdict(float)
        # By kind of core: how long each took part, summed, and the most that one run had.
        self.core_time: defaultdict[str, float] = defaultdict(float)
        self.cores: defaultdict[str, int] = defaultdict(int)
        self.waits: defaultdict[tuple[Site, str], float] = defaultdict(float)
        self.nodes: defaultdict[tuple[str, str], float] = defaultdict(float)
        self.budgets: dict[str, Budget] = {}

    def add(self, timeline: Timeline) -> None:
        self.runs += 1
        self.failures += timeline.failed
        self.duration += timeline.duration
        self.shortest = min(self.shortest, timeline.duration)
        self.longest = max(self.longest, timeline.duration)
        cores: defaultdict[str, set[str]] = defaultdict(set)
        peaks: defaultdict[Track, float] = defaultdict(float)
        for track, time in timeline.busy.items():
            kind = Track(family(track.core), track.pipe)
            cores[kind.core].add(track.core)
            self.busy[kind] += time
            peaks[kind] = max(peaks[kind], time)
        for kind, time in peaks.items():
            self.busiest[kind] += time
        for name, members in cores.items():
            self.core_time[name] += len(members) * timeline.duration
            self.cores[name] = max(self.cores[name], len(members))
        for place, time in timeline.waits.items():
            self.waits[place] += time
        for node, time in timeline.nodes.items():
            self.nodes[node] += time
        for budget in timeline.budgets:
            if budget.used >= self.budgets.get(budget.space, budget).used:
                self.budgets[budget.space] = budget
