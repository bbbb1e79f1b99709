"""Loads in two dimensions: whole fractals of 512 bytes, as they are or transposed."""

from typing import NamedTuple

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, FRACTAL_ROWS, Pipe, Space
from npucore.contract.instructions import Flow, Op
from npucore.contract.layout import Layout
from npucore.contract.operands import Pointer
from npucore.isa.copy.operands import (
    fields_fit,
    fits,
    move,
    report_double_write,
    require_ends,
    require_one_type,
)
from npucore.machine.core import Core
from npucore.numerics.dtypes import Array

FRACTAL_BYTES = FRACTAL_ROWS * BLOCK_BYTES

_MAX_FIELD = 0xFFFF
_RANGES = {
    "start_index": (0, _MAX_FIELD),
    "repeat_times": (0, 255),
    "src_stride": (0, _MAX_FIELD),
    "dst_gap": (0, _MAX_FIELD),
    "addr_mode": (0, 1),
}


class Fractals(NamedTuple):
    """All counted in fractals. The stride runs from start to start, the gap from end to start."""

    start_index: int
    repeat_times: int
    src_stride: int
    dst_gap: int
    if_transpose: int
    addr_mode: int


class Squares(NamedTuple):
    """The source is counted in squares of one or two fractals, the destination in fractals."""

    start_index: int
    repeat_times: int
    src_stride: int
    dst_gap: int
    dst_frac_gap: int
    addr_mode: int


class _Plans(dict[object, tuple[Pipe, Layout, Layout]]):
    """The loads that a core has already made without a finding."""

    def __init__(self, core: Core) -> None:
        super().__init__()


def load_data(core: Core, dst: Pointer, src: Pointer, params: Fractals) -> None:
    plans = core.state(_Plans)
    key = (dst.region.storage.space, dst.element, src.region.storage.space, src.element, params)
    plan = plans.get(key)
    if plan is None:
        plan = _plan(core, dst, src, params)
        if plan is None:
            return
        plans[key] = plan
    pipe, read, write = plan
    first = params.start_index
    if params.addr_mode:
        first -= (params.repeat_times - 1) * params.src_stride
    reads = ((src.moved(first * FRACTAL_BYTES) if first else src).shaped(read),)
    if params.addr_mode:
        core.issue("load_data", pipe, Flow.REARRANGE, _move_backwards, reads, (dst.shaped(write),))
    else:
        core.issue("load_data", pipe, Flow.COPY, move, reads, (dst.shaped(write),))


def _plan(
    core: Core, dst: Pointer, src: Pointer, params: Fractals
) -> tuple[Pipe, Layout, Layout] | None:
    from_gm = src.space is Space.GM
    require_ends(core, "load_data", dst, src, "GM L1", "L1 L0A L0B" if from_gm else "L0A L0B")
    pipe = core.path("load_data", src.space, dst.space)
    if pipe is None or not fields_fit(core, "load_data", params, _RANGES):
        return None
    if params.if_transpose and from_gm:
        core.fail(
            Kind.BAD_PARAMETER,
            "load_data cannot transpose on its way from GM",
            "load into L1 first, and transpose from there",
        )
    require_one_type(core, "load_data", dst, src, ":transposed" * bool(params.if_transpose))
    size, count = src.element.size, params.repeat_times
    if params.dst_gap and count > 1:
        core.require_feature(Feature.DST_GAP, "load_data")
    if params.addr_mode:
        if dst.space is not Space.L1:
            _refuse_backwards(core, "load_data")
        core.require_feature(Feature.ADDR_MODE, "load_data")
    if not count:
        return None
    src_pitch, dst_pitch = params.src_stride * FRACTAL_BYTES, (params.dst_gap + 1) * FRACTAL_BYTES
    shape = (count, FRACTAL_ROWS, BLOCK_BYTES // size)
    inner = (size, BLOCK_BYTES) if params.if_transpose else (BLOCK_BYTES, size)
    read = Layout.strided(shape, (src_pitch, *inner), size)
    return pipe, read, Layout.strided(shape, (dst_pitch, BLOCK_BYTES, size), size)


def load_data_with_transpose(core: Core, dst: Pointer, src: Pointer, params: Squares) -> None:
    """Join neighbouring fractals into a square, transpose that, and cut it up in the same way."""
    name = "load_data_with_transpose"
    require_ends(core, name, dst, src, "L1", "L0A L0B")
    require_one_type(core, name, dst, src)
    if not (
        fields_fit(core, name, params, _RANGES)
        and fits(core, name, "dst_frac_gap", params.dst_frac_gap, _MAX_FIELD)
        and params.repeat_times
    ):
        return
    if params.addr_mode:
        _refuse_backwards(core, name)
    size = src.element.size
    square = FRACTAL_BYTES if size == 2 else 2 * FRACTAL_BYTES
    next_fractal = (params.dst_frac_gap + 1) * FRACTAL_BYTES
    shape: tuple[int, ...]
    if size == 4:
        # Side by side. Both a row's and a column's index split into a fractal and a lane.
        shape = (2, 2, 8, 8)
        reading = (8 * BLOCK_BYTES, FRACTAL_BYTES, size, BLOCK_BYTES)
        writing = (next_fractal, 8 * BLOCK_BYTES, BLOCK_BYTES, size)
    else:
        # One fractal, or one above the other.
        shape = (square // FRACTAL_BYTES, 1, FRACTAL_ROWS, BLOCK_BYTES // size)
        reading = (FRACTAL_ROWS * size, 0, size, BLOCK_BYTES)
        writing = (next_fractal, 0, BLOCK_BYTES, size)
    shape = (params.repeat_times, *shape)
    read = src.moved(params.start_index * square).strided(
        shape, (params.src_stride * square, *reading)
    )
    layout = Layout.strided(shape, ((params.dst_gap + 1) * FRACTAL_BYTES, *writing), size)
    if layout.overlaps_itself:
        report_double_write(core, name)
    core.issue(name, Pipe.MTE1, Flow.COPY, move, (read,), (dst.shaped(layout),))


def _refuse_backwards(core: Core, name: str) -> None:
    core.fail(
        Kind.BAD_PARAMETER,
        f"{name} has addr_mode 1, which Ascend C heeds only from GM to L1",
        "load the fractals one by one",
    )


def _move_backwards(source: Array, destination: Array) -> None:
    destination[...] = source[::-1]


OPS = (
    Op("load_data", load_data),
    Op("load_data_with_transpose", load_data_with_transpose, Pipe.MTE1),
)
