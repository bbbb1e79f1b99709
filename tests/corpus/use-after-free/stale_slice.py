"""A slice outlives its tensor, and is used when the buffer has a new owner."""

import asc


@asc.jit
def faulty():
    pipe, queue = asc.TPipe(), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(queue, 1, 256)
    first = queue.alloc_tensor(asc.float32)
    half = first[32:]
    asc.duplicate(half, 1.0, 32)
    queue.free_tensor(first)  # error: use-after-free
    second = queue.alloc_tensor(asc.float32)
    asc.duplicate(half, 1.0, 32)  # error: use-after-free
    queue.free_tensor(second)


faulty[1]()
