"""Picking each lane from one of two sources by a bit."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe, Space
from npucore.contract.instructions import Effect, Flow, Traced, TracedEffect
from npucore.contract.operands import Access, Immediate, Operand, Pointer, Region, Span
from npucore.isa.borrowing import use_reserved
from npucore.isa.convert.compare_register import (
    Contents,
    current_contents,
    overwrite_compare_register,
    pack,
    unpack,
)
from npucore.isa.operands import require_one_type, require_unified_buffer
from npucore.isa.vector.lanes import REPEAT_BYTES, Lanes, Repeats, checked_strides
from npucore.isa.vector.masks import require_normal_mode, select_lanes
from npucore.isa.vector.overlap import check_no_feeding, find_overlap
from npucore.machine.context import Context
from npucore.machine.core import Core
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction
from npucore.numerics.dtypes import UINT8, UINT32, Array
from npucore.support.errors import NotModelledError

_NAME = "select"
# How many copies the library makes of the scalar, or of the selector's address.
_STAGED_ELEMENTS = 32
# Reads bits and uses none of them yet.
_LOOK = Traced(lambda _: None, lambda _, unknown: np.zeros_like(unknown[0]))


class SelMode(IntEnum):
    # A clear bit picks a tensor's lane. Every repeat uses the same bits.
    VSEL_CMPMASK_SPR = 0
    # A clear bit picks a scalar. Each repeat uses further bits.
    VSEL_TENSOR_SCALAR_MODE = 1
    # A clear bit picks a tensor's lane. Each repeat uses further bits.
    VSEL_TENSOR_TENSOR_MODE = 2


_REPEATED, _SCALAR, _TENSOR = SelMode
_VARIANTS = {_REPEATED: "repeated", _SCALAR: "scalar", _TENSOR: "tensor"}


@instruction(_NAME, Pipe.V)
def select(
    core: Decoder,
    dst: Operand,
    sel_mask: Operand,
    src0: Operand,
    src1: Operand,
    mode: SelMode,
    form: int | Repeats,
    is_set_mask: bool = True,
) -> None:
    """Take each lane from `src0` where its bit of `sel_mask` is set, and else from `src1`."""
    _fill_register(core, sel_mask, mode, form, is_set_mask, dst.element.size)
    lanes, write, reads = _operands(core, dst, (src0, src1), mode, form)
    if lanes.count:
        bits, places = _selector(core, sel_mask, lanes, mode, write)
        core.issue(_NAME, Pipe.V, Flow.OPAQUE, _Pick(places), (bits, *reads), (write,))


@instruction(_NAME, Pipe.V)
def select_scalar(
    core: Decoder,
    dst: Operand,
    sel_mask: Operand,
    src0: Operand,
    src1: Immediate,
    mode: SelMode,
    form: int | Repeats,
    is_set_mask: bool = True,
) -> None:
    """As `select`, with one number as `src1`."""
    _fill_register(core, sel_mask, mode, form, is_set_mask, dst.element.size)
    lanes, write, reads = _operands(core, dst, (src0,), mode, form)
    if lanes.count:
        bits, places = _selector(core, sel_mask, lanes, mode, write)

        def bind(_: Core, scalar: np.generic) -> Effect:
            return _Pick(places, src1=scalar)

        core.issue(_NAME, Pipe.V, Flow.OPAQUE, bind, (bits, *reads), (write,), scalars=(src1,))


@instruction(_NAME, Pipe.V)
def select_register_scalar(
    core: Decoder, dst: Operand, sel_mask: Operand, src0: Operand, form: Repeats
) -> None:
    """As `select_scalar`, with the number at the start of the compare register."""
    lanes, write, reads = _operands(core, dst, (src0,), _SCALAR, form)
    if lanes.count:
        bits, places = _selector(core, sel_mask, lanes, _SCALAR, write)

        def bind(running: Core) -> Effect:
            return _Pick(places, src1=current_contents(running, _NAME))

        core.issue(_NAME, Pipe.V, Flow.OPAQUE, bind, (bits, *reads), (write,), scalars=())
    else:
        core.then(current_contents, _NAME)


@instruction(_NAME, Pipe.V)
def select_by_register(
    core: Decoder, dst: Operand, src0: Operand, src1: Operand, form: Repeats, mode: SelMode
) -> None:
    """As `select`. The compare register has the bits, or in the tensor mode their address."""
    lanes, write, reads = _operands(core, dst, (src0, src1), mode, form)
    if not lanes.count:
        core.then(current_contents, _NAME)
    elif mode is _TENSOR:
        core.then(_select_by_address, lanes, write, *reads)
    else:
        places = _bit_numbers(lanes, mode)

        def bind(running: Core) -> Effect:
            return _Pick(places, current_contents(running, _NAME))

        core.issue(_NAME, Pipe.V, Flow.OPAQUE, bind, reads, (write,), scalars=())


def _select_by_address(core: Core, lanes: Lanes, write: Access, *reads: Access) -> None:
    address = int(current_contents(core, _NAME).bits.view(np.uint32)[0])
    if Pipe.V in core.stalls.held:
        raise NotModelledError(
            "[[select]] by an address in the compare register while V is stalled"
        )
    storage = core.storage(Space.UB)
    selector = Pointer(Region(storage, 0, len(storage.data), "the unified buffer"), address, UINT8)
    bits, places = _selector(core, selector, lanes, _TENSOR, write)
    core.issue(_NAME, Pipe.V, Flow.OPAQUE, _Pick(places), (bits, *reads), (write,))


def _fill_register(
    core: Decoder,
    selector: Operand,
    mode: SelMode,
    form: int | Repeats,
    is_set_mask: bool,
    size: int,
) -> None:
    """The library fills the compare register, and drains pipe V before it selects."""
    if isinstance(form, Repeats) and not is_set_mask:
        # A mask of 0 is the usual placeholder, and selects nothing.
        core.report(
            Kind.BAD_PARAMETER if form.mask in (0, (0, 0)) else Kind.NOT_PORTABLE,
            "the library's [[select]] ignores [[is_set_mask]]=[[false]], and sets the mask "
            f"{form.mask}",
            "pass the real mask, or use a form of [[select]] that has no mask",
        )
    overwrite_compare_register(core, _NAME)
    if mode is _REPEATED:
        if not core.spec.auto_sync:
            # The selector is read before the barrier, so that does not protect it.
            read = _selector_bytes(core, selector, np.arange(REPEAT_BYTES // size // 8))
            core.issue(_NAME, Pipe.V, Flow.OPAQUE, _LOOK, (read,), (), chained=True)
    elif core.chip.rules.vector_library.staged_select:
        if isinstance(form, Repeats):
            require_normal_mode(core, _NAME)
        use_reserved(core, _NAME, _STAGED_ELEMENTS * (size if mode is _SCALAR else UINT32.size))
        core.barrier(Pipe.V)


def _operands(
    core: Decoder, dst: Operand, sources: tuple[Operand, ...], mode: SelMode, form: int | Repeats
) -> tuple[Lanes, Span, list[Span]]:
    """Check the operands, and give the lanes, the write and the reads of the sources."""
    lanes = select_lanes(core, _NAME, form, dst.element.size)
    strides = checked_strides(core, _NAME, form, dst, *sources)
    require_unified_buffer(core, _NAME, dst, *sources)
    element = require_one_type(core, _NAME, "operands", dst, *sources)
    if (mode is _SCALAR) != (len(sources) == 1):
        core.refuse(
            f"[[select]] has a {'scalar' if len(sources) == 1 else 'tensor'} as [[src1]], "
            "which does not suit its mode",
            "VSEL_TENSOR_SCALAR_MODE takes a scalar, and the other two modes a tensor",
        )
    core.require(_NAME, f"{element}:{_VARIANTS[mode]}")
    write, *reads = lanes.spans(*zip((dst, *sources), strides, strict=True))
    if lanes.count and (overlap := find_overlap(core, lanes, reads, write)):
        overlap.report(core, _NAME, ("src0", "src1"), may_fold=False)
    return lanes, write, reads


def _selector(
    core: Context, selector: Operand, lanes: Lanes, mode: SelMode, write: Span
) -> tuple[Span, Array]:
    """The selector's bytes that some lane needs, and each lane's place among their bits."""
    byte, bit = np.divmod(_bit_numbers(lanes, mode), 8)
    used, rank = np.unique(byte, return_inverse=True)
    bits = _selector_bytes(core, selector, used)
    if mode is not _REPEATED:
        per_repeat = (int(np.count_nonzero(pack(lanes.active[0]))), lanes.per_repeat)
        check_no_feeding(core, _NAME, "[[sel_mask]]", bits, write, per_repeat)
    return bits, rank * 8 + bit


def _selector_bytes(core: Context, selector: Operand, used: Array) -> Span:
    require_unified_buffer(core, _NAME, selector)
    start = selector.moved(0, UINT8)
    return start.dense(len(used)) if used[-1] == len(used) - 1 else start.indexed(used)


def _bit_numbers(lanes: Lanes, mode: SelMode) -> Array:
    numbers = np.flatnonzero(lanes.active)
    return numbers % lanes.width if mode is _REPEATED else numbers


@dataclass
class _Pick(TracedEffect):
    """Its reads are the selector's bytes, src0 and src1, without any that the fields supply."""

    # Each lane's place among the selector's bits.
    places: Array
    selector: Contents | None = None
    # A scalar, or the register that begins with one. None if src1 is read.
    src1: np.generic | Contents | None = None

    def __post_init__(self) -> None:
        self.uses_registers = self.selector is not None or isinstance(self.src1, Contents)

    def __call__(self, *arrays: Array) -> None:
        *reads, out = arrays
        selector, src0, src1 = self._operands(reads, "bits")
        out[...] = np.where(self._per_lane(selector, out), src0, src1)

    def follow(self, reads: Sequence[Array], unknown: Sequence[Array]) -> Array:
        selector, src0, src1 = self._operands(unknown, "unknown")
        first = self._per_lane(self._operands(reads, "bits")[0], src0)
        picked: Array = np.where(first, src0, src1)
        picked[self._per_lane(selector, src0)] = np.iinfo(picked.dtype).max
        return picked.reshape(-1)

    def _operands(self, reads: Sequence[Array], part: str) -> list[Any]:
        """The selector, src0 and src1: their `bits`, or what is `unknown` of them."""
        operands: list[Any] = list(reads)
        if self.selector is not None:
            operands.insert(0, getattr(self.selector, part))
        if isinstance(self.src1, Contents):
            operands.append(getattr(self.src1, part).view(operands[1].dtype)[0])
        elif self.src1 is not None:
            operands.append(self.src1 if part == "bits" else 0)
        return operands

    def _per_lane(self, selector: Array, like: Array) -> Array:
        return unpack(selector).take(self.places).reshape(like.shape)
