"""Lets other cores run while one polls memory, and proves it when the polling can never end.

A loop is stuck if all that steers it recurs while memory stays the same and no other core runs.
Attempts at proof come at doubling intervals, so a finite loop hardly pays for them.
A very long loop with no proof gets the cache evictions that it may be waiting for.
"""

import hashlib
import sys
from collections.abc import Generator, Iterable, Mapping
from types import FrameType
from typing import TYPE_CHECKING, Any, Protocol

from npucore.contract.errors import UsageError
from npucore.contract.findings import Kind, Site
from npucore.machine.cache import ScalarCache
from npucore.machine.core import Core
from npucore.machine.scheduler import Wait
from npucore.numerics.dtypes import Array
from npucore.numerics.sizes import round_up

if TYPE_CHECKING:
    from npucore.machine.launch import Launch

_FIRST_TURN = 8
_LONGEST_TURN = 256
_FIRST_PROOF = 512
# A proof looks for a cycle no longer than this fraction of the iterations so far.
_SEARCH_SHARE = 16
# Long enough for a queue to have handed out each of its buffers twice.
_CONFIRMING_ITERATIONS = 128
_EVICTION_INTERVAL = 16384
_FLUSH_HINT = "call data_cache_clean_and_invalid after each store and before each read"


class Steering(Protocol):
    """A front end's knowledge of one loop."""

    may_write: bool

    @property
    def polls(self) -> bool:
        """Whether the test depends on memory that the loop reads."""

    @property
    def primed(self) -> bool:
        """Whether the first test uses what was read from global memory before the loop."""

    def snapshot(self, variables: Mapping[str, Any]) -> object:
        """All but memory that decides what the loop does next, or None if that is unknown."""


class _Pollers:
    """What the loops of one launch share."""

    def __init__(self, launch: "Launch") -> None:
        self.launch = launch
        self.turns = 0
        self.evictions = 0
        self.proving: set[Core] = set()
        self.stuck: set[Core] = set()

    def global_digest(self) -> bytes:
        memory = self.launch.memory
        regions = [argument.region for argument in self.launch.spec.arguments]
        regions += [memory.find(allocation.address) for allocation in memory.allocations()]
        return _digest(r.storage.data[r.start : r.stop] for r in regions if r is not None)

    def others_can_run(self) -> bool:
        scheduler = self.launch.scheduler
        waits = (scheduler.waits.get(core) for core in scheduler.cores if core not in self.stuck)
        return any(wait is None or wait.over() for wait in waits)

    def shared_with_processes(self) -> bool:
        memory = self.launch.memory
        for allocation in memory.allocations():
            try:
                memory.share(allocation)
            except UsageError:
                continue
            return True
        return False


class LoopWatch:
    """One run of a `while` loop. The loop's own frame calls `again` before each test."""

    __slots__ = (
        "_core",
        "_count",
        "_due",
        "_eviction_due",
        "_proof",
        "_proof_due",
        "_site",
        "_steering",
    )

    def __init__(self, core: Core, site: Site, steering: Steering) -> None:
        self._core = core
        self._site = site
        self._steering = steering
        core.launch.scheduler.ordered_by_memory = True
        self._restart()
        if steering.polls:
            for begin in core.watchers.begin_polling:
                begin(steering.primed)

    def leave(self) -> None:
        if self._steering.polls:
            for end in self._core.watchers.end_polling:
                end()

    def again(self) -> bool:
        self._core.site = self._site
        self._count += 1
        if self._count >= self._due:
            self._attend(sys._getframe(1))
        return True

    def _restart(self) -> None:
        self._count = 0
        self._due = _FIRST_TURN
        self._proof_due = _FIRST_PROOF
        self._eviction_due = _EVICTION_INTERVAL
        self._proof: Generator[None, object, bool] | None = None

    def _attend(self, frame: FrameType) -> None:
        pollers = self._core.launch.state(_Pollers)
        if self._proof is None:
            if self._count >= self._eviction_due:
                self._eviction_due = self._count + _EVICTION_INTERVAL
                pollers.evictions += 1
                # The loop may have a timeout, so this is no proof of a hang.
                self._evict(Kind.NOT_PORTABLE)
            # A short inner loop must not spoil the proof of the loop around it.
            if self._core not in pollers.proving or self._count >= _FIRST_PROOF:
                pollers.turns += 1
                self._core.launch.scheduler.give_way()
            if self._count < self._proof_due:
                self._due = self._count + min(self._count, _LONGEST_TURN)
                return
            self._core.state(ScalarCache).notes_stale_reads = True
            self._proof = self._prove(pollers)
            next(self._proof)
        try:
            self._proof.send(self._steering.snapshot(frame.f_locals))
        except StopIteration as outcome:
            self._proof = None
            self._proof_due = 2 * self._count
            if outcome.value:
                self._sleep(pollers)
                self._restart()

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

    def _prove(self, pollers: _Pollers) -> Generator[None, object, bool]:
        """Is sent one snapshot per iteration, and returns whether the loop is stuck."""
        core, turns = self._core, pollers.turns
        pollers.proving.add(core)
        try:
            return (yield from self._repeats(pollers)) and pollers.turns == turns
        finally:
            pollers.proving.discard(core)

    def _repeats(self, pollers: _Pollers) -> Generator[None, object, bool]:
        first = yield
        if first is None or pollers.shared_with_processes():
            return False
        period = 1
        while (yield) != first:
            period += 1
            if period > self._count // _SEARCH_SHARE:
                return False
        memory = self._memory(pollers)
        # Another core may be waiting for a value that the loop writes only in passing.
        for _ in range(period - 1):
            yield
            if self._steering.may_write and self._memory(pollers) != memory:
                return False
        if (yield) != first or self._memory(pollers) != memory:
            return False
        for step in range(1, round_up(_CONFIRMING_ITERATIONS, period) + 1):
            if (yield) != first and not step % period:
                return False
        return self._memory(pollers) == memory

    def _memory(self, pollers: _Pollers) -> tuple[bytes, bytes]:
        core = self._core
        on_chip = [core.storage(space).data for space in core.kind.spaces]
        return pollers.global_digest(), _digest([*on_chip, *core.state(ScalarCache).contents()])

    def _sleep(self, pollers: _Pollers) -> None:
        """Block until global memory changes. If it never can, the scheduler reports that."""
        core = self._core
        before, evictions = pollers.global_digest(), pollers.evictions
        asked = 0

        def overdue() -> bool:
            # Beside a loop that runs on and on, the scheduler would never see the deadlock.
            return pollers.evictions != evictions and core.state(ScalarCache).may_hold_up()

        def changed() -> bool:
            nonlocal asked
            asked += 1
            if overdue():
                return True
            # A digest is dear, so while others make progress it is taken ever more rarely.
            if asked.bit_count() > 1 and pollers.others_can_run():
                return False
            return pollers.global_digest() != before

        def explain() -> tuple[str, str]:
            for holder in (core, *core.launch.scheduler.cores):
                if holder.state(ScalarCache).hides_changes():
                    return (
                        f"the scalar cache of {holder.name} no longer agrees with global memory",
                        _FLUSH_HINT,
                    )
            return (
                "the loop repeats the same steps on memory that no other core can still change",
                "check that the loop reads its flag afresh, and that some core sets that flag",
            )

        pollers.turns += 1
        pollers.stuck.add(core)
        core.launch.scheduler.block(core, Wait("the end of a while loop", changed, explain))
        pollers.stuck.discard(core)
        if overdue():
            self._evict(Kind.DEADLOCK)


def _digest(pieces: Iterable[Array]) -> bytes:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece.data)
    return digest.digest()
