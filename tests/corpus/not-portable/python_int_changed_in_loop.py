"""pyasc does not carry a plain Python number through a run-time loop."""

import asc


@asc.jit
def faulty():
    count = 0
    for _ in range(4):  # warning: not-portable
        count += 16
    asc.duplicate(asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64), 0.0, count)


faulty[1]()
