"""Where on-chip memory comes from: the TPipe, its pools, and the ways that need no queue."""

from math import prod
from typing import Any

from npucore.asc._binder import bound
from npucore.asc._callers import argument_name, call_path, result_name
from npucore.asc._jit.inserted_sync import InsertedSync
from npucore.asc._language.loops import Unrolling
from npucore.asc._queues import TBuf, TQueBind
from npucore.asc._scalars import Int32, UInt32
from npucore.asc._shapes import dimensions
from npucore.asc._tensors import LocalTensor
from npucore.ascendc.buffers import placement, tpipe
from npucore.ascendc.enums import HardEvent, Hardware, TPosition
from npucore.ascendc.kernel import current_core
from npucore.ascendc.tensors import Traits
from npucore.numerics.dtypes import DType
from npucore.support.errors import NotModelledError

__all__ = [
    "LocalMemAllocator",
    "LocalTensorAuto",
    "TBufPool",
    "TPipe",
    "get_tpipe_ptr",
    "pop_stack_buffer",
]


class _Supplier:
    """What a TPipe and a pool share. Findings name each buffer as the kernel's source does."""

    _supplier: tpipe.Supplier

    def _fill_queue(self, que: TQueBind, num: int, len: int) -> None:
        """Give a queue `num` buffers of `len` bytes, or a TBuf its length in bytes."""
        if isinstance(que, TBuf):
            raise TypeError("a TBuf is one buffer: call init_buffer(buf, length in bytes)")
        que._queue.name = argument_name("init_buffer") or que._queue.name
        self._supplier.init_queue(que._queue, num, len)

    def _fill_buffer(self, buf: TBuf, len: int) -> None:
        buf._queue.name = argument_name("init_buffer") or "a TBuf"
        self._supplier.init_buffer(buf._queue, len)

    def _fill_pool(
        self, buf_pool: "TBufPool", len: int = 0, share_buf: "TBufPool | None" = None
    ) -> None:
        """Give a pool `len` bytes of its own, or the memory of `share_buf`."""
        pool = buf_pool._supplier
        pool.name = argument_name("init_buf_pool") or pool.name
        self._supplier.init_buf_pool(pool, len, share_buf._supplier if share_buf else None)


class TBufPool(_Supplier):
    """A part of UB or L1 that serves up to `buf_id_size` buffers, and may overlay another."""

    _supplier: tpipe.TBufPool

    @bound.checked
    def __init__(self, pos: TPosition, buf_id_size: int = 4) -> None:
        self._supplier = tpipe.TBufPool(pos, buf_id_size)

    init_buffer = bound(_Supplier._fill_queue, "TBufPool.init_buffer")
    init_buffer.form(_Supplier._fill_buffer)
    init_buf_pool = bound(_Supplier._fill_pool, "TBufPool.init_buf_pool")

    def reset(self) -> None:
        """Wait for the freed buffers and give up the memory, for a pool that shares it."""
        self._supplier.reset()


class TPipe(_Supplier):
    """The manager of a core's on-chip memory and event ids. A kernel has at most one."""

    _supplier: tpipe.TPipe

    def __init__(self) -> None:
        self._supplier = current_core().state(tpipe.TPipe)
        self._supplier.construct(self)

    init_buffer = bound(_Supplier._fill_queue, "TPipe.init_buffer")
    init_buffer.form(_Supplier._fill_buffer, len="num")
    init_buf_pool = bound(_Supplier._fill_pool, "TPipe.init_buf_pool")

    @bound
    def get_base_addr(self, logic_pos: TPosition) -> int:
        """Where the memory of a position starts, which here is 0 for each."""
        return Int32(self._supplier.get_base_addr(logic_pos))

    @bound
    def alloc_event_id(self, event: HardEvent = HardEvent.V_S) -> int:
        """Reserve the lowest free id of an event."""
        return Int32(self._supplier.alloc_event_id(event))

    @bound
    def fetch_event_id(self, event: HardEvent = HardEvent.V_S) -> int:
        """The lowest free id of an event, without reserving it."""
        return Int32(self._supplier.fetch_event_id(event))

    @bound
    def release_event_id(self, id: int, event: HardEvent = HardEvent.V_S) -> None:
        self._supplier.release_event_id(id, event)

    def reset(self) -> None:
        """Drop all buffers and ids, so that the memory can be laid out again."""
        self._supplier.reset()

    def init(self) -> None:
        """Start the TPipe again after `destroy`. Unlike `reset`, it waits for no flag."""
        self._supplier.init()

    def destroy(self) -> None:
        """Wait for all work to end. The end of the kernel does this too."""
        self._supplier.destroy()


get_tpipe_ptr = bound(tpipe.get_tpipe_ptr, doc="The kernel's TPipe.")


@bound
def pop_stack_buffer(dtype: DType, position: TPosition = TPosition.VECCALC) -> LocalTensor:
    """All of UB that the TPipe has not given out. It stays free, so each call gives the same."""
    tensor, name = LocalTensor.blank(dtype), result_name("pop_stack_buffer")
    current_core().state(tpipe.TPipe).pop_stack_buffer(tensor, position, name)
    return tensor


class LocalTensorAuto(LocalTensor):
    """A tensor in UB that pyasc places and orders. Each turn of a loop gets the same memory."""

    __slots__ = ()

    @bound.checked
    def __init__(self, dtype: DType, shape: Any) -> None:
        core, dims = current_core(), dimensions(shape)
        pipe, size = core.state(tpipe.TPipe), prod(dims) * dtype.size
        # pyasc inlines every call and unrolls static_range, then gives each copy its own buffer.
        copy = (*call_path(), *core.state(Unrolling).indices)
        region = pipe.automatic.get(copy)
        if region is not None:
            if not core.spec.sequential:
                raise NotModelledError(
                    "npucore does not model the events that a LocalTensorAuto in a loop gets "
                    "with insert_sync=False"
                )
            core.state(InsertedSync).reuse()
        if region is None or region.stop - region.start < size:
            name = result_name("LocalTensorAuto") or "a LocalTensorAuto"
            region = pipe.add_automatic(copy, name, size)
        self.element = dtype
        self.place(region, region.start, Traits(TPosition.VECCALC, region.start + size, shape=dims))


class LocalMemAllocator:
    """Places tensors one after another from address 0 of a memory, without a TPipe."""

    @bound.checked
    def __init__(self, hard: Hardware = Hardware.UB) -> None:
        self._allocator = placement.LocalMemAllocator(hard)

    def get_cur_addr(self) -> int:
        return UInt32(self._allocator.get_cur_addr())

    @bound
    def alloc(self, pos: TPosition, data_type: DType, tile_size: int) -> LocalTensor:
        """`tile_size` elements. As on the card, the next address is not rounded up."""
        tensor = LocalTensor.blank(data_type)
        self._allocator.alloc(tensor, pos, tile_size, result_name("alloc"))
        return tensor
