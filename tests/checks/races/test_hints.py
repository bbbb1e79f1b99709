"""Hints for a newcomer's mistakes: each says where the fix goes, and the fix works."""

import numpy as np
import pytest
from kernel_kit import V200, findings_of, kinds, marked, run_plain, without

from npucore import asc
from npucore.asc.runtime.config import KernelType

F32, P = asc.float32, asc.TPosition
ALL = asc.PipeID.PIPE_ALL


@asc.jit
def tensor(address):
    made = asc.GlobalTensor()
    made.set_global_buffer(address)
    return made


@asc.jit
def load(dst, src):
    asc.data_copy(dst, src, 8)  # here


@asc.jit
def store(dst, src):
    asc.data_copy(dst, src, 8)  # here


@asc.jit(kernel_type=KernelType.MIX_AIV_1_0)
def swap(slots, one_helper: asc.ConstExpr[bool], synced: asc.ConstExpr[bool]):
    gm, me = tensor(slots), asc.get_block_idx()
    tile = asc.LocalTensor(F32, P.VECIN, 0, 16)
    asc.duplicate(tile, 1.0, 8)
    asc.pipe_barrier(ALL)
    store(gm[8 * me :], tile)  # here
    if synced:
        asc.sync_all()
    if one_helper:
        store(tile[8:], gm[8 - 8 * me :])  # here
    else:
        load(tile[8:], gm[8 - 8 * me :])  # here


@pytest.mark.parametrize("reader", [load, store], ids=["two helpers", "one helper"])
def test_a_race_between_cores_in_helpers_names_the_accesses(reader):
    slots = np.zeros(16, np.float32)
    (race,) = without("not-portable", findings_of(lambda: swap[2](slots, reader is store, False)))
    (write,), (read,) = marked(store), marked(reader)
    first, *others = sorted(marked(swap))
    second = others[reader is load]
    assert (
        f"sync_all between the write to slots in store (line {write}, called at line {first}) and "
        f"the read of slots in {reader.fn.__name__} (line {read}, called at line {second})"
    ) in race.hint
    fixed = findings_of(lambda: swap[2](slots, reader is store, True))
    assert without("not-portable", fixed) == []


@asc.jit
def fill(y):
    tile = asc.LocalTensor(F32, P.VECOUT, 0, 8)
    asc.duplicate(tile, 1.0, 8)
    store(tensor(y), tile)


def test_a_helper_above_its_caller_is_not_taken_for_a_loop():
    (race,) = findings_of(lambda: fill[1](np.zeros(8, np.float32)))
    assert race.hint == (
        "add set_flag/wait_flag V_MTE3 after the duplicate in fill and before the data_copy in "
        f"store, for instance just before line {min(marked(store))}"
    )


@asc.jit
def queued(y, in_time: asc.ConstExpr[bool]):
    pipe, queue = asc.TPipe(), asc.TQue(P.VECOUT, 1)
    pipe.init_buffer(queue, 1, 32)
    tile = queue.alloc_tensor(F32)
    asc.duplicate(tile, 1.0, 8)
    queue.enque(tile)
    if in_time:
        tile = queue.deque(F32)
    asc.data_copy(tensor(y), tile, 8)  # here
    if in_time == False:  # noqa: E712
        tile = queue.deque(F32)
    queue.free_tensor(tile)


def test_a_race_on_a_tensor_that_is_still_queued_asks_for_the_deque():
    y = np.zeros(8, np.float32)
    (race,) = (each for each in findings_of(lambda: queued[1](y, False)) if each.kind == "race")
    assert race.hint.startswith(f"deque the tensor before line {min(marked(queued))}")
    assert findings_of(lambda: queued[1](y, True)) == []


def test_an_array_of_another_type_is_named():
    (fault,) = findings_of(lambda: queued[1](np.zeros(8), True))
    assert fault.hint == "pass y as float32"  # no chip casts float64
    (fault,) = findings_of(lambda: queued[1](np.zeros(8, np.float16), True))
    assert fault.hint.endswith("make the local tensor float16, and convert it with cast")


@asc.jit(kernel_type=KernelType.MIX_AIC_1_2)
def hand_over(mode: asc.ConstExpr[int], unguarded: asc.ConstExpr[bool]):
    if unguarded:
        asc.cross_core_set_flag(3, mode, asc.PipeID.PIPE_FIX)
    elif asc.ascend_is_aic():
        asc.cross_core_set_flag(3, mode, asc.PipeID.PIPE_FIX)  # here
    if asc.ascend_is_aiv():
        asc.cross_core_wait_flag(3, 2, asc.PipeID.PIPE_MTE2)


def test_a_set_in_the_wrong_mode_is_named_in_the_deadlock():
    (stuck,) = findings_of(lambda: hand_over[1](0, False))
    assert f"the set at line {min(marked(hand_over))} sent it to AIC_0" in stuck.message
    assert findings_of(lambda: hand_over[1](2, False)) == []


def test_a_set_on_the_other_cores_pipe_suggests_the_guard():
    found = findings_of(lambda: hand_over[1](2, True))
    assert "bad-parameter" in kinds(found)
    assert "ascend_is_aic()" in next(f.hint for f in found if f.kind == "bad-parameter")


def test_a_call_of_another_generation_is_not_taken_for_a_typo():
    (lack,) = run_plain(lambda: asc.set_atomic_max(F32), soc=V200)
    assert (lack.kind, lack.hint) == ("unsupported", "")
    assert "Ascend910B1" in lack.message
