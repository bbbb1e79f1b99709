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

API_VERSION = 1

hookspec = pluggy.HookspecMarker("npucore")
hookimpl = pluggy.HookimplMarker("npucore")


class PlatformHooks:
    """Which chips exist."""

    @hookspec(firstresult=True)
    def npucore_backend(self) -> BackendInfo | None:
        """Name the backend. A plugin that answers this is a backend."""

    @hookspec(firstresult=True)
    def npucore_socs(self) -> Iterable[Soc] | None:
        """List the backend's SoCs with their tables."""

    @hookspec(firstresult=True)
    def npucore_rates(self, soc: Soc) -> Rates | None:
        """Give the clock and rates from which times are estimated. Per profiled launch or graph."""


class KernelLaunchHooks:
    """How a kernel runs."""

    @hookspec(firstresult=True)
    def npucore_core_rules(self, soc: Soc) -> CoreRules | None:
        """Describe the SoC's cores. Called once per device."""

    @hookspec(firstresult=True)
    def npucore_plan_cores(self, soc: Soc, mode: KernelMode, blocks: int) -> CorePlan | None:
        """Say which cores a block takes, or None if the SoC lacks the mode. Once per launch."""

    @hookspec(firstresult=True)
    def npucore_ffts_rules(self, soc: Soc) -> FftsRules | None:
        """Describe the flags between cores, if the SoC has any. Once per launch that uses them."""

    @hookspec
    def npucore_instruction_set(self, soc: Soc) -> Mapping[str, frozenset[str]] | None:
        """Name the instructions that exist, each with its variants. Called once per device.

        A variant is usually a dtype. The answers of all plugins are united.
        """

    @hookspec
    def npucore_ops(self, soc: Soc) -> Iterable[Op] | None:
        """Add instructions, or replace built-in ones of the same name. Once per device."""

    @hookspec
    def npucore_observer(self, launch: LaunchView) -> Observer | None:
        """Offer an observer for a launch that is about to start."""


class MemoryHooks:
    """Where data lives."""

    @hookspec(firstresult=True)
    def npucore_memory_map(self, soc: Soc) -> MemoryMap | None:
        """Describe a core's memories and data paths. Called once per device."""

    @hookspec
    def npucore_allocated(self, region: Region) -> None:
        """Hear of a private allocation of global memory, just before its first use."""

    @hookspec
    def npucore_host_wrote(self, region: Region, start: int, stop: int) -> None:
        """Hear that the host fills the bytes `start:stop` of an allocation's storage."""


class DumpHooks:
    """What becomes of dumps."""

    @hookspec
    def npucore_dump_sink(self, soc: Soc) -> DumpSink | None:
        """Offer a function that is given a dump file once it is complete. Called per file."""

    @hookspec
    def npucore_exception_callback(self, soc: Soc) -> ExceptionCallback | None:
        """Offer a function that adds to an args-exception dump, or replaces it. Per fault."""


class GraphSessionHooks:
    """How a model runs."""

    @hookspec(firstresult=True)
    def npucore_graph_rules(self, soc: Soc) -> GraphRules | None:
        """Give the precision modes and lists, and each op's dtypes and layouts. Per compilation."""

    @hookspec
    def npucore_graph_passes(self, soc: Soc) -> Iterable[GraphPass] | None:
        """Offer rewrites for a graph that is about to be compiled."""

    @hookspec
    def npucore_custom_ops(self, soc: Soc) -> Iterable[CustomOp] | None:
        """Offer operators that run kernels, for a graph that is about to be compiled."""

    @hookspec
    def npucore_session_listener(self, session: SessionView) -> SessionListener | None:
        """Offer a listener for a session that is being created."""


FAMILIES = (PlatformHooks, KernelLaunchHooks, MemoryHooks, DumpHooks, GraphSessionHooks)
