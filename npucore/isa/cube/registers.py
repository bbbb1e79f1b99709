"""The registers that steer the cube and fixpipe."""

from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Op
from npucore.machine.core import Core


class CubeRegisters:
    """One core's settings. None means that the kernel has not written that register."""

    def __init__(self, core: Core) -> None:
        self.hf32 = False
        self.hf32_ties_to_zero = False
        self.quant_word: int | None = None
        # How many matrices NZ2ND moves, and their source and destination strides.
        self.batch: tuple[int, int, int] | None = None


def set_hf32_mode(core: Core, enabled: bool) -> None:
    core.state(CubeRegisters).hf32 = enabled


def set_hf32_trans_mode(core: Core, ties_to_zero: bool) -> None:
    core.state(CubeRegisters).hf32_ties_to_zero = ties_to_zero
    if ties_to_zero:
        doubt_hf32_ties(core)


def doubt_hf32_ties(core: Core) -> None:
    core.report(
        Kind.NOT_PORTABLE,
        "the vendor's pages disagree on whether this HF32 mode breaks ties towards zero or "
        "away from it; here they go towards zero",
        "pass False, which breaks ties to even",
    )


def set_mm_layout_transform(core: Core, rows_first: bool) -> None:
    """This picks the order in which the fractals are computed, which changes no result."""


def set_fix_pipe_pre_quant_flag(core: Core, word: int) -> None:
    core.state(CubeRegisters).quant_word = word


OPS = (
    Op("set_hf32_mode", set_hf32_mode),
    Op("set_hf32_trans_mode", set_hf32_trans_mode),
    Op("set_mm_layout_transform", set_mm_layout_transform),
    Op("set_fix_pipe_pre_quant_flag", set_fix_pipe_pre_quant_flag, Pipe.FIX),
)
