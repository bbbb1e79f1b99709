"""TPipe and the queues and buffers that it serves."""

import linecache
import re
from dataclasses import replace
from operator import index
from typing import Any

from npucore.asc._dtypes import DataType, element_of
from npucore.asc._enums import HardEvent, TPosition
from npucore.asc._overloads import overloaded
from npucore.asc._scalars import Bit, Int32
from npucore.asc._shapes import dimensions
from npucore.asc._sync import pipes_of
from npucore.asc._tensors import LocalTensor, Traits, position_of
from npucore.contract.errors import UsageError
from npucore.contract.findings import Kind
from npucore.contract.operands import Region
from npucore.machine.core import Core, current_core
from npucore.machine.pipeline import Pipeline
from npucore.machine.queues import Queue

__all__ = ["TBuf", "TPipe", "TQue", "get_tpipe_ptr"]

_tensor_at = LocalTensor.at


def _name_in_source(core: Core, fallback: str) -> str:
    """What the kernel calls the queue or buffer that the current line sets up."""
    written = re.search(
        r"init_buffer\(\s*(?:\w+\s*=\s*)?([\w.\[\]]+)\s*,", linecache.getline(*core.site)
    )
    return written[1] if written else fallback


class TQue:
    """A queue at `pos` that holds up to `depth` enqueued tensors."""

    def __init__(self, pos: TPosition = TPosition.VECIN, depth: int = 1, mask: int = 0) -> None:
        core, position = current_core(), position_of(pos)
        self._space = core.local_space(position)
        self._traits = Traits(pos)
        pipes = core.launch.memory_map.queue_events[position]
        self._queue = Queue(core, f"the {position} queue", pipes, index(depth))

    def alloc_tensor(self, dtype: DataType) -> LocalTensor:
        """Take the next free buffer, once whatever used it last is done."""
        buffer = self._queue.alloc()
        return _tensor_at(buffer, buffer.start, element_of(dtype), self._traits)

    def enque(self, tensor: LocalTensor) -> None:
        """Pass a filled tensor on."""
        self._queue.enque(tensor.region)

    def deque(self, dtype: DataType) -> LocalTensor:
        """Take the oldest enqueued tensor, once it is filled."""
        buffer = self._queue.deque()
        return _tensor_at(buffer, buffer.start, element_of(dtype), self._traits)

    def free_tensor(self, tensor: LocalTensor) -> None:
        """Give a buffer back."""
        self._queue.free(tensor.region)

    def free_all_event(self) -> None:
        """Give back the event ids that freed buffers hold."""
        self._queue.release_events()

    def get_tensor_count_in_que(self) -> int:
        return Int32(len(self._queue.waiting))

    def has_tensor_in_que(self) -> int:
        return Bit(bool(self._queue.waiting))

    def vacant_in_que(self) -> int:
        return Bit(len(self._queue.waiting) < self._queue.depth)

    def has_idle_buffer(self) -> int:
        return Bit(any(buffer.allocated_at is None for buffer in self._queue.buffers))


class TBuf:
    """A scratch buffer at `pos`. It orders nothing."""

    def __init__(self, pos: TPosition = TPosition.VECCALC) -> None:
        self._space = current_core().local_space(position_of(pos))
        self._traits = Traits(pos)
        self._region: Region | None = None

    def get(self, dtype: DataType, len: int | None = None, shape: Any = None) -> LocalTensor:
        """The buffer, or its first `len` elements."""
        tensor = self.get_with_offset(len or 0, 0, dtype)
        if shape is not None:
            tensor.traits = replace(tensor.traits, shape=dimensions(shape))
        return tensor

    def get_with_offset(self, size: int, buf_offset: int, dtype: DataType) -> LocalTensor:
        """`size` elements, from byte `buf_offset` on."""
        if self._region is None:
            current_core().fail(
                Kind.BAD_PARAMETER,
                "a TBuf is used before it has memory",
                "call init_buffer for it first",
                vendor_code="ErrorBuffer0",
            )
        start = self._region.start + index(buf_offset)
        tensor = _tensor_at(self._region, start, element_of(dtype), self._traits)
        if size:
            tensor.set_size(size)
        return tensor

    def alloc_tensor(self, dtype: DataType) -> LocalTensor:
        return self.get(dtype)

    deque = alloc_tensor

    def enque(self, tensor: LocalTensor) -> None:
        """Does nothing: a TBuf has no events."""

    free_tensor = enque


class _CreatedPipe:
    def __init__(self, core: Core) -> None:
        self.pipe: TPipe | None = None


class TPipe:
    """The manager of a core's on-chip memory and event ids. A kernel has at most one."""

    def __init__(self) -> None:
        self._core = core = current_core()
        created = core.state(_CreatedPipe)
        if created.pipe is not None:
            raise UsageError("a kernel has one TPipe; get_tpipe_ptr() gives the existing one")
        created.pipe = self
        self._pipeline = core.state(Pipeline)
        self._pipeline.open()

    @overloaded
    def init_buffer(self, que: TQue, num: int, len: int) -> None:
        """Give a queue `num` buffers of `len` bytes, or a TBuf its length in bytes."""
        queue = que._queue
        queue.name = _name_in_source(self._core, queue.name)
        self._pipeline.fill_queue(self._pipeline.arena(que._space), queue, index(num), index(len))

    @init_buffer.form
    def _init_plain_buffer(self, buf: TBuf, num: int) -> None:
        name = _name_in_source(self._core, "a TBuf")
        arena = self._pipeline.arena(buf._space)
        buf._region = self._pipeline.plain_buffer(arena, name, index(num))

    def alloc_event_id(self, event: HardEvent = HardEvent.V_S) -> int:
        """Reserve the lowest free id of an event."""
        return Int32(self._core.events[pipes_of(event)].take_id())

    def fetch_event_id(self, event: HardEvent = HardEvent.V_S) -> int:
        """The lowest free id of an event, without reserving it."""
        return Int32(self._core.events[pipes_of(event)].free_id())

    def release_event_id(self, id: int, event: HardEvent = HardEvent.V_S) -> None:
        self._core.events[pipes_of(event)].release_id(index(id))

    def reset(self) -> None:
        """Drop all buffers and ids, so that the memory can be laid out anew."""
        self._pipeline.reset()

    init = reset

    def destroy(self) -> None:
        """Wait for all work to end. The end of the kernel does this too."""
        self._pipeline.close()


def get_tpipe_ptr() -> TPipe:
    """The kernel's TPipe."""
    pipe = current_core().state(_CreatedPipe).pipe
    if pipe is None:
        raise UsageError("this kernel has not made a TPipe yet")
    return pipe
