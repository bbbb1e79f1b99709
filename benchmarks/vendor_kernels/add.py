"""After add_high_performance: the sum of two float16 matrices, whose rows the cores share."""

import numpy as np

from npucore import asc


@asc.jit
def add(
    x: asc.GlobalAddress,
    y: asc.GlobalAddress,
    z: asc.GlobalAddress,
    side: int,
    tile: asc.ConstExpr[int],
    buffers: asc.ConstExpr[int],
):
    block, blocks = asc.get_block_idx(), asc.get_block_num()
    first, stop = block * side // blocks * side, (block + 1) * side // blocks * side
    x_gm, y_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    z_gm.set_global_buffer(z)
    pipe = asc.TPipe()
    pairs, sums = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(pairs, buffers, 2 * tile * 2)
    pipe.init_buffer(sums, buffers, tile * 2)
    for at in range(first, stop, tile):
        count = stop - at
        if count > tile:
            count = asc.number(tile, asc.int32)
        pair = pairs.alloc_tensor(asc.float16)
        asc.data_copy(pair, x_gm[at:], count)
        asc.data_copy(pair[tile:], y_gm[at:], count)
        pairs.enque(pair)
        pair, total = pairs.deque(asc.float16), sums.alloc_tensor(asc.float16)
        asc.add(total, pair, pair[tile:], count)
        pairs.free_tensor(pair)
        sums.enque(total)
        total = sums.deque(asc.float16)
        asc.data_copy(z_gm[at:], total, count)
        sums.free_tensor(total)


def run(blocks, tile, buffers, side=8192):
    rng = np.random.default_rng(0)
    x, y = rng.integers(-99, 99, (2, side * side), np.int8)
    z = np.zeros(side * side, np.float16)
    add[blocks](x.astype(np.float16), y.astype(np.float16), z, side, tile, buffers)
    assert np.array_equal(z, x.astype(np.int16) + y)
