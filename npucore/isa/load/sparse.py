"""`load_data_with_sparse`: the kept weights of a 2-in-4 matrix, and where each belongs."""

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe, Space
from npucore.contract.instructions import Effect, Flow
from npucore.contract.operands import POISON, Operand, Pointer
from npucore.isa.fields import fields_fit
from npucore.isa.load.fractals import FRACTAL_BYTES, START_RANGES, LoadData2DParams
from npucore.isa.operands import move, require_copied_type, require_ends
from npucore.machine.core import Core
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction
from npucore.numerics.dtypes import UINT8, Array

_NAME = "load_data_with_sparse"
_PER_BYTE = 4


class SparseIndices:
    """The buffer beside L0B that no tensor can name: `values[a]` goes with L0B's byte `a`.

    Each is from 0 to 3, or `POISON` where none was loaded. Effects alone read and write it.
    """

    def __init__(self, core: Core) -> None:
        self.values = np.full(core.storage(Space.L0B).data.size, POISON, np.uint8)


@instruction(_NAME, Pipe.MTE1)
def load_data_with_sparse(
    core: Decoder, dst: Operand, src: Operand, indices: Operand, params: LoadData2DParams
) -> None:
    """Load the kept weights of a 2-in-4 sparse matrix into L0B, with their two-bit indices."""
    # The fractals are consecutive: the hardware has only a start and a number of repeats.
    require_ends(core, f"[[{_NAME}]]", dst, src, "L1", "L0B")
    require_copied_type(core, _NAME, dst, src)
    if indices.space is not Space.L1 or indices.element is not UINT8:
        core.refuse(
            f"[[{_NAME}]] needs uint8 indices in L1, not {indices.element} in {indices.space}",
            "pack four indices into each byte, the first in its lowest bits",
        )
    if not (fields_fit(core, _NAME, params, START_RANGES) and params.repeat_times):
        return
    if params.src_stride > 1 or params.dst_gap or params.if_transpose or params.addr_mode:
        core.report(
            Kind.NOT_PORTABLE,
            f"[[{_NAME}]] ignores all of its params but [[start_index]] and [[repeat_times]]",
            "lay the fractals out one after another in L1",
        )
    start, count = params.start_index * FRACTAL_BYTES, params.repeat_times * FRACTAL_BYTES
    core.issue(
        _NAME, Pipe.MTE1, Flow.COPY, move, (src.moved(start).dense(count),), (dst.dense(count),)
    )
    read = indices.moved(start // _PER_BYTE).dense(count // _PER_BYTE)
    core.issue(_NAME, Pipe.MTE1, Flow.OPAQUE, _unpacker, (read,), (), scalars=(dst,))


def _unpacker(core: Core, dst: Pointer) -> Effect:
    table = core.state(SparseIndices).values[dst.offset :]

    def unpack(packed: Array) -> None:
        kept = table[: packed.size * _PER_BYTE]
        kept[...] = (packed[:, None] >> np.arange(0, 8, 2) & 3).ravel()[: kept.size]

    return unpack
