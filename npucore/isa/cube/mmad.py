"""`mmad`: C = A x B, on top of zero, a bias or what C holds."""

from functools import partial
from typing import NamedTuple

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.instructions import Effect, Flow, Op, Traced
from npucore.contract.operands import Access, Pointer, Region
from npucore.isa.copy.operands import fits
from npucore.isa.cube.fractals import SIDE, left_matrix, require_space, result_matrix, right_matrix
from npucore.isa.cube.products import follow_product, product, widening
from npucore.isa.cube.registers import CubeRegisters
from npucore.isa.cube.sparse import GROUP, KEPT, sparse_product
from npucore.isa.cube.unit_flags import UnitFlags
from npucore.machine.core import Core
from npucore.numerics.sizes import ceil_div
from npucore.support.errors import NotModelledError

_MAX_SIDE = 4095
# From this many fractals of C on, the hardware keeps the next mmad behind this one.
_SELF_ORDERING = 10


class Product(NamedTuple):
    """The sizes of a product, and where its sums start."""

    m: int
    n: int
    k: int
    from_zero: bool = True
    from_bias_table: bool = False
    unit_flag: int = 0
    # Whether an offset, sparsity or Winograd field is set. Some generations never look at them.
    has_legacy_fields: bool = False


def mmad(
    core: Core, dst: Pointer, left: Pointer, right: Pointer, job: Product, bias: Pointer | None
) -> None:
    if not _is_work(core, "mmad", dst, left, right, job):
        return
    m, n, k = job[:3]
    if bias is not None:
        job = _with_bias(core, dst, bias, job)
    size = left.element.size
    # One row is a plain vector (GEMV), not the top of a band of fractals.
    a = left.dense(k) if m == 1 else left.shaped(left_matrix(m, k, size))
    b = right.shaped(right_matrix(n, k, size))
    registers = core.state(CubeRegisters)
    widen = widening(left.element, registers.hf32, registers.hf32_ties_to_zero)
    whole_fractals = not (n % SIDE or k * size % BLOCK_BYTES)
    effect = product(m, n, whole_fractals, widen, dst.element, dst.element in core.saturating)
    _issue(core, "mmad", effect, (a, b), dst, job, bias)


def mmad_with_sparse(core: Core, dst: Pointer, left: Pointer, right: Pointer, job: Product) -> None:
    """`job.k` is the full depth, so `right` has half as many rows."""
    name = "mmad_with_sparse"
    if not _is_work(core, name, dst, left, right, job):
        return
    m, n, k = job[:3]
    # The hardware reads A's fractals in pairs. Whether it pads a band that ends in half a pair
    # is not documented.
    if k % GROUP or (m > SIDE and ceil_div(k, BLOCK_BYTES) % 2):
        raise NotModelledError(
            "mmad_with_sparse with a k that splits a group of four or a pair of fractals is not "
            "modelled; pad k to a multiple of 64"
        )
    if m == 1:
        core.report(
            Kind.NOT_PORTABLE,
            f"{name} has no GEMV mode; here m=1 reads the top row of fm's fractals",
            "pass m=16 and ignore the other rows",
        )
    reads = (left.shaped(left_matrix(m, k, 1)), right.shaped(right_matrix(n, k // KEPT, 1)))
    effect = Traced(
        sparse_product(core, right, m, n, k), partial(follow_product, m, n, dst.element)
    )
    _issue(core, name, effect, reads, dst, job)


def _is_work(
    core: Core, name: str, dst: Pointer, left: Pointer, right: Pointer, job: Product
) -> bool:
    """Check the operands, and say whether there is anything to compute."""
    require_space(core, name, "dst", dst, Space.L0C)
    require_space(core, name, "fm", left, Space.L0A)
    require_space(core, name, "filter", right, Space.L0B)
    core.require(name, f"{left.element.name}*{right.element.name}>{dst.element.name}")
    if job.has_legacy_fields and not core.launch.chip.offers(Feature.IGNORES_LEGACY_FIELDS, name):
        raise NotModelledError(f"{name} with fm_offset, en_ssparse or en_winograd is not modelled")
    sides = job[:3]
    if max(sides) > _MAX_SIDE or min(sides) < 0:
        return all(fits(core, name, *side, _MAX_SIDE) for side in zip("mnk", sides, strict=True))
    return all(sides)


def _with_bias(core: Core, dst: Pointer, bias: Pointer, job: Product) -> Product:
    """With a bias operand, its memory says where the sums start."""
    core.require_feature(Feature.BIAS, "mmad")
    if bias.element is not dst.element:
        core.fail(
            Kind.BAD_PARAMETER, f"mmad needs a bias of dst's {dst.element}, not of {bias.element}"
        )
    if bias.space is not Space.L0C:
        require_space(core, "mmad", "bias", bias, Space.BT)
    elif bias.offset != dst.offset:
        raise NotModelledError("mmad with a bias in L0C other than dst itself is not modelled")
    if job.from_zero:
        core.report(
            Kind.NOT_PORTABLE,
            "mmad is given a bias, but cmatrix_init_val is on, so the sums start from zero",
            "pass cmatrix_init_val=False to start from the bias",
        )
    return job._replace(from_bias_table=bias.space is Space.BT)


def _issue(
    core: Core,
    name: str,
    effect: Effect,
    reads: tuple[Access, ...],
    dst: Pointer,
    job: Product,
    bias: Pointer | None = None,
) -> None:
    size = dst.element.size
    c = dst.shaped(result_matrix(job.m, job.n, size), SIDE * SIDE * size)
    if job.from_bias_table:
        core.require_feature(Feature.BIAS, name)
    if not job.from_zero:
        reads += ((bias or _bias_table(core, dst)).dense(job.n) if job.from_bias_table else c,)
    chained = (job.m // SIDE) * (job.n // SIDE) >= _SELF_ORDERING
    if not job.unit_flag:
        core.issue(name, Pipe.M, Flow.REDUCE, effect, reads, (c,), chained=chained)
        return
    core.require_feature(Feature.UNIT_FLAG, name)
    with core.state(UnitFlags).turn(name, Pipe.M, job.unit_flag, (c,)):
        core.issue(name, Pipe.M, Flow.REDUCE, effect, reads, (c,), chained=chained)


def _bias_table(core: Core, dst: Pointer) -> Pointer:
    """Without a bias operand, the bias is read from the table's start."""
    return Pointer(core.state(_whole_bias_table), 0, dst.element)


def _whole_bias_table(core: Core) -> Region:
    table = core.storage(Space.BT)
    return Region(table, 0, table.data.size, "the bias table")


OPS = (Op("mmad", mmad, Pipe.M), Op("mmad_with_sparse", mmad_with_sparse, Pipe.M))
