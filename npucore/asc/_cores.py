"""pyasc's forms of the calls between cores, and on a core's caches and system registers."""

from typing import Any

from npucore.asc._binder import bound, giving, loosely_bound
from npucore.asc._conversions import mutable
from npucore.asc._scalars import Int16, Int64, UInt32, UInt64
from npucore.asc._tensors import GlobalAddress, GlobalTensor, LocalTensor
from npucore.ascendc import cores, handshakes
from npucore.ascendc.enums import AtomicDtype, AtomicOp, CacheLine, DcciDst
from npucore.ascendc.kernel import current_core, not_portable
from npucore.contract.operands import Pointer
from npucore.numerics.dtypes import UINT8

__all__ = [
    "CheckLocalMemoryIAParam",
    "check_local_memory_ia",
    "cross_core_set_flag",
    "cross_core_wait_flag",
    "data_cache_clean_and_invalid",
    "data_cache_preload",
    "data_sync_barrier",
    "get_arch_version",
    "get_hccl_context",
    "get_icache_preload_status",
    "get_program_counter",
    "get_store_atomic_config",
    "get_sys_workspace",
    "get_system_cycle",
    "get_tiling_key",
    "ib_set",
    "ib_wait",
    "icache_preload",
    "metrics_prof_start",
    "metrics_prof_stop",
    "notify_next_block",
    "print_time_stamp",
    "set_hccl_context",
    "set_store_atomic_config",
    "set_sys_workspace",
    "sync_all",
    "trap",
    "wait_pre_block",
]

CheckLocalMemoryIAParam = mutable(cores.CheckLocalMemoryIAParam)
check_local_memory_ia = bound(cores.check_local_memory_ia)
cross_core_set_flag = loosely_bound(cores.cross_core_set_flag)
cross_core_wait_flag = loosely_bound(cores.cross_core_wait_flag)
data_sync_barrier = loosely_bound(cores.data_sync_barrier, memory="arg0")
icache_preload = bound(cores.icache_preload)
metrics_prof_start = bound(cores.metrics_prof_start)
metrics_prof_stop = bound(cores.metrics_prof_stop)
print_time_stamp = bound(
    cores.print_time_stamp,
    doc="Prints nothing, as in pyasc's own builds, which leave time stamps off.",
)
trap = bound(cores.trap)
wait_pre_block = bound(handshakes.wait_pre_block)
notify_next_block = bound(handshakes.notify_next_block)
data_cache_preload = bound(cores.data_cache_preload)
data_cache_clean_and_invalid = bound(cores.data_cache_clean_and_invalid)
set_sys_workspace = bound(cores.set_sys_workspace, workspace=GlobalAddress)
set_hccl_context = bound(cores.set_hccl_context, group="index", context=GlobalAddress)
get_icache_preload_status = bound(giving(Int64, cores.get_icache_preload_status))
get_system_cycle = bound(giving(Int64, cores.get_system_cycle))
get_program_counter = bound(giving(Int64, cores.get_program_counter))


def _compilable(is_aiv_only: bool = True) -> bool:
    if not is_aiv_only:
        not_portable(
            "pyasc 1.1.1 cannot compile this call with is_aiv_only=False",
            "order cube and vector cores with cross_core_set_flag and cross_core_wait_flag",
        )
    return is_aiv_only


@bound
def sync_all(is_aiv_only: bool = True) -> None:
    """Wait for all vector cores, or all cores. With workspaces, this is done in software."""
    cores.sync_all(_compilable(is_aiv_only))


@sync_all.form
def _in_software(
    gm_workspace: GlobalTensor,
    ub_workspace: LocalTensor,
    used_cores: int = 0,
    is_aiv_only: bool = True,
) -> None:
    handshakes.soft_sync_all(gm_workspace, ub_workspace, used_cores, _compilable(is_aiv_only))


@sync_all.form
def _without_workspaces(
    gm_workspace: None = None,
    ub_workspace: None = None,
    used_cores: int = 0,
    is_aiv_only: bool = True,
) -> None:
    if used_cores:
        raise TypeError("sync_all takes used_cores only together with both workspaces")
    sync_all(is_aiv_only)


_HANDSHAKE: dict[str, Any] = {
    "workspace": ("gm_workspace", GlobalTensor),
    "scratch": ("ub_workspace", LocalTensor),
    "block": "block_idx",
    "event": "event_id",
    "vector_only": _compilable,
}
ib_set = bound(handshakes.ib_set, **_HANDSHAKE)
ib_wait = bound(handshakes.ib_wait, **_HANDSHAKE)


@data_cache_clean_and_invalid.form
def _target_first(entire_type: CacheLine, dcci_dst: DcciDst, dst: GlobalTensor) -> None:
    cores.data_cache_clean_and_invalid(entire_type, dst, dcci_dst)


@bound
def get_tiling_key() -> int:
    """The launch's `tiling_key`. pyasc has no such call."""
    return UInt64(current_core().spec.tiling_key)


@bound
def get_sys_workspace() -> GlobalAddress:
    """What `set_sys_workspace` was given, or else the argument declared as a workspace."""
    return _bytes_at(cores.get_sys_workspace())


@bound
def get_hccl_context(index: int) -> GlobalAddress:
    return _bytes_at(cores.get_hccl_context(index))


@bound
def get_store_atomic_config() -> tuple[int, int]:
    """The numbers of the `AtomicDtype` and the `AtomicOp` that were last set."""
    dtype, operation = cores.get_store_atomic_config()
    return Int16(dtype), Int16(operation)


@loosely_bound
def set_store_atomic_config(atomic_type: AtomicDtype, atomic_op: AtomicOp) -> None:
    cores.set_store_atomic_config(atomic_type.value, atomic_op.value)


@bound
def get_arch_version(core_version: float) -> int:
    """The architecture's number, such as 0x220. pyasc returns nothing."""
    version = UInt32(cores.get_arch_version())
    if isinstance(core_version, UInt32):
        not_portable(
            "on a card get_arch_version overwrites a uint32 argument; here it returns the version",
            "pass the version to the kernel from the host",
        )
    return version


def _bytes_at(pointer: Pointer) -> GlobalAddress:
    return GlobalAddress(pointer.region, pointer.offset, UINT8)
