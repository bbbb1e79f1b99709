"""Two double-buffered queues of 64 KiB tiles need 256 KiB, and UB has 192 KiB."""

import asc


@asc.jit
def faulty():
    pipe = asc.TPipe()
    inputs = asc.TQue(asc.TPosition.VECIN, 1)
    outputs = asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(inputs, 2, 64 * 1024)
    pipe.init_buffer(outputs, 2, 64 * 1024)  # error: capacity


faulty[1]()
