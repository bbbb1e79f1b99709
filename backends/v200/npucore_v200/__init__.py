"""The v200 generation: Ascend 310P."""

from pathlib import Path

from npucore.backend import BackendInfo, TableBackend

backend = TableBackend(
    Path(__file__).parent,
    BackendInfo(
        name="v200",
        api_version=1,
        default_soc="Ascend310P3",
        npu_arch=2002,
        aic_versions=("AIC-M-200",),
    ),
)
