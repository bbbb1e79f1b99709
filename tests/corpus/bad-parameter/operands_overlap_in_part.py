"""A later repeat reads what an earlier one has overwritten."""

import asc


@asc.jit
def faulty():
    row = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 256)
    asc.duplicate(row, 1.0, 256)
    asc.adds(row[8:], row, 1.0, 192)  # error: bad-parameter


faulty[1]()
