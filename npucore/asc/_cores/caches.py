"""The scalar unit's caches of data and of instructions."""

from operator import index

from npucore.asc._calls import run
from npucore.asc._enums import CacheLine, DcciDst, MemDsbT
from npucore.asc._overloads import overloaded
from npucore.asc._scalars import Int64
from npucore.asc._tensors import GlobalTensor

__all__ = [
    "data_cache_clean_and_invalid",
    "data_cache_preload",
    "data_sync_barrier",
    "get_icache_preload_status",
    "icache_preload",
]


@overloaded
def data_cache_clean_and_invalid(
    entire_type: CacheLine, dst: GlobalTensor, dcci_dst: DcciDst | None = None
) -> None:
    """Write back and forget the cache line in which `dst` starts, or every line."""
    line = dst if entire_type is CacheLine.SINGLE_CACHE_LINE else None
    target = None if dcci_dst is None else dcci_dst.name.removeprefix("CACHELINE_")
    run("data_cache_clean_and_invalid", line, target)


@data_cache_clean_and_invalid.form
def _(entire_type: CacheLine, dcci_dst: DcciDst, dst: GlobalTensor) -> None:
    data_cache_clean_and_invalid(entire_type, dst, dcci_dst)


@overloaded
def data_cache_preload(src: GlobalTensor, cache_offset: int) -> None:
    """Fetch the cache line that lies `cache_offset` bytes into `src`."""
    run("data_cache_preload", src.moved(index(cache_offset)))


def data_sync_barrier(arg0: MemDsbT) -> None:
    """Hold later instructions until earlier scalar accesses are done. It flushes nothing."""
    run("data_sync_barrier", MemDsbT(arg0).name)


def icache_preload(pre_fetch_len: int) -> None:
    """Changes the speed on a card, and no result."""
    run("icache_preload", index(pre_fetch_len))


def get_icache_preload_status() -> int:
    """0, which means that no preload is under way."""
    return Int64(run("get_icache_preload_status"))
