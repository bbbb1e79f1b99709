"""System registers, and the calls that serve debuggers and profilers."""

from dataclasses import dataclass
from operator import index

from npucore.asc._calls import run
from npucore.asc._enums import AtomicDtype, AtomicOp
from npucore.asc._overloads import overloaded
from npucore.asc._scalars import Int16, Int64, UInt32, UInt64
from npucore.asc._tensors import GlobalAddress
from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe
from npucore.contract.operands import Pointer
from npucore.machine.core import current_core
from npucore.numerics.dtypes import DTYPES

__all__ = [
    "CheckLocalMemoryIAParam",
    "check_local_memory_ia",
    "get_arch_version",
    "get_hccl_context",
    "get_program_counter",
    "get_store_atomic_config",
    "get_sys_workspace",
    "get_system_cycle",
    "get_tiling_key",
    "metrics_prof_start",
    "metrics_prof_stop",
    "print_time_stamp",
    "set_hccl_context",
    "set_store_atomic_config",
    "set_sys_workspace",
    "trap",
]


def _bytes_at(pointer: Pointer) -> GlobalAddress:
    return GlobalAddress(pointer.region, pointer.offset, DTYPES["uint8"])


def get_tiling_key() -> int:
    """The launch's `tiling_key`. pyasc has no such call."""
    return UInt64(current_core().launch.spec.tiling_key)


def get_sys_workspace() -> GlobalAddress:
    """What `set_sys_workspace` was given, or else the argument declared as a workspace."""
    return _bytes_at(run("get_sys_workspace"))


@overloaded
def set_sys_workspace(workspace: GlobalAddress) -> None:
    run("set_sys_workspace", workspace)


@overloaded
def get_hccl_context(index: int) -> GlobalAddress:
    return _bytes_at(run("get_hccl_context", int(index)))


@overloaded
def set_hccl_context(index: int, context: GlobalAddress) -> None:
    run("set_hccl_context", int(index), context)


def get_store_atomic_config() -> tuple[int, int]:
    """The numbers of the `AtomicDtype` and the `AtomicOp` that were last set."""
    dtype, operation = run("get_store_atomic_config")
    return Int16(dtype), Int16(operation)


def set_store_atomic_config(atomic_type: AtomicDtype, atomic_op: AtomicOp) -> None:
    run("set_store_atomic_config", AtomicDtype(atomic_type).value, AtomicOp(atomic_op).value)


def get_arch_version(core_version: int) -> int:
    """The architecture's number, such as 0x220. pyasc returns nothing."""
    version = UInt32(run("get_arch_version"))
    if isinstance(core_version, UInt32):
        current_core().report(
            Kind.NOT_PORTABLE,
            "on a card get_arch_version overwrites a uint32 argument; here it returns the version",
            "pass the version to the kernel from the host",
        )
    return version


def get_system_cycle() -> int:
    """Needs a card: raises `NotModelledError`."""
    return Int64(run("get_system_cycle"))


def get_program_counter() -> int:
    """Needs a card: raises `NotModelledError`."""
    return Int64(run("get_program_counter"))


def trap() -> None:
    """End the launch with a finding."""
    run("trap")


def metrics_prof_start() -> None:
    """Marks where the vendor's profiler starts, and changes no result."""
    run("metrics_prof_start")


def metrics_prof_stop() -> None:
    """Marks where the vendor's profiler stops, and changes no result."""
    run("metrics_prof_stop")


def print_time_stamp(desc_id: int) -> None:
    """Prints nothing, as in pyasc's own builds, which leave time stamps off."""
    run("print_time_stamp")


@dataclass
class CheckLocalMemoryIAParam:
    """A watch on UB from just past block `start_addr` to block `end_addr`, in one of 4 places."""

    enable_bit: int = 0
    start_addr: int = 0
    end_addr: int = 0
    is_scalar_read: bool = False
    is_scalar_write: bool = False
    is_vector_read: bool = False
    is_vector_write: bool = False
    is_mte_read: bool = False
    is_mte_write: bool = False
    is_enable: bool = False


@overloaded
def check_local_memory_ia(check_params: CheckLocalMemoryIAParam) -> None:
    """Make the chosen accesses to a range of UB findings, or end such a watch."""
    asked = check_params
    units = {
        (Pipe.S,): (asked.is_scalar_read, asked.is_scalar_write),
        (Pipe.V,): (asked.is_vector_read, asked.is_vector_write),
        (Pipe.MTE1, Pipe.MTE2, Pipe.MTE3): (asked.is_mte_read, asked.is_mte_write),
    }
    accesses = frozenset(
        (pipe, writing)
        for pipes, watched in units.items()
        for pipe in pipes
        for writing in (False, True)
        if asked.is_enable and watched[writing]
    )
    numbers = map(index, (asked.enable_bit, asked.start_addr, asked.end_addr))
    run("check_local_memory_ia", *numbers, accesses)
