"""`init_const_value`: filling the cube's input buffers with one number."""

from functools import partial

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.instructions import Effect, Flow
from npucore.contract.operands import Immediate, Operand
from npucore.isa.fields import MAX_UINT8, fits
from npucore.isa.load.fractals import FRACTAL_BYTES
from npucore.isa.operands import move, rows
from npucore.machine.core import Core
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction
from npucore.numerics.dtypes import Array

_NAME = "init_const_value"
_MAX_FIELD = 32767
_PIPES_AND_UNITS = {
    Space.L1: (Pipe.MTE2, BLOCK_BYTES),
    Space.L0A: (Pipe.MTE1, FRACTAL_BYTES),
    Space.L0B: (Pipe.MTE1, FRACTAL_BYTES),
}


@instruction(_NAME)
def fill_stripes(
    core: Decoder, dst: Operand, repeats: int, length: int, gap: int, value: Immediate
) -> None:
    """The length and the gap count blocks in L1, and fractals in L0A and L0B."""
    if dst.space not in _PIPES_AND_UNITS:
        core.refuse(
            f"[[{_NAME}]] fills L1, L0A or L0B, not {dst.space}",
            "[[duplicate]] fills the unified buffer",
        )
    if dst.space not in core.kind.spaces:
        core.skip(f"[[{_NAME}]]")
        return
    core.require(_NAME, f"{dst.element}:{dst.space}")
    pipe, unit = _PIPES_AND_UNITS[dst.space]
    max_repeats = _MAX_FIELD
    if not core.chip.offers(Feature.BLOCK_NUM, _NAME):
        if gap or length * unit not in (0, FRACTAL_BYTES):
            core.report(
                Kind.NOT_PORTABLE,
                f"on {core.chip.soc.name}, [[{_NAME}]] ignores [[block_num]] and [[dst_gap]]: "
                "each repeat fills the next 512 bytes",
                "give the length in [[repeat_times]] alone",
            )
        length, gap, unit, max_repeats = 1, 0, FRACTAL_BYTES, MAX_UINT8
    if (
        fits(core, _NAME, "[[repeat_times]]", repeats, max_repeats)
        and fits(core, _NAME, "[[block_num]]", length, _MAX_FIELD)
        and fits(core, _NAME, "[[dst_gap]]", gap, _MAX_FIELD)
        and repeats * length
    ):
        write = rows(dst, repeats, length * unit, (length + gap) * unit)
        core.issue(_NAME, pipe, Flow.LANES, _filler, (), (write,), scalars=(value,))


def _filler(core: Core, value: Array) -> Effect:
    return partial(move, value)
