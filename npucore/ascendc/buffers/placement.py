"""Buffers that a kernel places without a TPipe: by address, or with a LocalMemAllocator."""

from collections.abc import Callable

from npucore.ascendc.buffers.arena import Arena
from npucore.ascendc.buffers.positions import local_space
from npucore.ascendc.enums import Hardware, TPosition
from npucore.ascendc.tensors import LocalTensor, Traits
from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import BLOCK_BYTES, Space
from npucore.contract.layout import whole_blocks
from npucore.contract.observer import Claim
from npucore.contract.operands import Region
from npucore.machine.core import Core, current_core

_SPACES = {"BIAS": Space.BT, "FIXBUF": Space.FB}


class FixedRegions:
    """A core's tensors at fixed addresses. Its TPipe knows nothing of them."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._known: dict[tuple[Space, int, int, Site], Region] = {}
        # A TPipe packs from address 0, so this is the one that it reaches first.
        self._lowest: dict[Space, Region] = {}
        self.allocators: dict[Space, Site] = {}
        # What the TPipe has given out.
        self.piped: dict[Space, Arena] = {}

    def at(self, space: Space, start: int, size: int, name: Callable[[], str | None]) -> Region:
        """The buffer at `start`. With no size, it reaches to the end of the memory."""
        core = self._core
        storage = core.storage(space)
        capacity = len(storage.data)
        stop = start + whole_blocks(size) if size else max(start, capacity)
        if start < 0 or size < 0:
            core.refuse(f"a tensor of {size} bytes at {space} address {start}")
        if stop > capacity:
            core.fail(
                Kind.CAPACITY,
                f"a tensor of {size} bytes at address {start} ends at {stop}, but {space} on "
                f"{core.chip.soc.name} has {capacity} bytes",
                "the address is in bytes and the length in elements; use smaller tiles",
            )
        key = (space, start, stop, core.site)
        if key not in self._known:
            label = name() or f"{space}[{start}:{stop}]"
            self._known[key] = region = Region(storage, start, stop, label, site=core.site)
            core.watchers.claimed(space, Claim(label, core.site, start, 1, whole_blocks(size)))
            # One with no size is often a stand-in, which an in-place call points elsewhere.
            if size:
                self.note(region)
        return self._known[key]

    def check_piped(self, space: Space) -> None:
        """The TPipe has given out more of this memory."""
        if space in self._lowest:
            self._check_apart(self._lowest[space])

    def note(self, region: Region) -> None:
        """A tensor of a known size now lies here."""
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


def place_at(
    tensor: LocalTensor, pos: TPosition, addr: int, count: int, name: Callable[[], str | None]
) -> None:
    """LocalTensor's constructor. `name` is asked only for a new place."""
    core, size = current_core(), count * tensor.element.size
    region = core.state(FixedRegions).at(local_space(core, pos), addr, size, name)
    tensor.place(region, addr, Traits(pos, addr + size if size else None, fixed=True))


class LocalMemAllocator:
    """Places tensors one after another from address 0 of a memory."""

    def __init__(self, hard: Hardware) -> None:
        self._core = core = current_core()
        if hard in (Hardware.GM, Hardware.MAX):
            core.refuse(f"a LocalMemAllocator is for an on-chip memory such as UB, not {hard.name}")
        self._space = space = _SPACES.get(hard.name) or Space[hard.name]
        self._fixed = core.state(FixedRegions)
        if first := self._fixed.allocators.get(space):
            core.report(
                Kind.NOT_PORTABLE,
                f"a second LocalMemAllocator for {space} starts at address 0 again, so its tensors "
                "lie on the first one's; a debug build of Ascend C stops here",
                "make one allocator for each memory, and pass it on",
                locations=[core.locate(), core.locate(first, note="the first")],
            )
        self._fixed.allocators.setdefault(space, core.site)
        self._arena = Arena.whole(core, space)

    def get_cur_addr(self) -> int:
        return self._arena.next

    def alloc(self, tensor: LocalTensor, pos: TPosition, count: int, name: str | None) -> None:
        """As on the card, the next address is not rounded up."""
        core, arena, size = self._core, self._arena, count * tensor.element.size
        if (space := local_space(core, pos)) is not self._space:
            core.refuse(f"{pos.name} is in {space}, but the allocator is for {self._space}")
        if size <= 0:
            core.refuse(f"[[alloc]] of a tensor of {count} elements")
        name = name or f"{space}[{arena.next}:{arena.next + size}]"
        (region,) = arena.regions(arena.claim(name, 1, size, packed=True))
        if region.storage is arena.storage:
            self._fixed.note(region)
        tensor.place(region, region.start, Traits(pos, region.start + size, fixed=True))
