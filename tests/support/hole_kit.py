"""Kernels that leave, store and use holes in global memory."""

from npucore import asc

ALL = asc.PipeID.PIPE_ALL


@asc.jit
def view(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


def filler(**declarations):
    """A kernel that stores 3 to `count` elements, in whole blocks of which `known` hold data."""

    @asc.jit
    def fill(out: asc.GlobalAddress, start: int, count: int, known: int = 64):
        tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)
        asc.duplicate(tile, 3.0, known)  # npucore: ignore[not-portable]
        asc.pipe_barrier(ALL)
        asc.data_copy(view(out + start), tile, count)  # store

    fill.set_arg_info_list(**declarations)
    return fill


fill = filler()


@asc.jit
def peek(x: asc.GlobalAddress, at: int):
    view(x).get_value(at)  # here


@asc.jit
def accumulate(out: asc.GlobalAddress):
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 8)
    asc.duplicate(tile, 1.0, 8)
    asc.pipe_barrier(ALL)
    asc.set_atomic_add(asc.float32)
    asc.data_copy(view(out), tile, 8)  # here
    asc.set_atomic_none()


def severities(findings):
    """Those of findings that must all be about unwritten data."""
    assert {finding.kind for finding in findings} <= {"uninitialized"}, findings
    return [finding.severity for finding in findings]
