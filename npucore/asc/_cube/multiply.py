"""`mmad` and the cube's modes."""

from operator import index

from npucore.asc._calls import run
from npucore.asc._cube.params import MmadParams
from npucore.asc._overloads import overloaded
from npucore.asc._tensors import LocalTensor
from npucore.contract.findings import Kind
from npucore.isa.cube.mmad import Product
from npucore.machine.core import Core, current_core

__all__ = [
    "mmad",
    "mmad_with_sparse",
    "set_hf32_mode",
    "set_hf32_trans_mode",
    "set_mm_layout_transform",
]


@overloaded
def mmad(dst: LocalTensor, fm: LocalTensor, filter: LocalTensor, params: MmadParams) -> None:
    """Multiply `fm` in L0A by `filter` in L0B into L0C, perhaps on top of a bias row."""
    core = current_core()
    core.ops["mmad"](core, dst, fm, filter, _product_of(core, params), None)


@mmad.form
def _mmad_with_bias(
    dst: LocalTensor, fm: LocalTensor, filter: LocalTensor, bias: LocalTensor, params: MmadParams
) -> None:
    core = current_core()
    core.ops["mmad"](core, dst, fm, filter, _product_of(core, params, reads_is_bias=False), bias)


@overloaded
def mmad_with_sparse(
    dst: LocalTensor, fm: LocalTensor, filter: LocalTensor, mmad_params: MmadParams
) -> None:
    """As `mmad`, for a `filter` that keeps two of each four rows: see `load_data_with_sparse`."""
    core = current_core()
    job = _product_of(core, mmad_params, reads_is_bias=False)
    core.ops["mmad_with_sparse"](core, dst, fm, filter, job)


def set_hf32_mode(hf32_mode: bool) -> None:
    """Make `mmad` round float32 inputs to 11 mantissa bits, or stop it."""
    run("set_hf32_mode", bool(hf32_mode))


def set_hf32_trans_mode(trans_mode: bool) -> None:
    """Make HF32 rounding break ties towards zero (True) or to even (False)."""
    run("set_hf32_trans_mode", bool(trans_mode))


def set_mm_layout_transform(mm_layout_mode: bool) -> None:
    """Choose the order in which `mmad` computes fractals. The result is the same."""
    run("set_mm_layout_transform", bool(mm_layout_mode))


def _product_of(core: Core, params: MmadParams, *, reads_is_bias: bool = True) -> Product:
    """Ascend C looks at `is_bias` only in the plain `mmad`."""
    p = params
    older = (p.is_bias, p.fm_offset, p.en_ssparse, p.en_winograd_a, p.en_winograd_b)
    newer = (p.unit_flag, p.cmatrix_source, p.cmatrix_init_val)
    missing = sum(field is None for field in newer)
    if (missing or p.is_bias is not None) and (missing < 3 or any(f is None for f in older)):
        core.report(
            Kind.NOT_PORTABLE,
            "pyasc drops all fields of this MmadParams, so a card computes nothing",
            "give unit_flag, cmatrix_source and cmatrix_init_val, and leave out is_bias",
        )
    elif p.unit_flag:
        core.report(
            Kind.NOT_PORTABLE,
            "pyasc narrows the unit_flag of MmadParams to one bit, so a card gets neither 2 nor 3",
            "pass 0, and order mmad and fixpipe with M_FIX and FIX_M flags",
        )
    from_zero = p.cmatrix_init_val is None or bool(p.cmatrix_init_val)
    return Product(
        index(p.m),
        index(p.n),
        index(p.k),
        from_zero and not (reads_is_bias and p.is_bias),
        bool(p.cmatrix_source),
        index(p.unit_flag or 0),
        any(older[1:]),
    )
