"""Column sums of a tall matrix, in two stages across cores.

Each core sums its share of the rows into its own row of a workspace. After a barrier, core 0 adds
those rows up. Unlike atomic adds, this gives the same bits on every run.

    npucore run examples/cross_core_sum.py
"""

import asc
import numpy as np
from asc.runtime import config

BLOCKS = 8
COLUMNS = 256  # a multiple of 8, so that each row is a whole number of 32-byte blocks


# The hardware barrier needs a MIX kernel type, even where only vector cores take part.
@asc.jit(kernel_type=config.KernelType.MIX_AIV_1_0)
def column_sum(x: asc.GlobalAddress, partial: asc.GlobalAddress, y: asc.GlobalAddress, rows: int):
    x_gm, partial_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    partial_gm.set_global_buffer(partial)
    y_gm.set_global_buffer(y)

    pipe = asc.TPipe()
    row_queue = asc.TQue(asc.TPosition.VECIN, 1)
    sum_queue = asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(row_queue, 2, COLUMNS * 4)
    pipe.init_buffer(sum_queue, 1, COLUMNS * 4)

    block, blocks = asc.get_block_idx(), asc.get_block_num()
    # A core with no rows still writes its zeros and still comes to the barrier.
    first, stop = block * rows // blocks, (block + 1) * rows // blocks
    sum_rows(partial_gm[block * COLUMNS :], x_gm, first, stop, row_queue, sum_queue)

    asc.sync_all()

    if block == 0:
        sum_rows(y_gm, partial_gm, 0, blocks, row_queue, sum_queue)


@asc.jit
def sum_rows(
    result: asc.GlobalTensor,
    matrix: asc.GlobalTensor,
    first: int,
    stop: int,
    row_queue: asc.TQue,
    sum_queue: asc.TQue,
):
    total = sum_queue.alloc_tensor(asc.float32)
    asc.duplicate(total, 0.0, COLUMNS)
    for row in range(first, stop):
        arriving = row_queue.alloc_tensor(asc.float32)
        asc.data_copy(arriving, matrix[row * COLUMNS :], COLUMNS)
        row_queue.enque(arriving)
        arrived = row_queue.deque(asc.float32)
        asc.add(total, total, arrived, COLUMNS)
        row_queue.free_tensor(arrived)
    sum_queue.enque(total)

    finished = sum_queue.deque(asc.float32)
    asc.data_copy(result, finished, COLUMNS)
    sum_queue.free_tensor(finished)


def main():
    config.set_platform(config.Backend.Model)
    for rows in (5, 1001):
        x = np.random.default_rng(0).standard_normal((rows, COLUMNS), np.float32)
        partial, y = np.empty((BLOCKS, COLUMNS), np.float32), np.empty(COLUMNS, np.float32)
        column_sum[BLOCKS](x, partial, y, rows)
        np.testing.assert_allclose(y, x.sum(axis=0, dtype=np.float64), atol=1e-4)
        print(f"the column sums of {rows} rows on {BLOCKS} cores match NumPy")


if __name__ == "__main__":
    main()
