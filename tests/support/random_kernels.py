"""Random kernels for several cores. Each step is a line of pyasc, and its meaning for the oracle.

The meanings are written out here, so the oracle owes nothing to the machine's addressing, flags,
queues or caches. Steps are listed in an order in which they could run, so none deadlocks.
A loop is written out: its turns are steps that share their lines.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import count, permutations

import numpy as np
from kernel_kit import V200, V220, run_plain
from race_oracle import Graph, Operand, Timeline

from npucore import asc
from npucore.backend import KernelMode, Pipe, Site
from npucore.machine.core import current_core

S, V, M, FIX = Pipe.S, Pipe.V, Pipe.M, Pipe.FIX
MTE1, MTE2, MTE3 = Pipe.MTE1, Pipe.MTE2, Pipe.MTE3
# Sizes in blocks of 32 bytes: each array in GM, and the tensor `local` of a vector core.
GM_BLOCKS, UB_BLOCKS = 1024, 96
# No loop has more turns.
TURNS = 8


@dataclass(frozen=True)
class Core:
    kind: str
    index: int
    block: int


@dataclass(frozen=True)
class Target:
    soc: str
    mode: KernelMode
    blocks: int
    kinds: tuple

    @property
    def cores(self):
        return [
            Core(kind, block * self.kinds.count(kind) + n, block)
            for block in range(self.blocks)
            for kind in dict.fromkeys(self.kinds)
            for n in range(self.kinds.count(kind))
        ]


TARGETS = {
    "v220-vector": Target(V220, KernelMode.MIX_AIV_1_0, 3, ("AIV",)),
    "v220-mixed-1-1": Target(V220, KernelMode.MIX_AIC_1_1, 2, ("AIC", "AIV")),
    "v220-mixed-1-2": Target(V220, KernelMode.MIX_AIC_1_2, 2, ("AIC", "AIV", "AIV")),
    "v200": Target(V200, KernelMode.AIV_ONLY, 3, ("CORE",)),
}


@dataclass(frozen=True, eq=False)
class Step:
    core: Core
    code: str
    # Takes the core's timeline, the line, and the signals that are under way in the launch.
    meaning: Callable
    # A step outside a loop gets its line when it joins a program.
    line: int | None = None
    turn: int = 0
    # In a loop, the name that a set shares with its wait, or an enque with its deque.
    edge: str | None = None


@dataclass(frozen=True)
class Program:
    target: Target
    auto_sync: bool
    # How many buffers each queue has, and what each core's UB starts with.
    buffers: int
    fills: dict
    steps: tuple

    @cached_property
    def graph(self):
        graph, signals = Graph(), {}
        timelines = {
            core: Timeline(graph, core, self.auto_sync and core.kind != "AIC")
            for core in self.target.cores
        }
        for step in self.steps:
            step.meaning(timelines[step.core], step.line, signals)
        for timeline in timelines.values():
            timeline.flush()
        return graph

    def without(self, unwanted):
        return replace(self, steps=tuple(step for step in self.steps if not unwanted(step)))

    def without_line(self, line):
        return self.without(lambda step: step.line == line)

    @staticmethod
    def memory():
        """The data, and the workspaces of the barriers and of the handshakes."""
        arrays = [np.zeros(GM_BLOCKS * 8, dtype) for dtype in (np.float32, np.int32, np.int32)]
        # The first blocks stay equal, so that cores can write equal values there.
        arrays[0][64 * 8 :] = np.arange(64 * 8, GM_BLOCKS * 8)
        return arrays

    def run(self, memory=None):
        """The findings. Lines are run one by one, since asc.jit would take most of the time."""
        target = self.target

        def body(gm, barrier_gm, slots_gm):
            running = current_core()
            core = Core(running.kind.name, running.block_index, running.block)
            names = {"asc": asc, "gm": gm, "barrier_gm": barrier_gm, "slots_gm": slots_gm}
            names |= _cube_start() if core.kind == "AIC" else self._vector_start(core)
            for step in self.steps:
                if step.core == core:
                    running.site = site(step.line)
                    exec(step.code, names)

        launch = {"soc": target.soc, "mode": target.mode, "blocks": target.blocks}
        return run_plain(body, *(memory or self.memory()), auto_sync=self.auto_sync, **launch)

    def _vector_start(self, core):
        pipe = asc.TPipe()
        queues = {name: asc.TQue(asc.TPosition[name], 1) for name in ("VECIN", "VECOUT")}
        for queue in queues.values():
            pipe.init_buffer(queue, self.buffers, 64)
        local = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 1024, UB_BLOCKS * 8)
        scratch = asc.LocalTensor(asc.int32, asc.TPosition.VECCALC, 4096, 256)
        current_core().site = site(0)
        asc.duplicate(local, self.fills[core], UB_BLOCKS * 8)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        return {"local": local, "scratch": scratch, **queues}

    def __str__(self):
        rows = [
            f"{step.line} {step.core.kind}_{step.core.index}: {step.code}" for step in self.steps
        ]
        return "\n".join([f"{self.target}, auto_sync={self.auto_sync}", *rows])


@cache
def site(line):
    """One object for each line, as in a compiled kernel."""
    return Site("random.py", line)


def _cube_start():
    return {
        "local": asc.LocalTensor(asc.float32, asc.TPosition.A1, 0, 128 * TURNS),
        "halves": asc.LocalTensor(asc.float16, asc.TPosition.A1, 0, 256 * TURNS),
        "left": asc.LocalTensor(asc.float16, asc.TPosition.A2, 0, 256 * TURNS),
        "right": asc.LocalTensor(asc.float16, asc.TPosition.B2, 0, 256),
        "sums": asc.LocalTensor(asc.float32, asc.TPosition.CO1, 0, 256 * TURNS),
    }


def span(start, size):
    return (1 << size) - 1 << start


def mmad(first):
    """Multiplies a fractal of `left` into one of `sums`. Both start at element `first`."""
    sizes = "16, 16, 16, unit_flag=0, cmatrix_source=False, cmatrix_init_val=True"
    return f"asc.mmad(sums[{first}:], left[{first}:], right, asc.MmadParams({sizes}))"


def work(core, code, pipe, reads, writes, atomic=None):
    """An instruction. Its operands are pairs of a memory's name and the bytes touched."""

    def meaning(timeline, line, _):
        operands = [
            Operand(name if name == "gm" else (core, name), touched, out, atomic if out else None)
            for places, out in [(reads, False), (writes, True)]
            for name, touched in places
        ]
        # Ascend C's Fixpipe to global memory starts with a barrier of its own.
        if pipe is FIX:
            timeline.barrier(FIX)
        timeline.issue(pipe, line, operands)

    return Step(core, code, meaning)


def sends(core, code, pipe, key):
    def meaning(timeline, _, signals):
        signals.setdefault(key, []).append(timeline.signal(pipe))

    return Step(core, code, meaning)


def waits(core, code, pipe, key):
    return Step(core, code, lambda timeline, _, signals: timeline.wait(pipe, *signals.get(key, [])))


def pipes_of(core):
    return [M, MTE1, MTE2, MTE3, FIX] if core.kind == "AIC" else [V, MTE2, MTE3]


class Author:
    """Interleaves scripts. A script yields the steps of one instruction or one exchange."""

    def __init__(self, rng, target):
        self.rng, self.target, self.cores = rng, target, target.cores
        self.vector = [core for core in self.cores if core.kind != "AIC"]
        self.buffers = rng.choice([1, 2])
        # In blocks of 32 bytes: the fewer, the more conflicts.
        self.room = rng.choice([2, 4, 10])
        self.atomic_share = rng.choice([0, 0.3, 0.8])
        self.busy, self.turns, self.ffts_ids = set(), {}, count()
        self.lines = count(1)

    def program(self, lengths=(10, 25, 40), extras=()):
        """A number of random scripts from `lengths`. Each of `extras` starts among them."""
        rng = self.rng
        instructions = [self.copy, self.copy, self.copy, self.compute, self.compute]
        instructions += [self.scalar, self.scalar, self.flush] * (rng.random() < 0.5)
        orderings = [self.flag, self.flag, self.barrier, self.queue, self.handshake, self.sync_all]
        orderings += [self.ffts] * 3 * (self.target.soc == V220)
        scripts = instructions + rng.sample(orderings, rng.randint(2, len(orderings)))
        actors = rng.sample(self.cores, rng.choice([1, 2, 2, 2, 3]))
        eager, steps, ongoing = rng.choice([0.5, 0.9]), [], []
        left = [*rng.choices(scripts, k=rng.choice(lengths)), *extras]
        rng.shuffle(left)
        while left or ongoing:
            if left and not (ongoing and rng.random() < eager):
                ongoing.append(left.pop()(rng.choice(actors)))
                continue
            script = rng.choice(ongoing)
            if (batch := next(script, None)) is None:
                ongoing.remove(script)
            else:
                steps += [replace(step, line=step.line or next(self.lines)) for step in batch]
        fills = {core: float(rng.random() < 0.85) for core in self.cores}
        return Program(self.target, rng.random() < 0.5, self.buffers, fills, tuple(steps))

    def exclusively(self, resource, batches):
        if resource not in self.busy:
            self.busy.add(resource)
            yield from batches
            self.busy.remove(resource)

    def copy(self, core):
        rng = self.rng
        bursts, length = rng.choice([1, 1, 2, 3]), rng.choice([1, 1, 2])

        def side(name):
            first, gap = rng.randrange(self.room), rng.randrange(3)
            touched = sum(
                span(32 * (first + n * (length + gap)), 32 * length) for n in range(bursts)
            )
            return f"{name}[{8 * first}:]", gap, [(name, touched)]

        outward = rng.random() < 0.6
        source, source_gap, reads = side("local" if outward else "gm")
        target, target_gap, writes = side("gm" if outward else "local")
        shape = f"asc.DataCopyParams({bursts}, {length}, {source_gap}, {target_gap})"
        code, atomic = f"asc.data_copy({target}, {source}, {shape})", None
        if outward and rng.random() < self.atomic_share:
            atomic = rng.choice(["add", "max"]) if self.target.soc == V220 else "add"
            code = f"asc.set_atomic_{atomic}(asc.float32); {code}; asc.set_atomic_none()"
        yield [work(core, code, MTE3 if outward else MTE2, reads, writes, atomic)]

    def compute(self, core):
        rng = self.rng
        if core.kind == "AIC":
            yield [self.cube(core)]
            return
        repeats, chosen = rng.choice([1, 1, 2]), rng.sample(range(16), rng.randint(1, 4))
        if rng.random() < 0.5:
            lanes, mask = chosen, f"[{sum(1 << lane for lane in chosen)}, 0]"
        else:
            lanes, mask = range(chosen[0] + 1), chosen[0] + 1

        def side():
            first, block, repeat = rng.randrange(self.room), rng.randint(1, 2), rng.randint(3, 5)
            touched = sum(
                span(32 * (first + r * repeat + lane // 8 * block) + lane % 8 * 4, 4)
                for r in range(repeats)
                for lane in lanes
            )
            return f"local[{8 * first}:]", block, repeat, [("local", touched)]

        target, source = side(), side()
        strides = f"asc.UnaryRepeatParams({target[1]}, {source[1]}, {target[2]}, {source[2]})"
        operands = f"{target[0]}, {source[0]}, {rng.choice([0.0, 1.0])}"
        code = f"asc.adds({operands}, {mask}, {repeats}, {strides})"
        yield [work(core, code, V, source[3], target[3])]

    def cube(self, core):
        rng, fractal = self.rng, span(0, 512)
        side, first = rng.choice(["left", "right"]), rng.randrange(self.room)
        load = f"asc.load_data({side}, halves, asc.LoadData2DParams(0, 1, 1))"
        out = f"asc.fixpipe(gm[{8 * first}:], sums, asc.FixpipeParamsV220(16, 1, 16, 16))"
        return rng.choice(
            [
                work(core, load, MTE1, [("local", fractal)], [(side, fractal)]),
                work(
                    core,
                    mmad(0),
                    M,
                    [("left", fractal), ("right", fractal)],
                    [("sums", span(0, 1024))],
                ),
                work(core, out, FIX, [("sums", span(0, 64))], [("gm", span(32 * first, 64))]),
            ]
        )

    def scalar(self, core):
        rng = self.rng
        index, writes = 8 * rng.randrange(self.room) + rng.randrange(2), rng.random() < 0.5
        value = rng.uniform(100, 200)
        call = f"set_value({index}, {value})" if writes else f"get_value({index})"
        if core.kind != "AIC" and rng.random() < 0.3:
            place = [("local", span(4 * index, 4))]
            yield [work(core, f"local.{call}", S, place * (not writes), place * writes)]
            return

        def meaning(timeline, line, _):
            stored = np.float32(value).tobytes() if writes else None
            timeline.through_cache(line, "gm", 4 * index, 4, stored)

        yield [Step(core, f"gm.{call}", meaning)]
        if rng.random() < 0.6:
            yield from self.flush(core, index)

    def flush(self, core, index=None):
        index = 8 * self.rng.randrange(self.room) if index is None else index
        entire = self.rng.random() < 0.3
        extent = "ENTIRE_DATA_CACHE" if entire else "SINGLE_CACHE_LINE"
        code = f"asc.data_cache_clean_and_invalid(asc.CacheLine.{extent}, gm[{index}:])"
        memory = None if entire else "gm"
        yield [Step(core, code, lambda timeline, *_: timeline.flush(memory, 4 * index))]

    def barrier(self, core):
        pipe = self.rng.choice([None, *pipes_of(core)])
        code = f"asc.pipe_barrier(asc.PipeID.PIPE_{'ALL' if pipe is None else pipe.name})"
        yield [Step(core, code, lambda timeline, *_: timeline.barrier(pipe))]

    def flag(self, core):
        if core.kind == "AIC":
            pairs = [pair for pair in permutations(pipes_of(core), 2) if {*pair} != {M, MTE3}]
            pairs += permutations([S, MTE2, MTE3], 2)
        else:
            pairs = list(permutations([S, *pipes_of(core)], 2))
        pairs = [(a, b) for a, b in pairs if f"{a.name}_{b.name}" in asc.HardEvent.__members__]
        (source, target), key = self.rng.choice(pairs), object()
        # The queues take the ids below these.
        flag = f"asc.HardEvent.{source.name}_{target.name}, {self.rng.choice([4, 5])}"
        batches = [
            [sends(core, f"asc.set_flag({flag})", source, key)],
            [waits(core, f"asc.wait_flag({flag})", target, key)],
        ]
        return self.exclusively((core, flag), batches)

    def queue(self, core):
        if core.kind == "AIC":
            return self.flag(core)
        name = self.rng.choice(["VECIN", "VECOUT"])
        return self.exclusively((core, name), self.round_trip(core, name))

    def next_buffer(self, core, name):
        """A queue gives out its buffers in turn."""
        turn = self.turns[core, name] = self.turns.get((core, name), -1) + 1
        return (core, name, turn % self.buffers)

    def round_trip(self, core, name):
        rng, tile, key = self.rng, f"{name.lower()}_tile", object()
        buffer = self.next_buffer(core, name)
        whole = [(buffer, span(0, 64))]

        def use(pipe, fills):
            first = rng.randrange(self.room)
            other = "local" if pipe is V else "gm"
            place, view = [(other, span(32 * first, 64))], f"{other}[{8 * first}:]"
            ends = f"{tile}, {view}" if fills else f"{view}, {tile}"
            code = f"asc.adds({ends}, 0.0, 16)" if pipe is V else f"asc.data_copy({ends}, 16)"
            return work(core, code, pipe, *((place, whole) if fills else (whole, place)))

        producer, consumer = (MTE2, V) if name == "VECIN" else (V, MTE3)
        yield [waits(core, f"{tile} = {name}.alloc_tensor(asc.float32)", producer, buffer)]
        yield [use(producer, True)]
        if rng.random() < 0.8:
            yield [sends(core, f"{name}.enque({tile})", producer, key)]
            yield [waits(core, f"{tile} = {name}.deque(asc.float32)", consumer, key)]
        # A queue's events follow its position, whichever pipe really reads the tensor.
        yield [use(rng.choice([consumer, consumer, V, MTE3]), False)]
        yield [sends(core, f"{name}.free_tensor({tile})", consumer, buffer)]

    def ffts(self, core):
        # Each exchange has its own id, since a card may reorder successive sets.
        flag, rng = next(self.ffts_ids), self.rng
        if flag > 10:
            return
        block = [other for other in self.cores if other.block == core.block]
        own = [other for other in block if other.kind == core.kind]
        kin = [other for other in self.cores if other.kind == core.kind]
        routes = [(0, kin, kin)]
        if own != block:
            routes += [(2, own, [other for other in block if other not in own])] * 2
            routes += [(1, own, own)] * (core.kind == "AIV")
        mode, senders, receivers = rng.choice(routes)
        for sender in rng.sample(senders, len(senders)):
            pipe = rng.choice([*pipes_of(sender), MTE2, MTE3, MTE3])
            code = f"asc.cross_core_set_flag({flag}, {mode}, asc.PipeID.PIPE_{pipe.name})"
            yield [sends(sender, code, pipe, flag)]
        for receiver in rng.sample(receivers, len(receivers)):
            code = f"asc.cross_core_wait_flag({flag}, {mode}, asc.PipeID.PIPE_MTE2)"
            yield [waits(receiver, code, S, flag)]

    def sync_all(self, _core):
        mixed = len(self.vector) < len(self.cores)
        doubled = len(self.vector) > self.target.blocks
        forms = [(f"barrier_gm, scratch, is_aiv_only={not doubled}", self.vector)]
        if self.target.soc == V220:
            forms += [("", self.vector), *[("is_aiv_only=False", self.cores)] * 2 * mixed]
        arguments, cores = self.rng.choice(forms)
        key = object()

        def meaning(timeline, _, signals):
            arrived = signals.setdefault(key, [])
            arrived.append((timeline, timeline.signal(None)))
            if len(arrived) == len(cores):
                for each, _ in arrived:
                    each.wait(S, *(signal for _, signal in arrived))

        yield [Step(core, f"asc.sync_all({arguments})", meaning) for core in cores]

    def handshake(self, core):
        sender = core if core.kind != "AIC" else self.rng.choice(self.vector)
        receiver = self.rng.choice([other for other in self.vector if other != sender])
        slot = sender.index * len(self.vector) + receiver.index

        # Each side waits for the other's last write to the slot, between two full barriers.
        def meaning(timeline, _, signals):
            timeline.barrier(None)
            timeline.wait(S, *signals.get(("slot", slot), []))
            signals["slot", slot] = [timeline.signal(None)]

        step = partial(Step, meaning=meaning)
        batches = [
            [step(sender, f"asc.ib_set(slots_gm, scratch, {slot}, 0)")],
            [step(receiver, f"asc.ib_wait(slots_gm, scratch, {slot}, 0)")],
        ]
        return self.exclusively(slot, batches)


def variants(rng, target):
    return pruned(rng, Author(rng, target).program())


def pruned(rng, program):
    """The program, the same pruned until it is barely unsafe, and then until it is safe."""
    spared = rng.choice(
        [
            lambda a, b: a.core == b.core,
            lambda a, b: a.core != b.core,
            lambda a, b: bool(a.atomic) + bool(b.atomic),
            lambda a, b: a.core != b.core and a.cached != b.cached,
            lambda a, b: a.core != b.core and all(o.writes and not o.atomic for o in (a, b)),
        ]
    )
    stages = [program]
    while pairs := stages[-1].graph.unordered():
        # The last to go are far apart, with the most between them that might pass for an order.
        pair = min(pairs, key=lambda pair: (spared(*pair), abs(pair[0].line - pair[1].line)))
        stages.append(stages[-1].without_line(rng.choice(pair).line))
    return stages[:-2][:1] + stages[-2:]
