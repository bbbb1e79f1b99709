"""`reduce_sum`, `reduce_max` and `reduce_min`: one result for a whole tensor."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from npucore.contract.errors import NotModelledError
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Effect, Flow, Op
from npucore.contract.operands import Access, Pointer
from npucore.isa.reduce.folds import FIND, Fold, check_operands, running_sum, tree_sums
from npucore.isa.reduce.routines import Routine, over_count, over_repeats
from npucore.isa.vector.addressing import (
    FULL_MASK,
    REPEAT_BLOCKS,
    REPEAT_BYTES,
    Form,
    Lanes,
    MaskRegister,
    Repeats,
    Stride,
    checked_count,
    in_field,
    select_lanes,
)
from npucore.machine.core import Core
from npucore.numerics.dtypes import UNSIGNED_OF_SIZE, Array, DType
from npucore.numerics.saturation import saturate

_Search = Callable[[Array], tuple[Any, Any]]
_VECTOR, _REDUCE, _VECTOR_TO_SCALAR = Pipe.V, Flow.REDUCE, (Pipe.V, Pipe.S)
# One instruction adds the repeats' sums in a register, and needs no work tensor.
_ACCUMULATED = Routine(work=0, waits=True, mask=FULL_MASK)


def reduce_sum(
    core: Core, dst: Pointer, src: Pointer, work: Pointer, form: Form, step: int = REPEAT_BLOCKS
) -> None:
    """Add up a count of elements, or repeats that start `step` blocks apart."""
    name = "reduce_sum"
    clamp = check_operands(core, name, src, dst, work)
    size = src.element.size
    width = REPEAT_BYTES // size
    if isinstance(form, int):
        if not checked_count(core, name, form):
            return
        read = src.dense(form)
        if "accumulator" in core.variants[name]:
            core.state(MaskRegister).counter = False
            routine, effect = _ACCUMULATED, partial(_sum_in_turn, width, clamp)
        else:
            routine = over_count(Fold.SUM, size, form, False)
            effect = partial(_sum_body_and_tail, width, clamp)
    else:
        lanes, read = _repeated(core, name, src, form, step)
        if not lanes.count:
            return
        routine = over_repeats(Fold.SUM, size, lanes.repeats, lanes.bits, False)
        effect = partial(_sum_lanes, lanes, clamp)
    _run(core, name, routine, effect, read, dst.dense(1, size), work)


def reduce_extreme(
    name: str,
    fold: Fold,
    core: Core,
    dst: Pointer,
    src: Pointer,
    work: Pointer,
    form: Form,
    step: int = REPEAT_BLOCKS,
    indexed: bool = False,
) -> None:
    """Store the extreme and, if `indexed`, the bits of its distance in elements from `src`."""
    clamp = check_operands(core, name, src, dst, work)
    size = src.element.size
    if isinstance(form, int):
        if not checked_count(core, name, form):
            return
        read, routine = src.dense(form), over_count(fold, size, form, indexed)
        per_repeat = REPEAT_BYTES // size
    else:
        lanes, read = _repeated(core, name, src, form, step)
        if not lanes.count:
            return
        routine = over_repeats(fold, size, lanes.repeats, lanes.bits, indexed)
        per_repeat = lanes.bits.bit_count()
    search = partial(_search, FIND[fold], clamp, per_repeat)
    if not indexed:
        _run(core, name, routine, partial(_extreme, search), read, dst.dense(1, size), work)
        return
    span, indices = (read.stop - read.start) // size, 1 << 8 * size
    if span > indices:
        core.report(
            Kind.BAD_PARAMETER,
            f"{name} searches {span} elements, but the index of a {src.element} ends at "
            f"{indices - 1}",
            "search the tensor in parts",
        )
    effect = partial(_extreme_and_index, search, read)
    _run(core, name, routine, effect, read, dst.dense(2, 2 * size), work)


def _repeated(
    core: Core, name: str, src: Pointer, form: Repeats, step: int
) -> tuple[Lanes, Access]:
    _refuse_counter_mode(name, core.state(MaskRegister))
    lanes = select_lanes(core, name, form, src.element.size)
    return lanes, lanes.access(src, Stride(1, in_field(core, name, "src_rep_stride", step, 16)))


def _refuse_counter_mode(name: str, register: MaskRegister) -> None:
    if register.counter:
        raise NotModelledError(
            f"{name} sets bit masks of its own, which counter mode would read as counts; "
            "call set_mask_norm first"
        )


def _run(
    core: Core,
    name: str,
    routine: Routine,
    effect: Effect,
    read: Access,
    result: Access,
    work: Pointer,
) -> None:
    register = core.state(MaskRegister)
    _refuse_counter_mode(name, register)
    used, waits, register.bits = routine
    writes = (result, work.dense(used, BLOCK_BYTES)) if used else (result,)
    core.issue(name, _VECTOR, _REDUCE, effect, (read,), writes)
    if waits:
        event = core.events[_VECTOR_TO_SCALAR]
        event.consume(event.post())


def _deliver(value: object, destination: Array, work: Array | None) -> None:
    # The work tensor may share bytes with both other operands, so it is spoilt in between.
    if work is not None:
        work.fill(np.nan)
    destination[0] = value


def _sum_in_turn(width: int, clamp: DType | None, source: Array, destination: Array) -> None:
    destination[0] = running_sum(tree_sums(source, width, clamp), clamp)[0]


def _tree_total(values: Array, width: int, clamp: DType | None) -> Array:
    values = tree_sums(values, width, clamp)
    while values.size > 1:
        values = tree_sums(values, width, clamp)
    return values


def _sum_body_and_tail(
    width: int, clamp: DType | None, source: Array, destination: Array, work: Array
) -> None:
    parts = np.split(source, [source.size - source.size % width])
    totals = [_tree_total(part, width, clamp) for part in parts if part.size]
    _deliver(tree_sums(np.concatenate(totals), len(totals), clamp)[0], destination, work)


def _sum_lanes(
    lanes: Lanes, clamp: DType | None, source: Array, destination: Array, work: Array
) -> None:
    total = _tree_total(lanes.spread(source, 0).reshape(-1), lanes.width, clamp)
    _deliver(total[0], destination, work)


def _search(
    find: Callable[..., Any], clamp: DType | None, per_repeat: int, source: Array
) -> tuple[Any, Any]:
    """The extreme, and its place among the flat values."""
    found = find(source)
    value = source.flat[found]
    if not clamp or np.isfinite(value):
        return value, found
    # Each repeat's winner is clamped before the winners meet, so a NaN spoils only its repeat.
    flat = source.reshape(-1)
    winners = [at + find(flat[at : at + per_repeat]) for at in range(0, flat.size, per_repeat)]
    values = flat[winners]
    saturate(values, clamp)
    best = find(values)
    return values[best], winners[best]


def _extreme(search: _Search, source: Array, destination: Array, work: Array) -> None:
    _deliver(search(source)[0], destination, work)


def _extreme_and_index(
    search: _Search, read: Access, source: Array, destination: Array, work: Array | None = None
) -> None:
    value, found = search(source)
    _deliver(value, destination, work)
    index = found if read.layout is None else read.layout.offsets.flat[found] // source.itemsize
    bits = destination.view(UNSIGNED_OF_SIZE[source.itemsize].numpy)
    bits[1] = index.astype(bits.dtype)


OPS = (
    Op("reduce_sum", reduce_sum, Pipe.V),
    Op("reduce_max", partial(reduce_extreme, "reduce_max", Fold.MAX), Pipe.V),
    Op("reduce_min", partial(reduce_extreme, "reduce_min", Fold.MIN), Pipe.V),
)
