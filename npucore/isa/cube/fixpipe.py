"""`fixpipe`: from L0C to GM or L1, converting type and layout on the way."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache, partial
from math import prod
from typing import NamedTuple

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.instructions import Effect, Flow, Op
from npucore.contract.layout import Layout
from npucore.contract.operands import Access, Pointer
from npucore.isa.copy.atomics import AtomicMode
from npucore.isa.copy.operands import fits, move
from npucore.isa.cube.fractals import SIDE, require_space
from npucore.isa.cube.registers import CubeRegisters
from npucore.isa.cube.unit_flags import UnitFlags
from npucore.machine.core import Core
from npucore.numerics.dtypes import FLOAT32, UINT64, Array, DType
from npucore.numerics.quantization import narrow, quantize
from npucore.support.errors import NotModelledError

_ONE_WORD = frozenset({"DEQF16", "QF322B8_PRE", "REQ8"})
_WORD_PER_COLUMN = frozenset({"VDEQF16", "VQF322B8_PRE", "VREQ8"})
_SINGLE_MATRIX = (1, 0, 0)
# Sums have four bytes.
_ROW_BYTES = SIDE * 4


class Transfer(NamedTuple):
    """What to take out of L0C, and how. The units are those of `FixpipeParamsV220`."""

    n: int
    m: int
    src_stride: int
    dst_stride: int
    mode: str
    relu: bool
    row_major: bool
    channel_split: bool
    unit_flag: int = 0


class _Piece(NamedTuple):
    """Columns from `first` on, as (matrix, row, group, half of the group, lane) on both sides."""

    first: int
    src_offset: int
    source: Layout
    dst_offset: int
    destination: Layout


def fixpipe(
    core: Core,
    dst: Pointer,
    src: Pointer,
    job: Transfer,
    batch: tuple[int, int, int],
    word: int,
    words: Pointer | None,
) -> None:
    """Set the registers and transfer, as Ascend C's Fixpipe does."""
    registers = core.state(CubeRegisters)
    if job.row_major:
        registers.batch = batch
    if job.mode in _ONE_WORD:
        registers.quant_word = word
    if (words is None) == (job.mode in _WORD_PER_COLUMN):
        core.fail(
            Kind.BAD_PARAMETER,
            f"fixpipe with {job.mode} {'needs a' if words is None else 'takes no'} cbuf_workspace",
            f"a tensor of one word per column goes with {', '.join(sorted(_WORD_PER_COLUMN))}",
        )
    if words is not None:
        require_space(core, "fixpipe", "cbuf_workspace", words, Space.L1)
        if words.element is not UINT64:
            core.fail(
                Kind.BAD_PARAMETER, f"fixpipe needs a uint64 cbuf_workspace, not {words.element}"
            )
    # Ascend C drains the pipe after it has set the registers, on every route but this one.
    if dst.space is Space.GM or words is not None:
        core.barrier(Pipe.FIX)
    _transfer(core, "fixpipe", dst, src, job, words)


def data_copy_l0c(core: Core, dst: Pointer, src: Pointer, job: Transfer) -> None:
    """The bare instruction, which finds its scale and batch in the registers."""
    registers = core.state(CubeRegisters)
    if job.mode in _WORD_PER_COLUMN:
        raise NotModelledError(
            f"data_copy with {job.mode} needs SetFixPipeConfig, which pyasc lacks; "
            "use fixpipe with a cbuf_workspace"
        )
    if job.mode in _ONE_WORD and registers.quant_word is None:
        core.fail(
            Kind.BAD_PARAMETER,
            f"data_copy with {job.mode} has no scale: the kernel has not set one",
            "call set_fix_pipe_pre_quant_flag first",
        )
    if job.row_major and registers.batch is None:
        core.report(
            Kind.NOT_PORTABLE,
            "data_copy with nz2nd_en takes its number of matrices from a register that the "
            "kernel has not set; here it moves one",
            "use fixpipe, which sets that register",
        )
    _transfer(core, "data_copy", dst, src, job, None)


def _transfer(
    core: Core, name: str, dst: Pointer, src: Pointer, job: Transfer, words: Pointer | None
) -> None:
    require_space(core, name, "src", src, Space.L0C)
    core.path(name, Space.L0C, dst.space)
    core.require("fixpipe", f"{src.element.name}>{dst.element.name}:{job.mode}")
    registers = core.state(CubeRegisters)
    batch = (job.row_major and registers.batch) or _SINGLE_MATRIX
    if not (job.n and job.m and batch[0] and _in_range(core, name, job, batch)):
        return
    if problem := _conflict(dst, src, job):
        core.fail(Kind.BAD_PARAMETER, f"{name} {problem}")
    pieces, overlaps = _plan(job, batch, dst.element.size)
    if overlaps:
        core.report(
            Kind.BAD_PARAMETER,
            f"{name} writes some bytes twice, in no defined order: its strides are too small",
            "dst_stride counts elements of a row in ND, and blocks of 32 bytes in NZ",
        )
    if job.mode in _ONE_WORD:
        _check_scales(core, name, registers.quant_word or 0)
    flow, effect = _conversion(core, dst.element, job, registers.quant_word or 0)
    issue = core.state(AtomicMode).issue if dst.space is Space.GM else core.issue
    alignment = dst.element.size if job.row_major else BLOCK_BYTES
    sources = [
        src.moved(piece.src_offset).shaped(piece.source, BLOCK_BYTES * 2) for piece in pieces
    ]
    turn: AbstractContextManager[None] = nullcontext()
    if job.unit_flag:
        turn = core.state(UnitFlags).turn(name, Pipe.FIX, job.unit_flag, sources)
    with turn:
        for piece, source in zip(pieces, sources, strict=True):
            reads = (source,) if words is None else (source, _words_of(words, piece))
            if words is not None:
                _check_scales(core, name, reads[-1].load())
            write = dst.moved(piece.dst_offset).shaped(piece.destination, alignment)
            issue(name, Pipe.FIX, flow, effect, reads, (write,))


def _in_range(core: Core, name: str, job: Transfer, batch: tuple[int, int, int]) -> bool:
    fields = [
        ("n_size", job.n, 4095),
        ("m_size", job.m, 8192 if job.row_major else 0xFFFF),
        ("src_stride", job.src_stride, 0xFFFF),
        ("dst_stride", job.dst_stride, 0xFFFFFFFF),
        ("nd_num", batch[0], 0xFFFF),
    ]
    if batch[0] > 1:
        fields += [("src_nd_stride", batch[1], 512), ("dst_nd_stride", batch[2], 0xFFFF)]
    return all(fits(core, name, *field) for field in fields)


def _check_scales(core: Core, name: str, words: int | Array) -> None:
    """The reference rules out Inf, NaN and subnormal scales. A small integer is the last kind."""
    magnitudes = words & 0x7FFFFFFF
    abnormal = (magnitudes < 0x00800000) | (magnitudes >= 0x7F800000)
    # Unwritten words are a finding of their own.
    if np.any(abnormal & (magnitudes != 0) & (words != 2**64 - 1)):
        core.report(
            Kind.NOT_PORTABLE,
            f"{name} has a scale whose bits are not a normal float32, so a card may differ",
            "the low 32 bits of the word are the scale's bits: 0x40000000 for 2.0, not 2",
        )


def _conflict(dst: Pointer, src: Pointer, job: Transfer) -> str | None:
    """What the hardware cannot do about this transfer, if anything."""
    if not job.dst_stride:
        return "needs a dst_stride above 0"
    if dst.space is Space.L1 and job.row_major:
        return "writes only the NZ layout to L1"
    if dst.space is Space.L1 and dst.element is src.element:
        return f"cannot write {dst.element} to L1: choose a quant_pre that narrows it"
    if job.channel_split and (job.row_major or job.unit_flag or dst.element is not FLOAT32):
        return "splits channels only for float32 in the NZ layout, and without a unit_flag"
    step = SIDE // 2 if job.channel_split else SIDE
    if not job.row_major and job.n % step:
        return f"needs an n_size that is a multiple of {step} for the NZ layout, not {job.n}"
    return None


@lru_cache(maxsize=256)
def _plan(job: Transfer, batch: tuple[int, int, int], size: int) -> tuple[list[_Piece], bool]:
    """The transfer as strided pieces, and whether any of them writes a byte twice."""
    pieces = list(_pieces(job, batch, size))
    runs = [piece.destination.runs for piece in pieces]
    covered = sum(int((stops - starts).sum()) for starts, stops in runs)
    too_narrow = job.row_major and job.m > 1 and job.dst_stride < job.n
    return pieces, too_narrow or covered < sum(prod(p.destination.shape) * size for p in pieces)


def _pieces(job: Transfer, batch: tuple[int, int, int], size: int) -> Iterator[_Piece]:
    """The whole groups of columns, then the rest."""
    slab, pitch = job.src_stride * _ROW_BYTES, job.dst_stride * BLOCK_BYTES
    # Per side: the strides of a row, of a group of columns and of half a group.
    if job.row_major:
        halves, lanes = 1, SIDE
        source, destination = (_ROW_BYTES, slab, 0), (job.dst_stride * size, SIDE * size, 0)
    elif job.channel_split:
        halves, lanes = 2, SIDE // 2
        source, destination = (_ROW_BYTES, slab, BLOCK_BYTES), (BLOCK_BYTES, 2 * pitch, pitch)
    elif size == 1:
        # Two fractals merge, so that a row fills a block.
        halves, lanes = 2, SIDE
        source, destination = (_ROW_BYTES, 2 * slab, slab), (BLOCK_BYTES, pitch, SIDE)
    else:
        halves, lanes = 1, SIDE
        source, destination = (_ROW_BYTES, slab, 0), (SIDE * size, pitch, 0)
    count, src_step, dst_step = batch

    def piece(group: int, columns: tuple[int, int, int], dst_row: int) -> _Piece:
        shape = (count, job.m, *columns)
        return _Piece(
            group * halves * lanes,
            group * source[1],
            Layout.strided(shape, (src_step * SIDE * _ROW_BYTES, *source, 4), 4),
            group * destination[1],
            Layout.strided(shape, (dst_step * size, dst_row, *destination[1:], size), size),
        )

    groups, rest = divmod(job.n, halves * lanes)
    if groups:
        yield piece(0, (groups, halves, lanes), destination[0])
    if rest:
        yield piece(groups, (1, 1, rest), destination[0] if job.row_major else rest * size)


def _words_of(words: Pointer, piece: _Piece) -> Access:
    _, _, groups, halves, lanes = piece.source.shape
    size = UINT64.size
    strides = (halves * lanes * size, lanes * size, size)
    return words.moved(piece.first * size).strided((groups, halves, lanes), strides)


def _conversion(core: Core, element: DType, job: Transfer, word: int) -> tuple[Flow, Effect]:
    clamp = element in core.saturating
    if job.mode == "NoQuant" and not job.relu:
        return Flow.COPY, move
    convert = partial(quantize, element=element, relu=job.relu, clamp=clamp)
    if job.mode in _ONE_WORD:
        convert = partial(convert, words=word)
    elif job.mode not in _WORD_PER_COLUMN:
        convert = partial(narrow, element=element, relu=job.relu, clamp=clamp)

    def effect(*operands: Array) -> None:
        operands[-1][...] = convert(*operands[:-1])

    return Flow.LANES, effect


OPS = (Op("fixpipe", fixpipe, Pipe.FIX), Op("data_copy_l0c", data_copy_l0c, Pipe.FIX))
