"""softmax(Q K^T / sqrt(d)) V, one tile of keys at a time, on cube and vector cores together.

Run it with: npucore run examples/flash_attention.py

A block is one cube core and two vector cores. They share no on-chip memory, so tiles pass through
the block's slots of a workspace in GM, and an FFTS flag announces each:

    cube    scores = Q K^T                      SCORES_READY
    vector  weights = exp(scores - maximum)     WEIGHTS_READY, once both cores have set it
    cube    update = weights V                  UPDATE_READY
    vector  output = output * decay + update

Each flag also proves that the slot which its receiver fills next has been read, so none is needed
to hand a slot back.
"""

import asc
import numpy as np
from asc.runtime import config

BLOCKS = 24
SIZE = 64  # queries in a tile, keys in a tile, and the width of a head
TILE = SIZE * SIZE
ROWS = SIZE // 2  # each vector core's share of the queries; a float32 row is one repeat
SHARE = ROWS * SIZE
SCALE = SIZE**-0.5
LOWEST = -3e38
SCORES_READY, WEIGHTS_READY, UPDATE_READY = 0, 1, 2
CUBE_AND_VECTOR = 2  # the FFTS mode


@asc.jit(kernel_type=config.KernelType.MIX_AIC_1_2)
def attention(
    q: asc.GlobalAddress,
    k: asc.GlobalAddress,
    v: asc.GlobalAddress,
    out: asc.GlobalAddress,
    scores: asc.GlobalAddress,
    weights: asc.GlobalAddress,
    updates: asc.GlobalAddress,
    heads: int,
    length: int,
):
    """Q, K and V are float16 and `out` float32, all of shape (heads, length, SIZE)."""
    if asc.ascend_is_aic():
        cube_side(q, k, v, scores, weights, updates, heads, length // SIZE)
    if asc.ascend_is_aiv():
        vector_side(out, scores, weights, updates, heads, length // SIZE)


@asc.jit
def cube_side(
    q: asc.GlobalAddress,
    k: asc.GlobalAddress,
    v: asc.GlobalAddress,
    scores: asc.GlobalAddress,
    weights: asc.GlobalAddress,
    updates: asc.GlobalAddress,
    heads: int,
    tiles: int,
):
    block = asc.get_block_idx()
    slot = block * TILE
    for task in range(block, heads * tiles, asc.get_block_num()):
        first = task // tiles * tiles
        for key in range(first, first + tiles):
            multiply(scores + slot, q + task * TILE, k + key * TILE, True)
            asc.cross_core_set_flag(SCORES_READY, CUBE_AND_VECTOR, asc.PipeID.PIPE_FIX)
            asc.cross_core_wait_flag(WEIGHTS_READY, CUBE_AND_VECTOR, asc.PipeID.PIPE_MTE2)
            multiply(updates + slot, weights + slot, v + key * TILE, False)
            asc.cross_core_set_flag(UPDATE_READY, CUBE_AND_VECTOR, asc.PipeID.PIPE_FIX)


@asc.jit
def multiply(c: asc.GlobalAddress, a: asc.GlobalAddress, b: asc.GlobalAddress, transpose_b: bool):
    """One tile's product, from GM to GM. tiled_matmul.py shows how to overlap these steps."""
    a_gm, b_gm, c_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    a_gm.set_global_buffer(a, TILE)
    b_gm.set_global_buffer(b, TILE)
    c_gm.set_global_buffer(c, TILE)
    a_l1 = asc.LocalTensor(asc.float16, asc.TPosition.A1, 0, TILE)
    b_l1 = asc.LocalTensor(asc.float16, asc.TPosition.B1, 2 * TILE, TILE)
    left = asc.LocalTensor(asc.float16, asc.TPosition.A2, 0, TILE)
    right = asc.LocalTensor(asc.float16, asc.TPosition.B2, 0, TILE)
    sums = asc.LocalTensor(asc.float32, asc.TPosition.CO1, 0, TILE)

    to_fractals = asc.Nd2NzParams(1, SIZE, SIZE, 0, SIZE, SIZE, 1, 0)
    asc.data_copy(a_l1, a_gm, to_fractals)
    asc.data_copy(b_l1, b_gm, to_fractals)
    asc.set_flag(asc.HardEvent.MTE2_MTE1, 0)
    asc.wait_flag(asc.HardEvent.MTE2_MTE1, 0)
    across = SIZE // 16
    for i in range(across):
        band = asc.LoadData2DParams(0, across, across, 0, 0, False, 0)
        asc.load_data(left[i * 16 * SIZE :], a_l1[i * 256 :], band)
    if transpose_b:
        # The cube holds B by columns, which are the rows of K as they lie in L1.
        asc.load_data(right, b_l1, asc.LoadData2DParams(0, across * across, 1, 0, 0, False, 0))
    else:
        for j in range(across):
            turned = asc.LoadData2DParams(0, across, across, 0, 0, True, 0)
            asc.load_data(right[j * 16 * SIZE :], b_l1[j * 256 :], turned)
    asc.set_flag(asc.HardEvent.MTE1_M, 0)
    asc.wait_flag(asc.HardEvent.MTE1_M, 0)
    sizes = asc.MmadParams(
        SIZE, SIZE, SIZE, unit_flag=0, cmatrix_source=False, cmatrix_init_val=True
    )
    asc.mmad(sums, left, right, sizes)
    asc.set_flag(asc.HardEvent.M_FIX, 0)
    asc.wait_flag(asc.HardEvent.M_FIX, 0)
    asc.fixpipe(c_gm, sums, asc.FixpipeParamsV220(SIZE, SIZE, SIZE, SIZE))
    asc.set_flag(asc.HardEvent.FIX_MTE2, 0)  # the next product reuses every buffer
    asc.wait_flag(asc.HardEvent.FIX_MTE2, 0)


@asc.jit
def vector_side(
    out: asc.GlobalAddress,
    scores: asc.GlobalAddress,
    weights: asc.GlobalAddress,
    updates: asc.GlobalAddress,
    heads: int,
    tiles: int,
):
    core = asc.get_block_idx()  # block b has the vector cores 2b and 2b + 1
    out_gm, scores_gm = asc.GlobalTensor(), asc.GlobalTensor()
    weights_gm, updates_gm = asc.GlobalTensor(), asc.GlobalTensor()
    out_gm.set_global_buffer(out + core % 2 * SHARE)
    scores_gm.set_global_buffer(scores + core * SHARE, SHARE)
    weights_gm.set_global_buffer(weights + core * SHARE, SHARE)
    updates_gm.set_global_buffer(updates + core * SHARE, SHARE)

    pipe = asc.TPipe()
    arriving, leaving = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    scratch = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(arriving, 2, 4 * SHARE)
    pipe.init_buffer(leaving, 2, 4 * SHARE)
    pipe.init_buffer(scratch, 4 * (SHARE + 12 * ROWS))
    output = scratch.get(asc.float32)
    # A value per query each, and then a block of 8 copies per query.
    maximum, total = output[SHARE:], output[SHARE + ROWS :]
    fresh, decay = output[SHARE + 2 * ROWS :], output[SHARE + 3 * ROWS :]
    spread = output[SHARE + 4 * ROWS :]
    to_blocks = asc.BrcbRepeatParams(1, 8)
    by_row = asc.BinaryRepeatParams(1, 1, 0, 8, 8, 1)  # row r meets block r of `spread`

    for task in range(core // 2, heads * tiles, asc.get_block_num()):
        asc.duplicate(output, 0.0, SHARE)
        asc.duplicate(maximum, LOWEST, ROWS)
        asc.duplicate(total, 0.0, ROWS)
        for _key in range(tiles):
            asc.cross_core_wait_flag(SCORES_READY, CUBE_AND_VECTOR, asc.PipeID.PIPE_MTE2)
            tile = receive(arriving, scores_gm)
            asc.muls(tile, tile, SCALE, SHARE)

            # When a row's maximum rises, all that was summed under the old one decays.
            asc.whole_reduce_max(fresh, tile, SIZE, ROWS, 1, 1, 8, asc.ReduceOrder.ORDER_ONLY_VALUE)
            asc.max(fresh, fresh, maximum, ROWS)
            asc.sub(decay, maximum, fresh, ROWS)
            asc.exp(decay, decay, ROWS)
            asc.adds(maximum, fresh, 0.0, ROWS)

            asc.brcb(spread, maximum, ROWS // 8, to_blocks)
            asc.sub(tile, tile, spread, SIZE, ROWS, by_row)
            asc.exp(tile, tile, SHARE)
            asc.whole_reduce_sum(fresh, tile, SIZE, ROWS, 1, 1, 8)
            asc.mul(total, total, decay, ROWS)
            asc.add(total, total, fresh, ROWS)

            halves = leaving.alloc_tensor(asc.float16)
            asc.cast(halves, tile, asc.RoundMode.CAST_RINT, SHARE)
            arriving.free_tensor(tile)
            leaving.enque(halves)
            halves = leaving.deque(asc.float16)
            asc.data_copy(weights_gm, halves, SHARE)
            leaving.free_tensor(halves)
            asc.cross_core_set_flag(WEIGHTS_READY, CUBE_AND_VECTOR, asc.PipeID.PIPE_MTE3)

            asc.brcb(spread, decay, ROWS // 8, to_blocks)
            asc.mul(output, output, spread, SIZE, ROWS, by_row)
            asc.cross_core_wait_flag(UPDATE_READY, CUBE_AND_VECTOR, asc.PipeID.PIPE_MTE2)
            update = receive(arriving, updates_gm)
            asc.add(output, output, update, SHARE)
            arriving.free_tensor(update)

        result = leaving.alloc_tensor(asc.float32)
        asc.brcb(spread, total, ROWS // 8, to_blocks)
        asc.div(result, output, spread, SIZE, ROWS, by_row)
        leaving.enque(result)
        result = leaving.deque(asc.float32)
        asc.data_copy(out_gm[task * TILE :], result, SHARE)
        leaving.free_tensor(result)


@asc.jit
def receive(queue: asc.TQue, source: asc.GlobalTensor):
    tile = queue.alloc_tensor(asc.float32)
    asc.data_copy(tile, source, SHARE)
    queue.enque(tile)
    return queue.deque(asc.float32)


def run(q, k, v, blocks=BLOCKS):
    heads, length, _ = q.shape
    out = np.zeros(q.shape, np.float32)
    slots = [np.zeros(blocks * TILE, dtype) for dtype in (np.float32, np.float16, np.float32)]
    attention[blocks](q, k, v, out, *slots, heads, length)
    return out


def main():
    config.set_platform(config.Backend.Model)
    heads, length = 8, 256
    q, k, v = np.random.default_rng(0).standard_normal((3, heads, length, SIZE)).astype(np.float16)
    out = run(q, k, v)

    scores = q.astype(np.float64) @ k.astype(np.float64).transpose(0, 2, 1) * SCALE
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    np.testing.assert_allclose(out, weights / weights.sum(-1, keepdims=True) @ v, atol=1e-3)
    print(f"attention over {heads} heads of {length} tokens on {BLOCKS} blocks matches NumPy")


if __name__ == "__main__":
    main()
