"""The library's routines that give one result for a whole tensor.

They fold each repeat into a work tensor, fold those results again until one is left, and mostly
have the scalar unit carry it to the destination. Here each is one instruction with the same result.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Effect, Flow
from npucore.contract.layout import Layout
from npucore.contract.operands import Operand, Span
from npucore.isa.fields import checked_count, in_field
from npucore.isa.reduce.folds import FIND, Fold, checked_clamp, running_sum, tree_sums, tree_total
from npucore.isa.vector.lanes import REPEAT_BLOCKS, REPEAT_BYTES, Lanes, Repeats, Stride, leading
from npucore.isa.vector.masks import (
    FULL_MASK,
    leave_mask,
    require_normal_mode,
    select_lanes,
    set_mask,
)
from npucore.isa.vector.overlap import check_no_feeding
from npucore.machine.core import Core
from npucore.machine.decoder import Decoder
from npucore.machine.ops import define
from npucore.numerics.dtypes import UNSIGNED_OF_SIZE, Array, DType
from npucore.numerics.saturation import saturate
from npucore.numerics.sizes import ceil_div

_Search = Callable[[Array], tuple[Any, Any]]
_TO_SCALAR = (Pipe.V, Pipe.S)
_FROM_SCALAR = ((Pipe.S, Pipe.V), (Pipe.S, Pipe.MTE3))


class _Routine(NamedTuple):
    """What the library does besides computing the result."""

    # How many elements of the work tensor it overwrites.
    work: int
    # Whether the scalar unit waits for the result, which puts all later instructions behind it.
    waits: bool
    # What it leaves in the mask register.
    mask: int


class Total(Protocol):
    __name__: str

    def __call__(
        self,
        dst: Operand,
        src: Operand,
        work: Operand,
        form: int | Repeats,
        src_rep_stride: int = ...,
        cal_index: bool = ...,
    ) -> None: ...


def _total(name: str, text: str, fold: Fold) -> Total:
    """The routine that folds into `dst[0]`. With `cal_index`, `dst[1]` gets the index's bits."""

    def decode(
        core: Decoder,
        dst: Operand,
        src: Operand,
        work: Operand,
        form: int | Repeats,
        src_rep_stride: int = REPEAT_BLOCKS,
        cal_index: bool = False,
    ) -> None:
        counted, size = isinstance(form, int), src.element.size
        # One instruction then adds the repeats' sums in a register, and needs no work tensor.
        accumulates = counted and core.chip.offers(Feature.ACCUMULATOR, name)
        if not accumulates:
            require_normal_mode(core, name)
        clamp = checked_clamp(core, name, src, dst, work)
        lanes = _lanes(core, name, form, size)
        if not lanes.count:
            return
        step = in_field(core, name, "[[src_rep_stride]]", src_rep_stride, 16)
        read = lanes.span(src, Stride(1, step))
        effect: Effect
        if accumulates:
            routine, effect = _Routine(0, True, FULL_MASK), partial(_sum_in_turn, lanes, clamp)
        elif counted:
            routine = _over_count(fold, size, lanes.count, cal_index)
            effect = partial(_sum_body_and_tail, lanes.width, clamp)
        else:
            routine = _over_repeats(fold, size, lanes.repeats, lanes.bits, cal_index)
            effect = partial(_sum_lanes, lanes, clamp)
        if fold is not Fold.SUM:
            search = partial(_search, FIND[fold], clamp, lanes.per_repeat)
            effect = partial(_extreme, search, read.layout, cal_index)
        if cal_index:
            _check_index_range(core, name, read)
        writes = [dst.dense(2, 2 * size) if cal_index else dst.dense(1, size)]
        if routine.work:
            writes.append(work.dense(routine.work, BLOCK_BYTES))
            per_repeat = (lanes.per_repeat, 1 if fold is Fold.SUM else 2)
            check_no_feeding(
                core, name, "[[src]]", read, writes[1], per_repeat, "shared_tmp_buffer"
            )
            _check_first_result(core, name, fold, lanes, counted, read, *writes)
        if counted or routine.mask != lanes.bits:
            leave_mask(core, name, routine.mask)
        else:
            set_mask(core, routine.mask)
        core.issue(name, Pipe.V, Flow.REDUCE, effect, (read,), writes)
        if routine.waits:
            core.then(_through_scalar_unit)

    return define(name, text, decode, Pipe.V)


def _lanes(core: Decoder, name: str, form: int | Repeats, size: int) -> Lanes:
    if isinstance(form, int):
        return Lanes.counted(REPEAT_BYTES // size, checked_count(core, name, form))
    # The library returns at once for a mask of 0, on every generation.
    if form.mask in (0, (0, 0)):
        return Lanes.counted(REPEAT_BYTES // size, 0)
    return select_lanes(core, name, form, size)


def _through_scalar_unit(core: Core) -> None:
    core.events[_TO_SCALAR].pulse()
    for pipes in _FROM_SCALAR:
        # Under auto_sync these order nothing new, but may meet a flag of the kernel's.
        if not core.spec.auto_sync or core.events[pipes].pending():
            core.events[pipes].pulse()


def _over_repeats(fold: Fold, size: int, repeats: int, mask: int, indexed: bool) -> _Routine:
    """The routine for repeats that share one mask."""
    width = REPEAT_BYTES // size
    if fold is Fold.SUM:
        if repeats == 1:
            return _Routine(1, True, mask)
        rounds = ceil_div(repeats, width)
        return _Routine(repeats, rounds == 1, leading(repeats if rounds == 1 else rounds))
    if repeats == 1:
        return _Routine(0, False, mask) if indexed else _Routine(2, True, mask)
    # Each result is a value and an index. To trace the index back, every round is kept.
    work, candidates, pairs = 2 * repeats, repeats, width // 2
    while True:
        results = ceil_div(candidates, pairs)
        if indexed:
            work += -work % (BLOCK_BYTES // size) + 2 * results
        if results == 1:
            last = candidates if indexed or repeats > pairs else 1
            return _Routine(work, True, leading(2 * last) // 3)  # every other lane
        candidates = results


def _over_count(fold: Fold, size: int, count: int, indexed: bool) -> _Routine:
    """The routine for `count` elements: the whole repeats, the rest, and then those two."""
    width = REPEAT_BYTES // size
    body = _over_repeats(fold, size, max(count // width, 1), leading(min(count, width)), indexed)
    if count > width and count % width:
        return _Routine(max(body.work, 2), True, leading(2))
    return body._replace(waits=True) if fold is Fold.SUM else body


def _check_first_result(
    core: Decoder,
    name: str,
    fold: Fold,
    lanes: Lanes,
    counted: bool,
    read: Span,
    result: Span,
    work: Span,
) -> None:
    """The operands may share memory, unless the routine overwrites what it has yet to read."""
    size = read.element.size
    repeats, rest = divmod(lanes.count, lanes.width if counted else lanes.per_repeat)
    rounds, spare = divmod(repeats, lanes.width)

    def starts_in(span: Span, start: int, stop: int) -> bool:
        distance = core.distance(span, result) if start < stop else None
        return distance is not None and start <= distance < stop

    if counted and repeats and starts_in(read, read.extent - rest * size, read.extent):
        lost = "elements at the end of [[src]]"
    elif fold is Fold.SUM and spare and starts_in(work, 0, rounds * size):
        lost = "a partial sum in [[shared_tmp_buffer]]"
    else:
        return
    core.report(
        Kind.BAD_PARAMETER,
        f"the library's [[{name}]] keeps a first result in [[dst]], which overwrites {lost}",
        "give [[dst]] memory of its own",
    )


def _check_index_range(core: Decoder, name: str, read: Span) -> None:
    length, indices = read.extent // read.element.size, 1 << read.element.bits
    if length > indices:
        core.report(
            Kind.BAD_PARAMETER,
            f"[[{name}]] searches {length} elements, but the index of a {read.element} ends at "
            f"{indices - 1}",
            "search the tensor in parts",
        )


def _deliver(value: object, destination: Array, work: Array | None) -> None:
    # The work tensor may share bytes with both other operands, so it is overwritten in between.
    if work is not None:
        work.fill(np.nan)
    destination[0] = value


def _sum_in_turn(lanes: Lanes, clamp: DType | None, source: Array, destination: Array) -> None:
    destination[0] = running_sum(tree_sums(source, lanes.width, clamp), clamp)[0]


def _sum_body_and_tail(
    width: int, clamp: DType | None, source: Array, destination: Array, work: Array
) -> None:
    parts = np.split(source, [source.size - source.size % width])
    totals = [tree_total(part, width, clamp) for part in parts if part.size]
    _deliver(tree_sums(np.concatenate(totals), len(totals), clamp)[0], destination, work)


def _sum_lanes(
    lanes: Lanes, clamp: DType | None, source: Array, destination: Array, work: Array
) -> None:
    total = tree_total(lanes.spread(source, 0).reshape(-1), lanes.width, clamp)
    _deliver(total[0], destination, work)


def _search(
    find: Callable[..., Any], clamp: DType | None, per_repeat: int, source: Array
) -> tuple[Any, Any]:
    """The extreme, and its place among the flat values."""
    found = find(source)
    value = source.flat[found]
    if not clamp or np.isfinite(value):
        return value, found
    # Each repeat's winner is clamped before the winners meet, so a NaN affects only its repeat.
    flat = source.reshape(-1)
    winners = [at + find(flat[at : at + per_repeat]) for at in range(0, flat.size, per_repeat)]
    values = flat[winners]
    saturate(values, clamp)
    best = find(values)
    return values[best], winners[best]


def _extreme(
    search: _Search,
    layout: Layout | None,
    indexed: bool,
    source: Array,
    destination: Array,
    work: Array | None = None,
) -> None:
    value, found = search(source)
    _deliver(value, destination, work)
    if indexed:
        index = found if layout is None else layout.offsets.flat[found] // source.itemsize
        bits = destination.view(UNSIGNED_OF_SIZE[source.itemsize].numpy)
        bits[1] = index.astype(bits.dtype)


reduce_sum = _total("reduce_sum", "sum", Fold.SUM)
reduce_max = _total("reduce_max", "maximum", Fold.MAX)
reduce_min = _total("reduce_min", "minimum", Fold.MIN)
