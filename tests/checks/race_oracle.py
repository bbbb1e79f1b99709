"""Races by brute force: sets of bytes, sets of predecessors, and every pair of instructions.

It shares no code with the checker. Register a `RaceOracle` as a plugin, run a launch, and read
`races`.
"""

from collections import defaultdict
from dataclasses import dataclass

from npucore.contract.hardware import Pipe
from npucore.contract.observer import CoreObserver, Observer
from npucore.hookspecs import hookimpl


@dataclass(frozen=True)
class Operand:
    storage: object
    touched: frozenset
    writes: bool
    atomic: object

    def conflicts(self, other):
        return (
            self.storage is other.storage
            and (self.writes or other.writes)
            and (self.atomic is None or self.atomic is not other.atomic)
            and not self.touched.isdisjoint(other.touched)
        )


@dataclass(eq=False)
class Issued:
    line: int
    pipe: Pipe
    operands: list


def operand(access, writes, atomic):
    inside = range(access.region.start, access.region.stop)
    touched = frozenset(b for b in access.byte_offsets().ravel().tolist() if b in inside)
    return Operand(access.storage, touched, writes, atomic)


class RaceOracle(Observer):
    def __init__(self):
        # Each unordered pair on a core, as (earlier line, later line, whether the later writes).
        self.races = set()
        # Those whose earlier instruction is the last of its pipe to race with that operand.
        self.nearest = set()

    @hookimpl
    def npucore_observer(self, launch):
        self.auto_sync = launch.spec.auto_sync
        return self

    def watch(self, core):
        return CoreOracle(self, core.kind.auto_synced if self.auto_sync else ())


class CoreOracle(CoreObserver):
    def __init__(self, oracle, auto_synced):
        self.oracle = oracle
        self.auto_synced = auto_synced
        self.history = []
        # By pipe: every instruction that is over before its next one starts.
        self.over = defaultdict(set)

    def before(self, instruction):
        pipe = instruction.pipe
        operands = [operand(access, False, None) for access in instruction.reads]
        operands += [operand(access, True, instruction.atomic) for access in instruction.writes]
        for source in {other.pipe for mine in operands for other in self.unordered(pipe, mine)}:
            if (source, pipe) in self.auto_synced:
                self.wait(pipe, self.signal(source))
        line = instruction.site[1]
        for mine in operands:
            rivals = self.unordered(pipe, mine)
            self.oracle.races |= {(other.line, line, mine.writes) for other in rivals}
            last = {other.pipe: other for other in rivals}
            self.oracle.nearest |= {(other.line, line, mine.writes) for other in last.values()}
        self.history.append(Issued(line, pipe, operands))
        if pipe is Pipe.S or instruction.chained:
            self.barrier(pipe)

    def unordered(self, pipe, mine):
        return [
            other
            for other in self.history
            if other not in self.over[pipe] and any(map(mine.conflicts, other.operands))
        ]

    def signal(self, pipe):
        if pipe is None:
            return set(self.history).union(*self.over.values())
        return self.over[pipe] | {other for other in self.history if other.pipe is pipe}

    def wait(self, pipe, token):
        for waiting in Pipe if pipe is Pipe.S else [pipe]:
            self.over[waiting] |= token

    def barrier(self, pipe):
        done = self.signal(pipe)
        for drained in Pipe if pipe is None else [pipe]:
            self.over[drained] |= done

    send = signal

    def receive(self, token):
        self.wait(Pipe.S, token)
