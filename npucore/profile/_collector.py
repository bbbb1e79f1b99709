"""Gathers timelines from any thread, up to a limit, and keeps the totals of all."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

from npucore.contract.launch import LaunchView
from npucore.contract.observer import Observer
from npucore.contract.rates import Rates
from npucore.contract.sessions import SessionView
from npucore.profile._launches import LaunchTimer
from npucore.profile._timeline import Timeline, TotalsKey
from npucore.profile._totals import Totals
from npucore.support.errors import UsageError

MAX_SLICES = 200_000


class Collector:
    """Timelines in the order in which they ended. Each counts as a slice itself."""

    def __init__(self, *, keeps_slices: bool = True) -> None:
        self.timelines: list[Timeline] = []
        self.totals: dict[TotalsKey, Totals] = {}
        self.dropped = 0
        self.on_change: Callable[[], None] = lambda: None
        self._limit = self.room = MAX_SLICES if keeps_slices else 0
        self._notes: dict[str, None] = {}
        self._lock = threading.Lock()

    @property
    def held(self) -> int:
        """How many slices are kept."""
        return self._limit - self.room

    @property
    def notes(self) -> list[str]:
        """Warnings about what the timelines leave out."""
        notes = list(self._notes)
        if self.dropped and self._limit:
            notes.append(
                f"the timeline is cut short: it holds at most {self._limit:,} slices, and "
                f"{self.dropped:,} more are left out; a summary still covers them all"
            )
        return notes

    def note(self, text: str) -> None:
        self._notes[text] = None

    def add(self, timeline: Timeline) -> None:
        key = timeline.key
        with self._lock:
            if key not in self.totals:
                self.totals[key] = Totals(timeline)
            self.totals[key].add(timeline)
            if not self.room:
                self.dropped += 1 + len(timeline.slices) + timeline.dropped
                return
            kept = _trimmed(timeline, self.room - 1)
            self.timelines.append(kept)
            self.room -= 1 + len(kept.slices)
            self.dropped += kept.dropped
        self.on_change()


def _trimmed(timeline: Timeline, count: int) -> Timeline:
    if (excess := len(timeline.slices) - count) <= 0:
        return timeline
    earliest = sorted(timeline.slices, key=lambda piece: piece.start)[:count]
    return replace(timeline, slices=earliest, dropped=timeline.dropped + excess)


def rates_for(run: LaunchView | SessionView, collectors: Sequence[Collector]) -> Rates | None:
    """The SoC's rates. If it has none, the collectors are told why."""
    soc = run.soc
    reason = (
        f"nothing on {soc.name} is timed: its backend, {soc.backend}, gives no rates "
        "(it does not answer npucore_rates)"
    )
    try:
        if (rates := run.hooks.npucore_rates(soc=soc)) is not None:
            return cast("Rates", rates)
    except UsageError as error:
        reason = str(error)
    for collector in collectors:
        collector.note(reason)
    return None


def timer_for(launch: LaunchView, collectors: Sequence[Collector]) -> Observer | None:
    """What times the launch for each of the collectors."""
    if (rates := rates_for(launch, collectors)) is None:
        return None

    def done(timeline: Timeline) -> None:
        for collector in collectors:
            collector.add(timeline)

    return LaunchTimer(launch, rates, done, max(each.room for each in collectors))


class NodeKernels:
    """The timelines of the kernels that each custom op of a graph launches in one step."""

    def __init__(self, rates: Rates, room: int) -> None:
        self.launched: defaultdict[str, list[Timeline]] = defaultdict(list)
        self._rates, self._room = rates, room

    def timer(self, launch: LaunchView, node: str) -> Observer:
        def done(timeline: Timeline) -> None:
            self.launched[node].append(timeline)
            self._room = max(0, self._room - len(timeline.slices))

        return LaunchTimer(launch, self._rates, done, self._room)
