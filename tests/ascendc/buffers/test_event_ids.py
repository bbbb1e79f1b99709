"""The ids and flags that the library takes for itself, and those that it drops or passes on."""

import pytest
from kernel_kit import V100, V200, V220, kinds, run_plain

from npucore import asc
from npucore.contract.hardware import KernelMode

P, E, F32 = asc.TPosition, asc.HardEvent, asc.float32


def pair(event, flag=0):
    asc.set_flag(event, flag)
    asc.wait_flag(event, flag)


def queue_of(pipe, depth=1):
    queue = asc.TQue(P.VECIN, depth)
    pipe.init_buffer(queue, 1, 32)
    return queue


@pytest.mark.parametrize("soc", [V100, V200, V220])
@pytest.mark.parametrize("own_first", [True, False])
def test_a_fixed_id_clashes_with_a_queues(soc, own_first):
    def body(choose):
        pipe = asc.TPipe()
        queue, flag = queue_of(pipe), choose(pipe)
        steps = [
            lambda: asc.set_flag(E.V_MTE2, flag),
            lambda: queue.free_tensor(queue.alloc_tensor(F32)),
        ]
        for step in steps if own_first else steps[::-1]:
            step()
        asc.wait_flag(E.V_MTE2, flag)

    assert run_plain(lambda: body(lambda pipe: pipe.alloc_event_id(E.V_MTE2)), soc=soc) == []
    (finding,) = run_plain(lambda: body(lambda _: 0), soc=soc)
    assert finding.kind == "flag-misuse"
    assert "a queue" in finding.hint


def test_a_queue_of_depth_0_keeps_its_ids_from_the_start():
    def body(flag):
        pipe = asc.TPipe()
        queue_of(pipe, depth=0)
        assert [pipe.fetch_event_id(event) for event in (E.MTE2_V, E.V_MTE2)] == [1, 1]
        pair(E.V_MTE2, flag)

    assert run_plain(lambda: body(1)) == []
    assert kinds(run_plain(lambda: body(0))) == ["flag-misuse"]


def test_the_systems_ids_may_come_from_the_pipe():
    def body():
        pipe = asc.TPipe()
        for _ in range(7):
            pair(E.V_S, pipe.alloc_event_id(E.V_S))
        pair(E.V_S, pipe.fetch_event_id(E.V_S))

    assert run_plain(body) == []


def test_only_an_allocated_id_is_released():
    def body(choose):
        pipe = asc.TPipe()
        queue = queue_of(pipe)
        queue.free_tensor(queue.alloc_tensor(F32))
        pipe.release_event_id(choose(pipe), E.V_MTE2)

    assert run_plain(lambda: body(lambda pipe: pipe.alloc_event_id(E.V_MTE2))) == []
    fetched = run_plain(lambda: body(lambda pipe: pipe.fetch_event_id(E.V_MTE2)))
    assert kinds(fetched) == ["not-portable"]
    assert kinds(run_plain(lambda: body(lambda _: 0))) == ["flag-misuse"]


DROPPED = {"MTE2_MTE1", "MTE1_MTE2", "MTE1_M", "M_MTE1", "M_FIX", "FIX_M"}
PASSED_ON = {"MTE2_M", "M_MTE2", "MTE3_MTE1", "MTE1_MTE3", "FIX_MTE2", "MTE2_FIX", "FIX_S", "M_S"}


@pytest.mark.parametrize("name", sorted(DROPPED | PASSED_ON))
def test_a_cube_cores_flag_on_a_vector_core(name):
    assert run_plain(lambda: pair(E[name]), mode=KernelMode.AIC_ONLY) == []
    found = run_plain(lambda: pair(E[name]), mode=KernelMode.MIX_AIC_1_2)
    assert kinds(found) == ["bad-parameter"] * (name in PASSED_ON)


@pytest.mark.parametrize("name", ["MTE2_V", "V_MTE3", "V_S", "S_V", "V_V"])
def test_a_cube_core_drops_every_flag_of_the_vector_pipe(name):
    assert run_plain(lambda: asc.wait_flag(E[name], 0), mode=KernelMode.AIC_ONLY) == []


@pytest.mark.parametrize(("between", "expected"), [(asc.set_flag, []), (asc.wait_flag, ["race"])])
def test_the_set_of_v_v_is_its_barrier(between, expected):
    def body():
        tile = asc.LocalTensor(F32, P.VECCALC, 0, 8)
        asc.duplicate(tile, 1.0, 8)
        between(E.V_V, 0)
        asc.adds(tile, tile, 1.0, 8)

    assert sorted(set(kinds(run_plain(body, auto_sync=False)))) == expected
