"""The event ids that queues need: each buffer holds one while it is free."""

from itertools import accumulate

from npucore.ascendc.buffers.arena import budget, lines_of
from npucore.ascendc.buffers.queues import Queue
from npucore.contract.findings import Kind, Site
from npucore.contract.observer import Claim
from npucore.machine.core import Core
from npucore.machine.events import Event


class EventBudget:
    """The queues that share one event. Its verdict waits until all of them are known."""

    def __init__(self, core: Core, event: Event) -> None:
        self._core = core
        self._event = event
        self._limit = core.chip.rules.event_ids
        self._preset = core.kind.preset_events.get((event.source, event.destination), 0)
        self._claims: dict[Queue, Claim] = {}
        # The most that were set up at once, if that was too many.
        self._peak: dict[Queue, Claim] = {}
        # Those of one TPipe or pool, if even they were too many.
        self._too_many: list[Queue] = []
        self._ran_out_at: Site | None = None

    def add(self, added: Queue, claim: Claim) -> None:
        self._claims = {queue: held for queue, held in self._claims.items() if queue.holds_ids}
        self._claims[added] = claim
        total = _buffers(self._claims)
        if total <= self._limit - self._preset or total <= _buffers(self._peak):
            return
        if not self._peak:
            self._event.on_exhausted = self._run_out
            self._core.launch.reporter.defer(self._core, self._judge)
        self._peak = self._claims
        siblings = {q: held for q, held in self._claims.items() if q.supplier is added.supplier}
        if _buffers(siblings) > self._limit:
            self._too_many = list(siblings)

    def _run_out(self) -> None:
        self._ran_out_at = self._ran_out_at or self._core.site

    def _judge(self) -> None:
        # Queues that take turns are fine, as long as each gives its ids back in time.
        overfull = self._too_many and not any(queue.yields_ids for queue in self._too_many)
        if not (overfull or self._ran_out_at):
            return
        core, claims, room = self._core, list(self._peak.values()), self._limit - self._preset
        totals = accumulate(claim.count for claim in claims)
        places = lines_of(core, (c for c, n in zip(claims, totals, strict=True) if n > room))
        if self._ran_out_at:
            places.append(core.locate(self._ran_out_at, note="finds no id"))
        kept = f", of which the TPipe keeps {self._preset}" * bool(self._preset)
        core.report(
            Kind.CAPACITY,
            f"{_buffers(self._peak)} buffers each need an id of {self._event.name} while free, but "
            f"{core.chip.soc.name} has {self._limit}{kept}: {budget(claims, sizes=False)}",
            "use fewer buffers at this position, or merge queues and slice their tensors",
            locations=places,
        )


def _buffers(claims: dict[Queue, Claim]) -> int:
    return sum([claim.count for claim in claims.values()])
