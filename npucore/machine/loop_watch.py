"""Lets other cores run while a loop waits, and finds the loops that can never end.

A loop is stuck if all that steers it recurs while memory stays the same and no other core runs.
Attempts at proof come at doubling intervals, so a finite loop hardly pays for them. Without such
a proof, a loop is idle while all that its test depends on recurs. A launch in which only idle
loops run is ended after many turns.
"""

import hashlib
from collections.abc import Generator, Iterable
from types import TracebackType
from typing import Self, cast

from npucore.contract.findings import Kind, Site
from npucore.contract.launch import CoreView
from npucore.contract.loops import Polling, Steering
from npucore.machine.cache import ScalarCache
from npucore.machine.core import Core
from npucore.machine.launch import Launch
from npucore.machine.polls import CorePolls, LoopRun
from npucore.machine.scheduler import Wait
from npucore.machine.visibility import shared_with_processes
from npucore.numerics.dtypes import Array
from npucore.numerics.sizes import round_up

_FIRST_TURN = 8
_LONGEST_TURN = 256
_FIRST_PROOF = 512
# A proof looks for a cycle no longer than this fraction of the iterations so far.
_SEARCH_SHARE = 16
# Long enough for a queue to have handed out each of its buffers twice.
_CONFIRMING_ITERATIONS = 128
_EVICTION_INTERVAL = 8192
# The idle turns after which a launch ends; and if a rare branch could yet free another core.
_IDLE_TURNS = 1 << 15
_IDLE_TURNS_WITH_BRANCHES = 1 << 20
_STUCK_HINT = "check that the loop reads its flag in every turn, and that some core sets that flag"
_FLUSH_HINT = "call [[data_cache_clean_and_invalid]] after each store and before each read"


class _Loops:
    """What the loops of one launch share."""

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.evictions = 0
        self.stuck: set[CoreView] = set()
        self.idle: dict[Core, LoopWatch] = {}
        # Since anything but an idle loop last ran: their turns, and what the other cores wait for.
        self._idle_turns = 0
        self._waits: list[Wait | None] = []

    def global_digest(self) -> bytes:
        memory = self.launch.memory
        regions = [argument.region for argument in self.launch.spec.arguments]
        regions += [memory.find(allocation.address) for allocation in memory.allocations()]
        return _digest(r.storage.data[r.start : r.stop] for r in regions if r is not None)

    def others_can_run(self) -> bool:
        scheduler = self.launch.scheduler
        waits = (scheduler.waits.get(core) for core in scheduler.cores if core not in self.stuck)
        return any(wait is None or wait.over() for wait in waits)

    def count_idle_turns(self, turns: int) -> int:
        scheduler = self.launch.scheduler
        waits = [scheduler.waits.get(core) for core in scheduler.cores if core not in self.idle]
        resting = all(wait is not None and not wait.over() for wait in waits)
        if not resting or list(map(id, waits)) != list(map(id, self._waits)):
            self._idle_turns = 0
        self._waits = waits
        self._idle_turns += turns
        return self._idle_turns

    def wake(self, core: Core) -> None:
        """The core's loop has turned out not to be idle."""
        del self.idle[core]
        self._idle_turns = 0


class LoopWatch:
    """One run of a loop, as a context manager. The front end calls `again` before each turn.

    A loop without `steering` is sure to end. One with `polling` may be waiting for another core.
    """

    def __init__(
        self, core: Core, site: Site, steering: Steering | None, polling: Polling | None
    ) -> None:
        self._core = core
        self._site = site
        self._steering = steering
        self._polling = polling if core.launch.spec.polls else None
        self._run: LoopRun | None = None
        # What the test has depended on, each time that it was looked at.
        self._states: set[object] = set()
        self._restart()

    def __enter__(self) -> Self:
        if self._polling is not None:
            for begin in self._core.watchers.begin_polling:
                begin(self._polling.primed)
            self._run = self._core.state(CorePolls).enter(self._polling)
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        core = self._core
        if self._states and (loops := core.launch.state(_Loops)).idle.get(core) is self:
            loops.wake(core)
        if self._run is not None:
            core.state(CorePolls).leave(self._run, stopped=error is not None)
            for end in core.watchers.end_polling:
                end()

    def again(self) -> bool:
        self._core.site = self._site
        self._count += 1
        if self._count >= self._due:
            self._attend()
        if self._run is not None:
            self._run.turn += 1
        return True

    def _restart(self) -> None:
        self._count = 0
        self._due = _FIRST_TURN
        self._proof_due = _FIRST_PROOF
        self._eviction_due = _EVICTION_INTERVAL
        self._proof: Generator[None, object, bool] | None = None

    def _give_way(self) -> None:
        core, run = self._core, self._run
        scheduler = core.launch.scheduler
        # A short inner loop must not break the proof of the loop around it.
        if core not in scheduler.undisturbed or self._count >= _FIRST_PROOF:
            waits = run is not None and not run.scans and bool(run.sources)
            scheduler.give_way(core, run.flag_changed if run and waits else None)

    def _attend(self) -> None:
        loops, steering = self._core.launch.state(_Loops), self._steering
        if self._proof is None:
            if steering is not None and self._count >= _LONGEST_TURN:
                self._sample(loops, steering.test_snapshot())
                if self._count >= self._eviction_due:
                    self._eviction_due = self._count + _EVICTION_INTERVAL
                    loops.evictions += 1
                    # A loop that is not idle may have a timeout.
                    self._evict(Kind.DEADLOCK if self._core in loops.idle else Kind.NOT_PORTABLE)
            self._give_way()
            if steering is None or self._count < self._proof_due:
                self._due = self._count + min(self._count, _LONGEST_TURN)
                return
            self._core.state(ScalarCache).notes_stale_reads = True
            self._proof = self._prove(loops, steering.may_write)
            next(self._proof)
        assert steering is not None
        try:
            self._proof.send(steering.snapshot())
        except StopIteration as outcome:
            self._proof = None
            self._proof_due = 2 * self._count
            if outcome.value:
                self._sleep(loops)
                self._restart()

    def _sample(self, loops: _Loops, variables: object) -> None:
        """Find out whether the loop is idle, and end the launch if it has long been so."""
        if variables is None:
            return
        core = self._core
        loads, cache = self._run.loads if self._run else [], core.state(ScalarCache)
        state = (variables, *((load.storage, load.start, cache.peek(load)) for load in loads))
        if state not in self._states:
            self._states.add(state)
            if loops.idle.get(core) is self:
                loops.wake(core)
            return
        loops.idle.setdefault(core, self)
        turns, cores = loops.count_idle_turns(_LONGEST_TURN), core.launch.scheduler.cores
        branches = any(loop._steering and loop._steering.branches for loop in loops.idle.values())
        if turns < (_IDLE_TURNS_WITH_BRANCHES if branches and len(cores) > 1 else _IDLE_TURNS):
            return
        if not shared_with_processes(core.launch):
            core.fail(
                Kind.DEADLOCK,
                f"{core.name} stays in this loop: nothing that its test depends on has changed in "
                f"{turns:,} turns, and no core is at work on anything else; npucore stops here, "
                "without a proof that the loop is endless",
                _STUCK_HINT,
                locations=[
                    core.launch.scheduler.locate(each, "loops")
                    for each in sorted(cores, key=lambda each: each is not core)
                ],
            )

    def _evict(self, kind: Kind) -> None:
        core = self._core
        for read in core.state(ScalarCache).evict_overdue():
            core.report(
                kind,
                f"{core.name} loops on a value in its scalar cache that has changed in global "
                "memory; npucore evicts the line to go on, and a card may never do so",
                _FLUSH_HINT,
                locations=[core.locate(read)],
            )

    def _prove(self, loops: _Loops, may_write: bool) -> Generator[None, object, bool]:
        """Is sent one snapshot per iteration, and returns whether the loop is stuck."""
        scheduler = loops.launch.scheduler
        turns = scheduler.turns_taken
        scheduler.undisturbed.add(self._core)
        try:
            return (yield from self._repeats(loops, may_write)) and scheduler.turns_taken == turns
        finally:
            scheduler.undisturbed.discard(self._core)

    def _repeats(self, loops: _Loops, may_write: bool) -> Generator[None, object, bool]:
        first = yield
        if first is None or shared_with_processes(loops.launch):
            return False
        period = 1
        while (yield) != first:
            period += 1
            if period > self._count // _SEARCH_SHARE:
                return False
        memory = self._memory(loops)
        # Another core may be waiting for a value that the loop writes only in passing.
        for _ in range(period - 1):
            yield
            if may_write and self._memory(loops) != memory:
                return False
        if (yield) != first or self._memory(loops) != memory:
            return False
        for step in range(1, round_up(_CONFIRMING_ITERATIONS, period) + 1):
            if (yield) != first and not step % period:
                return False
        return self._memory(loops) == memory

    def _memory(self, loops: _Loops) -> tuple[bytes, bytes]:
        core = self._core
        on_chip = [core.storage(space).data for space in core.kind.spaces]
        return loops.global_digest(), _digest([*on_chip, *core.state(ScalarCache).contents()])

    def _sleep(self, loops: _Loops) -> None:
        """Block until global memory changes. If it never can, the scheduler reports that."""
        core = self._core
        before, evictions = loops.global_digest(), loops.evictions
        asked = 0

        def overdue() -> bool:
            # Beside a loop that runs on and on, the scheduler would never see the deadlock.
            return loops.evictions != evictions and core.state(ScalarCache).may_hold_up()

        def changed() -> bool:
            nonlocal asked
            asked += 1
            if overdue():
                return True
            # A digest is slow, so while others make progress it is taken ever more rarely.
            if asked.bit_count() > 1 and loops.others_can_run():
                return False
            return loops.global_digest() != before

        def explain() -> tuple[str, str]:
            for holder in (core, *cast("list[Core]", core.launch.scheduler.cores)):
                if holder.state(ScalarCache).hides_changes():
                    return (
                        f"the scalar cache of {holder.name} no longer agrees with global memory",
                        _FLUSH_HINT,
                    )
            cause = "the loop repeats the same steps on memory that no other core can still change"
            return cause, _STUCK_HINT

        loops.stuck.add(core)
        core.launch.scheduler.block(core, Wait("the end of a while loop", changed, explain))
        loops.stuck.discard(core)
        if overdue():
            self._evict(Kind.DEADLOCK)


def _digest(pieces: Iterable[Array]) -> bytes:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece.data)
    return digest.digest()
