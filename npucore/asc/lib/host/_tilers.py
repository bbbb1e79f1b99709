"""The tilers, in pyasc's forms."""

import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any

from npucore.asc import adv
from npucore.asc._binder import Binder, Call
from npucore.asc._conversions import Rules, mutable
from npucore.asc._jit.frontend import PYASC
from npucore.ascendc.tiler import tilers
from npucore.ascendc.tiler.enums import MatrixTraverse, ScheduleType
from npucore.ascendc.tiler.search import TilingError
from npucore.ascendc.tiler.tilers import PlatformAscendC
from npucore.contract.frontend import spelled

# As strict as pyasc's C++ bindings, which take no number for a member of an enum.
_host = Binder("host.", Rules(bits=32))
_Base, _MultiCore = tilers.MatmulApiTilingBase, tilers.MultiCoreMatmulTiling

MatmulConfigParams = _host.struct(mutable(tilers.MatmulConfigParams))


class PlatformAscendCManager:
    get_instance = staticmethod(_host(tilers.get_instance))


def get_ascendc_platform() -> PlatformAscendC:
    return tilers.get_instance()


def _with_status(method: Callable[..., None]) -> Callable[..., int]:
    """Return 0 or -1. Scripts seldom read that, so a refusal gives a warning too."""

    @wraps(method)
    def call(*arguments: Any) -> int:
        try:
            method(*arguments)
        except TilingError as why:
            message = spelled(f"{method.__name__} returns -1: {why}", PYASC)
            warnings.warn(message, RuntimeWarning, stacklevel=3)
            return -1
        return 0

    return call


def _setter(method: Callable[..., None], **renamed: str) -> Call:
    return _host(_with_status(method), method.__name__, **renamed)


class MatmulApiTilingBase(tilers.MatmulApiTilingBase):
    """A setter returns 0, or -1 if it refuses its arguments."""

    def __init__(self, platform: PlatformAscendC, /) -> None:
        if not isinstance(platform, PlatformAscendC):
            raise TypeError(f"{type(self).__name__} takes the result of get_ascendc_platform()")
        super().__init__(platform)

    set_a_type = _setter(_Base.set_a_type)
    set_b_type = _setter(_Base.set_b_type)
    set_c_type = _setter(_Base.set_c_type)
    set_bias_type = _setter(_Base.set_bias_type)
    enable_bias = _setter(_Base.enable_bias)
    set_shape = _setter(_Base.set_shape)
    set_a_layout = _setter(_Base.set_a_layout)
    set_b_layout = _setter(_Base.set_b_layout)
    set_c_layout = _setter(_Base.set_c_layout)
    set_batch_info_for_normal = _setter(_Base.set_batch_info_for_normal)
    set_batch_num = _setter(_Base.set_batch_num)
    set_buffer_space = _setter(_Base.set_buffer_space)
    set_fix_split = _setter(_Base.set_fix_split)
    set_split_range = _setter(_Base.set_split_range)
    set_traverse = _setter(_Base.set_traverse)
    set_dequant_type = _setter(_Base.set_dequant_type)
    set_double_buffer = _setter(_Base.set_double_buffer)
    set_mad_type = _setter(_Base.set_mad_type)
    set_sparse = _setter(_Base.set_sparse, is_sparse_in="is_sparce_in")

    @_setter
    def set_org_shape(self, org_m_in: int, org_n_in: int, org_k_in: int) -> None:
        """The sizes of the whole matrices."""
        super().set_org_shape(org_m_in, org_n_in, org_k_in, org_k_in)

    set_org_shape.form(_with_status(_Base.set_org_shape))

    set_matmul_config_params = _host(_Base.set_matmul_config_params, "set_matmul_config_params")

    @set_matmul_config_params.form
    def _set_each_param(
        self,
        mm_config_type: int = 1,
        enable_l1_cache_ub: bool = False,
        schedule_type: ScheduleType = ScheduleType.INNER_PRODUCT,
        traverse: MatrixTraverse = MatrixTraverse.NOSET,
        en_vec_nd2nz: bool = False,
    ) -> None:
        given = mm_config_type, enable_l1_cache_ub, schedule_type, traverse, en_vec_nd2nz
        super().set_matmul_config_params(tilers.MatmulConfigParams(*given))

    @_setter
    def get_tiling(self, tiling: adv.TCubeTiling) -> None:  # type: ignore[valid-type]
        """Fill `tiling` and return 0, or leave it alone and return -1."""
        for name, value in super().get_tiling()._asdict().items():
            setattr(tiling, name, value)


class MatmulApiTiling(MatmulApiTilingBase, tilers.MatmulApiTiling):
    """Tiles a product for one core."""


class BatchMatmulTiling(MatmulApiTilingBase, tilers.BatchMatmulTiling):
    """Tiles a batch of products for one core."""


class MultiCoreMatmulTiling(MatmulApiTilingBase, tilers.MultiCoreMatmulTiling):
    """Shares a product among cores, and tiles each share."""

    set_dim = _setter(_MultiCore.set_dim)
    set_single_shape = _setter(_MultiCore.set_single_shape)
    set_single_range = _setter(_MultiCore.set_single_range)
    set_align_split = _setter(_MultiCore.set_align_split)
    enable_multi_core_split_k = _host(_MultiCore.enable_multi_core_split_k)
