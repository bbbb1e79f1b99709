"""Queues of buffers, whose events order the pipe that fills one and the pipe that drains it."""

from collections import deque
from collections.abc import Callable, Mapping

from npucore.contract.findings import Kind
from npucore.contract.hardware import PipePair
from npucore.contract.operands import Generation, Pointer, QueueRole, Region
from npucore.machine.core import Core
from npucore.machine.events import Event, HeldFlag

Flags = Event | HeldFlag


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
    """Hands out its buffers in turn, and passes them on first in, first out."""

    def __init__(
        self,
        core: Core,
        position: str,
        pipes: PipePair,
        depth: int,
        others: Mapping[PipePair, str],
    ) -> None:
        """`position` and `others` are as in `QueueRole`."""
        self.name = f"the {position} queue"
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
        self._core = core
        self._role = (position, pipes, others)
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
        """The kernel has ended."""
        self.supplier, self.buffers, self._ready = None, [], []

    def before_next_use(self, check: Callable[[], None] | None) -> None:
        self._before_use, self._ready = check, []

    def use(self) -> None:
        """Its memory is about to be handed to the kernel."""
        check, self._before_use, self._ready = self._before_use, None, self.buffers
        if check is not None:
            check()

    def alloc(self) -> Buffer:
        buffers, turn = self._ready, self._turn
        if not buffers or buffers[turn].allocated:
            self.use()
            buffers, turn = self.buffers, self._next_idle()
        buffer = buffers[turn]
        self._turn = buffer.following
        buffer.allocated = True
        buffer.generation = Generation(self._core.site)
        if buffer.release is not None:
            event, flag = buffer.release
            buffer.release = None
            event.consume(flag)
        # Ascend C promises nothing of the contents. A stalled pipe may yet read the old ones.
        if not self._held:
            buffer.voided = buffer.generation
        return buffer

    def enque(self, tensor: Pointer, event: Flags | None = None) -> None:
        buffer = tensor.region
        if not isinstance(buffer, Buffer) or tensor.generation.freed_at is not None:
            self._refuse("enque", tensor)
            if not isinstance(buffer, Buffer):
                return
        elif buffer.owner is not self:
            self._report_foreign("enque", buffer)
        generation = buffer.generation
        if generation.enqueued_at is not None:
            self._report_enqueued("enque", buffer, Kind.BAD_PARAMETER, "enque each tensor once")
        elif self.waiting and len(self.waiting) >= self.depth > 0:
            self._core.report(
                Kind.CAPACITY,
                f"{self.name} has depth {self.depth}, and is full",
                f"deque first, or give the queue a depth of {len(self.waiting) + 1}",
                vendor_code="ErrorBuffer2",
            )
        generation.enqueued_at = self._core.site
        generation.usable = False
        event = event or self.forward
        self.waiting.append((buffer, event, event.post()))

    def deque(self, expected: Event | None = None) -> Buffer:
        if not self.waiting:
            self._core.fail(
                Kind.DEADLOCK,
                f"deque on {self.name}, which is empty, waits for a flag that nothing sets",
                "enque a tensor first; each deque takes one",
                vendor_code="ErrorBuffer2",
            )
        buffer, event, flag = self.waiting.popleft()
        generation = buffer.generation
        generation.passed_at, generation.enqueued_at = generation.enqueued_at, None
        generation.usable = generation.freed_at is None
        if expected or event is not self.forward:
            self._check_event(buffer, event, expected or self.forward)
        event.consume(flag)
        return buffer

    def deque_in_place(self, buffer: Region, expected: Event | None = None) -> None:
        """Take this buffer, wherever it stands in the queue."""
        entry = next((entry for entry in self.waiting if entry[0] is buffer), None)
        if entry is None:
            self._core.fail(
                Kind.DEADLOCK,
                f"deque of {buffer.name}, which is not in {self.name}, waits for a flag that "
                "nothing sets",
                "enque the tensor first",
                vendor_code="ErrorBuffer2",
            )
        self.waiting.remove(entry)
        self.waiting.appendleft(entry)
        self.deque(expected)

    def free(self, tensor: Pointer, event: Flags | None = None) -> None:
        """Take the buffer back, and end every tensor of this allocation."""
        buffer, generation = tensor.region, tensor.generation
        if not isinstance(buffer, Buffer) or generation.freed_at is not None:
            self._refuse("free_tensor", tensor)
            return
        if buffer.owner is not self:
            self._report_foreign("free_tensor", buffer)
        if generation.enqueued_at is not None:
            hint = "deque the tensor first, and free what deque gives"
            self._report_enqueued("free_tensor", buffer, Kind.USE_AFTER_FREE, hint)
            generation.enqueued_at = None
        buffer.allocated = generation.usable = False
        generation.freed_at = self._core.site
        event = event or self.backward
        buffer.release = (event, event.post())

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
            hint = f"call {self.name}.free_tensor after the tensor's last use, on every path"
            if buffer.generation.enqueued_at is not None:
                places.append(core.locate(buffer.generation.enqueued_at, note="never dequeued"))
                hint = f"deque it, then call {self.name}.free_tensor; or drop the alloc and enque"
            core.report(
                Kind.LEAK,
                f"{buffer.name} ({buffer.stop - buffer.start} bytes) is still allocated when the "
                "kernel ends",
                hint,
                locations=places,
                vendor_code="ErrorLeak",
            )
        for _, event, flag in self.waiting:
            event.remedies[flag] = f"give each enque on {self.name} its deque"

    def _next_idle(self) -> int:
        core, count = self._core, len(self.buffers)
        if not count:
            core.fail(
                Kind.BAD_PARAMETER,
                f"alloc_tensor on {self.name}, which has no buffers",
                "call init_buffer for the queue first",
                vendor_code="ErrorBuffer0",
            )
        for step in range(count):
            if not self.buffers[turn := (self._turn + step) % count].allocated:
                return turn
        holders = dict.fromkeys(buffer.generation.allocated_at for buffer in self.buffers)
        core.fail(
            Kind.DEADLOCK,
            f"alloc_tensor on {self.name} waits for ever: all its {count} buffers are in use",
            "call free_tensor once a tensor is no longer needed, or give the queue more buffers",
            locations=[core.locate(), *(core.locate(at, note="holds a buffer") for at in holders)],
        )

    def _report_foreign(self, call: str, buffer: Buffer) -> None:
        # Between queues of one type the right flags are still set, so the card does no harm.
        alike = buffer.owner.forward is self.forward
        self._core.report(
            Kind.NOT_PORTABLE if alike else Kind.BAD_PARAMETER,
            f"{call} on {self.name} was given {buffer.name}, another queue's buffer; "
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
            f"{call} of {buffer.name}, which is still waiting in the queue",
            hint,
            locations=[
                core.locate(),
                core.locate(buffer.generation.enqueued_at, note="enqueued here"),
            ],
            vendor_code="ErrorBuffer2",
        )

    def _check_event(self, buffer: Buffer, posted: Flags, expected: Event) -> None:
        if posted.name != self.forward.name:
            buffer.generation.passed_at = None  # the queue's position did not choose the event
        if posted.name == expected.name:
            return
        self._core.report(
            Kind.FLAG_MISUSE,
            f"deque on {self.name} waits for {expected.name}, but its enque set {posted.name}",
            "give enque and deque the same src_user_pos and dst_user_pos",
        )

    def _refuse(self, call: str, tensor: Pointer) -> None:
        core, buffer, freed_at = self._core, tensor.region, tensor.generation.freed_at
        if freed_at is None:
            core.report(
                Kind.BAD_PARAMETER,
                f"{call} on {self.name} was given {buffer.name}, which is no queue's buffer",
                "pass a tensor that alloc_tensor or deque gave",
                vendor_code="ErrorBuffer3",
            )
        else:
            core.report(
                Kind.USE_AFTER_FREE,
                f"{call} of {buffer.name}, which is already freed",
                "free each tensor once, after its last use"
                if call == "free_tensor"
                else "free the tensor only after its deque and its last use",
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

    def enque(self, tensor: Pointer, event: Flags | None = None) -> None:
        flags = self._flags.get(tensor.region)
        super().enque(tensor, event or (flags[0] if flags else None))

    def free(self, tensor: Pointer, event: Flags | None = None) -> None:
        flags = self._flags.get(tensor.region)
        super().free(tensor, flags[1] if flags else None)


class UnsyncedQueue(Queue):
    """A queue whose enques the compiler has deleted. A deque gives the last allocation."""

    _latest: Buffer | None = None

    def alloc(self) -> Buffer:
        self._latest = super().alloc()
        return self._latest

    def enque(self, tensor: Pointer, event: Flags | None = None) -> None:
        """Deleted."""

    def deque(self, expected: Event | None = None) -> Buffer:
        if self._latest is None:
            self._core.fail(
                Kind.BAD_PARAMETER,
                f"deque on {self.name} comes before any alloc_tensor",
                "with insert_sync, a deque stands for the queue's last alloc_tensor",
            )
        return self._latest

    def deque_in_place(self, buffer: Region, expected: Event | None = None) -> None:
        """There is nothing to wait for."""
