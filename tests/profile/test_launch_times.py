"""Times worked out by hand, from round rates. At 1 MHz a cycle is a microsecond."""

import gc
import runpy
import tracemalloc
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from kernel_kit import V100, V200, V220, findings_of, kinds, marked, run_plain

from npucore import asc
from npucore.asc.alias import install_alias
from npucore.asc.lib import host
from npucore.backend import hookimpl
from npucore.contract.hardware import KernelMode, Pipe, Space
from npucore.contract.rates import Rates
from npucore.device import Device
from npucore.plugins import registry
from npucore.profile._launches import LaunchTimer
from npucore.profile._pipes import PipeSchedule

ROOT = Path(__file__).parents[2]
RATES = Rates(
    clock_mhz=1,
    memory_rate=1e9,
    l2_rate=1e9,
    cube_k={"int8": 32, "float32": 4, "hf32": 8},
    vector={"exp": 32, "div": 32, "exp:float16": 16},
    paths={
        (Space.GM, Space.UB): 32,
        (Space.UB, Space.GM): 16,
        (Space.GM, Space.L1): 64,
        (Space.L1, Space.L0A): 256,
        (Space.L1, Space.L0B): 128,
        (Space.L0C, Space.GM): 128,
    },
    latency={Pipe.MTE2: 100, Pipe.V: 10, Pipe.MTE3: 50},
    issue_cycles=2,
    scalar_cycles=5,
    message_cycles=30,
)
N = 256  # float32 values: 1024 bytes, so 32 cycles to load, 4 to add and 64 to store


@contextmanager
def timing(rates=RATES, limit=100_000):
    """Gives the timelines of the devices made inside. With no rates, each has its SoC's."""
    timelines = []

    class Timing:
        @hookimpl
        def npucore_observer(self, launch):
            used = rates or registry().hooks(launch.soc).npucore_rates(soc=launch.soc)
            return LaunchTimer(launch, used, timelines.append, limit)

    with registry().registered(Timing()):
        yield timelines


def timeline_of(body, rates=RATES, limit=100_000, size=N, findings=(), **how):
    with timing(rates, limit) as timelines:
        found = run_plain(body, np.ones(size, np.float32), np.zeros(size, np.float32), **how)
    assert findings is None or kinds(found) == list(findings)
    return timelines[0]


def spans(timeline, pipe, core=None):
    chosen = [s for s in timeline.slices if s.track.pipe == pipe and core in (None, s.track.core)]
    return [(round(s.start, 3), round(s.stop, 3)) for s in chosen]


def waits(timeline):
    return {(site[1], pipe): time for (site, pipe), time in timeline.waits.items()}


def ub(slot=0, dtype=asc.float32):
    return asc.LocalTensor(dtype, asc.TPosition.VECIN, slot * 4 * N, N)


def order(event):
    asc.set_flag(event, 0)
    asc.wait_flag(event, 0)


def chain(x, y):
    tile, at = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, N), asc.get_block_idx() * N
    asc.data_copy(tile, x[at:], N)
    asc.set_flag(asc.HardEvent.MTE2_V, 0)
    asc.wait_flag(asc.HardEvent.MTE2_V, 0)  # loaded
    asc.adds(tile, tile, 1.0, N)
    asc.set_flag(asc.HardEvent.V_MTE3, 0)
    asc.wait_flag(asc.HardEvent.V_MTE3, 0)  # computed
    asc.data_copy(y[at:], tile, N)


@pytest.mark.parametrize("soc", [V100, V200, V220])
def test_flags_chain_the_pipes(soc):
    timeline = timeline_of(chain, soc=soc)
    assert spans(timeline, "S") == [(0, 6)]
    assert spans(timeline, "MTE2") == [(2, 2 + 32 + 100)]
    assert spans(timeline, "V") == [(134, 134 + 4 + 10)]
    assert spans(timeline, "MTE3") == [(148, 148 + 64 + 50)]
    assert timeline.duration == 262
    arrows = [(arrow.name, arrow.sent, arrow.received) for arrow in timeline.arrows]
    assert arrows == [("MTE2_V", 134, 134), ("V_MTE3", 148, 148)]


jitted_chain = asc.jit(chain)


def test_waits_are_summed_by_line_over_the_cores():
    @asc.jit
    def kernel(x: asc.GlobalAddress, y: asc.GlobalAddress):
        x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
        x_gm.set_global_buffer(x)
        y_gm.set_global_buffer(y)
        jitted_chain(x_gm, y_gm)

    with timing() as timelines, Device(V220):
        kernel[2](np.ones(2 * N, np.float32), np.zeros(2 * N, np.float32))
    (loaded,), (computed,) = marked(chain, "# loaded"), marked(chain, "# computed")
    assert waits(timelines[0]) == {(loaded, "V"): 2 * (134 - 2), (computed, "MTE3"): 2 * (148 - 4)}
    assert {each.site[1] for each in timelines[0].slices if each.name == "adds"} == {loaded + 1}


def test_the_clock_turns_cycles_into_microseconds():
    assert timeline_of(chain, replace(RATES, clock_mhz=1000)).duration == pytest.approx(0.262)


def test_a_missing_flag_is_not_made_up():
    def body(x, y):
        asc.data_copy(ub(), x, N)
        asc.data_copy(y, ub(), N)

    assert spans(timeline_of(body, findings=["race"]), "MTE3") == [(4, 118)]


def test_a_wait_may_come_before_its_set():
    def body(x, y):
        asc.wait_flag(asc.HardEvent.MTE2_MTE3, 0)
        asc.data_copy(y, ub(), N)
        asc.data_copy(ub(), x, N)
        asc.set_flag(asc.HardEvent.MTE2_MTE3, 0)

    assert spans(timeline_of(body), "MTE3") == [(134, 248)]


@pytest.mark.parametrize(("barrier", "end"), [(False, 2 + 64 + 100), (True, 2 + 2 * 132)])
def test_latencies_overlap_unless_a_barrier_parts_them(barrier, end):
    def body(x, y):
        asc.data_copy(ub(0), x, N)
        if barrier:
            asc.pipe_barrier(asc.PipeID.PIPE_MTE2)
        asc.data_copy(ub(1), x, N)

    assert spans(timeline_of(body), "MTE2") == [(2, 134), (134, end)]


@pytest.mark.parametrize(("source", "end"), [(0, 16 + 14), (1, 2 + 8 + 10)])
def test_auto_sync_orders_only_conflicts(source, end):
    def body(x, y):
        asc.duplicate(ub(0), 1.0, N)
        asc.adds(ub(2), ub(source), 1.0, N)

    assert timeline_of(body, findings=None).duration == end


@pytest.mark.parametrize(("auto_sync", "start"), [(True, 134), (False, 2)])
def test_a_scalar_read_holds_back_all_that_follows(auto_sync, start):
    def body(x, y):
        asc.data_copy(ub(0), x, N)
        asc.duplicate(ub(1), ub(0).get_value(0), N)

    timeline = timeline_of(body, auto_sync=auto_sync, findings=None)
    assert spans(timeline, "V") == [(start + 5 + 2, start + 7 + 14)]


def test_a_full_queue_stops_the_scalar_unit():
    def body(x, y):
        for slot in range(3):
            asc.data_copy(ub(slot), x, N)

    assert spans(timeline_of(body, replace(RATES, queue_depth=2)), "S") == [(0, 4), (134, 136)]


@pytest.mark.parametrize(
    ("call", "cycles"),
    [
        (lambda: asc.adds(ub(1), ub(), 1.0, 65), 2),
        (lambda: asc.exp(ub(1), ub(), N), 8),
        (lambda: asc.exp(ub(1, asc.float16), ub(0, asc.float16), N), 16),
        (lambda: asc.adds(ub(1), ub(), 1.0, 8, 4, asc.UnaryRepeatParams()), 4),
        (lambda: asc.adv.tanh(ub(1), ub(), N), 8 + 8 + 5 * 4),
    ],
)
def test_vector_work_goes_in_whole_repeats(call, cycles):
    assert timeline_of(lambda x, y: call(), findings=None).duration == 2 + cycles + 10


@pytest.mark.parametrize(
    ("dtype", "hf32", "m", "cycles"),
    [
        ("float16", False, 32, 2 * 3 * 4),
        ("float16", False, 17, 2 * 3 * 4),
        ("float16", False, 1, 3 * 4),
        ("int8", False, 32, 2 * 3 * 2),
        ("float32", False, 32, 2 * 3 * 16),
        ("float32", True, 32, 2 * 3 * 8),
    ],
)
def test_the_cube_takes_a_fractal_a_cycle(dtype, hf32, m, cycles):
    def body(x, y):
        a = asc.LocalTensor(getattr(asc, dtype), asc.TPosition.A2, 0, 4096)
        b = asc.LocalTensor(getattr(asc, dtype), asc.TPosition.B2, 0, 4096)
        sums = asc.int32 if dtype == "int8" else asc.float32
        asc.set_hf32_mode(hf32)
        asc.mmad(asc.LocalTensor(sums, asc.TPosition.CO1, 0, 4096), a, b, asc.MmadParams(m, 48, 64))

    timeline = timeline_of(body, mode=KernelMode.AIC_ONLY, findings=None)
    assert spans(timeline, "M") == [(2, 2 + cycles)]


def test_surplus_blocks_take_turns_on_the_chip():
    timeline = timeline_of(chain, soc=V200, blocks=17, size=17 * N)
    assert {track.core for track in timeline.busy} == {f"CORE_{n}" for n in range(8)}
    assert spans(timeline, "MTE2", "CORE_0") == [(2, 134), (264, 396), (526, 658)]
    assert timeline.duration == 3 * 262


def test_cores_share_the_memory():
    timeline = timeline_of(chain, replace(RATES, memory_rate=32), blocks=4, size=4 * N)
    assert timeline.duration == 2 + 128 + 100 + 14 + 128 + 50


@pytest.mark.parametrize(("l2_size", "second"), [(0, 128), (4 * N, 32)])
def test_an_array_that_fits_is_read_from_l2_the_second_time(l2_size, second):
    def body(x, y):
        asc.data_copy(ub(0), x, N)
        asc.data_copy(ub(1), x, N)

    rates = replace(RATES, memory_rate=8, l2_size=l2_size)
    assert timeline_of(body, rates).duration == 2 + 128 + second + 100


def test_loads_and_stores_share_the_memory():
    def body(x, y):
        asc.data_copy(ub(0), x, N)
        asc.data_copy(y, ub(1), N)

    assert timeline_of(body, replace(RATES, memory_rate=8), findings=None).duration == 2 * 128 + 50


def test_a_barrier_waits_for_the_slowest_core():
    def body(x, y):
        if asc.get_block_idx() == 1:
            asc.data_copy(ub(), x, N)
        asc.sync_all()
        asc.duplicate(ub(1), 0.0, N)

    timeline = timeline_of(body, blocks=2, mode=KernelMode.MIX_AIV_1_0)
    assert spans(timeline, "V") == [(134 + 30 + 2, 180)] * 2
    assert ("AIV_1", "AIV_0") in {(a.source.core, a.target.core) for a in timeline.arrows}


@asc.jit
def relay(flag: asc.GlobalAddress):
    flag_gm = asc.GlobalTensor()
    flag_gm.set_global_buffer(flag)
    mine = asc.LocalTensor(asc.int32, asc.TPosition.VECIN, 0, 32768)
    if asc.get_block_idx() == 0:
        asc.duplicate(mine, 1, 32768)
        asc.set_flag(asc.HardEvent.V_MTE3, 0)
        asc.wait_flag(asc.HardEvent.V_MTE3, 0)
        asc.data_copy(flag_gm, mine, 8)
    else:
        mine.set_value(0, 0)
        while mine.get_value(0) == 0:
            asc.data_copy(mine, flag_gm, 8)
        asc.duplicate(mine, 2, 64)


def test_polling_ends_no_sooner_than_the_flag_lands():
    with timing() as timelines:
        assert findings_of(lambda: relay[2](np.zeros(8, np.int32))) == []
    landed = 2 + 512 + 10 + 2 + 50
    seen = landed + 1 + 100 + 5
    assert spans(timelines[0], "V", "AIV_1") == [(seen + 2, seen + 13)]


def test_a_scalar_flag_lands_with_its_cache_line():
    @asc.jit
    def kernel(flag: asc.GlobalAddress):
        flag_gm = asc.GlobalTensor()
        flag_gm.set_global_buffer(flag)
        mine = asc.LocalTensor(asc.int32, asc.TPosition.VECIN, 0, 32768)
        if asc.get_block_idx() == 0:
            while flag_gm.get_value(0) == 0:
                asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, flag_gm)
            asc.duplicate(mine, 2, 64)
        else:
            asc.duplicate(mine, 1, 32768)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            flag_gm.set_value(0, 1)
            asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, flag_gm)

    with timing() as timelines:
        assert findings_of(lambda: kernel[2](np.zeros(16, np.int32))) == []
    landed = 2 + 512 + 10 + 100 + 5 + 50
    assert spans(timelines[0], "V", "AIV_0") == [(landed + 5 + 2, landed + 18)]


def multiply(
    a: asc.GlobalAddress,
    b: asc.GlobalAddress,
    c: asc.GlobalAddress,
    tiling: asc.adv.TCubeTiling,
    workspace: asc.GlobalAddress,
):
    a_gm, b_gm, c_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    a_gm.set_global_buffer(a)
    b_gm.set_global_buffer(b)
    c_gm.set_global_buffer(c + asc.get_block_idx() * 64 * 64)
    half = asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, asc.float16)
    single = asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, asc.float32)
    pipe = asc.TPipe()
    matmul = asc.adv.Matmul(a=half, b=half, c=single)
    asc.adv.register_matmul(pipe, workspace, matmul, tiling)
    matmul.set_tensor_a(a_gm)
    matmul.set_tensor_b(b_gm)
    matmul.iterate_all(c_gm)
    matmul.end()


@pytest.mark.parametrize(("alone", "clients"), [(True, 1), (False, 2)])
def test_a_matmul_object_works_on_the_cube_core(alone, clients):
    tiler = host.MatmulApiTiling(host.get_ascendc_platform())
    tiler.set_a_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT16, False)
    tiler.set_b_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT16, False)
    tiler.set_c_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT)
    tiler.set_org_shape(64, 64, 64)
    tiler.set_shape(64, 64, 64)
    tiler.set_fix_split(32, 64, -1)
    tiling = asc.adv.TCubeTiling()
    assert tiler.get_tiling(tiling) == 0
    a, c = np.ones((64, 64), np.float16), np.zeros((2, 64, 64), np.float32)
    kernel = asc.jit(matmul_cube_only=alone)(multiply)
    with timing() as timelines, Device(V220):
        kernel[1](a, a.copy(), c, tiling, np.zeros(1 << 24, np.uint8))
    busy = {track: time for track, time in timelines[0].busy.items() if track.pipe != "S"}
    # 8192 bytes each of A and B. B goes to L0B once for each of the two tiles.
    each = {"MTE2": 100 + 2 * 128, "MTE1": 32 + 2 * 64, "M": 4 * 4 * 4, "FIX": 16384 / 128}
    assert busy == pytest.approx({("AIC_0", pipe): clients * t for pipe, t in each.items()})
    assert spans(timelines[0], "FIX")[0][0] >= spans(timelines[0], "M")[0][1]
    assert_sound(timelines[0])


def test_a_later_client_fills_the_gaps_of_an_earlier():
    schedule = PipeSchedule()
    wanted = [(0, 10), (30, 10), (0, 10), (0, 15), (5, 10)]
    assert [schedule.book(*booking) for booking in wanted] == [0, 30, 10, 40, 20]


def test_the_budget_lists_each_buffer_of_the_fullest_core():
    def body(x, y):
        pipe = asc.TPipe()
        rows = asc.TQue(asc.TPosition.VECIN, 1)
        pipe.init_buffer(rows, 2, 1000)
        if asc.get_block_idx() == 1:
            pipe.init_buffer(asc.TBuf(asc.TPosition.VECCALC), 64)
            pipe.reset()
            asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 2080, 16)

    (budget,) = timeline_of(body, blocks=3).budgets
    assert (budget.space, budget.capacity, budget.used) == ("UB", 196608, 2080 + 64)
    assert [buffer.size for buffer in budget.buffers] == [2048, 64, 64]


def test_a_faulted_launch_gives_its_timeline_and_the_buffer_that_did_not_fit():
    def body(x, y):
        asc.data_copy(ub(), x, N)
        asc.TPipe().init_buffer(asc.TQue(asc.TPosition.VECIN, 1), 2, 100_000)

    timeline = timeline_of(body, findings=["capacity"])
    assert (timeline.duration, spans(timeline, "S")) == (134, [(0, 2)])
    assert timeline.budgets[0].used == 200_000


def test_the_checks_change_no_time():
    with Device(V220, check="off"):
        unchecked = timeline_of(chain)
    assert unchecked == timeline_of(chain)


def test_a_limit_keeps_the_earliest_slices_and_all_totals():
    whole, cut = (timeline_of(chain, limit=n, blocks=3, size=3 * N) for n in (99, 6))
    assert (cut.slices, cut.dropped) == (whole.slices[:6], 6)
    assert {each.track.pipe for each in cut.slices} == {"S", "MTE2"}
    assert (cut.busy, cut.waits, cut.duration) == (whole.busy, whole.waits, whole.duration)


def test_with_no_slices_memory_stays_flat():
    held = []

    def body(x, y):
        for _ in range(2):
            for _ in range(300):
                chain(x, y)
                order(asc.HardEvent.MTE3_MTE2)
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])

    tracemalloc.start()
    try:
        with Device(V220, check="off"):
            timeline = timeline_of(body, limit=0)
    finally:
        tracemalloc.stop()
    assert (timeline.slices, timeline.arrows) == ([], [])
    # Less than one float for each round.
    assert held[1] - held[0] < 300 * 24


def assert_sound(timeline):
    for track, busy in timeline.busy.items():
        own = [each for each in timeline.slices if each.track == track]
        assert all(a.stop <= b.start + 1e-9 for a, b in pairwise(own))
        assert own[-1].stop <= timeline.duration + 1e-9
        assert busy == pytest.approx(sum(each.stop - each.start for each in own))
    assert all(arrow.sent <= arrow.received + 1e-9 for arrow in timeline.arrows)


def example(name, soc=V220):
    with ExitStack() as stack, timing(None) as timelines, Device(soc):
        stack.callback(install_alias())
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    return timelines


@pytest.mark.parametrize("name", ["matmul_relu", "tiled_matmul", "top_k", "layer_norm"])
def test_no_two_slices_of_a_track_overlap(name):
    for timeline in example(name):
        assert_sound(timeline)


@pytest.mark.parametrize("soc", [V100, V200, V220])
def test_double_buffering_overlaps_loads_with_arithmetic_and_wins(soc):
    def overlap(timeline):
        core = timeline.slices[0].track.core
        loads, sums = spans(timeline, "MTE2", core), spans(timeline, "V", core)
        return sum(max(0, min(b, d) - max(a, c)) for a, b in loads for c, d in sums)

    single, double = example("double_buffer", soc)
    assert overlap(single) == 0 < overlap(double)
    assert double.duration < 0.8 * single.duration
