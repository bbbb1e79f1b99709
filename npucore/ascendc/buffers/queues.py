"""Queues of buffers, whose events order the pipe that fills one and the pipe that drains it."""

from collections import deque
from collections.abc import Callable, Mapping

from npucore.ascendc.buffers.positions import DECLARATIONS, local_space, pipes_between, space_at
from npucore.ascendc.enums import TPosition
from npucore.ascendc.kernel import not_portable
from npucore.ascendc.tensors import LocalTensor, Traits
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe, PipePair, Space
from npucore.contract.operands import Generation, QueueRole, Region
from npucore.machine.core import current_core
from npucore.machine.events import Event, HeldFlag

Flags = Event | HeldFlag

_USER_POSITIONS = (TPosition.GM, TPosition.VECIN, TPosition.VECOUT, TPosition.VECCALC)


class Buffer(Region):
    """One of a queue's buffers."""

    __slots__ = ("allocated", "following", "owner", "release")

    def __init__(self, owner: "Queue", place: Region, name: str) -> None:
        super().__init__(
            place.storage, place.start, place.stop, name, address=place.address, site=place.site
        )
        self.owner = owner
        # The index of the buffer whose turn is next.
        self.following = 0
        self.allocated = False
        # The flag that its last free set, for which the next allocation waits.
        self.release: tuple[Flags, int] | None = None


class Queue:
    """A TQueBind from `src` to `dst`, or with no `dst` a TQue.

    It hands out its buffers in turn, and passes them on first in, first out.
    """

    def __init__(self, src: TPosition, dst: TPosition | None, depth: int) -> None:
        self._core = core = current_core()
        pipes = self._pipes(src, dst)
        if depth < 0:
            core.refuse(f"a queue's depth is 0 or more, not {depth}")
        ends, pos = src.name, src
        if dst is not None:
            ends = f"{src.name} to {dst.name}"
            if space_at(core, dst) is not Space.GM and (src, dst) != (TPosition.CO1, TPosition.CO2):
                pos = dst
        self.name = f"the {ends} queue"
        self.space = local_space(core, pos)
        self.traits = Traits(pos)
        self.buffers: list[Buffer] = []
        self.waiting: deque[tuple[Buffer, Flags, int]] = deque()
        # Zero means that tensors are passed in place, with no limit.
        self.depth = depth
        self.forward = core.events[pipes]
        self.backward = core.events[pipes[1], pipes[0]]
        # Whether it may hold event ids: true from its first buffers until it gives them back.
        self.holds_ids = False
        # Whether the kernel has ever had it give them back, to make room for other queues.
        self.yields_ids = False
        # The TPipe or pool whose memory it has.
        self.supplier: object = None
        self._role = (ends, pipes, DECLARATIONS.get(self.space, {}))
        self._held = core.stalls.held
        self._turn = 0
        # Its buffers, or none while `_before_use` is due: that keeps `alloc` to one test.
        self._ready: list[Buffer] = []
        self._before_use: Callable[[], None] | None = None

    def give(self, places: list[Region]) -> None:
        self.buffers = [Buffer(self, at, f"{self.name}[{n}]") for n, at in enumerate(places)]
        self._ready = []
        role = QueueRole(self.name, *self._role)
        for number, buffer in enumerate(self.buffers):
            buffer.role, buffer.following = role, (number + 1) % len(places)
        self.holds_ids = True
        self._turn = 0

    def dismantle(self) -> None:
        """The kernel has ended. An observer may keep a buffer, and so its owner, in a cycle.

        Left to the cycle collector, the memories of many small blocks would pile up.
        """
        for buffer in self.buffers:
            buffer.release = None
        self.supplier, self.buffers, self._ready, self._before_use = None, [], [], None
        del self.forward, self.backward, self.waiting, self._core, self._held

    def before_next_use(self, check: Callable[[], None] | None) -> None:
        self._before_use, self._ready = check, []

    def use(self) -> None:
        """Its memory is about to be handed to the kernel."""
        check, self._before_use, self._ready = self._before_use, None, self.buffers
        if check is not None:
            check()

    def alloc(self, tensor: LocalTensor) -> Buffer:
        """AllocTensor: point the tensor at the next free buffer, once its last use is done."""
        buffers, turn = self._ready, self._turn
        if not buffers or buffers[turn].allocated:
            self.use()
            buffers, turn = self.buffers, self._next_idle()
        buffer = buffers[turn]
        self._turn = buffer.following
        buffer.allocated = True
        # `tensor.place`, written out here and in `deque`, since calls are slow.
        tensor.generation = buffer.generation = Generation(self._core.site)
        tensor.region, tensor.offset, tensor.traits = buffer, buffer.start, self.traits
        if buffer.release is not None:
            event, flag = buffer.release
            buffer.release = None
            event.consume(flag)
        # Ascend C promises nothing of the contents. A stalled pipe may yet read the old ones.
        if not self._held:
            buffer.voided = buffer.generation
        return buffer

    def enque(self, tensor: LocalTensor, event: Flags | None = None) -> None:
        buffer = tensor.region
        if not isinstance(buffer, Buffer) or tensor.generation.freed_at is not None:
            self._refuse("enque", tensor)
            if not isinstance(buffer, Buffer):
                return
        elif buffer.owner is not self:
            self._report_foreign("enque", buffer)
        generation = buffer.generation
        if generation.enqueued_at is not None:
            self._report_enqueued("enque", buffer, Kind.BAD_PARAMETER, "[[enque]] each tensor once")
        elif self.waiting and len(self.waiting) >= self.depth > 0:
            self._core.report(
                Kind.CAPACITY,
                f"{self.name} has depth {self.depth}, and is full",
                f"[[deque]] first, or give the queue a depth of {len(self.waiting) + 1}",
                vendor_code="ErrorBuffer2",
            )
        generation.enqueued_at = self._core.site
        generation.usable = False
        event = event or self.forward
        self.waiting.append((buffer, event, event.post()))

    def deque(self, tensor: LocalTensor, event: Flags | None = None) -> None:
        """Point the tensor at the oldest enqueued buffer, once that is filled."""
        if not self.waiting:
            self._core.fail(
                Kind.DEADLOCK,
                f"[[deque]] on {self.name}, which is empty, waits for a flag that nothing sets",
                "[[enque]] a tensor first; each [[deque]] takes one",
                vendor_code="ErrorBuffer2",
            )
        buffer, posted, flag = self.waiting.popleft()
        tensor.generation = generation = buffer.generation
        tensor.region, tensor.offset, tensor.traits = buffer, buffer.start, self.traits
        generation.passed_at, generation.enqueued_at = generation.enqueued_at, None
        generation.usable = generation.freed_at is None
        if event or posted is not self.forward:
            self._check_event(buffer, posted, event or self.forward)
        posted.consume(flag)

    def deque_in_place(self, tensor: LocalTensor, event: Flags | None = None) -> None:
        """Take this tensor, wherever it stands in the queue."""
        buffer = tensor.region
        entry = next((entry for entry in self.waiting if entry[0] is buffer), None)
        if entry is None:
            self._core.fail(
                Kind.DEADLOCK,
                f"[[deque]] of {buffer.name}, which is not in {self.name}, waits for a flag that "
                "nothing sets",
                "[[enque]] the tensor first",
                vendor_code="ErrorBuffer2",
            )
        self.waiting.remove(entry)
        self.waiting.appendleft(entry)
        self.deque(tensor[0], event)

    def free(self, tensor: LocalTensor, event: Flags | None = None) -> None:
        """Take the buffer back, and end every tensor of this allocation."""
        buffer, generation = tensor.region, tensor.generation
        if not isinstance(buffer, Buffer) or generation.freed_at is not None:
            self._refuse("free_tensor", tensor)
            return
        if buffer.owner is not self:
            self._report_foreign("free_tensor", buffer)
        if generation.enqueued_at is not None:
            hint = "[[deque]] the tensor first, and free what [[deque]] gives"
            self._report_enqueued("free_tensor", buffer, Kind.USE_AFTER_FREE, hint)
            generation.enqueued_at = None
        buffer.allocated = generation.usable = False
        generation.freed_at = self._core.site
        event = event or self.backward
        buffer.release = (event, event.post())

    def event_between(self, src_user_pos: TPosition, dst_user_pos: TPosition) -> Event:
        """The event of an enque or deque that names two positions."""
        for pos in (src_user_pos, dst_user_pos):
            if pos not in _USER_POSITIONS:
                self._core.refuse(
                    "[[src_user_pos]] and [[dst_user_pos]] are GM, VECIN, VECOUT or VECCALC, "
                    f"not {pos.name}"
                )
        self._need_depth("a call with [[src_user_pos]] and [[dst_user_pos]]")
        return self._core.events[pipes_between(self._core, src_user_pos, dst_user_pos)]

    def check_form(self, call: str, *, in_place: bool) -> None:
        """An alloc or a deque either is given its tensor, or returns one."""
        if in_place != (not self.depth):
            not_portable(
                f"[[{call}]] with a {'tensor' if in_place else 'data type'} does not compile for "
                f"{self.name}, whose depth is {self.depth}",
                "pass a tensor to a queue of depth 0, and a data type to any other",
            )

    def get_tensor_count_in_que(self) -> int:
        return self._count("get_tensor_count_in_que")

    def has_tensor_in_que(self) -> bool:
        return self._count("has_tensor_in_que") > 0

    def vacant_in_que(self) -> bool:
        return self._count("vacant_in_que") < self.depth

    def has_idle_buffer(self) -> bool:
        self._need_depth("[[has_idle_buffer]]")
        return any(not buffer.allocated for buffer in self.buffers)

    def free_all_event(self) -> None:
        self._need_depth("[[free_all_event]]")
        self.yields_ids = True
        self.release_events()

    def posted(self) -> list[tuple[Flags, int]]:
        """The flags that frees have left set."""
        return [buffer.release for buffer in self.buffers if buffer.release is not None]

    def release_events(self) -> None:
        """Wait for every flag that a free has left set."""
        for buffer in self.buffers:
            if buffer.release is not None:
                event, flag = buffer.release
                buffer.release = None
                event.consume(flag)
        self.holds_ids = False

    def report_leaks(self) -> None:
        """The kernel is ending."""
        core = self._core
        for buffer in self.buffers:
            if not buffer.allocated:
                continue
            places = [core.locate(buffer.generation.allocated_at, note="allocated here")]
            hint = f"call {self.name}.[[free_tensor]] after the tensor's last use, on every path"
            if buffer.generation.enqueued_at is not None:
                places.append(core.locate(buffer.generation.enqueued_at, note="never dequeued"))
                hint = f"[[deque]] it and call {self.name}.[[free_tensor]]; or do not [[enque]] it"
            core.report(
                Kind.LEAK,
                f"{buffer.name} ({buffer.stop - buffer.start} bytes) is still allocated when the "
                "kernel ends",
                hint,
                locations=places,
                vendor_code="ErrorLeak",
            )
        for _, event, flag in self.waiting:
            event.remedies[flag] = f"give each [[enque]] on {self.name} its [[deque]]"

    def _pipes(self, src: TPosition, dst: TPosition | None) -> PipePair:
        return pipes_between(self._core, src, dst)

    def _count(self, call: str) -> int:
        self._need_depth(f"[[{call}]]")
        return len(self.waiting) if self.depth else 0

    def _need_depth(self, what: str) -> None:
        if not self.depth:
            message = f"{what} does not compile for {self.name}, whose depth is 0"
            not_portable(message, "give the queue a depth of 1 or more")

    def _next_idle(self) -> int:
        core, count = self._core, len(self.buffers)
        if not count:
            core.fail(
                Kind.BAD_PARAMETER,
                f"[[alloc_tensor]] on {self.name}, which has no buffers",
                "call [[init_buffer]] for the queue first",
                vendor_code="ErrorBuffer0",
            )
        for step in range(count):
            if not self.buffers[turn := (self._turn + step) % count].allocated:
                return turn
        holders = dict.fromkeys(buffer.generation.allocated_at for buffer in self.buffers)
        core.fail(
            Kind.DEADLOCK,
            f"[[alloc_tensor]] on {self.name} waits forever: all its {count} buffers are in use",
            "call [[free_tensor]] after a tensor's last use, or give the queue more buffers",
            locations=[core.locate(), *(core.locate(at, note="holds a buffer") for at in holders)],
        )

    def _report_foreign(self, call: str, buffer: Buffer) -> None:
        # Between queues of one type the right flags are still set, so the card does no harm.
        alike = buffer.owner.forward is self.forward
        self._core.report(
            Kind.NOT_PORTABLE if alike else Kind.BAD_PARAMETER,
            f"[[{call}]] on {self.name} was given {buffer.name}, another queue's buffer; "
            + (
                "a debug build of Ascend C stops here"
                if alike
                else f"that queue orders {buffer.owner.forward.name}, and this {self.forward.name}"
            ),
            f"call it on {buffer.owner.name}",
            vendor_code="ErrorBuffer1",
        )

    def _report_enqueued(self, call: str, buffer: Buffer, kind: Kind, hint: str) -> None:
        core = self._core
        core.report(
            kind,
            f"[[{call}]] of {buffer.name}, which is still waiting in the queue",
            hint,
            locations=[
                core.locate(),
                core.locate(buffer.generation.enqueued_at, note="enqueued here"),
            ],
            vendor_code="ErrorBuffer2",
        )

    def _check_event(self, buffer: Buffer, posted: Flags, expected: Flags) -> None:
        if posted.name != self.forward.name:
            buffer.generation.passed_at = None  # the queue's position did not choose the event
        if posted.name == expected.name:
            return
        self._core.report(
            Kind.FLAG_MISUSE,
            f"[[deque]] on {self.name} waits for {expected.name}, but [[enque]] set {posted.name}",
            "give [[enque]] and [[deque]] the same [[src_user_pos]] and [[dst_user_pos]]",
        )

    def _refuse(self, call: str, tensor: LocalTensor) -> None:
        core, buffer, freed_at = self._core, tensor.region, tensor.generation.freed_at
        if freed_at is None:
            core.report(
                Kind.BAD_PARAMETER,
                f"[[{call}]] on {self.name} was given {buffer.name}, which no queue owns",
                "pass a tensor that [[alloc_tensor]] or [[deque]] gave",
                vendor_code="ErrorBuffer3",
            )
        else:
            core.report(
                Kind.USE_AFTER_FREE,
                f"[[{call}]] of {buffer.name}, which is already freed",
                "free each tensor once, after its last use"
                if call == "free_tensor"
                else "free the tensor only after its [[deque]] and its last use",
                locations=[core.locate(), core.locate(freed_at, note="freed here")],
                vendor_code="ErrorFree" if call == "free_tensor" else "ErrorBuffer2",
            )


class InPlaceQueue(Queue):
    """A queue of depth 0. Each buffer keeps an id of both events, and starts with a free's flag."""

    _flags: Mapping[Region, tuple[HeldFlag, HeldFlag]] = {}

    def give(self, places: list[Region]) -> None:
        super().give(places)
        self._flags = {b: (HeldFlag(self.forward), HeldFlag(self.backward)) for b in self.buffers}
        for buffer in self.buffers:
            freed = self._flags[buffer][1]
            buffer.release = (freed, freed.post())

    def dismantle(self) -> None:
        super().dismantle()
        self._flags = {}

    def enque(self, tensor: LocalTensor, event: Flags | None = None) -> None:
        flags = self._flags.get(tensor.region)
        super().enque(tensor, event or (flags[0] if flags else None))

    def free(self, tensor: LocalTensor, event: Flags | None = None) -> None:
        flags = self._flags.get(tensor.region)
        super().free(tensor, flags[1] if flags else None)


def make_queue(src: TPosition, dst: TPosition | None, depth: int) -> Queue:
    return (Queue if depth else InPlaceQueue)(src, dst, depth)


class TBuf(Queue):
    """One scratch buffer. As in Ascend C it is a queue of depth 0, but it orders nothing."""

    def __init__(self, pos: TPosition) -> None:
        super().__init__(pos, None, 0)
        self.region: Region | None = None

    def get(self, tensor: LocalTensor, size: int = 0) -> None:
        """Point the tensor at the buffer, or at its first `size` elements."""
        self._part("get", tensor, size, 0)

    def get_with_offset(self, tensor: LocalTensor, size: int, buf_offset: int) -> None:
        self._part("get_with_offset", tensor, size, buf_offset)

    def _pipes(self, src: TPosition, dst: TPosition | None) -> PipePair:
        return Pipe.S, Pipe.S

    def _part(self, call: str, tensor: LocalTensor, size: int, offset: int) -> None:
        self.use()
        region, traits = self.region, self.traits
        if region is None:
            self._core.fail(
                Kind.BAD_PARAMETER,
                "a TBuf is used before it has memory",
                "call [[init_buffer]] for it first",
                vendor_code="ErrorBuffer0",
            )
        if offset % BLOCK_BYTES:
            self._core.report(
                Kind.MISALIGNED,
                f"[[{call}]] starts {offset} bytes into {region.name}",
                f"[[buf_offset]] is in bytes, and must be a multiple of {BLOCK_BYTES}",
            )
        start = region.start + offset
        if size:
            room = max(region.stop - start, 0) // tensor.element.size
            if not 0 < size <= room:
                not_portable(
                    f"[[{call}]] asks for {size} elements of {region.name}, which holds {room}"
                    + f" from byte {offset} on" * bool(offset)
                    + "; the reference forbids that",
                    "the length is in elements, not bytes",
                )
            traits = Traits(traits.position, start + size * tensor.element.size)
        tensor.place(region, start, traits)
