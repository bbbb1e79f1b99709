"""Flags that a kernel makes itself: one core writes global memory, and another polls it.

A read is a poll if a loop's test depends on it, and the loop reads those bytes again. The poller
then follows the writes that it has seen.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

from npucore.contract.hardware import BLOCK_BYTES, Space, blocks_of
from npucore.contract.instructions import Flow, Instruction
from npucore.contract.launch import CoreView
from npucore.contract.loops import Polling
from npucore.contract.observer import HANDSHAKES, CoreObserver, LineEvent, LineMove, Observer
from npucore.contract.operands import Access, Storage
from npucore.machine.cache import ScalarCache
from npucore.machine.core import Core
from npucore.machine.flag_writes import Span
from npucore.machine.launch import Launch
from npucore.machine.origins import Origins, Source, spans_of
from npucore.machine.visibility import Pace, Versions, View, is_small

_GM = Space.GM
_MOST_REREADS = 32


@dataclass(slots=True, eq=False)
class _Fetch:
    """What one look at memory found. The scalar cache serves many reads from one."""

    versions: Versions
    polled: bool = False


@dataclass(slots=True, eq=False)
class _Read:
    storage: Storage
    fetch: _Fetch
    tokens: list[Any]
    scalar: bool
    is_poll: bool = False
    # The loop has since read these bytes again, so this was a try that failed.
    repeated: bool = False
    # The blocks that reached a loop's test; that were used as data; and that after arithmetic.
    tested: set[int] = field(default_factory=set)
    used: set[int] = field(default_factory=set)
    computed: set[int] = field(default_factory=set)


@dataclass(slots=True)
class _Tries:
    """One loop's reads of some bytes, since it last read them from memory."""

    reads: dict[_Read, None]
    first_turn: int
    last_turn: int
    # How often the core had flushed or copied before the first and the last test of them.
    refreshes_before: int
    refreshes: int


class LoopRun:
    """One run of a polling loop."""

    def __init__(self, loop: Polling, view: View, *, scans: bool) -> None:
        self._view = view
        self.loop = loop
        # A scan is taken for a wait after all, once it has read only the same bytes for a while.
        self.scans = scans
        self.rereads = 0
        # Whether it lets the others run before a try that would find nothing new.
        self.eager = not scans
        self.turn = 0
        # Whether the core has stored anything since the last test. Then it may not be waiting.
        self.worked = False
        self.tries: defaultdict[tuple[Storage, int], dict[Span, _Tries]] = defaultdict(dict)
        # The latest turn that tested anything, with its loads and what those stem from.
        self.tested_turn = 0
        self.loads: list[Access] = []
        self.sources: list[Source[_Read]] = []

    def flag_changed(self) -> bool:
        """Whether the bytes of its last test have been written since they were read."""
        return any(
            self._view.is_outdated(read.storage, [(start, stop)], read.fetch.versions)
            for read, start, stop, _ in self.sources
        )


class Polls(Observer):
    """What the cores of a launch with polling loops share."""

    def __init__(self, launch: Launch) -> None:
        self.alone = launch.spec.blocks * len(launch.plan.slots) == 1
        self.unfinished: dict[CorePolls, None] = {}

    def watch(self, core: CoreView) -> CoreObserver:
        return cast("Core", core).state(CorePolls)

    def finish(self, error: BaseException | None) -> None:
        # An interrupt can come while an instruction has the old bytes of a flag before it.
        for polls in self.unfinished:
            polls.view.restore()
        self.unfinished.clear()


class CorePolls(CoreObserver):
    """Follows one core's reads of global memory to the tests of its loops."""

    def __init__(self, core: Core) -> None:
        self._core = core
        # Without it, only writes are followed.
        self._find_polls = core.launch.spec.polls
        self._shared = core.launch.state(Polls)
        self._shared.unfinished[self] = None
        self._runs: list[LoopRun] = []
        self._stood_still: set[Polling] = set()
        # By loop: the loads for its first test that were made before it began.
        self._early: defaultdict[Polling, dict[object, list[Source[_Read]]]] = defaultdict(dict)
        self._origins: Origins[_Read] = Origins()
        self._copies = 0
        self.view = View(core, self._pace)
        # By cache line: what its fetch found, and the bytes stored into it since.
        self._lines: dict[tuple[Storage, int], _Fetch] = {}
        self._stores: defaultdict[tuple[Storage, int], set[Span]] = defaultdict(set)
        # From `before` to `after`.
        self._fetches: dict[Access, _Fetch] = {}

    def enter(self, loop: Polling) -> LoopRun:
        scans = loop.scans and loop not in self._stood_still
        self._runs.append(run := LoopRun(loop, self.view, scans=scans))
        for sources in self._early.pop(loop.general, {}).values():
            self._test(run, sources)
        return run

    def leave(self, run: LoopRun, *, stopped: bool) -> None:
        """Judge the reads that the loop had no cause to repeat. `stopped` is an early end."""
        self._runs.remove(run)
        for (storage, number), by_span in run.tries.items():
            self.view.end_wait(storage, number)
            for tries in by_span.values():
                stale = tries.first_turn < tries.last_turn
                stale &= tries.refreshes_before < tries.refreshes
                for read in tries.reads:
                    sound = self._would_repeat(run.loop, read) and not (stale or run.scans)
                    # A loop that never ends has a finding of its own.
                    if sound or (stopped and not run.scans):
                        self._confirm(read)

    def before(self, instruction: Instruction) -> None:
        if self._shared.alone:
            return
        if isinstance(move := instruction.effect, LineMove):
            if move.event is LineEvent.FETCH and self._find_polls:
                storage = move.region.storage
                line = [(move.start, move.stop)]
                self._lines[storage, move.start] = self._look(storage, line, whole=True)
            return
        if self._is_cached(instruction) or instruction.name in HANDSHAKES:
            return
        for read in instruction.reads if self._find_polls else ():
            if read.storage.space is _GM and is_small(read):
                self._fetches[read] = self._look(read.storage, spans_of(read), whole=False)
        for write in instruction.writes:
            if write.storage.space is _GM:
                self.view.before_write(write)

    def after(self, instruction: Instruction) -> None:
        self.view.restore()
        if instruction.name == "get_value":
            running = tuple(run.loop for run in self._runs)
            self._load(instruction, self._find_polls(running) if self._find_polls else ())
        elif self._shared.alone:
            return
        elif isinstance(move := instruction.effect, LineMove):
            if move.event is not LineEvent.FETCH:
                self._drop(move)
        elif self._find_polls:
            self._follow(instruction)
        else:
            for write in instruction.writes:
                if write.storage.space is _GM:
                    self._store(instruction, write)

    def finish(self) -> None:
        del self._shared.unfinished[self]

    def _is_cached(self, instruction: Instruction) -> bool:
        scalar = instruction.name in ("get_value", "set_value")
        return scalar and self._core.launch.rules.cache_line > 0

    def _line_of(self, access: Access) -> tuple[Storage, int]:
        size = self._core.launch.rules.cache_line or 1
        return access.storage, max(access.start - access.address % size, 0)

    def _look(self, storage: Storage, spans: list[Span], *, whole: bool) -> _Fetch:
        scheduler = self._core.launch.scheduler
        for run in self._runs:
            if run.eager and not run.worked and self._core not in scheduler.undisturbed:
                blocks = (number for span in spans for number in blocks_of(*span))
                if any((storage, number) in run.tries for number in blocks):
                    outdated = partial(self.view.is_outdated, storage, spans)
                    if not outdated():
                        scheduler.give_way(self._core, outdated)
                        run.eager = outdated()
        return _Fetch(self.view.look(storage, spans, whole=whole))

    def _pace(self, storage: Storage, block: int) -> Pace | None:
        runs = [run for run in self._runs if (storage, block) in run.tries]
        for run in reversed(runs):
            if not run.scans:
                return Pace.AT_ONCE if run.loop.hurried else Pace.GRADUAL
        return Pace.NEVER if runs else None

    def _load(self, instruction: Instruction, loops: Collection[Polling]) -> None:
        (access,) = instruction.reads
        storage, sources = access.storage, []
        if storage.space is not _GM:
            sources = self._origins.sources(access)
        elif fetch := self._fetches.pop(access, None) or self._lines.get(self._line_of(access)):
            read = _Read(storage, fetch, self._core.watchers.mark(access.region), True)
            sources = [Source(read, access.start, access.stop, False)]
        if not loops and storage.space is not _GM:
            self._use(sources)
        for loop in loops:
            if run := next((run for run in reversed(self._runs) if run.loop is loop), None):
                self._test(run, sources)
                run.loads.append(access)
            else:
                self._early[loop][instruction.site, storage, access.start] = sources
            scans = run.scans if run else loop.scans
            for read, start, stop, _ in sources:
                if read.is_poll or (not scans and self._would_repeat(loop, read)):
                    self.view.acquire(read.fetch.versions, start, stop)
                    # A first try that succeeds may skip the loop.
                    if run is None:
                        self._confirm(read)

    def _follow(self, instruction: Instruction) -> None:
        """Pass on the origins of an instruction's inputs, and record what it left in memory."""
        origins, copied = self._origins, None
        inputs: list[Source[_Read]] = []
        for access in instruction.reads:
            if access.storage.space is not _GM:
                inputs += origins.sources(access)
            elif fetch := self._fetches.pop(access, None):
                read = self._copy(access, fetch)
                copied = (read, access) if instruction.flow is Flow.COPY else None
                inputs += [Source(read, *span, True) for span in spans_of(access)]
        for write in instruction.writes:
            if write.storage.space is _GM:
                self._use(inputs)
                self._store(instruction, write)
            elif copied is None:
                origins.compute(write, inputs)
            elif write is not instruction.writes[0]:
                origins.compute(write, [])
            elif write.view is None or copied[1].view is None or not write.view.size:
                origins.compute(write, inputs)
            else:
                origins.copy(*copied, write)

    def _copy(self, access: Access, fetch: _Fetch) -> _Read:
        storage = access.storage
        read = _Read(storage, fetch, self._core.watchers.mark(access.region), False)
        self._copies += 1
        for run in self._runs:
            for start, stop in spans_of(access):
                for number in blocks_of(start, stop):
                    for (first, beyond), tries in run.tries.get((storage, number), {}).items():
                        if first < stop and start < beyond:
                            self._repeat(run, tries, read)
        return read

    def _store(self, instruction: Instruction, write: Access) -> None:
        for run in self._runs:
            run.worked = not run.loop.hurried
        if self._is_cached(instruction):
            self._stores[self._line_of(write)].add((write.start, write.stop))
        elif instruction.name not in HANDSHAKES:
            self.view.after_write(write, atomic=instruction.atomic is not None)

    def _drop(self, move: LineMove) -> None:
        line = (move.region.storage, move.start)
        self._lines.pop(line, None)
        if move.event is LineEvent.WRITE_BACK:
            self.view.after_write_back(move, self._stores.pop(line, set()))

    def _test(self, run: LoopRun, sources: list[Source[_Read]]) -> None:
        """These bytes have reached the loop's test."""
        if run.tested_turn != run.turn:
            run.tested_turn, run.loads, run.sources = run.turn, [], []
        run.sources += sources
        run.worked = False
        refreshes = self._copies + self._core.state(ScalarCache).flushes
        for read, start, stop, _ in sources:
            for number in blocks_of(start, stop):
                read.tested.add(number)
                by_span = run.tries[read.storage, number]
                tries = by_span.get((start, stop))
                # A copy that repeats a try was noted when it was made.
                if tries and tries.last_turn < run.turn and read.scalar:
                    self._repeat(run, tries, read)
                if tries is None:
                    run.rereads = 0
                if tries is None or not tries.reads:
                    tries = _Tries({}, run.turn, run.turn, refreshes, refreshes)
                    by_span[start, stop] = tries
                tries.reads[read] = None
                tries.last_turn, tries.refreshes = run.turn, refreshes
            if read.fetch.polled:
                self._confirm(read)

    def _would_repeat(self, loop: Polling, read: _Read) -> bool:
        uncached = not self._core.launch.rules.cache_line
        return loop.flushes or uncached if read.scalar else loop.copies

    def _repeat(self, run: LoopRun, tries: _Tries, read: _Read) -> None:
        """`read` is of the same bytes. If it went to memory again, they were all polls."""
        if tries.reads and next(reversed(tries.reads)).fetch is read.fetch:
            return
        if run.scans:
            run.rereads += 1
            if run.rereads < _MOST_REREADS or run.loop.counts_up:
                return
            run.scans, run.eager = False, True
            self._stood_still.add(run.loop)
        read.fetch.polled = True
        self._confirm(read)
        for earlier in tries.reads:
            earlier.repeated = True
            self._confirm(earlier)
        tries.reads.clear()

    def _use(self, sources: list[Source[_Read]]) -> None:
        for read, start, stop, computed in sources:
            read.used.update(blocks_of(start, stop))
            if computed:
                read.computed.update(blocks_of(start, stop))
            if read.is_poll:
                self._confirm(read)

    def _confirm(self, read: _Read) -> None:
        """A flag may bring data in its own block, but a failed try brings nothing to work on."""
        read.is_poll = True
        data = read.used - read.tested | (read.computed if read.repeated else set())
        span = (min(data) * BLOCK_BYTES, (max(data) + 1) * BLOCK_BYTES) if data else (0, 0)
        self._core.watchers.polled(read.tokens, *span)
