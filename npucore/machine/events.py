"""Event flags: one bit per source pipe, destination pipe and id."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import Pipe, PipePair
from npucore.machine.context import Context
from npucore.machine.stalls import Pending, Stalls
from npucore.machine.watchers import Watchers


class Event:
    """The flags from one pipe to another, and the pool from which a TPipe takes their ids."""

    def __init__(self, events: "Events", source: Pipe, destination: Pipe) -> None:
        self.name = f"{source.name}_{destination.name}"
        self.source = source
        self.destination = destination
        self._events = events
        self._core = core = events.core
        self._held = events.stalls.held
        self._signal = events.watchers.signal
        self._wait = events.watchers.wait
        self._limit = core.chip.rules.event_ids
        self._first_system_id = self._limit - core.chip.rules.system_event_ids
        # By id: the observers' token, and where the flag was set.
        self._raised: dict[int, tuple[Any, Site]] = {}
        # Sets that found their flag already up. Keeping them spares a second, follow-on finding.
        self._surplus: dict[int, deque[tuple[Any, Site]]] = {}
        self._taken: set[int] = set()
        # Those of them that the kernel itself has taken, and not the library.
        self._reserved: set[int] = set()
        # By id: what to do about a flag that no set_flag of the kernel's own has left set.
        self.remedies: dict[int, str] = {}
        # Replaces the plain finding, if there is more to say when the ids run out.
        self.on_exhausted: Callable[[], None] | None = None

    def set(self, flag: int) -> None:
        """The kernel's own set_flag."""
        if not 0 <= flag < self._first_system_id:
            self._check_id(flag, self.source)
        self.raise_flag(flag)

    def wait(self, flag: int) -> None:
        """The kernel's own wait_flag."""
        if not 0 <= flag < self._limit:
            self._check_id(flag, self.destination)
        self.await_flag(flag)

    def raise_flag(self, flag: int) -> None:
        if self._held:
            step = Pending(self._core.site, partial(self._raise, flag), sets=self._label(flag))
            self._events.stalls.submit(self.source, step)
        else:
            self._raise(flag)

    def await_flag(self, flag: int) -> None:
        if self._held or not self._lower(flag):
            self._wait_later(flag)

    def free_id(self) -> int:
        """The lowest id that is not taken. It stays free."""
        flag = 0
        while flag in self._taken:
            flag += 1
        if flag >= self._limit:
            self._report_exhausted()
        return flag

    def take_id(self) -> int:
        flag = self.free_id()
        self._taken.add(flag)
        return flag

    def reserve_id(self) -> int:
        """Take an id for the kernel's own flags."""
        self._reserved.add(flag := self.take_id())
        return flag

    def release_id(self, flag: int) -> None:
        """Give back what `reserve_id` gave."""
        if flag not in self._reserved:
            held = flag in self._taken
            self._core.report(
                Kind.FLAG_MISUSE if held else Kind.NOT_PORTABLE,
                f"[[release_event_id]] of {self._label(flag)}, which "
                + ("the TPipe or a queue is using" if held else "[[alloc_event_id]] did not give"),
                "release each id from [[alloc_event_id]] once, with its event; an id from "
                "[[fetch_event_id]] needs no release",
            )
            return
        self._reserved.remove(flag)
        self._taken.discard(flag)

    def release_all_ids(self) -> None:
        self._taken.clear()
        self._reserved.clear()

    def post(self) -> int:
        """Take an id and set its flag, as a queue does. Written out, since it is hot."""
        taken = self._taken
        flag = 0
        while flag in taken:
            flag += 1
        taken.add(flag)
        if flag >= self._limit:
            self._report_exhausted()
        raised, signal = self._raised, self._signal
        if self._held or flag in raised:
            self.raise_flag(flag)
        else:
            raised[flag] = (signal(self.source), self._core.site)
        return flag

    def consume(self, flag: int) -> None:
        """Wait for a posted flag and release its id."""
        self._taken.discard(flag)
        raised, wait = self._raised, self._wait
        if self._held or self._surplus or flag not in raised:
            self.await_flag(flag)
        else:
            wait(self.destination, raised.pop(flag)[0])

    def pulse(self) -> None:
        """Set a free flag and wait for it at once, as the library's routines do."""
        if self._held or self._taken or self._raised:
            self.consume(self.post())
        else:
            self._wait(self.destination, self._signal(self.source))

    def pending(self) -> list[tuple[int, Site]]:
        """The flags that a set_flag has raised and no wait has cleared."""
        raised = self._raised
        return [(at, raised[at][1]) for at in raised if at not in self._taken] if raised else []

    def report_leftovers(self) -> None:
        for flag, (_, site) in self._raised.items():
            self._core.report(
                Kind.FLAG_MISUSE,
                f"{self._label(flag)} is still set when the kernel ends",
                self.remedies.get(flag)
                or f"add [[wait_flag]] {self.name} with that id before the end, or remove the set",
                locations=[self._core.locate(site, self.source)],
                vendor_code="ErrorSync3",
            )

    def _near_miss(self, flag: int) -> tuple[str, Site] | None:
        """A raised flag that may have been meant for this wait: its id or its event differs."""
        for event in self._events.values():
            for other, site in event.pending():
                if event is self or (other == flag and self._shares_pipes(event)):
                    return event._label(other), site
        return None

    def _shares_pipes(self, other: "Event") -> bool:
        reverse = (other.destination, other.source) == (self.source, self.destination)
        return reverse or other.destination is self.destination or other.source is self.source

    def _wait_later(self, flag: int) -> None:
        step = Pending(
            self._core.site,
            partial(self._lower, flag),
            waits_for=self._label(flag),
            near_miss=partial(self._near_miss, flag),
        )
        self._events.stalls.submit(self.destination, step)

    def _raise(self, flag: int) -> bool:
        raised = (self._signal(self.source), self._core.site)
        if flag in self._raised:
            self._report_second_set(flag)
            self._surplus.setdefault(flag, deque()).append(raised)
        else:
            self._raised[flag] = raised
        return True

    def _lower(self, flag: int) -> bool:
        raised = self._raised.pop(flag, None)
        if raised is None:
            return False
        self._wait(self.destination, raised[0])
        if flag in self._surplus:
            self._raised[flag] = self._surplus[flag].popleft()
            if not self._surplus[flag]:
                del self._surplus[flag]
        return True

    def _label(self, flag: int) -> str:
        return f"{self.name} id {flag}"

    def _check_id(self, flag: int, pipe: Pipe) -> None:
        if flag in self._reserved:
            return  # if it does not exist, alloc_event_id has said so
        here = [self._core.locate(pipe=pipe)]
        if not 0 <= flag < self._limit:
            self._core.report(
                Kind.FLAG_MISUSE,
                f"{self._label(flag)} does not exist: ids run from 0 to {self._limit - 1}",
                "reuse a few ids in turn, such as the index modulo 2",
                locations=here,
            )
        elif not self._taken.issuperset(range(flag)):
            self._core.report(
                Kind.NOT_PORTABLE,
                f"{self._label(flag)} is reserved for the system and for the flags that the "
                "compiler inserts, so on a card it can clash with them",
                f"use ids 0 to {self._first_system_id - 1}",
                locations=here,
            )

    def _report_exhausted(self) -> None:
        if self.on_exhausted is not None:
            self.on_exhausted()
            return
        self._core.report(
            Kind.CAPACITY,
            f"all {self._limit} ids of {self.name} are taken",
            "give each [[alloc_event_id]] its [[release_event_id]], or call [[free_all_event]] on "
            "a queue that is no longer in use",
        )

    def _report_second_set(self, flag: int) -> None:
        core = self._core
        hint = "wait for the first set, or use another id"
        if flag in self._taken and flag not in self._reserved:
            hint = "a queue, a library call or the TPipe itself uses this id too: take another"
        core.report(
            Kind.FLAG_MISUSE,
            f"{self._label(flag)} is set again before any wait has cleared it",
            self.remedies.get(flag)
            or f"{hint}; [[alloc_event_id]] reserves one, but [[fetch_event_id]] does not",
            locations=[
                core.locate(pipe=self.source),
                core.locate(self._raised[flag][1], self.source, "first set here"),
            ],
            vendor_code="ErrorSync4",
        )


class InertEvent(Event):
    """An event whose flags never run: the library drops them on this core."""

    def raise_flag(self, flag: int) -> None:
        """Nothing is set."""

    def await_flag(self, flag: int) -> None:
        """Nothing is waited for."""

    def post(self) -> int:
        self.raise_flag(0)
        return 0

    def pulse(self) -> None:
        self.consume(self.post())

    def _check_id(self, flag: int, pipe: Pipe) -> None:
        """No hardware sees the id."""


class BarrierEvent(InertEvent):
    """An event from a pipe to itself. Its set is a barrier, and so is its wait except on V."""

    def raise_flag(self, flag: int) -> None:
        self._core.barrier(self.source)

    def await_flag(self, flag: int) -> None:
        if self.source is not Pipe.V:
            self._core.barrier(self.source)


class UnguardedEvent(InertEvent):
    """The other kind of core's event, which the library sends to this one's hardware too."""

    def raise_flag(self, flag: int) -> None:
        report_unguarded(self._core, Kind.BAD_PARAMETER, f"the event {self.name}")


def report_unguarded(core: Context, kind: Kind, what: str) -> None:
    core.report(
        kind,
        f"an {core.kind.name} core has no pipe for {what}, and Ascend C does not drop the call "
        "there, so it can hang the card",
        "remove it, or keep it from this kind of core with [[ascend_is_aic]]() or "
        "[[ascend_is_aiv]]()",
    )


class HeldFlag:
    """One id that its holder keeps. To a queue it looks like an event that only ever gives it."""

    def __init__(self, event: Event) -> None:
        self.name, self.remedies = event.name, event.remedies
        self._event = event
        self._flag = event.take_id()

    def post(self) -> int:
        self._event.raise_flag(self._flag)
        return self._flag

    def consume(self, flag: int) -> None:
        self._event.await_flag(flag)


class Events(dict[PipePair, Event]):
    """A core's events, made on first use."""

    def __init__(self, core: Context, stalls: Stalls, watchers: Watchers) -> None:
        self.core, self.stalls, self.watchers = core, stalls, watchers

    def __missing__(self, pair: PipePair) -> Event:
        core = self.core
        source, destination = pair
        kind: type[Event]
        if pair in core.kind.unguarded_events:
            kind = UnguardedEvent
        elif source == destination and any(source in k.pipes for k in core.chip.rules.kinds):
            kind = BarrierEvent
        elif pair in core.kind.events:
            kind = Event
        elif any(pair in other.events for other in core.chip.rules.kinds):
            kind = InertEvent
        else:
            core.unsupported(
                f"the event {source.name}_{destination.name}",
                lambda chip: any(pair in other.events for other in chip.rules.kinds),
            )
        self[pair] = event = kind(self, source, destination)
        return event
