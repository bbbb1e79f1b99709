"""TPipe, which serves a core's queues, buffers and event ids."""

from operator import index

from npucore.asc._buffers.pools import TBufPool, fill_buffer, fill_pool, fill_queue
from npucore.asc._buffers.queues import TBuf, TQueBind
from npucore.asc._enums import HardEvent, TPosition
from npucore.asc._inspecting import debugger_only
from npucore.asc._overloads import overloaded
from npucore.asc._scalars import Int32
from npucore.asc._sync import pipes_of
from npucore.asc._tensors import position_of
from npucore.ascendc.buffers.tpipe import Pipeline
from npucore.machine.core import Core, current_core
from npucore.support.errors import UsageError

__all__ = ["TPipe", "get_tpipe_ptr"]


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
    def init_buffer(self, que: TQueBind, num: int, len: int) -> None:
        """Give a queue `num` buffers of `len` bytes, or a TBuf its length in bytes."""
        fill_queue(self._pipeline, que, num, len)

    @init_buffer.form
    def _init_plain_buffer(self, buf: TBuf, num: int) -> None:
        fill_buffer(self._pipeline, buf, num)

    def init_buf_pool(
        self, buf_pool: TBufPool, len: int = 0, share_buf: TBufPool | None = None
    ) -> None:
        """Give a pool `len` bytes of its own, or the memory of `share_buf`."""
        fill_pool(self._pipeline, buf_pool, len, share_buf)

    def get_base_addr(self, logic_pos: TPosition) -> int:
        """Where the memory of a position starts, which here is 0 for each."""
        self._core.local_space(position_of(logic_pos))
        debugger_only("get_base_addr")
        return Int32(0)

    def alloc_event_id(self, event: HardEvent = HardEvent.V_S) -> int:
        """Reserve the lowest free id of an event."""
        return Int32(self._core.events[pipes_of(event)].reserve_id())

    def fetch_event_id(self, event: HardEvent = HardEvent.V_S) -> int:
        """The lowest free id of an event, without reserving it."""
        return Int32(self._core.events[pipes_of(event)].free_id())

    def release_event_id(self, id: int, event: HardEvent = HardEvent.V_S) -> None:
        self._core.events[pipes_of(event)].release_id(index(id))

    def reset(self) -> None:
        """Drop all buffers and ids, so that the memory can be laid out anew."""
        self._pipeline.reset()

    def init(self) -> None:
        """Start the TPipe again after `destroy`. Unlike `reset`, it waits for no flag."""
        self._pipeline.init()

    def destroy(self) -> None:
        """Wait for all work to end. The end of the kernel does this too."""
        self._pipeline.destroy()


def get_tpipe_ptr() -> TPipe:
    """The kernel's TPipe."""
    pipe = current_core().state(_CreatedPipe).pipe
    if pipe is None:
        raise UsageError("this kernel has not made a TPipe yet")
    return pipe
