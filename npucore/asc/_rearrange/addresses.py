"""From a bare on-chip address back to the tensor that it was taken from."""

from collections.abc import Sequence

from npucore.asc._tensors import AddressedBuffers
from npucore.contract.findings import Kind
from npucore.contract.hardware import Space
from npucore.contract.operands import Pointer
from npucore.machine.core import current_core


def pointers_at(name: str, addresses: Sequence[int]) -> list[Pointer]:
    """What the addresses point at. One that has strayed counts as an overrun of its neighbour."""
    core = current_core()
    buffers = list(reversed(core.state(AddressedBuffers).items()))
    homes = [
        next(((at, kind) for at, kind in buffers if at.start <= address < at.stop), None)
        for address in addresses
    ]
    usual = next(filter(None, homes), None)
    capacity = len(core.storage(Space.UB).data)
    if usual is None or not all(0 <= address < capacity for address in addresses):
        core.fail(
            Kind.BAD_PARAMETER,
            f"{name} has an address that leads to no tensor in the unified buffer",
            "take each from get_phy_addr; the call overwrites its tables, so fill them anew",
        )
    return [
        Pointer(region, address, element)
        for address, (region, element) in zip(
            addresses, [home or usual for home in homes], strict=True
        )
    ]
