"""A row softmax with one race, although its numbers are right.

npucore run examples/racy_softmax.py            names the two lines
npucore run examples/racy_softmax.py --fixed    runs clean
"""

import sys

import asc
import numpy as np
from asc.runtime import config

ROWS, WIDTH = 8, 256


@asc.jit
def softmax(x: asc.GlobalAddress, y: asc.GlobalAddress, fixed: asc.ConstExpr[bool]):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + asc.get_block_idx() * WIDTH)
    y_gm.set_global_buffer(y + asc.get_block_idx() * WIDTH)

    pipe = asc.TPipe()
    inbox, outbox = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    stat_buffer, work_buffer = asc.TBuf(asc.TPosition.VECCALC), asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(inbox, 1, WIDTH * 4)
    pipe.init_buffer(outbox, 1, WIDTH * 4)
    pipe.init_buffer(stat_buffer, 32)
    pipe.init_buffer(work_buffer, WIDTH * 4)
    stat, work = stat_buffer.get(asc.float32), work_buffer.get(asc.float32)

    row = inbox.alloc_tensor(asc.float32)
    asc.data_copy(row, x_gm, WIDTH)
    inbox.enque(row)
    row = inbox.deque(asc.float32)

    asc.reduce_max(stat, row, work, WIDTH)
    asc.adds(row, row, 0.0 - stat.get_value(0), WIDTH)
    asc.exp(row, row, WIDTH)
    asc.reduce_sum(stat, row, work, WIDTH)
    result = outbox.alloc_tensor(asc.float32)
    asc.muls(result, row, 1.0 / stat.get_value(0), WIDTH)
    inbox.free_tensor(row)

    if fixed:  # Without this, nothing makes the copy wait for the multiplication.
        outbox.enque(result)
        result = outbox.deque(asc.float32)
    asc.data_copy(y_gm, result, WIDTH)
    outbox.free_tensor(result)


def main():
    config.set_platform(config.Backend.Model)
    x = np.random.default_rng(0).standard_normal((ROWS, WIDTH), np.float32)
    y = np.zeros_like(x)
    softmax[ROWS](x, y, "--fixed" in sys.argv)
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), rtol=1e-5)
    print(f"{ROWS} rows match NumPy")


if __name__ == "__main__":
    main()
