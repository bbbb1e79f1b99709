# mypy: ignore-errors
"""The kernels that the checks run, written as pyasc's users write them."""

from npucore import asc

TILE = 128


@asc.jit
def queued_add(x: asc.GlobalAddress, y: asc.GlobalAddress, z: asc.GlobalAddress, tiles: int):
    first = asc.get_block_idx() * tiles * TILE
    x_gm, y_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + first)
    y_gm.set_global_buffer(y + first)
    z_gm.set_global_buffer(z + first)
    pipe = asc.TPipe()
    inputs, outputs = asc.TQue(asc.TPosition.VECIN, 2), asc.TQue(asc.TPosition.VECOUT, 2)
    pipe.init_buffer(inputs, 2, 2 * TILE * x.dtype.sizeof())
    pipe.init_buffer(outputs, 2, TILE * x.dtype.sizeof())
    for tile in range(tiles):
        loaded = inputs.alloc_tensor(x.dtype)
        asc.data_copy(loaded, x_gm[tile * TILE :], TILE)
        asc.data_copy(loaded[TILE:], y_gm[tile * TILE :], TILE)
        inputs.enque(loaded)
        loaded = inputs.deque(x.dtype)
        result = outputs.alloc_tensor(x.dtype)
        asc.add(result, loaded, loaded[TILE:], TILE)
        outputs.enque(result)
        inputs.free_tensor(loaded)
        result = outputs.deque(x.dtype)
        asc.data_copy(z_gm[tile * TILE :], result, TILE)
        outputs.free_tensor(result)


@asc.jit
def flagged_double(
    x: asc.GlobalAddress, z: asc.GlobalAddress, address: int, event: int, synced: int
):
    """z = x + x, in a tile at `address`. Unless it is `synced`, the add races with the load."""
    x_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    z_gm.set_global_buffer(z)
    tile = asc.LocalTensor(x.dtype, asc.TPosition.VECIN, address, TILE)
    asc.data_copy(tile, x_gm, TILE)
    if synced:
        asc.set_flag(asc.HardEvent.MTE2_V, event)
        asc.wait_flag(asc.HardEvent.MTE2_V, event)
    asc.add(tile, tile, tile, TILE)
    asc.set_flag(asc.HardEvent.V_MTE3, event)
    asc.wait_flag(asc.HardEvent.V_MTE3, event)
    asc.data_copy(z_gm, tile, TILE)
