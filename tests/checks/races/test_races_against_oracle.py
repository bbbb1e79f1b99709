"""Seeded random programs, run on the machine under both the checker and the oracle."""

import random
import re
from collections import Counter

import numpy as np
import pytest
from kernel_kit import V100, V220, findings_of
from race_oracle import RaceOracle

from npucore.backend import (
    DTYPES,
    Atomic,
    Flow,
    KernelMode,
    LaunchSpec,
    Pipe,
    Pointer,
    Region,
    Site,
    Space,
)
from npucore.contract.operands import Storage
from npucore.device import current_device
from npucore.plugins import registry

SIZE = 96
TARGETS = [(V220, KernelMode.AIV_ONLY), (V220, KernelMode.AIC_ONLY), (V100, KernelMode.AIV_ONLY)]


def random_access(rng, regions):
    """Dense, strided or scattered, and sometimes partly outside its region."""
    region = rng.choice(regions)
    pointer = Pointer(region, rng.randrange(region.start - 2, region.stop - 8), DTYPES["uint8"])
    form = rng.random()
    if form < 0.5:
        return pointer.dense(rng.choice([0, 1, 2, 4, 8, 16, 40]), 1)
    if form < 0.85:
        shape = (rng.randint(1, 4), rng.randint(1, 3))
        return pointer.strided(shape, (rng.choice([0, 2, 7, 16]), rng.choice([1, 2])), 1)
    return pointer.indexed(np.array(rng.sample(range(24), 3)), 1)


def parts_of(storage, rng):
    """Small regions side by side, and a few that each overlap several of them."""
    small = [Region(storage, at, at + 16, f"part {at}") for at in range(0, 2 * SIZE, 16)]
    starts = rng.sample(range(0, 2 * SIZE - 40, 4), 4)
    return 3 * small + [Region(storage, at, at + 40, f"span {at}") for at in starts]


def random_program(seed, shared, remedy, crowded, parts):
    def body(core):
        rng = random.Random(f"{seed} {core.block}")
        pipes, events = sorted(core.kind.pipes), sorted(core.kind.events)
        local = core.storage(min(core.kind.spaces, key=[*Space].index))
        regions = [Region(local, 0, SIZE, "a"), Region(local, 64, 64 + SIZE, "b"), *shared]
        if parts:
            regions = parts_of(local, rng)
        variety, length = (
            (900, 900) if crowded else (rng.choice([3, 8, 40]), rng.choice([5, 19, 79]))
        )
        regions += [regions[0]] * 8 * crowded
        accesses = [random_access(rng, regions) for _ in range(variety)]
        calm, raised, sent = rng.choice([0.4] if crowded else [0.2, 0.6, 0.9]), [], []
        for line in range(1000 * core.block + 1, 1000 * core.block + 1 + length):
            core.site = Site("random.py", line)
            if remedy:
                remedy(core, line)
            action = rng.random()
            if rng.random() > calm:
                reads = tuple(rng.sample(accesses, rng.randint(0, 2)))
                writes = tuple(rng.sample(accesses, rng.choice([0, 1, 1, 2])))
                in_gm = all(access.storage.space is Space.GM for access in writes)
                atomic = rng.choice([None, Atomic.ADD, Atomic.ADD, Atomic.MAX]) if in_gm else None
                atomic = atomic if writes else None
                pipe, chained = rng.choice(pipes), action < 0.1
                core.issue("op", pipe, Flow.OPAQUE, lambda *_: None, reads, writes, atomic, chained)
            elif action < 0.4:
                if (pair := rng.choice(events)) not in raised:
                    core.events[pair].set(0)
                    raised.append(pair)
            elif action < 0.75:
                if raised:
                    core.events[raised.pop(rng.randrange(len(raised)))].wait(0)
            elif action < 0.8:
                sent.append(core.watchers.send(rng.choice([None, *pipes[1:]])))
            elif action < 0.85:
                if sent:
                    core.watchers.receive(sent.pop(0))
            else:
                core.barrier(rng.choice([None, *pipes[1:]]))

    return body


def run(seed, remedy=None, crowded=False, parts=False):
    """The checker's races by (earlier line, later line, later writes), and the oracle."""
    soc, mode = TARGETS[seed % len(TARGETS)]
    spec = LaunchSpec(
        kernel="random", site=("random.py", 0), mode=mode, blocks=2, auto_sync=seed % 4 > 0
    )
    storage = Storage(Space.GM, np.zeros(2 * SIZE, np.uint8))
    shared = [Region(storage, 0, SIZE, "x"), Region(storage, 50, 50 + SIZE, "alias")]
    body, oracle = random_program(seed, shared, remedy, crowded, parts), RaceOracle()
    with registry().registered(oracle):
        findings = findings_of(lambda: current_device().launch(spec, body), soc)
    found = {
        (*(place.line for place in finding.locations), finding.vendor_code == "ErrorSync1"): finding
        for finding in findings
        if finding.kind == "race"
    }
    return found, oracle


def test_the_checker_names_exactly_the_oracles_nearest_pairs():
    verdicts = Counter()
    for seed in range(120):
        found, oracle = run(seed)
        assert set(found) == oracle.nearest, seed
        verdicts[bool(oracle.races)] += 1
    assert min(verdicts[True], verdicts[False]) >= 5


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 12))]
)
def test_so_it_does_among_hundreds_of_accesses_that_overlap(seed):
    found, oracle = run(seed, crowded=True)
    assert len(found) > 100
    assert set(found) == oracle.nearest


def test_so_it_does_when_a_new_region_overlaps_several_older_ones():
    races = 0
    for seed in range(120):
        found, oracle = run(seed, parts=True)
        assert set(found) == oracle.nearest, seed
        races += len(found)
    assert races > 100


def following(hint):
    """What a user would add on reading this hint."""
    barrier, source, destination, line = re.fullmatch(
        r"add (?:pipe_barrier\(PIPE_(\w+)\)|set_flag/wait_flag (\w+)_(\w+)) "
        r"between lines \d+ and (\d+)",
        hint,
    ).groups()

    def remedy(core, reached):
        if reached == int(line) and barrier:
            core.barrier(None if barrier == "ALL" else Pipe[barrier])
        elif reached == int(line):
            event = core.events[Pipe[source], Pipe[destination]]
            event.set(1)
            event.wait(1)

    return remedy


def test_following_a_hint_removes_its_race():
    tried = 0
    for seed in range(30):
        found, _ = run(seed)
        for race in sorted(found)[:2]:
            _, oracle = run(seed, following(found[race].hint))
            assert race not in oracle.races, (seed, race)
            tried += 1
    assert tried > 25
