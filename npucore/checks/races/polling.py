"""Flags in global memory: a core that polls one follows the core that wrote it."""

from collections.abc import Iterator

import numpy as np

from npucore.checks.races.cross_core_clocks import ClockTrees, Tree
from npucore.checks.races.global_log import Role, Sighting, StorageLog
from npucore.contract.hardware import BLOCK_BYTES
from npucore.contract.layout import whole_blocks
from npucore.contract.observer import LARGEST_FLAG

# A log, and its length just after an instruction.
Mark = tuple[StorageLog, int] | None


def rows_of(mark: Mark) -> Iterator[tuple[StorageLog, int]]:
    """The rows of the marked instruction."""
    if mark is not None:
        log, length = mark
        for index in reversed(range(length)):
            if log[index].stamp != log[length - 1].stamp:
                break
            yield log, index


def released_by(write: Mark, seen: Sighting, trees: ClockTrees) -> Iterator[Tree]:
    """Note that a poll has seen a write, and give all that was done before the write began."""
    for log, index in rows_of(write):
        row = log[index]
        # A block lands at once, and so does a cache line.
        start, stop = seen.start - seen.start % BLOCK_BYTES, whole_blocks(seen.stop)
        if row.source.role.cached:
            start, stop = row.start, row.stop
        log.sightings.setdefault(index, []).append(seen._replace(start=start, stop=stop))
        if (
            row.source.role is not Role.REST_OF_LINE
            and row.start < seen.stop
            and seen.start < row.stop
        ):
            tree = trees.as_of(row.core, row.beginning)
            yield trees.with_clock(tree, row.core, (*row.clock, row.beginning))


def exempt_small_reads(log: StorageLog) -> None:
    """In a launch that was interrupted, any of them might yet have turned out to be a poll."""
    rows = log.rows()
    reads = np.array([not source.writes for source in log.sources])[rows["source"]]
    small = np.flatnonzero(reads & (rows["stop"] - rows["start"] <= LARGEST_FLAG))
    log.narrowed |= dict.fromkeys(small.tolist(), (0, 0))


def exempt_zeroing(log: StorageLog) -> None:
    """Each core may zero the slots of a software barrier before it first counts there."""
    barriers = [index for index, source in enumerate(log.sources) if source.name == "sync_all"]
    if not barriers or not log.changes.zeroing:
        return
    rows = log.rows()
    calls = np.flatnonzero(np.isin(rows["source"], barriers))
    cores, firsts = np.unique(rows["core"][calls], return_index=True)
    first_call = dict(zip(cores.tolist(), calls[firsts].tolist(), strict=True))
    for index in log.changes.zeroing:
        row = log[index]
        if index < first_call.get(row.core, 0):
            slots = log[first_call[row.core]]
            if slots.start <= row.start:
                log.narrowed[index] = (slots.stop, row.stop)
