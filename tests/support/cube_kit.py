"""Plain-loop references for the cube's layouts, and a way to put arrays on chip."""

import numpy as np
from kernel_kit import V220, run_plain

from npucore import asc
from npucore.contract.hardware import KernelMode, Pipe
from npucore.contract.instructions import Flow
from npucore.machine.core import current_core

P = asc.TPosition


def on_cube(body, *arrays, soc=V220):
    return run_plain(body, *arrays, soc=soc, mode=KernelMode.AIC_ONLY)


def placed(position, values, address=0):
    """A tensor that holds `values`, moved there by one instruction and then waited for."""
    tensor = asc.LocalTensor(getattr(asc, values.dtype.name), position, address, values.size)
    write = tensor.dense(values.size)
    core = current_core()
    core.issue(
        "fill", Pipe.MTE2, Flow.OPAQUE, lambda out: np.copyto(out, values.ravel()), (), (write,)
    )
    core.barrier()
    return tensor


def contents(tensor, count):
    return tensor.dense(count).load()


def padded(length, step=16):
    return -(-length // step) * step


def as_left(a):
    """Row-major fractals of 16 rows by 32 bytes. The padding is not zero, so using it shows."""
    (m, k), lanes = a.shape, 32 // a.itemsize
    across = padded(k, lanes) // lanes
    flat = np.full(padded(m) * across * lanes, 7, a.dtype)
    for i, j in np.ndindex(m, k):
        flat[((i // 16 * across + j // lanes) * 16 + i % 16) * lanes + j % lanes] = a[i, j]
    return flat


def as_right(b):
    """Row-major fractals of 32 bytes by 16 columns, each stored column by column."""
    (k, n), lanes = b.shape, 32 // b.itemsize
    across = padded(n) // 16
    flat = np.full(padded(k, lanes) * padded(n), 7, b.dtype)
    for i, j in np.ndindex(k, n):
        flat[((i // lanes * across + j // 16) * 16 + j % 16) * lanes + i % lanes] = b[i, j]
    return flat


def result_places(m, n):
    """Where each element of an m by n result lies in L0C."""
    return np.array([[(j // 16 * padded(m) + i) * 16 + j % 16 for j in range(n)] for i in range(m)])


def as_result(c):
    m, n = c.shape
    flat = np.zeros(padded(m) * padded(n), c.dtype)
    flat[result_places(m, n)] = c
    return flat


def sizes(m, n, k, *, fresh=True, table=False, unit_flag=0):
    return asc.MmadParams(
        m, n, k, unit_flag=unit_flag, cmatrix_source=table, cmatrix_init_val=fresh
    )


def word(scale, *, offset=0, signed=False, shift=None):
    bits = int(np.float32(scale).view(np.uint32)) + (offset % 512 << 37) + (signed << 46)
    return bits if shift is None else bits + (shift - 1 << 32) + (1 << 36)
