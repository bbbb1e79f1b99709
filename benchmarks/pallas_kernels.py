"""The workloads for Pallas's TPU interpreter, with the same tiles and with race detection on.

Imported only if JAX is installed. Each function is compiled by its first call.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu


def launch(kernel, grid, inputs, out_shape, out_dtype, out_tile, scratch=()):
    """`inputs` pairs each array with the BlockSpec of its tile."""
    arrays, tiles = zip(*inputs, strict=True)
    return pl.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct(out_shape, out_dtype),
        grid=grid,
        in_specs=tiles,
        out_specs=out_tile,
        scratch_shapes=scratch,
        interpret=tpu.InterpretParams(detect_races=True),
    )(*arrays)


def tile_by_tile(formula, tile_shape, *arrays):
    """Apply `formula` to the tiles that stand at the same place in arrays of one shape."""

    def kernel(*tiles):
        tiles[-1][...] = formula(*(tile[...] for tile in tiles[:-1]))

    like = arrays[0]
    grid = tuple(whole // part for whole, part in zip(like.shape, tile_shape, strict=True))
    tile = pl.BlockSpec(tile_shape, lambda *place: place)
    return launch(kernel, grid, [(array, tile) for array in arrays], like.shape, like.dtype, tile)


@partial(jax.jit, static_argnames="tile")
def add(x, y, tile):
    return tile_by_tile(jnp.add, (tile,), x, y)


@jax.jit
def softmax(x):
    return tile_by_tile(jax.nn.softmax, (1, x.shape[1]), x)


@partial(jax.jit, static_argnames="tile")
def swish(x, tile):
    return tile_by_tile(lambda values: values / (1 + jnp.exp(-values)), (tile,), x)


@partial(jax.jit, static_argnames=("rows", "rectified"))
def masked(x, factors, rows, rectified):
    def kernel(tile, row, result):
        lane = jax.lax.broadcasted_iota(jnp.int32, tile.shape, 1)
        scaled = tile[...] * jnp.where(lane % 2 == 1, row[...], 1)
        result[...] = jnp.where(lane < rectified, jnp.maximum(scaled, 0), scaled)

    columns = len(factors)
    window = pl.BlockSpec((rows, columns), lambda row, column: (row, column))
    same_row = pl.BlockSpec((1, columns), lambda row, column: (0, 0))
    grid = x.shape[0] // rows, x.shape[1] // columns
    return launch(kernel, grid, [(x, window), (factors[None], same_row)], x.shape, x.dtype, window)


@partial(jax.jit, static_argnames=("rows", "columns", "depth"))
def matmul(x, w, rows, columns, depth):
    def kernel(left, right, sums):
        product = jnp.dot(left[...], right[...].T, preferred_element_type=jnp.float32)
        sums[...] = product + jnp.where(pl.program_id(2) == 0, 0, sums[...])

    left = pl.BlockSpec((rows, depth), lambda row, column, step: (row, step))
    right = pl.BlockSpec((columns, depth), lambda row, column, step: (column, step))
    sums = pl.BlockSpec((rows, columns), lambda row, column, step: (row, column))
    grid = len(x) // rows, len(w) // columns, x.shape[1] // depth
    return launch(kernel, grid, [(x, left), (w, right)], (len(x), len(w)), jnp.float32, sums)


@jax.jit
def attention(q, k, v):
    heads, length, size = q.shape
    multiply = partial(jnp.dot, preferred_element_type=jnp.float32)

    def kernel(queries, keys, values, output, maximum, total):
        @pl.when(pl.program_id(2) == 0)
        def start():
            output[...], total[...] = jnp.zeros(output.shape), jnp.zeros(total.shape)
            maximum[...] = jnp.full(maximum.shape, -jnp.inf, jnp.float32)

        scores, earlier = multiply(queries[...], keys[...].T) * size**-0.5, maximum[...]
        maximum[...] = fresh = jnp.maximum(earlier, scores.max(axis=1, keepdims=True))
        decay, weights = jnp.exp(earlier - fresh), jnp.exp(scores - fresh)
        total[...] = total[...] * decay + weights.sum(axis=1, keepdims=True)
        output[...] = output[...] * decay + multiply(weights.astype(jnp.float16), values[...])

        @pl.when(pl.program_id(2) == pl.num_programs(2) - 1)
        def finish():
            output[...] /= total[...]

    by_query = pl.BlockSpec((None, size, size), lambda head, query, key: (head, query, 0))
    by_key = pl.BlockSpec((None, size, size), lambda head, query, key: (head, key, 0))
    inputs = [(q, by_query), (k, by_key), (v, by_key)]
    grid, scratch = (heads, length // size, length // size), [tpu.VMEM((size, 1), jnp.float32)] * 2
    return launch(kernel, grid, inputs, q.shape, jnp.float32, by_query, scratch)
