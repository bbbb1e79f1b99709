"""When a tensor, a queue or a stretch of memory stops being the kernel's to use."""

import numpy as np
import pytest
from kernel_kit import V200, V220, findings_of, kinds, run_plain

from npucore import asc
from npucore.contract.hardware import KernelMode

P, E, F32 = asc.TPosition, asc.HardEvent, asc.float32


def queue_of(supplier, position=P.VECIN, depth=1):
    queue = asc.TQue(position, depth)
    supplier.init_buffer(queue, 1, 256)
    return queue


def cycle(queue):
    queue.free_tensor(queue.alloc_tensor(F32))


def moved(tensor):
    other = asc.LocalTensor(F32)
    other.set_addr_with_offset(tensor, 8)
    return other


def first_of_many_slices(tensor):
    first = tensor[8:]
    for _ in range(1000):
        tensor[16:]
    return first


@pytest.mark.parametrize("stale", [True, False])
@pytest.mark.parametrize(
    "derive",
    [
        lambda t: t,
        lambda t: t[8:][8:],
        lambda t: t.reinterpret_cast(F32),
        moved,
        first_of_many_slices,
    ],
)
def test_every_tensor_of_an_allocation_ends_with_it(derive, stale):
    def body():
        queue = queue_of(asc.TPipe())
        sent = queue.alloc_tensor(F32)
        old = derive(sent)
        queue.enque(sent)
        queue.free_tensor(queue.deque(F32))
        fresh = queue.alloc_tensor(F32)
        asc.duplicate(old if stale else derive(fresh), 0.0, 8)
        queue.free_tensor(fresh)

    assert kinds(run_plain(body)) == ["use-after-free"] * stale


@pytest.mark.parametrize("again", [False, True])
def test_a_copy_that_no_front_end_made_is_stale_after_a_free(again):
    def body():
        queue = queue_of(asc.TPipe())
        tile = queue.alloc_tensor(F32)
        copy = tile.moved(32)
        queue.free_tensor(tile)
        if again:
            tile = queue.alloc_tensor(F32)
            queue.free_tensor(tile)
        asc.duplicate(copy, 1.0, 8)

    assert kinds(run_plain(body)) == ["use-after-free"]


def test_a_queue_after_the_pipes_reset():
    def body(then):
        pipe = asc.TPipe()
        old = queue_of(pipe)
        cycle(old)
        pipe.reset()
        then(pipe, old)
        cycle(old)
        old.free_all_event()

    assert run_plain(lambda: body(lambda pipe, old: pipe.init_buffer(old, 1, 64))) == []
    assert kinds(run_plain(lambda: body(lambda pipe, _: queue_of(pipe)))) == ["use-after-free"]
    assert kinds(run_plain(lambda: body(lambda *_: None))) == ["not-portable"]


@pytest.mark.parametrize("mode", [KernelMode.AIV_ONLY, KernelMode.AIC_ONLY])
@pytest.mark.parametrize("destroyed", [True, False])
def test_init_belongs_after_destroy(mode, destroyed):
    def body():
        pipe, position = asc.TPipe(), P.VECIN if mode is KernelMode.AIV_ONLY else P.A2
        cycle(queue_of(pipe, position))
        if destroyed:
            pipe.destroy()
        pipe.init()
        cycle(queue_of(pipe, position))

    assert kinds(run_plain(body, mode=mode)) == ["flag-misuse"] * (not destroyed)


def test_init_does_no_harm_to_a_new_pipe_on_a_vector_core():
    assert run_plain(lambda: asc.TPipe().init()) == []


@pytest.mark.parametrize(("position", "expected"), [(P.A1, []), (P.A2, ["flag-misuse"])])
def test_reset_frees_the_ids_of_the_flags_that_a_cube_cores_pipe_keeps_set(position, expected):
    def body():
        pipe = asc.TPipe()
        pipe.reset()
        cycle(queue_of(pipe, position))

    found = run_plain(body, mode=KernelMode.AIC_ONLY)
    assert kinds(found) == expected
    assert all("destroy and init" in finding.hint for finding in found)


@pytest.mark.parametrize("pool_first", [True, False])
def test_the_pipes_reset_does_not_wait_for_a_pools_flags(pool_first):
    def body():
        pipe, pool = asc.TPipe(), asc.TBufPool(P.VECIN)
        pipe.init_buf_pool(pool, 256)
        cycle(queue_of(pool))
        if pool_first:
            pool.reset()
        pipe.reset()
        cycle(queue_of(pipe))

    assert kinds(run_plain(body)) == ["flag-misuse"] * (not pool_first)


@pytest.mark.parametrize("resets", [2, 1, 0])
def test_each_switch_between_pools_that_share_memory_needs_a_reset(resets):
    def body():
        pipe, pools = asc.TPipe(), [asc.TBufPool(P.VECCALC), asc.TBufPool(P.VECCALC)]
        pipe.init_buf_pool(pools[0], 256)
        pipe.init_buf_pool(pools[1], 256, pools[0])
        buffers = [asc.TBuf(P.VECCALC), asc.TBuf(P.VECCALC)]
        for pool, buffer in zip(pools, buffers, strict=True):
            pool.init_buffer(buffer, 256)
        for turn in range(3):
            buffers[turn % 2].get(F32)
            if turn < resets:
                pools[turn % 2].reset()

    assert kinds(run_plain(body)) == ["not-portable"] * (resets < 2)


def test_the_stack_buffer_needs_a_pipe_and_one_user_at_a_time():
    def body(use):
        asc.TPipe()
        stacks = [asc.pop_stack_buffer(F32), asc.pop_stack_buffer(F32)]
        asc.duplicate(stacks[use], 0.0, 8)

    assert run_plain(lambda: body(1)) == []
    assert kinds(run_plain(lambda: body(0))) == ["not-portable"]
    assert kinds(run_plain(lambda: asc.pop_stack_buffer(F32))) == ["bad-parameter"]


@pytest.mark.parametrize("fixed_first", [True, False])
@pytest.mark.parametrize(("address", "expected"), [(224, ["not-portable"]), (256, [])])
def test_a_pipe_does_not_know_of_fixed_tensors(address, expected, fixed_first):
    steps = [lambda: asc.LocalTensor(F32, P.VECCALC, address, 8), lambda: queue_of(asc.TPipe())]
    order = steps if fixed_first else steps[::-1]
    assert kinds(run_plain(lambda: [step() for step in order])) == expected


def test_allocators_start_at_address_0():
    def beside_a_pipe():
        queue_of(asc.TPipe())
        asc.LocalMemAllocator().alloc(P.VECIN, F32, 8)

    def two(second):
        return run_plain(lambda: (asc.LocalMemAllocator(), asc.LocalMemAllocator(second)))

    assert kinds(run_plain(beside_a_pipe)) == ["not-portable"]
    assert (kinds(two(asc.Hardware.UB)), two(asc.Hardware.L1)) == (["not-portable"], [])


def scratch():
    buffer = asc.TBuf(P.VECCALC)
    asc.TPipe().init_buffer(buffer, 256)
    return buffer


def fixed(address=0):
    return asc.LocalTensor(F32, P.VECIN, address, 8)


def in_pool(depth):
    pool = asc.TBufPool(P.VECIN)
    asc.TPipe().init_buf_pool(pool, 256)
    queue_of(pool, depth=depth)


def shaped(axes):
    fixed().set_shape_info(asc.ShapeInfo([1] * axes))


def asking(call):
    return lambda depth: getattr(queue_of(asc.TPipe(), depth=depth), call)()


@pytest.mark.parametrize(
    ("body", "right", "wrong", "kind"),
    [
        (lambda size: scratch().get_with_offset(size, 128, F32), 32, 33, "not-portable"),
        (lambda size: asc.TPipe().init_buffer(asc.TBuf(P.VECIN), size), 1, 0, "not-portable"),
        (fixed, 32, 16, "not-portable"),
        (lambda make: make().set_user_tag(1), lambda: scratch().get(F32), fixed, "bad-parameter"),
        (shaped, 8, 9, "bad-parameter"),
        (in_pool, 1, 0, "bad-parameter"),
        (asking("free_all_event"), 1, 0, "not-portable"),
        (asking("has_idle_buffer"), 1, 0, "not-portable"),
        (asking("has_tensor_in_que"), 1, 0, "not-portable"),
        (asking("vacant_in_que"), 1, 0, "not-portable"),
        (asking("get_tensor_count_in_que"), 1, 0, "not-portable"),
    ],
)
def test_rules_of_the_reference(body, right, wrong, kind):
    assert run_plain(lambda: body(right)) == []
    assert kinds(run_plain(lambda: body(wrong))) == [kind]


def test_a_description_needs_room_for_its_shape():
    @asc.jit
    def kernel(arrays):
        tensors = asc.ListTensorDesc(data=arrays, length=0xFFFFFFFF, shape_size=0xFFFFFFFF)
        tensors.get_desc(asc.TensorDesc(), 0)

    found = findings_of(lambda: kernel[1]([np.ones(4, np.float32)]))
    assert "set_shape_addr" in found[0].message + found[0].hint
    assert set(kinds(found)) == {"not-portable"}


@pytest.mark.parametrize(
    ("soc", "between", "flushes"),
    [
        (V220, lambda gm: None, False),
        (V220, lambda gm: asc.dump_tensor(gm, 0, 1), True),
        (V220, lambda gm: asc.TPipe().destroy(), False),
        (V200, lambda gm: asc.TPipe().destroy(), True),
    ],
)
def test_calls_that_flush_the_scalar_cache(soc, between, flushes):
    x, seen = np.zeros(16, np.float32), []
    run_plain(lambda gm: (gm.set_value(0, 5.0), between(gm), seen.append(x[0])), x, soc=soc)
    assert seen == [5.0 * flushes]


@pytest.mark.parametrize(
    ("then", "expected"), [("other", ["not-portable"]), ("same", []), ("nothing", [])]
)
def test_a_tensor_that_is_kept_across_the_pipes_reset(then, expected):
    def body():
        pipe, first, second = asc.TPipe(), asc.TBuf(P.VECCALC), asc.TBuf(P.VECCALC)
        pipe.init_buffer(first, 256)
        kept = first.get(F32)
        pipe.reset()
        if then == "same":
            pipe.init_buffer(first, 256)
        elif then == "other":
            pipe.init_buffer(second, 256)
        asc.duplicate(kept, 1.0, 64)

    assert kinds(run_plain(body)) == expected


@pytest.mark.parametrize("popped_first", [True, False])
def test_a_later_buffer_takes_the_start_of_the_stack_buffer(popped_first):
    def body():
        pipe = asc.TPipe()
        early = asc.pop_stack_buffer(F32)
        queue_of(pipe)
        asc.duplicate(early if popped_first else asc.pop_stack_buffer(F32), 1.0, 64)

    assert kinds(run_plain(body)) == ["not-portable"] * popped_first


def test_a_pools_second_reset_does_not_wait_for_its_older_queues():
    def body(follows_hint):
        pipe, pool = asc.TPipe(), asc.TBufPool(P.VECCALC)
        pipe.init_buf_pool(pool, 1024)
        queue = queue_of(pool)
        for _ in range(2):
            cycle(queue)
            if follows_hint:
                queue.free_all_event()
            pool.reset()

    (finding,) = run_plain(lambda: body(False))
    assert "call queue.free_all_event()" in finding.hint
    assert run_plain(lambda: body(True)) == []


def test_ids_that_are_never_released_give_one_finding():
    def body():
        pipe = asc.TPipe()
        for _ in range(10):
            flag = pipe.alloc_event_id(E.V_S)
            asc.set_flag(E.V_S, flag)
            asc.wait_flag(E.V_S, flag)

    assert kinds(run_plain(body)) == ["capacity"]
