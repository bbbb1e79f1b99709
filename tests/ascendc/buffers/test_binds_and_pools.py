import numpy as np
import pytest
from kernel_kit import V100, V220, findings_of, kinds, noise, run_plain

from npucore import asc
from npucore.contract.hardware import KernelMode
from npucore.support.errors import NotModelledError

F32, P = asc.float32, asc.TPosition


def filled(queue, count=1, size=32):
    asc.TPipe().init_buffer(queue, count, size)
    return queue


def test_a_bound_queue_orders_a_copy_through_ub():
    def body(x, z):
        queue = filled(asc.TQueBind(P.VECIN, P.VECOUT, 1), 2)
        for i in range(4):
            tile = queue.alloc_tensor(dtype=F32)
            asc.data_copy(tile, x[8 * i], 8)
            queue.enque(tensor=tile)
            tile = queue.deque(dtype=F32)
            asc.data_copy(z[8 * i], tile, 8)
            queue.free_tensor(tile)

    x, z = noise(32, np.float32), np.zeros(32, np.float32)
    assert run_plain(body, x, z) == []
    np.testing.assert_array_equal(z, x)


@pytest.mark.parametrize(
    ("soc", "src", "dst", "position", "event"),
    [
        (V220, P.GM, P.VECIN, P.VECIN, "MTE2_V"),
        (V220, P.VECOUT, P.GM, P.VECOUT, "V_MTE3"),
        (V220, P.GM, P.A2, P.A2, "MTE2_M"),
        (V220, P.C1, P.C2, P.C2, "MTE1_M"),
        (V220, P.CO1, P.GM, P.CO1, "M_FIX"),
        (V100, P.CO1, P.CO2, P.CO1, "M_V"),
        (V100, P.VECOUT, P.A1, P.A1, "MTE3_MTE1"),
    ],
)
def test_position_and_event_of_a_bind(soc, src, dst, position, event):
    def body():
        queue = filled(asc.TQueBind(src, dst, 1))
        tile = queue.alloc_tensor(F32)
        assert tile.get_position() == position
        assert queue._queue.forward.name == event
        queue.free_tensor(tile)

    assert run_plain(body, soc=soc, mode=KernelMode.AIC_ONLY) == []


def test_user_positions_choose_the_event_and_must_agree():
    def body(x, z, last=(P.VECOUT, P.GM)):
        queue = filled(asc.TQueBind(P.VECIN, P.VECOUT, 1))
        tile = queue.alloc_tensor(F32)
        asc.data_copy(tile, x, 8)
        queue.enque(tile, P.GM, P.VECIN)
        tile = queue.deque(F32, P.GM, P.VECIN)
        asc.adds(tile, tile, 1.0, 8)
        queue.enque(tile, src_user_pos=P.VECOUT, dst_user_pos=P.GM)
        asc.data_copy(z, queue.deque(F32, *last), 8)
        queue.free_tensor(tile)

    x, z = noise(8, np.float32), np.zeros(8, np.float32)
    assert run_plain(body, x, z) == []
    np.testing.assert_array_equal(z, x + 1)
    assert kinds(run_plain(lambda x, z: body(x, z, ()), x, z)) == ["flag-misuse"]


def test_in_place_tensors_pass_in_any_order():
    def body(x, z):
        queue = filled(asc.TQueBind(P.VECIN, P.VECOUT, 0), 2)
        tiles = [asc.LocalTensor(F32), asc.LocalTensor(F32)]
        for i in (0, 1):
            queue.alloc_tensor(tensor=tiles[i])
            asc.data_copy(tiles[i], x[8 * i], 8)
            queue.enque(tiles[i])
        for i in (1, 0):
            queue.deque(tiles[i])
            asc.data_copy(z[8 * i], tiles[i], 8)
            queue.free_tensor(tiles[i])

    x, z = noise(16, np.float32), np.zeros(16, np.float32)
    assert run_plain(body, x, z) == []
    np.testing.assert_array_equal(z, x)


def test_forms_that_ascend_c_rejects_are_warned_of():
    def wrong_depth():
        queue = filled(asc.TQue(P.VECIN, 0))
        queue.free_tensor(queue.alloc_tensor(F32))

    def wrong_queue():
        asc.TQue(P.VECIN, 1).free_tensor(filled(asc.TQue(P.VECIN, 1)).alloc_tensor(F32))

    assert kinds(run_plain(wrong_depth)) == ["not-portable"]
    assert "another queue's buffer" in run_plain(wrong_queue)[0].message


def address_in(supplier, size=64):
    buffer = asc.TBuf(P.VECCALC)
    supplier.init_buffer(buffer, size)
    return buffer.get(F32).get_phy_addr()


def test_pools_nest_and_share():
    def body():
        pipe = asc.TPipe()
        outer, inner, twin = (asc.TBufPool(P.VECCALC) for _ in range(3))
        assert address_in(pipe, 100) == 0
        pipe.init_buf_pool(outer, 1024)
        assert address_in(outer) == 128
        outer.init_buf_pool(inner, 256)
        outer.init_buf_pool(twin, 128, inner)
        assert [address_in(each) for each in (inner, twin, outer, pipe)] == [192, 192, 448, 1152]
        inner.reset()
        assert address_in(inner) == 0

    assert kinds(run_plain(body)) == ["not-portable"]


@pytest.mark.parametrize("reset", [True, False])
def test_a_pools_reset_orders_the_pool_that_shares_it(reset):
    def body(x, z):
        pipe, first, second = asc.TPipe(), asc.TBufPool(P.VECIN), asc.TBufPool(P.VECIN)
        pipe.init_buf_pool(first, 32)
        pipe.init_buf_pool(second, 32, first)
        for i, pool in enumerate((first, second)):
            queue = asc.TQueBind(P.VECIN, P.VECOUT, 1)
            pool.init_buffer(queue, 1, 32)
            tile = queue.alloc_tensor(F32)
            asc.data_copy(tile, x[8 * i], 8)
            queue.enque(tile)
            asc.data_copy(z[8 * i], queue.deque(F32), 8)
            queue.free_tensor(tile)
            if reset:
                pool.reset()

    found = run_plain(body, noise(16, np.float32), np.zeros(16, np.float32))
    assert set(kinds(found)) == (set() if reset else {"race", "not-portable"})


@pytest.mark.parametrize(("sizes", "words"), [([32] * 5, "holds 4"), ([200, 64], "small has 256")])
def test_a_pool_runs_out(sizes, words):
    def body():
        small = asc.TBufPool(P.VECCALC)
        asc.TPipe().init_buf_pool(small, 256)
        for size in sizes:
            address_in(small, size)

    (finding,) = run_plain(body)
    assert finding.kind == "capacity"
    assert words in finding.message


def test_the_allocator_packs_without_rounding():
    def body():
        allocator = asc.LocalMemAllocator()
        first = allocator.alloc(P.VECIN, F32, 10)
        second = allocator.alloc(P.VECOUT, asc.float16, 16)
        assert (first.get_size(), second.get_phy_addr(), allocator.get_cur_addr()) == (10, 40, 72)

    (finding,) = run_plain(body)
    assert "second starts at UB address 40" in finding.message


@pytest.mark.parametrize(("soc", "end"), [(V100, 256 * 1024), (V220, 192 * 1024 - 128)])
def test_the_stack_buffer_is_the_rest_of_ub(soc, end):
    def body():
        address_in(asc.TPipe(), 1024)
        rest = asc.pop_stack_buffer(F32)
        assert (rest.get_phy_addr(), rest.get_length()) == (1024, end - 1024)

    assert run_plain(body, soc=soc) == []


def test_findings_use_the_kernels_names():
    @asc.jit
    def kernel():
        left, right = asc.LocalTensor(F32, P.VECIN, 0, 8), asc.LocalTensor(F32, P.VECIN, 64, 8)
        scratch = asc.TBuf(P.VECCALC)
        asc.TPipe().init_buffer(
            num=32,
            buf=scratch,
        )
        asc.duplicate(left, 1.0, 16)
        asc.duplicate(right, 1.0, 16)
        asc.duplicate(scratch.get(F32), 1.0, 16)

    found = [finding for finding in findings_of(kernel[1]) if finding.kind == "out-of-bounds"]
    for finding, name in zip(found, ("left", "right", "scratch"), strict=True):
        assert name in finding.message


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: asc.TQue(1, P.VECIN), TypeError, "pos must be a TPosition"),
        (lambda: asc.TQue(P.VECIN, P.VECOUT), TypeError, "depth"),
        (lambda: asc.TQue().enque(asc.TQue()), TypeError, "must be a LocalTensor"),
        (lambda: asc.TQue().free_tensor(None), TypeError, "must be a LocalTensor"),
        (lambda: asc.TQue().alloc_tensor(np.float32), TypeError, "takes a data type"),
        (lambda: asc.TQue().deque(), TypeError, "takes a data type"),
        (lambda: asc.TQue().deque(F32, P.GM), TypeError, "dst_user_pos"),
        (lambda: asc.TPipe().init_buffer(asc.TBuf(P.VECCALC), 1, 32), TypeError, "one buffer"),
        (lambda: asc.TPipe().init_buffer(asc.LocalTensor(F32), 1, 32), TypeError, "no form"),
        (lambda: asc.TPipe().init_buf_pool(asc.TBuf(P.VECCALC), 32), TypeError, "be a TBufPool"),
        (lambda: asc.LocalTensor(F32).__setitem__(0, 1), TypeError, "set_value"),
        (lambda: asc.TQue().init_start_buf_handle(0, 1, 32), NotModelledError, "TBufHandle"),
    ],
)
def test_usual_mistakes_are_explained(mistake, error, words):
    with pytest.raises(error, match=words):
        run_plain(mistake)


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda: asc.TBufPool(P.A2), "UB or L1"),
        (lambda: asc.TBufPool(P.VECIN, 17), "buf_id_size is 1 to 16"),
        (lambda: asc.LocalMemAllocator().alloc(P.A1, F32, 8), "is for UB"),
        (lambda: asc.LocalMemAllocator(asc.Hardware.GM), "on-chip memory"),
        (lambda: asc.pop_stack_buffer(F32, P.A1), "the stack buffer is in UB"),
        (lambda: (asc.TPipe(), asc.TPipe()), "one TPipe"),
        (asc.get_tpipe_ptr, "before the kernel has a TPipe"),
        (lambda: asc.TQue(P.VECIN, -1), "depth is 0 or more"),
        (lambda: asc.TQue(P.MAX, 1), "MAX is no position"),
        (lambda: asc.TQue(P.VECIN, 1).deque(F32, P.A1, P.GM), "not A1"),
        (lambda: asc.ShapeInfo([2, 4]).shape(2), "no dimension 2"),
        (lambda: asc.ShapeInfo([2, 4]).original_shape(-1), "no dimension -1"),
    ],
)
def test_misuse_is_a_finding(misuse, words):
    (finding,) = run_plain(misuse)
    assert finding.kind == "bad-parameter"
    assert words in finding.message


def test_swapped_count_and_length_are_named():
    (finding,) = run_plain(lambda: filled(asc.TQue(P.VECIN, 1), 1024, 2))
    assert "number of buffers first" in finding.hint
