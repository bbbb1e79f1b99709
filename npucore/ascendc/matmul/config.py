"""What is fixed about a Matmul object when the kernel is compiled: its types and switches."""

from enum import Enum
from typing import Any, NamedTuple

from npucore.ascendc.enums import (
    BatchMode,
    BatchOutMode,
    CubeFormat,
    IterateMode,
    IterateOrder,
    LayoutMode,
    ScheduleType,
    TPosition,
)
from npucore.numerics.dtypes import FLOAT32, INT32, DType

# The row of a backend's tables that lists the object's types and features.
OP = "register_matmul"


class Template(Enum):
    """The library's ways to fill L1, with the switches that choose each. The first one on wins.

    All give the same results, but they need different tilings.
    """

    NORM = ("do_norm",)
    MDL = ("do_multi_data_load", "do_special_mdl")
    BASIC_BLOCK = ("do_basic_block", "do_special_basic_block")
    IB_SHARE = ("do_ib_share_norm",)


class MatmulType(NamedTuple):
    """Where an operand lies, and in what form. `is_trans` permits a transposed A or B."""

    position: TPosition
    format: CubeFormat
    dtype: DType
    is_trans: bool = False
    layout: LayoutMode = LayoutMode.NONE

    @property
    def in_gm(self) -> bool:
        return self.position is TPosition.GM

    @property
    def is_nz(self) -> bool:
        return self.format is CubeFormat.NZ


class MatmulConfig(NamedTuple):
    """The library's switches. Most only change its speed."""

    do_norm: bool = True
    do_basic_block: bool = False
    do_multi_data_load: bool = False
    basic_m: int = 0
    basic_n: int = 0
    basic_k: int = 0
    intrinsics_check: bool = False
    is_n_batch: bool = False
    en_vec_nd2nz: bool = False
    do_special_basic_block: bool = False
    do_mte2_preload: int = 0
    single_core_m: int = 0
    single_core_n: int = 0
    single_core_k: int = 0
    step_m: int = 0
    step_n: int = 0
    base_mn: int = 0
    single_core_mn: int = 0
    en_unit_flag: bool = True
    is_per_tensor: bool = False
    has_anti_quant_offset: bool = False
    do_ib_share_norm: bool = False
    do_special_mdl: bool = False
    enable_init: bool = True
    batch_mode: BatchMode = BatchMode.BATCH_LESS_THAN_L1
    enable_end: bool = True
    enable_get_tensor_c: bool = True
    enable_set_org_shape: bool = True
    enable_set_bias: bool = True
    enable_set_tail: bool = True
    enable_quant_vector: bool = True
    enable_set_define_data: bool = True
    # Members of IterateMode, joined with `|`.
    iterate_mode: int = IterateMode.ITERATE_MODE_DEFAULT
    enable_reuse: bool = True
    enable_ub_reuse: bool = False
    enable_l1_cache_ub: bool = False
    intra_block_part_sum: bool = False
    iterate_order: IterateOrder = IterateOrder.UNDEF
    schedule_type: ScheduleType = ScheduleType.INNER_PRODUCT
    enable_double_cache: int = 0
    is_bias_batch: bool = True
    enable_static_pad_zeros: bool = False
    is_partial_output: bool = False
    enable_mix_dual_master: bool = False
    is_a2b2_shared: bool = False
    is_enable_channel_split: bool = False
    enable_kdim_reorder_load: bool = False
    is_co1_shared: bool = False
    shared_co1_buffer_size: int = 64 * 1024
    batch_out_mode: BatchOutMode = BatchOutMode.SINGLE_BATCH

    @property
    def template(self) -> Template:
        chosen = (each for each in Template if any(getattr(self, name) for name in each.value))
        return next(chosen, Template.NORM)

    @property
    def trans_buffers(self) -> int:
        """How many buffers of `trans_length` bytes the vector unit changes layouts in."""
        return (2 if self.enable_ub_reuse else 4) if self.en_vec_nd2nz else 0

    def fixed_sizes(self) -> dict[str, int]:
        """The fields of a tiling that it fixes at compile time."""
        sizes = {f"single_core_{axis}": getattr(self, f"single_core_{axis}") for axis in "mnk"}
        sizes |= {f"base_{axis}": getattr(self, f"basic_{axis}") for axis in "mnk"}
        return {field: size for field, size in sizes.items() if size}


class MatmulShapeParams(NamedTuple):
    """Fixed sizes, for GetMMConfig."""

    single_core_m: int = 0
    single_core_n: int = 0
    single_core_k: int = 0
    basic_m: int = 0
    basic_n: int = 0
    basic_k: int = 0


class MatmulQuantParams(NamedTuple):
    """How a quantised B is scaled, for GetMMConfig."""

    is_per_tensor: bool = False
    has_anti_quant_offset: bool = False


class MatmulBatchParams(NamedTuple):
    """Batch settings, for GetMMConfig."""

    is_b_batch: bool = False
    batch_mode: BatchMode = BatchMode.BATCH_LESS_THAN_L1
    is_bias_batch: bool = False


class MatmulFuncParams(NamedTuple):
    """Further switches, for GetMMConfig."""

    intrinsics_limit: bool = False
    en_vec_nd2_nz: bool = False
    enable_double_cache: bool = False
    enable_l1_cache: bool = False
    do_mte2_pre_load: int = 0
    iterate_order: IterateOrder = IterateOrder.ORDER_M
    schedule_type: ScheduleType = ScheduleType.INNER_PRODUCT
    enable_reuse: bool = True
    enable_ub_reuse: bool = False
    is_partial_output: bool = False
    is_a2_b2_shared: bool = False
    is_enable_channel_split: bool = False
    enable_kdim_reorder_load: bool = False


class Signature(NamedTuple):
    """The template arguments of one Matmul object."""

    a: MatmulType
    b: MatmulType
    c: MatmulType
    bias: MatmulType
    config: MatmulConfig

    @property
    def accumulator(self) -> DType:
        return FLOAT32 if self.a.dtype.kind == "float" else INT32

    @property
    def quantizes(self) -> bool:
        """Whether sums need a scale to become C's type."""
        dtype, accumulator = self.c.dtype, self.accumulator
        return not (dtype is accumulator or accumulator.kind == dtype.kind == "float")

    @property
    def is_batched(self) -> bool:
        return self.a.layout is not LayoutMode.NONE


# The parameters below that are not named after the field that they set.
_FIELDS = {
    "batch_loop": "is_n_batch",
    "bmm_mode": "batch_mode",
    "intrinsics_limit": "intrinsics_check",
    "is_double_cache": "enable_double_cache",
    "is_msg_reuse": "enable_reuse",
    "is_vec_nd2_nz": "en_vec_nd2nz",
}


def _config(switch: str, arguments: dict[str, Any]) -> MatmulConfig:
    fields = {_FIELDS.get(key, key): value for key, value in arguments.items()}
    fields[switch] = True
    return MatmulConfig(do_norm=False)._replace(**fields)


def get_basic_config(
    basic_m: int,
    basic_n: int,
    basic_k: int,
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    bmm_mode: BatchMode = BatchMode.BATCH_LESS_THAN_L1,
) -> MatmulConfig:
    """For base tiles of a fixed size."""
    return _config("do_basic_block", locals())


def get_special_basic_config(
    basic_m: int,
    basic_n: int,
    basic_k: int,
    single_core_m: int,
    single_core_n: int,
    single_core_k: int,
    step_m: int,
    step_n: int,
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    bmm_mode: BatchMode = BatchMode.BATCH_LESS_THAN_L1,
) -> MatmulConfig:
    """For base tiles and a core's share of a fixed size."""
    return _config("do_special_basic_block", locals())


def get_normal_config(
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    is_vec_nd2_nz: bool = False,
    bmm_mode: BatchMode = BatchMode.BATCH_LESS_THAN_L1,
    is_msg_reuse: bool = True,
    iterate_order: IterateOrder = IterateOrder.UNDEF,
    schedule_type: ScheduleType = ScheduleType.INNER_PRODUCT,
    en_unit_flag: bool = True,
) -> MatmulConfig:
    """The default template."""
    return _config("do_norm", locals())


def get_ib_share_norm_config(
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    is_vec_nd2_nz: bool = False,
    bmm_mode: BatchMode = BatchMode.BATCH_LESS_THAN_L1,
    is_double_cache: bool = False,
    en_unit_flag: bool = True,
) -> MatmulConfig:
    """For vector cores that share an operand in L1."""
    return _config("do_ib_share_norm", locals())


def get_mdl_config(
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    do_mte2_preload: int = 0,
    is_vec_nd2_nz: bool = False,
    is_per_tensor: bool = False,
    has_anti_quant_offset: bool = False,
    en_unit_flag: bool = False,
    is_msg_reuse: bool = True,
    enable_ub_reuse: bool = True,
    enable_l1_cache_ub: bool = False,
    enable_mix_dual_master: bool = False,
    enable_kdim_reorder_load: bool = False,
) -> MatmulConfig:
    """For loading several base blocks at once."""
    return _config("do_multi_data_load", locals())


def get_special_mdl_config(
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    do_mte2_preload: int = 0,
    is_vec_nd2_nz: bool = False,
    is_per_tensor: bool = False,
    has_anti_quant_offset: bool = False,
) -> MatmulConfig:
    """As GetMDLConfig, where K does not fit in L1."""
    return _config("do_special_mdl", locals())
