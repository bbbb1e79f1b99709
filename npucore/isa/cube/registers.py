"""The registers that steer the cube and fixpipe."""

from dataclasses import dataclass

from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe
from npucore.machine.context import Context, RegisterValue
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction


@dataclass(frozen=True)
class Hf32(RegisterValue):
    """Whether the cube rounds float32 inputs to HF32, and how."""

    enabled: bool = False
    ties_to_zero: bool = False


@dataclass(frozen=True)
class QuantWord(RegisterValue):
    """The scale and offset for all columns. None until the kernel sets it."""

    word: int | None = None


@dataclass(frozen=True)
class NdBatch(RegisterValue):
    """The matrices that one transfer to ND moves. `nd_num` is None until the kernel sets it."""

    nd_num: int | None = None
    # In fractals and in elements.
    src_nd_stride: int = 0
    dst_nd_stride: int = 0


@instruction("set_hf32_mode")
def set_hf32_mode(core: Decoder, hf32_mode: bool) -> None:
    """Make `mmad` round float32 inputs to 11 mantissa bits, or stop it."""
    core.write(Hf32(hf32_mode, core.read(Hf32).ties_to_zero))


@instruction("set_hf32_trans_mode")
def set_hf32_trans_mode(core: Decoder, trans_mode: bool) -> None:
    """Make HF32 rounding break ties towards zero (True) or to even (False)."""
    core.write(Hf32(core.read(Hf32).enabled, trans_mode))
    if trans_mode:
        report_hf32_ties(core)


@instruction("set_mm_layout_transform")
def set_mm_layout_transform(core: Decoder, mm_layout_mode: bool) -> None:
    """Choose the order in which `mmad` computes fractals. The result is the same."""


@instruction("set_fix_pipe_pre_quant_flag", Pipe.FIX)
def set_fix_pipe_pre_quant_flag(core: Decoder, config: int) -> None:
    """Set the quantisation word for `data_copy` with `DataCopyCO12DstParams`."""
    core.write(QuantWord(config % 2**64))


def report_hf32_ties(core: Context) -> None:
    core.report(
        Kind.NOT_PORTABLE,
        "the vendor's pages disagree on whether this HF32 mode breaks ties towards zero or "
        "away from it; here they go towards zero",
        "pass [[false]], which breaks ties to even",
    )
