"""`fixpipe`: from L0C to GM or L1, converting type and layout on the way."""

from collections.abc import Iterator
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.instructions import Effect, Flow
from npucore.contract.operands import Operand, Span
from npucore.isa.copy.atomics import store
from npucore.isa.cube.fractals import SIDE
from npucore.isa.cube.registers import NdBatch, QuantWord
from npucore.isa.cube.unit_flags import in_turn
from npucore.isa.fields import MAX_UINT12, MAX_UINT16, MAX_UINT32, fields_fit
from npucore.isa.operands import covers_twice, move, require_space
from npucore.machine.context import Context
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction
from npucore.numerics.dtypes import FLOAT32, UINT64, Array, DType
from npucore.numerics.quantization import narrow, quantize
from npucore.support.errors import NotModelledError


class CO2Layout(IntEnum):
    NZ = 0
    ROW_MAJOR = 1
    COLUMN_MAJOR = 2


class QuantModes(IntEnum):
    NoQuant = 0
    F322F16 = 1
    F322BF16 = 2
    DEQF16 = 3
    VDEQF16 = 4
    QF322B8_PRE = 5
    VQF322B8_PRE = 6
    REQ8 = 7
    VREQ8 = 8


_ONE_WORD = (QuantModes.DEQF16, QuantModes.QF322B8_PRE, QuantModes.REQ8)
_WORD_PER_COLUMN = (QuantModes.VDEQF16, QuantModes.VQF322B8_PRE, QuantModes.VREQ8)
# Sums have four bytes.
_ROW_BYTES = SIDE * 4


class FixpipeParamsV220(NamedTuple):
    """An m by n matrix in L0C, whose groups of 16 columns start `src_stride` rows apart.

    `dst_stride` is a row's pitch in elements for ROW_MAJOR, and a group's pitch in blocks of 32
    bytes for NZ. `src_nd_stride` counts fractals and `dst_nd_stride` elements.
    """

    n_size: int
    m_size: int
    src_stride: int
    dst_stride: int
    quant_pre: QuantModes = QuantModes.NoQuant
    deq_scalar: int = 0
    nd_num: int = 1
    src_nd_stride: int = 0
    dst_nd_stride: int = 0
    relu_en: bool = False
    unit_flag: int = 0
    is_channel_split: bool = False


class DataCopyCO12DstParams(NamedTuple):
    """As `FixpipeParamsV220`, with the scale from `set_fix_pipe_pre_quant_flag`."""

    n_size: int
    m_size: int
    dst_stride: int
    src_stride: int
    quant_pre: QuantModes = QuantModes.NoQuant
    relu_pre: int = 0
    channel_split: bool = False
    nz2nd_en: bool = False


@instruction("fixpipe", Pipe.FIX)
def fixpipe(
    core: Decoder,
    dst: Operand,
    src: Operand,
    words: Operand | None,
    params: FixpipeParamsV220,
    layout: CO2Layout = CO2Layout.ROW_MAJOR,
) -> None:
    """Set the registers and transfer. `words` is the `cbuf_workspace`: a scale for each column."""
    if layout is CO2Layout.COLUMN_MAJOR:
        core.require("fixpipe", layout.name)
    mode, row_major = params.quant_pre, layout is CO2Layout.ROW_MAJOR
    count = params.nd_num if row_major else 1
    params = params._replace(nd_num=count, deq_scalar=params.deq_scalar % 2**64)
    if count <= 1:
        params = params._replace(src_nd_stride=0, dst_nd_stride=0)
    if row_major:
        core.write(NdBatch(count, params.src_nd_stride, params.dst_nd_stride))
    if mode in _ONE_WORD:
        core.write(QuantWord(params.deq_scalar))
    _require_words(core, mode, words)
    # Ascend C drains the pipe after it has set the registers, on every route but this one.
    if dst.space is Space.GM or words is not None:
        core.barrier(Pipe.FIX)
    _transfer(core, "fixpipe", dst, src, words, params, row_major)


@instruction("data_copy_l0c", Pipe.FIX)
def data_copy_l0c(core: Decoder, dst: Operand, src: Operand, params: DataCopyCO12DstParams) -> None:
    """The bare instruction, which finds its scale and its batch in the registers."""
    n, m, dst_stride, src_stride, mode, relu, split, row_major = params
    if relu not in (0, 1):
        core.refuse(f"[[data_copy]] takes a [[relu_pre]] of 0 or 1, not {relu}")
    if mode in _WORD_PER_COLUMN:
        raise NotModelledError(
            f"[[data_copy]] with {mode.name} needs SetFixPipeConfig, which is not modelled; "
            "use [[fixpipe]] with a [[cbuf_workspace]]"
        )
    word = core.read(QuantWord).word if mode in _ONE_WORD else 0
    if word is None:
        core.refuse(
            f"[[data_copy]] with {mode.name} has no scale: the kernel has not set one",
            "call [[set_fix_pipe_pre_quant_flag]] first",
        )
    batch = core.read(NdBatch) if row_major else NdBatch(1)
    if batch.nd_num is None:
        core.report(
            Kind.NOT_PORTABLE,
            "[[data_copy]] with [[nz2nd_en]] takes its number of matrices from a register that "
            "the kernel has not set; here it moves one",
            "use [[fixpipe]], which sets that register",
        )
        batch = NdBatch(1)
    job = FixpipeParamsV220(n, m, src_stride, dst_stride, mode, word, **vars(batch))
    job = job._replace(relu_en=bool(relu), is_channel_split=split)
    _transfer(core, "data_copy", dst, src, None, job, row_major)


def _require_words(core: Decoder, mode: QuantModes, words: Operand | None) -> None:
    if (words is None) == (mode in _WORD_PER_COLUMN):
        modes = ", ".join(each.name for each in _WORD_PER_COLUMN)
        core.refuse(
            f"[[fixpipe]] with {mode.name} {'takes no' if words else 'needs a'} [[cbuf_workspace]]",
            f"a tensor of one word per column goes with {modes}",
        )
    if words is None:
        return
    require_space(core, "fixpipe", "cbuf_workspace", words, Space.L1)
    if words.element is not UINT64:
        core.refuse(f"[[fixpipe]] needs a uint64 [[cbuf_workspace]], not {words.element}")


def _transfer(
    core: Decoder,
    name: str,
    dst: Operand,
    src: Operand,
    words: Operand | None,
    job: FixpipeParamsV220,
    row_major: bool,
) -> None:
    require_space(core, name, "src", src, Space.L0C)
    core.path(name, Space.L0C, dst.space)
    core.require("fixpipe", f"{src.element}>{dst.element}:{job.quant_pre.name}")
    ranges = {
        "n_size": MAX_UINT12,
        "m_size": 8192 if row_major else MAX_UINT16,
        "src_stride": MAX_UINT16,
        "dst_stride": MAX_UINT32,
        "nd_num": MAX_UINT16,
        "src_nd_stride": 512,
        "dst_nd_stride": MAX_UINT16,
    }
    if not (job.n_size and job.m_size and job.nd_num and fields_fit(core, name, job, ranges)):
        return
    if problem := _conflict(dst, src, job, row_major):
        core.refuse(f"[[{name}]] {problem}")
    pieces = list(_pieces(dst, src, words, job, row_major))
    too_narrow = row_major and job.m_size > 1 and job.dst_stride < job.n_size
    if too_narrow or any(covers_twice(write) for _, write in pieces):
        core.report(
            Kind.BAD_PARAMETER,
            f"[[{name}]] writes some bytes twice, in no defined order: its strides are too small",
            "[[dst_stride]] counts elements of a row in ND, and blocks of 32 bytes in NZ",
        )
    if job.quant_pre in _ONE_WORD:
        _check_scales(core, name, job.deq_scalar)
    flow, effect = _conversion(job, dst.element, dst.element in core.saturating)
    with in_turn(core, name, Pipe.FIX, job.unit_flag, [reads[0] for reads, _ in pieces]):
        for reads, write in pieces:
            if words is not None:
                core.then(lambda core, scales: _check_scales(core, name, scales.load()), reads[1])
            store(core, name, Pipe.FIX, flow, effect, reads, write)


def _check_scales(core: Context, name: str, words: int | Array) -> None:
    """The reference rules out Inf, NaN and subnormal scales. A small integer is the last kind."""
    magnitudes = words & 0x7FFFFFFF
    abnormal = (magnitudes < 0x00800000) | (magnitudes >= 0x7F800000)
    # Unwritten words are a finding of their own.
    if np.any(abnormal & (magnitudes != 0) & (words != 2**64 - 1)):
        core.report(
            Kind.NOT_PORTABLE,
            f"[[{name}]] has a scale whose bits are not a normal float32, so a card may differ",
            "the low 32 bits of the word are the scale's bits: 0x40000000 for 2.0, not 2",
        )


def _conflict(dst: Operand, src: Operand, job: FixpipeParamsV220, row_major: bool) -> str | None:
    """What the hardware cannot do about this transfer, if anything."""
    if not job.dst_stride:
        return "needs a [[dst_stride]] above 0"
    if dst.space is Space.L1 and row_major:
        return "writes only the NZ layout to L1"
    if dst.space is Space.L1 and dst.element is src.element:
        return f"cannot write {dst.element} to L1: choose a [[quant_pre]] that narrows it"
    if job.is_channel_split and (row_major or job.unit_flag or dst.element is not FLOAT32):
        return "splits channels only for float32 in the NZ layout, and without a [[unit_flag]]"
    step = SIDE // 2 if job.is_channel_split else SIDE
    if not row_major and job.n_size % step:
        return (
            f"needs an [[n_size]] that is a multiple of {step} for the NZ layout, not {job.n_size}"
        )
    return None


def _pieces(
    dst: Operand, src: Operand, words: Operand | None, job: FixpipeParamsV220, row_major: bool
) -> Iterator[tuple[tuple[Span, ...], Span]]:
    """The reads and the write for the whole groups of columns, and then for the rest.

    Their axes are the matrix, the row, the group, the half of the group and the lane.
    """
    size = dst.element.size
    slab, pitch = job.src_stride * _ROW_BYTES, job.dst_stride * BLOCK_BYTES
    # Per side: the strides of a row, of a group of columns and of half a group.
    if row_major:
        halves, lanes = 1, SIDE
        source, destination = (_ROW_BYTES, slab, 0), (job.dst_stride * size, SIDE * size, 0)
    elif job.is_channel_split:
        halves, lanes = 2, SIDE // 2
        source, destination = (_ROW_BYTES, slab, BLOCK_BYTES), (BLOCK_BYTES, 2 * pitch, pitch)
    elif size == 1:
        # Two fractals merge, so that a row fills a block.
        halves, lanes = 2, SIDE
        source, destination = (_ROW_BYTES, 2 * slab, slab), (BLOCK_BYTES, pitch, SIDE)
    else:
        halves, lanes = 1, SIDE
        source, destination = (_ROW_BYTES, slab, 0), (SIDE * size, pitch, 0)
    groups, rest = divmod(job.n_size, halves * lanes)
    for first, columns, dst_row in (
        (0, (groups, halves, lanes), destination[0]),
        (groups, (1, 1, rest), destination[0] if row_major else rest * size),
    ):
        if not all(columns):
            continue
        shape = (job.nd_num, job.m_size, *columns)
        reading = (job.src_nd_stride * SIDE * _ROW_BYTES, *source, 4)
        writing = (job.dst_nd_stride * size, dst_row, *destination[1:], size)
        reads = [src.moved(first * source[1]).strided(shape, reading, _ROW_BYTES)]
        if words is not None:
            strides = (halves * lanes * UINT64.size, lanes * UINT64.size, UINT64.size)
            reads.append(words.moved(first * strides[0]).strided(columns, strides))
        alignment = size if row_major else BLOCK_BYTES
        yield tuple(reads), dst.moved(first * destination[1]).strided(shape, writing, alignment)


def _conversion(job: FixpipeParamsV220, element: DType, clamp: bool) -> tuple[Flow, Effect]:
    if job.quant_pre is QuantModes.NoQuant and not job.relu_en:
        return Flow.COPY, move
    convert = partial(quantize, element=element, relu=job.relu_en, clamp=clamp)
    if job.quant_pre in _ONE_WORD:
        convert = partial(convert, words=job.deq_scalar)
    elif job.quant_pre not in _WORD_PER_COLUMN:
        convert = partial(narrow, element=element, relu=job.relu_en, clamp=clamp)

    def effect(*operands: Array) -> None:
        operands[-1][...] = convert(*operands[:-1])

    return Flow.LANES, effect
