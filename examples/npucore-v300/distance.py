"""z = |x - y| with the backend's own instruction. Run it with:

    npucore run --soc Ascend310B1 examples/npucore-v300/distance.py

Add --forget-sync to leave out a pair of flags, and see the race that npucore finds.
"""

import sys

import asc
import numpy as np

TILE = 256


@asc.jit
def distance(
    x: asc.GlobalAddress, y: asc.GlobalAddress, z: asc.GlobalAddress, synced: asc.ConstExpr[bool]
):
    x_gm, y_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x, TILE)
    y_gm.set_global_buffer(y, TILE)
    z_gm.set_global_buffer(z, TILE)
    pipe = asc.TPipe()
    buffer = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(buffer, 3 * TILE * asc.float32.sizeof())
    tiles = buffer.get(asc.float32)
    x_tile, y_tile, z_tile = tiles, tiles[TILE:], tiles[2 * TILE :]

    asc.data_copy(x_tile, x_gm, TILE)
    asc.data_copy(y_tile, y_gm, TILE)
    asc.set_flag(asc.HardEvent.MTE2_V, 0)
    asc.wait_flag(asc.HardEvent.MTE2_V, 0)
    asc.ext.abs_diff(z_tile, x_tile, y_tile, TILE)
    if synced:
        asc.set_flag(asc.HardEvent.V_MTE3, 0)
        asc.wait_flag(asc.HardEvent.V_MTE3, 0)
    asc.data_copy(z_gm, z_tile, TILE)


def main():
    x, y = np.random.default_rng(0).standard_normal((2, TILE), np.float32)
    z = np.zeros_like(x)
    distance[1](x, y, z, "--forget-sync" not in sys.argv)
    np.testing.assert_array_equal(z, np.abs(x - y))
    print(f"{z.size} distances match NumPy")


if __name__ == "__main__":
    main()
