"""What the profiling options ask of a graph in vain."""

from collections.abc import Iterator, Mapping

from npucore.contract.sessions import ProfilingOptions
from npucore.graph._engine.plan import NodePlan
from npucore.support.errors import did_you_mean

ESTIMATED_METRICS = ("PipeUtilization", "ArithmeticUtilization", "Memory")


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
