"""The records that tell a Matmul object how to cut its work."""

from npucore.asc._dtypes import int32
from npucore.asc._front.structs import Field, Struct
from npucore.ascendc.matmul.plan import Axes, Shape, Tiling, Whole
from npucore.contract.hardware import Space


class TCubeTiling(Struct):
    """A tiling made on the host, by hand or by `asc.lib.host`."""

    used_core_num = Field(int32, 0)
    m = Field(int32, 0)
    n = Field(int32, 0)
    k_a = Field(int32, 0)
    k_b = Field(int32, 0)
    single_core_m = Field(int32, 0)
    single_core_n = Field(int32, 0)
    single_core_k = Field(int32, 0)
    base_m = Field(int32, 0)
    base_n = Field(int32, 0)
    base_k = Field(int32, 0)
    depth_a1 = Field(int32, 0)
    depth_b1 = Field(int32, 0)
    step_m = Field(int32, 0)
    step_n = Field(int32, 0)
    is_bias = Field(int32, 0)
    trans_length = Field(int32, 0)
    iterate_order = Field(int32, 0)
    share_mode = Field(int32, 0)
    share_l1_size = Field(int32, 0)
    share_l0c_size = Field(int32, 0)
    share_ub_size = Field(int32, 0)
    batch_m = Field(int32, 0)
    batch_n = Field(int32, 0)
    single_batch_m = Field(int32, 0)
    single_batch_n = Field(int32, 0)
    step_k_a = Field(int32, 0)
    step_k_b = Field(int32, 0)
    depth_a_l1_cache_ub = Field(int32, 0)
    depth_b_l1_cache_ub = Field(int32, 0)
    db_l0a = Field(int32, 0)
    db_l0b = Field(int32, 0)
    db_l0c = Field(int32, 0)
    a_layout_info_b = Field(int32, 0)
    a_layout_info_s = Field(int32, 0)
    a_layout_info_n = Field(int32, 0)
    a_layout_info_g = Field(int32, 0)
    a_layout_info_d = Field(int32, 0)
    b_layout_info_b = Field(int32, 0)
    b_layout_info_s = Field(int32, 0)
    b_layout_info_n = Field(int32, 0)
    b_layout_info_g = Field(int32, 0)
    b_layout_info_d = Field(int32, 0)
    c_layout_info_b = Field(int32, 0)
    c_layout_info_s1 = Field(int32, 0)
    c_layout_info_n = Field(int32, 0)
    c_layout_info_g = Field(int32, 0)
    c_layout_info_s2 = Field(int32, 0)
    batch_num = Field(int32, 0)


class MatmulApiStaticTiling(Struct):
    """The part of a tiling that is known at compile time. -1 leaves a value open."""

    used_core_num = Field(int32, -1)
    m = Field(int32, -1)
    n = Field(int32, -1)
    k_a = Field(int32, -1)
    k_b = Field(int32, -1)
    single_core_m = Field(int32, -1)
    single_core_n = Field(int32, -1)
    single_core_k = Field(int32, -1)
    base_m = Field(int32, -1)
    base_n = Field(int32, -1)
    base_k = Field(int32, -1)
    depth_a1 = Field(int32, -1)
    depth_b1 = Field(int32, -1)
    step_m = Field(int32, -1)
    step_n = Field(int32, -1)
    is_bias = Field(int32, -1)
    trans_length = Field(int32, -1)
    iterate_order = Field(int32, -1)
    share_mode = Field(int32, -1)
    share_l1_size = Field(int32, -1)
    share_l0c_size = Field(int32, -1)
    share_ub_size = Field(int32, -1)
    step_k_a = Field(int32, -1)
    step_k_b = Field(int32, -1)
    depth_a_l1_cache_ub = Field(int32, -1)
    depth_b_l1_cache_ub = Field(int32, -1)
    db_l0a = Field(int32, -1)
    db_l0b = Field(int32, -1)
    db_l0c = Field(int32, -1)
    a_layout_info_b = Field(int32, -1)
    a_layout_info_s = Field(int32, -1)
    a_layout_info_n = Field(int32, -1)
    a_layout_info_g = Field(int32, -1)
    a_layout_info_d = Field(int32, -1)
    b_layout_info_b = Field(int32, -1)
    b_layout_info_s = Field(int32, -1)
    b_layout_info_n = Field(int32, -1)
    b_layout_info_g = Field(int32, -1)
    b_layout_info_d = Field(int32, -1)
    c_layout_info_b = Field(int32, -1)
    c_layout_info_s1 = Field(int32, -1)
    c_layout_info_n = Field(int32, -1)
    c_layout_info_g = Field(int32, -1)
    c_layout_info_s2 = Field(int32, -1)
    batch_num = Field(int32, -1)
    mx_type_para = Field(int32, -1)


def translate(tiling: TCubeTiling) -> Tiling:
    """A copy of the fields that decide results or must fit the chip."""
    raw = tiling.ctypes_struct

    def axes(operand: str, names: str) -> Axes:
        return Axes(*(getattr(raw, f"{operand}_layout_info_{name}") for name in names.split()))

    return Tiling(
        whole=Whole(raw.m, raw.n, raw.k_a, raw.k_b, raw.n),
        single=Shape(raw.single_core_m, raw.single_core_n, raw.single_core_k),
        base=Shape(raw.base_m, raw.base_n, raw.base_k),
        step_m=raw.step_m,
        step_n=raw.step_n,
        steps_k=(raw.step_k_a, raw.step_k_b),
        order=raw.iterate_order,
        has_bias=raw.is_bias,
        depths=(raw.depth_a1, raw.depth_b1),
        shared={Space.L1: raw.share_l1_size, Space.L0C: raw.share_l0c_size},
        trans_length=raw.trans_length,
        l0_buffers=(raw.db_l0a, raw.db_l0b, raw.db_l0c),
        a_axes=axes("a", "b s n g d"),
        b_axes=axes("b", "b s n g d"),
        c_axes=axes("c", "b s1 n g s2"),
    )
