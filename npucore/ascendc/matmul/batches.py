"""Many small products in one call."""

from math import prod
from typing import NamedTuple

from npucore.ascendc.matmul.engine import Engine
from npucore.ascendc.matmul.inputs import Factor
from npucore.ascendc.matmul.matrices import Matrix, place_in_batch
from npucore.ascendc.matmul.outputs import Target
from npucore.ascendc.matmul.plan import OP, Axes, BatchLayout, Tile
from npucore.ascendc.matmul.room import require_room
from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.instructions import Atomic, Flow
from npucore.contract.operands import Access, Pointer
from npucore.numerics.dtypes import Array
from npucore.support.errors import NotModelledError

# In elements: more than any device holds.
_LARGEST_LAYOUT = 2**40


class Batch(NamedTuple):
    """How many matrices A and B have. A stride of 0 is the layout's own."""

    a: int
    b: int
    stride_a: int = 0
    stride_b: int = 0
    stride_c: int = 0

    @property
    def size(self) -> int:
        return max(self.a, self.b)


def iterate_batch(
    engine: Engine, target: Target, batch: Batch, atomic: Atomic | None, sync: bool, reply: bool
) -> None:
    _check(engine, "iterate_batch", target.tensor, batch, 1)
    if target.tensor.space is not Space.GM:
        engine.require_one_tile("iterate_batch into UB")
        _check_rows(engine, "iterate_batch")
    engine.start("iterate_batch", sync)
    _compute(engine, "iterate_batch", target, batch, 0, atomic, Flow.OPAQUE)
    engine.conclude(sync, reply)


def iterate_n_batch(engine: Engine, loops: int, batch: Batch, sync: bool, reply: bool) -> None:
    name, core, signature = "iterate_n_batch", engine.core, engine.signature
    core.require_feature(Feature.N_BATCH, OP)
    if not signature.n_batch:
        core.report(
            Kind.BAD_PARAMETER,
            f"{name} does nothing unless the MatmulConfig has is_n_batch=True",
            "pass get_normal_config(batch_loop=True) to the Matmul",
        )
        return
    start = engine.need_workspace(name)
    if loops < 0:
        core.fail(Kind.BAD_PARAMETER, f"{name} has batch_loop {loops}; it must not be negative")
    _check(engine, name, start, batch, loops)
    if BatchLayout.NORMAL in (signature.a.layout, signature.b.layout, signature.c.layout):
        core.report(
            Kind.NOT_PORTABLE,
            f"Ascend C does not compile {name} with the NORMAL layout",
            "use BNGS1S2, which also stores one matrix after another",
        )
    engine.require_client(name)
    engine.start(name, sync)
    for loop in range(loops):
        _compute(engine, name, Target(start, 0), batch, loop, None, Flow.STAGE)
        if not (sync or reply):
            first = _matrix_of_c(engine, start, loop * batch.size)
            engine.cache(loop, loops, first.start)
    engine.conclude(sync, reply)


def fetch_batch(engine: Engine, tensor: Pointer, batch: Batch) -> None:
    """Copy the next loop's matrices into UB, one after another."""
    name, outputs, block = "get_batch_tensor_c", engine.outputs, engine.tiling.block
    outputs.check(name, tensor)
    engine.check_shape(name)
    _check_layouts(engine, name)
    _check_rows(engine, name)
    require_room(engine.core, name, "C", tensor, batch.size, block.height, block.width)
    start = engine.next_cached(name)
    for index in range(batch.size):
        place = tensor.moved(index * block.height * block.width * tensor.element.size)
        destination = outputs.matrix(place, block.height, block.width).part(block)
        outputs.fetch(name, destination, _matrix_of_c(engine, start, index).part(block))
    engine.route.pulse(Pipe.MTE2, Pipe.V)


def _check(engine: Engine, call: str, c: Pointer, batch: Batch, loops: int) -> None:
    core, tiling = engine.core, engine.tiling
    if min(batch.a, batch.b) <= 0 or batch.size % min(batch.a, batch.b):
        core.fail(
            Kind.BAD_PARAMETER,
            f"one batch size must divide the other, but they are {batch.a} and {batch.b}",
            "pass batch_a and batch_b, or call set_batch_num in a cube-only kernel",
        )
    engine.check_shape(call, loops * batch.a, loops * batch.b)
    require_room(core, call, "C", c, loops * batch.size, *tiling.single[:2])
    _check_layouts(engine, call)
    if batch.stride_c:
        raise NotModelledError(f"{call} with matrix_stride_c, which is reserved and undocumented")
    engine.buffers.require_batch(call, batch.a, batch.b)
    if engine.signature.quantizes:
        core.report(
            Kind.NOT_PORTABLE,
            f"the reference has no quantisation in {call}",
            "take the sums, and convert them with vector instructions",
        )
    operands = (("A", tiling.a_axes, batch.a), ("B", tiling.b_axes, batch.b))
    for (what, axes, count), kind in zip(
        operands, (engine.signature.a, engine.signature.b), strict=True
    ):
        if kind.layout is BatchLayout.BSNGD and axes.n * axes.g % count:
            core.report(
                Kind.BAD_PARAMETER,
                f"{call} takes {count} matrices of {what}, but with BSNGD a batch must divide "
                f"the {axes.n * axes.g} heads of one sequence",
                "loop over the B axis in the kernel",
            )


def _check_rows(engine: Engine, call: str) -> None:
    """Rows that are no whole blocks need the format ND_ALIGN on their way into UB."""
    c, width = engine.signature.c, engine.tiling.single.n
    if not c.fractal and width * c.element.size % BLOCK_BYTES:
        engine.core.report(
            Kind.NOT_PORTABLE,
            f"the reference has {call} into UB only for rows of whole blocks, not of {width} "
            f"{c.element}",
            "pad single_core_n, or take the result in GM",
        )


def _check_layouts(engine: Engine, call: str) -> None:
    core, signature, tiling = engine.core, engine.signature, engine.tiling
    all_axes = (tiling.a_axes, tiling.b_axes, tiling.c_axes)
    for name, kind, axes in zip(
        "abc", (signature.a, signature.b, signature.c), all_axes, strict=True
    ):
        if kind.layout is BatchLayout.NONE:
            core.fail(
                Kind.BAD_PARAMETER,
                f"{call} needs a layout in the MatmulType of {name.upper()}",
                "use LayoutMode.NORMAL for matrices that follow one another",
            )
        core.require(OP, f"batch-{kind.layout}")
        if kind.layout in (BatchLayout.BSNGD, BatchLayout.SBNGD) and (
            min(axes) <= 0 or prod(axes) > _LARGEST_LAYOUT or kind.fractal
        ):
            core.fail(
                Kind.BAD_PARAMETER,
                f"layout {kind.layout} of {name.upper()} needs the ND format and its five sizes, "
                f"which are {tuple(axes)}, to give from 1 to 2^40 elements",
                f"call set_{name}_layout before get_tiling",
            )
    grouped = max(tiling.a_axes.g, tiling.b_axes.g) > 1
    if grouped and tiling.c_axes.g == 1 and signature.c.layout is not BatchLayout.NORMAL:
        raise NotModelledError(f"{call} with layouts that sum over the G axis")


def _compute(
    engine: Engine,
    name: str,
    target: Target,
    batch: Batch,
    loop: int,
    atomic: Atomic | None,
    flow: Flow,
) -> None:
    (a, b), tiling = engine.inputs.factors(), engine.tiling
    m, n, k = tiling.single
    pieces = []
    for index in range(loop * batch.size, (loop + 1) * batch.size):
        left = _part(
            engine, name, "A", a, tiling.a_axes, index * batch.a // batch.size, m, k, batch.stride_a
        )
        right = _part(
            engine, name, "B", b, tiling.b_axes, index * batch.b // batch.size, k, n, batch.stride_b
        )
        total = engine.inputs.multiply(
            name, left, right, index * n if engine.signature.bias_per_batch else 0, tiling.base
        )
        values = engine.outputs.convert(name, total, 0)
        if target.tensor.space is Space.GM:
            pieces.append((_matrix_of_c(engine, target.tensor, index), tiling.block, values))
        else:
            start = target.tensor.moved(index * values.nbytes)
            pieces.append(engine.outputs.packed(start, values))
    engine.outputs.write(name, target, pieces, atomic, flow)


def _part(
    engine: Engine,
    name: str,
    what: str,
    factor: Factor,
    axes: Axes,
    index: int,
    rows: int,
    columns: int,
    stride: int,
) -> Access | Array:
    height, width = factor.stored(rows, columns)
    layout = factor.kind.layout
    own = place_in_batch(layout, axes, 1, height, width)[0]
    if stride not in (0, own):
        raise NotModelledError(
            f"{name} with a matrix stride of {stride}, where the layout's is {own}"
        )
    offset, pitch = place_in_batch(layout, axes, index, height, width)
    engine.inputs.check_pitch(name, what, factor, (height, width), pitch)
    return factor.part(Tile(0, 0, rows, columns), height, pitch, offset)


def _matrix_of_c(engine: Engine, start: Pointer, index: int) -> Matrix:
    tiling, layout = engine.tiling, engine.signature.c.layout
    m, n, _ = tiling.single
    offset, pitch = place_in_batch(layout, tiling.c_axes, index, m, n)
    if layout is BatchLayout.NORMAL:
        pitch = tiling.whole.c_width
    return engine.outputs.matrix(start.moved(offset * start.element.size), m, pitch)
