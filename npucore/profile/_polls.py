"""When the flags that cores write to global memory by hand become visible."""

from collections.abc import Iterator

from npucore.contract.hardware import Pipe, Space, blocks_of
from npucore.contract.instructions import Instruction
from npucore.contract.operands import Access, Storage
from npucore.profile._pipes import Flag

# A longer write is data, and a longer read is no look at flags.
_WRITE_BYTES = 256
_READ_BYTES = 4096
_BLOCKS = 4096
_LOOKS = 256


class Noticeboard:
    """The latest small write to each block. The oldest are forgotten."""

    def __init__(self) -> None:
        self._written: dict[tuple[Storage, int], Flag] = {}

    def write(self, storage: Storage, start: int, stop: int, flag: Flag) -> None:
        if stop - start > _WRITE_BYTES:
            return
        written = self._written
        for block in blocks_of(start, stop):
            earlier = written.pop((storage, block), flag)
            written[storage, block] = earlier if earlier.time > flag.time else flag
            if len(written) > _BLOCKS:
                del written[next(iter(written))]

    def read(self, access: Access) -> Iterator[Flag]:
        if access.stop - access.start <= _READ_BYTES:
            for block in blocks_of(access.start, access.stop):
                if flag := self._written.get((access.storage, block)):
                    yield flag


class Spin:
    """Spots the idle rounds of a polling loop, whose number depends on the order of simulation."""

    def __init__(self, board: Noticeboard) -> None:
        self._board = board
        self._seen: dict[tuple[Storage, int], list[Flag]] = {}
        self._idle = False

    def restart(self) -> None:
        self._seen.clear()
        self._idle = False

    def repeats(self, instruction: Instruction) -> bool:
        """Whether it only looks again at unchanged flags, with no work done since the last look."""
        reads = instruction.reads
        if reads and reads[0].storage.space is Space.GM and len(self._seen) < _LOOKS:
            place, flags = (reads[0].storage, reads[0].start), list(self._board.read(reads[0]))
            self._idle = self._seen.get(place) == flags
            self._seen[place] = flags
        elif instruction.pipe is not Pipe.S or instruction.writes or len(self._seen) >= _LOOKS:
            self.restart()
        return self._idle
