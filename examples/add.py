"""z = x + y on eight cores, with double buffering. Run it with: npucore run examples/add.py"""

import asc
import numpy as np
from asc.runtime import config

BLOCKS = 8
TILE = 1024  # elements
BUFFERS = 2


@asc.jit
def add(x: asc.GlobalAddress, y: asc.GlobalAddress, z: asc.GlobalAddress, share: int):
    first = asc.get_block_idx() * share
    x_gm, y_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + first, share)
    y_gm.set_global_buffer(y + first, share)
    z_gm.set_global_buffer(z + first, share)

    pipe = asc.TPipe()
    x_queue = asc.TQue(asc.TPosition.VECIN, BUFFERS)
    y_queue = asc.TQue(asc.TPosition.VECIN, BUFFERS)
    z_queue = asc.TQue(asc.TPosition.VECOUT, BUFFERS)
    tile_bytes = TILE * asc.float32.sizeof()
    pipe.init_buffer(x_queue, BUFFERS, tile_bytes)
    pipe.init_buffer(y_queue, BUFFERS, tile_bytes)
    pipe.init_buffer(z_queue, BUFFERS, tile_bytes)

    # The pipes run side by side. Passing a tile through a queue is what orders them.
    for offset in range(0, share, TILE):
        load(x_queue, x_gm[offset:])
        load(y_queue, y_gm[offset:])

        x_tile, y_tile = x_queue.deque(asc.float32), y_queue.deque(asc.float32)
        z_tile = z_queue.alloc_tensor(asc.float32)
        asc.add(z_tile, x_tile, y_tile, TILE)
        z_queue.enque(z_tile)
        x_queue.free_tensor(x_tile)
        y_queue.free_tensor(y_tile)

        z_tile = z_queue.deque(asc.float32)
        asc.data_copy(z_gm[offset:], z_tile, TILE)
        z_queue.free_tensor(z_tile)


@asc.jit
def load(queue: asc.TQue, source: asc.GlobalTensor):
    tile = queue.alloc_tensor(asc.float32)
    asc.data_copy(tile, source, TILE)
    queue.enque(tile)


def main():
    config.set_platform(config.Backend.Model)
    x, y = np.random.default_rng(0).standard_normal((2, BLOCKS * 4 * TILE), np.float32)
    z = np.zeros_like(x)
    add[BLOCKS](x, y, z, x.size // BLOCKS)
    np.testing.assert_array_equal(z, x + y)
    print(f"{z.size} sums on {BLOCKS} blocks match NumPy")


if __name__ == "__main__":
    main()
