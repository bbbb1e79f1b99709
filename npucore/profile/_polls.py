"""When the flags that cores write to global memory by hand become visible."""

from collections.abc import Iterator

from npucore.contract.hardware import BLOCK_BYTES
from npucore.contract.operands import Access, Storage
from npucore.profile._pipes import Flag

# A longer write is data, and a longer read is no look at flags.
_WRITE_BYTES = 256
_READ_BYTES = 4096
_BLOCKS = 4096


class Noticeboard:
    """The latest small write to each block. The oldest are forgotten."""

    def __init__(self) -> None:
        self._written: dict[tuple[Storage, int], Flag] = {}

    def write(self, storage: Storage, start: int, stop: int, flag: Flag) -> None:
        if stop - start > _WRITE_BYTES:
            return
        written = self._written
        for block in _blocks(start, stop):
            earlier = written.pop((storage, block), flag)
            written[storage, block] = earlier if earlier.time > flag.time else flag
            if len(written) > _BLOCKS:
                del written[next(iter(written))]

    def read(self, access: Access) -> Iterator[Flag]:
        if access.stop - access.start <= _READ_BYTES:
            for block in _blocks(access.start, access.stop):
                if flag := self._written.get((access.storage, block)):
                    yield flag


def _blocks(start: int, stop: int) -> range:
    return range(start // BLOCK_BYTES, -(-stop // BLOCK_BYTES))
