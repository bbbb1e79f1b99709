"""From a bare on-chip address back to the tensor that it was taken from.

An address has no type, so pyasc's compiler traces it back to its `get_phy_addr` call. Here that
call leaves a note instead.
"""

from collections.abc import Sequence
from functools import wraps

from npucore.asc._tensors import LocalTensor
from npucore.contract.findings import Kind
from npucore.contract.hardware import Space
from npucore.contract.operands import Pointer, Region
from npucore.machine.core import Core, current_core
from npucore.numerics.dtypes import DType


class _Addressed(dict[Region, DType]):
    """The buffers whose address a core has taken, latest last."""

    def __init__(self, core: Core) -> None:
        super().__init__()


def pointers_at(name: str, addresses: Sequence[int]) -> list[Pointer]:
    """What the addresses point at. One that has strayed counts as an overrun of its neighbour."""
    core = current_core()
    buffers = list(reversed(core.state(_Addressed).items()))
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


_plain_address = LocalTensor.get_phy_addr


@wraps(_plain_address)
def _noted_address(self: LocalTensor, offset: int = 0) -> int:
    if self.space is Space.UB:
        noted = current_core().state(_Addressed)
        noted.pop(self.region, None)
        noted[self.region] = self.element
    return _plain_address(self, offset)


LocalTensor.get_phy_addr = _noted_address  # type: ignore[method-assign]
