"""All that a backend or plugin may import from npucore."""

from npucore.backend._table_backend import TableBackend
from npucore.contract.dump import (
    DumpSink,
    DumpType,
    ExceptionCallback,
    ExceptionDumpInfo,
    ExceptionDumpMode,
    FaultingCore,
    KernelFault,
    TensorInfo,
    TensorType,
    WrittenDump,
)
from npucore.contract.errors import BackendError, NotModelledError
from npucore.contract.findings import Finding, Kind, Location, Severity, Site
from npucore.contract.graph import CustomOp, GraphPass, GraphRules, OpRule, PrecisionMode
from npucore.contract.hardware import (
    BackendInfo,
    CoreKind,
    CorePlan,
    CoreRules,
    CoreSlot,
    FftsRoute,
    FftsRules,
    FftsStep,
    KernelMode,
    MemoryMap,
    Pipe,
    Position,
    SaturationMode,
    Soc,
    Space,
)
from npucore.contract.instructions import Atomic, Effect, Flow, Instruction, Op
from npucore.contract.launch import (
    ArgKind,
    ArgRole,
    Argument,
    CoreView,
    LaunchSpec,
    LaunchView,
    dense_operands,
)
from npucore.contract.library import RoutineRules, VectorLibrary
from npucore.contract.matmul import MatmulRules, MatmulServer
from npucore.contract.observer import CoreObserver, Observer
from npucore.contract.operands import Access, Pointer, Region
from npucore.contract.rates import Rates
from npucore.contract.sessions import GraphBuild, GraphRun, GraphView, SessionListener, SessionView
from npucore.hookspecs import API_VERSION, hookimpl
from npucore.numerics.dtypes import DTYPES, Array, DType
from npucore.numerics.saturation import saturating

__all__ = [
    "API_VERSION",
    "DTYPES",
    "Access",
    "ArgKind",
    "ArgRole",
    "Argument",
    "Array",
    "Atomic",
    "BackendError",
    "BackendInfo",
    "CoreKind",
    "CoreObserver",
    "CorePlan",
    "CoreRules",
    "CoreSlot",
    "CoreView",
    "CustomOp",
    "DType",
    "DumpSink",
    "DumpType",
    "Effect",
    "ExceptionCallback",
    "ExceptionDumpInfo",
    "ExceptionDumpMode",
    "FaultingCore",
    "FftsRoute",
    "FftsRules",
    "FftsStep",
    "Finding",
    "Flow",
    "GraphBuild",
    "GraphPass",
    "GraphRules",
    "GraphRun",
    "GraphView",
    "Instruction",
    "KernelFault",
    "KernelMode",
    "Kind",
    "LaunchSpec",
    "LaunchView",
    "Location",
    "MatmulRules",
    "MatmulServer",
    "MemoryMap",
    "NotModelledError",
    "Observer",
    "Op",
    "OpRule",
    "Pipe",
    "Pointer",
    "Position",
    "PrecisionMode",
    "Rates",
    "Region",
    "RoutineRules",
    "SaturationMode",
    "SessionListener",
    "SessionView",
    "Severity",
    "Site",
    "Soc",
    "Space",
    "TableBackend",
    "TensorInfo",
    "TensorType",
    "VectorLibrary",
    "WrittenDump",
    "dense_operands",
    "hookimpl",
    "saturating",
]
