"""The v300 generation: Ascend 310B. The tables beside this file say most of it."""

from pathlib import Path

from npucore.backend import BackendInfo, GraphPass, Op, Soc, TableBackend, hookimpl
from npucore_v300.ops import ABS_DIFF


class V300(TableBackend):
    @hookimpl
    def npucore_ops(self, soc: Soc) -> list[Op]:
        return [ABS_DIFF]

    @hookimpl
    def npucore_graph_passes(self, soc: Soc) -> list[GraphPass]:
        # Every npucore command loads every backend, and onnx is slow to import.
        from npucore_v300.passes import square_by_multiplying

        return [GraphPass(name="square_by_multiplying", run=square_by_multiplying)]


INFO = BackendInfo(
    name="v300",
    api_version=1,
    default_soc="Ascend310B1",
    npu_arch=3002,
    aic_versions=("AIC-M-300",),
)
backend = V300(Path(__file__).parent, INFO)
