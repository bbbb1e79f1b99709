"""A pyasc kernel as one node of a graph. Run it with: npucore run examples/custom_op.py"""

import asc
import numpy as np

from npucore import graph

WIDTH = 256  # elements in a row


@asc.jit
def scaled_square(x: asc.GlobalAddress, y: asc.GlobalAddress, scale: float):
    first = asc.get_block_idx() * WIDTH
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + first, WIDTH)
    y_gm.set_global_buffer(y + first, WIDTH)

    pipe = asc.TPipe()
    x_queue = asc.TQue(asc.TPosition.VECIN, 1)
    y_queue = asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(x_queue, 1, WIDTH * asc.float32.sizeof())
    pipe.init_buffer(y_queue, 1, WIDTH * asc.float32.sizeof())

    x_row = x_queue.alloc_tensor(asc.float32)
    asc.data_copy(x_row, x_gm, WIDTH)
    x_queue.enque(x_row)

    x_row, y_row = x_queue.deque(asc.float32), y_queue.alloc_tensor(asc.float32)
    asc.mul(y_row, x_row, x_row, WIDTH)
    asc.pipe_barrier(asc.PipeID.PIPE_V)
    asc.muls(y_row, y_row, scale, WIDTH)
    y_queue.enque(y_row)
    x_queue.free_tensor(x_row)

    y_row = y_queue.deque(asc.float32)
    asc.data_copy(y_gm, y_row, WIDTH)
    y_queue.free_tensor(y_row)


def launch(x, y, *, scale):
    """Gets the node's inputs, its outputs to fill, and its attributes. A block takes one row."""
    scaled_square[len(x)](x, y, scale)


SCALED_SQUARE = graph.CustomOp(type="ScaledSquare", run=launch)


def main():
    builder = graph.GraphBuilder("energy")
    speed = builder.op("Relu", builder.input("speed", np.float32, ["rows", WIDTH]))
    builder.output("energy", builder.custom(SCALED_SQUARE, speed, scale=0.5) + 1)

    speeds = np.random.default_rng(0).standard_normal((4, WIDTH), np.float32)
    with graph.plugin_init(), graph.Session(custom_ops=[SCALED_SQUARE]) as session:
        session.add_graph(0, builder.build())
        energy = session.run_graph(0, {"speed": speeds})["energy"]
    np.testing.assert_allclose(energy, 0.5 * np.maximum(speeds, 0) ** 2 + 1, rtol=1e-6)
    print(f"{energy.size} values from Relu, the kernel and Add match NumPy")


if __name__ == "__main__":
    main()
