"""Random kernels whose cores meet only on hand-made flags, against a brute-force graph."""

import random
import runpy
from collections import Counter
from itertools import combinations

import numpy as np
import poll_kit
import pytest
from order_kit import in_each_order, judged
from race_oracle import Graph

CORES, CELLS = 4, 3
# Each reads the flag `{flag}` until it has reached `{n}`.
WAITS = [
    "while {flag}.get_value(0) < {n}:\n    flush({flag})",
    "while fetch({flag}) < {n}:\n    pass",
    "seen = fetch({flag})\nwhile seen < {n}:\n    seen = fetch({flag})",
    "get(ub, {flag}, 8)\nwhile ub.get_value(0) < {n}:\n    get(ub, {flag}, 8)",
]
SIGNALS = [
    "put({flag}, {n}, 8)",
    "{flag}.set_value(0, {n})\nflush({flag})",
    "asc.set_atomic_add(asc.int32)\nput({flag}, 1, 8)\nasc.set_atomic_none()",
]
HEAD = """
@asc.jit
def kernel(flags, data, out):
    me, ub, tile = asc.get_block_idx(), local(1), local(2)
    flags_gm, data_gm, out_gm = tensor(flags), tensor(data), tensor(out)
"""


def write_kernel(rng):
    """Its text, the pairs of lines that race, and what it reads if there are none."""
    graph, text = Graph(), HEAD.splitlines()
    latest = [graph.node() for _ in range(CORES)]
    signal_of, wait_of = (rng.choices(forms, k=CORES) for forms in (SIGNALS, WAITS))
    signals, accesses = [[] for _ in range(CORES)], []
    cells, last_user, reads = [0] * CELLS, {}, []

    def add(core, code):
        text.append(f"    if me == {core}:")
        text.extend(f"        {line}" for line in code.splitlines())

    def meet(sender, receiver, behind):
        names = {"flag": f"flags_gm[{16 * sender}:]", "n": len(signals[sender]) + 1}
        add(sender, signal_of[sender].format(**names))
        signals[sender].append(latest[sender])
        names["n"] = max(names["n"] - behind, 0)
        add(receiver, wait_of[receiver].format(**names))
        latest[receiver] = graph.node(latest[receiver], *signals[sender][: names["n"]])

    care = rng.choice([1, 0.9])
    for step in range(1, 13):
        core, cell, writes = rng.randrange(CORES), rng.randrange(CELLS), rng.random() < 0.5
        if last_user.get(cell, core) != core:
            meet(last_user[cell], core, behind=rng.random() > care)
        last_user[cell], place = core, f"data_gm[{8 * cell}:]"
        if writes:
            add(core, f"asc.duplicate(tile, {step}, 8)\nasc.pipe_barrier(ALL)")
            add(core, f"asc.data_copy({place}, tile, 8)\nasc.pipe_barrier(ALL)")
            cells[cell] = step
        else:
            add(core, f"asc.data_copy(tile, {place}, 8)\nasc.pipe_barrier(ALL)")
        latest[core] = graph.node(latest[core])
        accesses.append((cell, writes, latest[core], len(text) - 1))
        if not writes:
            add(core, f"asc.data_copy(out_gm[{8 * len(reads)}:], tile, 8)\nasc.pipe_barrier(ALL)")
            reads.append(cells[cell])
    races = {
        frozenset({a[3], b[3]})
        for a, b in combinations(accesses, 2)
        if a[0] == b[0] and (a[1] or b[1]) and not graph.precedes(a[2], b[2])
    }
    return "\n".join(text), races, reads


def judge(seed, path):
    text, races, reads = write_kernel(random.Random(seed))
    path.write_text(text, encoding="utf-8")
    kernel, outputs = runpy.run_path(str(path), vars(poll_kit))["kernel"], []

    def launch():
        outputs.append(np.zeros(128, np.int32))
        kernel[CORES](np.zeros(16 * CORES, np.int32), np.zeros(8 * CELLS, np.int32), outputs[-1])

    for found in in_each_order(lambda: judged(launch)).values():
        assert found <= {("cross-core-race", pair) for pair in races}, text
        assert bool(found) == bool(races), text
    assert races or all(out[::8][: len(reads)].tolist() == reads for out in outputs), text
    return bool(races)


@pytest.mark.parametrize("count", [8, pytest.param(300, marks=pytest.mark.slow)])
def test_polls_order_exactly_what_the_graph_orders(count, tmp_path):
    tally = Counter(judge(seed, tmp_path / f"kernel_{seed}.py") for seed in range(count))
    print(dict(tally))
    assert min(tally[True], tally[False]) > count // 10
