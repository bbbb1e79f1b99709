"""The order that a hand-made flag gives: a core that polls it follows the core that wrote it."""

from collections import defaultdict
from collections.abc import Iterator

from npucore.checks.global_log import PACKING, Role, StorageLog
from npucore.checks.news import News, Newsroom
from npucore.contract.hardware import BLOCK_BYTES, Pipe

# A flag's bytes, and for an atomic write its core, since those do not replace one another.
_Flag = tuple[int, int, int | None]


class Flags:
    """The latest small writes to one storage. Only a storage that is polled needs this."""

    def __init__(self, log: StorageLog, largest: int) -> None:
        self._log = log
        self._largest = largest
        self._indexed = 0
        self._by_block: defaultdict[int, dict[_Flag, int]] = defaultdict(dict)

    def writers(self, start: int, stop: int) -> set[int]:
        """The rows whose values these bytes hold."""
        self._catch_up()
        return {
            row
            for block in _blocks(start, stop)
            for (first, beyond, _), row in self._by_block.get(block, {}).items()
            if first < stop and start < beyond
        }

    def _catch_up(self) -> None:
        log = self._log
        fresh = PACKING.iter_unpack(log.packed[self._indexed * PACKING.size :])
        for row, (start, stop, _, core, index, *_) in enumerate(fresh, self._indexed):
            origin = log.origins[index]
            lands = origin.writes and origin.role in (Role.DIRECT, Role.STORE)
            if lands and stop - start <= self._largest:
                for first, beyond in origin.footprint(start, stop).ranges():
                    for block in _blocks(first, beyond):
                        self._note(block, (first, beyond, core if origin.atomic else None), row)
        self._indexed = len(log)

    def _note(self, block: int, flag: _Flag, row: int) -> None:
        flags = self._by_block[block]
        start, stop, adder = flag
        if adder is None:
            for replaced in [old for old in flags if start <= old[0] and old[1] <= stop]:
                del flags[replaced]
        flags[flag] = row


class Polls:
    """Turns the polling reads of a launch into news."""

    def __init__(self, newsroom: Newsroom, cores: int) -> None:
        self._room = newsroom
        # A barrier in software reads a block for each core. Anything longer is data.
        self._largest = BLOCK_BYTES * max(cores, 2)
        self._flags: dict[StorageLog, Flags] = {}

    def may_be_poll(self, log: StorageLog, row: int) -> bool:
        start, stop, _, _, index, *_ = PACKING.unpack_from(log.packed, row * PACKING.size)
        origin = log.origins[index]
        return not (origin.writes or origin.role is Role.PRIVATE or stop - start > self._largest)

    def read(self, log: StorageLog, row: int, seen: set[tuple[StorageLog, int]]) -> Iterator[News]:
        """What a row tells its core, if it reads a flag. `seen` has the writes told of before."""
        start, stop, _, core, index, *_ = PACKING.unpack_from(log.packed, row * PACKING.size)
        origin = log.origins[index]
        if not self.may_be_poll(log, row):
            return
        log.signals.append(row)
        if log not in self._flags:
            self._flags[log] = Flags(log, self._largest)
        for first, beyond in origin.footprint(start, stop).ranges():
            for writer in self._flags[log].writers(first, beyond):
                if (log, writer) not in seen:
                    seen.add((log, writer))
                    yield from self._behind(log, writer, core)

    def _behind(self, log: StorageLog, row: int, reader: int) -> Iterator[News]:
        """All that was sure to be finished before a write began."""
        _, _, stamp, core, index, *clock = PACKING.unpack_from(log.packed, row * PACKING.size)
        if core != reader:
            log.signals.append(row)
            inbox = self._room.inboxes.get(core)
            beginning = clock[Pipe.S] if log.origins[index].role.cached else stamp
            yield self._room.adding(inbox and inbox.as_of(beginning), core, (*clock, stamp))


def _blocks(start: int, stop: int) -> range:
    return range(start // BLOCK_BYTES, -(-stop // BLOCK_BYTES))
