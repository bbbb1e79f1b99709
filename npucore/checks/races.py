"""Races: two accesses to a byte, one of them a write, that nothing orders.

On chip they are found as they happen. Accesses to global memory are logged, and swept when the
launch is over.
"""

from collections.abc import Callable
from itertools import count

from npucore.checks.cache_traffic import CacheTraffic
from npucore.checks.clocks import Clocks
from npucore.checks.cross_core import races_between_cores
from npucore.checks.global_log import PACKING, SCALAR_ACCESSES, GlobalLog, Role, StorageLog, Trail
from npucore.checks.memory_reports import MemoryReports
from npucore.checks.news import NOTHING, Archive, Inbox, News, Newsroom
from npucore.checks.on_chip import CROWD, OnChip, Use
from npucore.checks.polls import Polls
from npucore.checks.race_reports import Party, RaceReports
from npucore.checks.sweep import races_within_cores
from npucore.contract.hardware import CoreKind, Pipe, Space
from npucore.contract.instructions import Instruction
from npucore.contract.launch import CoreView, LaunchView
from npucore.contract.observer import CoreObserver, LineMove, Observer
from npucore.contract.operands import Access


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
        resident = min(launch.spec.blocks, launch.plan.resident_blocks) * len(launch.plan.slots)
        self.polls = Polls(self.newsroom, resident)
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
                log.signals.append(row)
        self.log.logs = logs = {storage: log for storage, log in self.log.logs.items() if len(log)}
        if logs:
            latest = max(logs.values(), key=lambda log: int(log.rows()["stamp"][-1]))
            if self.polls.may_be_poll(latest, len(latest) - 1):
                latest.signals.append(len(latest) - 1)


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
        self._on_chip = OnChip()
        self._trails: dict[StorageLog, Trail] = {}
        self._inbox = Inbox(shared.newsroom)
        # How many polling loops the core is in, and the writes of flags that it has seen.
        self._polling = 0
        self._seen: set[tuple[StorageLog, int]] = set()
        self._echo: tuple[int, ...] = NOTHING
        self._cache = CacheTraffic(shared.log, number, shared.cache_line)
        self._overwritten = shared.overwritten
        # The machine calls these straight, with no method of ours in between.
        vars(self).update(
            before=self._checker(), signal=clocks.signal, wait=clocks.wait, barrier=clocks.barrier
        )

    def after(self, instruction: Instruction) -> None:
        if self._overwritten:
            for log, row, access, old in self._overwritten:
                log.changes.note(row, old, _bytes_of(access), access.element.size)
            self._overwritten.clear()
        if self._polling:
            for storage in {access.storage for access in instruction.reads}:
                if (polled := self._shared.log.logs.get(storage)) is not None:
                    self._poll(polled)

    def begin_polling(self, primed: bool) -> None:
        if self._shared.core_count == 1:
            return
        self._polling += 1
        if primed:
            logs = [log for log in self._shared.log.logs.values() if self._last_stamp(log)]
            if logs:
                self._poll(max(logs, key=self._last_stamp))

    def end_polling(self) -> None:
        self._polling = max(self._polling - 1, 0)

    def send(self, pipe: Pipe | None) -> News:
        clocks = self._clocks
        done = clocks.drained() if pipe is None else clocks.signal(pipe)
        return self._inbox.publish(self._number, (*done, clocks.issued[Pipe.S]))

    def receive(self, token: News) -> None:
        self._hear(token, max(self._clocks.issued))

    def _last_stamp(self, log: StorageLog) -> int:
        """That of the log's last row, or 0 if the row is another core's."""
        _, _, stamp, core, *_ = PACKING.unpack_from(log.packed, -PACKING.size)
        return int(stamp) if core == self._number else 0

    def _poll(self, log: StorageLog) -> None:
        if stamp := self._last_stamp(log):
            for news in self._shared.polls.read(log, len(log) - 1, self._seen):
                self._hear(news, stamp - 1)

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
        # The closure refers back to this object.
        del vars(self)["before"]

    def _checker(self) -> Callable[[Instruction], None]:
        """`before`, as a closure over all that it needs: it runs for every instruction."""
        known, issued, synced = self._clocks.known, self._clocks.issued, self._synced
        on_chip, cached, number = self._on_chip, self._on_chip.cached, self._number
        shared = self._shared
        stamps, entries, enter = shared.stamps, shared.log.entries, shared.log.enter
        pack, global_memory = PACKING.pack, Space.GM
        overwritten, has_peers = self._overwritten, shared.core_count > 1

        def before(instruction: Instruction) -> None:
            pipe = instruction.pipe
            clock, caches = known[pipe], cached[pipe]
            uses: list[Use] = []
            logged: list[tuple[StorageLog, int, Access, bool]] = []
            conflicts: list[tuple[Use, Use]] = []
            awaited: tuple[int, ...] = ()
            grown = writes = False
            reads = len(instruction.reads)
            cache = caches[0]
            for access in instruction.reads + instruction.writes:
                if not reads:
                    writes, cache = True, caches[1]
                reads -= 1
                if access in cache:
                    use = cache[access]
                elif access.storage.space is global_memory:
                    key = (
                        instruction.site,
                        instruction.name,
                        pipe,
                        writes,
                        instruction.atomic,
                        access.region,
                        access.layout,
                    )
                    log, origin = entries.get(key) or enter(key, instruction, access, writes)
                    logged.append((log, origin, access, writes))
                    if log.auto_synced and synced[pipe]:
                        awaited += self._awaited_in(log, origin, access, pipe)
                    continue
                else:
                    use, grown = on_chip.use(access, pipe, writes, clock), True
                uses.append(use)
                rivals = use.rivals
                for rival in rivals:
                    if rival.stamp > clock[rival.pipe]:
                        if rival.pipe == pipe and pipe in synced[pipe]:
                            # The compiler's barrier: by far the commonest of its edges.
                            clock[pipe] = issued[pipe]
                        else:
                            conflicts.append((rival, use))
                if len(rivals) > CROWD:
                    use.thin_out(clock)
            if conflicts or awaited:
                self._settle(instruction, conflicts, awaited)

            issued[pipe] = stamp = next(stamps)
            for use in uses:
                use.stamp = stamp
                use.instruction = instruction
                if use.sleepers:
                    use.wake_sleepers()
            for log, origin, access, writes in logged:
                if writes:
                    if access.start >= log.frontier:
                        log.frontier = access.stop
                    elif has_peers:
                        log.frontier = max(log.frontier, access.stop)
                        if log.origins[origin].role is Role.DIRECT and not instruction.atomic:
                            overwritten.append((log, len(log), access, _bytes_of(access)))
                s, v, m, mte1, mte2, mte3, fix = clock
                log.packed += pack(
                    access.start, access.stop, stamp, number, origin, s, v, m, mte1, mte2, mte3, fix
                )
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
