"""Kernels for the test files and scripts that these tests write."""

import asc
import numpy as np


@asc.jit
def count_up(out: asc.GlobalAddress, count: int):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(out)
    for i in range(count):
        tensor.set_value(i, i)


@asc.jit
def spread(ignored: asc.GlobalAddress):
    source = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 8)
    target = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 256, 64)
    asc.duplicate(source, 1.0, 8)
    asc.pipe_barrier(asc.PipeID.PIPE_V)
    asc.brcb(target, source, 1, asc.BrcbRepeatParams(1, 8))


@asc.jit
def square(ignored: asc.GlobalAddress):
    tile = asc.LocalTensor(asc.float16, asc.TPosition.VECCALC, 0, 16)
    asc.duplicate(tile, 60000.0, 16)
    asc.pipe_barrier(asc.PipeID.PIPE_V)
    asc.mul(tile, tile, tile, 16)


def clean():
    out = np.zeros(4, np.int32)
    count_up[1](out, 4)
    return out.tolist()


def overrun():
    count_up[1](np.zeros(4, np.int32), 5)


def broadcast():
    """The Ascend910A has no brcb."""
    spread[1](np.zeros(4, np.int32))


def overflow():
    square[1](np.zeros(4, np.int32))
