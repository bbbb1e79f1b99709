"""Flags in global memory: a core that polls one follows the core that wrote it."""

from collections.abc import Iterator

import numpy as np

from npucore.checks.races.cross_core_clocks import News, Newsroom
from npucore.checks.races.global_log import Role, Sighting, StorageLog
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.observer import LARGEST_FLAG
from npucore.numerics.sizes import round_up

# A log, and its length just after an instruction.
Mark = tuple[StorageLog, int] | None
_STAMP = 2


def rows_of(mark: Mark) -> Iterator[tuple[StorageLog, int]]:
    """The rows of the marked instruction."""
    if mark is not None:
        log, length = mark
        for row in reversed(range(length)):
            if log.row(row)[_STAMP] != log.row(length - 1)[_STAMP]:
                break
            yield log, row


def news_behind(write: Mark, seen: Sighting, room: Newsroom) -> Iterator[News]:
    """Note that a write was seen, and give all that was sure to be finished before it began."""
    # A block lands at once, and so does a cache line.
    landed = seen._replace(start=seen.start - seen.start % BLOCK_BYTES)
    landed = landed._replace(stop=round_up(seen.stop, BLOCK_BYTES))
    for log, row in rows_of(write):
        start, stop, stamp, core, index, *clock = log.row(row)
        role = log.origins[index].role
        sighting = seen._replace(start=start, stop=stop) if role.cached else landed
        log.sightings.setdefault(row, []).append(sighting)
        if role is not Role.REST_OF_LINE and start < seen.stop and seen.start < stop:
            # A store can leave the cache at any time.
            beginning = clock[Pipe.S] if role.cached else stamp
            inbox = room.inboxes.get(core)
            yield room.adding(inbox and inbox.as_of(beginning), core, (*clock, beginning))


def excuse_small_reads(log: StorageLog) -> None:
    """In a launch that was interrupted, any of them might yet have turned out to be a poll."""
    rows = log.rows()
    reads = np.array([not origin.writes for origin in log.origins])[rows["origin"]]
    small = np.flatnonzero(reads & (rows["stop"] - rows["start"] <= LARGEST_FLAG))
    log.narrowed |= dict.fromkeys(small.tolist(), (0, 0))


def excuse_zeroing(log: StorageLog) -> None:
    """Each core may zero the slots of a software barrier before it first counts there."""
    barriers = [index for index, origin in enumerate(log.origins) if origin.name == "sync_all"]
    if not barriers or not log.changes.zeroing:
        return
    rows = log.rows()
    calls = np.flatnonzero(np.isin(rows["origin"], barriers))
    cores, firsts = np.unique(rows["core"][calls], return_index=True)
    first_call = dict(zip(cores.tolist(), calls[firsts].tolist(), strict=True))
    for row in log.changes.zeroing:
        start, stop, _, core, *_ = log.row(row)
        if row < first_call.get(core, 0):
            slots_start, slots_stop, *_ = log.row(first_call[core])
            if slots_start <= start:
                log.narrowed[row] = (slots_stop, stop)
