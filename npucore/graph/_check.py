"""Compares a model under a chip's arithmetic with float32, node by node."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from npucore.contract.errors import UsageError
from npucore.contract.files import PathName
from npucore.contract.findings import Finding
from npucore.contract.graph import CustomOp
from npucore.device import Device
from npucore.graph import _blame
from npucore.graph._compare import INCOMPARABLE, Difference, difference
from npucore.graph._engine import ConstantOutOfRange, Overflow, Placement, Precision
from npucore.graph._graph import Feeds, Graph
from npucore.graph._pair import Pair, Progress
from npucore.graph._plot import draw


@dataclass(frozen=True, kw_only=True)
class NodeError:
    """How far a node's worst output, and its worst input, are from float32's."""

    node: str
    op_type: str
    dtype: str | None
    error: Difference
    input_error: float


@dataclass(frozen=True, kw_only=True)
class CheckResult:
    """What `check` found. `overflows`, `constants` and `nodes` are in the order of the graph.

    `findings` holds the first overflow, then the constants out of range. `failure` says why the
    chip's run stopped, if an overflow made it; `nodes` then ends early.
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

    def worst_first(self) -> list[NodeError]:
        """The nodes by falling error. Of two with the same, the earlier comes first."""
        return sorted(self.nodes, key=lambda row: -row.error.relative)

    def plot(self, path: PathName) -> None:
        """Draw the error along the graph, into a .png, .svg or .pdf file. Needs matplotlib."""
        draw(self, path)


def check(
    graph: Graph,
    feeds: Feeds,
    precision: Precision | None = None,
    *,
    device: Device | None = None,
    custom_ops: Iterable[CustomOp] = (),
    progress: Progress | None = None,
) -> CheckResult:
    """Find a model's overflows, its constants out of range, and each node's error.

    `precision` defaults to the SoC's for inference, and `device` to the current one.
    """
    return check_pair(Pair(graph, feeds, precision, device, custom_ops, progress))


def check_pair(pair: Pair) -> CheckResult:
    """`check`, for a graph that is compiled already."""
    program, graph, soc = pair.program, pair.program.graph, pair.program.device.soc.name
    exact_outputs = pair.reference.run(pair.feeds).outputs
    constants = program.constants_out_of_range
    users = {constant.node for constant in constants}
    overflows: list[Overflow] = []
    rows: list[NodeError] = []
    makes_nan: set[str] = set()
    failure = None
    outputs = dict.fromkeys((output.name for output in graph.outputs), INCOMPARABLE)
    try:
        for ours, plain in pair.steps(program, "Comparing with float32"):
            if (plan := program.plan[ours.node]).placement is Placement.FOLDED:
                continue
            exact = _blame.without_constants(ours, plain, constants)
            overflows += _blame.faults(ours, exact) or _blame.made_non_finite(
                ours, plain, program.plan, sound_so_far=not (overflows or constants)
            )
            if ours.node in users and _blame.has_nan(ours.outputs):
                makes_nan.add(ours.node)
            rows.append(
                NodeError(
                    node=ours.node,
                    op_type=plan.op_type,
                    dtype=plan.dtype_out or next(iter(plan.output_dtypes), None),
                    error=difference(ours.outputs, exact.outputs),
                    input_error=difference(ours.inputs, exact.inputs).relative,
                )
            )
        got = program.run(pair.feeds).outputs
        outputs = {name: difference(got[name], exact_outputs[name]) for name in outputs}
    except UsageError as error:
        # Float32 ran, so the rounding is to blame: an Inf that became an index, for one.
        if not (overflows := overflows or _foreseen(pair)):
            raise UsageError(f"in {program.mode}, though not in float32, {error}") from None
        failure = str(error)

    findings = [_blame.overflow_finding(overflows, soc)] if overflows else []
    broken = any(output.non_finite for output in outputs.values())
    # With no other cause in sight, any of the constants may be the one.
    suspects = makes_nan or (set() if overflows else users)
    findings += (
        _blame.constant_finding(constant, soc, harmful=broken and constant.node in suspects)
        for constant in constants
    )
    return CheckResult(
        graph=graph.name,
        soc=soc,
        mode=str(program.mode),
        overflows=tuple(overflows),
        constants=constants,
        nodes=tuple(rows),
        outputs=outputs,
        findings=tuple(findings),
        failure=failure,
    )


def _foreseen(pair: Pair) -> list[Overflow]:
    """The first overflow, from float32's values alone, for a run that fails before showing it."""
    constants = pair.program.constants_out_of_range
    for step in pair.reference.trace(pair.feeds):
        for excess in _blame.excesses(step, pair.program.plan[step.node]):
            if not _blame.is_constant(excess.magnitude, constants):
                return [excess]
    return []
