"""Handing out on-chip memory."""

from collections.abc import Callable
from dataclasses import dataclass

from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import BLOCK_BYTES, Space
from npucore.contract.operands import Region, Storage
from npucore.machine.core import Core
from npucore.numerics.sizes import round_up


def whole_blocks(size: int) -> int:
    return round_up(size, BLOCK_BYTES)


@dataclass(frozen=True)
class Claim:
    """`count` buffers of `size` bytes each, from `start` on."""

    name: str
    site: Site
    start: int
    count: int
    size: int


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
        return cls(core, storage, 0, len(storage.data), f"{space} on {core.launch.soc.name}")

    def claim(self, name: str, count: int, size: int) -> Claim:
        """Take room for `count` buffers. Running out ends the launch."""
        core = self._core
        if count < 1 or size < 0:
            core.fail(
                Kind.BAD_PARAMETER,
                f"{name} asks for {count} buffers of {size} bytes",
                "ask for at least one buffer, with its length in bytes",
            )
        claim = Claim(name, core.site, self.next, count, whole_blocks(size))
        self.claims.append(claim)
        self.next += count * claim.size
        for listener in core.launch.on_claim:
            listener(core, self.storage.space, claim)
        if self.next > self.stop:
            budget = "; ".join(
                f"{each.name} (line {each.site[1]}) {each.count} x {each.size}"
                for each in self.claims
            )
            core.fail(
                Kind.CAPACITY,
                f"the buffers need {self.next - self.start} bytes, but {self._name} has "
                f"{self.stop - self.start}: {budget}",
                f"save {self.next - self.stop} bytes, with smaller tiles or fewer buffers",
            )
        return claim

    def clear(self) -> None:
        self.next = self.start
        self.claims.clear()


class FixedRegions:
    """Buffers that a kernel places by address."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._known: dict[tuple[Space, int, int, Site], Region] = {}

    def at(self, space: Space, start: int, size: int, name: Callable[[], str | None]) -> Region:
        """The buffer at `start`. With no size, it reaches to the end of the memory."""
        core = self._core
        storage = core.storage(space)
        capacity = len(storage.data)
        stop = start + whole_blocks(size) if size else max(start, capacity)
        if start < 0 or size < 0:
            core.fail(Kind.BAD_PARAMETER, f"a tensor of {size} bytes at {space} address {start}")
        if stop > capacity:
            core.fail(
                Kind.CAPACITY,
                f"a tensor of {size} bytes at address {start} ends at {stop}, but {space} on "
                f"{core.launch.soc.name} has {capacity} bytes",
                "the address is in bytes and the length in elements; use smaller tiles",
            )
        key = (space, start, stop, core.site)
        if key not in self._known:
            label = name() or f"{space}[{start}:{stop}]"
            self._known[key] = Region(storage, start, stop, label, site=core.site)
            for listener in core.launch.on_claim:
                claim = Claim(self._known[key].name, core.site, start, 1, whole_blocks(size))
                listener(core, space, claim)
        return self._known[key]
