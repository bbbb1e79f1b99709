"""How much of each on-chip memory a launch takes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from npucore.contract.hardware import Space
from npucore.contract.instructions import Instruction
from npucore.contract.layout import whole_blocks
from npucore.contract.observer import Claim
from npucore.profile._timeline import Budget, Buffer


class BufferUse:
    """One core's buffers. Those that share bytes, as in a pool or after a reset, count once."""

    def __init__(self) -> None:
        self._claims: defaultdict[Space, dict[Claim, None]] = defaultdict(dict)
        # Tensors with an address and no length, each as large as the part of it that was used.
        self.unsized: dict[tuple[Space, int], Claim] = {}

    def claim(self, space: Space, claim: Claim) -> None:
        claim = replace(claim, site=claim.site.bare)
        if claim.size:
            self._claims[space][claim] = None
        else:
            self.unsized.setdefault((space, claim.start), claim)

    def touch(self, instruction: Instruction) -> None:
        for access in instruction.reads + instruction.writes:
            region = access.region
            key = (region.storage.space, region.start)
            claim = self.unsized.get(key)
            if claim and region.stop == len(region.storage.data):
                reach = whole_blocks(min(access.stop, region.stop) - region.start)
                if reach > claim.size:
                    self.unsized[key] = replace(claim, size=reach)

    def budgets(self, sizes: Mapping[Space, int]) -> Iterator[Budget]:
        for (space, _), claim in self.unsized.items():
            if claim.size:
                self.claim(space, claim)
        for space, claims in self._claims.items():
            used = reach = 0
            buffers = []
            for claim in sorted(claims, key=lambda claim: claim.start):
                size = claim.count * claim.size
                used += max(0, claim.start + size - max(claim.start, reach))
                reach = max(reach, claim.start + size)
                name = claim.name if claim.count == 1 else f"{claim.name} x {claim.count}"
                buffers.append(Buffer(name=name, size=size, site=claim.site))
            capacity = sizes.get(space, 0)
            yield Budget(space=space.value, capacity=capacity, used=used, buffers=tuple(buffers))
