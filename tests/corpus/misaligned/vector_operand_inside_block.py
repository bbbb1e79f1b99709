"""A shift by one element moves the operand off its 32-byte boundary."""

import asc


@asc.jit
def faulty():
    row = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 72)
    steps = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 512, 64)
    asc.duplicate(row, 1.0, 72)
    asc.sub(steps, row[1:], row, 64)  # error: misaligned


faulty[1]()
