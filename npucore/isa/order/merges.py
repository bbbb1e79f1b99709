"""Merging up to four sorted lists."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Op
from npucore.contract.operands import Pointer
from npucore.isa.order.records import PAIR, Record, check_scores, ranks, uses_proposals
from npucore.isa.rearrange.moves import check_operands, keep_apart, move, peek
from npucore.isa.vector.addressing import checked_count, in_field
from npucore.machine.core import Core
from npucore.numerics.dtypes import Array
from npucore.support.errors import NotModelledError

LISTS = 4
_LISTS_OF_VALID_BIT = {0b11: 2, 0b111: 3, 0b1111: 4}


class Merge(NamedTuple):
    lists: Sequence[Pointer]
    # In records.
    lengths: Sequence[int]
    valid_bit: int
    times: int
    # Stop as soon as one list runs out.
    suspends: bool


class _Taken:
    """The register with the records that the last suspending merge took from each list."""

    def __init__(self, core: Core) -> None:
        self.counts: list[int] | None = None


def mrg_sort(core: Core, dst: Pointer, merge: Merge, variant: str) -> None:
    """`variant` is "basic" for the instruction, or "library" for the routine around it."""
    core.require("mrg_sort", variant)
    if uses_proposals(core, "mrg_sort"):
        mrg_sort4(core, dst, merge)
    else:
        _merge(core, "mrg_sort", dst, merge, PAIR, BLOCK_BYTES)


def mrg_sort4(core: Core, dst: Pointer, merge: Merge) -> None:
    record = Record.proposal(dst.element)
    _merge(core, "mrg_sort4", dst, merge, record, record.size)


def forget_merge(core: Core) -> None:
    """Another merge has run, so the last one's counts are gone."""
    core.state(_Taken).counts = None


def get_mrg_sort_result(core: Core) -> list[int]:
    counts = core.state(_Taken).counts
    if counts is None:
        core.fail(
            Kind.BAD_PARAMETER,
            "get_mrg_sort_result is defined only after a merge that stops when a list runs out",
            "merge with exhausted suspension first, and put no other merge or full sort between",
        )
    return counts


def _merge(
    core: Core, name: str, dst: Pointer, merge: Merge, record: Record, dst_alignment: int
) -> None:
    lists, lengths = _valid_lists(core, name, merge)
    check_operands(core, name, dst, *lists)
    times = _repeats(core, name, merge, lengths, record)
    total = sum(lengths)
    if not checked_count(core, name, times * total):
        return
    starts = np.arange(times)[:, None] * total
    keys = [
        _keys(core, name, peek(core, name, record.scores(at, starts + np.arange(length)))[..., 0])
        for at, length in zip(lists, lengths, strict=True)
    ]
    order = np.argsort(np.concatenate(keys, 1), kind="stable")
    # For each list, where in the output its records go.
    places = np.split(np.argsort(order), np.cumsum(lengths)[:-1], 1)
    forget_merge(core)
    if merge.suspends:
        if not all(lengths):
            raise NotModelledError(
                f"{name} is to stop when a list runs out, and one is empty from the start; the "
                "reference does not say what the card does then; leave it out of valid_bit"
            )
        last = min(place[0, -1] for place in places)
        places = [place[:, place[0] <= last] for place in places]
        core.state(_Taken).counts = [place.size for place in places] + [0] * (LISTS - len(lists))
    numbers = [starts + np.arange(place.shape[1]) for place in places]
    reads = [record.whole(at, taken, record.size) for at, taken in zip(lists, numbers, strict=True)]
    for at, taken, read, place in zip(lists, numbers, reads, places, strict=True):
        if place.size:
            write = record.whole(dst, starts + place, dst_alignment)
            keep_apart(core, name, write, *reads)
            move(core, name, read, write, steered_by=record.scores(at, taken))


def _valid_lists(core: Core, name: str, merge: Merge) -> tuple[Sequence[Pointer], list[int]]:
    used = _LISTS_OF_VALID_BIT.get(merge.valid_bit)
    if used is None:
        core.fail(
            Kind.BAD_PARAMETER,
            f"{name} has valid_bit {merge.valid_bit}",
            "3, 7 and 15 merge the first two, three and four lists",
        )
    if min(len(merge.lists), len(merge.lengths)) < used:
        core.fail(
            Kind.BAD_PARAMETER,
            f"{name} has valid_bit {merge.valid_bit}, for {used} lists, but {len(merge.lists)} "
            f"tensors and {len(merge.lengths)} lengths",
        )
    lengths = [in_field(core, name, "a list of length", n, 12) for n in merge.lengths[:used]]
    return merge.lists[:used], lengths


def _repeats(core: Core, name: str, merge: Merge, lengths: list[int], record: Record) -> int:
    times = in_field(core, name, "repeat_times", merge.times, 8)
    steps = {after.offset - before.offset for before, after in pairwise(merge.lists)}
    regular = lengths == lengths[:1] * LISTS and steps == {lengths[0] * record.size}
    if times <= 1 or (regular and not merge.suspends):
        return times
    core.report(
        Kind.NOT_PORTABLE,
        f"{name} has {times} repeats, which count only for four equally long lists that lie side "
        "by side, without suspension; npucore merges once",
        "call it once for each group of lists",
    )
    return 1


def _keys(core: Core, name: str, scores: Array) -> Array:
    """Keys whose stable sort is the merge: no record can pass one before it in its list."""
    check_scores(core, name, scores)
    own = ranks(scores)
    keys: Array = np.maximum.accumulate(own, 1)
    if (keys != own).any():
        core.report(
            Kind.NOT_PORTABLE,
            f"{name} has a list whose scores do not fall; the reference covers only sorted lists",
            "sort each list first, and give its length in records",
        )
    return keys


OPS = (
    Op("mrg_sort", mrg_sort, Pipe.V),
    Op("mrg_sort4", mrg_sort4, Pipe.V),
    Op("get_mrg_sort_result", get_mrg_sort_result, Pipe.V),
)
