"""Runs a model's samples through a `Session`, whose listeners therefore see them."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from npucore.contract.findings import Finding
from npucore.device import current_device
from npucore.device.scopes import configure
from npucore.diagnostics.journal import Journal
from npucore.graph._engine import Precision
from npucore.graph._graph import Graph
from npucore.graph._infer import session_options
from npucore.graph._messages import about, some_names
from npucore.graph._runtime import plugin_init
from npucore.graph._session import Session


class SampleJournal(Journal):
    """Has one finding for a fault that several samples show, which names those samples."""

    def __init__(self) -> None:
        super().__init__()
        self.sample = ""
        self._first: dict[object, Finding] = {}
        self._samples: dict[object, dict[str, None]] = {}

    def record(
        self, soc: str, findings: Iterable[Finding] = (), silenced: Iterable[Finding] = ()
    ) -> None:
        super().record(soc, map(self._as_first, findings), map(self._as_first, silenced))

    def named(self, finding: Finding) -> Finding:
        first, *others = self._samples[_fault(finding)]
        if not first:
            return finding
        also = f"; also in {some_names(others)}" if others else ""
        return replace(finding, message=f"in sample {first}, {finding.message}{also}")

    def _as_first(self, finding: Finding) -> Finding:
        self._samples.setdefault(_fault(finding), {})[self.sample] = None
        first = self._first.setdefault(_fault(finding), finding)
        is_later = next(iter(self._samples[_fault(finding)])) != self.sample
        return replace(first, count=finding.count) if is_later else finding


def _fault(finding: Finding) -> object:
    return finding.kind, finding.severity, finding.kernel, finding.node


def run_samples(
    graph: Graph,
    samples: Mapping[str, Mapping[str, Any]],
    precision: Precision,
    tolerance: float,
    seed: int,
    journal: SampleJournal,
    take: Callable[[str, Mapping[str, Any]], None],
) -> None:
    """One step for each sample, whose outputs go to `take`. `journal` gets the findings."""
    device = current_device()
    with configure(device.soc, device.options, journal), plugin_init() as runtime:
        runtime.saturation_mode = device.saturation_mode
        with Session(session_options(precision, tolerance, seed)) as session:
            session.add_graph(0, graph)
            for name in samples:
                journal.sample = name
                feeds = samples[name]
                with about(f"sample {name}") if name else nullcontext():
                    outputs = session.run_graph(0, feeds)
                take(name, outputs)
