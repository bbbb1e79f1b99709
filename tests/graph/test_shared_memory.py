import ctypes
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from kernel_kit import kinds

from npucore import asc
from npucore.contract.findings import KernelError
from npucore.device import Device
from npucore.graph import RemoteMemory, get_error_message, plugin_init
from npucore.support.errors import NotModelledError, NpuError

FAILED, PARAM_INVALID, INTERNAL_ERROR = 0xFFFFFFFF, 1343225857, 1343225860
NOT_INITIALIZED, MULTI_INIT, MALLOC_FAILED = 1343229963, 1343234048, 1343242245


@asc.jit
def double(source: asc.GlobalAddress, target: asc.GlobalAddress, count: int):
    x, y = asc.GlobalTensor(), asc.GlobalTensor()
    x.set_global_buffer(source)
    y.set_global_buffer(target)
    for i in range(count):
        y.set_value(i, 2 * x.get_value(i))


@pytest.fixture
def device():
    with Device("Ascend910B1") as device:
        yield device


@pytest.fixture
def runtime(device):
    with plugin_init() as runtime:
        yield runtime


def refusal(call, *arguments, match=None):
    with pytest.raises(NpuError, match=match) as caught:
        call(*arguments)
    return caught.value.status


@pytest.mark.parametrize(
    ("shape", "dtype", "size"),
    [([8], "float32", 64), ((3, 3), np.float32, 96), ((), "int8", 64), ([0, 4], "float16", 32)],
)
def test_the_size_is_rounded_up_to_32_and_padded(runtime, shape, dtype, size):
    assert runtime.malloc_shared_mem("v", shape, dtype).size == size
    assert runtime.get_var_addr_and_size("v")[1] == size


def test_the_host_and_device_addresses_reach_the_same_zeroed_bytes(runtime, device):
    on_device = runtime.malloc_shared_mem("scope/table:0", [4], np.int32)
    on_host, size = runtime.get_var_addr_and_size("scope/table:0")
    assert on_host != on_device.address
    assert ctypes.string_at(on_host, size) == bytes(64)
    double[1](np.int32([1, 2, 3, 4]), on_device, 4)
    assert np.frombuffer(ctypes.string_at(on_host, 16), np.int32).tolist() == [2, 4, 6, 8]
    assert device.memory.used == 0


def test_wrong_calls_for_named_memory(runtime, device):
    table = runtime.malloc_shared_mem("table", [4], "int32")
    allocate = runtime.malloc_shared_mem
    assert refusal(allocate, "table", [4], "int32", match="already exists") == FAILED
    assert refusal(allocate, "other", [-1, 4], "int32", match="known shape") == FAILED
    assert refusal(allocate, "other", [1 << 60], "int32", match="cannot share") == FAILED
    assert refusal(runtime.get_var_addr_and_size, "tabel", match="did you mean table") == FAILED
    refusal(allocate, "other", [1.5], "int32", match="dimension of 'other'")
    refusal(allocate, "other", [4], "text", match="has dtype text")
    refusal(device.memory.free, table, match="until the runtime's finalize")


def test_the_pool_comes_once_and_before_registering(runtime):
    assert refusal(runtime.regist_rdma_remote_addr, [], match="init_rdma_pool") == INTERNAL_ERROR
    assert refusal(runtime.init_rdma_pool, 1 << 57) == MALLOC_FAILED
    assert runtime.init_rdma_pool(4096) is runtime.rdma_pool
    assert refusal(runtime.init_rdma_pool, 4096) == MULTI_INIT


def test_a_failed_registration_leaves_the_pool(runtime):
    private = np.zeros(64, np.uint8)
    with pytest.raises(NotModelledError, match="malloc_shared_mem"):
        runtime.rdma_init_and_register([(private.ctypes.data, 64)], 4096)
    assert runtime.rdma_pool.size == 4096
    table = runtime.malloc_shared_mem("table", [8], "int32")
    register = runtime.regist_rdma_remote_addr
    assert refusal(register, [(table, 65)], match="which has 64") == PARAM_INVALID
    assert refusal(register, (table, 64), match="pairs") == PARAM_INVALID


def test_a_kernel_that_overruns_a_block_is_caught_before_the_next(runtime, device):
    pool = runtime.init_rdma_pool(4096)
    first, second = (pool.malloc(512).view(np.int32) for _ in range(2))
    device.memory.write(second, np.zeros(128, np.int32))
    with pytest.raises(KernelError) as caught:
        double[1](np.ones(129, np.int32), first, 129)
    assert kinds(caught.value.findings) == ["out-of-bounds"]
    assert not device.memory.read(second).any()


def reverse_table_into(key, block_address):
    remote = RemoteMemory(key)
    table, _ = remote.get_var_addr_and_size("table")
    values = remote.read(table, 16).view(np.int32)
    remote.write(block_address, values[::-1].copy())
    return values.tolist()


def test_a_spawned_process_reads_and_writes_between_two_kernels(runtime):
    table = runtime.malloc_shared_mem("table", [4], "int32")
    key = runtime.rdma_init_and_register([runtime.get_var_addr_and_size("table")], 4096)
    runtime.rdma_pool.malloc(1)
    block = runtime.rdma_pool.malloc(16).view(np.int32)
    double[1](np.int32([1, 2, 3, 4]), table, 4)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as peer:
        assert peer.submit(reverse_table_into, key, block.address).result() == [2, 4, 6, 8]
        beyond = peer.submit(reverse_table_into, key, runtime.rdma_pool.address + 4090)
        assert refusal(beyond.result, match="offset 4090 of the RDMA pool") == PARAM_INVALID
    out = np.zeros(4, np.int32)
    double[1](block, out, 4)
    assert out.tolist() == [16, 12, 8, 4]


def test_a_peer_reaches_only_what_was_registered(runtime, device):
    table = runtime.malloc_shared_mem("table", [32], "uint8")
    runtime.malloc_shared_mem("hidden", [32], "uint8")
    start = runtime.get_var_addr_and_size("table")[0] + 8
    remote = RemoteMemory(runtime.rdma_init_and_register([(start, 4)], 1024) + "\r\n")
    assert remote.regions == [(start, 4), (runtime.rdma_pool.address, 1024)]
    remote.write(start, b"abcd")
    assert refusal(remote.write, start + 1, b"wxyz", match="which has 4 bytes") == PARAM_INVALID
    for address, size in [(start - 1, 2), (start + 4, 1), (start, -1), (table, 1)]:
        assert refusal(remote.read, address, size) == PARAM_INVALID
    assert refusal(remote.get_var_addr_and_size, "hidden") == FAILED
    assert device.memory.read(table, 16).tobytes() == bytes(8) + b"abcd" + bytes(4)


def test_a_wrong_key_is_refused(device):
    shared = device.memory.share(device.memory.allocate(4, shared=True))
    for key in (None, "table", shared, f"rdma:{shared}"):
        refusal(RemoteMemory, key, match="not a key")


def test_finalize_frees_everything_and_names_can_be_used_again(device):
    with plugin_init() as runtime:
        table = runtime.malloc_shared_mem("table", [4], "int32")
        remote = RemoteMemory(runtime.rdma_init_and_register([(table, 16)], 4096))
        pool = runtime.rdma_pool
        pool.malloc(16)
    assert (device.memory.used, device.memory.allocations()) == (0, [])
    refusal(remote.read, table, 4, match="owner has finalized")
    assert refusal(pool.malloc, 16) == NOT_INITIALIZED
    assert refusal(runtime.init_rdma_pool, 4096) == NOT_INITIALIZED
    with plugin_init() as runtime:
        assert runtime.malloc_shared_mem("table", [4], "int32").address != table.address


OWNER = """
import sys
from multiprocessing.shared_memory import SharedMemory
from npucore.graph import plugin_init

made, create = [], SharedMemory.__init__
def recording(self, *arguments, **keywords):
    create(self, *arguments, **keywords)
    made.append(self.name)
SharedMemory.__init__ = recording

runtime = plugin_init()
runtime.malloc_shared_mem("table", [4], "int32")
key = runtime.rdma_init_and_register([runtime.get_var_addr_and_size("table")], 4096)
print(key, *made, flush=True)
if sys.stdin.readline() == "raise":
    raise RuntimeError
"""


def exists(name):
    return Path("/dev/shm", name).exists()


@pytest.mark.skipif(sys.platform != "linux", reason="looks for the segments in /dev/shm")
@pytest.mark.parametrize("ending", ["return", "raise", "terminate", "kill"])
def test_no_segment_outlives_its_owner(ending):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", OWNER], text=True, **pipes) as owner:
        key, *names = owner.stdout.readline().split()
        remote = RemoteMemory(key)
        table, _ = remote.get_var_addr_and_size("table")
        remote.write(table, b"used")
        assert len(names) == 3
        assert all(map(exists, names))
        if killed := ending in ("terminate", "kill"):
            getattr(owner, ending)()
        # Python's resource tracker shares the pipes, so this waits for its sweep too.
        _, complaints = owner.communicate(None if killed else ending)
    assert not any(map(exists, names))
    assert killed or "leaked" not in complaints
    refusal(remote.read, table, 4, match="finalized or ended")


def test_the_pools_errors_reach_get_error_message():
    with Device(), plugin_init() as runtime:
        pool = runtime.init_rdma_pool(512)
        for call, cause in ((pool.malloc, "has no room"), (pool.free, "no block")):
            get_error_message()
            with pytest.raises(NpuError):
                call(1024)
            assert cause in get_error_message()


def test_a_block_of_the_pool_is_unwritten_until_someone_writes_it(runtime):
    remote = RemoteMemory(runtime.rdma_init_and_register([], 4096))
    pool, out = runtime.rdma_pool, np.zeros(4, np.int32)
    pool.malloc(16)
    block = pool.malloc(16).view(np.int32)
    remote.write(block.address, np.arange(3, dtype=np.int32))
    double[1](block, out, 3)
    assert (out.tolist(), runtime.device.findings) == ([0, 2, 4, 0], [])
    with pytest.raises(KernelError, match="uninitialized"):
        double[1](block, out, 4)

    pool.free(block)
    again = pool.malloc(16).view(np.int32)
    assert again.address == block.address
    with pytest.raises(KernelError, match="uninitialized"):
        double[1](again, out, 1)
