"""The exponential of 12 does not fit float16. The multiplication only passes Inf on."""

import asc


@asc.jit
def faulty():
    tile = asc.LocalTensor(asc.float16, asc.TPosition.VECCALC, 0, 128)
    asc.duplicate(tile, 12.0, 128)
    asc.exp(tile, tile, 128)  # warning: overflow
    asc.muls(tile, tile, 0.5, 128)


faulty[1]()
