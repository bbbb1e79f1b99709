"""Which bytes of global memory hold data. Launches and the host's calls share this record.

A shadow has one code for each byte of its owner: an allocation's storage, or a torch storage.
Memory without a shadow holds data throughout.
"""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, finalize

import numpy as np

from npucore.contract.findings import Location, Site
from npucore.contract.operands import POISON, Storage
from npucore.memory.poison import poisoned
from npucore.numerics.dtypes import Array, DType

# 0, so that the codes of memory that is never used take no room either.
NEVER_WRITTEN = 0
# The codes from 1 up number a shadow's origins.
_UNNUMBERED = 1
# What the host put into an array, as far as anyone knows. It counts as data.
FROM_HOST = 0xFE
WRITTEN = 0xFF
_REMEMBERED_VISITS = 32
_FIRST_SEARCH, _LONGEST_SEARCH = 1 << 10, 1 << 22


class Origin(NamedTuple):
    """Why bytes hold no data."""

    # Follows the name of the bytes in a message.
    clause: str
    hint: str
    locations: tuple[Location, ...] = ()
    kernel: str | None = None
    # Where the bytes were first unwritten, if the host has since copied them or computed on them.
    source: str = ""
    # Whether they were ever on a card, or in a launch's argument.
    concerns_card: bool = False


NEVER = Origin(
    "which nothing has written",
    "write them first, from the host or a kernel: new memory is not cleared",
)
_NO_DATA = Origin("whose bytes hold no data", "leave padding out of what is stored and used")


class Visit(NamedTuple):
    """A launch that had the bytes `start:stop` as its argument `name`."""

    kernel: str
    site: Site
    name: str
    element: DType
    start: int
    stop: int
    wrote: bool


class PendingWarning:
    """The host has copied holes. If all the copies go and none was put to use, `warn` is called."""

    def __init__(self, warn: Callable[[], None]) -> None:
        self._due = finalize(self, warn)

    def settle(self) -> None:
        self._due.detach()


class Shadow:
    """The codes of one owner's bytes, and the launches that have used them."""

    def __init__(self, codes: Array, *, holds_poison: bool = False, shared: bool = False) -> None:
        self.codes = codes
        # Whether a byte that was never written still holds poison, unless it was written unseen.
        self.holds_poison = holds_poison
        # Whether other processes see these codes. They do not see the origins.
        self.shared = shared
        self.origins = [NEVER, _NO_DATA]
        self.visits: deque[Visit] = deque(maxlen=_REMEMBERED_VISITS)
        self.pending: set[PendingWarning] = set()
        self._written_below = 0

    @classmethod
    def fresh(cls, size: int) -> "Shadow":
        return cls(np.zeros(size, np.uint8), holds_poison=True)

    @classmethod
    def written(cls, size: int) -> "Shadow":
        return cls(poisoned(size))

    def first_hole(self) -> int:
        """The offset of the first byte without data, or the size. No byte is searched twice."""
        step = _FIRST_SEARCH
        while (piece := self.codes[self._written_below :][:step]).size:
            if piece.min() < FROM_HOST:
                self._written_below += int((piece < FROM_HOST).argmax())
                break
            self._written_below += piece.size
            step = min(4 * step, _LONGEST_SEARCH)
        return self._written_below

    def code_for(self, origin: Origin, start: int) -> int:
        """The code of `origin`, for bytes that the caller is about to mark, from `start` on."""
        self._written_below = min(self._written_below, start)
        if origin not in self.origins:
            if self.shared or len(self.origins) == FROM_HOST:
                return _UNNUMBERED
            self.origins.append(origin)
        return self.origins.index(origin)

    def origin_of(self, code: int) -> Origin:
        return self.origins[code] if code < len(self.origins) else _NO_DATA

    def confirm(self, codes: Array, data: Array) -> bool:
        """Whether some of the codes fit their bytes. If not, all bytes count as written.

        A raw pointer can write unseen, and then no code can be trusted.
        """
        if self.holds_poison and ((codes == NEVER_WRITTEN) & (data != POISON)).any():
            self.codes.fill(WRITTEN)
            return False
        return True

    def note(self, visit: Visit) -> None:
        if visit.wrote or not self.visits:
            self.visits.append(visit)

    def put_to_use(self) -> None:
        """The program is seen to use this memory, so only what it does with the holes counts."""
        while self.pending:
            self.pending.pop().settle()


class Home(NamedTuple):
    """A storage is the bytes from `offset` on of the `size` that `owner` has."""

    owner: object
    size: int
    offset: int = 0
    # Whether every write of the host is seen, so that a shadow can be kept for it.
    watched: bool = False
    # Whether nothing can have written it, though it is not watched.
    blank: bool = False


SHADOWS: WeakKeyDictionary[Any, Shadow] = WeakKeyDictionary()
# For the storages that a launch makes of host arrays and tensors.
HOMES: WeakKeyDictionary[Storage, Home] = WeakKeyDictionary()


def home_of(storage: Storage) -> Home:
    return HOMES.get(storage) or Home(storage, storage.data.size, watched=storage in SHADOWS)


def forget(owner: object) -> None:
    """Count all of the owner's bytes as written, since it may have been written unseen."""
    if (shadow := SHADOWS.pop(owner, None)) is not None:
        shadow.put_to_use()
        if shadow.shared:
            shadow.codes.fill(WRITTEN)
