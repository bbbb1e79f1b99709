"""Sorting scores with their indices, and the library's routines on either side of that."""

from collections.abc import Sequence
from math import prod

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Flow, Op, Traced, wholly_unknown
from npucore.contract.operands import Access, Pointer
from npucore.isa.order.merges import forget_merge
from npucore.isa.order.proposals import checked_proposals, field_of, move_field, sort_proposals
from npucore.isa.order.records import (
    LABEL,
    PAIR_BYTES,
    PAIRS_PER_REPEAT,
    PROPOSAL_FIELDS,
    PROPOSALS_PER_REPEAT,
    SCORE,
    Y1,
    check_scores,
    falling_order,
    uses_proposals,
)
from npucore.isa.rearrange.compaction import after_own_gather
from npucore.isa.rearrange.moves import (
    check_operands,
    check_type,
    keep_apart,
    move,
    report_overlap,
    scratch_bytes,
)
from npucore.isa.vector.addressing import in_field, require_unified_buffer
from npucore.isa.vector.overlap import check_no_feeding
from npucore.machine.core import Core
from npucore.numerics.dtypes import FLOAT16, FLOAT32, UINT32, UNSIGNED_OF_SIZE, Array

# The fields of a proposal in which the library keeps a 32-bit index.
_INDEX_FIELDS = {FLOAT16: [Y1, LABEL], FLOAT32: [LABEL]}


def sort32(core: Core, dst: Pointer, scores: Pointer, indices: Pointer, times: int) -> None:
    if count := _checked_count(core, "sort32", dst, scores, indices, times):
        _sort_pairs(core, "sort32", dst, scores, indices, count, PAIRS_PER_REPEAT)


def sort(
    core: Core, dst: Pointer, src: Pointer, indices: Pointer, work: Pointer, times: int, full: bool
) -> None:
    """Sort each repeat, or if `full` all of them as one."""
    count = _checked_count(core, "sort", dst, src, indices, times)
    if not count:
        return
    if uses_proposals(core, "sort"):
        fields = _INDEX_FIELDS[dst.element]
        pieces = _as_bits(indices, dst).dense(count * len(fields))
        move(core, "sort", pieces, field_of(_as_bits(src, dst), count, fields))
        if dst.element is FLOAT16:
            # It splits the indices in dst, on their way to src.
            after_own_gather(core, "sort")
            if dst.offset == src.offset:
                report_overlap(core, "sort")
        core.barrier(Pipe.V)
        sort_proposals(core, "sort", dst, src, count, count if full else PROPOSALS_PER_REPEAT)
        length = count * PROPOSAL_FIELDS
    else:
        _sort_pairs(core, "sort", dst, src, indices, count, count if full else PAIRS_PER_REPEAT)
        length = count * PAIR_BYTES // dst.element.size
    if full:
        # The library merges from the work tensor to dst, and copies back after every round.
        require_unified_buffer(core, "sort", work)
        read, write = _as_bits(dst, dst).dense(length), _as_bits(work, dst).dense(length)
        keep_apart(core, "sort", write, read)
        core.barrier(Pipe.V)
        move(core, "sort", read, write)
        core.barrier(Pipe.V)
        if times > 1:
            forget_merge(core)


def concat(core: Core, src: Pointer, work: Pointer, times: int) -> Pointer:
    """Make scores ready for `sort`, and give the operand that then holds them."""
    if not uses_proposals(core, "concat"):
        check_operands(core, "concat", src)
        return src
    if count := checked_proposals(core, "concat", work, src, times):
        move_field(core, "concat", src.dense(count), field_of(work, count, SCORE))
    return work


def extract(core: Core, values: Pointer, indices: Pointer, src: Pointer, times: int) -> None:
    count = _checked_count(core, "extract", values, src, indices, times)
    if not count:
        return
    scratch = None
    if uses_proposals(core, "extract"):
        fields = _INDEX_FIELDS[src.element]
        scores = field_of(src, count, SCORE)
        read = field_of(_as_bits(src, src), count, fields)
        write = _as_bits(indices, src).dense(count * len(fields))
    else:
        scores = src.strided((count,), (PAIR_BYTES,))
        read = src.moved(UINT32.size, UINT32).strided((count,), (PAIR_BYTES,), 1)
        write = indices.dense(count)
        if src.element is FLOAT16:
            scratch = _surplus_indices(core, indices, count)
    if src.element is FLOAT16 or not uses_proposals(core, "extract"):
        after_own_gather(core, "extract")
    found = values.dense(count)
    # The indices are read only once all the scores are stored.
    keep_apart(core, "extract", found, read, write)
    per_repeat = PROPOSALS_PER_REPEAT if uses_proposals(core, "extract") else PAIRS_PER_REPEAT
    check_no_feeding(core, "extract", "src", scores, found, (per_repeat, per_repeat))
    per_repeat = per_repeat * prod(write.shape) // count
    check_no_feeding(core, "extract", "src", read, write, (per_repeat, per_repeat))
    move(core, "extract", scores, found)
    core.barrier(Pipe.V)
    move(core, "extract", read, write, scratch=scratch)


def get_sort_len(core: Core, count: int) -> int:
    """How many float32 elements `count` records take."""
    proposals = uses_proposals(core, "get_sort_len")
    return count * (PROPOSAL_FIELDS if proposals else PAIR_BYTES // FLOAT32.size)


def _checked_count(
    core: Core, name: str, dst: Pointer, src: Pointer, indices: Pointer, times: int
) -> int:
    check_operands(core, name, dst, src)
    check_type(core, name, "indices", indices, UINT32)
    per_repeat = PROPOSALS_PER_REPEAT if uses_proposals(core, name) else PAIRS_PER_REPEAT
    return in_field(core, name, "repeat_time", times, 8) * per_repeat


def _as_bits(operand: Pointer, like: Pointer) -> Pointer:
    return operand.moved(0, UNSIGNED_OF_SIZE[like.element.size])


def _sort_pairs(
    core: Core, name: str, dst: Pointer, scores: Pointer, indices: Pointer, count: int, group: int
) -> None:
    reads = (scores.dense(count), indices.dense(count))
    write = dst.moved(0, UINT32).dense(2 * count)
    keep_apart(core, name, write, *reads)
    if Pipe.V not in core.stalls.held:
        check_scores(core, name, reads[0].load())
    bits = UNSIGNED_OF_SIZE[scores.element.size].numpy

    def effect(values: Array, numbers: Array, out: Array) -> None:
        order = falling_order(values.reshape(-1, group)) + np.arange(0, count, group)[:, None]
        out[...] = np.stack([values.view(bits)[order], numbers[order]], -1).reshape(-1)

    def follow(values: Sequence[Array], unknown: Sequence[Array]) -> Array:
        # An unknown score upsets its whole group; an unknown index only travels with its score.
        order = falling_order(values[0].reshape(-1, group)) + np.arange(0, count, group)[:, None]
        upset = wholly_unknown(unknown[0].reshape(-1, group).max(axis=1, keepdims=True), 4)
        return np.stack(np.broadcast_arrays(upset, upset | unknown[1][order]), -1)

    core.issue(name, Pipe.V, Flow.OPAQUE, Traced(effect, follow), reads, (write,))


def _surplus_indices(core: Core, indices: Pointer, count: int) -> Access | None:
    """For float16 the library's code extracts twice as many indices as the reference says."""
    size = count * UINT32.size
    surplus = indices.moved(size)
    room = min(indices.region.stop - surplus.offset, size)
    if 0 <= room < size:
        core.report(
            Kind.NOT_PORTABLE,
            f"for float16, the library's code for extract writes {2 * count} indices, not the "
            f"reference's {count}, which would overrun {indices.region.name}",
            "make the index buffer twice as long",
        )
    return scratch_bytes(core, "extract", surplus, room) if room > 0 else None


OPS = (
    Op("sort32", sort32, Pipe.V),
    Op("sort", sort, Pipe.V),
    Op("concat", concat, Pipe.V),
    Op("extract", extract, Pipe.V),
    Op("get_sort_len", get_sort_len),
)
