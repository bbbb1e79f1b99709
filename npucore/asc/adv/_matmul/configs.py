"""Ready-made Matmul configurations."""

from typing import Any

from npucore.asc._enums import BatchMode, IterateOrder, ScheduleType
from npucore.asc._front.constants import in_kernel
from npucore.asc.adv._matmul.params import (
    MatmulBatchParams,
    MatmulConfig,
    MatmulFuncParams,
    MatmulType,
)
from npucore.asc.adv._matmul.tiling import MatmulApiStaticTiling
from npucore.asc.adv._typed import typed
from npucore.contract.findings import Kind
from npucore.machine.core import current_core

# The parameters that are not called after the field that they set.
_FIELDS = {
    "batch_loop": "is_n_batch",
    "bmm_mode": "batch_mode",
    "do_mte2_pre_load": "do_mte2_preload",
    "intrinsics_limit": "intrinsics_check",
    "is_double_cache": "enable_double_cache",
    "is_msg_reuse": "enable_reuse",
    "is_vec_nd2_nz": "en_vec_nd2nz",
}


def _config(arguments: dict[str, Any]) -> MatmulConfig:
    given = {_FIELDS.get(key, key): value for key, value in arguments.items() if value is not None}
    return MatmulConfig(**given)


@typed
def get_basic_config(
    basic_m: int,
    basic_n: int,
    basic_k: int,
    intrinsics_limit: bool | None = False,
    batch_loop: bool | None = False,
    bmm_mode: BatchMode | None = BatchMode.BATCH_LESS_THAN_L1,
) -> MatmulConfig:
    """For base tiles of a fixed size."""
    return _config(locals())


@typed
def get_special_basic_config(
    basic_m: int,
    basic_n: int,
    basic_k: int,
    single_core_m: int,
    single_core_n: int,
    single_core_k: int,
    step_m: int,
    step_n: int,
    intrinsics_limit: bool | None = False,
    batch_loop: bool | None = False,
    bmm_mode: BatchMode | None = BatchMode.BATCH_LESS_THAN_L1,
) -> MatmulConfig:
    """For base tiles and a core's share of a fixed size."""
    return _config(locals())


@typed
def get_normal_config(
    intrinsics_limit: bool | None = False,
    batch_loop: bool | None = False,
    is_vec_nd2_nz: bool | None = False,
    bmm_mode: BatchMode | None = BatchMode.BATCH_LESS_THAN_L1,
    is_msg_reuse: bool | None = True,
    iterate_order: IterateOrder | None = IterateOrder.ORDER_M,
    schedule_type: ScheduleType | None = ScheduleType.INNER_PRODUCT,
    en_unit_flag: bool | None = True,
) -> MatmulConfig:
    """The default template."""
    return _config(locals())


@typed
def get_ib_share_norm_config(
    intrinsics_limit: bool | None = False,
    batch_loop: bool | None = False,
    is_vec_nd2_nz: bool | None = False,
    bmm_mode: BatchMode | None = BatchMode.BATCH_LESS_THAN_L1,
    is_double_cache: bool | None = False,
    en_unit_flag: bool | None = True,
) -> MatmulConfig:
    """For vector cores that share an operand in L1."""
    return _config(locals())


@typed
def get_mdl_config(
    intrinsics_limit: bool | None = False,
    batch_loop: bool | None = False,
    do_mte2_preload: int | None = 0,
    is_vec_nd2_nz: bool | None = False,
    is_per_tensor: bool | None = False,
    has_anti_quant_offset: bool | None = False,
    en_unit_flag: bool | None = False,
    is_msg_reuse: bool | None = True,
    enable_ub_reuse: bool | None = True,
    enable_l1_cache_ub: bool | None = False,
    enable_mix_dual_master: bool | None = False,
    enable_kdim_reorder_load: bool | None = False,
) -> MatmulConfig:
    """For loading several base blocks at once."""
    return _config(locals())


@typed
def get_special_mdl_config(
    intrinsics_limit: bool | None = False,
    batch_loop: bool | None = False,
    do_mte2_pre_load: int | None = 0,
    is_vec_nd2_nz: bool | None = False,
    is_per_tensor: bool | None = False,
    has_anti_quant_offset: bool | None = False,
) -> MatmulConfig:
    """As `get_mdl_config`, where K does not fit in L1."""
    return _config(locals())


def get_mm_config(*args: Any, **kwargs: Any) -> MatmulConfig:
    """pyasc 1.1.1 drops every argument, so this does too, and warns where a result would change."""
    if any(map(_changes_results, (*args, *kwargs.values()))):
        current_core().report(
            Kind.NOT_PORTABLE,
            "pyasc's get_mm_config drops its arguments, so these settings have no effect",
            "build a MatmulConfig directly",
        )
    return MatmulConfig(is_bias_batch=False, iterate_order=IterateOrder.ORDER_M, enable_reuse=False)


def _changes_results(params: object) -> bool:
    if isinstance(params, MatmulFuncParams):
        order = params.schedule_type or params.iterate_order != IterateOrder.ORDER_M
        return any((order, params.is_partial_output, params.is_enable_channel_split))
    return isinstance(params, MatmulBatchParams) and (params.is_n_batch or params.is_bias_batch)


@typed
def get_matmul_api_tiling(
    mm_cfg: MatmulConfig,
    a_type: MatmulType,
    b_type: MatmulType,
    c_type: MatmulType,
    bias_type: MatmulType,
    l1_size: int | None = None,
) -> MatmulApiStaticTiling:
    """The sizes that `mm_cfg` fixes. The types and `l1_size` tune buffering, which is left open."""
    if in_kernel():
        report_dropped_result("get_matmul_api_tiling", "read the sizes from the MatmulConfig")
    return MatmulApiStaticTiling(
        single_core_m=mm_cfg.single_core_m or -1,
        single_core_n=mm_cfg.single_core_n or -1,
        single_core_k=mm_cfg.single_core_k or -1,
        base_m=mm_cfg.basic_m or -1,
        base_n=mm_cfg.basic_n or -1,
        base_k=mm_cfg.basic_k or -1,
    )


def report_dropped_result(call: str, hint: str) -> None:
    message = f"pyasc 1.1.1 drops the result of {call}, and returns None"
    current_core().report(Kind.NOT_PORTABLE, message, hint)
