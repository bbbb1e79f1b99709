"""The hooks. A device calls its own backend, and every plugin that is not a backend."""

from collections.abc import Iterable, Mapping

import pluggy

from npucore.contract.dump import DumpSink, ExceptionCallback
from npucore.contract.graph import CustomOp, GraphPass, GraphRules
from npucore.contract.hardware import (
    BackendInfo,
    CorePlan,
    CoreRules,
    FftsRules,
    KernelMode,
    MemoryMap,
    Soc,
)
from npucore.contract.instructions import Op
from npucore.contract.launch import LaunchView
from npucore.contract.observer import Observer
from npucore.contract.operands import Region
from npucore.contract.rates import Rates
from npucore.contract.sessions import SessionListener, SessionView
from npucore.support.errors import BackendError

API_VERSION = 1

hookspec = pluggy.HookspecMarker("npucore")
hookimpl = pluggy.HookimplMarker("npucore")


class PlatformHooks:
    """Which chips exist."""

    @hookspec(firstresult=True)
    def npucore_backend(self) -> BackendInfo | None:
        """Name the backend. A plugin that answers this is a backend.

        Called on loading, before anything else. It will never take an argument.
        """

    @hookspec(firstresult=True)
    def npucore_socs(self) -> Iterable[Soc] | None:
        """List the backend's SoCs with their tables. Only a backend may answer.

        Called on loading.
        """

    @hookspec(firstresult=True)
    def npucore_rates(self, soc: Soc) -> Rates | None:
        """Give the clock and rates from which times are estimated, or None for no estimates.

        Called per profiled launch or graph.
        """


class KernelLaunchHooks:
    """How a kernel runs."""

    @hookspec(firstresult=True)
    def npucore_core_rules(self, soc: Soc) -> CoreRules | None:
        """Describe the SoC's kinds of core, its events and its saturation modes. Required.

        Called per device.
        """

    @hookspec(firstresult=True)
    def npucore_plan_cores(self, soc: Soc, mode: KernelMode, blocks: int) -> CorePlan | None:
        """Say which cores a block takes, or None if the SoC lacks the mode. Required.

        Called per launch.
        """

    @hookspec(firstresult=True)
    def npucore_ffts_rules(self, soc: Soc) -> FftsRules | None:
        """Describe the flags between cores, or None if the SoC has none.

        Called per launch that uses them.
        """

    @hookspec
    def npucore_instruction_set(self, soc: Soc) -> Mapping[str, frozenset[str]] | None:
        """Name the instructions that exist, each with its variants (usually dtypes) and features.

        Called per device. All answers are merged. An unknown word is a `BackendError`, except for
        an instruction that `npucore_ops` adds or replaces.
        """

    @hookspec
    def npucore_ops(self, soc: Soc) -> Iterable[Op] | None:
        """Add instructions, which kernels call as `asc.ext.NAME`, or replace built-in ones.

        Called per device. A plugin's op replaces the backend's op of the same name. A replacement
        gets the built-in instruction's operands, whose form may change between releases.
        """

    @hookspec
    def npucore_observer(self, launch: LaunchView) -> Observer | None:
        """Offer an observer, or None.

        Called per launch, as it is about to start.
        """


class MemoryHooks:
    """Where data lives."""

    @hookspec(firstresult=True)
    def npucore_memory_map(self, soc: Soc) -> MemoryMap | None:
        """Describe a core's memories: positions, sizes, alignment and data paths. Required.

        Called per device.
        """

    @hookspec
    def npucore_allocated(self, region: Region) -> None:
        """Global memory has a new private allocation.

        Called just before its first use.
        """

    @hookspec
    def npucore_host_wrote(self, region: Region, start: int, stop: int) -> None:
        """The bytes `start:stop` of an allocation's storage are now filled.

        Called per copy into it from the host or from another allocation.
        """


class DumpHooks:
    """What happens to dumps."""

    @hookspec
    def npucore_dump_sink(self, soc: Soc) -> DumpSink | None:
        """Offer a function that takes a `WrittenDump`, and may read, upload or remove its file.

        Called per dump file of a launch or a graph, once it is complete. A sink that raises is
        named on standard error, and the run goes on.
        """

    @hookspec
    def npucore_exception_callback(self, soc: Soc) -> ExceptionCallback | None:
        """Offer a function that adds to an `aic_err_brief_dump`, or replaces it.

        Called per such dump. A callback that raises is named on standard error, and the run goes
        on.
        """


class GraphSessionHooks:
    """How a model runs."""

    @hookspec(firstresult=True)
    def npucore_graph_rules(self, soc: Soc) -> GraphRules | None:
        """Give the precision modes and lists, HF32, and each op's float types and layouts.

        Called as a graph is compiled. A backend without them runs no model.
        """

    @hookspec
    def npucore_graph_passes(self, soc: Soc) -> Iterable[GraphPass] | None:
        """Offer rewrites, each of which edits a copy of the ONNX model before types are chosen.

        Called as a graph is compiled, for the float32 reference too. The backend's passes run
        first. Large weights appear as inputs; inputs and outputs must not change.
        """

    @hookspec
    def npucore_custom_ops(self, soc: Soc) -> Iterable[CustomOp] | None:
        """Offer operators that run kernels.

        Called as a graph is compiled. If several have one type, the session's op comes first, then
        a plugin's, then the backend's.
        """

    @hookspec
    def npucore_session_listener(self, session: SessionView) -> SessionListener | None:
        """Offer a listener, or None.

        Called per session, as it is created.
        """


FAMILIES = (PlatformHooks, KernelLaunchHooks, MemoryHooks, DumpHooks, GraphSessionHooks)


def require_known_version(info: object) -> None:
    """Refuse a backend that was written for other hooks than these."""
    if not isinstance(info, BackendInfo):
        raise BackendError(f"a backend must describe itself with a BackendInfo, not {info!r:.60}")
    declared = f"backend {info.name} declares api_version {info.api_version!r}"
    if type(info.api_version) is not int or info.api_version < 1:
        raise BackendError(f"{declared}, which must be a whole number from 1 up")
    if info.api_version > API_VERSION:
        raise BackendError(
            f"{declared}, and the latest that this npucore knows is {API_VERSION}; "
            "upgrade npucore, or install an older release of the backend"
        )
