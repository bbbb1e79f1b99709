"""Without auto_sync, the scalar unit does not wait for the reduction."""

import asc


@asc.jit(auto_sync=False)
def faulty():
    row = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)
    work = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 256, 64)
    total = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 512, 8)
    asc.init_soc_state()
    asc.duplicate(row, 1.0, 64)
    asc.pipe_barrier(asc.PipeID.PIPE_V)
    asc.whole_reduce_sum(total, row, 64, 1, 1, 1, 8)  # error: race
    mean = total.get_value(0) / 64  # error: race
    asc.duplicate(work, mean, 64)


faulty[1]()
