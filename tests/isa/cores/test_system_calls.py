import numpy as np
import pytest
from kernel_kit import V100, V200, V220, findings_of, kinds, run_plain

from npucore import asc
from npucore.support.errors import NotModelledError, UsageError


@asc.jit
def store_key(out: asc.GlobalAddress):
    gm = asc.GlobalTensor()
    gm.set_global_buffer(out)
    gm.set_value(0, asc.get_tiling_key())


@pytest.mark.filterwarnings("ignore:.*pyasc rejects.*tiling_key")
def test_each_launch_has_its_own_tiling_key():
    out = np.ones(1, np.uint64)
    store_key[1](out, tiling_key=2**63 + 1)
    assert out[0] == 2**63 + 1
    store_key[1](out)
    assert out[0] == 0


@pytest.mark.parametrize("key", [-1, 2**64, 1.5, "1"])
def test_a_bad_tiling_key_is_refused(key):
    with pytest.raises(UsageError, match="tiling_key"):
        store_key[1](np.ones(1, np.uint64), tiling_key=key)


def test_a_kernel_may_have_a_parameter_called_tiling_key():
    @asc.jit
    def kernel(out: asc.GlobalAddress, tiling_key: int):
        gm = asc.GlobalTensor()
        gm.set_global_buffer(out)
        gm.set_value(0, tiling_key)

    out = np.zeros(1, np.int32)
    kernel[1](out, tiling_key=7)
    assert out[0] == 7


def test_the_system_workspace_is_the_declared_one_or_null():
    @asc.jit
    def kernel(space: asc.GlobalAddress):
        gm = asc.GlobalTensor()
        gm.set_global_buffer(asc.get_sys_workspace())
        gm.set_value(1, 3)

    space = np.zeros(1, "<i4")
    assert kinds(findings_of(lambda: kernel[1](space))) == ["out-of-bounds"]
    kernel.set_arg_info_list(space="workspace")
    assert findings_of(lambda: kernel[1](space)) == []
    assert space[0] == 3 << 8


def test_registers_give_back_what_was_set():
    def body(gm):
        asc.set_sys_workspace(gm.get_phy_addr(1))
        asc.set_hccl_context(1, gm.get_phy_addr(2))
        assert asc.get_sys_workspace().address == gm.address + 4
        assert asc.get_hccl_context(1).address == gm.address + 8
        assert asc.get_hccl_context(0).address == 0
        asc.set_store_atomic_config(asc.AtomicDtype.ATOMIC_F16, asc.AtomicOp.ATOMIC_SUM)
        assert asc.get_store_atomic_config() == (2, 0)
        asc.icache_preload(7)
        assert asc.get_icache_preload_status() == 0
        asc.metrics_prof_start()
        asc.print_time_stamp(1)
        asc.metrics_prof_stop()

    assert run_plain(body, np.zeros(8, np.int32)) == []


@pytest.mark.parametrize(("soc", "versions"), [(V100, []), (V200, [0x200]), (V220, [0x220])])
def test_arch_version(soc, versions):
    seen = []
    run_plain(lambda: seen.append(asc.get_arch_version(0)), soc=soc)
    assert seen == versions


def test_the_first_system_workspace_stays():
    def body(gm, offset):
        asc.set_sys_workspace(gm.get_phy_addr())
        asc.set_sys_workspace(gm.get_phy_addr(offset))
        assert asc.get_sys_workspace().address == gm.address

    assert run_plain(lambda gm: body(gm, 0), np.zeros(8, np.int32)) == []
    assert kinds(run_plain(lambda gm: body(gm, 4), np.zeros(8, np.int32))) == ["not-portable"]


LEFT_ON = asc.CheckLocalMemoryIAParam(0, 1, 3, is_mte_read=True, is_enable=True)


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (asc.trap, "trap"),
        (asc.get_store_atomic_config, "uninitialized"),
        (lambda: asc.check_local_memory_ia(LEFT_ON), "leak"),
        (lambda: asc.get_hccl_context(2), "bad-parameter"),
        (lambda: asc.icache_preload(8), "bad-parameter"),
        (lambda: asc.check_local_memory_ia(asc.CheckLocalMemoryIAParam(4)), "bad-parameter"),
    ],
)
def test_faults(body, kind):
    assert kinds(run_plain(body)) == [kind]


@pytest.mark.parametrize("call", [asc.get_system_cycle, asc.get_program_counter])
def test_what_needs_a_card_is_not_guessed(call):
    with pytest.raises(NotModelledError):
        run_plain(call)


@pytest.mark.parametrize(("block", "hit"), [(1, False), (2, True), (3, True), (4, False)])
def test_a_watch_covers_its_end_but_not_its_start(block, hit):
    def body():
        ub = asc.LocalTensor(asc.int32, asc.TPosition.VECIN, 0, 64)
        watch = asc.CheckLocalMemoryIAParam(2, 1, 3, is_vector_write=True, is_enable=True)
        asc.check_local_memory_ia(watch)
        ub.set_value(16, 1)
        asc.duplicate(ub[block * 8 :], 0, 8)
        asc.check_local_memory_ia(asc.CheckLocalMemoryIAParam(2))
        asc.duplicate(ub, 0, 64)

    assert kinds(run_plain(body)) == ["out-of-bounds"] * hit


@pytest.mark.parametrize("watched", ["is_mte_write", "is_vector_write", "is_scalar_read"])
def test_a_watch_sees_work_that_was_done_before_it_began_too(watched):
    def body(source):
        ub = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 64, 8)
        for i in range(3):
            if i == 2:
                watch = asc.CheckLocalMemoryIAParam(0, 1, 3, is_enable=True, **{watched: True})
                asc.check_local_memory_ia(watch)
            asc.data_copy(ub, source, 8)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.abs(ub, ub, 8)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            ub.get_value(0)
        asc.check_local_memory_ia(asc.CheckLocalMemoryIAParam(0))

    assert kinds(run_plain(body, np.ones(8, np.float32))) == ["out-of-bounds"]
