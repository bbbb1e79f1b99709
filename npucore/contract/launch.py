"""A launch and its cores, as backends and observers see them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NoReturn, Protocol

from pluggy import HookRelay

from npucore.contract.findings import Finding, Kind, Location, Severity, Site
from npucore.contract.frontend import Frontend, PlainFrontend
from npucore.contract.hardware import (
    CoreKind,
    CorePlan,
    CoreRules,
    KernelMode,
    MemoryMap,
    Pipe,
    Soc,
    Space,
)
from npucore.contract.instructions import Atomic, Effect, Flow
from npucore.contract.loops import PollFinder
from npucore.contract.operands import Access, Pointer, Region, Storage
from npucore.contract.options import Options
from npucore.contract.products import Product
from npucore.numerics.dtypes import DType


class ArgKind(StrEnum):
    TENSOR = "tensor"
    TENSOR_LIST = "tensor-list"
    WORKSPACE = "workspace"
    TILING = "tiling"
    SCALAR = "scalar"


class ArgRole(StrEnum):
    INPUT = "input"
    OUTPUT = "output"
    INOUT = "inout"


@dataclass(frozen=True, kw_only=True)
class Argument:
    """One run-time argument of a launch. Memory has a `region`; the others have a `value`."""

    name: str
    kind: ArgKind
    # None unless the launch declared it.
    role: ArgRole | None = None
    element: DType | None = None
    shape: tuple[int, ...] = ()
    region: Region | None = None
    value: bytes | None = None
    # The tensors of a tensor list, whose own region holds the table of their addresses.
    members: tuple["Argument", ...] = ()


@dataclass(frozen=True, kw_only=True)
class LaunchSpec:
    """What a front end asks the device to run."""

    kernel: str
    # Where the kernel is defined.
    site: Site
    source: str = ""
    frontend: Frontend = field(default_factory=PlainFrontend)
    mode: KernelMode = KernelMode.AIV_ONLY
    blocks: int = 1
    arguments: tuple[Argument, ...] = ()
    # Whether the compiler orders the conflicts in `CoreKind.auto_synced`.
    auto_sync: bool = True
    # Lets the host choose among a kernel's branches.
    tiling_key: int = 0
    # Whether the compiler drops the kernel's own flags, and the front end orders the pipes.
    sequential: bool = False
    # Whether Matmul is built for cube cores alone. With None, the launch's cores decide.
    cube_only: bool | None = None
    # None if no loop of the kernel polls.
    polls: PollFinder | None = None
    # Whether it may call the barrier that counts in a workspace.
    counts_in_memory: bool = False

    def __post_init__(self) -> None:
        # A plugin's tests may give a plain `(file, line)`.
        object.__setattr__(self, "site", Site(*self.site))


class CoreView(Protocol):
    """One core running one block."""

    name: str
    kind: CoreKind
    block: int
    block_index: int
    sub_block: int
    # How many cores of its kind a block has.
    task_ratio: int
    # The source line being run.
    site: Site
    # The types whose arithmetic clamps, in the launch's saturation mode.
    saturating: frozenset[DType]

    def issue(
        self,
        name: str,
        pipe: Pipe,
        flow: Flow,
        effect: Effect,
        reads: tuple[Access, ...],
        writes: tuple[Access, ...],
        atomic: Atomic | None = None,
        chained: bool = False,
        product: Product | None = None,
    ) -> None:
        """Check the accesses, show the instruction to the observers and apply `effect`."""

    def storage(self, space: Space) -> Storage:
        """One of the core's memories. Read its bytes, and change them only through `issue`."""

    def require(self, name: str, variant: str) -> None:
        """End the launch with an `unsupported` finding unless the SoC has this variant."""

    def report(
        self,
        kind: str,
        message: str,
        hint: str = "",
        *,
        locations: Sequence[Location] = (),
        vendor_code: str | None = None,
    ) -> None:
        """Record a finding, by default at the current line, and go on."""

    def fail(
        self,
        kind: str,
        message: str,
        hint: str = "",
        *,
        locations: Sequence[Location] = (),
        vendor_code: str | None = None,
    ) -> NoReturn:
        """Record a fault with no sensible continuation, and end the launch."""

    def locate(
        self, site: Site | None = None, pipe: Pipe | None = None, note: str = ""
    ) -> Location:
        """A location on this core, by default the current line."""


class LaunchView(Protocol):
    """One kernel running on one device."""

    spec: LaunchSpec
    soc: Soc
    rules: CoreRules
    memory_map: MemoryMap
    plan: CorePlan
    options: Options
    device_id: int
    # Calls the hooks of the device's backend and plugins, as in `hooks.npucore_rates(soc=soc)`.
    hooks: HookRelay

    @property
    def running(self) -> CoreView | None:
        """The core that runs now, or whose exception has ended the launch."""

    @property
    def findings(self) -> list[Finding]:
        """The findings so far that are not silenced."""

    def report(
        self,
        kind: str,
        message: str,
        hint: str = "",
        *,
        locations: Sequence[Location],
        vendor_code: str | None = None,
        severity: Severity | None = None,
        count: int = 1,
    ) -> None:
        """Record a finding. Findings of one kind and code at the same lines count as one."""


def dense_operands(
    core: CoreView, name: str, count: int, *tensors: Pointer, space: Space = Space.UB
) -> tuple[Access, ...]:
    """The first `count` elements of each tensor, as operands of the instruction `name`.

    Ends the launch unless all are tensors in `space`, of one type that the SoC lists for `name`.
    Bounds and alignment are checked when the accesses are issued.
    """
    for tensor in tensors:
        if not isinstance(tensor, Pointer):
            core.fail(Kind.BAD_PARAMETER, f"{name} takes tensors, not {tensor!r:.60}")
        if tensor.space is not space:
            place = f"{tensor.region.name} is in {tensor.space}"
            core.fail(Kind.BAD_PARAMETER, f"{name} works on {space}, but {place}")
    dtypes = list(dict.fromkeys(tensor.element.name for tensor in tensors))
    if len(dtypes) > 1:
        core.fail(Kind.BAD_PARAMETER, f"{name} takes one type, not {' and '.join(dtypes)}")
    if not isinstance(count, int) or count < 0:
        core.fail(Kind.BAD_PARAMETER, f"{name} takes a count of 0 or more, not {count!r:.60}")
    for tensor in tensors:
        core.require(name, tensor.element.name)
        # Playing out a wild count would take the host's memory.
        if tensor.element.bytes_for(count) > tensor.region.storage.data.size:
            core.fail(Kind.OUT_OF_BOUNDS, f"{name} has count {count}, more than {space} holds")
    return tuple(tensor.dense(count) for tensor in tensors)
