"""Kernels in which one line runs again and again, with one thing changed at a time.

A cache that leaves something out of its key replays the wrong work here. Each `Family` is a call
and its settings. A run goes back and forth between a base and each setting that differs from it.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
from kernel_kit import V100, V200, V220, noise, run_plain

from npucore import asc
from npucore.backend import KernelMode

F16, F32, P = asc.float16, asc.float32, asc.TPosition
# In bytes: the buffer of the operands, and where the source starts in it by default.
SIZE, SOURCE = 4096, 2048
FLOATS = SIZE // 4
ORDERLY_BASES = 4

# The first value of each setting is its default.
PLACES = {
    # Apart, apart elsewhere, on the source, partly on it from each side, misaligned, too far.
    "dst": [0, 32, SOURCE, SOURCE + 32, SOURCE - 32, 4, SIZE - 32],
    "src": [SOURCE, SOURCE + 256, 0, 32, SOURCE + 4, SIZE - 32],
    "buffer": ["allocated", "other", "alias", "freed", "enqueued", "stale"],
    "dst_in_alias": [False, True],
    "ordered": [True, False],
}
TYPES = {"dtype": [F32, F16]}
COUNTS = {"count": [64, 32, 128, 20]}
SCALARS = {"scalar": [0.0, -0.0, 2.0, 2, 60000.0]}
LANES = {
    "form": ["count", "mask", "register", "counter"],
    "mask": [64, 8, [8, 0], [0xFF00, 0]],
    "repeats": [1, 2],
    "block_stride": [1, 2],
    "repeat_stride": [8, 16, 0],
}
# In elements, from the start of the case's part of GM. "end" is just before the end of the array.
BURSTS = {"gm": [0, 16, 1, "end"], "bursts": [1, 2], "gap": [0, 1]}


def extent(s, params):
    """The arguments that choose a vector call's lanes. Sets the register for those that use it."""
    if s.form == "count":
        return (s.count,), {}
    if s.form == "counter":
        asc.set_mask_count()
        asc.set_vector_mask(s.count, dtype=s.dtype, mode=asc.MaskMode.COUNTER)
    elif s.form == "register":
        lanes = s.mask[::-1] if isinstance(s.mask, list) else [s.mask]
        asc.set_vector_mask(*lanes, dtype=s.dtype, mode=asc.MaskMode.NORMAL)
    return (s.mask, s.repeats, params), {"is_set_mask": s.form == "mask"}


def unary(s):
    return extent(s, asc.UnaryRepeatParams(s.block_stride, 1, s.repeat_stride, 8))


@asc.jit
def issue(call, arguments, keywords):
    """The one line."""
    return call(*arguments, **keywords)  # here


def add(s):
    lanes, keywords = extent(s, asc.BinaryRepeatParams(1, s.block_stride, 1, 8, s.repeat_stride, 8))
    issue(s.call, (s.dst, s.src, s.src, *lanes), keywords)


def with_scalar(s):
    lanes, keywords = unary(s)
    issue(s.call, (s.dst, s.src, s.scalar, *lanes), keywords)


def duplicate(s):
    issue(asc.duplicate, (s.dst, s.scalar, s.count), {})


def cast(s):
    lanes, keywords = unary(s)
    issue(asc.cast, (s.dst.reinterpret_cast(asc.int32), s.src, s.rounding, *lanes), keywords)


def choose(s):
    bits = s.spare.reinterpret_cast(asc.uint8)
    issue(asc.compare_scalar, (bits, s.src, s.scalar, s.test, 128), {})
    mode = asc.SelMode.VSEL_TENSOR_SCALAR_MODE
    issue(asc.select, (s.dst, bits, s.src, s.scalar, mode, s.count), {})


def reduce(s):
    issue(s.call, (s.dst, s.src, s.spare, s.count), {})


def reduce_repeats(s):
    strides = (1, s.block_stride, s.repeat_stride)
    issue(asc.whole_reduce_sum, (s.dst, s.src, s.mask, s.repeats, *strides), {})


def gather(s):
    offsets = s.spare.reinterpret_cast(asc.int32)
    asc.duplicate(offsets, s.offset, 128)
    issue(asc.gather, (s.dst, s.src, offsets.reinterpret_cast(asc.uint32), 0, s.count), {})


def copy(s):
    shape = asc.DataCopyParams(s.bursts, s.count // 16, s.gap, 0) if s.strided else s.count
    if s.atomic:
        s.atomic(s.dtype)
    issue(asc.data_copy, (s.gm, s.src, shape) if s.outward else (s.dst, s.gm, shape), {})
    asc.set_atomic_none()


def padded_copy(s):
    asc.set_pad_value(s.scalar)
    shape = asc.DataCopyExtParams(s.bursts, s.count - 4, s.gap * 4, 0)
    padding = asc.DataCopyPadExtParams(s.dtype, s.is_pad, 0, 1, -s.scalar)
    issue(asc.data_copy_pad, (s.dst, s.gm, shape, padding), {})


def scalar_access(s):
    issue((s.gm if s.outward else s.dst).set_value, (1, s.scalar), {})
    issue(s.dst.set_value, (0, issue(s.src.get_value, (1,), {})), {})
    asc.data_cache_clean_and_invalid(asc.CacheLine.ENTIRE_DATA_CACHE, s.gm)


def multiply(s):
    left, right = (asc.LocalTensor(F16, position, 0, 512) for position in (P.A2, P.B2))
    sums = asc.LocalTensor(F32, P.CO1, 0, 512)
    load = asc.LoadData2DParams(s.first_fractal, 1, 1, if_transpose=s.transposed)
    issue(asc.load_data, (left, s.src.reinterpret_cast(F16), load), {})
    issue(asc.load_data, (right, s.dst.reinterpret_cast(F16), load), {})
    settle()
    sizes = asc.MmadParams(
        s.rows, 16, 16, unit_flag=0, cmatrix_source=False, cmatrix_init_val=s.fresh
    )
    issue(asc.mmad, (sums[s.sums :], left, right, sizes), {})
    settle()
    issue(asc.fixpipe, (s.gm, sums[s.sums :], asc.FixpipeParamsV220(16, s.rows, 16, 16)), {})


@dataclass(frozen=True)
class Family:
    call: Callable
    settings: dict
    # The kinds of core that run it.
    kinds: tuple = ("AIV", "CORE")


VECTOR = PLACES | TYPES | COUNTS
FAMILIES = {
    "add": Family(
        add, VECTOR | LANES | {"call": [asc.add, asc.mul], "dtype": [F32, F16, asc.int32]}
    ),
    "muls": Family(with_scalar, VECTOR | LANES | SCALARS | {"call": [asc.muls, asc.adds]}),
    "duplicate": Family(duplicate, VECTOR | SCALARS),
    "cast": Family(
        cast, VECTOR | LANES | {"rounding": [asc.RoundMode.CAST_FLOOR, asc.RoundMode.CAST_CEIL]}
    ),
    "select": Family(choose, VECTOR | SCALARS | {"test": [asc.CMPMODE.LT, asc.CMPMODE.GT]}),
    "reduce_sum": Family(reduce, VECTOR | {"call": [asc.reduce_sum, asc.reduce_max]}),
    "whole_reduce_sum": Family(reduce_repeats, PLACES | TYPES | LANES | {"form": ["mask"]}),
    "gather": Family(gather, VECTOR | {"offset": [0, 8, 2, SIZE]}),
    "data_copy": Family(
        copy,
        VECTOR
        | BURSTS
        | {
            "outward": [True, False],
            "strided": [False, True],
            "atomic": [None, asc.set_atomic_add],
        },
        ("AIV", "AIC", "CORE"),
    ),
    "data_copy_pad": Family(padded_copy, VECTOR | BURSTS | SCALARS | {"is_pad": [True, False]}),
    "set_value": Family(
        scalar_access, PLACES | TYPES | SCALARS | {"gm": BURSTS["gm"], "outward": [False, True]}
    ),
    "mmad": Family(
        multiply,
        PLACES
        | {"gm": BURSTS["gm"], "first_fractal": [0, 1], "transposed": [False, True]}
        | {"rows": [16, 8], "fresh": [True, False], "sums": [0, 256]},
        ("AIC",),
    ),
}


def limited(name, **settings):
    return replace(FAMILIES[name], settings=FAMILIES[name].settings | settings)


BY_SOC = {
    V220: FAMILIES,
    V200: {name: FAMILIES[name] for name in FAMILIES if name not in ("data_copy_pad", "mmad")},
    V100: {
        "muls": limited("muls", form=["count", "mask", "register"]),
        "data_copy": limited("data_copy", dtype=[F32]),
    },
}


def settle():
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def sequence(settings, number):
    """Each setting that differs in one thing from a base, and the base again after it.

    The first bases have sound places, and between them each form of a call. The rest are random.
    """
    rng = random.Random(number)

    def pick(name, values):
        if number < ORDERLY_BASES:
            return values[0 if name in PLACES else number % len(values)]
        return values[0] if name in PLACES and rng.random() < 0.6 else rng.choice(values)

    base = {name: pick(name, values) for name, values in settings.items()}
    changed = [base | {name: value} for name, values in settings.items() for value in values]
    return [base, *(each for other in changed for each in (other, base))]


class Bench:
    """One core's buffers. Its copies have lines of their own, so that their findings stay apart."""

    def __init__(self, position):
        pipe, self.queue, scratch = asc.TPipe(), asc.TQue(position, 1), asc.TBuf(position)
        pipe.init_buffer(self.queue, 1, SIZE)
        pipe.init_buffer(scratch, 3 * SIZE)
        self.other, self.spare, self.probe = (scratch.get(F32)[n * FLOATS :] for n in range(3))
        # The bytes of the queue's buffer, under another name.
        self.alias = asc.LocalTensor(F32, position, 0, FLOATS)
        self.has_mask = position == P.VECIN

    def run(self, call, s, data, result):
        """Runs the call on fresh data, and copies out what it leaves."""
        queue = self.queue
        held = queue.alloc_tensor(F32)
        whole = {"other": self.other, "alias": self.alias}.get(s.buffer, held)
        move(whole, data, FLOATS, s.ordered)
        typed, size = whole.reinterpret_cast(s.dtype), s.dtype.sizeof()
        target = self.alias.reinterpret_cast(s.dtype) if s.dst_in_alias else typed
        s.dst, s.src = target[s.dst // size :], typed[s.src // size :]
        s.spare = self.spare.reinterpret_cast(s.dtype)
        give_away(queue, held, s.buffer)
        if s.buffer == "stale":
            held = queue.alloc_tensor(F32)

        call(s)

        if s.buffer == "enqueued":
            held = queue.deque(F32)
        move(result, whole, FLOATS, True)
        if self.has_mask:
            show_mask(self.probe)
            if s.form == "counter":
                asc.set_mask_norm()
            move(result[FLOATS:], self.probe, 128, True)
        if s.buffer != "freed":
            queue.free_tensor(held)


@asc.jit
def give_away(queue, tensor, state):
    """Each state has its own line, which a finding must name."""
    if state == "enqueued":
        queue.enque(tensor)
    if state == "freed":
        queue.free_tensor(tensor)
    if state == "stale":
        queue.free_tensor(tensor)


@asc.jit
def move(target, source, count, then_wait):
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(target, source, count)
    if then_wait:
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


@asc.jit
def show_mask(probe):
    """Counts in the lanes that the last call has left selected."""
    asc.adds(probe, probe, 1.0, 64, 1, asc.UnaryRepeatParams(), is_set_mask=False)


def run(family, soc, base):
    """The findings, and the bytes that the calls leave. The first core reverses the cases."""
    cases = sequence(family.settings, base)
    mode, blocks = (KernelMode.MIX_AIC_1_2, 1) if soc == V220 else (KernelMode.AIV_ONLY, 2)
    # Each case on each core has its own part of the results, and of one of the two streams.
    parts = 3 * len(cases)
    data = np.concatenate([noise(FLOATS, np.float32), noise(2 * FLOATS, np.float16).view("f4")])
    results = np.zeros(parts * 2 * FLOATS, np.float32)
    streams = [noise(parts * 512, dtype) for dtype in (np.float32, np.float16)]
    started, finished = [], []

    def body(data_gm, results_gm, *streams_gm):
        kind = "AIC" if asc.ascend_is_aic() else "AIV" if asc.ascend_is_aiv() else "CORE"
        if kind not in family.kinds:
            return
        first = len(started) * len(cases)
        started.append(kind)
        bench = Bench(P.A1 if kind == "AIC" else P.VECIN)
        if bench.has_mask:
            asc.duplicate(bench.probe, 0.0, 128)
        for part, case in enumerate(cases if first else cases[::-1], first):
            s = SimpleNamespace(**{"dtype": F32, "gm": 0, "form": None} | case)
            half = s.dtype == F16
            s.gm = streams_gm[half][parts * 512 - 8 if s.gm == "end" else part * 512 + s.gm :]
            bench.run(family.call, s, data_gm[half * FLOATS :], results_gm[part * 2 * FLOATS :])
        finished.append(kind)

    findings = run_plain(body, data, results, *streams, soc=soc, mode=mode, blocks=blocks)
    assert started, "no core runs this family"
    assert len(finished) == len(started), f"the launch was cut short by {findings[-1]}"
    return findings, [array.tobytes() for array in (results, *streams)]
