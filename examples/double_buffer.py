"""y = sigmoid(x), first with one buffer in each queue and then with two.

With one, a tile cannot be loaded until the one before it has been computed. With two, loading,
computing and storing overlap. Compare the two launches:

    npucore run --profile examples/double_buffer.py
"""

import asc
import numpy as np
from asc.runtime import config

BLOCKS = 2
TILE = 8192
TILES = 8


@asc.jit
def single_buffered(x: asc.GlobalAddress, y: asc.GlobalAddress):
    sigmoid(x, y, 1)


@asc.jit
def double_buffered(x: asc.GlobalAddress, y: asc.GlobalAddress):
    sigmoid(x, y, 2)


@asc.jit
def sigmoid(x: asc.GlobalAddress, y: asc.GlobalAddress, buffers: asc.ConstExpr[int]):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + asc.get_block_idx() * TILES * TILE, TILES * TILE)
    y_gm.set_global_buffer(y + asc.get_block_idx() * TILES * TILE, TILES * TILE)
    pipe = asc.TPipe()
    inputs, outputs = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(inputs, buffers, TILE * 4)
    pipe.init_buffer(outputs, buffers, TILE * 4)

    for tile in range(TILES):
        values = inputs.alloc_tensor(asc.float32)
        asc.data_copy(values, x_gm[tile * TILE :], TILE)
        inputs.enque(values)

        values, result = inputs.deque(asc.float32), outputs.alloc_tensor(asc.float32)
        asc.exp(values, values, TILE)
        asc.adds(result, values, 1.0, TILE)
        asc.div(result, values, result, TILE)
        inputs.free_tensor(values)
        outputs.enque(result)

        result = outputs.deque(asc.float32)
        asc.data_copy(y_gm[tile * TILE :], result, TILE)
        outputs.free_tensor(result)


def main():
    config.set_platform(config.Backend.Model)
    x = np.random.default_rng(0).standard_normal(BLOCKS * TILES * TILE, np.float32)
    for kernel in (single_buffered, double_buffered):
        y = np.zeros_like(x)
        kernel[BLOCKS](x, y)
        np.testing.assert_allclose(y, 1 / (1 + np.exp(-x)), rtol=1e-5)
    print(f"both kernels match NumPy on {x.size} values")


if __name__ == "__main__":
    main()
