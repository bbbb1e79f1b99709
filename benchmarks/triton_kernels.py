"""The workloads for Triton's interpreter, with the same tiles. Imported only if it is installed."""

import torch
import triton
import triton.language as tl


def launch(kernel, programs, arrays, *constants):
    kernel[(programs,)](*map(torch.from_numpy, arrays), *constants)


@triton.jit
def add(x, y, out, tile: tl.constexpr):
    lanes = tl.arange(0, tile) + tile * tl.program_id(0)
    total = tl.load(x + lanes) + tl.load(y + lanes)
    tl.store(out + lanes, total)


@triton.jit
def softmax(x, out, width: tl.constexpr):
    lanes = tl.arange(0, width) + width * tl.program_id(0)
    values = tl.load(x + lanes)
    powers = tl.exp(values - tl.max(values, axis=0))
    tl.store(out + lanes, powers / tl.sum(powers, axis=0))


@triton.jit
def matmul(
    x, w, out, size: tl.constexpr, rows: tl.constexpr, columns: tl.constexpr, depth: tl.constexpr
):
    row = (tl.arange(0, rows) + rows * (tl.program_id(0) // (size // columns)))[:, None]
    column = (tl.arange(0, columns) + columns * (tl.program_id(0) % (size // columns)))[None, :]
    sums = tl.zeros((rows, columns), tl.float32)
    for first in range(0, size, depth):
        inner = tl.arange(0, depth) + first
        left = tl.load(x + row * size + inner[None, :])
        sums = tl.dot(left, tl.load(w + column * size + inner[:, None]), sums)
    tl.store(out + row * size + column, sums)


@triton.jit
def swish(x, out, tile: tl.constexpr):
    lanes = tl.arange(0, tile) + tile * tl.program_id(0)
    values = tl.load(x + lanes).to(tl.float32)  # tl.exp takes no float16
    tl.store(out + lanes, (values / (1 + tl.exp(-values))).to(tl.float16))


@triton.jit
def masked(
    x,
    factors,
    out,
    width: tl.constexpr,
    rows: tl.constexpr,
    columns: tl.constexpr,
    rectified: tl.constexpr,
):
    lane = tl.arange(0, columns)[None, :]
    row = (tl.arange(0, rows) + rows * (tl.program_id(0) // (width // columns)))[:, None]
    window = row * width + columns * (tl.program_id(0) % (width // columns)) + lane
    tile = tl.load(x + window) * tl.load(factors + lane, mask=lane % 2 == 1, other=1.0)
    tl.store(out + window, tl.where(lane < rectified, tl.maximum(tile, 0.0), tile))


@triton.jit
def attention(q, k, v, out, length: tl.constexpr, size: tl.constexpr):
    tile = tl.arange(0, size)[:, None] * size + tl.arange(0, size)[None, :]
    ours = tl.program_id(0) * size * size + tile
    head = tl.program_id(0) // (length // size) * length * size + tile
    queries = tl.load(q + ours)
    output = tl.zeros((size, size), tl.float32)
    maximum, total = tl.full((size, 1), -3e38, tl.float32), tl.zeros((size, 1), tl.float32)
    for first in range(0, length * size, size * size):
        scores = tl.dot(queries, tl.trans(tl.load(k + head + first))) * size**-0.5
        fresh = tl.maximum(maximum, tl.max(scores, axis=1, keep_dims=True))
        decay, weights = tl.exp(maximum - fresh), tl.exp(scores - fresh)
        maximum = fresh
        total = total * decay + tl.sum(weights, axis=1, keep_dims=True)
        output = tl.dot(weights.to(tl.float16), tl.load(v + head + first), output * decay)
    tl.store(out + ours, output / total)
