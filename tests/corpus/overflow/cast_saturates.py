"""An Ascend310P3 clamps a value that is too large for float16."""

import asc
from asc.runtime import config


@asc.jit
def faulty():
    wide = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)
    narrow = asc.LocalTensor(asc.float16, asc.TPosition.VECCALC, 256, 64)
    asc.duplicate(wide, 1e6, 64)
    asc.cast(narrow, wide, asc.RoundMode.CAST_NONE, 64)  # warning: overflow


config.set_platform(config.Backend.Model, "Ascend310P3")
faulty[1]()
