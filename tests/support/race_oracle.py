"""Races by brute force: an explicit happens-before graph, and a look at every pair of operands.

It shares no code with the checker. Describe a launch on a `Graph`'s timelines, or register a
`RaceOracle` as a plugin to have the machine do so.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from npucore.backend import CoreObserver, Observer, Pipe, Space, hookimpl
from npucore.contract.observer import HANDSHAKES, LineMove

CACHE_LINE = 64
AUTO_SYNCED = {(Pipe.V, Pipe.V)} | {
    pair for pipe in (Pipe.V, Pipe.MTE2, Pipe.MTE3) for pair in [(Pipe.S, pipe), (pipe, Pipe.S)]
}


@dataclass(eq=False)
class Operand:
    """Bytes that are used at some time from node `first` to node `last`."""

    memory: object
    # Bit n stands for byte n.
    touched: int
    writes: bool
    atomic: object = None
    cached: bool = False
    # A scalar access itself, which other cores see only through the traffic of its cache.
    private: bool = False
    # A write-back rewrites the rest of its line with what it fetched, which only a writer minds.
    rewrites: bool = False
    # What a scalar store puts there, by offset.
    stored: dict | None = None
    core: str = ""
    pipe: Pipe = Pipe.S
    line: int = 0
    # How often its core had run that line before.
    turn: int = 0
    node: int = 0
    first: int = 0
    last: int = 0

    def conflicts(self, other):
        if self.memory != other.memory or not self.touched & other.touched:
            return False
        if self.cached and other.cached and self.core == other.core:
            return False
        if (self.private or other.private) and self.core != other.core:
            return False
        if self.rewrites or other.rewrites:
            return self.writes and other.writes
        commute = self.atomic is not None and self.atomic == other.atomic
        return (self.writes or other.writes) and not commute


class Graph:
    """An edge says that one node is over before the other starts."""

    def __init__(self):
        # By node: a bit for each node from which a path leads to it.
        self.ancestors = []
        self.operands = []

    def node(self, *predecessors):
        reach = 0
        for node in predecessors:
            reach |= self.ancestors[node] | 1 << node
        self.ancestors.append(reach)
        return len(self.ancestors) - 1

    def precedes(self, earlier, later):
        return bool(self.ancestors[later] >> earlier & 1)

    def unordered(self):
        """Each pair of conflicting operands that no path orders, in the order of issue."""
        by_memory = defaultdict(list)
        for operand in self.operands:
            by_memory[operand.memory].append(operand)
        return [
            (a, b)
            for operands in by_memory.values()
            for a, b in combinations(operands, 2)
            if a.node != b.node
            and a.conflicts(b)
            and not self.precedes(a.last, b.first)
            and not self.precedes(b.last, a.first)
        ]

    def nearest(self):
        """The pairs on one core whose earlier side is its pipe's last to race with the later."""
        pairs = sorted(self.unordered(), key=lambda pair: pair[0].node)
        last = {(a.pipe, b): a for a, b in pairs if a.core == b.core}
        return [(a, b) for (_, b), a in last.items()]


class Timeline:
    """Adds one core's work to a graph."""

    def __init__(self, graph, core, auto_sync):
        self.graph, self.core, self.auto_sync = graph, core, auto_sync
        # By pipe: the node that its next instruction follows, and its instructions since.
        self.gate = dict.fromkeys(Pipe, graph.node())
        self.running = {pipe: [] for pipe in Pipe}
        self.history, self.turns = [], Counter()
        # By cache line: the node that fetched it, and the stores that wait in it.
        self.lines = {}

    def issue(self, pipe, line, operands):
        for operand in operands:
            operand.core, operand.pipe, operand.line = self.core, pipe, line
            operand.turn = self.turns[line]
        self.turns[line] += 1
        if self.auto_sync:
            sources = {
                other.pipe
                for other in self.history
                if (other.pipe, pipe) in AUTO_SYNCED
                and not self.graph.precedes(other.node, self.gate[pipe])
                and any(map(other.conflicts, operands))
            }
            for source in sources:
                self.wait(pipe, self.signal(source))
        node = self.graph.node(self.gate[pipe])
        self.running[pipe].append(node)
        for operand in operands:
            operand.node = operand.first = operand.last = node
        self.history += operands
        self.graph.operands += operands
        if pipe is Pipe.S:
            self.barrier(pipe)
        return node

    def signal(self, pipe):
        pipes = Pipe if pipe is None else [pipe]
        return self.graph.node(*(n for p in pipes for n in [self.gate[p], *self.running[p]]))

    def wait(self, pipe, *signals):
        for held in Pipe if pipe is Pipe.S else [pipe]:
            self.gate[held] = self.graph.node(self.gate[held], *signals)

    def barrier(self, pipe):
        done = self.signal(pipe)
        for drained in Pipe if pipe is None else [pipe]:
            self.gate[drained], self.running[drained] = self.graph.node(done), []

    def through_cache(self, line, memory, offset, size, stored=None):
        """A load may be as old as its line's fetch. A store may wait for its line's flush."""
        writes = stored is not None
        access = Operand(memory, (1 << size) - 1 << offset, writes, cached=True, private=True)
        node = self.issue(Pipe.S, line, [access])
        start = offset - offset % CACHE_LINE
        fetched, stores = self.lines.setdefault((memory, start), (node, []))
        if writes:
            store, whole = replace(access, private=False), (1 << CACHE_LINE) - 1 << start
            traffic = [store, replace(store, touched=whole, rewrites=True, first=fetched)]
            store.stored = dict(enumerate(stored, offset))
            stores += traffic
        else:
            traffic = [replace(access, private=False, first=fetched, last=self.settled())]
        self.graph.operands += traffic

    def flush(self, memory=None, offset=0):
        """Write back and drop one line, or all."""
        node = self.settled()
        for key in [*self.lines] if memory is None else [(memory, offset - offset % CACHE_LINE)]:
            for store in self.lines.pop(key, (None, []))[1]:
                store.last = node

    def settled(self):
        """The end of a fetch or a write-back. The core is assumed to issue nothing before it."""
        node = self.graph.node()
        self.wait(Pipe.S, node)
        return node


def bits(offsets):
    offsets = np.asarray(offsets, int)
    marks = np.zeros(offsets.max(initial=0) + 1, bool)
    marks[offsets] = True
    return int.from_bytes(np.packbits(marks, bitorder="little").tobytes(), "little")


class Writes(Observer):
    """Notes what each core leaves in global memory, each time that it runs a line."""

    def __init__(self):
        # By the core's kind and index and the line: a dict of bytes for each turn.
        self.values = defaultdict(list)

    @hookimpl
    def npucore_observer(self, launch):
        return self

    def watch(self, core):
        return _CoreWrites(self.values, core)

    @staticmethod
    def plain(operand):
        return operand.writes and not (operand.atomic or operand.rewrites or operand.private)

    def equal(self, a, b):
        """Whether two operands plainly write the same values wherever they meet."""
        if not (self.plain(a) and self.plain(b)):
            return False
        mine, theirs = (
            o.stored or self.values[o.core.kind, o.core.index, o.line][o.turn] for o in (a, b)
        )
        return all(mine[offset] == theirs[offset] for offset in mine.keys() & theirs.keys())


class _CoreWrites(CoreObserver):
    def __init__(self, values, core):
        self.values, self.core = values, (core.kind.name, core.block_index)

    def after(self, instruction):
        for access in instruction.writes:
            if access.storage.space is Space.GM:
                offsets = access.byte_offsets().ravel()
                written = zip(offsets.tolist(), access.storage.data[offsets].tolist(), strict=True)
                self.values[*self.core, instruction.site[1]].append(dict(written))


class RaceOracle(Observer):
    """Builds the graph of one launch from what the machine tells its observers."""

    @hookimpl
    def npucore_observer(self, launch):
        self.graph, self.auto_sync = Graph(), launch.spec.auto_sync
        return self

    def watch(self, core):
        auto_sync = self.auto_sync and Pipe.V in core.kind.pipes
        return _Recorder(Timeline(self.graph, core.name, auto_sync))

    @property
    def races(self):
        """Each unordered pair on a core, as (earlier line, later line, the later writes)."""
        return {(a.line, b.line, b.writes) for a, b in self.graph.unordered() if a.core == b.core}

    @property
    def nearest(self):
        """Those that the checker must name."""
        return {(a.line, b.line, b.writes) for a, b in self.graph.nearest()}


class _Recorder(CoreObserver):
    def __init__(self, timeline):
        self.timeline = timeline

    def before(self, instruction):
        assert not isinstance(instruction.effect, LineMove), "use Timeline.through_cache"
        assert instruction.name not in HANDSHAKES, "describe the handshake on the timelines"
        operands = [_operand(access, False, None) for access in instruction.reads]
        operands += [_operand(access, True, instruction.atomic) for access in instruction.writes]
        self.timeline.issue(instruction.pipe, instruction.site[1], operands)
        if instruction.chained:
            self.barrier(instruction.pipe)

    def signal(self, pipe):
        return self.timeline.signal(pipe)

    def wait(self, pipe, token):
        self.timeline.wait(pipe, token)

    def barrier(self, pipe):
        self.timeline.barrier(pipe)

    send = signal

    def receive(self, token):
        self.wait(Pipe.S, token)


def _operand(access, writes, atomic):
    offsets, region = access.byte_offsets().ravel(), access.region
    inside = offsets[(offsets >= region.start) & (offsets < region.stop)]
    return Operand(access.storage, bits(inside), writes, atomic)
