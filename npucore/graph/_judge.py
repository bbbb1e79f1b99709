"""Decides what is an error and what a warning, for `check` and for a session's steps."""

from collections.abc import Iterator, Mapping, Sequence

from npucore.contract.findings import Finding
from npucore.graph import _findings
from npucore.graph._blame import Culprit, culprits, origins
from npucore.graph._engine import Overflow
from npucore.graph._pair import Case, Pair
from npucore.graph._survey import Survey
from npucore.numerics.metrics import is_finite

# Of the samples that fail in different ways, this many are searched for their cause.
_SAMPLES_BLAMED = 3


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
