"""Says where a SoC cannot give a model the types that it asks for."""

from collections import defaultdict

from npucore.contract.findings import Finding, Kind, Severity
from npucore.graph._engine import Placement, Program
from npucore.graph._engine.plan import lacked_types
from npucore.graph._engine.precision import graph_lack
from npucore.graph._messages import some_names, warn
from npucore.support.errors import lack_error

# The AI CPU casts this type, so the compiler can compute in another. It casts no smaller one.
_CAST_BY_THE_AI_CPU = "bfloat16"


def review_types(program: Program) -> tuple[Finding, ...]:
    """A warning for each type that the SoC lacks. Refuses one that the compiler would refuse."""
    users: dict[str, list[str]] = defaultdict(list)
    for name, plan in program.plan.items():
        if plan.lacked_type:
            users[plan.lacked_type].append(name)
    return tuple(_lacked_type(program, dtype, nodes) for dtype, nodes in users.items())


def warn_of_lacked_kernels(program: Program) -> None:
    """Warn of the nodes that were told to keep their type, which their op lacks on the AI Core."""
    nodes: dict[str, list[str]] = defaultdict(list)
    for name, plan in program.plan.items():
        if plan.lacked_kernel:
            fate = (
                "runs on the AI CPU, which is slow, or fails to compile if that lacks the op too"
                if plan.placement is Placement.AI_CPU
                else f"runs in {plan.dtype_in or plan.dtype_out}, although it is listed to be kept"
            )
            lack = f"no {plan.lacked_kernel} kernel for {plan.op_type}"
            nodes[f"{program.device.soc.name} has {lack}, so such a node {fate}"].append(name)
    for message, names in nodes.items():
        warn(f"{message}: {some_names(names)}")


def _lacked_type(program: Program, dtype: str, nodes: list[str]) -> Finding:
    first, others = nodes[0], len(nodes) - 1
    message, available_on = graph_lack(
        dtype, program.device, lambda rules: dtype not in lacked_types(rules)
    )
    more = f", and so {'does 1 other node' if others == 1 else f'do {others} other nodes'}"
    message = f"node {first[:200]!r} uses {dtype}{more * bool(others)}, but {message}"
    if dtype != _CAST_BY_THE_AI_CPU:
        raise lack_error(message, available_on)
    return Finding(
        kind=Kind.UNSUPPORTED,
        severity=Severity.WARNING,
        message=message,
        hint="here the AI CPU casts it, and the nodes compute in float16 or float32; ATC may "
        "refuse the model instead, so export it in one of those types",
        soc=program.device.soc.name,
        node=first,
        available_on=available_on,
    )
