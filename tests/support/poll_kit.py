"""The small jit functions that the tests of hand-made flags are written in."""

import numpy as np

from npucore import asc

ALL, ONE = asc.PipeID.PIPE_ALL, asc.CacheLine.SINGLE_CACHE_LINE
# Words in separate cache lines, and then 64 of data.
FLAG, OTHER, DATA = 0, 16, 64
RACE = "cross-core-race"


@asc.jit
def tensor(address):
    made = asc.GlobalTensor()
    made.set_global_buffer(address)
    return made


@asc.jit
def local(place):
    return asc.LocalTensor(asc.int32, asc.TPosition.VECIN, 2048 * place, 512)


@asc.jit
def put(gm, value, count):
    asc.duplicate(local(0), value, count)
    asc.pipe_barrier(ALL)
    asc.data_copy(gm, local(0), count)  # put
    asc.pipe_barrier(ALL)


@asc.jit
def get(into, gm, count):
    asc.data_copy(into, gm, count)  # get
    asc.pipe_barrier(ALL)


@asc.jit
def fetch(gm):
    get(local(1), gm, 8)
    return local(1).get_value(0)


@asc.jit
def flush(gm):
    asc.data_cache_clean_and_invalid(ONE, gm)


def words(count=4096):
    return np.zeros(count, np.int32)


def kinds(found):
    return {kind for kind, _ in found}
