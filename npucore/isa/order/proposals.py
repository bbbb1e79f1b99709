"""Region proposals: filling a field, reading one out, and sorting by score."""

import numpy as np

from npucore.contract.hardware import Pipe
from npucore.contract.operands import Operand, Pointer, Span
from npucore.isa.fields import in_field
from npucore.isa.operands import keep_apart, require_vector_operands
from npucore.isa.order.records import (
    LABEL,
    PROPOSALS_PER_REPEAT,
    Record,
    check_scores,
    falling_order,
)
from npucore.isa.rearrange.moves import in_place, issue_move, peek
from npucore.isa.vector.overlap import check_no_feeding
from npucore.machine.core import Core
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction


@instruction("proposal_concat", Pipe.V)
def proposal_concat(
    core: Decoder, dst: Operand, src: Operand, repeat_time: int, mode_number: int
) -> None:
    """Fill one field of 16 proposals a repeat: 0 to 5 for x1, y1, x2, y2, score and label."""
    fill_field(core, "proposal_concat", dst, src, repeat_time, mode_number)


@instruction("proposal_extract", Pipe.V)
def proposal_extract(
    core: Decoder, dst: Operand, src: Operand, repeat_time: int, mode_number: int
) -> None:
    """Read out one field of 16 proposals a repeat."""
    if count := _count(core, "proposal_extract", dst, src, repeat_time, mode_number):
        _move_field(core, "proposal_extract", field_of(src, count, mode_number), dst.dense(count))


@instruction("rp_sort16", Pipe.V)
def rp_sort16(core: Decoder, dst: Operand, src: Operand, repeat_time: int) -> None:
    """Sort each 16 region proposals by score."""
    if count := _count(core, "rp_sort16", dst, src, repeat_time):
        core.then(sort_proposals, "rp_sort16", dst, src, count, PROPOSALS_PER_REPEAT)


def fill_field(
    core: Decoder, name: str, dst: Operand, src: Operand, times: int, field: int
) -> None:
    if count := _count(core, name, dst, src, times, field):
        _move_field(core, name, src.dense(count), field_of(dst, count, field))


def field_of(proposals: Operand, count: int, field: int | list[int]) -> Span:
    """These fields of the first `count` proposals, as one row."""
    starts = np.arange(count) * Record.proposal(proposals.element).size
    return proposals.indexed(np.add.outer(starts, np.array(field) * proposals.element.size).ravel())


def sort_proposals(
    core: Core, name: str, dst: Pointer, src: Pointer, count: int, group: int
) -> None:
    """The action that sorts `count` proposals, `group` at a time."""
    record = Record.proposal(dst.element)
    numbers = np.arange(count).reshape(-1, group)
    scores = peek(core, name, record.scores(src, numbers))[..., 0]
    check_scores(core, name, scores)
    order = np.take_along_axis(numbers, falling_order(scores), 1)
    read, write = record.whole(src, order), record.whole(dst, numbers)
    if not in_place(core, dst, src):
        keep_apart(core, name, write, read)
    issue_move(core, name, read, write, steered_by=record.scores(src, order))


def _count(core: Decoder, name: str, dst: Operand, src: Operand, times: int, field: int = 0) -> int:
    """Check the operands, and give the number of proposals."""
    require_vector_operands(core, name, dst, src)
    if not 0 <= field <= LABEL:
        core.refuse(
            f"[[{name}]] has [[mode_number]] {field}",
            "0 to 5 stand for x1, y1, x2, y2, score and label",
        )
    return in_field(core, name, "[[repeat_time]]", times, 8) * PROPOSALS_PER_REPEAT


def _move_field(core: Decoder, name: str, read: Span, write: Span) -> None:
    check_no_feeding(core, name, "[[src]]", read, write, (PROPOSALS_PER_REPEAT,) * 2)
    issue_move(core, name, read, write)
