"""A sorted record has a score and an index, so the result is twice as long as the scores."""

import asc


@asc.jit
def faulty():
    scores = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 32)
    indices = asc.LocalTensor(asc.int32, asc.TPosition.VECCALC, 256, 32)
    pairs = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 512, 32)
    asc.duplicate(scores, 1.0, 32)
    asc.duplicate(indices, 0, 32)
    asc.sort32(pairs, scores, indices.reinterpret_cast(asc.uint32), 1)  # error: out-of-bounds


faulty[1]()
