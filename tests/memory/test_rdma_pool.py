import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npucore.memory.global_memory import GlobalMemory
from npucore.memory.rdma import BestFit, RdmaPool
from npucore.support.errors import NpuError


def offsets(pool, *sizes):
    return [pool.malloc(size).address - pool.address for size in sizes]


def status_of(call, *arguments):
    with pytest.raises(NpuError) as caught:
        call(*arguments)
    return caught.value.status


def test_blocks_round_up_to_512_bytes():
    assert offsets(RdmaPool(GlobalMemory(), 8192), 1, 0, 513, 512, 1) == [0, 512, 1024, 2048, 2560]


def test_a_request_for_more_than_half_of_a_block_gets_all_of_it():
    assert offsets(RdmaPool(GlobalMemory(), 4096), 2048, 1) == [0, 2048]
    pool = RdmaPool(GlobalMemory(), 4096)
    pool.malloc(2049)
    with pytest.raises(NpuError, match="largest free one has 0"):
        pool.malloc(1)


def test_the_smallest_gap_that_fits_is_taken_and_the_lowest_of_equals():
    pool = RdmaPool(GlobalMemory(), 1 << 16)
    starts = offsets(pool, 2048, 512, 1024, 512, 1024, 512)
    for index in (4, 0, 2):
        pool.free(pool.address + starts[index])
    assert offsets(pool, 1024, 1024, 1024) == [2560, 4096, 0]


def test_a_freed_block_merges_with_both_neighbours():
    pool = RdmaPool(GlobalMemory(), 4096)
    blocks = [pool.malloc(1024) for _ in range(3)]
    for index in (0, 2, 1):
        pool.free(blocks[index])
    assert offsets(pool, 4096) == [0]


def test_a_bad_free_has_the_vendors_status():
    pool = RdmaPool(GlobalMemory(), 4096)
    block = pool.malloc(64)
    assert status_of(pool.free, 0) == 1343242246
    assert status_of(pool.free, block.address + 1) == 1343225857
    pool.free(block)
    assert status_of(pool.free, block) == 1343225857


def test_the_pool_counts_once_against_the_device_and_a_failed_one_not_at_all():
    memory = GlobalMemory(4096)
    assert status_of(RdmaPool, memory, 4097) == status_of(RdmaPool, memory, 0) == 1343242245
    pool = RdmaPool(memory, 4096)
    pool.malloc(512)
    assert memory.used == 4096

    beyond_any_host = GlobalMemory(1 << 58)
    assert status_of(RdmaPool, beyond_any_host, 1 << 57) == 1343242245
    assert beyond_any_host.used == 0


def test_a_block_has_its_own_bounds_and_lifetime():
    memory = GlobalMemory()
    pool = RdmaPool(memory, 4096)
    first, _ = pool.malloc(512, name="first"), pool.malloc(512)
    with pytest.raises(NpuError, match="513 bytes at offset 0 of first"):
        memory.write(first, bytes(513))
    with pytest.raises(NpuError, match="RDMA pool's free"):
        memory.free(first)
    pool.free(first)
    assert not memory.is_valid(first)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(1, 20_000), st.lists(st.integers(-8, 8).filter(bool), max_size=40))
def test_the_allocator_agrees_with_a_scan_of_the_gaps(total, steps):
    """A positive step asks for that many times 300 bytes; a negative one frees a block."""
    allocator, taken = BestFit(total), {}
    for step in steps:
        if step > 0:
            need = -(-step * 300 // 512) * 512
            edges = [0, *(edge for at in sorted(taken) for edge in (at, at + taken[at])), total]
            gaps = [(stop - at, at) for at, stop in zip(edges[::2], edges[1::2], strict=True)]
            room, at = min((gap for gap in gaps if gap[0] >= need), default=(0, None))
            assert allocator.take(step * 300) == at
            if at is not None:
                taken[at] = need if need <= room / 2 else room
        elif taken:
            at = sorted(taken)[step % len(taken)]
            allocator.give_back(at)
            del taken[at]
