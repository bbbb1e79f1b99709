"""Work that is done again on the same bytes is checked as closely as the first time."""

import numpy as np
from kernel_kit import in_ub, kinds, lines, marked, run_plain

from npucore import asc
from npucore.contract.observer import CoreObserver, Observer
from npucore.hookspecs import hookimpl
from npucore.plugins import registry

F32, EVENT = asc.float32, asc.HardEvent


def floats(value):
    return np.full(64, value, np.float32)


class Listener(Observer):
    def __init__(self):
        self.heard = []

    @hookimpl
    def npucore_observer(self):
        return self

    def watch(self, core):
        return OnCore(self.heard)


class OnCore(CoreObserver):
    def __init__(self, heard):
        self.heard = heard

    def after(self, instruction):
        if instruction.name == "muls":
            self.heard.append((instruction.site[1], instruction.overflowed))


def test_each_repeat_is_shown_with_its_own_line_and_overflow():
    @asc.jit
    def scale(x, y):
        for _ in range(2):
            asc.muls(y, x, 1e30, 64)  # large
            asc.muls(y, x, 2.0, 64)  # small
        for i in range(2):
            asc.muls(y, x, 1e30 if i == 0 else 3.0, 64)  # both

    listener, result = Listener(), floats(0)
    with registry().registered(listener):
        in_ub(scale, floats(2**40), result)
    (large,), (small,), (both,) = (marked(scale, f"# {m}") for m in ("large", "small", "both"))
    assert listener.heard == [(large, True), (small, False)] * 2 + [(both, True), (both, False)]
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
    assert not in_ub(add_up, values)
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

    (finding,) = run_plain(forget_once, floats(1))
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

    assert kinds(run_plain(write_too_late, floats(0))) == ["use-after-free"]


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

    (finding,) = run_plain(overwrite_early, np.ones(5 * 64, np.float32))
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

    (finding,) = run_plain(store_twice, np.zeros(6 * 64, np.float32))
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
