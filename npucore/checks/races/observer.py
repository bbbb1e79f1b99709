"""The race check of a launch, and of each instruction of its cores."""

from collections.abc import Iterable
from itertools import count
from operator import lt

from npucore.checks.races import polling
from npucore.checks.races.clocks import PIPES, Clock, PipeClocks
from npucore.checks.races.cross_core import races_between_cores
from npucore.checks.races.cross_core_clocks import ClockTrees, Tree, VersionIndex, Versions
from npucore.checks.races.footprints import footprint_of
from npucore.checks.races.global_log import GlobalLog, PendingAccesses, Sighting, StorageLog
from npucore.checks.races.global_reports import GlobalReports
from npucore.checks.races.on_chip import Entry, History, OnChip
from npucore.checks.races.reports import AccessRecord, RaceReports
from npucore.checks.races.scalar_cache import CacheLines
from npucore.checks.races.sweep import races_within_cores
from npucore.contract.hardware import CoreKind, Pipe
from npucore.contract.instructions import Instruction
from npucore.contract.launch import CoreView, LaunchView
from npucore.contract.observer import CoreObserver, Observer
from npucore.contract.operands import Access, Region

# An earlier access and its history, and the later access that conflicts with it and its history.
_Conflict = tuple[Entry, History, Access, History]
# An access to global memory, and whether it writes.
_Operand = tuple[Access, bool]
# A pipe, its clock, and its histories of reads and of writes.
_PipeState = tuple[int, Clock, dict[Region, History], dict[Region, History]]
_SCALAR = int(Pipe.S)


class RaceObserver(Observer):
    """What the cores of a launch share."""

    def __init__(self, launch: LaunchView) -> None:
        self._launch = launch
        self.stamps = count(1)
        self.reports = RaceReports(launch)
        # By core kind and pipe: the pipes for which the compiler makes it wait at a conflict.
        self.auto_synced: dict[CoreKind, list[set[int]]] = {}
        for slot in launch.plan.slots:
            pairs = slot.kind.auto_synced if launch.spec.auto_sync else ()
            self.auto_synced[slot.kind] = [{a for a, b in pairs if b is pipe} for pipe in Pipe]
        cores = launch.spec.blocks * len(launch.plan.slots)
        self.log = GlobalLog(launch.rules.cache_line, cores)
        self.trees = ClockTrees(cores)
        # By core number. The cores themselves are not kept, since they hold their memories.
        self._cores: list[tuple[str, CoreKind]] = []

    def watch(self, core: CoreView) -> CoreObserver:
        self._cores.append((core.name, core.kind))
        return _CoreRaces(self, core, len(self._cores) - 1)

    def finish(self, error: BaseException | None) -> None:
        logs = self.log.close()
        versions = VersionIndex(self.trees)
        reports = GlobalReports(self._launch, self.reports, self._cores, self.trees)
        for log in logs:
            if isinstance(error, KeyboardInterrupt) and self._launch.spec.polls:
                polling.exempt_small_reads(log)
            for earlier, later, times in races_within_cores(log):
                reports.within_core(log, earlier, later, times)
            polling.exempt_zeroing(log)
            for race in races_between_cores(log, versions):
                reports.between_cores(log, race)
        reports.finish()
        self.reports.finish()
        self.trees.versions.clear()


class _CoreRaces(PipeClocks):
    """Checks each instruction of one core against the clock of its pipe."""

    def __init__(self, shared: RaceObserver, core: CoreView, number: int) -> None:
        super().__init__(core.kind)
        self._core = core.name, core.kind
        self._number = number
        self._stamps, self._reports = shared.stamps, shared.reports
        self._log, self._trees = shared.log, shared.trees
        self._first_stamp = next(shared.stamps)
        self._auto_synced = shared.auto_synced[core.kind]
        # The compiler's barrier between two vector instructions tells no other pipe anything.
        self._on_chip = OnChip({Pipe.S} | {Pipe.V} & self._auto_synced[Pipe.V])
        self._pipes: list[_PipeState | None] = [None] * PIPES
        self._pending: dict[StorageLog, PendingAccesses] = {}
        self._cache = CacheLines(shared.log, number)
        self._versions = Versions(shared.trees, number)
        self._own_clock: tuple[int, ...] = ()

    def before(self, instruction: Instruction) -> None:
        """Check and record each access on chip, add the compiler's flags, and log the others."""
        pipe, clock, reads, writes = self._pipes[instruction.pipe] or self._start(instruction.pipe)
        now = next(self._stamps)
        issue = now, instruction.site, instruction.name
        conflicts: tuple[_Conflict, ...] = ()
        in_global: tuple[_Operand, ...] = ()
        for accesses, histories in (instruction.reads, reads), (instruction.writes, writes):
            for access in accesses:
                own = histories.get(access.region)
                if own is None:
                    if not access.region.on_chip:
                        in_global += ((access, histories is writes),)
                        continue
                    own = self._on_chip.enter(access.region, pipe, histories is writes, now)
                for other in own.conflicting:
                    if other.stamp > clock[other.pipe]:
                        earlier = other.latest(access, clock[other.pipe], now)
                        if earlier:
                            conflicts += ((earlier, other, access, own),)
                own.stamp = now
                own.recent.append((access, issue))
                if len(own.recent) > own.limit:
                    own.prune(now)

        if conflicts or (in_global and not self._log.pipes.isdisjoint(self._auto_synced[pipe])):
            self._auto_sync(instruction, pipe, conflicts, in_global)
        if conflicts:
            self._report(instruction, conflicts)
        for access, is_write in in_global:
            self._log.add(instruction, access, is_write, now, self._number, clock)
        self.issued[pipe] = now
        if pipe == _SCALAR or instruction.chained:
            clock[pipe] = now
            if pipe == _SCALAR:
                self._cache.follow(instruction, clock)

    def after(self, instruction: Instruction) -> None:
        if self._log.overwrites:
            self._log.note_changes()

    def _start(self, pipe: Pipe) -> _PipeState:
        # A plain int indexes a list much faster than a Pipe does.
        self.active.append(int(pipe))
        state = self._pipes[pipe] = int(pipe), self.clocks[pipe], *self._on_chip.by_region[pipe]
        return state

    def _auto_sync(
        self,
        instruction: Instruction,
        pipe: int,
        conflicts: Iterable[_Conflict],
        in_global: Iterable[_Operand],
    ) -> None:
        """Add the flags that the compiler adds for an instruction's conflicts."""
        clock, synced = self.clocks[pipe], self._auto_synced[pipe]
        sources = set()
        for _, history, _, _ in conflicts:
            sources.add(history.pipe)
        for access, writes in in_global:
            log = self._log.logs[access.storage]
            if (writes or log.written) and not synced.isdisjoint(log.pipes):
                if log not in self._pending:
                    self._pending[log] = PendingAccesses(log, self._number, self._first_stamp)
                atomic = instruction.atomic if writes else None
                sources.update(self._pending[log].conflicts(access, writes, atomic, clock, synced))
        for source in sources & synced:
            self.wait(pipe, self.signal(source))

    def _report(self, instruction: Instruction, conflicts: Iterable[_Conflict]) -> None:
        """Name each pipe's last race with an operand. To wait for it fixes the earlier ones."""
        pipe, clock = instruction.pipe, self.clocks[instruction.pipe]
        races: dict[tuple[AccessRecord, int], list[tuple[int, AccessRecord]]] = {}
        for (first, (stamp, site, name)), other, second, own in conflicts:
            if stamp > clock[other.pipe]:
                earlier = AccessRecord(
                    site, name, Pipe(other.pipe), other.writes, footprint_of(first)
                )
                later = AccessRecord(
                    instruction.site, instruction.name, pipe, own.writes, footprint_of(second)
                )
                races.setdefault((later, other.pipe), []).append((stamp, earlier))
        for (later, _), found in races.items():
            _, earlier = max(found, key=lambda each: (each[0], not each[1].writes))
            self._reports.add(*self._core, earlier, later)

    def send(self, pipe: Pipe | None) -> Tree:
        done = self.drained() if pipe is None else self.signal(pipe)
        return self._versions.release((*done, self.issued[Pipe.S]))

    def receive(self, token: Tree) -> None:
        self._acquire(token, max(self.issued))

    def overtakes(self, later: Tree, earlier: Tree) -> bool:
        return any(map(lt, *(self._trees.clock(tree, self._number) for tree in (later, earlier))))

    def mark(self, region: Region) -> polling.Mark:
        log = self._log.logs.get(region.storage)
        return None if log is None else (log, len(log))

    def polled(self, read: polling.Mark, start: int, stop: int) -> None:
        for log, row in polling.rows_of(read):
            log.narrowed[row] = (start, stop)

    def saw_flag(self, write: polling.Mark, start: int, stop: int) -> None:
        sighting = Sighting(self._number, self.issued[Pipe.S], start, stop)
        for tree in polling.released_by(write, sighting, self._trees):
            # The load that saw the flag counts too, since its cache line may also hold data.
            self._acquire(tree, max(self.issued) - 1)

    def _acquire(self, tree: Tree, after: int) -> None:
        self._versions.acquire(tree, after)
        # A round trip through other cores can order two pipes of this one.
        own_clock = self._trees.clock(tree, self._number)
        if own_clock is not self._own_clock:
            self._own_clock = own_clock
            self.wait(Pipe.S, list(own_clock[:PIPES]))

    def finish(self) -> None:
        self._on_chip.close()
        self._versions.current()
