"""The v100 generation: Ascend 910 (the first Atlas training series)."""

from pathlib import Path

from npucore.backend import BackendInfo, TableBackend

backend = TableBackend(
    Path(__file__).parent,
    BackendInfo(
        name="v100",
        api_version=1,
        default_soc="Ascend910A",
        npu_arch=1001,
        aic_versions=("AIC-C-100",),
    ),
)
