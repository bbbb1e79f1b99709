"""What every routine does besides its arithmetic: it checks operands and rounds results."""

from npucore.contract.findings import Kind
from npucore.contract.operands import Access, Pointer
from npucore.isa.operands import require_unified_buffer
from npucore.isa.vector.masks import FULL_MASK, leave_mask
from npucore.machine.core import Core
from npucore.numerics.dtypes import UINT8, Array, DType
from npucore.numerics.saturation import saturate


def begin(core: Core, name: str, dst: Pointer, *sources: Pointer) -> str:
    """Give the variant, or end the launch if it is lacking. Routines leave a full, normal mask."""
    require_unified_buffer(core, name, dst, *sources)
    source = same_type(core, name, "its sources", *sources)
    variant = source.name if source is dst.element else f"{source}>{dst.element}"
    core.require(name, variant)
    leave_mask(core, name, FULL_MASK)
    return variant


def same_type(core: Core, name: str, what: str, first: Pointer, *others: Pointer) -> DType:
    for other in others:
        if other.element is not first.element:
            core.fail(
                Kind.BAD_PARAMETER,
                f"{name} needs one dtype for {what}, not {first.element} and {other.element}",
                "cast first, or give the tensors one dtype",
            )
    return first.element


def overlaps(first: Access, second: Access) -> bool:
    shared = max(first.start, second.start) < min(first.stop, second.stop)
    return shared and first.storage is second.storage


def report_overlap(core: Core, name: str, which: str) -> None:
    core.report(
        Kind.BAD_PARAMETER,
        f"in {name}, {which} overlap, which the reference does not allow",
        "give each memory of its own",
    )


def raw_bytes(pointer: Pointer, size: int) -> Access:
    return pointer.moved(0, UINT8).dense(size)


class Fit:
    """Rounds results as the core does now, even if the effect runs later."""

    def __init__(self, core: Core) -> None:
        self.saturating = core.saturating

    def __call__(self, values: Array, element: DType) -> Array:
        rounded = values.astype(element.numpy)
        if element.kind == "float" and element in self.saturating:
            saturate(rounded, element)
        return rounded
