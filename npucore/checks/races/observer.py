"""Races: two accesses to a byte, one of them a write, that nothing orders.

On chip they are found as they happen. Accesses to global memory are logged, and swept when the
launch is over.
"""

from collections.abc import Callable
from itertools import count
from operator import lt

from npucore.checks.races.cache_traffic import CacheTraffic
from npucore.checks.races.clocks import Clock, Clocks
from npucore.checks.races.cross_core import races_between_cores
from npucore.checks.races.cross_core_clocks import NOTHING, Archive, Inbox, News, Newsroom
from npucore.checks.races.global_log import (
    PACKING,
    SCALAR_ACCESSES,
    GlobalLog,
    Role,
    Sighting,
    StorageLog,
    Trail,
)
from npucore.checks.races.memory_reports import MemoryReports
from npucore.checks.races.on_chip import OnChip, Use
from npucore.checks.races.polls import (
    Mark,
    excuse_small_reads,
    excuse_zeroing,
    news_behind,
    rows_of,
)
from npucore.checks.races.race_reports import Party, RaceReports
from npucore.checks.races.sweep import races_within_cores
from npucore.contract.hardware import CoreKind, Pipe, Space
from npucore.contract.instructions import Instruction
from npucore.contract.launch import CoreView, LaunchView
from npucore.contract.observer import CoreObserver, LineMove, Observer, WhileDue
from npucore.contract.operands import Access, Region

# An access to global memory: its log, its origin there, itself, and whether it writes.
_Logged = tuple[StorageLog, int, Access, bool]
_GM, _M, _pack = Space.GM, int(Pipe.M), PACKING.pack


class RaceObserver(Observer):
    """What the cores of a launch share."""

    def __init__(self, launch: LaunchView) -> None:
        self.stamps = count(1)
        self.reports = RaceReports(launch)
        pairs = {
            slot.kind: slot.kind.auto_synced if launch.spec.auto_sync else frozenset()
            for slot in launch.plan.slots
        }
        self._launch = launch
        self.cache_line = launch.rules.cache_line
        self.log = GlobalLog(frozenset().union(*pairs.values()), self.cache_line > 0)
        self.core_count = launch.spec.blocks * len(launch.plan.slots)
        self.newsroom = Newsroom(self.core_count)
        # By core kind and pipe: the pipes for which the compiler makes it wait at a conflict.
        self.synced: dict[CoreKind, list[frozenset[int]]] = {
            kind: [frozenset(first for first, then in synced if then is pipe) for pipe in Pipe]
            for kind, synced in pairs.items()
        }
        # The running instruction's writes that may repeat another core's, with the old bytes.
        self.overwritten: list[tuple[StorageLog, int, Access, bytes]] = []
        # By core number. The cores themselves are not kept, since they hold their memories.
        self._cores: list[tuple[str, CoreKind]] = []

    def watch(self, core: CoreView) -> CoreObserver:
        self._cores.append((core.name, core.kind))
        return _CoreRaces(self, core.name, core.kind, len(self._cores) - 1)

    def finish(self, error: BaseException | None) -> None:
        if isinstance(error, KeyboardInterrupt):
            self._excuse_unfinished()
        archive = Archive(self.newsroom)
        reports = MemoryReports(self._launch, self.reports, self._cores, self.newsroom)
        for log in self.log.logs.values():
            for earlier, later, times in races_within_cores(log):
                reports.within_core(log, earlier, later, times)
            excuse_zeroing(log)
            for clash in races_between_cores(log, archive):
                reports.between_cores(log, clash)
        reports.finish()
        self.newsroom.inboxes.clear()
        self.reports.add_repeats()
        self.log.logs.clear()
        self.log.entries.clear()

    def _excuse_unfinished(self) -> None:
        """Leave out the accesses that the next few steps might have shown to be harmless."""
        for log, row, _, _ in self.overwritten:
            if row < len(log):
                log.narrowed[row] = (0, 0)
        self.log.logs = {storage: log for storage, log in self.log.logs.items() if len(log)}
        for log in self.log.logs.values() if self._launch.spec.polls else ():
            excuse_small_reads(log)


class _CoreRaces(CoreObserver):
    """Checks each instruction of one core against what its pipe knows to be finished."""

    def __init__(self, shared: RaceObserver, name: str, kind: CoreKind, number: int) -> None:
        self._shared = shared
        self._name = name
        self._kind = kind
        self._number = number
        self._first_stamp = next(shared.stamps)
        self._synced = shared.synced[kind]
        self._clocks = clocks = Clocks(kind)
        # The compiler's barrier between two vector instructions tells no other pipe anything.
        self._on_chip = OnChip({Pipe.S} | {Pipe.V} & self._synced[Pipe.V])
        self._trails: dict[StorageLog, Trail] = {}
        self._inbox = Inbox(shared.newsroom)
        self._echo: tuple[int, ...] = NOTHING
        self._cache = CacheTraffic(shared.log, number, shared.cache_line)
        self._overwritten = shared.overwritten
        # The machine calls these straight, with no method of ours in between.
        vars(self).update(
            before=self._checker(),
            after=WhileDue(self._overwritten, self._follow_up),
            signal=clocks.signal,
            wait=clocks.wait,
            barrier=clocks.barrier,
        )

    def _follow_up(self, instruction: Instruction) -> None:
        for log, row, access, old in self._overwritten:
            log.changes.note(row, old, _bytes_of(access), access.element.size)
        self._overwritten.clear()

    def send(self, pipe: Pipe | None) -> News:
        clocks = self._clocks
        done = clocks.drained() if pipe is None else clocks.signal(pipe)
        return self._inbox.publish(self._number, (*done, clocks.issued[Pipe.S]))

    def receive(self, token: News) -> None:
        self._hear(token, max(self._clocks.issued))

    def overtakes(self, later: News, earlier: News) -> bool:
        clocks = (self._shared.newsroom.clock(news, self._number) for news in (later, earlier))
        return any(map(lt, *clocks))

    def mark(self, region: Region) -> Mark:
        log = self._shared.log.logs.get(region.storage)
        return None if log is None else (log, len(log))

    def polled(self, read: Mark, start: int, stop: int) -> None:
        for log, row in rows_of(read):
            log.narrowed[row] = (start, stop)

    def saw_flag(self, write: Mark, start: int, stop: int) -> None:
        shared, stamp = self._shared, self._clocks.issued[Pipe.S]
        for news in news_behind(write, Sighting(self._number, stamp, start, stop), shared.newsroom):
            # The load that saw it counts too, since its cache line may hold data as well.
            self._hear(news, max(self._clocks.issued) - 1)

    def _hear(self, token: News, latest: int) -> None:
        room = self._shared.newsroom
        room.inboxes[self._number] = self._inbox
        self._inbox.deliver(token, latest)
        # A round trip through other cores can order two pipes of this one.
        echo = room.clock(token, self._number)
        if echo is not self._echo:
            self._echo = echo
            self._clocks.wait(Pipe.S, list(echo[: len(Pipe)]))

    def finish(self) -> None:
        self._on_chip.drop_uses()
        self._trails.clear()
        self._inbox.read()
        # These refer back to this object.
        del vars(self)["before"], vars(self)["after"]

    def _checker(self) -> Callable[[Instruction], None]:
        """`before`, as a closure over all that it needs: it runs for every instruction."""
        issued, on_chip, stamps = self._clocks.issued, self._on_chip, self._shared.stamps
        known, synced, repeated = self._clocks.known, self._synced, on_chip.repeated
        # A plain int indexes a list in a quarter of the time that a Pipe takes.
        lanes = [(pipe, known[pipe], *on_chip.cached[pipe]) for pipe in range(len(known))]
        entries, enter = self._shared.log.entries, self._shared.log.enter
        number = self._number

        def logged_as(instruction: Instruction, access: Access, writes: bool) -> _Logged:
            key = (
                instruction.site,
                instruction.name,
                instruction.pipe,
                writes,
                instruction.atomic,
                access.region,
                access.layout,
            )
            log, origin = entries.get(key) or enter(key, instruction, access, writes)
            return log, origin, access, writes

        def streams_on(
            instruction: Instruction,
            pipe: int,
            clock: Clock,
            read_uses: dict[Access, Use],
            write_uses: dict[Access, Use],
        ) -> bool:
            """Record a copy that differs from its buffer's last only in the offset, if it is safe.

            Most copies are such. Any other is left untouched, for `before` to check in full.
            """
            try:
                (read,), (write,) = instruction.reads, instruction.writes
            except ValueError:
                return False
            if write in write_uses:
                use, far = write_uses[write], read
            elif read in read_uses:
                use, far = read_uses[read], write
            else:
                return False
            site, name, region, layout, log, origin = use.stream
            if (
                far.region is not region
                or far.layout is not layout
                or instruction.site is not site
                or instruction.name is not name
                or instruction.atomic is not None
                or instruction.chained
                or log.auto_synced
                or use.untidy
            ):
                return False
            for rival in use.rivals:
                if rival.stamp > clock[rival.pipe]:
                    return False
            if far is write:
                if far.start < log.frontier:
                    return False
                log.frontier = far.stop
            issued[pipe] = use.stamp = stamp = next(stamps)
            use.instruction = instruction
            s, v, m, mte1, mte2, mte3, fix = clock
            log.packed += _pack(
                far.start, far.stop, stamp, number, origin, s, v, m, mte1, mte2, mte3, fix
            )
            return True

        def before(instruction: Instruction) -> None:
            pipe, clock, read_uses, write_uses = lanes[instruction.pipe]
            logged: tuple[_Logged, ...] = ()
            grown = False
            if instruction in repeated:
                uses = repeated[instruction]
            elif pipe > _M and streams_on(instruction, pipe, clock, read_uses, write_uses):
                return
            else:
                uses = []
                for access in instruction.reads:
                    if access in read_uses:
                        uses.append(read_uses[access])
                    elif access.storage.space is _GM:
                        logged += (logged_as(instruction, access, False),)
                    else:
                        uses.append(on_chip.use(access, pipe, False, clock))
                        grown = True
                for access in instruction.writes:
                    if access in write_uses:
                        uses.append(write_uses[access])
                    elif access.storage.space is _GM:
                        logged += (logged_as(instruction, access, True),)
                    else:
                        uses.append(on_chip.use(access, pipe, True, clock))
                        grown = True
                if not logged:
                    on_chip.remember(instruction, uses)
                elif len(uses) == len(logged) == 1 and instruction.atomic is None:
                    log, origin, far, writes = logged[0]
                    if writes is not uses[0].writes:
                        site, name = instruction.site, instruction.name
                        uses[0].stream = (site, name, far.region, far.layout, log, origin)

            conflicts: list[tuple[Use, Use]] = []
            for use in uses:
                for rival in use.rivals:
                    if rival.stamp > clock[rival.pipe]:
                        conflicts.append((rival, use))
            awaited: tuple[int, ...] = ()
            if logged:
                for log, origin, access, _ in logged:
                    if log.auto_synced and synced[pipe]:
                        awaited += self._awaited_in(log, origin, access, instruction.pipe)
            if conflicts or awaited:
                self._settle(instruction, conflicts, awaited)

            issued[pipe] = stamp = next(stamps)
            for use in uses:
                use.stamp = stamp
                use.instruction = instruction
                if use.untidy:
                    use.tidy(clock)
            if logged:
                s, v, m, mte1, mte2, mte3, fix = clock
                for log, origin, access, writes in logged:
                    if writes:
                        if access.start >= log.frontier:
                            log.frontier = access.stop
                        else:
                            self._note_overwrite(log, origin, access, instruction)
                    log.packed += _pack(
                        access.start, access.stop, stamp, number, origin,
                        s, v, m, mte1, mte2, mte3, fix,
                    )  # fmt: skip
            # Pipe 0 is S, the one serial pipe.
            if not pipe:
                clock[0] = stamp
                if logged or not uses:
                    self._through_cache(instruction, stamp)
            elif instruction.chained:
                clock[pipe] = stamp
            if grown and on_chip.overgrown:
                on_chip.fold()

        return before

    def _note_overwrite(
        self, log: StorageLog, origin: int, access: Access, instruction: Instruction
    ) -> None:
        """Keep the old bytes of a write that may repeat another core's."""
        if self._shared.core_count > 1:
            log.frontier = max(log.frontier, access.stop)
            if log.origins[origin].role is Role.DIRECT and not instruction.atomic:
                self._overwritten.append((log, len(log), access, _bytes_of(access)))

    def _through_cache(self, instruction: Instruction, stamp: int) -> None:
        clock = self._clocks.known[Pipe.S]
        if isinstance(instruction.effect, LineMove):
            self._cache.move(instruction, instruction.effect, stamp, clock)
        elif instruction.name in SCALAR_ACCESSES and self._shared.cache_line:
            for access in instruction.reads + instruction.writes:
                self._cache.access(instruction, access, stamp, clock)

    def _awaited_in(
        self, log: StorageLog, origin: int, access: Access, pipe: Pipe
    ) -> tuple[int, ...]:
        """The pipes for which the compiler makes this access to global memory wait."""
        if log not in self._trails:
            self._trails[log] = Trail(log, self._number, self._first_stamp)
        clock = self._clocks.known[pipe]
        return tuple(self._trails[log].unfinished(origin, access, clock, self._synced[pipe]))

    def _settle(
        self, instruction: Instruction, conflicts: list[tuple[Use, Use]], awaited: tuple[int, ...]
    ) -> None:
        """Add the compiler's edges, then report the conflicts that even these leave open."""
        clocks, pipe = self._clocks, instruction.pipe
        clock, synced = clocks.known[pipe], self._synced[pipe]
        covered = True
        for rival, _ in conflicts:
            if rival.pipe not in synced:
                covered = False
            elif rival.pipe not in awaited:
                awaited += (rival.pipe,)
        for source in awaited:
            clocks.wait(pipe, clocks.signal(source))
        if not covered:
            self._report(instruction, [(r, use) for r, use in conflicts if r.stamp > clock[r.pipe]])

    def _report(self, instruction: Instruction, conflicts: list[tuple[Use, Use]]) -> None:
        """Name each pipe's latest rival of an operand: waiting for it mends the earlier ones."""
        latest: dict[tuple[Use, int], Use] = {}
        for rival, use in conflicts:
            if rival.stamp >= latest.get((use, rival.pipe), rival).stamp:
                latest[use, rival.pipe] = rival
        reports = self._shared.reports
        for (use, _), rival in latest.items():
            if not reports.repeated(rival.instruction.site, instruction.site, use.writes):
                earlier, later = _party(rival.instruction, rival), _party(instruction, use)
                reports.describe(self._name, self._kind, earlier, later)


def _party(instruction: Instruction, use: Use) -> Party:
    return Party(
        instruction.site, instruction.name, instruction.pipe, use.writes, use.region, use.footprint
    )


def _bytes_of(access: Access) -> bytes:
    return (access.load() if access.view is None else access.view).tobytes()
