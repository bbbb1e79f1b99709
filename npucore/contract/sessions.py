"""What a plugin sees of a graph session: its options, its graphs and each of their runs."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from numpy.typing import NDArray
from pluggy import HookRelay

from npucore.contract.dump_config import DumpConfig
from npucore.contract.findings import Finding
from npucore.contract.hardware import SaturationMode, Soc

if TYPE_CHECKING:
    from onnx import ModelProto


@dataclass(frozen=True, kw_only=True)
class DumpOptions:
    """The `ge.exec.dump*` options. No `steps` means every step, and no `layers` every node.

    `overflow` is the `dumpDebugMode` if only overflows are to be dumped, and otherwise None.
    """

    path: Path
    steps: tuple[range, ...] = ()
    mode: str = "output"
    layers: tuple[str, ...] = ()
    data: str = "tensor"
    overflow: str | None = None

    def covers(self, step: int) -> bool:
        """Whether a run with this number is to be dumped."""
        return not self.steps or any(step in group for group in self.steps)


@dataclass(frozen=True, kw_only=True)
class ProfilingOptions:
    """The `ge.exec.profiling*` options. A point that is None is to be found automatically."""

    output: Path | None = None
    task_trace: bool = True
    training_trace: bool = True
    aicpu: bool = False
    fp_point: str | None = None
    bp_point: str | None = None
    aic_metrics: str = "PipeUtilization"


@dataclass(frozen=True, kw_only=True)
class SessionOptions:
    """The validated options that plugins act on. `dump` and `profiling` are None when off."""

    dump: DumpOptions | None = None
    profiling: ProfilingOptions | None = None
    op_debug_level: int = 0
    debug_dir: Path = field(default_factory=Path)


@dataclass(frozen=True, kw_only=True)
class SessionView:
    """A session that has just been created. `dump` is what its device was told to dump."""

    session_id: int
    soc: Soc
    device_id: int
    saturation_mode: SaturationMode
    options: SessionOptions
    # Calls the hooks of the device's backend and plugins.
    hooks: HookRelay
    dump: DumpConfig | None = None


@dataclass(frozen=True, kw_only=True)
class GraphView:
    """A graph in a session. `options` are the session's, overridden by the graph's own."""

    graph_id: int
    name: str
    options: SessionOptions


@dataclass(frozen=True, kw_only=True)
class GraphBuild:
    """A graph that has just been compiled.

    `plan` holds a dataclass for each node, to be shown or logged: its fields may change.
    The two models are made on request, and have their large weights as inputs.
    """

    graph: GraphView
    plan: Mapping[str, Any]
    source_model: Callable[[], "ModelProto"]
    rewritten_model: Callable[[], "ModelProto"]


class NodeValues(Protocol):
    """What one node read and wrote, by position. 16-bit floats come as float32.

    `iteration` has the index of each loop around the node, outermost first.
    """

    @property
    def node(self) -> str: ...

    @property
    def inputs(self) -> Sequence[Any]: ...

    @property
    def outputs(self) -> Sequence[Any]: ...

    @property
    def overflowed(self) -> bool: ...

    @property
    def iteration(self) -> tuple[int, ...]: ...


@dataclass(frozen=True, kw_only=True)
class GraphRun:
    """A run that has just succeeded. `step` counts this graph's runs from 0.

    `seconds` is this computer's time, not a card's. `trace(nodes)` computes the step again,
    from the variables, noise and results of custom ops that it had, and yields the named nodes'
    values in order, or with None those of the top graph.
    The arrays belong to the caller of the run: copy what has to outlive the event.
    """

    build: GraphBuild
    step: int
    inputs: Mapping[str, NDArray[Any]]
    outputs: Mapping[str, NDArray[Any]]
    findings: tuple[Finding, ...]
    seconds: float
    trace: Callable[[Iterable[str] | None], Iterator[NodeValues]]


class SessionListener:
    """Hears one session's events, one at a time, on any thread. Override those that matter."""

    # Which of "dump" and "profiling" it acts on. Options that nothing serves give a warning.
    serves: frozenset[str] = frozenset()

    def graph_added(self, graph: GraphView) -> None:
        """A graph was registered. It is not compiled yet."""

    def graph_built(self, build: GraphBuild) -> None:
        """A graph was compiled, for its first run."""

    def nodes_wanted(self, build: GraphBuild, step: int) -> Collection[str]:
        """A run is about to start. Name the nodes whose values `node_ran` is to get."""
        return ()

    def node_ran(self, build: GraphBuild, step: int, values: NodeValues) -> None:
        """A wanted node ran. One in a subgraph comes each time, before the node that holds it."""

    def graph_ran(self, run: GraphRun) -> None:
        """A run ended. An exception from here fails it, and leaves the variables unchanged."""

    def graph_removed(self, graph: GraphView) -> None:
        """A graph was removed, or its session is closing, and its last run has ended."""

    def session_closed(self) -> None:
        """No more events will come: write out what is pending."""
