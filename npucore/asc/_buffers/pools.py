"""TBufPool, and what it shares with TPipe: giving memory to queues, buffers and pools."""

from operator import index

from npucore.asc._buffers.queues import TBuf, TQueBind
from npucore.asc._callers import argument_name
from npucore.asc._enums import TPosition
from npucore.asc._overloads import overloaded
from npucore.asc._tensors import position_of
from npucore.ascendc.buffers.tpipe import MAX_POOL_BUFFERS, Pool, Supplier
from npucore.contract.hardware import Space
from npucore.machine.core import current_core
from npucore.support.errors import UsageError

__all__ = ["TBufPool"]


def fill_queue(supplier: Supplier, que: TQueBind, num: int, length: int) -> None:
    if isinstance(que, TBuf):
        raise TypeError("a TBuf is one buffer: call init_buffer(buf, length in bytes)")
    queue = que._queue
    queue.name = argument_name("init_buffer") or queue.name
    supplier.fill_queue(que._space, queue, index(num), index(length))


def fill_buffer(supplier: Supplier, buf: TBuf, length: int) -> None:
    name = argument_name("init_buffer") or "a TBuf"
    buf._region = supplier.plain_buffer(buf._space, name, index(length), buf._queue)


def fill_pool(supplier: Supplier, pool: "TBufPool", length: int, shared: "TBufPool | None") -> None:
    if not isinstance(pool, TBufPool) or not isinstance(shared, TBufPool | None):
        given = shared if isinstance(pool, TBufPool) else pool
        raise TypeError(f"init_buf_pool takes a TBufPool, not a {type(given).__name__}")
    pool._pool.name = argument_name("init_buf_pool") or pool._pool.name
    supplier.fill_pool(pool._pool, index(length), shared._pool if shared else None)


class TBufPool:
    """A part of UB or L1 that serves up to `buf_id_size` buffers, and may overlay another."""

    def __init__(self, pos: TPosition, buf_id_size: int = 4) -> None:
        core = current_core()
        space = core.local_space(position_of(pos))
        if space not in (Space.UB, Space.L1):
            raise UsageError(f"a TBufPool lies in UB or L1, but {pos.name} is in {space}")
        if not 1 <= index(buf_id_size) <= MAX_POOL_BUFFERS:
            raise UsageError(f"buf_id_size is 1 to {MAX_POOL_BUFFERS} buffers, not {buf_id_size}")
        self._pool = Pool(core, space, index(buf_id_size))

    @overloaded
    def init_buffer(self, que: TQueBind, num: int, len: int) -> None:
        """Give a queue `num` buffers of `len` bytes, or a TBuf its length in bytes."""
        fill_queue(self._pool, que, num, len)

    @init_buffer.form
    def _init_plain_buffer(self, buf: TBuf, len: int) -> None:
        fill_buffer(self._pool, buf, len)

    def init_buf_pool(
        self, buf_pool: "TBufPool", len: int = 0, share_buf: "TBufPool | None" = None
    ) -> None:
        """Give another pool `len` bytes of this one, or the memory of `share_buf`."""
        fill_pool(self._pool, buf_pool, len, share_buf)

    def reset(self) -> None:
        """Wait for the freed buffers and give up the memory, for a pool that shares it."""
        self._pool.reset()
