import numpy as np
import pytest
from kernel_kit import V100, V200, V220, findings_of, kinds, run_plain

from npucore import asc
from npucore.backend import CoreObserver, KernelMode, Observer, hookimpl
from npucore.contract.observer import LineMove
from npucore.plugins import registry

ONE, ALL = asc.CacheLine.SINGLE_CACHE_LINE, asc.CacheLine.ENTIRE_DATA_CACHE
flush = asc.data_cache_clean_and_invalid


@pytest.mark.parametrize("soc", [V200, V220])
def test_a_store_reaches_memory_with_its_line_or_at_the_end(soc):
    data = np.zeros(40, np.int32)

    def body(gm):
        for at in (0, 15, 16, 39):
            gm.set_value(at, 1)
        assert gm.get_value(15) == 1
        assert not data.any()
        flush(ONE, gm[7:])
        assert np.flatnonzero(data).tolist() == [0, 15]

    assert run_plain(body, data, soc=soc) == []
    assert np.flatnonzero(data).tolist() == [0, 15, 16, 39]


def test_a_read_is_stale_until_its_line_is_dropped():
    data, seen = np.zeros(16, np.uint64), []

    def body(gm):
        gm.get_value(0)
        asc.data_cache_preload(gm, 64)
        asc.data_cache_preload(gm, 4096)
        data[:] = 5
        flush(ALL, gm, asc.DcciDst.CACHELINE_UB)
        seen.extend([gm.get_value(7), gm.get_value(8)])
        flush(ALL, asc.DcciDst.CACHELINE_OUT, gm)
        seen.extend([gm.get_value(7), gm.get_value(8)])

    assert run_plain(body, data) == []
    assert seen == [0, 0, 5, 5]


def test_two_cores_that_share_a_line_lose_a_store():
    data = np.zeros(16, np.int32)

    def body(gm):
        gm.set_value(asc.get_block_idx(), 1)
        asc.sync_all()

    run_plain(body, data, blocks=2, mode=KernelMode.MIX_AIV_1_0)
    assert data.sum() == 1


def test_observers_see_each_line_come_and_go():
    moves = []

    class Lines(Observer, CoreObserver):
        @hookimpl
        def npucore_observer(self, launch):
            return self

        def watch(self, core):
            return self

        def after(self, instruction):
            if isinstance(move := instruction.effect, LineMove):
                moves.append((move.event.name, move.start, move.stop))

        def finish(self, error=None):
            pass

    def body(gm):
        gm.get_value(1)
        gm.get_value(2)
        gm.set_value(17, 1)
        flush(ONE, gm)

    with registry().registered(Lines()):
        run_plain(body, np.zeros(20, np.int32))
    assert moves == [("FETCH", 0, 64), ("FETCH", 64, 80), ("DROP", 0, 64), ("WRITE_BACK", 64, 80)]


@pytest.mark.parametrize(
    ("soc", "target"),
    [(V100, None), (V200, asc.DcciDst.CACHELINE_OUT), (V220, asc.DcciDst.CACHELINE_ATOMIC)],
)
def test_forms_that_a_generation_lacks(soc, target):
    found = run_plain(lambda gm: flush(ONE, gm, target), np.zeros(8, np.int32), soc=soc)
    assert kinds(found) == ["unsupported"]


@asc.jit
def poll(flag: asc.GlobalAddress, afresh: asc.ConstExpr[bool]):
    gm = asc.GlobalTensor()
    gm.set_global_buffer(flag)
    if asc.get_block_idx() == 0:
        while gm.get_value(0) == 0:
            if afresh:
                asc.data_cache_clean_and_invalid(ONE, gm)
    else:
        gm.set_value(0, 1)
        asc.data_cache_clean_and_invalid(ONE, gm)


def test_polling_must_drop_the_line():
    assert "deadlock" not in kinds(findings_of(lambda: poll[2](np.zeros(1, np.int32), True)))
    found = findings_of(lambda: poll[2](np.zeros(1, np.int32), False))
    assert any(f.kind == "deadlock" and "scalar cache of AIV_0" in f.message for f in found)


def test_a_loop_that_counts_in_its_cache_is_not_stuck():
    @asc.jit
    def count(counter: asc.GlobalAddress):
        gm = asc.GlobalTensor()
        gm.set_global_buffer(counter)
        while gm.get_value(0) < 1500:
            gm.set_value(0, gm.get_value(0) + 1)

    counter = np.zeros(1, np.int32)
    assert findings_of(lambda: count[1](counter)) == []
    assert counter[0] == 1500


@pytest.mark.parametrize(("barrier", "found"), [(True, []), (False, ["race"])])
def test_data_sync_barrier_puts_scalar_stores_first(barrier, found):
    def body():
        ub = asc.LocalTensor(asc.int32, asc.TPosition.VECIN, 0, 8)
        ub.set_value(0, 1)
        if barrier:
            asc.data_sync_barrier(asc.MemDsbT.UB)
        asc.duplicate(ub, 0, 8)

    assert kinds(run_plain(body, auto_sync=False)) == found
