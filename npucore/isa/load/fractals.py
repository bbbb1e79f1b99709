"""Loads in two dimensions: whole fractals of 512 bytes, as they are or transposed."""

from typing import NamedTuple, NoReturn

from npucore.contract.features import Feature
from npucore.contract.hardware import BLOCK_BYTES, FRACTAL_ROWS, Pipe, Space
from npucore.contract.instructions import Flow
from npucore.contract.operands import Operand
from npucore.isa.fields import MAX_UINT8, MAX_UINT16, fields_fit
from npucore.isa.operands import (
    covers_twice,
    move,
    report_double_write,
    require_copied_type,
    require_ends,
)
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction
from npucore.numerics.dtypes import Array

FRACTAL_BYTES = FRACTAL_ROWS * BLOCK_BYTES
START_RANGES = {"start_index": MAX_UINT16, "repeat_times": MAX_UINT8}
_RANGES = START_RANGES | {"src_stride": MAX_UINT16, "dst_gap": MAX_UINT16, "addr_mode": 1}


class LoadData2DParams(NamedTuple):
    """Fractals of 512 bytes. `src_stride` runs from start to start, `dst_gap` from end to start."""

    start_index: int = 0
    repeat_times: int = 1
    src_stride: int = 0
    # Reserved: the hardware never sees it.
    sid: int = 0
    dst_gap: int = 0
    if_transpose: bool = False
    addr_mode: int = 0


class LoadData2dTransposeParams(NamedTuple):
    """The source is counted in squares of one or two fractals, the destination in fractals."""

    start_index: int = 0
    repeat_times: int = 1
    src_stride: int = 0
    dst_gap: int = 0
    dst_frac_gap: int = 0
    addr_mode: int = 0


@instruction("load_data")
def load_data(core: Decoder, dst: Operand, src: Operand, params: LoadData2DParams) -> None:
    """Load fractals, each perhaps transposed. With `addr_mode` 1 the source is read backwards."""
    name, from_gm = "load_data", src.space is Space.GM
    require_ends(core, f"[[{name}]]", dst, src, "GM L1", "L1 L0A L0B" if from_gm else "L0A L0B")
    pipe = core.path(name, src.space, dst.space)
    if pipe is None or not fields_fit(core, name, params, _RANGES):
        return
    first, count, src_stride, _, dst_gap, transposed, backwards = params
    if transposed and from_gm:
        core.refuse(
            f"[[{name}]] cannot transpose on its way from GM",
            "load into L1 first, and transpose from there",
        )
    require_copied_type(core, name, dst, src, ":transposed" * transposed)
    if dst_gap and count > 1:
        core.require_feature(Feature.DST_GAP, name)
    if backwards:
        if dst.space is not Space.L1:
            _refuse_backwards(core, name)
        core.require_feature(Feature.ADDR_MODE, name)
        first -= (count - 1) * src_stride
    if not count:
        return
    size = src.element.size
    shape = (count, FRACTAL_ROWS, BLOCK_BYTES // size)
    inner = (size, BLOCK_BYTES) if transposed else (BLOCK_BYTES, size)
    read = src.moved(first * FRACTAL_BYTES).strided(shape, (src_stride * FRACTAL_BYTES, *inner))
    write = dst.strided(shape, ((dst_gap + 1) * FRACTAL_BYTES, BLOCK_BYTES, size))
    flow, effect = (Flow.REARRANGE, _move_backwards) if backwards else (Flow.COPY, move)
    core.issue(name, pipe, flow, effect, (read,), (write,))


@instruction("load_data_with_transpose", Pipe.MTE1)
def load_data_with_transpose(
    core: Decoder, dst: Operand, src: Operand, params: LoadData2dTransposeParams
) -> None:
    """Load squares of 32 by 32 bytes, or of 16 by 16 wider elements, each transposed."""
    # Neighbouring fractals join into a square, which is then cut up in the same way.
    name = "load_data_with_transpose"
    require_ends(core, f"[[{name}]]", dst, src, "L1", "L0A L0B")
    require_copied_type(core, name, dst, src)
    ranges = _RANGES | {"dst_frac_gap": MAX_UINT16}
    if not (fields_fit(core, name, params, ranges) and params.repeat_times):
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
    write = dst.strided(shape, ((params.dst_gap + 1) * FRACTAL_BYTES, *writing))
    if covers_twice(write):
        report_double_write(core, name)
    core.issue(name, Pipe.MTE1, Flow.COPY, move, (read,), (write,))


def _refuse_backwards(core: Decoder, name: str) -> NoReturn:
    core.refuse(
        f"[[{name}]] has [[addr_mode]] 1, which Ascend C uses only from GM to L1",
        "load the fractals one by one",
    )


def _move_backwards(source: Array, destination: Array) -> None:
    destination[...] = source[::-1]
