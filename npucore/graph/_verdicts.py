"""The verdict on a session's step. Only one that goes out of range is compared with float32."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from npucore.contract.findings import Finding, Kind, ModelKind, Severity
from npucore.graph._engine import Overflow, Program, Replay, RunResult
from npucore.graph._engine.rounding import FORMATS
from npucore.graph._findings import unjudged
from npucore.graph._judge import Judge
from npucore.graph._pair import Case, Pair, output_errors
from npucore.graph._survey import Survey, non_finite_outputs, survey
from npucore.numerics.metrics import is_finite, tensors_in
from npucore.support.errors import NpuError

_VERBS: Mapping[str, str] = {
    Kind.OVERFLOW: "overflows",
    ModelKind.UNDERFLOW: "underflows",
    ModelKind.TOLERANCE: "loses precision",
}


class Verdicts:
    """What `check` would say of a program's steps."""

    def __init__(self, program: Program, tolerance: float) -> None:
        self._program, self._tolerance = program, tolerance
        self._overflows: dict[object, Sequence[Overflow]] = {}

    @cached_property
    def _judge(self) -> Judge:
        return Judge(Pair(self._program, self._tolerance))

    @cached_property
    def _alters_a_constant(self) -> bool:
        """Whether a constant is out of range, or may be an Inf or NaN that becomes a number."""
        program, source = self._program, self._program.source
        if program.constants_out_of_range:
            return True
        clips = program.saturates or (program.precision and program.precision.weight_clip)
        return bool(clips) and not is_finite([source.literals, source.fills])

    def judge(
        self, feeds: Mapping[str, Any], replay: Replay, result: RunResult
    ) -> tuple[Finding, ...]:
        """The findings of a step."""
        evident = bool(result.overflows) or _at_a_limit(result.outputs)
        if not (evident or result.non_finite or self._alters_a_constant):
            return ()
        try:
            return self._compare(Case(lambda: feeds, replay), result)
        except NpuError as error:
            # The step itself succeeded, and must not fail because float32 cannot run it.
            return (unjudged(self._judge.pair, result.overflows, str(error)),) if evident else ()

    def _compare(self, case: Case, result: RunResult) -> tuple[Finding, ...]:
        pair = self._judge.pair
        exact = pair.reference.run(case.load(), case.replay)
        errors = output_errors(self._program.graph, result, exact)
        latest = {each.node: each for each in result.overflows}
        # Only the nodes' values tell an overflow from a mask, and that is asked once for each kind.
        kind = (*pair.wrong_outputs(errors), None, *latest, None, *result.non_finite)
        if kind not in self._overflows:
            suspect = latest or result.non_finite
            self._overflows[kind] = survey(pair, case, {}).overflows if suspect else ()
        step = Survey(
            case=case,
            errors=errors,
            overflows=[latest.get(each.node, each) for each in self._overflows[kind]],
            non_finite=non_finite_outputs(exact),
            first_sign=next(iter(result.non_finite), None),
        )
        # A mask alone does not make a step stand out from those that are not compared.
        grave = step.is_lost or bool(step.overflows)
        findings = self._judge.findings([step], of_constants=False)
        return tuple(_of_a_step(self._program, each, grave) for each in findings)


def _of_a_step(program: Program, finding: Finding, grave: bool) -> Finding:
    """The journal merges by message, so what changes from step to step goes in the hint."""
    who = f"{program.plan[finding.node or ''].op_type} in graph {program.graph.name!r}"
    if finding.kind == ModelKind.NON_FINITE:
        message = f"{who} puts Inf or NaN in an output, as it does in float32"
    else:
        harm = "and harms an" if finding.severity is Severity.ERROR else "but harms no"
        message = f"{who} {_VERBS[finding.kind]}, {harm} output"
    # Other steps may lose as much precision and are not compared, so that is left to `check`.
    excused = finding.kind == ModelKind.TOLERANCE and not grave
    severity = Severity.WARNING if excused else finding.severity
    hint = f"{finding.message}; {finding.hint}"
    return replace(finding, severity=severity, message=message, hint=hint)


def _at_a_limit(outputs: Mapping[str, Any]) -> bool:
    """Whether an output holds Inf, NaN, or the largest number of a type."""
    for tensor in tensors_in(dict(outputs)):
        sizes = np.abs(tensor)
        if not (peak := float(sizes.max(initial=0))) < FORMATS["bfloat16"].largest:
            return True
        if peak >= (half := FORMATS["float16"].largest) and (sizes == half).any():
            return True
    return False
