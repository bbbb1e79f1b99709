"""Random kernels for several cores, judged by both the checker and the oracle."""

import random
from collections import Counter

import numpy as np
import pytest
from event_kit import Recorder
from kernel_kit import findings_of, kinds, lines, marked
from race_oracle import Writes
from random_kernels import TARGETS, variants
from random_loops import loop_variants

from npucore import asc
from npucore.asc.runtime import config
from npucore.backend import Space
from npucore.plugins import registry

QUICK, THOROUGH = 12, 80
ERRORS = ("race", "cross-core-race")
KINDS = (*ERRORS, "equal-write")
# A kernel that is cut short would pass for a safe one.
FATAL = ("deadlock", "unsupported", "flag-misuse", "out-of-bounds")


def compare(program):
    """Hold the checker to the oracle, and give the kinds that the oracle finds."""
    writes = Writes()
    with registry().registered(writes):
        findings = program.run()
    assert not [finding for finding in findings if finding.kind in FATAL], program
    found = {(str(f.kind), frozenset(lines(f))) for f in findings if f.kind in KINDS}

    def disturbed(a, b):
        """Whether two plain writes meet where a third one puts other values."""
        shared = a.touched & b.touched
        return all(map(writes.plain, (a, b))) and any(
            not (writes.equal(a, c) and writes.equal(b, c))
            for c in program.graph.operands
            if c.writes and c not in (a, b) and c.memory == a.memory and c.touched & shared
        )

    # The checker compares a write only with what it replaces, so a third write can hide whether
    # two are equal. Whether the program has an error must come out right all the same.
    expected, either = set(), set()
    for a, b in program.graph.unordered():
        pair = frozenset({a.line, b.line})
        if a.core == b.core:
            expected.add(("race", pair))
            continue
        if not writes.equal(a, b):
            expected.add(("cross-core-race", pair))
        elif not disturbed(a, b):
            expected.add(("equal-write", pair))
        if disturbed(a, b):
            either |= {("equal-write", pair), ("cross-core-race", pair)}

    # In a loop, two lines may write equal values in some turns only. They get one finding.
    mixed = {("equal-write", pair) for kind, pair in expected | either if kind == "cross-core-race"}
    expected, either = expected - mixed, either | expected & mixed

    wanted = {kind for kind, _ in expected}
    assert found <= expected | either, f"false alarm in {program}"
    assert wanted <= {kind for kind, _ in found}, f"missed some of {expected} in {program}"
    nearest = [pair for pair in program.graph.nearest() if not any(o.cached for o in pair)]
    assert {("race", frozenset({a.line, b.line})) for a, b in nearest} <= found, program
    assert bool(found) == bool(expected | either), program
    assert any(kind in ERRORS for kind, _ in found) == (not wanted.isdisjoint(ERRORS)), program
    return wanted or {"equal-write" if either else "safe"}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("rounds", [QUICK, pytest.param(THOROUGH, marks=pytest.mark.slow)])
def test_the_checker_agrees_with_the_oracle(target, rounds):
    tally = Counter()
    for number in range(rounds):
        for program in variants(random.Random(f"{target} {number}"), TARGETS[target]):
            tally.update(["programs", *compare(program)])
    print(target, dict(tally))
    assert 0.25 < tally["safe"] / tally["programs"] < 0.75
    # Equal writes are too rare for the short run to meet them on every target.
    assert all(tally[kind] for kind in (ERRORS if rounds == QUICK else KINDS))


def repetitions(events):
    """Counts the instructions by how they differ from the earlier ones of their line and core."""
    tally, seen = Counter(), {}
    for core, kind, *details in events:
        if kind == "before":
            issued = details[0]
            operands = issued.reads + issued.writes
            on_chip = tuple((o.space, o.start, o.stop) for o in operands if o.space != Space.GM)
            in_gm = tuple(o.start for o in operands if o.space == Space.GM)
            earlier = seen.setdefault((core, issued.place), {})
            if on_chip not in earlier:
                tally["new on chip" if earlier else "first"] += 1
            else:
                tally["repeated" if in_gm in earlier[on_chip] else "new in GM"] += 1
            earlier.setdefault(on_chip, set()).add(in_gm)
    return tally


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "rounds", [QUICK // 2, pytest.param(THOROUGH // 2, marks=pytest.mark.slow)]
)
def test_the_checker_agrees_with_the_oracle_on_loops(target, rounds):
    tally = Counter()
    for number in range(rounds):
        for program in loop_variants(random.Random(f"loops {target} {number}"), TARGETS[target]):
            tally.update(["programs", *compare(program)])
            turns = [max(a.turn, b.turn) for a, b in program.graph.unordered()]
            tally["races only in a late turn"] += min(turns, default=0) >= 3
        recorder = Recorder()
        with registry().registered(recorder):
            program.run()
        tally += repetitions(recorder.events)
    print(target, dict(tally))
    assert tally["safe"] >= rounds
    assert tally["cross-core-race"]
    assert tally["races only in a late turn"] >= rounds
    assert min(tally["repeated"], tally["new in GM"], tally["new on chip"]) >= 2 * rounds


@asc.jit(kernel_type=config.KernelType.MIX_AIV_1_0)
def waits_for_the_wrong_flag(x: asc.GlobalAddress):
    gm, local = asc.GlobalTensor(), asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 8)
    gm.set_global_buffer(x)
    asc.duplicate(local, 1.0, 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    if asc.get_block_idx() == 0:
        asc.data_copy(gm, local, 8)  # here
    asc.cross_core_set_flag(0, 0, asc.PipeID.PIPE_MTE3)
    asc.cross_core_set_flag(1, 0, asc.PipeID.PIPE_V)
    asc.cross_core_wait_flag(1, 0, asc.PipeID.PIPE_MTE2)
    if asc.get_block_idx() == 1:
        asc.data_copy(local, gm, 8)  # here
    asc.cross_core_wait_flag(0, 0, asc.PipeID.PIPE_MTE2)


def test_a_cross_core_flag_says_nothing_of_an_earlier_one_on_another_pipe():
    findings = findings_of(lambda: waits_for_the_wrong_flag[2](np.zeros(8, np.float32)))
    assert kinds(findings) == ["cross-core-race"]
    assert lines(findings[0]) == marked(waits_for_the_wrong_flag)


@asc.jit
def stores_twice(x: asc.GlobalAddress):
    gm, local = asc.GlobalTensor(), asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 8)
    gm.set_global_buffer(x)
    gm.set_value(0, 1.0)  # here
    asc.data_copy(local, gm, 8)  # here
    gm.set_value(0, 2.0)


def test_the_store_that_is_named_as_unflushed_is_the_one_before_the_copy():
    (finding,) = findings_of(lambda: stores_twice[1](np.zeros(8, np.float32)))
    assert (finding.kind, lines(finding)) == ("race", marked(stores_twice))
