"""Overflow in the scalar unit. Its arithmetic is no instruction, so it has an event of its own."""

from npucore.contract.findings import Kind, Site
from npucore.machine.core import Core
from npucore.numerics.dtypes import DType
from npucore.numerics.saturation import limits


def report_conversion(core: Core, site: Site, value: float, kept: float, element: DType) -> None:
    """`value` is finite and does not fit `element`, which takes `kept` for it."""
    lowest, highest = (
        f"{float(end):g}" if element.kind == "float" else end for end in limits(element)
    )
    core.watchers.scalar_overflowed(element, converts=True)
    core.report(
        Kind.OVERFLOW,
        f"the scalar {value:g} does not fit {element}, and becomes {kept} here",
        f"keep it from {lowest} to {highest}, or use a wider type"
        + "; write [[infinity]] if you mean Inf" * (element.kind == "float"),
        locations=[core.locate(site)],
    )
