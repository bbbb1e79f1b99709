"""Merging up to four sorted lists."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.operands import Access, Operand, Pointer
from npucore.isa.fields import checked_count, in_field
from npucore.isa.operands import keep_apart, require_vector_operands
from npucore.isa.order.records import PAIR, Record, check_scores, ranks, uses_proposals
from npucore.isa.rearrange.moves import issue_move, peek
from npucore.machine.context import Context, RegisterValue
from npucore.machine.core import Core
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction, routine
from npucore.numerics.dtypes import Array
from npucore.support.errors import NotModelledError

LISTS = 4
_LISTS_OF_VALID_BIT = {0b11: 2, 0b111: 3, 0b1111: 4}


class MrgSort4Info(NamedTuple):
    """The lists' lengths in records. `valid_bit` is 3, 7 or 15, for two, three or four lists."""

    element_lengths: tuple[int, ...]
    # Stop as soon as one list runs out.
    if_exhausted_suspension: bool = False
    valid_bit: int = 15
    repeat_times: int = 1


@dataclass(frozen=True)
class _Taken(RegisterValue):
    """The records that the last merge took from each list, if it stopped when one ran out."""

    counts: tuple[int, ...] | None = None


@instruction("mrg_sort", Pipe.V)
def merge_sorted(
    core: Decoder, variant: str, dst: Operand, params: MrgSort4Info, *lists: Operand
) -> None:
    """`variant` is "basic" for the instruction, or "library" for the routine around it."""
    core.require("mrg_sort", variant)
    _decode(
        core, "mrg_sort4" if uses_proposals(core, "mrg_sort") else "mrg_sort", dst, params, lists
    )


@instruction("mrg_sort4", Pipe.V)
def merge_proposals(core: Decoder, dst: Operand, params: MrgSort4Info, *lists: Operand) -> None:
    _decode(core, "mrg_sort4", dst, params, lists)


@routine("get_mrg_sort_result", Pipe.V)
def get_mrg_sort_result(core: Core) -> tuple[int, ...]:
    """How many records a merge with exhausted suspension took from each of the four lists."""
    counts = core.read(_Taken).counts
    if counts is None:
        core.refuse(
            "[[get_mrg_sort_result]] is defined only after a merge that stops when a list runs out",
            "merge with exhausted suspension first, and put no other merge or full sort between",
        )
    return counts


def forget_merge(core: Context) -> None:
    """Another merge has run, so the last one's counts are gone."""
    core.write(_Taken())


def _decode(
    core: Decoder, name: str, dst: Operand, params: MrgSort4Info, lists: tuple[Operand, ...]
) -> None:
    lengths = _valid_lengths(core, name, params, len(lists))
    require_vector_operands(core, name, dst, *lists[: len(lengths)])
    record = PAIR if name == "mrg_sort" else Record.proposal(dst.element)
    times = in_field(core, name, "[[repeat_times]]", params.repeat_times, 8)
    suspends = params.if_exhausted_suspension
    if times > 1 and (
        suspends
        or lengths != lengths[:1] * LISTS
        or core.ask(_steps, *lists) != {lengths[0] * record.size}
    ):
        core.report(
            Kind.NOT_PORTABLE,
            f"[[{name}]] has {times} repeats, which count only for four equally long lists that "
            "lie side by side, without suspension; npucore merges once",
            "call it once for each group of lists",
        )
        times = 1
    if checked_count(core, name, times * sum(lengths)):
        core.then(_merge, name, record, times, lengths, suspends, dst, *lists[: len(lengths)])


def _valid_lengths(core: Decoder, name: str, params: MrgSort4Info, lists: int) -> list[int]:
    used, lengths = _LISTS_OF_VALID_BIT.get(params.valid_bit), params.element_lengths
    if used is None:
        core.refuse(
            f"[[{name}]] has [[valid_bit]] {params.valid_bit}",
            "3, 7 and 15 merge the first two, three and four lists",
        )
    if min(lists, len(lengths)) < used:
        core.refuse(
            f"[[{name}]] has [[valid_bit]] {params.valid_bit}, for {used} lists, but {lists} "
            f"tensors and {len(lengths)} lengths"
        )
    return [in_field(core, name, "a list of length", length, 12) for length in lengths[:used]]


def _steps(*lists: Pointer) -> frozenset[int]:
    return frozenset(after.offset - before.offset for before, after in pairwise(lists))


def _merge(
    core: Core,
    name: str,
    record: Record,
    times: int,
    lengths: list[int],
    suspends: bool,
    dst: Pointer,
    *lists: Pointer,
) -> None:
    total = sum(lengths)

    def listed(counts: list[int]) -> list[tuple[Access, Access]]:
        return [record.listed(at, times, total, n) for at, n in zip(lists, counts, strict=True)]

    reads = listed(lengths)
    keys = [_keys(core, name, peek(core, name, scores)[..., 0]) for _, scores in reads]
    merged = np.concatenate(keys, 1).argsort(kind="stable").argsort()
    merged += np.arange(times)[:, None] * total
    # For each list, where in the output its records go.
    places = [merged[:, start:stop] for start, stop in pairwise(accumulate([0, *lengths]))]
    forget_merge(core)
    if suspends:
        if not all(lengths):
            raise NotModelledError(
                f"[[{name}]] is to stop when a list runs out, and one is empty from the start; the "
                "reference does not say what the card does then; leave it out of [[valid_bit]]"
            )
        last = min(place[0, -1] for place in places)
        places = [place[:, place[0] <= last] for place in places]
        taken = [place.size for place in places]
        core.write(_Taken((*taken, *[0] * (LISTS - len(taken)))))
        reads = listed(taken)
    for (read, scores), place in zip(reads, places, strict=True):
        if place.size:
            write = record.whole(dst, place, BLOCK_BYTES if record is PAIR else record.size)
            keep_apart(core, name, write, *[whole for whole, _ in reads])
            issue_move(core, name, read, write, steered_by=scores)


def _keys(core: Core, name: str, scores: Array) -> Array:
    """Keys whose stable sort is the merge: no record can pass one before it in its list."""
    check_scores(core, name, scores)
    own = ranks(scores)
    keys: Array = np.maximum.accumulate(own, 1)
    if np.count_nonzero(keys != own):
        core.report(
            Kind.NOT_PORTABLE,
            f"[[{name}]] has a list whose scores do not fall; the reference covers only "
            "sorted lists",
            "sort each list first, and give its length in records",
        )
    return keys
