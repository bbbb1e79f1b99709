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
