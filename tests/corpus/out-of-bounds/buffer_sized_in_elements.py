"""init_buffer takes bytes, and is given a number of elements."""

import asc


@asc.jit
def faulty():
    pipe, buffer = asc.TPipe(), asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(buffer, 128)
    asc.duplicate(buffer.get(asc.float32), 0.0, 128)  # error: out-of-bounds


faulty[1]()
