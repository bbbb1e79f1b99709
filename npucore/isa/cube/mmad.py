"""`mmad`: C = A x B, on top of zero, a bias or what C holds."""

from functools import partial
from typing import NamedTuple

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.instructions import Effect, Flow
from npucore.contract.operands import Operand, Pointer, Span
from npucore.contract.products import Product
from npucore.isa.cube.fractals import SIDE, left_matrix, result_matrix, right_matrix
from npucore.isa.cube.products import multiplication, widening
from npucore.isa.cube.registers import Hf32
from npucore.isa.cube.sparse import GROUP, KEPT, sparse_product
from npucore.isa.cube.unit_flags import in_turn
from npucore.isa.fields import MAX_UINT12, fields_fit
from npucore.isa.operands import require_space
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction
from npucore.numerics.dtypes import FLOAT32
from npucore.numerics.sizes import ceil_div
from npucore.support.errors import NotModelledError

# From this many fractals of C on, the hardware keeps the next mmad behind this one.
_SELF_ORDERING = 10


class MmadParams(NamedTuple):
    """The sizes of C (m by n) = A (m by k) x B (k by n), and where the sums start."""

    m: int = 0
    n: int = 0
    k: int = 0
    # The older way to turn `cmatrix_init_val` off. The instruction does not read it.
    is_bias: bool = False
    fm_offset: int = 0
    en_ssparse: bool = False
    en_winograd_a: bool = False
    en_winograd_b: bool = False
    unit_flag: int = 0
    # Whether the sums start from the bias table, and not from what C holds.
    cmatrix_source: bool = False
    # Whether they start from zero instead.
    cmatrix_init_val: bool = True


@instruction("mmad", Pipe.M)
def mmad(
    core: Decoder,
    dst: Operand,
    fm: Operand,
    filter: Operand,
    bias: Operand | None,
    params: MmadParams,
) -> None:
    """Multiply `fm` in L0A by `filter` in L0B into L0C. `bias` is a row in BT, or `dst` itself."""
    if not _has_work(core, "mmad", dst, fm, filter, params):
        return
    m, n, k = params[:3]
    element = fm.element
    # One row is a plain vector (GEMV), not the top of a band of fractals.
    a = fm.dense(k) if m == 1 else fm.shaped(left_matrix(m, k, element.size))
    b = filter.shaped(right_matrix(n, k, element.size))
    hf32 = core.read(Hf32) if element is FLOAT32 else Hf32()
    whole_fractals = not (n % SIDE or k * element.size % BLOCK_BYTES)
    clamp = dst.element in core.saturating
    effect = multiplication(m, n, whole_fractals, widening(element, hf32), dst.element, clamp)
    _issue(core, "mmad", effect, dst, (a, b), bias, params, Product(m, n, k, element, hf32.enabled))


@instruction("mmad_with_sparse", Pipe.M)
def mmad_with_sparse(
    core: Decoder,
    dst: Operand,
    fm: Operand,
    filter: Operand,
    bias: Operand | None,
    params: MmadParams,
) -> None:
    """As `mmad`. `params.k` is the full depth, so `filter` has half as many rows."""
    name = "mmad_with_sparse"
    if not _has_work(core, name, dst, fm, filter, params):
        return
    m, n, k = params[:3]
    # The hardware reads A's fractals in pairs. Whether it pads a band that ends in half a pair
    # is not documented.
    if k % GROUP or (m > SIDE and ceil_div(k, BLOCK_BYTES) % 2):
        raise NotModelledError(
            f"[[{name}]] with a k that splits a group of four or a pair of fractals is not "
            "modelled; pad k to a multiple of 64"
        )
    if m == 1:
        core.report(
            Kind.NOT_PORTABLE,
            f"[[{name}]] has no GEMV mode; here m=1 reads the top row of fm's fractals",
            "pass m=16 and ignore the other rows",
        )
    reads = (fm.shaped(left_matrix(m, k, 1)), filter.shaped(right_matrix(n, k // KEPT, 1)))
    effect, product = partial(sparse_product, m, n, k), Product(m, n, k, fm.element)
    _issue(core, name, effect, dst, reads, bias, params, product, scalars=(filter,))


def _has_work(
    core: Decoder, name: str, dst: Operand, fm: Operand, filter: Operand, params: MmadParams
) -> bool:
    """Check the operands, and say whether there is anything to compute."""
    require_space(core, name, "dst", dst, Space.L0C)
    require_space(core, name, "fm", fm, Space.L0A)
    require_space(core, name, "filter", filter, Space.L0B)
    core.require(name, f"{fm.element}*{filter.element}>{dst.element}")
    legacy = params.fm_offset or params.en_ssparse or params.en_winograd_a or params.en_winograd_b
    if legacy and not core.chip.offers(Feature.IGNORES_LEGACY_FIELDS, name):
        raise NotModelledError(
            f"[[{name}]] with [[fm_offset]], [[en_ssparse]] or [[en_winograd]] is not modelled"
        )
    return fields_fit(core, name, params, dict.fromkeys("mnk", MAX_UINT12)) and all(params[:3])


def _check_bias(core: Decoder, name: str, dst: Operand, bias: Operand, params: MmadParams) -> None:
    if bias.element is not dst.element:
        core.refuse(f"[[{name}]] needs a bias of dst's {dst.element}, not of {bias.element}")
    if bias.space is not Space.L0C:
        require_space(core, name, "bias", bias, Space.BT)
    elif not core.ask(_same_place, bias, dst):
        raise NotModelledError(
            f"[[{name}]] with a bias in L0C other than dst itself is not modelled"
        )
    if params.cmatrix_init_val:
        core.report(
            Kind.NOT_PORTABLE,
            f"[[{name}]] is given a bias, but [[cmatrix_init_val]] is on, so the sums start from "
            "zero",
            "turn [[cmatrix_init_val]] off to start from the bias",
        )


def _same_place(first: Pointer, second: Pointer) -> bool:
    return first.offset == second.offset


def _issue(
    core: Decoder,
    name: str,
    effect: Effect,
    dst: Operand,
    reads: tuple[Span, ...],
    bias: Operand | None,
    params: MmadParams,
    product: Product,
    scalars: tuple[Operand] | None = None,
) -> None:
    m, n, size = params.m, params.n, dst.element.size
    if bias is not None or params.cmatrix_source:
        core.require_feature(Feature.BIAS, name)
    if bias is not None:
        _check_bias(core, name, dst, bias, params)
    if params.unit_flag:
        core.require_feature(Feature.UNIT_FLAG, name)
    c = dst.shaped(result_matrix(m, n, size), SIDE * SIDE * size)
    if not params.cmatrix_init_val:
        reads += (bias.dense(n) if bias is not None and bias.space is Space.BT else c,)
    chained = (m // SIDE) * (n // SIDE) >= _SELF_ORDERING
    issue = partial(core.issue, scalars=scalars, chained=chained, product=product)
    with in_turn(core, name, Pipe.M, params.unit_flag, (c,)):
        issue(name, Pipe.M, Flow.REDUCE, effect, reads, (c,))
