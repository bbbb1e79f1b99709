"""Decides what is an error and what a warning, for `check` and for a session's steps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from npucore.contract.findings import Finding, Kind, ModelKind, Severity
from npucore.graph import _findings
from npucore.graph._blame import Culprit, culprits, origins
from npucore.graph._engine import Overflow, Program, Replay, RunResult
from npucore.graph._engine.rounding import FORMATS
from npucore.graph._pair import Case, Pair, output_errors
from npucore.graph._survey import Survey, non_finite_outputs, survey
from npucore.numerics.metrics import is_finite, tensors_in
from npucore.support.errors import NpuError

# Of the samples that fail in different ways, this many are searched for their cause.
_SAMPLES_BLAMED = 3
_VERBS: Mapping[str, str] = {
    Kind.OVERFLOW: "overflows",
    ModelKind.UNDERFLOW: "underflows",
    ModelKind.TOLERANCE: "loses precision",
}


class Judge:
    """A search for a cause takes many runs, so its answer also serves later runs that are alike."""

    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self._position = {name: at for at, name in enumerate(pair.program.plan)}
        self._culprits: dict[object, list[Culprit]] = {}
        self._origins: dict[object, Mapping[str, Sequence[str]]] = {}

    def findings(self, surveys: Sequence[Survey], *, of_constants: bool) -> list[Finding]:
        """One verdict over the runs, errors first. `of_constants` adds the harmless ones."""
        pair, at = self.pair, self._position
        findings: list[Finding] = []
        blamed: dict[str, Culprit] = {}
        harmless: dict[str, tuple[Case, Overflow]] = {}
        for one, found in self._blame(surveys):
            for culprit in found:
                if blamed.setdefault(culprit.node, culprit) is culprit:
                    later = sum(at[each.node] > at[culprit.node] for each in one.overflows)
                    findings.append(_findings.wrong_output(pair, one, culprit, later))
            first = min(at[culprit.node] for culprit in found)
            harmless |= {e.node: (one.case, e) for e in one.overflows if at[e.node] < first}
        for one in reversed(surveys):
            if not pair.wrong_outputs(one.errors):
                harmless |= {each.node: (one.case, each) for each in one.overflows}
        if nodes := sorted(harmless.keys() - blamed.keys(), key=at.__getitem__):
            findings.append(_findings.harmless(pair, *harmless[nodes[0]], len(nodes) - 1))
        findings += self._shared_with_float32(surveys)
        guilty = {culprit.constant for culprit in blamed.values()}
        constants = pair.program.constants_out_of_range if of_constants else ()
        return findings + [_findings.out_of_range(pair, c) for c in constants if c not in guilty]

    def _blame(self, surveys: Sequence[Survey]) -> Iterator[tuple[Survey, list[Culprit]]]:
        """The worst of the failed runs stands for those with its overflows and wrong outputs."""
        kinds: dict[object, Survey] = {}
        for one in sorted(surveys, key=lambda each: -each.error):
            if wrong := self.pair.wrong_outputs(one.errors):
                overflowed = (each.node for each in one.overflows)
                kinds.setdefault((*wrong, one.is_lost, one.first_sign, *overflowed), one)
        for kind, one in list(kinds.items())[:_SAMPLES_BLAMED]:
            if kind not in self._culprits:
                self._culprits[kind] = list(culprits(self.pair, one))
            yield one, self._culprits[kind]

    def _shared_with_float32(self, surveys: Sequence[Survey]) -> Iterator[Finding]:
        named: set[str] = set()
        for one in filter(lambda each: each.non_finite, surveys):
            feeds = self.pair.program.graph._check_with_variables(one.case.load())
            kind = (*one.non_finite, None, *(n for n, v in feeds.items() if not is_finite(v)))
            if kind not in self._origins:
                self._origins[kind] = origins(self.pair, one.case, one.non_finite)
            for node, outputs in self._origins[kind].items():
                if node not in named:
                    named.add(node)
                    yield _findings.non_finite(self.pair, one.case, node, outputs)


class Verdicts:
    """What `check` would say of a session's steps. Only one that goes out of range is compared."""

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
            return (
                (_findings.unjudged(self._judge.pair, result.overflows, str(error)),)
                if evident
                else ()
            )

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
