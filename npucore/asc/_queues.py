"""TQueBind, and the two kinds of it that kernels mostly use."""

from numbers import Integral
from operator import index
from typing import Annotated, Any, NoReturn

from npucore.asc._binder import bound, refuse
from npucore.asc._conversions import MisfitError
from npucore.asc._dtypes import DataType
from npucore.asc._scalars import Bit, Int32, Scalar
from npucore.asc._shapes import dimensions
from npucore.asc._tensors import LocalTensor
from npucore.ascendc import tensors
from npucore.ascendc.buffers import queues
from npucore.ascendc.enums import TPosition
from npucore.ascendc.kernel import current_core, not_portable
from npucore.numerics.dtypes import DType
from npucore.support.errors import NotModelledError

__all__ = ["TBuf", "TQue", "TQueBind"]

_new = object.__new__


def _constant(depth: Any) -> int:
    if isinstance(depth, Scalar | TPosition) or not isinstance(depth, Integral):
        raise MisfitError(f"must be an integer that is known at compile time, not {depth!r}")
    return int(depth)


Depth = Annotated[Any, _constant]


class _UnsyncedQueue(queues.Queue):
    """insert_sync deletes each enque, and makes a deque stand for the last allocation."""

    _latest: queues.Buffer | None = None

    def alloc(self, tensor: tensors.LocalTensor) -> queues.Buffer:
        self._latest = super().alloc(tensor)
        return self._latest

    def enque(self, tensor: tensors.LocalTensor, event: queues.Flags | None = None) -> None:
        """Deleted."""

    def deque(self, tensor: tensors.LocalTensor, event: queues.Flags | None = None) -> None:
        if self._latest is None:
            current_core().refuse(
                f"deque on {self.name} comes before any alloc_tensor",
                "with insert_sync, a deque stands for the queue's last alloc_tensor",
            )
        tensor.place(self._latest, self._latest.start, self.traits)

    def deque_in_place(
        self, tensor: tensors.LocalTensor, event: queues.Flags | None = None
    ) -> None:
        """There is nothing to wait for."""


def _queue(src: TPosition, dst: TPosition | None, depth: int) -> queues.Queue:
    make = _UnsyncedQueue if current_core().spec.sequential else queues.make_queue
    return make(src, dst, depth)


class TQueBind:
    """A queue from `src` to `dst`. With depth 0, tensors pass through it in place."""

    @bound.checked
    def __init__(
        self,
        src: TPosition = TPosition.VECIN,
        dst: TPosition = TPosition.VECIN,
        depth: Depth = 0,
        mask: Any = 0,
    ) -> None:
        self._queue = _queue(src, dst, depth)

    @bound.unwrapped
    def alloc_tensor(
        self, dtype: DataType | LocalTensor | None = None, *, tensor: LocalTensor | None = None
    ) -> Any:
        """Take the next free buffer, once whatever used it last is done.

        Given a data type, it returns a tensor. Given a tensor, it points that at the buffer.
        """
        queue = self._queue
        if type(dtype) is not DataType or not queue.depth:
            given = self._form("alloc_tensor", tensor or dtype)
            if isinstance(given, LocalTensor):
                queue.alloc(given)
                return None
            dtype = given
        # `LocalTensor.blank`, written out here and in `deque`, since calls are slow.
        taken = _new(LocalTensor)
        taken.element = dtype.element
        queue.alloc(taken)
        return taken

    @bound.unwrapped
    def enque(
        self,
        tensor: LocalTensor,
        src_user_pos: TPosition | None = None,
        dst_user_pos: TPosition | None = None,
    ) -> None:
        """Pass a filled tensor on, with the event of the two positions if they are given."""
        if not isinstance(tensor, LocalTensor):
            refuse()
        if src_user_pos is None and dst_user_pos is None:
            self._queue.enque(tensor)
        else:
            self._queue.enque(tensor, self._event(src_user_pos, dst_user_pos))

    @bound.unwrapped
    def deque(
        self,
        dtype: DataType | LocalTensor | None = None,
        src_user_pos: TPosition | None = None,
        dst_user_pos: TPosition | None = None,
        *,
        tensor: LocalTensor | None = None,
    ) -> Any:
        """Take the oldest enqueued tensor, or in place the given one, once it is filled."""
        queue, event = self._queue, None
        if src_user_pos is not None or dst_user_pos is not None:
            event = self._event(src_user_pos, dst_user_pos)
        if type(dtype) is not DataType or not queue.depth:
            given = self._form("deque", tensor or dtype)
            if isinstance(given, LocalTensor):
                queue.deque_in_place(given, event)
                return None
            dtype = given
        taken = _new(LocalTensor)
        taken.element = dtype.element
        queue.deque(taken, event)
        return taken

    @bound.unwrapped
    def free_tensor(self, tensor: LocalTensor) -> None:
        """Give a buffer back."""
        if not isinstance(tensor, LocalTensor):
            refuse()
        self._queue.free(tensor)

    def free_all_event(self) -> None:
        """Give back the event ids that freed buffers hold."""
        self._queue.free_all_event()

    def get_tensor_count_in_que(self) -> int:
        return Int32(self._queue.get_tensor_count_in_que())

    def has_tensor_in_que(self) -> int:
        return Bit(self._queue.has_tensor_in_que())

    def vacant_in_que(self) -> int:
        return Bit(self._queue.vacant_in_que())

    def has_idle_buffer(self) -> int:
        return Bit(self._queue.has_idle_buffer())

    def init_start_buf_handle(self, start_buf_handle: Any, num: int, len: int) -> NoReturn:
        """Not modelled: it takes a C++ pointer, which no pyasc call gives."""
        _no_handles("init_start_buf_handle")

    def init_buf_handle(
        self, buf_pool: Any, index: int, buf_handle: Any, cur_pool_addr: Any, len: int
    ) -> NoReturn:
        """Not modelled: it takes a C++ pointer, which no pyasc call gives."""
        _no_handles("init_buf_handle")

    def _form(self, call: str, given: object) -> DataType | LocalTensor:
        if not isinstance(given, DataType | LocalTensor):
            raise TypeError(f"{call} takes a data type such as asc.float32, or a LocalTensor")
        self._queue.check_form(call, in_place=isinstance(given, LocalTensor))
        return given

    def _event(self, src: object, dst: object) -> queues.Flags:
        if not (isinstance(src, TPosition) and isinstance(dst, TPosition)):
            raise TypeError("give both src_user_pos and dst_user_pos, or neither")
        return self._queue.event_between(src, dst)


def _no_handles(call: str) -> NoReturn:
    raise NotModelledError(
        f"npucore does not model {call}, since a pyasc kernel cannot get a TBufHandle; "
        "give the queue its memory with init_buffer of a TPipe or TBufPool"
    )


class TQue(TQueBind):
    """A queue at `pos` that holds up to `depth` enqueued tensors."""

    @bound.checked
    def __init__(
        self, pos: TPosition = TPosition.VECIN, depth: Depth | None = None, mask: Any = 0
    ) -> None:
        if depth is None:
            not_portable(
                "pyasc rejects a TQue without a depth, though its signature shows a default of 1",
                f"write TQue(asc.TPosition.{pos.name}, 1)",
            )
        self._queue = _queue(pos, None, 1 if depth is None else depth)


class TBuf(TQueBind):
    """A scratch buffer at `pos`. It orders nothing."""

    _queue: queues.TBuf

    @bound.checked
    def __init__(self, pos: TPosition) -> None:
        self._queue = queues.TBuf(pos)

    @bound.unwrapped
    def get(self, dtype: DataType, len: int | None = None, shape: Any = None) -> LocalTensor:
        """The buffer, or its first `len` elements."""
        if isinstance(len, list | tuple):
            raise TypeError(f"len is a number of elements; for a shape, write shape={len}")
        tensor = LocalTensor.blank(dtype.element)
        self._queue.get(tensor, index(len or 0))
        if shape is not None:
            tensor.traits = tensor.traits._replace(shape=dimensions(shape))
        return tensor

    @bound
    def get_with_offset(self, size: int, buf_offset: int, dtype: DType) -> LocalTensor:
        """`size` elements, from byte `buf_offset` on."""
        tensor = LocalTensor.blank(dtype)
        self._queue.get_with_offset(tensor, size, buf_offset)
        return tensor

    def alloc_tensor(self, dtype: Any = None, *, tensor: LocalTensor | None = None) -> Any:
        return self.get(dtype)

    def deque(self, dtype: Any = None, *_: Any, **__: Any) -> Any:
        return self.get(dtype)

    def enque(self, tensor: LocalTensor, *_: Any, **__: Any) -> None:
        """Does nothing: a TBuf has no events."""

    def free_tensor(self, tensor: LocalTensor) -> None:
        """Does nothing: a TBuf keeps its memory."""
