"""TQueBind, and the two kinds of it that kernels mostly use."""

from operator import index
from typing import Any, NoReturn

from npucore.asc._dtypes import DataType, element_of
from npucore.asc._enums import TPosition
from npucore.asc._scalars import Bit, Int32, Scalar
from npucore.asc._shapes import dimensions
from npucore.asc._tensors import LocalTensor, Traits, position_of
from npucore.ascendc.buffers.queues import InPlaceQueue, Queue, UnsyncedQueue
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe, PipePair, Position, Space
from npucore.contract.operands import Region
from npucore.machine.core import Core, current_core
from npucore.machine.events import Event
from npucore.support.errors import NotModelledError, UsageError

__all__ = ["TBuf", "TQue", "TQueBind"]

_new = object.__new__

# GetQueEvt of kernel_event.h. What leaves L0C differs by generation, and comes from the backend.
_BOUND_EVENTS: dict[tuple[Space, Space], PipePair] = {
    (Space.GM, Space.UB): (Pipe.MTE2, Pipe.V),
    (Space.GM, Space.L1): (Pipe.MTE2, Pipe.MTE1),
    (Space.GM, Space.L0A): (Pipe.MTE2, Pipe.M),
    (Space.GM, Space.L0B): (Pipe.MTE2, Pipe.M),
    (Space.UB, Space.GM): (Pipe.V, Pipe.MTE3),
    (Space.UB, Space.UB): (Pipe.MTE2, Pipe.MTE3),
    (Space.UB, Space.L1): (Pipe.MTE3, Pipe.MTE1),
    (Space.UB, Space.L0C): (Pipe.V, Pipe.V),
    (Space.L1, Space.UB): (Pipe.MTE1, Pipe.V),
    (Space.L1, Space.L0A): (Pipe.MTE1, Pipe.M),
    (Space.L1, Space.L0B): (Pipe.MTE1, Pipe.M),
    (Space.L1, Space.BT): (Pipe.MTE1, Pipe.M),
    (Space.L0A, Space.L0C): (Pipe.M, Pipe.V),
    (Space.L0B, Space.L0C): (Pipe.M, Pipe.V),
}
# The queues that a memory can have, by the pipes that they order.
_DECLARATIONS: dict[Space, dict[PipePair, str]] = {
    Space.UB: {
        (Pipe.MTE2, Pipe.V): "a TQue at VECIN",
        (Pipe.V, Pipe.MTE3): "a TQue at VECOUT",
        (Pipe.MTE2, Pipe.MTE3): "a TQueBind from VECIN to VECOUT",
        (Pipe.MTE1, Pipe.V): "a TQueBind from A1 to VECIN",
    },
    Space.L1: {
        (Pipe.MTE2, Pipe.MTE1): "a TQue at A1 or B1",
        (Pipe.MTE3, Pipe.MTE1): "a TQueBind from VECOUT to A1 or B1",
    },
    Space.L0A: {
        (Pipe.MTE1, Pipe.M): "a TQue at A2",
        (Pipe.MTE2, Pipe.M): "a TQueBind from GM to A2",
    },
    Space.L0B: {
        (Pipe.MTE1, Pipe.M): "a TQue at B2",
        (Pipe.MTE2, Pipe.M): "a TQueBind from GM to B2",
    },
}
_USER_POSITIONS = (TPosition.GM, TPosition.VECIN, TPosition.VECOUT, TPosition.VECCALC)


def _space_of(core: Core, pos: TPosition) -> Space:
    return core.launch.memory_map.positions.get(position_of(pos), Space.GM)


def pipes_between(core: Core, src: TPosition, dst: TPosition | None = None) -> PipePair:
    """The pipes that a TQue at `src`, or a TQueBind from `src` to `dst`, orders."""
    if dst is None:
        return core.launch.memory_map.queue_events[position_of(src)]
    ends = _space_of(core, src), _space_of(core, dst)
    if ends[0] is Space.L0C:
        return core.launch.memory_map.queue_events[Position.CO1]
    if ends not in _BOUND_EVENTS:
        core.fail(
            Kind.BAD_PARAMETER,
            f"no queue leads from {src.name} ({ends[0]}) to {dst.name} ({ends[1]})",
            "give the source first, then the destination",
        )
    return _BOUND_EVENTS[ends]


def _not_a_tensor(call: str, given: object) -> NoReturn:
    raise TypeError(f"{call} takes a LocalTensor from alloc_tensor or deque, not {given!r}")


class TQueBind:
    """A queue from `src` to `dst`. With depth 0, tensors pass through it in place."""

    def __init__(
        self,
        src: TPosition = TPosition.VECIN,
        dst: TPosition = TPosition.VECIN,
        depth: int = 0,
        mask: int = 0,
    ) -> None:
        core = current_core()
        pipes = pipes_between(core, src, dst)
        at_source = _space_of(core, dst) is Space.GM or (src, dst) == (TPosition.CO1, TPosition.CO2)
        self._set_up(core, src if at_source else dst, pipes, depth, f"{src.name} to {dst.name}")

    def _set_up(
        self, core: Core, pos: TPosition, pipes: PipePair, depth: int, ends: str = ""
    ) -> None:
        if isinstance(depth, Scalar | TPosition) or index(depth) < 0:
            raise UsageError(f"a queue's depth is a compile-time number from 0 up, not {depth!r}")
        self._space = core.local_space(position_of(pos))
        self._traits = Traits(pos)
        self._in_place = not depth
        kind = UnsyncedQueue if core.launch.spec.sequential else Queue if depth else InPlaceQueue
        others = _DECLARATIONS.get(self._space, {})
        self._queue = kind(core, ends or pos.name, pipes, index(depth), others)

    def alloc_tensor(self, dtype: Any = None, *, tensor: LocalTensor | None = None) -> Any:
        """Take the next free buffer, once whatever used it last is done.

        Given a data type, it returns a tensor. Given a tensor, it points that at the buffer.
        """
        if type(dtype) is not DataType or self._in_place:
            target = self._target("alloc_tensor", dtype, tensor)
            if target is not None:
                buffer = self._queue.alloc()
                target.region, target.offset, target.traits = buffer, buffer.start, self._traits
                target.generation = buffer.generation
                return None
        # `LocalTensor.at`, written out here and in `deque`, since calls are slow.
        taken = _new(LocalTensor)
        taken.region = buffer = self._queue.alloc()
        taken.offset, taken.element, taken.traits = buffer.start, dtype.element, self._traits
        taken.generation = buffer.generation
        return taken

    def enque(
        self,
        tensor: LocalTensor,
        src_user_pos: TPosition | None = None,
        dst_user_pos: TPosition | None = None,
    ) -> None:
        """Pass a filled tensor on, with the event of the two positions if they are given."""
        if not isinstance(tensor, LocalTensor):
            _not_a_tensor("enque", tensor)
        if src_user_pos is None and dst_user_pos is None:
            self._queue.enque(tensor)
        else:
            self._queue.enque(tensor, self._user_event(src_user_pos, dst_user_pos))

    def deque(
        self,
        dtype: Any = None,
        src_user_pos: TPosition | None = None,
        dst_user_pos: TPosition | None = None,
        *,
        tensor: LocalTensor | None = None,
    ) -> Any:
        """Take the oldest enqueued tensor, or in place the given one, once it is filled."""
        event = None
        if src_user_pos is not None or dst_user_pos is not None:
            event = self._user_event(src_user_pos, dst_user_pos)
        if type(dtype) is not DataType or self._in_place:
            target = self._target("deque", dtype, tensor)
            if target is not None:
                self._queue.deque_in_place(target.region, event)
                return None
        taken = _new(LocalTensor)
        taken.region = buffer = self._queue.deque(event)
        taken.offset, taken.element, taken.traits = buffer.start, dtype.element, self._traits
        taken.generation = buffer.generation
        return taken

    def free_tensor(self, tensor: LocalTensor) -> None:
        """Give a buffer back."""
        if not isinstance(tensor, LocalTensor):
            _not_a_tensor("free_tensor", tensor)
        self._queue.free(tensor)

    def free_all_event(self) -> None:
        """Give back the event ids that freed buffers hold."""
        self._needs_depth("free_all_event")
        self._queue.yields_ids = True
        self._queue.release_events()

    def get_tensor_count_in_que(self) -> int:
        return Int32(self._count("get_tensor_count_in_que"))

    def has_tensor_in_que(self) -> int:
        return Bit(self._count("has_tensor_in_que") > 0)

    def vacant_in_que(self) -> int:
        return Bit(self._count("vacant_in_que") < self._queue.depth)

    def has_idle_buffer(self) -> int:
        self._needs_depth("has_idle_buffer")
        return Bit(any(not buffer.allocated for buffer in self._queue.buffers))

    def init_start_buf_handle(self, start_buf_handle: Any, num: int, len: int) -> NoReturn:
        """Not modelled: it takes a C++ pointer, which no pyasc call gives."""
        _no_handles("init_start_buf_handle")

    def init_buf_handle(
        self, buf_pool: Any, index: int, buf_handle: Any, cur_pool_addr: Any, len: int
    ) -> NoReturn:
        """Not modelled: it takes a C++ pointer, which no pyasc call gives."""
        _no_handles("init_buf_handle")

    def _needs_depth(self, call: str) -> None:
        if self._in_place:
            current_core().report(
                Kind.NOT_PORTABLE,
                f"{call} does not compile for {self._queue.name}, whose depth is 0",
                "give the queue a depth of 1 or more",
            )

    def _count(self, call: str) -> int:
        self._needs_depth(call)
        return 0 if self._in_place else len(self._queue.waiting)

    def _target(self, call: str, dtype: Any, tensor: Any) -> LocalTensor | None:
        """The tensor of an in-place call, or None for a call with a data type."""
        given = dtype if tensor is None else tensor
        in_place = isinstance(given, LocalTensor)
        if not in_place:
            if tensor is not None:
                _not_a_tensor(call, tensor)
            element_of(dtype)
        if in_place != self._in_place:
            current_core().report(
                Kind.NOT_PORTABLE,
                f"{call} with a {'tensor' if in_place else 'data type'} does not compile for "
                f"{self._queue.name}, whose depth is {self._queue.depth}",
                "pass a tensor to a queue of depth 0, and a data type to any other",
            )
        return given if in_place else None

    def _user_event(self, src: Any, dst: Any) -> Event:
        for pos in (src, dst):
            if not isinstance(pos, TPosition) or pos not in _USER_POSITIONS:
                raise TypeError(
                    f"src_user_pos and dst_user_pos are GM, VECIN, VECOUT or VECCALC, not {pos!r}"
                )
        self._needs_depth("a call with src_user_pos and dst_user_pos")
        core = current_core()
        return core.events[pipes_between(core, src, dst)]


def _no_handles(call: str) -> NoReturn:
    raise NotModelledError(
        f"npucore does not model {call}, since a pyasc kernel cannot get a TBufHandle; "
        "give the queue its memory with init_buffer of a TPipe or TBufPool"
    )


class TQue(TQueBind):
    """A queue at `pos` that holds up to `depth` enqueued tensors."""

    def __init__(
        self, pos: TPosition = TPosition.VECIN, depth: int | None = None, mask: int = 0
    ) -> None:
        core, position = current_core(), position_of(pos)
        if depth is None:
            depth = 1
            core.report(
                Kind.NOT_PORTABLE,
                "pyasc rejects a TQue without a depth, though its signature shows a default of 1",
                f"write TQue(asc.TPosition.{pos.name}, 1)",
            )
        core.local_space(position)
        self._set_up(core, pos, pipes_between(core, pos), depth)


class TBuf(TQueBind):
    """A scratch buffer at `pos`. It orders nothing."""

    def __init__(self, pos: TPosition) -> None:
        self._set_up(current_core(), pos, (Pipe.S, Pipe.S), 0)
        self._region: Region | None = None

    def get(self, dtype: DataType, len: int | None = None, shape: Any = None) -> LocalTensor:
        """The buffer, or its first `len` elements."""
        if isinstance(len, list | tuple):
            raise TypeError(f"len is a number of elements; for a shape, write shape={len}")
        tensor = self._part("get", len or 0, 0, dtype)
        if shape is not None:
            tensor.traits = tensor.traits._replace(shape=dimensions(shape))
        return tensor

    def get_with_offset(self, size: int, buf_offset: int, dtype: DataType) -> LocalTensor:
        """`size` elements, from byte `buf_offset` on."""
        return self._part("get_with_offset", size, buf_offset, dtype)

    def _part(self, call: str, size: int, buf_offset: int, dtype: DataType) -> LocalTensor:
        self._queue.use()
        if self._region is None:
            current_core().fail(
                Kind.BAD_PARAMETER,
                "a TBuf is used before it has memory",
                "call init_buffer for it first",
                vendor_code="ErrorBuffer0",
            )
        element, offset = element_of(dtype), index(buf_offset)
        if offset % BLOCK_BYTES:
            current_core().report(
                Kind.MISALIGNED,
                f"get_with_offset starts {offset} bytes into {self._region.name}",
                f"buf_offset is in bytes, and must be a multiple of {BLOCK_BYTES}",
            )
        tensor = LocalTensor.at(self._region, self._region.start + offset, element, self._traits)
        if size:
            room = max(self._region.stop - tensor.offset, 0) // element.size
            if not 0 < index(size) <= room:
                current_core().report(
                    Kind.NOT_PORTABLE,
                    f"{call} asks for {size} elements of {self._region.name}, which holds {room}"
                    + f" from byte {offset} on" * bool(offset)
                    + "; the reference forbids that",
                    "the length is in elements, not bytes",
                )
            tensor.set_size(size)
        return tensor

    def alloc_tensor(self, dtype: Any = None, *, tensor: LocalTensor | None = None) -> Any:
        return self.get(dtype)

    def deque(self, dtype: Any = None, *_: Any, **__: Any) -> Any:
        return self.get(dtype)

    def enque(self, tensor: LocalTensor, *_: Any, **__: Any) -> None:
        """Does nothing: a TBuf has no events."""

    def free_tensor(self, tensor: LocalTensor) -> None:
        """Does nothing: a TBuf keeps its memory."""
