"""Sorting scores with their indices, and the library's routines on either side of that."""

from collections.abc import Sequence
from functools import partial
from math import prod

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Flow, Traced, wholly_unknown
from npucore.contract.operands import Access, Operand, Pointer, Span
from npucore.isa.fields import in_field
from npucore.isa.operands import (
    keep_apart,
    report_overlap,
    require_type,
    require_unified_buffer,
    require_vector_operands,
)
from npucore.isa.order.merges import forget_merge
from npucore.isa.order.proposals import field_of, fill_field, sort_proposals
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
from npucore.isa.rearrange.moves import give, in_place, issue_move, scratch_bytes
from npucore.isa.vector.overlap import check_no_feeding
from npucore.machine.core import Core
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction, routine
from npucore.numerics.dtypes import FLOAT16, FLOAT32, UINT32, UNSIGNED_OF_SIZE, Array

# The fields of a proposal in which the library keeps a 32-bit index.
_INDEX_FIELDS = {FLOAT16: [Y1, LABEL], FLOAT32: [LABEL]}


@instruction("sort32", Pipe.V)
def sort32(core: Decoder, dst: Operand, src0: Operand, src1: Operand, repeat_time: int) -> None:
    """Sort each 32 scores of `src0` into 8-byte pairs with their indices from `src1`."""
    if count := _count(core, "sort32", dst, src0, src1, repeat_time):
        _sort_pairs(core, "sort32", dst, src0, src1, count, PAIRS_PER_REPEAT)


@instruction("sort", Pipe.V)
def sort(
    core: Decoder,
    dst: Operand,
    concat: Operand,
    index: Operand,
    tmp: Operand,
    repeat_time: int,
    is_full_sort: bool = False,
) -> None:
    """Sort each repeat (32 pairs, or 16 proposals) or, with `is_full_sort`, all as one."""
    count = _count(core, "sort", dst, concat, index, repeat_time)
    if not count:
        return
    group = count if is_full_sort else _per_repeat(core, "sort")
    if uses_proposals(core, "sort"):
        fields = _INDEX_FIELDS[dst.element]
        pieces = _as_bits(index, dst).dense(count * len(fields))
        issue_move(core, "sort", pieces, field_of(_as_bits(concat, dst), count, fields))
        if dst.element is FLOAT16:
            # It splits the indices in dst, on their way to the proposals.
            after_own_gather(core, "sort")
            if in_place(core, dst, concat):
                report_overlap(core, "sort")
        core.barrier(Pipe.V)
        core.then(sort_proposals, "sort", dst, concat, count, group)
        length = count * PROPOSAL_FIELDS
    else:
        _sort_pairs(core, "sort", dst, concat, index, count, group)
        length = count * PAIR_BYTES // dst.element.size
    if is_full_sort:
        # The library merges from the work tensor to dst, and copies back after every round.
        require_unified_buffer(core, "sort", tmp)
        read, write = _as_bits(dst, dst).dense(length), _as_bits(tmp, dst).dense(length)
        keep_apart(core, "sort", write, read)
        core.barrier(Pipe.V)
        issue_move(core, "sort", read, write)
        core.barrier(Pipe.V)
        if repeat_time > 1:
            forget_merge(core)


@instruction("concat", Pipe.V)
def concat(core: Decoder, src: Operand, tmp: Operand, repeat_time: int) -> None:
    """Give what `sort` takes: `src` itself, or proposals made of it in `tmp`."""
    if uses_proposals(core, "concat"):
        fill_field(core, "concat", tmp, src, repeat_time, SCORE)
        core.then(give, tmp)
    else:
        require_vector_operands(core, "concat", src)
        core.then(give, src)


@instruction("extract", Pipe.V)
def extract(
    core: Decoder, dst_value: Operand, dst_index: Operand, src: Operand, repeat_time: int
) -> None:
    """Split sorted records into scores and indices: 32 pairs, or 16 proposals, a repeat."""
    name, half = "extract", src.element is FLOAT16
    count = _count(core, name, dst_value, src, dst_index, repeat_time)
    if not count:
        return
    if uses_proposals(core, name):
        fields = _INDEX_FIELDS[src.element]
        scores, read = field_of(src, count, SCORE), field_of(_as_bits(src, src), count, fields)
        write, scratch = _as_bits(dst_index, src).dense(count * len(fields)), None
    else:
        scores = src.strided((count,), (PAIR_BYTES,))
        read = src.moved(UINT32.size, UINT32).strided((count,), (PAIR_BYTES,), 1)
        write = dst_index.dense(count)
        scratch = _surplus_indices(core, dst_index, count) if half else None
    if half or not uses_proposals(core, name):
        after_own_gather(core, name)
    values = dst_value.dense(count)
    # The indices are read only once all the scores are stored.
    keep_apart(core, name, values, read, write)
    for source, target in ((scores, values), (read, write)):
        each = _per_repeat(core, name) * prod(target.shape) // count
        check_no_feeding(core, name, "[[src]]", source, target, (each, each))
    issue_move(core, name, scores, values)
    core.barrier(Pipe.V)
    issue_move(core, name, read, write, scratch=scratch)


@routine("get_sort_len")
def get_sort_len(core: Core, count: int) -> int:
    """How many float32 elements `count` records take."""
    proposals = uses_proposals(core, "get_sort_len")
    return count * (PROPOSAL_FIELDS if proposals else PAIR_BYTES // FLOAT32.size)


def _per_repeat(core: Decoder, name: str) -> int:
    return PROPOSALS_PER_REPEAT if uses_proposals(core, name) else PAIRS_PER_REPEAT


def _count(
    core: Decoder, name: str, dst: Operand, src: Operand, indices: Operand, times: int
) -> int:
    """Check the operands, and give the number of records."""
    require_vector_operands(core, name, dst, src)
    require_type(core, name, "indices", indices, UINT32)
    return in_field(core, name, "[[repeat_time]]", times, 8) * _per_repeat(core, name)


def _as_bits(operand: Operand, like: Operand) -> Operand:
    return operand.moved(0, UNSIGNED_OF_SIZE[like.element.size])


def _sort_pairs(
    core: Decoder,
    name: str,
    dst: Operand,
    scores: Operand,
    indices: Operand,
    count: int,
    group: int,
) -> None:
    reads = (scores.dense(count), indices.dense(count))
    write = dst.moved(0, UINT32).dense(2 * count)
    keep_apart(core, name, write, *reads)
    core.then(_check_scores_in, name, reads[0])
    bits, starts = _as_bits(scores, scores).element.numpy, np.arange(0, count, group)[:, None]

    def effect(values: Array, numbers: Array, out: Array) -> None:
        order = (falling_order(values.reshape(-1, group)) + starts).reshape(-1)
        out[::2], out[1::2] = values.view(bits)[order], numbers[order]

    def follow(values: Sequence[Array], unknown: Sequence[Array]) -> Array:
        # An unknown score upsets its whole group; an unknown index only travels with its score.
        order = falling_order(values[0].reshape(-1, group)) + starts
        upset = wholly_unknown(unknown[0].reshape(-1, group).max(axis=1, keepdims=True), 4)
        return np.stack(np.broadcast_arrays(upset, upset | unknown[1][order]), -1)

    core.issue(name, Pipe.V, Flow.OPAQUE, Traced(effect, follow), reads, (write,))


def _check_scores_in(core: Core, name: str, scores: Access) -> None:
    if Pipe.V not in core.stalls.held:
        check_scores(core, name, scores.load())


def _surplus_indices(core: Decoder, indices: Operand, count: int) -> Span | None:
    """For float16 the library's code extracts twice as many indices as the reference says."""
    size = count * UINT32.size
    surplus = indices.moved(size)
    room = core.ask(partial(_room, size), surplus)
    if 0 <= room < size:
        core.report(
            Kind.NOT_PORTABLE,
            f"for float16, the library's code for [[extract]] writes {2 * count} indices, not the "
            f"reference's {count}, which would overrun {core.pointer(indices).region.name}",
            "make the index buffer twice as long",
        )
    return scratch_bytes(core, "extract", surplus, room) if room > 0 else None


def _room(most: int, start: Pointer) -> int:
    return min(start.region.stop - start.offset, most)
