"""The Matmul object and what configures it."""

from npucore.asc.adv._matmul.calls import Matmul, MatmulIterator, register_matmul
from npucore.asc.adv._matmul.configs import (
    get_basic_config,
    get_ib_share_norm_config,
    get_matmul_api_tiling,
    get_mdl_config,
    get_mm_config,
    get_normal_config,
    get_special_basic_config,
    get_special_mdl_config,
)
from npucore.asc.adv._matmul.params import (
    MatmulBatchParams,
    MatmulConfig,
    MatmulFuncParams,
    MatmulQuantParams,
    MatmulShapeParams,
    MatmulType,
)
from npucore.asc.adv._matmul.tiling import MatmulApiStaticTiling, TCubeTiling

__all__ = [
    "Matmul",
    "MatmulApiStaticTiling",
    "MatmulBatchParams",
    "MatmulConfig",
    "MatmulFuncParams",
    "MatmulIterator",
    "MatmulQuantParams",
    "MatmulShapeParams",
    "MatmulType",
    "TCubeTiling",
    "get_basic_config",
    "get_ib_share_norm_config",
    "get_matmul_api_tiling",
    "get_mdl_config",
    "get_mm_config",
    "get_normal_config",
    "get_special_basic_config",
    "get_special_mdl_config",
    "register_matmul",
]
