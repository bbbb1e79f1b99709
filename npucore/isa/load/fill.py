"""`init_const_value`: filling the cube's input buffers with one number."""

from functools import partial
from typing import NamedTuple

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.instructions import Flow, Op
from npucore.contract.operands import Pointer
from npucore.isa.copy.operands import fields_fit, move, rows
from npucore.isa.load.fractals import FRACTAL_BYTES
from npucore.machine.core import Core
from npucore.numerics.dtypes import Array

_NAME = "init_const_value"
_PIPES_AND_UNITS = {
    Space.L1: (Pipe.MTE2, BLOCK_BYTES),
    Space.L0A: (Pipe.MTE1, FRACTAL_BYTES),
    Space.L0B: (Pipe.MTE1, FRACTAL_BYTES),
}


class Stripes(NamedTuple):
    """Lengths and gaps count blocks in L1, and fractals in L0A and L0B."""

    repeat_times: int
    block_num: int
    dst_gap: int


def init_const_value(core: Core, dst: Pointer, stripes: Stripes, value: Array) -> None:
    if dst.space not in _PIPES_AND_UNITS:
        core.fail(
            Kind.BAD_PARAMETER,
            f"{_NAME} fills L1, L0A or L0B, not {dst.space}",
            "duplicate fills the unified buffer",
        )
    if dst.space not in core.kind.spaces:
        core.skip(_NAME)
        return
    core.require(_NAME, f"{dst.element}:{dst.space}")
    pipe, unit = _PIPES_AND_UNITS[dst.space]
    ranges = dict.fromkeys(Stripes._fields, (0, 32767))
    if not core.launch.chip.offers(Feature.BLOCK_NUM, _NAME):
        if stripes.dst_gap or stripes.block_num * unit not in (0, FRACTAL_BYTES):
            core.report(
                Kind.NOT_PORTABLE,
                f"on {core.launch.chip.soc.name}, {_NAME} ignores block_num and dst_gap: "
                "each repeat fills the next 512 bytes",
                "give the length in repeat_times alone",
            )
        stripes, unit = Stripes(stripes.repeat_times, 1, 0), FRACTAL_BYTES
        ranges["repeat_times"] = (0, 255)
    count, blocks, gap = stripes
    if fields_fit(core, _NAME, stripes, ranges) and count and blocks:
        write = rows(dst, count, blocks * unit, (blocks + gap) * unit)
        core.issue(_NAME, pipe, Flow.LANES, partial(move, value), (), (write,))


OPS = (Op(_NAME, init_const_value),)
