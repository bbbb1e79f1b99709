"""From a session's options to the engine: one graph's program, its findings and its search."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from npucore.contract.findings import Finding
from npucore.contract.graph import CustomOp, GraphRules
from npucore.contract.options import CheckMode
from npucore.contract.sessions import GraphBuild, GraphView, ProfilingOptions, SessionListener
from npucore.device import Device, FindingWarning
from npucore.diagnostics.report import format_finding
from npucore.graph import _options as keys
from npucore.graph._engine import NodePlan, Precision, Program, Replay, graph_rules, resolve_mode
from npucore.graph._engine.precision import lack_of
from npucore.graph._graph import Graph
from npucore.graph._judge import Verdicts
from npucore.graph._lacks import review_types, warn_of_lacked_kernels
from npucore.graph._lists import KeepList
from npucore.graph._messages import MAX_NAMES_SHOWN, some_names, warn
from npucore.graph._options import Settings
from npucore.graph._pair import DEFAULT_TOLERANCE
from npucore.graph._tune import tune
from npucore.graph._values import Arrays
from npucore.support.errors import did_you_mean

ESTIMATED_METRICS = ("PipeUtilization", "ArithmeticUtilization", "Memory")


def precision_for(settings: Settings, device: Device) -> Precision:
    """The precision that the options ask for. Refuses any option that the SoC cannot meet."""
    precision = Precision(
        settings.get(keys.MODE_V1) or settings.get(keys.MODE_V2),
        keep=settings.get(keys.KEEP_DTYPE, ()),
        mix_list=settings.get(keys.MIX_LIST),
        hf32=settings.get(keys.ALLOW_HF32),
        training=settings.get(keys.RUN_MODE, 1) == 1,
        fusions=settings.get(keys.FUSIONS, ()),
        weight_clip=settings.get(keys.WEIGHT_CLIP, False),
    )
    resolve_mode(precision, device)
    overflow = (dump := settings.for_plugins.dump) and dump.overflow

    def takes_it(rules: GraphRules) -> bool:
        return not rules.overflow_dump_modes or overflow in rules.overflow_dump_modes

    if overflow and not takes_it(rules := graph_rules(device)):
        what = f"this ge.exec.dumpDebugMode, and takes only {', '.join(rules.overflow_dump_modes)}"
        raise lack_of(what, device, takes_it)
    return precision


class Compiled:
    """A graph that is ready to run on a device."""

    def __init__(
        self,
        graph: Graph,
        view: GraphView,
        settings: Settings,
        device: Device,
        custom_ops: tuple[CustomOp, ...],
    ) -> None:
        self._graph, self._settings = graph, settings
        self._device, self._custom_ops = device, custom_ops
        self._precision = precision_for(settings, device)
        self.program = program = Program(graph, device, self._precision, custom_ops=custom_ops)
        self.build = GraphBuild(
            graph=view,
            plan=program.plan,
            source_model=lambda: graph.model,
            rewritten_model=lambda: program.rewritten_model,
        )
        dump = view.options.dump
        self._detects = device.options.check is not CheckMode.OFF or bool(dump and dump.overflow)
        self._lacks = review_types(program)
        warn_of_lacked_kernels(program)
        program.compile(detect_overflow=self._detects)
        self._tolerance = settings.get(keys.TOLERANCE, DEFAULT_TOLERANCE)
        self._verdicts = Verdicts(program, self._tolerance)
        self._shown: set[tuple[str | None, str]] = set()
        self._warn_of_idle_options()
        for constant in program.constants_out_of_range[:MAX_NAMES_SHOWN] if self._detects else ():
            warn(
                f"the constant {constant.name!r} of node {constant.node!r} holds "
                f"{constant.value:.6g}, which {constant.dtype} cannot"
            )

    def _warn_of_idle_options(self) -> None:
        program, options = self.program, self.build.graph.options
        self._warn_unmatched(program.unmatched, "the keep-dtype list or the fusion passes")
        if self._precision.mix_list and "mix" not in str(program.mode):
            warn(f"{keys.MIX_LIST} has no effect in the precision mode {program.mode}")
        present = {plan.op_type.casefold() for plan in program.plan.values()}
        listed = self._precision.mix_list.op_types
        self._warn_unmatched((t for t in listed if t.casefold() not in present), "the mix list")
        if dump := options.dump:
            self._warn_unmatched((n for n in dump.layers if n not in program.plan), "dumpLayer")
        if profiling := options.profiling:
            for remark in idle_profiling(profiling, program.plan):
                warn(f"in the profile of graph {self._graph.name!r}, {remark}")

    def replay(self, step: int) -> Replay:
        """What lets the step be computed again, for a verdict or a listener."""
        seed, graph_id = self._settings.get(keys.SEED, 0), self.build.graph.graph_id
        return Replay(seed=seed, step=step, graph_id=graph_id, custom_results={})

    def run(
        self, feeds: Arrays, replay: Replay, listener: SessionListener
    ) -> tuple[dict[str, Any], tuple[Finding, ...]]:
        """The outputs, assignments included, and the findings, which also go to the journal."""
        if wanted := listener.nodes_wanted(self.build, replay.step):
            for values in (trace := self.program.trace(feeds, wanted, replay)):
                listener.node_ran(self.build, replay.step, values)
                del values  # which would keep its arrays through the next node
            result = trace.result
        else:
            result = self.program.run(feeds, replay, detect_overflow=self._detects)
        findings: tuple[Finding, ...] = ()
        if self._detects:
            findings = self._verdicts.judge(feeds, replay, result) + self._lacks
        for finding in self._device.record_graph_run(findings):
            if (key := (finding.node, finding.message)) not in self._shown:
                self._shown.add(key)
                warn(format_finding(finding), FindingWarning)
        return dict(result.outputs), findings

    def search_keep_list(self, feeds: Arrays, variables: Arrays) -> KeepList | None:
        """The list that brings this step within the tolerance, if there is one."""
        graph, nodes = self._graph, None
        if (scope := self._settings.get(keys.TUNING_SCOPE)) is not None and len(scope):
            plan = self.program.plan
            nodes, unmatched = scope.select({n: (p.op_type, p.onnx_type) for n, p in plan.items()})
            self._warn_unmatched(unmatched, keys.TUNING_SCOPE)
        at_this_step = Graph(
            graph.model,
            graph.weights,
            variables=variables,
            assignments=graph.assignments,
            output_count=graph.output_count,
        )
        result = tune(
            at_this_step,
            feeds,
            self._precision,
            tolerance=self._settings.get(keys.TUNING_TOLERANCE, self._tolerance),
            seed=self._settings.get(keys.SEED, 0),
            nodes=nodes,
            device=self._device,
            custom_ops=self._custom_ops,
        )
        if not result.met:
            warn(
                f"no keep-dtype list for graph {graph.name!r} meets the tolerance "
                f"{result.tolerance:g}; the least error was {result.error:.3g}"
            )
        return result.keep if result.met else None

    def _warn_unmatched(self, entries: Iterable[str], source: str) -> None:
        if names := list(entries):
            graph = self._graph.name
            warn(f"no node of graph {graph!r} matches {some_names(names)}, from {source}")


def idle_profiling(options: ProfilingOptions, plan: Mapping[str, NodePlan]) -> Iterator[str]:
    """A remark on each option that will not have its effect."""
    if options.output is None:
        yield "no `output` names a folder, so the options write no file"
    if options.aic_metrics not in ESTIMATED_METRICS:
        yield (
            f"aic_metrics {options.aic_metrics} is not modelled, and adds nothing; "
            f"these are: {', '.join(ESTIMATED_METRICS)}"
        )
    if options.aicpu and not options.task_trace:
        yield "aicpu has no effect while task_trace is off"
    top = [name for name, node in plan.items() if not node.nested]
    forward, backward = options.fp_point, options.bp_point
    for key, name in (("fp_point", forward), ("bp_point", backward)):
        if name is None:
            continue
        if not options.training_trace:
            yield f"{key} is not marked while training_trace is off"
        elif name not in plan:
            shown = name[:200]
            yield f"{key} is not marked: no node matches {shown!r}{did_you_mean(shown, top)}"
        elif plan[name].nested:
            yield f"{key} is not marked: {name[:200]!r} lies in a branch or a loop's body"
    if forward in top and backward in top and top.index(backward) < top.index(forward):
        yield "bp_point runs before fp_point"
