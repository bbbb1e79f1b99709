"""Many small products in one call: where their matrices lie, and the rules on them."""

from math import prod
from typing import NamedTuple

from npucore.ascendc.enums import BatchMode, LayoutMode
from npucore.ascendc.matmul.config import OP, Signature
from npucore.ascendc.matmul.tiling import Axes, TCubeTiling
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, FRACTAL_ROWS, Space
from npucore.contract.layout import whole_blocks
from npucore.machine.core import Core
from npucore.numerics.sizes import round_up
from npucore.support.errors import NotModelledError

# In elements: more than any device holds.
_LARGEST_LAYOUT = 2**40


class Batch(NamedTuple):
    """How many matrices A and B have. A stride of 0 is the layout's own."""

    a: int
    b: int
    stride_a: int
    stride_b: int
    stride_c: int

    @property
    def size(self) -> int:
        return max(self.a, self.b)


def place_in_batch(
    layout: LayoutMode, axes: Axes, index: int, height: int, width: int
) -> tuple[int, int]:
    """The offset and the row pitch, in elements, of one stored matrix of a batch."""
    heads = axes.n * axes.g
    if layout is LayoutMode.BSNGD:
        batch, head = divmod(index, heads)
        return (batch * axes.s * heads + head) * axes.d, heads * axes.d
    if layout is LayoutMode.SBNGD:
        return index * axes.d, axes.b * heads * axes.d
    return index * height * width, width


def check_sizes(core: Core, batch: Batch) -> None:
    if min(batch.a, batch.b) <= 0 or batch.size % min(batch.a, batch.b):
        core.refuse(
            f"one batch size must divide the other, but they are {batch.a} and {batch.b}",
            "pass [[batch_a]] and [[batch_b]], or call [[set_batch_num]] in a cube-only kernel",
        )


def check_layouts(core: Core, name: str, signature: Signature, tiling: TCubeTiling) -> None:
    for operand, kind in zip("abc", signature[:3], strict=True):
        axes, layout = tiling.axes(operand), kind.layout
        if layout is LayoutMode.NONE:
            core.refuse(
                f"[[{name}]] needs a layout in the MatmulType of {operand.upper()}",
                "use the layout NORMAL for matrices that follow one another",
            )
        core.require(OP, f"batch-{layout.name}")
        if layout in (LayoutMode.BSNGD, LayoutMode.SBNGD) and (
            min(axes) <= 0 or prod(axes) > _LARGEST_LAYOUT or kind.is_nz
        ):
            core.refuse(
                f"layout {layout.name} of {operand.upper()} needs the ND format and its five "
                f"sizes, which are {tuple(axes)}, to give from 1 to 2^40 elements",
                f"call [[set_{operand}_layout]] before [[get_tiling]]",
            )
    grouped = max(tiling.a_layout_info_g, tiling.b_layout_info_g) > 1
    if grouped and tiling.c_layout_info_g == 1 and signature.c.layout is not LayoutMode.NORMAL:
        raise NotModelledError(f"[[{name}]] with layouts that sum over the G axis")


def check_loop_layouts(core: Core, name: str, signature: Signature) -> None:
    if any(kind.layout is LayoutMode.NORMAL for kind in signature[:3]):
        core.report(
            Kind.NOT_PORTABLE,
            f"Ascend C does not compile [[{name}]] with the NORMAL layout",
            "use BNGS1S2, which also stores one matrix after another",
        )


def check_limits(
    core: Core, name: str, signature: Signature, tiling: TCubeTiling, batch: Batch
) -> None:
    if batch.stride_c:
        raise NotModelledError(
            f"[[{name}]] with [[matrix_stride_c]], which is reserved and undocumented"
        )
    if signature.config.batch_mode is BatchMode.BATCH_LESS_THAN_L1:
        _check_fits_l1(core, name, signature.a.dtype.size, tiling, batch)
    if signature.quantizes:
        core.report(
            Kind.NOT_PORTABLE,
            f"the reference has no quantisation in [[{name}]]",
            "take the sums, and convert them with vector instructions",
        )
    for operand, kind, count in (("a", signature.a, batch.a), ("b", signature.b, batch.b)):
        axes = tiling.axes(operand)
        if kind.layout is LayoutMode.BSNGD and axes.n * axes.g % count:
            core.report(
                Kind.BAD_PARAMETER,
                f"[[{name}]] takes {count} matrices of {operand.upper()}, but with BSNGD a batch "
                f"must divide the {axes.n * axes.g} heads of one sequence",
                "loop over the B axis in the kernel",
            )


def check_rows(core: Core, name: str, signature: Signature, tiling: TCubeTiling) -> None:
    """Rows that are not whole blocks need the format ND_ALIGN on their way into UB."""
    c, width = signature.c, tiling.single_core_n
    if not c.is_nz and width * c.dtype.size % BLOCK_BYTES:
        core.report(
            Kind.NOT_PORTABLE,
            f"the reference has [[{name}]] into UB only for rows of whole blocks, not of {width} "
            f"{c.dtype}",
            "pad [[single_core_n]], or take the result in GM",
        )


def _check_fits_l1(core: Core, name: str, size: int, tiling: TCubeTiling, batch: Batch) -> None:
    m, n, k = tiling.single
    rows = batch.a * round_up(m, FRACTAL_ROWS) + batch.b * round_up(n, FRACTAL_ROWS)
    needed = rows * whole_blocks(k * size)
    if needed > (room := core.chip.memory_map.sizes[Space.L1]):
        core.report(
            Kind.CAPACITY,
            f"[[{name}]] loads {batch.a} matrices of A and {batch.b} of B into L1 at once: "
            f"{needed} bytes, and {core.chip.soc.name} has {room}",
            "use smaller batches; or, with the NORMAL layout, another [[batch_mode]]",
        )
