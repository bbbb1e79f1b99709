from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npucore.memory.global_memory import GlobalMemory
from npucore.memory.host import host_buffer
from npucore.support.errors import NpuError, UsageError


def mapped(memory, **values):
    return memory.mapped({name: host_buffer(name, value) for name, value in values.items()})


def bytes_of(region):
    return region.storage.data[region.start : region.stop]


def test_allocations_are_aligned_and_apart():
    memory = GlobalMemory()
    blocks = [memory.allocate(size) for size in (1, 512, 513, 7)]
    assert [block.address % 512 for block in blocks] == [0] * 4
    assert [memory.size_of(block) for block in blocks] == [1, 512, 513, 7]
    for block, following in pairwise(blocks):
        end = block.address + block.size
        assert following.address >= end + 512
        assert memory.is_valid(block, block.size)
        assert not memory.is_valid(block, block.size + 1)
        assert memory.find(end - 1).address == block.address
        assert memory.find(end) is None


def test_fresh_memory_is_nan_until_written():
    memory = GlobalMemory()
    block = memory.allocate(16).view(np.float32)
    memory.write(block.address + 4, np.float32([1, 2]))
    np.testing.assert_array_equal(memory.read(block), [np.nan, 1, 2, np.nan])
    with pytest.raises(UsageError, match="cannot copy 20 bytes"):
        memory.write(block, np.zeros(5, np.float32))
    with pytest.raises(UsageError, match="no whole number"):
        memory.allocate(6).view("float32")


def test_only_the_start_of_a_live_allocation_can_be_freed():
    memory, other = GlobalMemory(), GlobalMemory()
    block, foreign = memory.allocate(64), other.allocate(64)
    with pytest.raises(UsageError, match="8 bytes into"):
        memory.free(block.address + 8)
    memory.free(block)
    memory.allocate(64)
    for address in (block, foreign, 0, np.zeros(1).ctypes.data):
        assert not memory.is_valid(address)
        with pytest.raises(UsageError, match="not allocated") as refusal:
            memory.free(address)
        assert refusal.value.status == 107000


@pytest.mark.parametrize("size", [0, -1, 2.0, True, "8", None, np.zeros(2)])
def test_a_bad_size_is_refused(size):
    with pytest.raises(UsageError):
        GlobalMemory().allocate(size)


def test_capacity_covers_allocations_and_arguments():
    memory = GlobalMemory(1000)
    block = memory.allocate(600)
    with pytest.raises(NpuError, match="400 free") as refusal:
        memory.allocate(401)
    assert refusal.value.status == 207001
    with pytest.raises(NpuError, match="arguments"), mapped(memory, x=np.zeros(401, np.uint8)):
        pass
    twice = np.zeros(400, np.uint8)
    with mapped(memory, x=twice, y=twice):
        assert memory.used == 1000
    memory.free(block)
    assert memory.used == 0


def test_an_unused_allocation_needs_no_host_memory():
    memory = GlobalMemory(1 << 42)
    assert memory.size_of(memory.allocate(1 << 42)) == 1 << 42


def test_arguments_are_mapped_for_the_launch_alone():
    memory, array = GlobalMemory(), np.zeros(4, np.uint8)
    with suppress(KeyError), mapped(memory, x=array, empty=np.zeros(0)) as regions:
        bytes_of(regions["x"])[2] = 9
        assert memory.find(regions["x"].address + 3) is regions["x"]
        assert memory.find(regions["x"].address + 4) is None
        assert memory.find(regions["empty"].address) is regions["empty"]
        raise KeyError
    assert array.tolist() == [0, 0, 9, 0]
    assert memory.find(regions["x"].address) is None
    assert memory.used == 0


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 20), st.booleans()), max_size=5))
def test_views_alias_in_their_storage_as_they_do_on_the_host(spans):
    whole = np.arange(64, dtype=np.uint8)
    views = {}
    for number, (start, size, writable) in enumerate(spans):
        views[f"v{number}"] = view = whole[start : start + size]
        view.flags.writeable = writable
    with mapped(GlobalMemory(), **views) as regions:
        for name, view in views.items():
            region = regions[name]
            assert (region.name, region.address % 512) == (name, 0)
            assert region.writable == view.flags.writeable
            assert bytes_of(region).flags.writeable or not region.writable
            np.testing.assert_array_equal(bytes_of(region), view)
        for one, other in combinations(regions.values(), 2):
            overlap = max(one.start, other.start) < min(one.stop, other.stop)
            aliased = np.shares_memory(views[one.name], views[other.name])
            assert (one.storage is other.storage and overlap) == aliased
            assert one.address != other.address


def test_an_allocation_as_an_argument_keeps_its_address():
    memory = GlobalMemory()
    block = memory.allocate(8)
    with mapped(memory, x=block, y=block.view(np.int32)) as regions:
        assert (regions["x"].name, regions["x"].address) == ("x", block.address)
        assert regions["x"].storage is regions["y"].storage
        bytes_of(regions["y"])[:] = 3
    assert memory.read(block).tolist() == [3] * 8
    memory.free(block)
    with pytest.raises(UsageError, match="argument x is not allocated"), mapped(memory, x=block):
        pass


def test_threads_can_share_a_memory():
    memory = GlobalMemory()

    def work(_):
        block = memory.allocate(100)
        with mapped(memory, x=np.zeros(10), y=block) as regions:
            assert memory.find(regions["x"].address) is regions["x"]
        memory.free(block)
        return block.address

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(work, range(400)))) == 400
    assert memory.used == 0
