"""On-chip memory that a kernel has asked for."""

from dataclasses import dataclass

from npucore.contract.findings import Site
from npucore.contract.hardware import BLOCK_BYTES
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

    @property
    def stop(self) -> int:
        return self.start + self.count * self.size
