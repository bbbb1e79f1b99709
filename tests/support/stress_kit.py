"""Kernels for the stress tests: sound ones with known results, and ones that end badly."""

import numpy as np

from npucore import asc

TILE = 64
ALL = asc.PipeID.PIPE_ALL


@asc.jit
def tensor(address):
    made = asc.GlobalTensor()
    made.set_global_buffer(address)
    return made


@asc.jit
def add(x, y, z):
    pipe, first = asc.TPipe(), asc.get_block_idx() * TILE
    inputs, outputs = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(inputs, 1, 8 * TILE)
    pipe.init_buffer(outputs, 1, 4 * TILE)
    both = inputs.alloc_tensor(asc.float32)
    asc.data_copy(both, tensor(x)[first:], TILE)
    asc.data_copy(both[TILE:], tensor(y)[first:], TILE)
    inputs.enque(both)
    both, total = inputs.deque(asc.float32), outputs.alloc_tensor(asc.float32)
    asc.add(total, both, both[TILE:], TILE)
    outputs.enque(total)
    inputs.free_tensor(both)
    total = outputs.deque(asc.float32)
    asc.data_copy(tensor(z)[first:], total, TILE)
    outputs.free_tensor(total)


@asc.jit
def relay(address):
    """The last core raises a flag, for which the others poll before they copy its data."""
    words, me = tensor(address), asc.get_block_idx()
    local = asc.LocalTensor(asc.int32, asc.TPosition.VECIN, 0, 8)
    if me == 1:
        asc.duplicate(local, 7, 8)
        asc.pipe_barrier(ALL)
        asc.data_copy(words[8:], local, 8)
        asc.pipe_barrier(ALL)
        asc.data_copy(words, local, 8)
    else:
        asc.data_copy(local, words, 8)
        asc.pipe_barrier(ALL)
        while local.get_value(0) == 0:
            asc.data_copy(local, words, 8)
            asc.pipe_barrier(ALL)
        asc.data_copy(local, words[8:], 8)
        asc.pipe_barrier(ALL)
        asc.data_copy(words[16 + 8 * me :], local, 8)


@asc.jit
def overruns(address):
    tensor(address).get_value(1000)


@asc.jit
def deadlocks(address):
    if asc.get_block_idx() == 0:
        asc.sync_all()


@asc.jit
def stalls(address):
    asc.wait_flag(asc.HardEvent.MTE2_V, 0)


@asc.jit
def raises(address):
    asc.set_atomic_add(asc.float32)
    asc.set_flag(asc.HardEvent.MTE2_V, 0)
    asc.TPipe().init_buffer(asc.TQue(asc.TPosition.VECIN, 1), 1, 1024)
    if asc.get_block_idx() == 1:
        raise ZeroDivisionError
    asc.sync_all()


@asc.jit
def traps(address):
    asc.set_atomic_add(asc.float32)
    asc.trap()


def check_add(seed=0, blocks=2):
    x = np.arange(blocks * TILE, dtype=np.float32) + seed
    z = np.full_like(x, 5)
    add[blocks](x, 2 * x, z)
    assert np.array_equal(z, 3 * x)


def check_relay():
    words = np.zeros(40, np.int32)
    relay[3](words)
    assert words[16::16].tolist() == [7, 7]
