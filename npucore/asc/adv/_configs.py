"""What describes a Matmul object: its types, its config and its tiling."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from inspect import signature
from operator import attrgetter
from typing import Any

from npucore.asc._binder import Call
from npucore.asc._conversions import mutable, stands_for
from npucore.asc._dtypes import DataType
from npucore.asc._language.constants import in_kernel
from npucore.asc.adv._binding import library, struct_of, tiling_struct
from npucore.ascendc.enums import CubeFormat, IterateOrder, LayoutMode, TPosition
from npucore.ascendc.kernel import not_portable
from npucore.ascendc.matmul import config, tiling

MatmulConfig = library.struct(mutable(config.MatmulConfig))
MatmulShapeParams = library.struct(mutable(config.MatmulShapeParams))
MatmulQuantParams = library.struct(mutable(config.MatmulQuantParams))
MatmulFuncParams = library.struct(mutable(config.MatmulFuncParams))
MatmulBatchParams = library.struct(mutable(config.MatmulBatchParams))
# pyasc keeps this argument under another name.
MatmulBatchParams.is_n_batch = property(attrgetter("is_b_batch"))
TCubeTiling = tiling_struct(tiling.TCubeTiling)
MatmulApiStaticTiling = struct_of(
    "MatmulApiStaticTiling",
    "The part of a tiling that is known at compile time. -1 leaves a value open.",
    dict.fromkeys(tiling.STATIC_FIELDS, -1),
)
_TEMPLATE_SWITCHES = {switch for template in config.Template for switch in template.value}


@stands_for(config.MatmulType)
@library.struct
@dataclass(frozen=True)
class MatmulType:
    """Where an operand lies, and in what form. `is_trans` permits a transposed A or B."""

    position: TPosition
    format: CubeFormat
    dtype: DataType
    is_trans: bool = False
    layout: LayoutMode = LayoutMode.NONE


def _ready_made(make: Callable[..., config.MatmulConfig], **renamed: str) -> Call:
    """pyasc's version of a config leaves the template at Norm, and goes along M first.

    None for an optional argument leaves that field at its default.
    """

    @wraps(make)
    def call(*arguments: Any) -> Any:
        defaults = (each.default for each in parameters[len(arguments) :])
        fields = make(*arguments, *defaults)._asdict()
        kept = (key for key in fields.keys() - _TEMPLATE_SWITCHES if fields[key] is not None)
        return MatmulConfig(**{key: fields[key] for key in kept})

    parameters = [
        each.replace(
            annotation=each.annotation if each.default is each.empty else each.annotation | None,
            default=IterateOrder.ORDER_M if each.annotation is IterateOrder else each.default,
        )
        for each in signature(make).parameters.values()
    ]
    call.__annotations__ = {each.name: each.annotation for each in parameters}
    vars(call)["__signature__"] = signature(make).replace(parameters=parameters)
    return library(call, **renamed)


get_basic_config = _ready_made(config.get_basic_config)
get_special_basic_config = _ready_made(config.get_special_basic_config)
get_normal_config = _ready_made(config.get_normal_config)
get_ib_share_norm_config = _ready_made(config.get_ib_share_norm_config)
get_mdl_config = _ready_made(config.get_mdl_config)
get_special_mdl_config = _ready_made(
    config.get_special_mdl_config, do_mte2_preload="do_mte2_pre_load"
)


def get_mm_config(*args: Any, **kwargs: Any) -> Any:
    """pyasc 1.1.1 drops every argument, so this does too, and warns where a result would change."""
    if any(map(_changes_results, (*args, *kwargs.values()))):
        not_portable(
            "pyasc's get_mm_config drops its arguments, so these settings have no effect",
            "build a MatmulConfig directly",
        )
    return MatmulConfig(is_bias_batch=False, iterate_order=IterateOrder.ORDER_M, enable_reuse=False)


def _changes_results(params: Any) -> bool:
    if isinstance(params, MatmulFuncParams):
        order = params.schedule_type or params.iterate_order != IterateOrder.ORDER_M
        return any((order, params.is_partial_output, params.is_enable_channel_split))
    return isinstance(params, MatmulBatchParams) and (params.is_n_batch or params.is_bias_batch)


@library
def get_matmul_api_tiling(
    mm_cfg: config.MatmulConfig,
    a_type: MatmulType,
    b_type: MatmulType,
    c_type: MatmulType,
    bias_type: MatmulType,
    l1_size: int | None = None,
) -> Any:
    """The sizes that `mm_cfg` fixes. The types and `l1_size` tune buffering, which is left open."""
    if in_kernel():
        report_dropped_result("get_matmul_api_tiling", "read the sizes from the MatmulConfig")
    return MatmulApiStaticTiling(**mm_cfg.fixed_sizes())


def report_dropped_result(call: str, hint: str) -> None:
    not_portable(f"pyasc 1.1.1 drops the result of {call}, and returns None", hint)
