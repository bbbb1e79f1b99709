"""What every routine does besides its arithmetic: it checks operands and rounds results."""

from typing import NamedTuple

from npucore.contract.operands import Operand
from npucore.isa.operands import require_one_type, require_unified_buffer
from npucore.isa.vector.masks import FULL_MASK, leave_mask
from npucore.machine.decoder import Decoder
from npucore.numerics.dtypes import Array, DType
from npucore.numerics.saturation import saturate


def begin(core: Decoder, name: str, dst: Operand, *sources: Operand) -> str:
    """Give the variant, or end the launch if the SoC lacks it. A routine leaves a full mask."""
    require_unified_buffer(core, name, dst, *sources)
    source = require_one_type(core, name, "sources", *sources)
    variant = source.name if source is dst.element else f"{source}>{dst.element}"
    core.require(name, variant)
    leave_mask(core, name, FULL_MASK)
    return variant


class Fit(NamedTuple):
    """Rounds results to a type, and clamps them if the core does."""

    saturating: frozenset[DType]

    def __call__(self, values: Array, element: DType) -> Array:
        rounded = values.astype(element.numpy)
        if element.kind == "float" and element in self.saturating:
            saturate(rounded, element)
        return rounded
