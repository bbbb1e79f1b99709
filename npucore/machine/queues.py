"""Queues of buffers, whose events order the pipe that fills one and the pipe that drains it."""

from collections import deque

from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import PipePair
from npucore.contract.operands import Region, Storage
from npucore.machine.arena import Claim
from npucore.machine.core import Core
from npucore.machine.events import Event


class Buffer(Region):
    """One of a queue's buffers."""

    __slots__ = ("allocated_at", "owner", "release")

    def __init__(self, owner: "Queue", storage: Storage, start: int, stop: int, name: str) -> None:
        super().__init__(storage, start, stop, name)
        self.owner = owner
        self.allocated_at: Site | None = None
        # The flag that its last free set, for which the next allocation waits.
        self.release: tuple[Event, int] | None = None


class Queue:
    """Hands out its buffers in turn, and passes them on first in, first out."""

    def __init__(self, core: Core, name: str, pipes: PipePair, depth: int) -> None:
        self.name = name
        self.buffers: list[Buffer] = []
        self.waiting: deque[tuple[Buffer, Event, int]] = deque()
        # Zero means that tensors are passed in place, with no limit.
        self.depth = depth
        self.forward = core.events[pipes]
        self.backward = core.events[pipes[1], pipes[0]]
        # Whether it may hold event ids: true from its first buffers until it gives them back.
        self.holds_ids = False
        self._core = core
        self._turn = 0

    def give(self, storage: Storage, claim: Claim) -> None:
        starts = (claim.start + index * claim.size for index in range(claim.count))
        self.buffers = [
            Buffer(self, storage, start, start + claim.size, f"{self.name}[{index}]")
            for index, start in enumerate(starts)
        ]
        self.holds_ids = True
        self._turn = 0

    def alloc(self) -> Buffer:
        buffers, turn = self.buffers, self._turn
        if not buffers or buffers[turn].allocated_at is not None:
            turn = self._next_idle()
        buffer = buffers[turn]
        self._turn = (turn + 1) % len(buffers)
        buffer.allocated_at = self._core.site
        buffer.freed_at = None
        buffer.unrestricted = True
        if buffer.release is not None:
            event, flag = buffer.release
            buffer.release = None
            event.consume(flag)
        return buffer

    def enque(self, buffer: Region, event: Event | None = None) -> None:
        if not isinstance(buffer, Buffer) or buffer.allocated_at is None:
            self._refuse("enque", buffer)
            if not isinstance(buffer, Buffer):
                return
        elif buffer.owner is not self:
            self._report_foreign("enque", buffer)
        if len(self.waiting) >= self.depth > 0:
            self._core.report(
                Kind.CAPACITY,
                f"{self.name} has depth {self.depth}, and is full",
                f"deque first, or give the queue a depth of {len(self.waiting) + 1}",
                vendor_code="ErrorBuffer2",
            )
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
        if event is not (expected or self.forward):
            self._report_mismatch(event, expected or self.forward)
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

    def free(self, buffer: Region) -> None:
        if not isinstance(buffer, Buffer) or buffer.allocated_at is None:
            self._refuse("free_tensor", buffer)
            return
        if buffer.owner is not self:
            self._report_foreign("free_tensor", buffer)
        buffer.allocated_at = None
        buffer.freed_at = self._core.site
        buffer.unrestricted = False
        buffer.release = (self.backward, self.backward.post())

    def release_events(self) -> None:
        """Wait for every flag that a free has left set."""
        for buffer in self.buffers:
            if buffer.release is not None:
                event, flag = buffer.release
                buffer.release = None
                event.consume(flag)
        self.holds_ids = False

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
            if self.buffers[turn := (self._turn + step) % count].allocated_at is None:
                return turn
        holders = dict.fromkeys(buffer.allocated_at for buffer in self.buffers)
        core.fail(
            Kind.DEADLOCK,
            f"alloc_tensor on {self.name} waits for ever: all its {count} buffers are in use",
            "call free_tensor once a tensor is no longer needed, or give the queue more buffers",
            locations=[core.locate(), *(core.locate(at, note="holds a buffer") for at in holders)],
        )

    def _report_foreign(self, call: str, buffer: Buffer) -> None:
        self._core.report(
            Kind.NOT_PORTABLE,
            f"{call} on {self.name} was given {buffer.name}, another queue's buffer; a debug "
            "build of Ascend C stops here",
            f"call it on {buffer.owner.name}",
        )

    def _report_mismatch(self, posted: Event, expected: Event) -> None:
        self._core.report(
            Kind.FLAG_MISUSE,
            f"deque on {self.name} waits for {expected.name}, but its enque set {posted.name}",
            "give enque and deque the same src_user_pos and dst_user_pos",
        )

    def _refuse(self, call: str, buffer: Region) -> None:
        core = self._core
        if buffer.freed_at is None:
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
                "free each tensor once, after its last use",
                locations=[core.locate(), core.locate(buffer.freed_at, note="freed here")],
                vendor_code="ErrorFree" if call == "free_tensor" else "ErrorBuffer2",
            )


class UnsyncedQueue(Queue):
    """A queue whose enques the compiler has deleted. A deque gives the last allocation."""

    _latest: Buffer | None = None

    def alloc(self) -> Buffer:
        self._latest = super().alloc()
        return self._latest

    def enque(self, buffer: Region, event: Event | None = None) -> None:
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
