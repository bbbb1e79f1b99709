"""A call with a count resets the mask on which the next call relies."""

import asc


@asc.jit
def faulty():
    asc.init_soc_state()
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)
    strides = asc.UnaryRepeatParams()
    asc.set_vector_mask(16, dtype=asc.float32, mode=asc.MaskMode.NORMAL)  # error: leak
    asc.duplicate(tile, 1.0, 64)
    asc.abs(tile, tile, 16, 1, strides, is_set_mask=False)  # error: leak


faulty[1]()
