"""FFTS: the counters with which the cores of a launch signal one another."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from npucore.contract.findings import Kind, Location
from npucore.contract.hardware import FftsRoute, FftsRules, Pipe, core_name
from npucore.machine.causality import Counts, Message, Past, merge
from npucore.machine.chip import Chip
from npucore.machine.core import Core
from npucore.machine.launch import Launch
from npucore.machine.scheduler import Wait, some_of


class _Set(NamedTuple):
    """One core's message, and where it was sent."""

    message: Message
    place: Location


class _Count(NamedTuple):
    """One unit of a counter."""

    route: FftsRoute
    sets: list[_Set]
    # All that the senders knew.
    past: Counts


@dataclass
class _History:
    """One core's sets of one flag."""

    latest: tuple[FftsRoute, _Set] | None = None
    # By the kind of core that they went to.
    counts: Counter[str] = field(default_factory=Counter)


def _own_sets(core: Core) -> defaultdict[int, _History]:
    return defaultdict(_History)


# A route, a flag, and the block, unless the route spans the launch.
_Meeting = tuple[FftsRoute, int, int | None]


class Ffts:
    """Gathers each route's messages, and counts them up at its receivers once all have come."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        rules = _rules_of(launch.chip)
        if rules is None:
            assert launch.running is not None
            launch.unsupported(
                "FFTS flags between cores",
                lambda chip: _rules_of(chip) is not None,
                locations=[launch.running.locate()],
            )
        self.rules = rules
        self._routes = {(route.mode, route.senders): route for route in rules.routes}
        # By sender: its sets for which other senders are still missing.
        self._gathering: dict[_Meeting, dict[str, deque[_Set]]] = {}
        # By core and flag. A counter's value is its length.
        self._counters: defaultdict[tuple[str, int], deque[_Count]] = defaultdict(deque)
        self._delivered: Counter[tuple[str, int]] = Counter()
        # By core and flag: the line of the first set that reached it.
        self._first_sets: dict[tuple[str, int], Location] = {}
        self._latest: dict[tuple[str, int], tuple[FftsRoute, Location]] = {}
        launch.scheduler.at_end.append(self._report_leftovers)

    def message(self, mode: int, flag: int) -> int:
        """The word that a set sends. Bits beyond the fields are dropped, as in Ascend C."""
        rules = self.rules
        return 1 | (mode & 3) << rules.mode_shift | flag % rules.flags << rules.flag_shift

    def send(self, core: Core, pipe: Pipe | None, message: int) -> None:
        """Send a message once `pipe` has drained. None stands for a core that is drained."""
        rules = self.rules
        mode, flag = message >> rules.mode_shift & 3, (message >> rules.flag_shift) % rules.flags
        self._warn_if_unscheduled(core)
        route = self._routes.get((mode, core.kind.name))
        if route is None:
            modes = [str(known) for known, kind in self._routes if kind == core.kind.name]
            core.report(
                Kind.FLAG_MISUSE,
                f"an {core.kind.name} core cannot set a cross-core flag in mode {mode}",
                f"its modes are {', '.join(modes)}; guard the call with [[ascend_is_aiv]]() or "
                "[[ascend_is_aic]]() if it is meant for the other type of core",
            )
            return
        if all(slot.kind.name != route.receivers for slot in self._launch.plan.slots):
            core.report(
                Kind.FLAG_MISUSE,
                f"in mode {mode} this set goes to an {route.receivers} core, and a kernel of type "
                f"{self._launch.spec.mode} has none",
                "give the kernel a [[kernel_type]] with both types of core",
            )
            return
        if not route.across_blocks and len(self._launch.plan.slots) == 1:
            core.report(
                Kind.NOT_PORTABLE,
                f"mode {mode} is not documented for a kernel of type {self._launch.spec.mode}; "
                "a block has one core there, so here the flag reaches only its sender",
                "give the kernel a [[kernel_type]] with both types of core, or use mode 0",
            )
        arrive = partial(self._arrive, core, pipe, route, flag)
        if pipe is None:
            arrive()
        else:
            core.when_reached(pipe, arrive)

    def wait(self, core: Core, flag: int, call: str = "") -> None:
        """Issue nothing more until the core's counter is positive, then take 1 from it."""
        self._warn_if_unscheduled(core)
        counter = self._counters[core.name, flag]
        if not counter:
            what = f"cross-core flag {flag}" + (f" of {call}" if call else "")
            wait = Wait(what, lambda: bool(counter), partial(self._explain, core, flag, call))
            self._launch.scheduler.block(core, wait)
        count, past = counter.popleft(), core.state(Past)
        past.learn(count.past)
        past.count_wait(flag)
        core.watchers.receive(*[sent.message.tokens for sent in count.sets])
        if not counter:
            del self._counters[core.name, flag]

    def taken(self, core: Core, flag: int) -> int:
        """How often this core has waited for the flag so far."""
        return core.state(Past).waits_for(flag)

    def received(self, name: str, flag: int) -> tuple[int, Location | None]:
        """How often the flag has reached the core of this name, and the first set's line."""
        return self._delivered[name, flag], self._first_sets.get((name, flag))

    def _arrive(self, core: Core, pipe: Pipe | None, route: FftsRoute, flag: int) -> None:
        block = None if route.across_blocks else core.block
        gathered = self._gathering.setdefault((route, flag, block), {})
        sent = _Set(core.state(Past).send(pipe), core.locate(pipe=pipe))
        self._compare_with_previous(core, route, flag, sent)
        gathered.setdefault(core.name, deque()).append(sent)
        slots = sum(slot.kind is core.kind for slot in self._launch.plan.slots)
        if len(gathered) < slots * (self._launch.spec.blocks if block is None else 1):
            return
        count = _Count(route, [queue.popleft() for queue in gathered.values()], {})
        for each in count.sets:
            merge(count.past, each.message.past)
        if ahead := {name: queue for name, queue in gathered.items() if queue}:
            self._gathering[route, flag, block] = ahead
        else:
            del self._gathering[route, flag, block]
        for number, receiver in self._cores(route.receivers, block):
            key = (receiver, flag)
            # Were the receiver as slow as the flags allow, it would have taken only the known.
            untaken = self._delivered[key] - count.past.get((number, receiver, flag), 0)
            if untaken >= self.rules.counter_limit:
                self._report_overflow(sent.place, receiver, flag)
            if untaken and (previous := self._latest[key])[0] is not route:
                self._report_mixed_modes(previous, (route, sent.place), receiver, flag)
            # An overflowing count is kept all the same, which spares a follow-on deadlock.
            self._counters[key].append(count)
            self._delivered[key] += 1
            self._first_sets.setdefault(key, count.sets[0].place)
            self._latest[key] = (route, sent.place)

    def _compare_with_previous(self, core: Core, route: FftsRoute, flag: int, sent: _Set) -> None:
        """Check a set against the core's last one of that id, unless that has been waited for."""
        history = core.state(_own_sets)[flag]
        previous, history.latest = history.latest, (route, sent)
        history.counts[route.receivers] += 1
        if previous is None:
            return
        before, last = previous
        if before is route and last.place.pipe == sent.place.pipe:
            return
        # Its receivers have waited for it if they have waited once for each of this core's sets.
        due = history.counts[before.receivers] - (route.receivers == before.receivers)
        waiters = list(self._cores(before.receivers, core.block))
        if before.receivers == core.kind.name:
            waiters = [(core.block, core.name)]
        if all(sent.message.past.get((*waiter, flag), 0) >= due for waiter in waiters):
            return
        places = [replace(last.place, note="sets it first"), sent.place]
        if before is not route:
            core.report(
                Kind.NOT_PORTABLE,
                f"cross-core flag {flag} is set in mode {route.mode} before its set in mode "
                f"{before.mode} is known to have been waited for, which the reference forbids",
                "give each mode its own id",
                locations=places,
            )
        elif core.watchers.overtakes(sent.message.tokens, last.message.tokens):
            core.report(
                Kind.NOT_PORTABLE,
                f"this set of cross-core flag {flag} can overtake the one before it, which waits "
                f"for {last.place.pipe}, and so release the first wait early; npucore takes them "
                "in order, and does not check the other order for races",
                "give each pipe its own id",
                locations=places,
            )

    def _cores(self, kind: str, block: int | None) -> Iterator[tuple[int, str]]:
        """The block and name of each core of this kind, in one block or in all."""
        launch = self._launch
        for number in range(launch.spec.blocks) if block is None else (block,):
            for slot in launch.plan.slots:
                if slot.kind.name == kind:
                    yield number, core_name(slot, number)

    def _explain(self, core: Core, flag: int, call: str) -> tuple[str, str]:
        scheduler = self._launch.scheduler
        sources = []
        for route in self.rules.routes:
            block = None if route.across_blocks else core.block
            senders = [name for _, name in self._cores(route.senders, block)]
            if route.receivers != core.kind.name or not senders:
                continue
            if gathered := self._gathering.get((route, flag, block)):
                missing = [name for name in senders if name not in gathered]
                line = next(iter(gathered.values()))[0].place.line
                cause = (
                    f"mode {route.mode} needs a set from each of {some_of(senders)}, and only "
                    f"{some_of(list(gathered))} sent one (line {line}); "
                    f"{scheduler.whereabouts(missing)}"
                )
                who = f"every {route.senders} core" + " of the block" * (block is not None)
                act = f"call {call}" if call else "set the flag"
                return cause, f"have {who} {act} equally often, even one with no work to do"
            if senders != [core.name]:
                sources.append((route.mode, senders))
        if not sources:
            return (
                "no other core of this launch can set it",
                "give the kernel a [[kernel_type]] with the cores that it waits for",
            )
        ways = " or ".join(f"{some_of(names)} in mode {mode}" for mode, names in sources)
        others = [name for _, names in reversed(sources) for name in names if name != core.name]
        cause = (
            f"no set is under way, and it would take one from {ways}; "
            f"{scheduler.whereabouts(list(dict.fromkeys(others)))}"
        )
        for (receiver, other), left in self._counters.items():
            if receiver == core.name and left:
                sent = left[0].sets[-1].place
                cause += f"; {sent.core} has set flag {other} (line {sent.line}), not yet taken"
        if call:
            return cause, f"have every core call {call} equally often"
        if not self._delivered[core.name, flag]:
            for sender in others:
                sets = (s for count in self._counters.get((sender, flag), ()) for s in count.sets)
                if own := next((s.place for s in sets if s.place.core == sender), None):
                    cause += f"; the mode of the set at line {own.line} sent it to {sender} itself"
                    return cause, "give that set a mode that reaches this core"
        return cause, "give each wait its own set of the same id, before the sender itself waits"

    def _report_leftovers(self) -> None:
        unused = [(flag, c.sets[-1]) for (_, flag), left in self._counters.items() for c in left]
        for (_, flag, _), gathered in self._gathering.items():
            unused += [(flag, sent) for queue in gathered.values() for sent in queue]
        for flag, sent in unused:
            self._launch.report(
                Kind.NOT_PORTABLE,
                f"no wait takes this set of cross-core flag {flag} before the kernel ends, and "
                "what that does to the next kernel is not documented",
                "wait for it before the end, or drop the last set",
                locations=[sent.place],
            )

    def _report_overflow(self, place: Location, receiver: str, flag: int) -> None:
        limit = self.rules.counter_limit
        self._launch.report(
            Kind.FLAG_MISUSE,
            f"this set can take the counter of cross-core flag {flag} on {receiver} past {limit}: "
            "nothing holds the sender back until the earlier sets have been waited for",
            f"have the receiver answer on another flag, and wait for that at least once in "
            f"{limit} sets",
            locations=[place],
        )

    def _report_mixed_modes(
        self,
        first: tuple[FftsRoute, Location],
        second: tuple[FftsRoute, Location],
        receiver: str,
        flag: int,
    ) -> None:
        sets = sorted((first, second), key=lambda each: each[0].mode)
        self._launch.report(
            Kind.FLAG_MISUSE,
            f"sets in modes {sets[0][0].mode} and {sets[1][0].mode} can both be in the counter of "
            f"cross-core flag {flag} on {receiver}, so a wait can take the wrong one",
            "give each mode its own id",
            locations=[replace(place, note=f"sets it in mode {each.mode}") for each, place in sets],
        )

    def _warn_if_unscheduled(self, core: Core) -> None:
        mode = self._launch.spec.mode
        if mode in self.rules.unscheduled:
            core.report(
                Kind.NOT_PORTABLE,
                f"cross-core flags and the hardware [[sync_all]] need the FFTS scheduler, which is "
                f"documented as off in a kernel of type {mode}",
                f"give the kernel the [[kernel_type]] MIX_{core.kind.name}_1_0, or MIX_AIC_1_2 if "
                "cube and vector cores work together",
            )


def _rules_of(chip: Chip) -> FftsRules | None:
    rules: FftsRules | None = chip.hooks.npucore_ffts_rules(soc=chip.soc)
    return rules
