"""One graph and its inputs, compiled twice: with a chip's arithmetic, and in float32."""

from collections.abc import Callable, Iterable, Iterator

from npucore.contract.errors import UsageError
from npucore.contract.graph import CustomOp
from npucore.device import Device, current_device
from npucore.graph._engine import NodeTrace, Precision, Program
from npucore.graph._graph import Feeds, Graph
from npucore.graph._messages import some_names, warn

# Hears the name of a stage, its steps done, and their total, or 0 if that is unknown.
Progress = Callable[[str, int, int], object]


class Pair:
    def __init__(
        self,
        graph: Graph,
        feeds: Feeds,
        precision: Precision | None,
        device: Device | None,
        custom_ops: Iterable[CustomOp],
        progress: Progress | None,
        *,
        program: Program | None = None,
    ) -> None:
        if not isinstance(graph, Graph):
            raise UsageError(f"give a Graph, such as Graph.load(path), not {type(graph).__name__}")
        if not isinstance(precision, Precision | None):
            raise UsageError(f"give a Precision, such as Precision('fp16'), not {precision!r}")
        if not isinstance(device, Device | None):
            raise UsageError(f"give a Device, such as Device('Ascend910B1'), not {device!r}")
        self.report: Progress = progress or (lambda stage, done, total: None)
        self.report("Compiling", 0, 0)
        self.feeds = graph._check_with_variables(feeds)
        self.precision = precision or Precision()
        self.program = program or Program(
            graph, device or current_device(), self.precision, custom_ops=custom_ops
        )
        self.reference = self.program.with_precision(None)
        if program is None and (unmatched := self.program.unmatched):
            warn(f"no node matches {some_names(unmatched)}")

    def steps(self, program: Program, stage: str) -> Iterator[tuple[NodeTrace, NodeTrace]]:
        """Each node of the top graph, as `program` and as float32 compute it."""
        total = len(program.graph.model.graph.node)
        both = zip(program.trace(self.feeds), self.reference.trace(self.feeds), strict=True)
        for done, step in enumerate(both, 1):
            yield step
            self.report(stage, done, max(done, total))
