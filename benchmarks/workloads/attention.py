"""examples/flash_attention.py on 24 heads of 256 tokens: 72 cores that pass tiles and flags."""

from pathlib import Path
from runpy import run_path

import numpy as np

from npucore.asc.alias import install_alias

install_alias()
EXAMPLE = run_path(str(Path(__file__).parents[2] / "examples" / "flash_attention.py"))
HEADS, LENGTH, SIZE = 24, 256, EXAMPLE["SIZE"]
OUTPUT = np.float32
TOLERANCE = {"atol": 1e-3}


def inputs(rng):
    return tuple(rng.standard_normal((3, HEADS, LENGTH, SIZE)).astype(np.float16))


def expected(q, k, v):
    weights = np.exp(q.astype(np.float64) @ k.astype(np.float64).mT * SIZE**-0.5)
    return weights / weights.sum(axis=-1, keepdims=True) @ v


def with_numpy(q, k, v, out):
    q, k, v, out = (array.reshape(HEADS, -1, SIZE, SIZE) for array in (q, k, v, out))
    for head, tile in np.ndindex(q.shape[:2]):
        output = np.zeros((SIZE, SIZE), np.float32)
        maximum, total = np.full((SIZE, 1), -np.inf, np.float32), np.zeros((SIZE, 1), np.float32)
        for keys, values in zip(k[head], v[head], strict=True):
            scores = q[head, tile].astype(np.float32) @ keys.astype(np.float32).T * SIZE**-0.5
            fresh = np.maximum(maximum, scores.max(axis=1, keepdims=True))
            decay, weights, maximum = np.exp(maximum - fresh), np.exp(scores - fresh), fresh
            total = total * decay + weights.sum(axis=1, keepdims=True)
            output *= decay
            output += weights.astype(np.float16).astype(np.float32) @ values.astype(np.float32)
        out[head, tile] = output / total


def with_npucore(q, k, v, out):
    out[:] = EXAMPLE["run"](q, k, v)


def with_triton(q, k, v, out):
    import triton_kernels

    tiles = HEADS * LENGTH // SIZE
    triton_kernels.launch(triton_kernels.attention, tiles, (q, k, v, out), LENGTH, SIZE)


def with_pallas(q, k, v, out):
    import pallas_kernels

    out[:] = pallas_kernels.attention(q[: len(out)], k[: len(out)], v[: len(out)])
