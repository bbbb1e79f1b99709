"""The repeat count has 8 bits."""

import asc


@asc.jit
def faulty():
    asc.init_soc_state()
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 300 * 64)
    asc.duplicate(tile, 0.0, 64, 300, 1, 8)  # error: bad-parameter


faulty[1]()
