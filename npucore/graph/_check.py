"""`check`: the verdict on a model's outputs under a chip's arithmetic, against float32."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from npucore.contract.findings import Finding, Severity
from npucore.contract.graph import CustomOp
from npucore.device import Device
from npucore.diagnostics.pictures import ERRORS, picture, plain
from npucore.graph._engine import ConstantOutOfRange, Overflow, Precision
from npucore.graph._graph import Graph, Samples
from npucore.graph._judge import Judge
from npucore.graph._lacks import review_types
from npucore.graph._model import Feeds
from npucore.graph._pair import DEFAULT_TOLERANCE, Pair, Progress, cases_of
from npucore.graph._survey import NodeError, Survey, survey
from npucore.numerics.metrics import Difference, worst
from npucore.support.files import PathName

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Below float32's own rounding there is nothing to see.
FLOOR = 1e-8
# Up to this many nodes, each has its name on the axis.
NAMED_NODES = 30
RED, ORANGE, BLUE, GRAY = "#c1272d", "#e08a00", "#1f6fb2", "#777777"


@dataclass(frozen=True, kw_only=True)
class CheckResult:
    """What `check` found. `overflows`, `constants` and `nodes` are in the order of the graph.

    `findings` has the errors first. Over `Samples`, each error is the worst, and `samples` has that
    of each. `failure` says why the chip's run stopped, if it did; `nodes` then ends early.
    """

    graph: str
    soc: str
    mode: str
    overflows: tuple[Overflow, ...]
    constants: tuple[ConstantOutOfRange, ...]
    nodes: tuple[NodeError, ...]
    outputs: Mapping[str, Difference]
    findings: tuple[Finding, ...]
    failure: str | None = None
    tolerance: float = DEFAULT_TOLERANCE
    samples: Mapping[str, float] | None = None

    @property
    def passed(self) -> bool:
        """Whether every output is within the tolerance."""
        return all(finding.severity is not Severity.ERROR for finding in self.findings)

    def worst_first(self) -> list[NodeError]:
        """The nodes by falling error. Of two with the same, the earlier comes first."""
        return sorted(self.nodes, key=lambda row: -row.error.relative)

    def plot(self, path: PathName) -> None:
        """Draw the error along the graph, into a .png, .svg or .pdf file. Needs matplotlib."""
        with picture(path, ERRORS, 5.5) as figure:
            _draw_errors(figure, self)


def check(
    graph: Graph,
    feeds: Feeds | Samples,
    precision: Precision | None = None,
    *,
    tolerance: float = DEFAULT_TOLERANCE,
    seed: int = 0,
    device: Device | None = None,
    custom_ops: Iterable[CustomOp] = (),
    progress: Progress | None = None,
) -> CheckResult:
    """Say whether each output's relative error is within `tolerance`, and if not, who is to blame.

    `precision` defaults to the SoC's for inference, and `device` to the current one. `seed` is
    for the model's random nodes.
    """
    cases = cases_of(graph, feeds, seed)
    pair = Pair.compiled(graph, precision, tolerance, device, custom_ops, progress)
    program = pair.program
    lacks = review_types(program)
    rows: dict[str, NodeError] = {}
    surveys: list[Survey] = []
    for case in cases:
        if case.name is not None:
            pair.report("Comparing with float32", len(surveys), len(cases))
        with case.named():
            surveys.append(survey(pair, case, rows))
    overflows = {each.node: each for one in reversed(surveys) for each in one.overflows}
    return CheckResult(
        graph=graph.name,
        soc=program.device.soc.name,
        mode=str(program.mode),
        overflows=tuple(overflows[name] for name in program.plan if name in overflows),
        constants=program.constants_out_of_range,
        nodes=tuple(rows[name] for name in program.plan if name in rows),
        outputs={name: worst(one.errors[name] for one in surveys) for name in surveys[0].errors},
        findings=(*Judge(pair).findings(surveys, of_constants=True), *lacks),
        failure=next((one.failure for one in surveys if one.failure), None),
        tolerance=pair.tolerance,
        samples={one.case.name: one.error for one in surveys if one.case.name is not None} or None,
    )


def _draw_errors(figure: "Figure", result: CheckResult) -> None:
    nodes, overflowed = result.nodes, {each.node for each in result.overflows}
    blamed = None if result.passed else result.findings[0].node
    axes = figure.subplots()
    errors = [row.error.relative for row in nodes]
    finite = {at: error for at, error in enumerate(errors) if FLOOR < error < math.inf}
    top = 10 * max([1.0 if math.inf in errors else 1e-3, *finite.values()])
    bottom = min([1e-4, *finite.values()]) / 10
    size = 36 if len(errors) <= NAMED_NODES else 10

    def mark(points: dict[int, float], label: str, colour: str, marker: str) -> None:
        if points:
            heights = list(points.values())
            axes.scatter(list(points), heights, size, colour, marker=marker, label=label)

    exact = {at: bottom for at, error in enumerate(errors) if error <= FLOOR}
    broken = {at: top for at, error in enumerate(errors) if error == math.inf}
    mark(finite, "error of a node's output", BLUE, "o")
    mark(exact, "as in float32 (drawn at the bottom)", GRAY, "|")
    mark(broken, "Inf, NaN or another shape (drawn at the top)", RED, "x")
    heights = finite | exact | broken
    rings = [at for at, row in enumerate(nodes) if row.node in overflowed]
    if rings:
        ringed = [heights[at] for at in rings]
        axes.scatter(rings, ringed, 4 * size, "none", edgecolors=ORANGE, label="overflows")
    for at, row in enumerate(nodes):
        if row.node == blamed:
            label = f"first to blame: {plain(row.node)}"
            axes.axvline(at, color=ORANGE, linestyle="--", linewidth=1, zorder=0, label=label)

    axes.set(yscale="log", ylim=(bottom / 2, top * 2), ylabel="relative error against float32")
    axes.set_xlabel("node, in the order of the graph")
    axes.set_title(f"{plain(result.graph)}: {result.mode} on {plain(result.soc)}")
    axes.grid(axis="y", alpha=0.3)
    if len(errors) <= NAMED_NODES:
        names = [plain(row.node, 24) for row in nodes]
        axes.set_xticks(range(len(names)), names, rotation=40, ha="right")
    if errors:
        figure.legend(loc="outside lower center", ncols=2, frameon=False)
