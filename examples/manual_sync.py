"""y = (x - x[0])^2 for each row, with every flag and barrier written by hand.

There are no queues, and auto_sync=False keeps the compiler from adding anything. Take any pair of
flags or any barrier out, and npucore names the two lines that race.

    npucore run examples/manual_sync.py
"""

import asc
import numpy as np
from asc.runtime import config

BLOCKS = 4
WIDTH = 256
BUFFERS = 2


@asc.jit(auto_sync=False)
def squared_offsets(x: asc.GlobalAddress, y: asc.GlobalAddress, rows: int):
    """Each block takes `rows` rows."""
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + asc.get_block_idx() * rows * WIDTH, rows * WIDTH)
    y_gm.set_global_buffer(y + asc.get_block_idx() * rows * WIDTH, rows * WIDTH)
    inputs = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, BUFFERS * WIDTH)
    outputs = asc.LocalTensor(
        asc.float32, asc.TPosition.VECOUT, 4 * BUFFERS * WIDTH, BUFFERS * WIDTH
    )

    # A buffer's number is its flags' id. All buffers start free.
    for turn in range(BUFFERS):
        asc.set_flag(asc.HardEvent.V_MTE2, turn)
        asc.set_flag(asc.HardEvent.MTE3_V, turn)

    for row in range(rows):
        turn = row % BUFFERS
        source, result = inputs[turn * WIDTH :], outputs[turn * WIDTH :]

        asc.wait_flag(asc.HardEvent.V_MTE2, turn)
        asc.data_copy(source, x_gm[row * WIDTH :], WIDTH)
        # A wait on the scalar pipe holds back all that follows, so V needs no MTE2_V of its own.
        asc.set_flag(asc.HardEvent.MTE2_S, turn)
        asc.wait_flag(asc.HardEvent.MTE2_S, turn)
        first = source.get_value(0)
        asc.set_flag(asc.HardEvent.S_V, turn)
        asc.wait_flag(asc.HardEvent.S_V, turn)

        asc.adds(source, source, 0.0 - first, WIDTH)
        asc.pipe_barrier(asc.PipeID.PIPE_V)
        asc.wait_flag(asc.HardEvent.MTE3_V, turn)
        asc.mul(result, source, source, WIDTH)
        asc.set_flag(asc.HardEvent.V_MTE2, turn)

        asc.set_flag(asc.HardEvent.V_MTE3, turn)
        asc.wait_flag(asc.HardEvent.V_MTE3, turn)
        asc.data_copy(y_gm[row * WIDTH :], result, WIDTH)
        asc.set_flag(asc.HardEvent.MTE3_V, turn)

    # No flag may stay set when the kernel ends.
    for turn in range(BUFFERS):
        asc.wait_flag(asc.HardEvent.V_MTE2, turn)
        asc.wait_flag(asc.HardEvent.MTE3_V, turn)


def main():
    config.set_platform(config.Backend.Model)
    rows = 5
    x = np.random.default_rng(0).standard_normal((BLOCKS * rows, WIDTH), np.float32)
    y = np.zeros_like(x)
    squared_offsets[BLOCKS](x, y, rows)
    np.testing.assert_array_equal(y, np.square(x - x[:, :1]))
    print(f"{len(x)} rows on {BLOCKS} blocks match NumPy")


if __name__ == "__main__":
    main()
