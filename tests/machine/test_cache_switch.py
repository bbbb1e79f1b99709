"""The machine's cache changes nothing but speed.

With `NPUCORE_CACHE=off`, the machine decodes and places every call anew. Each kernel here runs both
ways, and must give the same bytes, findings and events.
"""

import random
from functools import partial
from itertools import pairwise

import numpy as np
import one_line_kernels
import pytest
from event_kit import Recorder, Results
from kernel_kit import V220, in_ub, kinds, lines, marked, run_plain
from random_kernels import TARGETS, variants
from random_loops import loop_variants
from script_kit import CORPUS, ROOT, run_script

from npucore import asc
from npucore.errors import UsageError
from npucore.plugins import registry

EXAMPLES = {path.stem: path for path in sorted(ROOT.glob("examples/*.py"))}
QUICK_EXAMPLES = ("double_buffer", "layer_norm", "manual_sync", "racy_softmax", "top_k")
slow = partial(pytest.param, marks=pytest.mark.slow)
F32, EVENT = asc.float32, asc.HardEvent


def observed(run, observer, cache):
    with pytest.MonkeyPatch.context() as patch, registry().registered(observer):
        if cache:
            patch.delenv("NPUCORE_CACHE", raising=False)
        else:
            patch.setenv("NPUCORE_CACHE", "off")
        return run(), observer.results


def same_both_ways(run):
    """What `run()` gives, which must not depend on the cache, and the events."""
    reference, cached = Recorder(), Recorder()
    expected = observed(run, reference, cache=False)
    outcome = observed(run, cached, cache=True)
    for number, (event, wanted) in enumerate(zip(cached.events, reference.events, strict=False)):
        assert event == wanted, f"event {number} differs with the cache"
    assert len(cached.events) == len(reference.events)
    assert outcome == expected
    # An observer of cores may itself keep the machine off a fast path.
    assert observed(run, Results(), cache=True) == expected
    return expected[0], reference.events


def test_each_launch_reads_the_variable(monkeypatch):
    assert run_plain(lambda: None) == []
    monkeypatch.setenv("NPUCORE_CACHE", "never")
    with pytest.raises(UsageError, match="on or off"):
        run_plain(lambda: None)


@pytest.mark.parametrize("name", [n if n in QUICK_EXAMPLES else slow(n) for n in EXAMPLES])
def test_an_example(name):
    outcome, events = same_both_ways(partial(run_script, EXAMPLES[name]))
    assert outcome.status == (3 if name == "racy_softmax" else 0)
    assert events


@pytest.mark.parametrize("name", CORPUS)
def test_a_faulty_kernel(name):
    outcome, _ = same_both_ways(partial(run_script, CORPUS[name]))
    assert outcome.findings


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("make", [variants, loop_variants])
@pytest.mark.parametrize("numbers", [range(1), slow(range(1, 10))], ids=["quick", "thorough"])
def test_random_kernels(target, make, numbers):
    def run(program):
        memory = program.memory()
        return program.run(memory), [array.tobytes() for array in memory]

    for number in numbers:
        for program in make(random.Random(f"cache {target} {number}"), TARGETS[target]):
            same_both_ways(partial(run, program))


def one_line_cases():
    for soc, families in one_line_kernels.BY_SOC.items():
        for name, family in families.items():
            for base in range(2 * one_line_kernels.ORDERLY_BASES):
                # A family with several forms needs a base for each.
                quick = soc == V220 and base < len(family.settings.get("form", [None]))
                yield (pytest.param if quick else slow)(
                    family, soc, base, id=f"{soc}-{name}-{base}"
                )


@pytest.mark.parametrize(("family", "soc", "base"), list(one_line_cases()))
def test_one_line_that_does_other_work_each_time(family, soc, base):
    (findings, _), _ = same_both_ways(partial(one_line_kernels.run, family, soc, base))
    # The sequence passes through faulty places too, and comes out of them again.
    (line,) = marked(one_line_kernels.issue)
    assert "use-after-free" in {finding.kind for finding in findings if line in lines(finding)}


# These have answers of their own, so they also catch what both ways get wrong.


def floats(value):
    return np.full(64, value, np.float32)


def checked(runner, kernel, *arrays):
    """The findings of `in_ub` or `run_plain`, and the events. Updates the arrays."""

    def run():
        copies = [array.copy() for array in arrays]
        return runner(kernel, *copies), [copy.tolist() for copy in copies]

    (findings, results), events = same_both_ways(run)
    for array, result in zip(arrays, results, strict=True):
        array[:] = result
    return findings, events


def test_each_repeat_is_shown_with_its_own_line_and_overflow():
    @asc.jit
    def scale(x, y):
        for _ in range(2):
            asc.muls(y, x, 1e30, 64)  # large
            asc.muls(y, x, 2.0, 64)  # small
        for i in range(2):
            asc.muls(y, x, 1e30 if i == 0 else 3.0, 64)  # both

    result = floats(0)
    _, events = checked(in_ub, scale, floats(2**40), result)
    scalings = [
        (before[2].place.line, after[3])
        for before, after in pairwise(events)
        if after[1:3] == ("after", "muls")
    ]
    (large,), (small,), (both,) = (marked(scale, f"# {m}") for m in ("large", "small", "both"))
    assert scalings == [(large, True), (small, False)] * 2 + [(both, True), (both, False)]
    assert (result == 3 * 2**40).all()


def test_repeats_on_a_stalled_pipe_keep_their_own_scalars():
    @asc.jit
    def add_up(x):
        for i in range(4):
            if i == 1:
                asc.wait_flag(EVENT.MTE2_V, 0)
            asc.adds(x, x, i + 1, 64)
        asc.set_flag(EVENT.MTE2_V, 0)

    values = floats(0)
    assert not checked(in_ub, add_up, values)[0]
    assert (values == 1 + 2 + 3 + 4).all()


def test_a_race_in_a_late_repeat_is_found():
    @asc.jit
    def forget_once(source):
        x = asc.LocalTensor(F32, asc.TPosition.VECIN, 0, 64)
        y = asc.LocalTensor(F32, asc.TPosition.VECIN, 256, 64)
        for i in range(5):
            asc.data_copy(x, source, 64)  # here
            if i < 4:
                asc.set_flag(EVENT.MTE2_V, 0)
                asc.wait_flag(EVENT.MTE2_V, 0)
            asc.abs(y, x, 64)  # here
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)

    (finding,), _ = checked(run_plain, forget_once, floats(1))
    assert (finding.kind, lines(finding)) == ("race", marked(forget_once))


def test_a_late_repeat_may_not_write_to_an_enqueued_tensor():
    @asc.jit
    def write_too_late(_):
        pipe, queue = asc.TPipe(), asc.TQue(asc.TPosition.VECOUT, 1)
        pipe.init_buffer(queue, 1, 256)
        x = queue.alloc_tensor(F32)
        asc.duplicate(x, 1.0, 64)
        for i in range(3):
            if i == 2:
                queue.enque(x)
            asc.abs(x, x, 64)
        queue.free_tensor(queue.deque(F32))

    assert kinds(checked(run_plain, write_too_late, floats(0))[0]) == ["use-after-free"]


def test_a_race_in_a_late_copy_of_a_stream_is_found():
    @asc.jit
    def overwrite_early(source):
        x = asc.LocalTensor(F32, asc.TPosition.VECIN, 0, 64)
        y = asc.LocalTensor(F32, asc.TPosition.VECIN, 256, 64)
        for i in range(5):
            asc.data_copy(x, source[i * 64 :], 64)  # here
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.abs(y, x, 64)  # here
            if i < 3:
                asc.pipe_barrier(asc.PipeID.PIPE_ALL)

    (finding,), _ = checked(run_plain, overwrite_early, np.ones(5 * 64, np.float32))
    assert (finding.kind, lines(finding)) == ("race", marked(overwrite_early))


def test_a_race_in_global_memory_names_the_line_that_took_over_a_stream():
    @asc.jit
    def store_twice(out):
        x = asc.LocalTensor(F32, asc.TPosition.VECIN, 0, 64)
        y = asc.LocalTensor(F32, asc.TPosition.VECIN, 256, 64)
        asc.duplicate(x, 1.0, 64)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        for i in range(3):
            asc.data_copy(out[i * 64 :], x, 64)
        for i in range(3, 6):
            asc.data_copy(out[i * 64 :], x, 64)  # here
        asc.data_copy(y, out[5 * 64 :], 64)  # here

    (finding,), _ = checked(run_plain, store_twice, np.zeros(6 * 64, np.float32))
    assert (finding.kind, lines(finding)) == ("race", marked(store_twice))


def test_a_stream_that_runs_off_its_array_is_reported():
    @asc.jit
    def one_too_many(out):
        x = asc.LocalTensor(F32, asc.TPosition.VECIN, 0, 64)
        asc.duplicate(x, 1.0, 64)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        for i in range(4):
            asc.data_copy(out[i * 64 :], x, 64)

    memory = np.zeros(4 * 64, np.float32)
    assert kinds(run_plain(one_too_many, memory[: 3 * 64])) == ["out-of-bounds"]
    assert memory.tolist() == [1] * 3 * 64 + [0] * 64


@pytest.mark.slow
def test_more_different_calls_than_a_cache_holds():
    @asc.jit
    def count_up(x):
        for _ in range(2):
            for count in range(1, 6001):
                asc.adds(x, x, 1.0, count)

    values = np.zeros(6000, np.float32)
    assert not checked(in_ub, count_up, values)[0]
    assert values.tolist() == list(range(12000, 0, -2))
