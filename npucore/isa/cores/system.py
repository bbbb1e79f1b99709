"""A core's system registers, and the calls that serve debuggers and profilers."""

from dataclasses import dataclass

import numpy as np

from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import Space
from npucore.contract.launch import ArgKind
from npucore.contract.operands import Pointer, Region, Storage
from npucore.machine.context import RegisterValue
from npucore.machine.core import Core
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction, routine
from npucore.numerics.dtypes import UINT8
from npucore.support.errors import NotModelledError


class _Addresses:
    """The addresses that a kernel can set and read back. Each core has its own."""

    def __init__(self, core: Core) -> None:
        declared = (a.region for a in core.spec.arguments if a.kind is ArgKind.WORKSPACE)
        region = next(declared, None)
        self.workspace = _start_of(region or _nothing("the unset system workspace"))
        # Where set_sys_workspace gave it.
        self.workspace_site: Site | None = None
        self.contexts = [_start_of(_nothing(f"the unset HCCL context {n}")) for n in range(2)]


@dataclass(frozen=True)
class _StoreAtomic(RegisterValue):
    # The type and operation of scalar atomic stores, which are not modelled. None until it is set.
    config: tuple[int, int] | None = None


def _nothing(name: str) -> Region:
    """What a null pointer points at: every access is out of bounds."""
    return Region(Storage(Space.GM, np.empty(0, np.uint8)), 0, 0, name)


def _start_of(region: Region) -> Pointer:
    return Pointer(region, region.start, UINT8)


@routine("get_sys_workspace")
def get_sys_workspace(core: Core) -> Pointer:
    return core.state(_Addresses).workspace


@routine("set_sys_workspace")
def set_sys_workspace(core: Core, workspace: Pointer) -> None:
    registers = core.state(_Addresses)
    if registers.workspace_site is None:
        registers.workspace, registers.workspace_site = workspace, core.site
    elif workspace.address != registers.workspace.address:
        core.report(
            Kind.NOT_PORTABLE,
            "[[set_sys_workspace]] does nothing here: Ascend C keeps the first address "
            "that it gets",
            "call it once",
            locations=[core.locate(), core.locate(registers.workspace_site, note="set here")],
        )


@routine("get_hccl_context")
def get_hccl_context(core: Core, group: int) -> Pointer:
    return _contexts(core, group)[group]


@routine("set_hccl_context")
def set_hccl_context(core: Core, group: int, context: Pointer) -> None:
    _contexts(core, group)[group] = context


def _contexts(core: Core, group: int) -> list[Pointer]:
    contexts = core.state(_Addresses).contexts
    if not 0 <= group < len(contexts):
        core.refuse(f"there is no HCCL context {group}", "use index 0 or 1")
    return contexts


@routine("get_store_atomic_config")
def get_store_atomic_config(core: Core) -> tuple[int, int]:
    config = core.read(_StoreAtomic).config
    if config is None:
        core.report(
            Kind.UNINITIALIZED,
            "[[get_store_atomic_config]] reads a register that this kernel has not set: on a "
            "card it holds what the last kernel left",
            "call [[set_store_atomic_config]] first",
        )
    return config or (0, 0)


@instruction("set_store_atomic_config")
def set_store_atomic_config(core: Decoder, dtype: int, operation: int) -> None:
    core.write(_StoreAtomic((dtype, operation)))


@routine("get_arch_version")
def get_arch_version(core: Core) -> int:
    return core.chip.rules.arch_version


@instruction("icache_preload")
def icache_preload(core: Decoder, pre_fetch_len: int) -> None:
    """Changes the speed on a card, and no result."""
    kind = core.kind.name
    limit = core.chip.instructions.limit("icache_preload", kind)
    if limit is not None and not 0 <= pre_fetch_len < limit:
        core.report(
            Kind.BAD_PARAMETER,
            f"[[icache_preload]] takes 0 to {limit - 1} units of 2 KiB on an {kind} core, "
            f"not {pre_fetch_len}",
            "preload less than the instruction cache holds",
        )


@routine("get_icache_preload_status")
def get_icache_preload_status(core: Core) -> int:
    """0, which means that no preload is under way: here each is done at once."""
    return 0


@instruction("trap")
def trap(core: Decoder) -> None:
    """End the launch with a finding."""
    core.fail("trap", f"{core.locate().core} reached [[trap]](), which stops the kernel")


@routine("get_system_cycle")
def get_system_cycle(core: Core) -> int:
    """Needs a card: raises `NotModelledError`."""
    raise NotModelledError("only a card has the clock that [[get_system_cycle]] reads")


@routine("get_program_counter")
def get_program_counter(core: Core) -> int:
    """Needs a card: raises `NotModelledError`."""
    raise NotModelledError("only a card has the register that [[get_program_counter]] reads")


@instruction("metrics_prof_start")
def metrics_prof_start(core: Decoder) -> None:
    """Marks where the vendor's profiler starts, and changes no result."""


@instruction("metrics_prof_stop")
def metrics_prof_stop(core: Decoder) -> None:
    """Marks where the vendor's profiler stops, and changes no result."""


@instruction("print_time_stamp")
def print_time_stamp(core: Decoder, desc_id: int) -> None:
    """Time stamps are off, so this prints nothing."""
