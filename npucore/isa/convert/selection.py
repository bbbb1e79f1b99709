"""Picking each lane from one of two sources by a bit."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe, Space
from npucore.contract.instructions import Flow, Op, Traced, TracedEffect
from npucore.contract.operands import Access, Pointer, Region
from npucore.isa.borrowing import use_reserved
from npucore.isa.convert.bitwise import pack, unpack
from npucore.isa.convert.compare_register import CompareRegister, Contents
from npucore.isa.vector.addressing import (
    DENSE,
    REPEAT_BYTES,
    Form,
    Lanes,
    Stride,
    require_unified_buffer,
    select_lanes,
)
from npucore.isa.vector.lanewise import checked_strides, overlap_findings
from npucore.isa.vector.mask_register import require_normal_mode
from npucore.isa.vector.overlap import check_no_feeding, find_overlap
from npucore.machine.core import Core
from npucore.machine.repeatable import Repeatable
from npucore.numerics.dtypes import UINT8, UINT32, Array
from npucore.support.errors import NotModelledError

# How many copies the library makes of the scalar, or of the selector's address.
_STAGED_ELEMENTS = 32
_REMEMBERED_PLANS = 1024
# Reads bits and uses none of them yet.
_LOOK = Traced(lambda _: None, lambda _, unknown: np.zeros_like(unknown[0]))


class Selection(StrEnum):
    """What a clear bit picks, and how the selector's bits are used up."""

    # A tensor's lane. Every repeat uses the same bits.
    REPEATED = "repeated"
    # A scalar. Each repeat uses further bits.
    SCALAR = "scalar"
    # A tensor's lane. Each repeat uses further bits.
    TENSOR = "tensor"


@dataclass
class _Pick(TracedEffect):
    """Its reads are the selector's bytes, src0 and src1, less any that the fields supply."""

    # Each lane's place among the selector's bits.
    places: Array
    selector: Contents | None
    # A scalar, or the register that begins with one. None if src1 is read.
    src1: Any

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


class _Plan(NamedTuple):
    work: Repeatable
    places: Array
    # False if each such call may earn a finding.
    reusable: bool


class _Plans(dict[object, _Plan]):
    """A core's checked calls. A kernel makes the same few for every tile."""

    def __init__(self, core: Core) -> None:
        super().__init__()


def select(
    core: Core,
    dst: Pointer,
    selector: Pointer | None,
    src0: Pointer,
    src1: Any,
    mode: Selection,
    form: Form,
    strides: tuple[Stride, ...] = (),
) -> None:
    """`src1` is a pointer or a scalar. It, or `selector`, is None if the compare register has it.

    In the mode TENSOR the register has the selector's address, not its bits.
    """
    sources = (src0, src1) if isinstance(src1, Pointer) else (src0,)
    plans, register = core.state(_Plans), core.state(CompareRegister)
    held = None
    if selector is None or src1 is None:
        held = register.read("select")
        if mode is Selection.TENSOR:
            selector = _addressed_by(core, held)
    else:
        register.spoil("select")
        _load_register(core, selector, mode, form, dst.element.size)
    lanes = select_lanes(core, "select", form, dst.element.size)
    steps = checked_strides(core, "select", strides) if strides else (DENSE,) * 3
    operands = (dst, *sources) if selector is None else (dst, *sources, selector)
    key = (
        mode,
        lanes,
        steps,
        len(sources),
        *[(at.region, at.offset, at.element, at.generation.usable) for at in operands],
    )
    plan = plans.get(key)
    if plan is None:
        _check_operands(core, dst, sources, mode)
        if not lanes.count:
            return
        plan = _plan(core, lanes, mode, selector, *zip((dst, *sources), steps, strict=False))
        if plan.reusable and held is None and len(plans) < _REMEMBERED_PLANS:
            plans[key] = plan
    scalar = held if src1 is None else None if isinstance(src1, Pointer) else src1
    core.repeat(plan.work, _Pick(plan.places, held if selector is None else None, scalar))


def _plan(
    core: Core,
    lanes: Lanes,
    mode: Selection,
    selector: Pointer | None,
    *operands: tuple[Pointer, Stride],
) -> _Plan:
    write, *rest = lanes.accesses(*operands)
    reads = tuple(rest)
    overlap = find_overlap(lanes, reads, write)
    if overlap:
        for finding in overlap_findings("select", ["src0", "src1"], overlap, may_fold=False):
            core.report(*finding)
    reusable = overlap is None
    if selector is None:
        places = _bit_numbers(lanes, mode)
    else:
        used, places = _selector_use(lanes, mode)
        bits = _selector_bytes(core, selector, used)
        reads = (bits, *reads)
        if mode is not Selection.REPEATED and bits.start < write.stop and write.start < bits.stop:
            sizes = (int(np.count_nonzero(pack(lanes.active[0]))), lanes.bits.bit_count())
            check_no_feeding(core, "select", "sel_mask", bits, write, sizes)
            reusable = False
    work = Repeatable("select", core.site, Pipe.V, Flow.OPAQUE, reads, (write,))
    return _Plan(work, places, reusable)


def _load_register(core: Core, selector: Pointer, mode: Selection, form: Form, size: int) -> None:
    """The library fills the compare register, and drains pipe V before it selects."""
    if mode is Selection.REPEATED:
        if not core.launch.spec.auto_sync:
            # The selector is read before the barrier, so that does not protect it.
            read = _selector_bytes(core, selector, np.arange(REPEAT_BYTES // size // 8))
            core.issue("select", Pipe.V, Flow.OPAQUE, _LOOK, (read,), (), chained=True)
    elif core.launch.rules.vector_library.staged_select:
        if not isinstance(form, int):
            require_normal_mode(core, "select")
        staged = size if mode is Selection.SCALAR else UINT32.size
        use_reserved(core, "select", _STAGED_ELEMENTS * staged)
        core.barrier(Pipe.V)


def _check_operands(
    core: Core, dst: Pointer, sources: tuple[Pointer, ...], mode: Selection
) -> None:
    require_unified_buffer(core, "select", dst, *sources)
    if any(source.element is not dst.element for source in sources):
        core.fail(
            Kind.BAD_PARAMETER,
            f"select needs operands of one type, but writes {dst.element} from "
            f"{' and '.join(source.element.name for source in sources)}",
            "cast first, or give the tensors one dtype",
        )
    if (mode is Selection.SCALAR) != (len(sources) == 1):
        core.fail(
            Kind.BAD_PARAMETER,
            f"select has a {'scalar' if len(sources) == 1 else 'tensor'} as src1, "
            "which does not suit its mode",
            "VSEL_TENSOR_SCALAR_MODE takes a scalar, and the other two modes a tensor",
        )
    core.require("select", f"{dst.element}:{mode}")


def _addressed_by(core: Core, held: Contents) -> Pointer:
    if Pipe.V in core.stalls.held:
        raise NotModelledError("select by an address in the compare register while V is stalled")
    storage = core.storage(Space.UB)
    whole = Region(storage, 0, len(storage.data), "the unified buffer")
    return Pointer(whole, int(held.bits.view(np.uint32)[0]), UINT8)


def _selector_bytes(core: Core, selector: Pointer, used: Array) -> Access:
    require_unified_buffer(core, "select", selector)
    start = selector.moved(0, UINT8)
    return start.dense(len(used)) if used[-1] == len(used) - 1 else start.indexed(used)


def _bit_numbers(lanes: Lanes, mode: Selection) -> Array:
    numbers = np.flatnonzero(lanes.active)
    return numbers % lanes.width if mode is Selection.REPEATED else numbers


@lru_cache(maxsize=64)
def _selector_use(lanes: Lanes, mode: Selection) -> tuple[Array, Array]:
    """The selector's bytes that some lane needs, and each lane's place among their bits."""
    byte, bit = np.divmod(_bit_numbers(lanes, mode), 8)
    used, rank = np.unique(byte, return_inverse=True)
    return used, rank * 8 + bit


OPS = (Op("select", select, Pipe.V),)
