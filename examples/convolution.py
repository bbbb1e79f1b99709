"""A 3x3 convolution on the cube, an image per core. Run: npucore run examples/convolution.py

A convolution is a matrix product: each position of the window is a row of the left matrix, and
each filter a column of the right. `load_data` builds those rows from the image as it loads them.
"""

import asc
import numpy as np
from asc.runtime import config

BATCH, HEIGHT, WIDTH, CHANNELS, FILTERS = 4, 14, 14, 32, 48
SIZE, PAD = 3, 1  # the window's side, and the zeros around the image
C0 = 16  # float16 channels in a block of 32 bytes
PIXELS = HEIGHT * WIDTH
DEPTH = CHANNELS * SIZE * SIZE
ROWS = 48  # output pixels per step; two such tiles fit in L0A


@asc.jit(kernel_type=config.KernelType.AIC_ONLY)
def convolve(x: asc.GlobalAddress, w: asc.GlobalAddress, y: asc.GlobalAddress):
    x_gm, w_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + asc.get_block_idx() * PIXELS * CHANNELS)
    w_gm.set_global_buffer(w)
    y_gm.set_global_buffer(y + asc.get_block_idx() * PIXELS * FILTERS)

    pipe = asc.TPipe()
    image_queue, weight_queue = asc.TQue(asc.TPosition.A1, 1), asc.TQue(asc.TPosition.B1, 1)
    left_queue, right_queue = asc.TQue(asc.TPosition.A2, 2), asc.TQue(asc.TPosition.B2, 1)
    sum_queue = asc.TQue(asc.TPosition.CO1, 2)
    pipe.init_buffer(image_queue, 1, PIXELS * CHANNELS * 2)
    pipe.init_buffer(weight_queue, 1, DEPTH * FILTERS * 2)
    pipe.init_buffer(left_queue, 2, ROWS * DEPTH * 2)
    pipe.init_buffer(right_queue, 1, DEPTH * FILTERS * 2)
    pipe.init_buffer(sum_queue, 2, ROWS * FILTERS * 4)

    # Storing the pixels-by-channels matrix as NZ gives the (C1, H, W, C0) layout of an image.
    image, weights = image_queue.alloc_tensor(asc.float16), weight_queue.alloc_tensor(asc.float16)
    load_as_nz(image, x_gm, PIXELS, CHANNELS)
    load_as_nz(weights, w_gm, FILTERS, DEPTH)
    image_queue.enque(image)
    weight_queue.enque(weights)
    image, weights = image_queue.deque(asc.float16), weight_queue.deque(asc.float16)
    right = right_queue.alloc_tensor(asc.float16)
    asc.load_data(right, weights, asc.LoadData2DParams(0, DEPTH * FILTERS // 256, 1))
    right_queue.enque(right)
    weight_queue.free_tensor(weights)
    right = right_queue.deque(asc.float16)

    for first in range(0, PIXELS - ROWS + 1, ROWS):
        multiply(y_gm, image, right, left_queue, sum_queue, first, ROWS)
    if PIXELS % ROWS != 0:
        multiply(y_gm, image, right, left_queue, sum_queue, PIXELS // ROWS * ROWS, PIXELS % ROWS)
    right_queue.free_tensor(right)
    image_queue.free_tensor(image)


@asc.jit
def load_as_nz(tile: asc.LocalTensor, source: asc.GlobalTensor, rows: int, columns: int):
    asc.data_copy(tile, source, asc.Nd2NzParams(1, rows, columns, 0, columns, rows, 1, 0))


@asc.jit
def multiply(
    y_gm: asc.GlobalTensor,
    image: asc.LocalTensor,
    right: asc.LocalTensor,
    left_queue: asc.TQue,
    sum_queue: asc.TQue,
    first: int,
    rows: int,
):
    """Compute `rows` output pixels, from pixel `first` on."""
    height = (rows + 15) // 16 * 16  # the cube works on fractals of 16 rows
    left = left_queue.alloc_tensor(asc.float16)
    windows = asc.LoadData3DParamsV2(
        pad_list=(PAD, PAD, PAD, PAD),
        l1_h=HEIGHT,
        l1_w=WIDTH,
        channel_size=CHANNELS,
        k_extension=DEPTH,
        m_extension=height,
        m_start_pt=first,
        filter_w=SIZE,
        filter_h=SIZE,
    )
    asc.load_data(left, image, windows)
    left_queue.enque(left)

    left, sums = left_queue.deque(asc.float16), sum_queue.alloc_tensor(asc.float32)
    sizes = asc.MmadParams(
        height, FILTERS, DEPTH, unit_flag=0, cmatrix_source=False, cmatrix_init_val=True
    )
    asc.mmad(sums, left, right, sizes)
    sum_queue.enque(sums)
    left_queue.free_tensor(left)

    sums = sum_queue.deque(asc.float32)
    asc.fixpipe(
        y_gm[first * FILTERS :], sums, asc.FixpipeParamsV220(FILTERS, rows, height, FILTERS)
    )
    sum_queue.free_tensor(sums)


def main():
    config.set_platform(config.Backend.Model)
    rng = np.random.default_rng(0)
    x = rng.standard_normal((BATCH, HEIGHT, WIDTH, CHANNELS)).astype(np.float16)
    w = rng.standard_normal((FILTERS, SIZE, SIZE, CHANNELS)).astype(np.float16)
    y = np.zeros((BATCH, HEIGHT, WIDTH, FILTERS), np.float32)

    # A window unfolds by channel block, row, column and channel, so order each filter that way.
    unfolded = w.reshape(FILTERS, SIZE, SIZE, -1, C0).transpose(0, 3, 1, 2, 4).copy()
    convolve[BATCH](x, unfolded, y)

    padded = np.pad(x.astype(np.float64), ((0, 0), (PAD, PAD), (PAD, PAD), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (SIZE, SIZE), axis=(1, 2))
    np.testing.assert_allclose(y, np.einsum("nhwcij,fijc->nhwf", windows, w), atol=1e-3)
    print(f"{BATCH} images convolved with {FILTERS} filters match NumPy")


if __name__ == "__main__":
    main()
