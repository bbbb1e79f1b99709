"""Calls between cores, and on a core's caches and system registers."""

from npucore.ascendc.enums import CacheLine, DcciDst, PipeID
from npucore.ascendc.sync import pipe_of
from npucore.ascendc.tensors import GlobalTensor
from npucore.isa import scalar
from npucore.isa.cores import flags
from npucore.isa.cores.flags import sync_all
from npucore.isa.cores.system import (
    get_arch_version,
    get_hccl_context,
    get_icache_preload_status,
    get_program_counter,
    get_store_atomic_config,
    get_sys_workspace,
    get_system_cycle,
    icache_preload,
    metrics_prof_start,
    metrics_prof_stop,
    print_time_stamp,
    set_hccl_context,
    set_store_atomic_config,
    set_sys_workspace,
    trap,
)
from npucore.isa.cores.watchpoints import CheckLocalMemoryIAParam, check_local_memory_ia
from npucore.isa.scalar import data_sync_barrier


def cross_core_set_flag(flag_id: int, mode_id: int, pipe: PipeID) -> None:
    """Signal other cores once `pipe` has finished its earlier work.

    Mode 0 joins all cores of this type, 1 a block's vector cores, 2 its cube and vector cores.
    """
    flags.set_flag(flag_id, mode_id, pipe_of(pipe))


def cross_core_wait_flag(flag_id: int, mode_id: int, pipe: PipeID) -> None:
    """Hold the whole core until the flag has been set. The card ignores the mode and the pipe."""
    flags.wait_flag(flag_id)


def data_cache_clean_and_invalid(
    entire_type: CacheLine, dst: GlobalTensor, dcci_dst: DcciDst | None = None
) -> None:
    """Write back and forget the cache line in which `dst` starts, or every line."""
    scalar.flush_cache(dst if entire_type is CacheLine.SINGLE_CACHE_LINE else None, dcci_dst)


def data_cache_preload(src: GlobalTensor, cache_offset: int) -> None:
    """Fetch the cache line that lies `cache_offset` bytes into `src`."""
    scalar.preload_line(src.moved(cache_offset))
