"""Handing out on-chip memory."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from npucore.contract.findings import Kind, Location
from npucore.contract.hardware import Space
from npucore.contract.layout import whole_blocks
from npucore.contract.observer import Claim
from npucore.contract.operands import POISON, Region, Storage
from npucore.machine.core import Core
from npucore.machine.launch import Launch

# A kernel whose buffers do not fit runs on, so that the finding counts the later ones too. These
# bound what that takes from the host: its memory in a launch, and the buffers that get any.
_SPARE_BYTES = 1 << 24
_MOST_BUFFERS = 256
_MOST_CLAIMS = 4096
_SHOWN_LINES = 8


def budget(claims: Iterable[Claim], *, sizes: bool) -> str:
    """Each claim's name, line and count. Those that a loop repeats are named once."""
    times = Counter((claim.name, claim.site[1], claim.count, claim.size) for claim in claims)
    return "; ".join(
        f"{name} (line {line}) {count}"
        + f" x {size}" * sizes
        + f", {repeats} times" * (repeats > 1)
        for (name, line, count, size), repeats in times.items()
    )


def lines_of(core: Core, misfits: Iterable[Claim]) -> list[Location]:
    sites = list(dict.fromkeys(claim.site for claim in misfits))
    return [core.locate(site, note="does not fit") for site in sites[:_SHOWN_LINES]]


def limit_claims(core: Core, claims: list[Claim]) -> None:
    """Stop counting, if a loop goes on asking for buffers that do not fit."""
    if len(claims) >= _MOST_CLAIMS and core in core.launch.reporter.doomed:
        core.launch.reporter.settle(core)


class _Spare:
    """Host memory that stands in for what the chip lacks."""

    def __init__(self, launch: Launch) -> None:
        self._left = _SPARE_BYTES

    def take(self, like: Storage, size: int) -> Storage:
        """It is empty if `size` is too much. The first access to it then ends the launch."""
        size *= size <= self._left
        self._left -= size
        return Storage(like.space, np.full(size, POISON, np.uint8), like.alignment)


class Arena:
    """A stretch of one memory, packed from its low end."""

    def __init__(self, core: Core, storage: Storage, start: int, stop: int, name: str) -> None:
        self.storage = storage
        self.start = start
        self.stop = stop
        self.next = start
        self.claims: list[Claim] = []
        self._core = core
        self._name = name

    @classmethod
    def whole(cls, core: Core, space: Space) -> "Arena":
        storage = core.storage(space)
        return cls(core, storage, 0, len(storage.data), f"{space} on {core.chip.soc.name}")

    def claim(self, name: str, count: int, size: int, *, packed: bool = False) -> Claim:
        """Take room for `count` buffers, each of whole blocks unless they are `packed`.

        Running out ends the launch, but only once the core has asked for all its buffers.
        """
        core = self._core
        if count < 1 or size < 0:
            core.refuse(
                f"{name} asks for {count} buffers of {size} bytes",
                "ask for at least one buffer, with its length in bytes",
            )
        claim = Claim(name, core.site, self.next, count, size if packed else whole_blocks(size))
        self.claims.append(claim)
        self.next = claim.stop
        core.watchers.claimed(self.storage.space, claim)
        if claim.start <= self.stop < self.next:
            core.launch.reporter.defer(core, self._fail, fatal=True)
        limit_claims(core, self.claims)
        return claim

    def memory_of(self, claim: Claim) -> tuple[Storage, int]:
        """The storage that holds a claim's buffers, and where they start in it."""
        if claim.stop <= min(self.stop, len(self.storage.data)):
            return self.storage, claim.start
        return self._core.launch.state(_Spare).take(self.storage, claim.stop - claim.start), 0

    def regions(self, claim: Claim) -> list[Region]:
        storage, first = self.memory_of(claim)
        end, size = len(storage.data), whole_blocks(claim.size)
        regions = []
        for number in range(min(claim.count, _MOST_BUFFERS)):
            start, address = first + number * size, claim.start + number * size
            stop = start + size
            if stop > end:
                start, stop = min(start, end), end
            regions.append(
                Region(storage, start, stop, claim.name, address=address, site=claim.site)
            )
        return regions

    def _fail(self) -> None:
        least = "at least " * (len(self.claims) >= _MOST_CLAIMS)
        self._core.fail(
            Kind.CAPACITY,
            f"the buffers need {least}{self.next - self.start} bytes, but {self._name} has "
            f"{self.stop - self.start}: {budget(self.claims, sizes=True)}",
            f"save {least}{self.next - self.stop} bytes, with smaller tiles or fewer buffers",
            locations=lines_of(self._core, (c for c in self.claims if c.stop > self.stop)),
        )
