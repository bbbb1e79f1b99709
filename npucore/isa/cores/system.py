"""A core's system registers, and the calls that serve debuggers and profilers."""

from functools import partial
from typing import NoReturn

import numpy as np

from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import Space
from npucore.contract.instructions import Op
from npucore.contract.launch import ArgKind
from npucore.contract.operands import Pointer, Region, Storage
from npucore.machine.core import Core
from npucore.numerics.dtypes import DTYPES
from npucore.support.errors import NotModelledError


class SystemRegisters:
    """What a kernel can set and read back. Each core has its own."""

    def __init__(self, core: Core) -> None:
        declared = (a.region for a in core.launch.spec.arguments if a.kind is ArgKind.WORKSPACE)
        region = next(declared, None)
        self.workspace = _start_of(region or _nothing("the unset system workspace"))
        # Where set_sys_workspace gave it.
        self.workspace_site: Site | None = None
        self.contexts = [_start_of(_nothing(f"the unset HCCL context {n}")) for n in range(2)]
        # The dtype and operation of scalar atomic stores, for which pyasc has no call.
        self.store_atomic: tuple[int, int] | None = None


def _nothing(name: str) -> Region:
    """What a null pointer points at: every access is out of bounds."""
    return Region(Storage(Space.GM, np.empty(0, np.uint8)), 0, 0, name)


def _start_of(region: Region) -> Pointer:
    return Pointer(region, region.start, DTYPES["uint8"])


def get_sys_workspace(core: Core) -> Pointer:
    return core.state(SystemRegisters).workspace


def set_sys_workspace(core: Core, workspace: Pointer) -> None:
    registers = core.state(SystemRegisters)
    if registers.workspace_site is None:
        registers.workspace, registers.workspace_site = workspace, core.site
    elif workspace.address != registers.workspace.address:
        core.report(
            Kind.NOT_PORTABLE,
            "set_sys_workspace does nothing here: Ascend C keeps the first address that it gets",
            "call it once",
            locations=[core.locate(), core.locate(registers.workspace_site, note="set here")],
        )


def get_hccl_context(core: Core, group: int) -> Pointer:
    return _contexts(core, group)[group]


def set_hccl_context(core: Core, group: int, context: Pointer) -> None:
    _contexts(core, group)[group] = context


def _contexts(core: Core, group: int) -> list[Pointer]:
    contexts = core.state(SystemRegisters).contexts
    if not 0 <= group < len(contexts):
        core.fail(Kind.BAD_PARAMETER, f"there is no HCCL context {group}", "use index 0 or 1")
    return contexts


def get_store_atomic_config(core: Core) -> tuple[int, int]:
    config = core.state(SystemRegisters).store_atomic
    if config is None:
        core.report(
            Kind.UNINITIALIZED,
            "get_store_atomic_config reads a register that this kernel has not set: on a card it "
            "holds what the last kernel left",
            "call set_store_atomic_config first",
        )
    return config or (0, 0)


def set_store_atomic_config(core: Core, dtype: int, operation: int) -> None:
    core.state(SystemRegisters).store_atomic = (dtype, operation)


def get_arch_version(core: Core) -> int:
    return core.launch.rules.arch_version


def icache_preload(core: Core, length: int) -> None:
    kind = core.kind.name
    limit = core.launch.chip.instructions.limit("icache_preload", kind)
    if limit is not None and not 0 <= length < limit:
        core.report(
            Kind.BAD_PARAMETER,
            f"icache_preload takes 0 to {limit - 1} units of 2 KiB on an {kind} core, not {length}",
            "preload less than the instruction cache holds",
        )


def get_icache_preload_status(core: Core) -> int:
    """0 means done, and like every effect here a preload is done at once."""
    return 0


def trap(core: Core) -> NoReturn:
    core.fail("trap", f"{core.name} reached trap(), which stops the kernel")


def _needs_card(what: str, core: Core) -> NoReturn:
    raise NotModelledError(f"only a card has {what}")


def _for_profiler(core: Core) -> None:
    """A mark for the vendor's profiler, which changes nothing that a kernel can see."""


OPS = (
    Op("get_sys_workspace", get_sys_workspace),
    Op("set_sys_workspace", set_sys_workspace),
    Op("get_hccl_context", get_hccl_context),
    Op("set_hccl_context", set_hccl_context),
    Op("get_store_atomic_config", get_store_atomic_config),
    Op("set_store_atomic_config", set_store_atomic_config),
    Op("get_arch_version", get_arch_version),
    Op("icache_preload", icache_preload),
    Op("get_icache_preload_status", get_icache_preload_status),
    Op("trap", trap),
    Op("get_system_cycle", partial(_needs_card, "the clock that get_system_cycle reads")),
    Op("get_program_counter", partial(_needs_card, "the register that get_program_counter reads")),
    Op("metrics_prof_start", _for_profiler),
    Op("metrics_prof_stop", _for_profiler),
    Op("print_time_stamp", _for_profiler),
)
