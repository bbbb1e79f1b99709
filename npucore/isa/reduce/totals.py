"""`reduce_sum`, `reduce_max` and `reduce_min`: one result for a whole tensor."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Effect, Flow, Op
from npucore.contract.operands import Access, Pointer
from npucore.isa.reduce.folds import FIND, Fold, check_operands, running_sum, tree_sums
from npucore.isa.reduce.routines import Routine, over_count, over_repeats
from npucore.isa.vector.addressing import (
    REPEAT_BLOCKS,
    REPEAT_BYTES,
    Form,
    Lanes,
    Stride,
    checked_count,
    in_field,
    select_lanes,
)
from npucore.isa.vector.mask_register import (
    FULL_MASK,
    MaskRegister,
    MaskSetting,
    require_normal_mode,
)
from npucore.isa.vector.overlap import check_no_feeding
from npucore.machine.core import Core
from npucore.machine.repeatable import Repeatable
from npucore.numerics.dtypes import UNSIGNED_OF_SIZE, Array, DType
from npucore.numerics.saturation import saturate

_Search = Callable[[Array], tuple[Any, Any]]
_VECTOR, _REDUCE, _VECTOR_TO_SCALAR = Pipe.V, Flow.REDUCE, (Pipe.V, Pipe.S)
_REMEMBERED_CALLS = 1024
# One instruction adds the repeats' sums in a register, and needs no work tensor.
_ACCUMULATED = Routine(work=0, waits=True, mask=FULL_MASK)


class _Call(NamedTuple):
    """A call whose operands have been checked."""

    routine: Routine
    effect: Effect
    fold_all: Repeatable
    # The mask that it leaves, unless that is the one that the kernel gave.
    left: MaskSetting | None


class _Calls(dict[object, _Call]):
    """A core's count-form calls so far. A loop makes the same few again and again."""

    def __init__(self, core: Core) -> None:
        super().__init__()
        self.register = core.state(MaskRegister)
        self.auto_sync = core.launch.spec.auto_sync
        # The flags that follow the scalar unit's store of the result.
        self.from_scalar = (core.events[Pipe.S, Pipe.V], core.events[Pipe.S, Pipe.MTE3])


def reduce_total(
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
    """Fold a count of elements, or repeats that start `step` blocks apart, into `dst[0]`.

    If `indexed`, `dst[1]` gets the bits of the extreme's distance from `src`, in elements.
    """
    calls = core.state(_Calls)
    register = calls.register
    if register.counter and not (fold is Fold.SUM and _accumulates(core, form)):
        require_normal_mode(core, name)
    key = (
        name, form, indexed, core.site, *[at.generation.usable for at in (dst, src, work)],
        dst.region, dst.offset, dst.element,
        src.region, src.offset, src.element,
        work.region, work.offset, work.element,
    )  # fmt: skip
    call = calls.get(key)
    if call is None:
        call = _prepare(name, fold, core, dst, src, work, form, step, indexed)
        if call is None:
            return
        if isinstance(form, int) and len(calls) < _REMEMBERED_CALLS:
            calls[key] = call
    routine, effect, fold_all, left = call
    register.counter, register.bits, register.left = False, routine.mask, left
    core.repeat(fold_all, effect)
    if routine.waits:
        core.events[_VECTOR_TO_SCALAR].pulse()
        for event in calls.from_scalar:
            # Under auto_sync these order nothing new, but may meet a flag of the kernel's.
            if not calls.auto_sync or event.pending():
                event.pulse()


def _accumulates(core: Core, form: Form) -> bool:
    return isinstance(form, int) and core.launch.chip.offers(Feature.ACCUMULATOR, "reduce_sum")


def _prepare(
    name: str,
    fold: Fold,
    core: Core,
    dst: Pointer,
    src: Pointer,
    work: Pointer,
    form: Form,
    step: int,
    indexed: bool,
) -> _Call | None:
    """Check the operands and choose the routine. None if no element takes part."""
    clamp = check_operands(core, name, src, dst, work)
    size = src.element.size
    effect: Effect
    if isinstance(form, int):
        if not checked_count(core, name, form):
            return None
        lanes, per_repeat = None, REPEAT_BYTES // size
        read, routine = src.dense(form), over_count(fold, size, form, indexed)
    else:
        # The library returns at once for a mask of 0, on every generation.
        if form.mask in (0, (0, 0)):
            return None
        lanes = select_lanes(core, name, form, size)
        if not lanes.count:
            return None
        per_repeat = lanes.bits.bit_count()
        read = lanes.access(src, Stride(1, in_field(core, name, "src_rep_stride", step, 16)))
        routine = over_repeats(fold, size, lanes.repeats, lanes.bits, indexed)
    if fold is not Fold.SUM:
        search = partial(_search, FIND[fold], clamp, per_repeat)
        effect = partial(_extreme_and_index, search, read) if indexed else partial(_extreme, search)
    elif lanes is not None:
        effect = partial(_sum_lanes, lanes, clamp)
    elif _accumulates(core, form):
        routine, effect = _ACCUMULATED, partial(_sum_in_turn, per_repeat, clamp)
    else:
        effect = partial(_sum_body_and_tail, per_repeat, clamp)
    if indexed:
        _check_index_range(core, name, read)
    result = dst.dense(2, 2 * size) if indexed else dst.dense(1, size)
    spoilt = (work.dense(routine.work, BLOCK_BYTES),) if routine.work else ()
    if spoilt:
        _check_work(core, name, fold, read, result, *spoilt, per_repeat, lanes is None)
    fold_all = Repeatable(name, core.site, _VECTOR, _REDUCE, (read,), (result, *spoilt))
    given = lanes is not None and lanes.bits == routine.mask
    left = None if given else MaskSetting(name, core.site, routine.mask)
    return _Call(routine, effect, fold_all, left)


def _check_work(
    core: Core,
    name: str,
    fold: Fold,
    read: Access,
    result: Access,
    work: Access,
    per_repeat: int,
    counted: bool,
) -> None:
    """The operands may share memory, unless the routine overwrites what it has yet to read."""
    size, count = read.element.size, prod(read.shape)
    repeats, rest = divmod(count, per_repeat)
    each = 1 if fold is Fold.SUM else 2
    check_no_feeding(core, name, "src", read, work, (per_repeat, each), "shared_tmp_buffer")
    rounds, spare = divmod(repeats, REPEAT_BYTES // size)
    if counted and repeats and read.stop - rest * size <= result.start < read.stop:
        lost = "elements at the end of src"
    elif fold is Fold.SUM and spare and 0 <= result.start - work.start < rounds * size:
        lost = "a partial sum in shared_tmp_buffer"
    else:
        return
    core.report(
        Kind.BAD_PARAMETER,
        f"the library's {name} keeps a first result in dst, which overwrites {lost}",
        "give dst memory of its own",
    )


def _check_index_range(core: Core, name: str, read: Access) -> None:
    size = read.element.size
    span, indices = (read.stop - read.start) // size, 1 << 8 * size
    if span > indices:
        core.report(
            Kind.BAD_PARAMETER,
            f"{name} searches {span} elements, but the index of a {read.element} ends at "
            f"{indices - 1}",
            "search the tensor in parts",
        )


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


OPS = tuple(
    Op(f"reduce_{fold}", partial(reduce_total, f"reduce_{fold}", fold), Pipe.V) for fold in Fold
)
