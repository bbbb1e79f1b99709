"""The second pool uses the shared bytes before the first one is reset."""

import asc


@asc.jit
def faulty():
    pipe = asc.TPipe()
    first, second = asc.TBufPool(asc.TPosition.VECCALC, 4), asc.TBufPool(asc.TPosition.VECCALC, 4)
    early, late = asc.TBuf(asc.TPosition.VECCALC), asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buf_pool(first, 256)
    pipe.init_buf_pool(second, 256, first)
    first.init_buffer(early, 256)  # warning: not-portable
    asc.duplicate(early.get(asc.float32), 1.0, 64)
    second.init_buffer(late, 256)
    asc.duplicate(late.get(asc.float32), 2.0, 64)  # warning: not-portable


faulty[1]()
