"""Races on one core: two accesses to a byte, one of them a write, that nothing orders.

On chip they are found as they happen. Accesses to global memory are logged, and swept when the
launch is over.
"""

from collections.abc import Callable
from itertools import count

from npucore.checks.clocks import Clock, Clocks
from npucore.checks.global_log import PACKING, GlobalLog, StorageLog, Trail
from npucore.checks.on_chip import CROWD, OnChip, Use
from npucore.checks.race_reports import Party, RaceReports
from npucore.checks.sweep import races_within_cores
from npucore.contract.hardware import CoreKind, Pipe, Space
from npucore.contract.instructions import Instruction
from npucore.contract.launch import CoreView, LaunchView
from npucore.contract.observer import CoreObserver, Observer
from npucore.contract.operands import Access

# What a core has been told is finished, by core number.
News = dict[int, Clock]


class RaceObserver(Observer):
    """What the cores of a launch share."""

    def __init__(self, launch: LaunchView) -> None:
        self.stamps = count(1)
        self.reports = RaceReports(launch)
        pairs = {
            slot.kind: slot.kind.auto_synced if launch.spec.auto_sync else frozenset()
            for slot in launch.plan.slots
        }
        self.log = GlobalLog(frozenset().union(*pairs.values()))
        # By core kind and pipe: the pipes for which the compiler makes it wait at a conflict.
        self.synced: dict[CoreKind, list[frozenset[int]]] = {
            kind: [frozenset(first for first, then in synced if then is pipe) for pipe in Pipe]
            for kind, synced in pairs.items()
        }
        # By core number. The cores themselves are not kept, since they hold their memories.
        self._cores: list[tuple[str, CoreKind]] = []

    def watch(self, core: CoreView) -> CoreObserver:
        self._cores.append((core.name, core.kind))
        return _CoreRaces(self, core.name, core.kind, len(self._cores) - 1)

    def finish(self, error: BaseException | None) -> None:
        for log in self.log.logs.values():
            for earlier, later, times in races_within_cores(log):
                first, second = _logged_party(log, earlier), _logged_party(log, later)
                if not self.reports.repeated(first.site, second.site, second.writes, times):
                    name, kind = self._cores[log.rows()["core"][later]]
                    self.reports.describe(name, kind, first, second, times)
        self.reports.add_repeats()
        self.log.logs.clear()
        self.log.entries.clear()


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
        self._news: News = {}
        # The machine calls these straight, with no method of ours in between.
        vars(self).update(
            before=self._checker(), signal=clocks.signal, wait=clocks.wait, barrier=clocks.barrier
        )

    def send(self, pipe: Pipe | None) -> News:
        done = self._clocks.drained() if pipe is None else self._clocks.signal(pipe)
        return self._news | {self._number: done}

    def receive(self, token: News) -> None:
        # A round trip through other cores can order two pipes of this one.
        for number, clock in token.items():
            self._news[number] = list(map(max, clock, self._news.get(number, clock)))
        if self._number in token:
            self._clocks.wait(Pipe.S, token[self._number])

    def finish(self) -> None:
        self._on_chip.drop_uses()
        self._trails.clear()

    def _checker(self) -> Callable[[Instruction], None]:
        """`before`, as a closure over all that it needs: it runs for every instruction."""
        known, issued, synced = self._clocks.known, self._clocks.issued, self._synced
        on_chip, cached, number = self._on_chip, self._on_chip.cached, self._number
        shared = self._shared
        stamps, entries, enter = shared.stamps, shared.log.entries, shared.log.enter
        pack, global_memory = PACKING.pack, Space.GM

        def before(instruction: Instruction) -> None:
            pipe = instruction.pipe
            clock, caches = known[pipe], cached[pipe]
            uses: list[Use] = []
            logged: list[tuple[StorageLog, int, Access]] = []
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
                    logged.append((log, origin, access))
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
            for log, origin, access in logged:
                s, v, m, mte1, mte2, mte3, fix = clock
                log.packed += pack(
                    access.start, access.stop, stamp, number, origin, s, v, m, mte1, mte2, mte3, fix
                )
            # Pipe 0 is S, the one serial pipe.
            if not pipe or instruction.chained:
                clock[pipe] = stamp
            if grown and on_chip.overgrown:
                on_chip.fold()

        return before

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


def _logged_party(log: StorageLog, index: int) -> Party:
    row = log.rows()[index]
    origin = log.origins[row["origin"]]
    footprint = origin.footprint(int(row["start"]), int(row["stop"]))
    return Party(origin.site, origin.name, origin.pipe, origin.writes, origin.region, footprint)
