"""Puts the verdict on a model into words."""

import math
from collections.abc import Sequence

from npucore.contract.findings import Finding, Kind, ModelKind, Severity
from npucore.graph._blame import Cause, Culprit
from npucore.graph._engine import ConstantOutOfRange, NodePlan, Overflow
from npucore.graph._engine.rounding import FORMATS, HF32
from npucore.graph._pair import HANDED, Case, Pair
from npucore.graph._survey import Survey

_KINDS = {
    Cause.OVERFLOW: Kind.OVERFLOW,
    Cause.SATURATION: Kind.OVERFLOW,
    Cause.CLIPPING: Kind.OVERFLOW,
    Cause.UNDERFLOW: ModelKind.UNDERFLOW,
    Cause.LOST_PRECISION: ModelKind.TOLERANCE,
    Cause.ACCUMULATION: ModelKind.TOLERANCE,
}
_QUANTIZERS = ("QuantizeLinear", "DynamicQuantizeLinear")
_TUNE = "`npucore model tune` finds the nodes to keep in float32"
_MASK = "if it is a mask, export the model with one that fits, such as -10000"


def wrong_output(pair: Pair, survey: Survey, culprit: Culprit, later: int) -> Finding:
    """The error for a culprit, after which `later` nodes overflow too."""
    fault, harm = _fault(pair, survey, culprit), _harm(pair, survey, culprit.outputs)
    message, hint = _in(survey.case, f"{fault}; {harm}{_also(later)}"), _cure(pair, culprit)
    return _finding(pair, _KINDS[culprit.cause], culprit.node, message, hint, Severity.ERROR)


def harmless(pair: Pair, case: Case, first: Overflow, later: int) -> Finding:
    """The warning for overflows that harm no output."""
    if math.isfinite(first.magnitude):
        plan = pair.program.plan[first.node]
        what = f"{_reaches(plan, first.magnitude)}, and {_range(first.dtype)}"
    else:
        what = f"computes an Inf or NaN in {first.dtype} where float32 has a number"
    message = f"{first.op_type} {what}; alone, that harms no output with these inputs{_also(later)}"
    hint = "other inputs may differ, so try more of the real ones"
    return _finding(pair, Kind.OVERFLOW, first.node, _in(case, message), hint, Severity.WARNING)


def out_of_range(pair: Pair, constant: ConstantOutOfRange) -> Finding:
    """The warning for a constant that is no culprit's."""
    holds = f"the constant {constant.name} holds {constant.value:.6g}"
    message = f"{holds}, and {_range(constant.dtype)}"
    return _finding(pair, Kind.OVERFLOW, constant.node, message, _MASK, Severity.WARNING)


def non_finite(pair: Pair, case: Case, node: str, outputs: Sequence[str]) -> Finding:
    """The warning for an Inf or NaN that the model makes in float32 too."""
    message = (
        f"{pair.program.plan[node].op_type} gives Inf or NaN from finite inputs, in float32 too, "
        f"and it reaches {_some(outputs)}"
    )
    if pair.program.saturates:
        message += "; this SoC may put the largest number or 0 in its place"
    hint = "no precision fixes this, and those elements are not compared; check the model's inputs"
    return _finding(pair, ModelKind.NON_FINITE, node, _in(case, message), hint, Severity.WARNING)


def unjudged(pair: Pair, overflows: Sequence[Overflow], reason: str) -> Finding:
    """The error for a step that went out of range, and that float32 cannot run."""
    what = f"{overflows[0].op_type} overflows" if overflows else "an output is out of range"
    message = f"{what}, and the harm is not known, since in float32 {reason}"
    node = overflows[0].node if overflows else None
    return _finding(pair, Kind.OVERFLOW, node, message, "", Severity.ERROR)


def _finding(
    pair: Pair, kind: str, node: str | None, message: str, hint: str, severity: Severity
) -> Finding:
    soc = pair.program.device.soc.name
    return Finding(kind=kind, severity=severity, message=message, hint=hint, soc=soc, node=node)


def _in(case: Case, message: str) -> str:
    return message if case.name is None else f"in sample {case.name}, {message}"


def _fault(pair: Pair, survey: Survey, culprit: Culprit) -> str:
    plan, dtype = pair.program.plan[culprit.node], culprit.dtype
    op = plan.op_type
    shown = "HF32" if dtype == HF32 else dtype
    match culprit.cause:
        case Cause.OVERFLOW:
            parts = []
            if constant := culprit.constant:
                parts.append(f"takes the constant {constant.name} of {constant.value:.6g}")
            if culprit.magnitude is not None:
                seen = (each.magnitude for each in survey.overflows if each.node == culprit.node)
                parts.append(_reaches(plan, next(seen, culprit.magnitude)))
            return f"{op} {' and '.join(parts)}, and {_range(dtype)}"
        case Cause.SATURATION:
            return f"{op} meets an Inf or NaN, and saturation in {shown} makes a number of it"
        case Cause.CLIPPING:
            return f"{op} takes a constant Inf, which becomes the largest number of {shown}"
        case Cause.UNDERFLOW:
            least = FORMATS[dtype].least_normal
            return f"{op} has values that underflow: {shown} loses digits below {least:.3g}"
        case Cause.LOST_PRECISION:
            return f"{op} rounds to {shown}, and loses digits that the model needs"
        case Cause.ACCUMULATION:
            return f"the rounding errors of many nodes add up, and pass the tolerance at this {op}"


def _harm(pair: Pair, survey: Survey, outputs: Sequence[str]) -> str:
    if survey.failure:
        return f"after that, {survey.failure}"
    first, *others = sorted(outputs, key=lambda name: -survey.errors[name].relative)
    error = survey.errors[first]
    if error.non_finite:
        what = "holds Inf or NaN where float32 has numbers"
    elif error.relative == math.inf:
        what = "has another shape than in float32"
    else:
        what = f"has an error of {error.relative:.3g}, above the tolerance {pair.tolerance:g}"
    more = "1 more output is" if len(others) == 1 else f"{len(others)} more outputs are"
    return f"{_some([first])} {what}" + f", and {more} wrong" * bool(others)


def _cure(pair: Pair, culprit: Culprit) -> str:
    if culprit.cause is Cause.SATURATION:
        return "keep the model from making it, as with a small number added to a divisor"
    nodes = pair.program.source.nodes.values()
    if culprit.cause.is_rounding and any(each.op_type in _QUANTIZERS for each in nodes):
        return (
            "in a quantized model a small rounding changes whole codes, so also compare both with "
            f"the model before quantization; or {_TUNE}"
        )
    if culprit.dtype == HF32:
        return "switch HF32 off, as `--no-hf32` does"
    if culprit.cause is Cause.OVERFLOW and culprit.dtype == "float32":
        return "no precision fixes this; scale or shift the values before this node"
    if culprit.cause is not Cause.ACCUMULATION and not pair.keepable([culprit.node]):
        why = pair.keeping([culprit.node]).plan[culprit.node].why
        return f"a keep-dtype list does not change this node's type ({why}), so change the model"
    return f"{_MASK}; or {_TUNE}" if culprit.constant else _TUNE


def _reaches(plan: NodePlan, magnitude: float) -> str:
    where = f" in its tensors or in its {' or '.join(plan.inner)}" * bool(plan.inner)
    return f"reaches {magnitude:.6g}{where}"


def _some(outputs: Sequence[str]) -> str:
    first = outputs[0] if outputs[0].startswith(HANDED) else f"output {outputs[0]!r}"
    return first + f" and {len(outputs) - 1} more" * (len(outputs) > 1)


def _also(later: int) -> str:
    more = "1 later node overflows" if later == 1 else f"{later} later nodes overflow"
    return f"; {more} too" * bool(later)


def _range(dtype: str) -> str:
    return f"{dtype} ends at {FORMATS[dtype].largest:.6g}"
