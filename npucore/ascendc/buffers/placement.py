"""Buffers that a kernel places without a TPipe: by address, or with a LocalMemAllocator."""

from collections.abc import Callable

from npucore.ascendc.buffers.arena import Arena
from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import BLOCK_BYTES, Space
from npucore.contract.layout import whole_blocks
from npucore.contract.observer import Claim
from npucore.contract.operands import Region
from npucore.machine.core import Core


class FixedRegions:
    """A core's tensors at fixed addresses. Its TPipe knows nothing of them."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._known: dict[tuple[Space, int, int, Site], Region] = {}
        self.regions: set[Region] = set()
        # A TPipe packs from address 0, so this is the one that it reaches first.
        self._lowest: dict[Space, Region] = {}
        self._allocators: dict[Space, Site] = {}
        # What the TPipe has given out.
        self.piped: dict[Space, Arena] = {}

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
            self._known[key] = region = Region(storage, start, stop, label, site=core.site)
            core.watchers.claimed(space, Claim(label, core.site, start, 1, whole_blocks(size)))
            self.regions.add(region)
            # One with no size is often a stand-in, which an in-place call points elsewhere.
            if size:
                self._note(region)
        return self._known[key]

    def allocator(self, space: Space) -> Arena:
        """The memory of a new LocalMemAllocator."""
        core = self._core
        if space in self._allocators:
            core.report(
                Kind.NOT_PORTABLE,
                f"a second LocalMemAllocator for {space} starts at address 0 again, so its tensors "
                "lie on the first one's; a debug build of Ascend C stops here",
                "make one allocator for each memory, and pass it on",
                locations=[core.locate(), core.locate(self._allocators[space], note="the first")],
            )
        self._allocators.setdefault(space, core.site)
        return Arena.whole(core, space)

    def allocate(self, arena: Arena, name: str, size: int) -> Region:
        (region,) = arena.regions(arena.claim(name, 1, size, packed=True))
        self.regions.add(region)
        if region.storage is arena.storage:
            self._note(region)
        return region

    def check_piped(self, space: Space) -> None:
        """The TPipe has given out more of this memory."""
        if space in self._lowest:
            self._check_apart(self._lowest[space])

    def _note(self, region: Region) -> None:
        space = region.storage.space
        if region.start % BLOCK_BYTES:
            self._core.report(
                Kind.NOT_PORTABLE,
                f"{region.name} starts at {space} address {region.start}, which is no multiple of "
                f"{BLOCK_BYTES} bytes; a debug build of Ascend C stops here",
                "the address is in bytes; with an allocator, round the earlier tensors' lengths up",
            )
        if space not in self._lowest or region.start < self._lowest[space].start:
            self._lowest[space] = region
        self._check_apart(region)

    def _check_apart(self, region: Region) -> None:
        core, arena = self._core, self.piped.get(region.storage.space)
        if arena is not None and region.start < arena.next:
            claim = next(claim for claim in arena.claims if region.start < claim.stop)
            core.report(
                Kind.NOT_PORTABLE,
                f"{region.name} lies on the TPipe's {claim.name}, from {region.storage.space} "
                f"address {region.start} on: a TPipe does not know of tensors at fixed addresses",
                "take every buffer from the TPipe, or none; the guide forbids mixing the two",
                locations=[
                    core.locate(region.site),
                    core.locate(claim.site, note="given out here"),
                ],
            )
