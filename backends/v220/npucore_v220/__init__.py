"""The v220 generation: Ascend 910B1 to 910B4 and 910_93.

PYTEST_DONT_REWRITE: pytest counts the copy inside npucore as part of a plugin, and would
otherwise warn when it is imported before pytest starts.
"""

from pathlib import Path

from npucore.backend import BackendInfo, TableBackend

backend = TableBackend(
    Path(__file__).parent,
    BackendInfo(
        name="v220",
        api_version=1,
        default_soc="Ascend910B1",
        npu_arch=2201,
        aic_versions=("AIC-C-220",),
    ),
)
