"""When each piece of work would run. All times are estimates, in microseconds from the start."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from npucore.contract.findings import Site

# What the runs of one kernel or graph on one SoC share: the name, the SoC, and if it is a graph.
TotalsKey = tuple[str, str, bool]


class Track(NamedTuple):
    """A row of the timeline: a pipe of a core, or an engine that runs a graph's nodes."""

    core: str
    pipe: str


class Slice(NamedTuple):
    """One instruction or node. Slices of one track never overlap."""

    track: Track
    name: str
    start: float
    stop: float
    site: Site | None = None
    # Further facts for a viewer to show, such as the bytes moved.
    details: Mapping[str, object] | None = None


class Arrow(NamedTuple):
    """A flag, from where it was set to where it let work go on."""

    name: str
    source: Track
    sent: float
    target: Track
    received: float


class Mark(NamedTuple):
    """A named moment, such as the start of the forward pass."""

    name: str
    time: float


@dataclass(frozen=True, kw_only=True)
class Buffer:
    """A piece of on-chip memory that a kernel has taken."""

    name: str
    size: int
    site: Site | None = None


@dataclass(frozen=True, kw_only=True)
class Budget:
    """One on-chip memory, on the core that uses most of it. Sizes are in bytes."""

    space: str
    capacity: int
    used: int
    buffers: tuple[Buffer, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """One launch, or one run of a graph. The totals cover all of it, even if slices are dropped."""

    name: str
    soc: str
    duration: float
    slices: Sequence[Slice]
    arrows: Sequence[Arrow] = ()
    marks: Sequence[Mark] = ()
    # How long each track works.
    busy: Mapping[Track, float] = field(default_factory=dict)
    # How long a pipe stands still at each waiting line, summed over the cores.
    waits: Mapping[tuple[Site, str], float] = field(default_factory=dict)
    budgets: Sequence[Budget] = ()
    # Slices left out because there were too many.
    dropped: int = 0
    # An error ended it, so its duration is not that of the whole work.
    failed: bool = False
    # Only for a graph: the number of the run, and the time of each node by its name and op type.
    step: int | None = None
    nodes: Mapping[tuple[str, str], float] = field(default_factory=dict)

    @property
    def key(self) -> TotalsKey:
        return self.name, self.soc, self.step is not None
