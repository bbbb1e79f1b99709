"""An Ascend910A has only four ids for each event."""

import asc
from asc.runtime import config


@asc.jit
def faulty():
    asc.set_flag(asc.HardEvent.V_MTE3, 5)  # error: flag-misuse
    asc.wait_flag(asc.HardEvent.V_MTE3, 5)  # error: flag-misuse


config.set_platform(config.Backend.Model, "Ascend910A")
faulty[1]()
