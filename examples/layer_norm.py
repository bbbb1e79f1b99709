"""Layer norm of each row, on four cores. Run it with: npucore run examples/layer_norm.py"""

import asc
import numpy as np
from asc.runtime import config

BLOCKS = 4
BUFFERS = 2
EPSILON = 1e-5


@asc.jit
def layer_norm_kernel(
    x: asc.GlobalAddress,
    gamma: asc.GlobalAddress,
    beta: asc.GlobalAddress,
    y: asc.GlobalAddress,
    rows: int,
    width: asc.ConstExpr[int],
):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    gamma_gm, beta_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    gamma_gm.set_global_buffer(gamma)
    beta_gm.set_global_buffer(beta)

    pipe = asc.TPipe()
    x_queue = asc.TQue(asc.TPosition.VECIN, BUFFERS)
    y_queue = asc.TQue(asc.TPosition.VECOUT, BUFFERS)
    weight_queue = asc.TQue(asc.TPosition.VECIN, 1)
    work_buffer, total_buffer = asc.TBuf(asc.TPosition.VECCALC), asc.TBuf(asc.TPosition.VECCALC)
    row_bytes = width * asc.float32.sizeof()
    pipe.init_buffer(x_queue, BUFFERS, row_bytes)
    pipe.init_buffer(y_queue, BUFFERS, row_bytes)
    pipe.init_buffer(weight_queue, 1, 2 * row_bytes)
    pipe.init_buffer(work_buffer, row_bytes)
    pipe.init_buffer(total_buffer, 32)
    work, total = work_buffer.get(asc.float32), total_buffer.get(asc.float32)

    # gamma and beta are loaded once, side by side, and stay for all rows.
    weights = weight_queue.alloc_tensor(asc.float32)
    asc.data_copy(weights, gamma_gm, width)
    asc.data_copy(weights[width:], beta_gm, width)
    weight_queue.enque(weights)
    weights = weight_queue.deque(asc.float32)

    for row in range(asc.get_block_idx(), rows, asc.get_block_num()):
        x_row = x_queue.alloc_tensor(asc.float32)
        asc.data_copy(x_row, x_gm[row * width :], width)
        x_queue.enque(x_row)

        x_row, y_row = x_queue.deque(asc.float32), y_queue.alloc_tensor(asc.float32)
        # Centring before squaring keeps the variance accurate when the mean is large.
        asc.reduce_sum(total, x_row, work, width)
        asc.adds(x_row, x_row, total.get_value(0) * (-1.0 / width), width)
        asc.mul(y_row, x_row, x_row, width)
        asc.reduce_sum(total, y_row, work, width)
        asc.muls(total, total, 1.0 / width, 1)
        asc.adds(total, total, EPSILON, 1)
        asc.sqrt(total, total, 1)
        asc.muls(y_row, x_row, 1.0 / total.get_value(0), width)
        asc.mul(y_row, y_row, weights, width)
        asc.add(y_row, y_row, weights[width:], width)
        y_queue.enque(y_row)
        x_queue.free_tensor(x_row)

        y_row = y_queue.deque(asc.float32)
        asc.data_copy(y_gm[row * width :], y_row, width)
        y_queue.free_tensor(y_row)

    weight_queue.free_tensor(weights)


def layer_norm(x, gamma, beta):
    """Normalise the rows of a float32 matrix."""
    rows, width = x.shape
    if width % 8:
        raise ValueError("data_copy moves whole 32-byte blocks: use a width that 8 divides")
    y = np.empty_like(x)
    layer_norm_kernel[BLOCKS](x, gamma, beta, y, rows, width)
    return y


def main():
    config.set_platform(config.Backend.Model)
    rng = np.random.default_rng(0)
    x = rng.standard_normal((30, 768), np.float32)
    gamma, beta = rng.standard_normal((2, 768), np.float32)
    centred = x - x.mean(axis=1, keepdims=True)
    expected = centred / np.sqrt(x.var(axis=1, keepdims=True) + EPSILON) * gamma + beta
    np.testing.assert_allclose(layer_norm(x, gamma, beta), expected, atol=1e-5)
    print(f"{len(x)} normalised rows on {BLOCKS} blocks match NumPy")


if __name__ == "__main__":
    main()
