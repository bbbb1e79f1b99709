"""Looking at a tensor for a person's sake, which is no instruction."""

from npucore.contract.findings import Kind
from npucore.contract.operands import ADDRESS_LIMIT, Pointer
from npucore.machine.core import current_core
from npucore.numerics.dtypes import Array


def debugger_only(call: str) -> None:
    current_core().report(
        Kind.NOT_PORTABLE,
        f"{call} exists only in Ascend C's CPU debugger, and does not compile for a card",
        "remove it before you run on a card",
    )


def peek(call: str, tensor: Pointer, count: int) -> Array:
    """Elements for a person to look at. It is no fault to look at unwritten ones."""
    region = tensor.region
    if abs(tensor.offset) >= ADDRESS_LIMIT:
        current_core().beyond_addresses(call, region, tensor.offset)
    room = max(region.stop - max(tensor.offset, region.start), 0) // tensor.element.size
    if not 0 <= count <= room or tensor.offset < region.start:
        current_core().report(
            Kind.OUT_OF_BOUNDS,
            f"{call} reads {count} elements from {tensor.region.describe(tensor.offset)}, "
            f"where there are {room}",
            "the count is in elements, not bytes",
        )
    return tensor.dense(min(max(count, 0), room), 1).load()


def element_texts(values: Array) -> list[str]:
    if values.dtype.kind in "iub":
        return [str(int(value)) for value in values.tolist()]
    return [f"{value:f}" for value in values.astype(float).tolist()]
