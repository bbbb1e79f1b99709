"""The pool has room for one of the queue's two buffers."""

import asc


@asc.jit
def faulty():
    pipe = asc.TPipe()
    pool = asc.TBufPool(asc.TPosition.VECCALC, 4)
    queue = asc.TQue(asc.TPosition.VECIN, 1)
    pipe.init_buf_pool(pool, 1024)
    pool.init_buffer(queue, 2, 1024)  # error: capacity


faulty[1]()
