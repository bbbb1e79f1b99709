"""Each row's K largest scores and their columns. Run it with: npucore run examples/top_k.py"""

import asc
import numpy as np
from asc.runtime import config

BLOCKS = 4
LENGTH = 512  # scores in a row
K = 32
GROUP = 32  # scores that one repeat sorts; LENGTH and K are multiples of it
PAIR_BYTES = 8  # a sorted score with its index


@asc.jit
def top_k(
    scores: asc.GlobalAddress,
    columns: asc.GlobalAddress,
    values: asc.GlobalAddress,
    indices: asc.GlobalAddress,
    rows: int,
):
    scores_gm, columns_gm = asc.GlobalTensor(), asc.GlobalTensor()
    values_gm, indices_gm = asc.GlobalTensor(), asc.GlobalTensor()
    scores_gm.set_global_buffer(scores, rows * LENGTH)
    columns_gm.set_global_buffer(columns, LENGTH)
    values_gm.set_global_buffer(values, rows * K)
    indices_gm.set_global_buffer(indices, rows * K)

    pipe = asc.TPipe()
    score_queue = asc.TQue(asc.TPosition.VECIN, 1)
    column_queue = asc.TQue(asc.TPosition.VECIN, 1)
    value_queue = asc.TQue(asc.TPosition.VECOUT, 1)
    index_queue = asc.TQue(asc.TPosition.VECOUT, 1)
    pair_buffer = asc.TBuf(asc.TPosition.VECCALC)
    work_buffer = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(score_queue, 2, LENGTH * asc.float32.sizeof())
    pipe.init_buffer(column_queue, 1, LENGTH * asc.uint32.sizeof())
    pipe.init_buffer(value_queue, 2, K * asc.float32.sizeof())
    pipe.init_buffer(index_queue, 2, K * asc.uint32.sizeof())
    pipe.init_buffer(pair_buffer, LENGTH * PAIR_BYTES)
    pipe.init_buffer(work_buffer, LENGTH * PAIR_BYTES)
    pairs, work = pair_buffer.get(asc.float32), work_buffer.get(asc.float32)

    # Every row is sorted along with the same numbers 0, 1, 2 ...
    numbers = column_queue.alloc_tensor(asc.uint32)
    asc.data_copy(numbers, columns_gm, LENGTH)
    column_queue.enque(numbers)
    numbers = column_queue.deque(asc.uint32)

    for row in range(asc.get_block_idx(), rows, asc.get_block_num()):
        row_scores = score_queue.alloc_tensor(asc.float32)
        asc.data_copy(row_scores, scores_gm[row * LENGTH :], LENGTH)
        score_queue.enque(row_scores)

        row_scores = score_queue.deque(asc.float32)
        asc.sort(pairs, row_scores, numbers, work, LENGTH // GROUP, is_full_sort=True)
        score_queue.free_tensor(row_scores)

        best, places = value_queue.alloc_tensor(asc.float32), index_queue.alloc_tensor(asc.uint32)
        asc.adv.extract(best, places, pairs, K // GROUP)
        value_queue.enque(best)
        index_queue.enque(places)

        best, places = value_queue.deque(asc.float32), index_queue.deque(asc.uint32)
        asc.data_copy(values_gm[row * K :], best, K)
        asc.data_copy(indices_gm[row * K :], places, K)
        value_queue.free_tensor(best)
        index_queue.free_tensor(places)

    column_queue.free_tensor(numbers)


def main():
    config.set_platform(config.Backend.Model)
    rows = 10
    # Rounded, so that there are ties: the earlier column wins them.
    scores = np.random.default_rng(0).standard_normal((rows, LENGTH), np.float32).round(1)
    values, indices = np.zeros((rows, K), np.float32), np.zeros((rows, K), np.uint32)
    top_k[BLOCKS](scores, np.arange(LENGTH, dtype=np.uint32), values, indices, rows)

    expected = np.argsort(-scores, kind="stable")[:, :K]
    np.testing.assert_array_equal(indices, expected)
    np.testing.assert_array_equal(values, np.take_along_axis(scores, expected, 1))
    print(f"the top {K} of {LENGTH} scores in {rows} rows match NumPy")


if __name__ == "__main__":
    main()
