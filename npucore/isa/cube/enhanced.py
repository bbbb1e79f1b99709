"""The enhanced `data_copy`: between L0C and UB, on a core that has both."""

from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.instructions import Flow
from npucore.contract.operands import Operand, Pointer, Span
from npucore.isa.borrowing import pulse
from npucore.isa.convert.dequantize import overwrite_scale
from npucore.isa.copy.bursts import BURST_RANGES, DataCopyParams, data_copy
from npucore.isa.cube.fractals import SIDE
from npucore.isa.fields import fields_fit, fits
from npucore.isa.operands import move
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction
from npucore.numerics.dtypes import INT8, UINT32, Array, DType
from npucore.numerics.quantization import RELU_BIT, SIGNED_BIT, dequantize, narrow
from npucore.numerics.sizes import ceil_div
from npucore.support.errors import NotModelledError


class BlockMode(IntEnum):
    BLOCK_MODE_NORMAL = 0
    BLOCK_MODE_MATRIX = 1
    BLOCK_MODE_VECTOR = 2
    BLOCK_MODE_SMALL_CHANNEL = 3
    BLOCK_MODE_DEPTHWISE = 4


class DeqScale(IntEnum):
    DEQ_NONE = 0
    DEQ = 1
    VDEQ = 2
    DEQ8 = 3
    VDEQ8 = 4
    DEQ16 = 5
    VDEQ16 = 6


class pad_t(IntEnum):  # noqa: N801
    PAD_NONE = 0
    PAD_MODE1 = 1
    PAD_MODE2 = 2
    PAD_MODE3 = 3
    PAD_MODE4 = 4
    PAD_MODE5 = 5
    PAD_MODE6 = 6
    PAD_MODE7 = 7
    PAD_MODE8 = 8


class DataCopyEnhancedParams(NamedTuple):
    """The unit and the conversion of a copy between L0C and UB. Other paths have no use for it."""

    block_mode: BlockMode = BlockMode.BLOCK_MODE_NORMAL
    deq_scale: DeqScale = DeqScale.DEQ_NONE
    deq_value_in: int = 0
    # For 8-bit results: fill the first half of each block, the second half, or all of it.
    sid_store_mode_in: int = 0
    is_relu_in: bool = False
    pad_mode_in: pad_t = pad_t.PAD_NONE
    # What `pad_mode_in` would pad with. It has no effect under PAD_NONE, the one modelled mode.
    pad_value_in: int = 0


_NAME, _OP = "data_copy", "data_copy_enhanced"
# How many rows of each fractal move.
_ROWS = {BlockMode.BLOCK_MODE_MATRIX: SIDE, BlockMode.BLOCK_MODE_VECTOR: 1}
_SECOND_HALF, _PACKED = 1, 2


@instruction(_OP)
def data_copy_enhanced(
    core: Decoder, dst: Operand, src: Operand, params: DataCopyParams, extra: DataCopyEnhancedParams
) -> None:
    """Move fractals, or their first rows, and convert them. On other paths it is `data_copy`."""
    if {dst.space, src.space} != {Space.L0C, Space.UB}:
        core.then(lambda _, to, source: data_copy(to, source, params), dst, src)
        return
    pipe = core.path(_NAME, src.space, dst.space)
    if pipe is None:
        return
    rows = _ROWS.get(extra.block_mode)
    if rows is None:
        core.refuse(
            f"[[data_copy]] from {src.space} to {dst.space} cannot use {extra.block_mode.name}",
            "use BLOCK_MODE_MATRIX or BLOCK_MODE_VECTOR",
        )
    if extra.pad_mode_in is not pad_t.PAD_NONE:
        raise NotModelledError("the [[pad_mode]] of DataCopyEnhancedParams is reserved")
    outward, scales = src.space is Space.L0C, extra.deq_scale is not DeqScale.DEQ_NONE
    if not outward and (extra.is_relu_in or scales):
        raise NotModelledError(
            "[[data_copy]] into L0C with ReLU or a [[deq_scale]] is not modelled"
        )
    core.require(_OP, f"{src.element}>{dst.element}:{extra.deq_scale.name if outward else 'in'}")
    convert = _conversion(core, dst.element, src.element, extra)
    store_mode = extra.sid_store_mode_in if dst.element.size == 1 else _PACKED
    shape = (params.block_count, params.block_len, rows, SIDE)
    if not (
        fields_fit(core, _NAME, params, BURST_RANGES)
        and fits(core, _NAME, "[[sid_store_mode]]", store_mode, _PACKED)
        and all(shape)
    ):
        return
    if scales:
        # The library passes the word through the register of set_deq_scale.
        overwrite_scale(core, _NAME)
        pulse(core, Pipe.S, Pipe.V)
    if outward:
        read = _in_l0c(src, shape, params.src_stride)
        write = _in_ub(core, dst, shape, params.dst_stride, store_mode)
    else:
        read = _in_ub(core, src, shape, params.src_stride, _PACKED)
        write = _in_l0c(dst, shape, params.dst_stride)
    if convert is None:
        core.issue(_NAME, pipe, Flow.COPY, move, (read,), (write,))
    else:
        core.issue(_NAME, pipe, Flow.LANES, lambda a, out: move(convert(a), out), (read,), (write,))


def _in_l0c(tensor: Operand, shape: tuple[int, ...], gap: int) -> Span:
    size = tensor.element.size
    fractal = SIDE * SIDE * size
    return tensor.strided(shape, ((shape[1] + gap) * fractal, fractal, SIDE * size, size), fractal)


def _in_ub(
    core: Decoder, tensor: Operand, shape: tuple[int, ...], gap: int, store_mode: int
) -> Span:
    size = tensor.element.size
    row = SIDE * size if store_mode == _PACKED else BLOCK_BYTES
    unit = shape[2] * row
    burst = (ceil_div(shape[1] * unit, BLOCK_BYTES) + gap) * BLOCK_BYTES
    if store_mode == _SECOND_HALF and core.ask(_starts_block, tensor):
        return tensor.moved(SIDE).strided(shape, (burst, unit, row, size), SIDE)
    return tensor.strided(shape, (burst, unit, row, size))


def _starts_block(pointer: Pointer) -> bool:
    return not pointer.address % BLOCK_BYTES


def _conversion(
    core: Decoder, element: DType, source: DType, extra: DataCopyEnhancedParams
) -> Callable[[Array], Array] | None:
    """What becomes of the elements, or None if their bits stay."""
    mode, word, relu = extra.deq_scale, extra.deq_value_in % 2**64, extra.is_relu_in
    clamp = element in core.saturating
    if mode is DeqScale.DEQ_NONE:
        if relu and source is UINT32:
            core.refuse("[[data_copy]] has no ReLU for uint32")
        if element is source and not relu:
            return None
        return partial(narrow, element=element, relu=relu, clamp=clamp)
    if mode in (DeqScale.VDEQ, DeqScale.VDEQ8, DeqScale.VDEQ16):
        raise NotModelledError(
            f"[[data_copy]] with {mode.name} reads its scales from deqTensorAddr, "
            "which is not modelled"
        )
    if mode is DeqScale.DEQ:
        if not core.chip.offers(Feature.HALF_SCALE_IN_WORD, _OP):
            raise NotModelledError("this SoC's source of the scale for DEQ is unknown; use DEQ16")
        scale = np.uint16(word & 0xFFFF).view(np.float16).astype(np.float32)
        return lambda sums: narrow(sums.astype(np.float32) * scale, element, relu=relu, clamp=clamp)
    if word & RELU_BIT and not relu:
        core.report(
            Kind.NOT_PORTABLE,
            "[[data_copy]] has the ReLU bit of [[deq_value_in]] on, but [[is_relu_in]] off; "
            "here ReLU applies",
            "set both or neither",
        )
    word |= RELU_BIT * relu
    if element is INT8:
        word |= SIGNED_BIT
    return partial(dequantize, word=word, element=element, clamp=clamp)
