"""`softmax` and `rmsnorm`, and the tilings that tell them which rows to work on."""

from functools import partial
from math import prod
from operator import index

from npucore.asc._dtypes import float32, int32
from npucore.asc._front.structs import Field, Struct
from npucore.asc._scalars import to_element
from npucore.asc._tensors import LocalTensor
from npucore.asc.adv._routines.elementwise import scratch_of
from npucore.asc.adv._typed import typed
from npucore.ascendc.routines.rows import Matrix
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES
from npucore.machine.core import Core, current_core

__all__ = ["RmsNormTiling", "SoftmaxTiling", "rmsnorm", "softmax"]


class SoftmaxTiling(Struct):
    """How `softmax` splits its rows. One made for another shape, such as all zeros, is ignored."""

    src_m = Field(int32, 0)
    src_k = Field(int32, 0)
    src_size = Field(int32, 0)
    out_max_m = Field(int32, 0)
    out_max_k = Field(int32, 0)
    out_max_size = Field(int32, 0)
    split_m = Field(int32, 0)
    split_k = Field(int32, 0)
    split_size = Field(int32, 0)
    reduce_m = Field(int32, 0)
    reduce_k = Field(int32, 0)
    reduce_size = Field(int32, 0)
    range_m = Field(int32, 0)
    tail_m = Field(int32, 0)
    tail_split_size = Field(int32, 0)
    tail_reduce_size = Field(int32, 0)


class RmsNormTiling(Struct):
    """The shape for `rmsnorm`: `loop_round` rounds of `main_bs_length` rows, and then a tail."""

    b_length = Field(int32, 0)
    s_length = Field(int32, 0)
    h_length = Field(int32, 0)
    original_h_length = Field(int32, 0)
    reciprocal_of_h_length = Field(float32, 0.0)
    main_bsh_length = Field(int32, 0)
    main_bs_length = Field(int32, 0)
    main_bs_length_align = Field(int32, 0)
    loop_round = Field(int32, 0)
    input_tail_pos = Field(int32, 0)
    tail_bsh_length = Field(int32, 0)
    tail_bs_length = Field(int32, 0)


@partial(typed, name="adv.softmax")
def softmax(
    dst: LocalTensor,
    sum: LocalTensor,
    max: LocalTensor,
    src: LocalTensor,
    tiling: SoftmaxTiling,
    temp_buffer: LocalTensor | None = None,
    reuse_source: bool = False,
    basic_block: bool = False,
    data_format_nz: bool = False,
) -> None:
    """Store the softmax along the last axis of the shape that `src` carries.

    `sum` and `max` get 32 bytes for each row, filled with its value.
    """
    core, shape = current_core(), src.get_shape_info()
    if not (shape.dims and shape.original_dims):
        core.fail(
            Kind.BAD_PARAMETER,
            "adv.softmax takes its shape from src, which has none",
            "call src.set_shape_info(asc.ShapeInfo(...)) first",
        )
    stored, width = prod(shape.dims[:-1]), shape.dims[-1]
    rows, valid = prod(shape.original_dims[:-1]), shape.original_dims[-1]
    split = 0
    if (index(tiling.src_m), index(tiling.src_k)) == (rows if data_format_nz else stored, width):
        stored, split = index(tiling.src_m), index(tiling.split_m)
        rows = _tiled_rows(core, tiling, BLOCK_BYTES // sum.element.size, data_format_nz)
    matrix = Matrix(rows, width, valid, stored if data_format_nz else 0, split)
    scratch = scratch_of(temp_buffer)
    core.ops["adv.softmax"](core, dst, sum, max, src, matrix, scratch, basic_block)


def _tiled_rows(core: Core, tiling: SoftmaxTiling, per_block: int, is_nz: bool) -> int:
    width, split, rounds = index(tiling.src_k), index(tiling.split_m), index(tiling.range_m)
    tail = index(tiling.tail_m) if rounds else 0
    implied = {"split_size": split * width}
    if not is_nz:
        implied |= {"split_k": width, "reduce_k": per_block, "reduce_size": split * per_block}
        if tail:
            implied |= {"tail_split_size": tail * width, "tail_reduce_size": tail * per_block}
    _check_implied(core, "softmax", tiling, implied)
    return split * (rounds or 1) + tail


@partial(typed, name="adv.rmsnorm")
def rmsnorm(
    dst: LocalTensor,
    src: LocalTensor,
    gamma: LocalTensor,
    epsilon: float,
    tiling: RmsNormTiling,
    temp_buffer: LocalTensor | None = None,
    basic_block: bool = False,
) -> None:
    """Store each row divided by the root of its mean square plus `epsilon`, times `gamma`."""
    core, width = current_core(), index(tiling.h_length)
    main, tail = index(tiling.main_bs_length), index(tiling.tail_bs_length)
    body = index(tiling.loop_round) * main
    implied = {"main_bsh_length": main * width}
    if tail:
        implied |= {"input_tail_pos": body * width, "tail_bsh_length": tail * width}
    _check_implied(core, "rmsnorm", tiling, implied)
    if not body + tail:
        core.fail(
            Kind.BAD_PARAMETER,
            "adv.rmsnorm has a tiling that covers no row",
            "it works on loop_round * main_bs_length + tail_bs_length rows",
        )
    core.ops["adv.rmsnorm"](
        core,
        dst,
        src,
        gamma,
        to_element(epsilon, src.element),
        Matrix(body + tail, width, index(tiling.original_h_length), split=max(main, tail)),
        float(tiling.reciprocal_of_h_length),
        index(tiling.main_bs_length_align),
        scratch_of(temp_buffer),
        basic_block,
    )


def _check_implied(core: Core, name: str, tiling: Struct, implied: dict[str, int]) -> None:
    """The library trusts every field, so one that contradicts the others garbles the result."""
    for field, expected in implied.items():
        if (given := index(getattr(tiling, field))) != expected:
            core.fail(
                Kind.BAD_PARAMETER,
                f"adv.{name} has a tiling with {field} {given}, but the rest implies {expected}",
            )
