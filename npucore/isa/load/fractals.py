"""`load_data` in two dimensions: whole fractals of 512 bytes, as they are or transposed."""

from typing import NamedTuple

from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.instructions import Flow, Op
from npucore.contract.layout import Layout
from npucore.contract.operands import Pointer
from npucore.isa.copy.operands import fields_fit, move, require_one_type
from npucore.machine.core import Core

FRACTAL_ROWS = 16
FRACTAL_BYTES = FRACTAL_ROWS * BLOCK_BYTES


class Fractals(NamedTuple):
    """All counted in fractals. The stride runs from start to start, the gap from end to start."""

    start_index: int
    repeat_times: int
    src_stride: int
    dst_gap: int
    if_transpose: int
    addr_mode: int


RANGES = {
    "start_index": (0, 65535),
    "repeat_times": (0, 255),
    "src_stride": (0, 65535),
    "dst_gap": (0, 65535),
    "addr_mode": (0, 1),
}


class _Plans(dict[object, tuple[Pipe, Layout, Layout]]):
    """The loads that a core has already made without a finding."""

    def __init__(self, core: Core) -> None:
        super().__init__()


def load_data(core: Core, dst: Pointer, src: Pointer, params: Fractals) -> None:
    plans = core.state(_Plans)
    key = (dst.space, dst.element, src.space, src.element, params[1:])
    plan = plans.get(key)
    if plan is None:
        pipe = core.path("load_data", src.space, dst.space)
        if pipe is None or not fields_fit(core, "load_data", params, RANGES):
            return
        require_one_type(core, "load_data", dst, src)
        size, count = src.element.size, params.repeat_times
        shape, inner = (count, FRACTAL_BYTES // size), (size,)
        turned = inner
        if params.if_transpose:
            shape, inner, turned = (count, 16, 16), (32, 2), (2, 32)
        plan = plans[key] = pipe, Layout.strided(shape, (params.src_stride * 512, *turned), size), Layout.strided(shape, ((params.dst_gap+1) * 512, *inner), size)
    pipe, read, write = plan
    core.issue("load_data", pipe, Flow.COPY, move, (src.moved(params.start_index*512).shaped(read),), (dst.shaped(write),))


OPS = (Op("load_data", load_data),)
