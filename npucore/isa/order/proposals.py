"""Region proposals: filling a field, reading one out, and sorting by score."""

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Op
from npucore.contract.operands import Access, Pointer
from npucore.isa.order.records import (
    LABEL,
    PROPOSALS_PER_REPEAT,
    Record,
    check_scores,
    falling_order,
)
from npucore.isa.rearrange.moves import check_operands, keep_apart, move, peek
from npucore.isa.vector.addressing import in_field
from npucore.isa.vector.overlap import check_no_feeding
from npucore.machine.core import Core


def proposal_concat(core: Core, dst: Pointer, src: Pointer, times: int, field: int) -> None:
    if count := checked_proposals(core, "proposal_concat", dst, src, times, field):
        move_field(core, "proposal_concat", src.dense(count), field_of(dst, count, field))


def proposal_extract(core: Core, dst: Pointer, src: Pointer, times: int, field: int) -> None:
    if count := checked_proposals(core, "proposal_extract", dst, src, times, field):
        move_field(core, "proposal_extract", field_of(src, count, field), dst.dense(count))


def move_field(core: Core, name: str, read: Access, write: Access) -> None:
    """Move one element for each proposal."""
    check_no_feeding(core, name, "src", read, write, (PROPOSALS_PER_REPEAT, PROPOSALS_PER_REPEAT))
    move(core, name, read, write)


def rp_sort16(core: Core, dst: Pointer, src: Pointer, times: int) -> None:
    if count := checked_proposals(core, "rp_sort16", dst, src, times):
        sort_proposals(core, "rp_sort16", dst, src, count, PROPOSALS_PER_REPEAT)


def checked_proposals(
    core: Core, name: str, dst: Pointer, src: Pointer, times: int, field: int = 0
) -> int:
    """How many proposals a call works on."""
    check_operands(core, name, dst, src)
    if not 0 <= field <= LABEL:
        core.fail(
            Kind.BAD_PARAMETER,
            f"{name} has mode_number {field}",
            "0 to 5 stand for x1, y1, x2, y2, score and label",
        )
    return in_field(core, name, "repeat_time", times, 8) * PROPOSALS_PER_REPEAT


def field_of(proposals: Pointer, count: int, field: int | list[int]) -> Access:
    """These fields of the first `count` proposals, as one row."""
    starts = np.arange(count) * Record.proposal(proposals.element).size
    return proposals.indexed(np.add.outer(starts, np.array(field) * proposals.element.size).ravel())


def sort_proposals(
    core: Core, name: str, dst: Pointer, src: Pointer, count: int, group: int
) -> None:
    """Sort `count` proposals, `group` at a time."""
    record = Record.proposal(dst.element)
    numbers = np.arange(count).reshape(-1, group)
    scores = peek(core, name, record.scores(src, numbers))[..., 0]
    check_scores(core, name, scores)
    order = np.take_along_axis(numbers, falling_order(scores), 1)
    read, write = record.whole(src, order), record.whole(dst, numbers)
    if dst.offset != src.offset:
        keep_apart(core, name, write, read)
    move(core, name, read, write, steered_by=record.scores(src, order))


OPS = (
    Op("proposal_concat", proposal_concat, Pipe.V),
    Op("proposal_extract", proposal_extract, Pipe.V),
    Op("rp_sort16", rp_sort16, Pipe.V),
)
