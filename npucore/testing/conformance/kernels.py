# mypy: ignore-errors
"""The kernels that the checks run, written as pyasc's users write them."""

from npucore import asc
from npucore.asc.runtime.config import KernelType

TILE = 128
# Of a fractal of float16.
SIDE = 16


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


@asc.jit
def load_operand(source: asc.GlobalAddress, staging: asc.TQue, operands: asc.TQue):
    """One fractal, from GM through L1 to the cube's own memory."""
    source_gm = asc.GlobalTensor()
    source_gm.set_global_buffer(source)
    staged = staging.alloc_tensor(asc.float16)
    asc.data_copy(staged, source_gm, SIDE * SIDE)
    staging.enque(staged)
    staged = staging.deque(asc.float16)
    operand = operands.alloc_tensor(asc.float16)
    asc.load_data(operand, staged, asc.LoadData2DParams(0, 1, 1, 0, 0, False, 0))
    operands.enque(operand)
    staging.free_tensor(staged)


@asc.jit(kernel_type=KernelType.AIC_ONLY)
def fractal_product(
    a: asc.GlobalAddress,
    b: asc.GlobalAddress,
    c: asc.GlobalAddress,
    has_fixpipe: asc.ConstExpr[int],
):
    """c = a @ b.T, since L0B holds a fractal column by column."""
    c_gm = asc.GlobalTensor()
    c_gm.set_global_buffer(c)
    pipe = asc.TPipe()
    a1, a2 = asc.TQue(asc.TPosition.A1, 1), asc.TQue(asc.TPosition.A2, 1)
    b1, b2 = asc.TQue(asc.TPosition.B1, 1), asc.TQue(asc.TPosition.B2, 1)
    co1 = asc.TQue(asc.TPosition.CO1, 1)
    pipe.init_buffer(a1, 1, 2 * SIDE * SIDE)
    pipe.init_buffer(a2, 1, 2 * SIDE * SIDE)
    pipe.init_buffer(b1, 1, 2 * SIDE * SIDE)
    pipe.init_buffer(b2, 1, 2 * SIDE * SIDE)
    pipe.init_buffer(co1, 1, 4 * SIDE * SIDE)
    load_operand(a, a1, a2)
    load_operand(b, b1, b2)
    left, right = a2.deque(asc.float16), b2.deque(asc.float16)
    sums = co1.alloc_tensor(asc.float32)
    sizes = asc.MmadParams(
        SIDE, SIDE, SIDE, unit_flag=0, cmatrix_source=False, cmatrix_init_val=True
    )
    asc.mmad(sums, left, right, sizes)
    co1.enque(sums)
    a2.free_tensor(left)
    b2.free_tensor(right)
    sums = co1.deque(asc.float32)
    if has_fixpipe:
        asc.fixpipe(c_gm, sums, asc.FixpipeParamsV220(SIDE, SIDE, SIDE, SIDE))
    else:
        co2 = asc.TQue(asc.TPosition.CO2, 1)
        pipe.init_buffer(co2, 1, 4 * SIDE * SIDE)
        result = co2.alloc_tensor(asc.float32)
        whole = asc.DataCopyEnhancedParams(asc.BlockMode.BLOCK_MODE_MATRIX)
        asc.data_copy(result, sums, asc.DataCopyParams(1, 1, 0, 0), whole)
        co2.enque(result)
        result = co2.deque(asc.float32)
        asc.data_copy(c_gm, result, SIDE * SIDE)
        co2.free_tensor(result)
    co1.free_tensor(sums)
