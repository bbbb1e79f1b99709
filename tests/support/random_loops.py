"""Random kernels with tiled loops, in which lines run again and again.

A loop streams through GM. On chip it reuses one or two tiles, or walks on to a new one in each
turn. Several cores may run the same lines, each on its own share. The loops are written with all
the synchronisation that they need, and `loop_variants` then takes some of it out of late turns.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial

from random_kernels import (
    FIX,
    MTE1,
    MTE2,
    MTE3,
    TURNS,
    Author,
    M,
    Step,
    V,
    mmad,
    pruned,
    sends,
    span,
    waits,
    work,
)


@dataclass(frozen=True)
class Loop:
    """Places and distances are in blocks of 32 bytes. A tile in UB has two."""

    turns: int
    # How many turns may be under way at once, and after how many a tile is used again.
    depth: int
    period: int
    # Where the tiles start in `local`, and the two streams in GM.
    tiles: int
    source: int
    target: int
    # How far the output moves in a turn.
    pace: int
    atomic: str | None

    def shifted(self, blocks):
        return replace(self, source=self.source + blocks, target=self.target + blocks)


def tile(name, block, blocks=2):
    """A float32 tensor's slice, as code and as operands."""
    return f"{name}[{8 * block}:]", [(name, span(32 * block, 32 * blocks))]


def copy_in(core, loop, turn, local, count=16):
    source = tile("gm", loop.source + 2 * turn, count // 8)
    return work(core, f"asc.data_copy({local[0]}, {source[0]}, {count})", MTE2, source[1], local[1])


def copy_out(core, loop, turn, local):
    target = tile("gm", loop.target + loop.pace * turn)
    code = f"asc.data_copy({target[0]}, {local[0]}, 16)"
    if loop.atomic:
        code = f"asc.set_atomic_{loop.atomic}(asc.float32); {code}; asc.set_atomic_none()"
    return work(core, code, MTE3, local[1], target[1], loop.atomic)


def vector_stages(core, loop, turn):
    first = loop.tiles + 2 * (turn % loop.period)
    x, y = tile("local", first), tile("local", first + 2 * TURNS)
    return {
        MTE2: copy_in(core, loop, turn, x),
        V: work(core, f"asc.adds({y[0]}, {x[0]}, {float(turn)}, 16)", V, x[1], y[1]),
        MTE3: copy_out(core, loop, turn, y),
    }


def cube_stages(core, loop, turn):
    slot = turn % loop.period
    first, staged = 256 * slot, tile("local", 16 * slot, 16)
    left, right = [("left", span(512 * slot, 512))], [("right", span(0, 512))]
    target = tile("gm", loop.target + loop.pace * turn)
    load = f"asc.load_data(left[{first}:], halves[{first}:], asc.LoadData2DParams(0, 1, 1))"
    out = f"asc.fixpipe({target[0]}, sums[{first}:], asc.FixpipeParamsV220(16, 1, 16, 16))"
    return {
        MTE2: copy_in(core, loop, turn, staged, 128),
        MTE1: work(core, load, MTE1, staged[1], left),
        M: work(core, mmad(first), M, left + right, [("sums", span(1024 * slot, 1024))]),
        FIX: work(core, out, FIX, [("sums", span(1024 * slot, 64))], target[1]),
    }


def through_flags(core, loop):
    """Each stage waits for its input, and for the next stage to be done with its output.

    Yields each step with a name for its line.
    """
    launch = object()

    def flag(call, source, target, turn):
        edge = f"{source.name}_{target.name}"
        code = f"asc.{call}_flag(asc.HardEvent.{edge}, {4 + turn % loop.depth})"
        make, pipe = (sends, source) if call == "set" else (waits, target)
        step = make(core, code, pipe, (launch, edge, turn))
        return (call, edge), replace(step, edge=edge, turn=turn)

    for turn in range(loop.turns):
        stages = (cube_stages if core.kind == "AIC" else vector_stages)(core, loop, turn)
        pipes = [None, *stages, None]
        for earlier, pipe, later in zip(pipes, pipes[1:], pipes[2:], strict=False):
            if earlier is not None:
                yield flag("wait", earlier, pipe, turn)
            if later is not None and turn >= loop.depth:
                yield flag("wait", later, pipe, turn - loop.depth)
            yield pipe, stages[pipe]
            if later is not None:
                yield flag("set", pipe, later, turn)
            if earlier is not None and turn + loop.depth < loop.turns:
                yield flag("set", pipe, earlier, turn)


class LoopAuthor(Author):
    def loop(self, core):
        # A loop takes its queues and event ids for itself.
        while self.busy:
            yield []
        rng = self.rng
        turns, depth = rng.randint(TURNS - 2, TURNS), rng.choice([1, 2])
        # The other scripts work on the first blocks of each memory.
        source = rng.choice([0, 64, 64, 320, 320])
        loop = Loop(
            turns=turns,
            depth=depth,
            period=rng.choice([depth, depth, turns]),
            tiles=rng.choice([0, 32, 32, 64, 64]),
            source=source,
            # The nearest output runs into the input after a few turns.
            target=source + rng.choice([2 * turns - 4, 256, 256, 256, 384, 384]),
            pace=rng.choice([2, 2, 2, 2, 3, 3, 0]),
            atomic="add" if rng.random() < self.atomic_share / 2 else None,
        )
        alike = [other for other in self.cores if other.kind == core.kind][:3]
        # The smaller shares meet in the last turn.
        share = rng.choice([loop.pace * (turns - 1), 32, 32, 32])
        queued = core.kind != "AIC" and rng.random() < 0.5
        body = self.through_queues if queued else through_flags
        lines, steps = defaultdict(partial(next, self.lines)), []
        for n, each in enumerate(rng.choice([[core], alike])):
            named = body(each, loop.shifted(n * share))
            steps += self.fence(each)
            steps += [replace(step, line=lines[name]) for name, step in named]
            steps += self.fence(each)
        yield steps

    def fence(self, core):
        code = "asc.pipe_barrier(asc.PipeID.PIPE_ALL)"
        step = Step(core, code, lambda timeline, *_: timeline.barrier(None))
        return [step] * (self.rng.random() < 0.8)

    def through_queues(self, core, loop):
        def handed_over(queue, name, producer, consumer, turn):
            key = object()
            for call, step in [
                ("enque", sends(core, f"{queue}.enque({name})", producer, key)),
                ("deque", waits(core, f"{name} = {queue}.deque(asc.float32)", consumer, key)),
            ]:
                yield (call, queue), replace(step, edge=queue, turn=turn)

        for turn in range(loop.turns):
            inward, outward = self.next_buffer(core, "VECIN"), self.next_buffer(core, "VECOUT")
            x, y = ("x", [(inward, span(0, 64))]), ("y", [(outward, span(0, 64))])
            bias = tile("local", loop.tiles + 2 * (turn % loop.period))
            yield "alloc x", waits(core, "x = VECIN.alloc_tensor(asc.float32)", MTE2, inward)
            yield "copy in", copy_in(core, loop, turn, x)
            yield from handed_over("VECIN", "x", MTE2, V, turn)
            yield "alloc y", waits(core, "y = VECOUT.alloc_tensor(asc.float32)", V, outward)
            yield "add", work(core, f"asc.add(y, x, {bias[0]}, 16)", V, x[1] + bias[1], y[1])
            yield "free x", sends(core, "VECIN.free_tensor(x)", V, inward)
            yield from handed_over("VECOUT", "y", V, MTE3, turn)
            yield "copy out", copy_out(core, loop, turn, y)
            yield "free y", sends(core, "VECOUT.free_tensor(y)", MTE3, outward)


def loop_variants(rng, target):
    """A program as `pruned` gives it, then the safe one without an edge in its late turns."""
    author = LoopAuthor(rng, target)
    programs = pruned(rng, author.program((0, 4, 10), [author.loop] * rng.choice([1, 2])))
    safe = programs[-1]
    late = [step for step in safe.steps if step.edge and step.turn >= 3]
    for victim in rng.sample(late, 3):
        turns = rng.choice([[victim.turn], range(victim.turn, TURNS)])
        dropped = {(victim.core, victim.edge, turn) for turn in turns}
        programs.append(safe.without(lambda s, gone=dropped: (s.core, s.edge, s.turn) in gone))
    return programs
