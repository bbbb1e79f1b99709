"""The enhanced `data_copy`: between L0C and UB, on a core that has both."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.instructions import Flow, Op
from npucore.contract.operands import Access, Pointer
from npucore.isa.convert.dequantize import overwrite_scale
from npucore.isa.copy.operands import Bursts, bursts_fit, fits, move
from npucore.isa.cube.fractals import SIDE
from npucore.machine.core import Core
from npucore.numerics.dtypes import INT8, UINT32, Array, DType
from npucore.numerics.quantization import RELU_BIT, SIGNED_BIT, dequantize, narrow
from npucore.numerics.sizes import ceil_div
from npucore.support.errors import NotModelledError

_NAME = "data_copy"
_OP = "data_copy_enhanced"
_MAX_FIELD = 0xFFFF
# By block mode: how many rows of each fractal move.
_ROWS = {"MATRIX": SIDE, "VECTOR": 1}
_PACKED = 2


class Enhancement(NamedTuple):
    """What a copy does beyond moving bytes."""

    block_mode: str
    scaling: str
    word: int
    # For 8-bit results: fill the first half of each block, the second half, or all of it.
    store_mode: int
    relu: bool
    pads: bool


def data_copy_enhanced(
    core: Core, dst: Pointer, src: Pointer, bursts: Bursts, extra: Enhancement
) -> None:
    if {dst.space, src.space} != {Space.L0C, Space.UB}:
        # The hardware has no use for the extra fields here.
        core.ops[_NAME](core, dst, src, bursts)
        return
    pipe = core.path(_NAME, src.space, dst.space)
    if pipe is None:
        return
    rows = _ROWS.get(extra.block_mode)
    if rows is None:
        core.fail(
            Kind.BAD_PARAMETER,
            f"data_copy from {src.space} to {dst.space} cannot use BLOCK_MODE_{extra.block_mode}",
            "use BLOCK_MODE_MATRIX or BLOCK_MODE_VECTOR",
        )
    if extra.pads:
        raise NotModelledError("the pad_mode of DataCopyEnhancedParams is reserved")
    outward = src.space is Space.L0C
    variant = f"{src.element.name}>{dst.element.name}"
    if outward:
        core.require(_OP, f"{variant}:{extra.scaling}")
    elif extra.relu or extra.scaling != "DEQ_NONE":
        raise NotModelledError("data_copy into L0C with ReLU or a deq_scale is not modelled")
    else:
        core.require(_OP, f"{variant}:in")
    convert = _conversion(core, dst.element, src.element, extra)
    store_mode = extra.store_mode if dst.element.size == 1 else _PACKED
    if not (
        bursts_fit(core, _NAME, bursts, _MAX_FIELD, _MAX_FIELD)
        and fits(core, _NAME, "sid_store_mode", store_mode, _PACKED)
        and bursts.block_count
        and bursts.block_len
    ):
        return
    if extra.scaling != "DEQ_NONE":
        # The library passes the word through the register of set_deq_scale.
        overwrite_scale(core, _NAME)
        core.events[Pipe.S, Pipe.V].pulse()
    shape = (bursts.block_count, bursts.block_len, rows, SIDE)
    if outward:
        read = _in_l0c(src, shape, bursts.src_gap)
        write = _in_ub(dst, shape, bursts.dst_gap, store_mode)
    else:
        read = _in_ub(src, shape, bursts.src_gap, _PACKED)
        write = _in_l0c(dst, shape, bursts.dst_gap)
    if convert is None:
        core.issue(_NAME, pipe, Flow.COPY, move, (read,), (write,))
    else:
        core.issue(_NAME, pipe, Flow.LANES, lambda a, out: move(convert(a), out), (read,), (write,))


def _in_l0c(pointer: Pointer, shape: tuple[int, ...], gap: int) -> Access:
    size = pointer.element.size
    fractal = SIDE * SIDE * size
    return pointer.strided(shape, ((shape[1] + gap) * fractal, fractal, SIDE * size, size), fractal)


def _in_ub(pointer: Pointer, shape: tuple[int, ...], gap: int, store_mode: int) -> Access:
    size = pointer.element.size
    row = SIDE * size if store_mode == _PACKED else BLOCK_BYTES
    unit = shape[2] * row
    burst = (ceil_div(shape[1] * unit, BLOCK_BYTES) + gap) * BLOCK_BYTES
    if store_mode == 1 and not pointer.address % BLOCK_BYTES:
        return pointer.moved(SIDE).strided(shape, (burst, unit, row, size), SIDE)
    return pointer.strided(shape, (burst, unit, row, size))


def _conversion(
    core: Core, element: DType, source: DType, extra: Enhancement
) -> Callable[[Array], Array] | None:
    """What becomes of the elements, or None if their bits stay."""
    clamp = element in core.saturating
    if extra.scaling == "DEQ_NONE":
        if extra.relu and source is UINT32:
            core.fail(Kind.BAD_PARAMETER, "data_copy has no ReLU for uint32")
        if element is source and not extra.relu:
            return None
        return partial(narrow, element=element, relu=extra.relu, clamp=clamp)
    if extra.scaling.startswith("V"):
        raise NotModelledError(
            f"data_copy with {extra.scaling} reads its scales from deqTensorAddr, "
            "which pyasc cannot set"
        )
    if extra.scaling == "DEQ":
        if not core.launch.chip.offers(Feature.HALF_SCALE_IN_WORD, _OP):
            raise NotModelledError("this SoC's source of the scale for DEQ is unknown; use DEQ16")
        scale = np.uint16(extra.word & 0xFFFF).view(np.float16).astype(np.float32)
        return lambda sums: narrow(
            sums.astype(np.float32) * scale, element, relu=extra.relu, clamp=clamp
        )
    if extra.word & RELU_BIT and not extra.relu:
        core.report(
            Kind.NOT_PORTABLE,
            "data_copy has the ReLU bit of deq_value_in on, but is_relu_in off; here ReLU applies",
            "set both or neither",
        )
    word = extra.word | RELU_BIT * extra.relu
    if element is INT8:
        word |= SIGNED_BIT
    return partial(dequantize, word=word, element=element, clamp=clamp)


OPS = (Op(_OP, data_copy_enhanced),)
