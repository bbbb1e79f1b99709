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
