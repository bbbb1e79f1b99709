"""The kernel ends with a buffer of its queue still allocated."""

import asc


@asc.jit
def faulty():
    pipe, queue = asc.TPipe(), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(queue, 2, 256)
    tile = queue.alloc_tensor(asc.float32)  # error: leak
    asc.duplicate(tile, 0.0, 64)


faulty[2]()
