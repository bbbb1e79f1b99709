"""Queues of buffers, whose events order the pipe that fills one and the pipe that drains it."""

from collections import deque

from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import PipePair
from npucore.contract.operands import Pointer, Region, Storage
from npucore.machine.arena import Claim
from npucore.machine.core import Core
from npucore.machine.events import Event

_REMEMBERED_SLICES = 256


class Buffer(Region):
    """One of a queue's buffers."""

    __slots__ = ("allocated_at", "owner", "release", "remains", "slices")

    def __init__(self, owner: "Queue", storage: Storage, start: int, stop: int, name: str) -> None:
        super().__init__(storage, start, stop, name)
        self.owner = owner
        self.allocated_at: Site | None = None
        # The flag that its last free set, for which the next allocation waits.
        self.release: tuple[Event, int] | None = None
        self.remains: dict[Site, Remains] = {}
        # The latest tensors cut from it, which its next free ends too.
        self.slices: deque[Pointer] = deque(maxlen=_REMEMBERED_SLICES)


class Remains(Region):
    """What a freed tensor points at. It stays freed when its buffer is allocated again."""

    __slots__ = ("buffer",)

    def __init__(self, buffer: Buffer, freed_at: Site) -> None:
        super().__init__(buffer.storage, buffer.start, buffer.stop, buffer.name)
        self.buffer = buffer
        self.freed_at = freed_at
        self.unrestricted = False


def behind(region: Region) -> Region:
    """The buffer itself, even for a tensor that was freed."""
    return region.buffer if isinstance(region, Remains) else region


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
        self._held = core.stalls.held
        self._turn = 0

    def give(self, storage: Storage, claim: Claim) -> None:
        starts = (claim.start + index * claim.size for index in range(claim.count))
        self.buffers = [
            Buffer(self, storage, start, start + claim.size, f"{self.name}[{index}]")
            for index, start in enumerate(starts)
        ]
        for buffer in self.buffers:
            buffer.site = claim.site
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
        # Ascend C promises nothing of the contents. A stalled pipe may yet read the old ones.
        if not self._held:
            buffer.lease += 1
            buffer.leased_at = buffer.allocated_at
        return buffer

    def enque(self, buffer: Region, event: Event | None = None) -> None:
        if not isinstance(buffer, Buffer) or buffer.allocated_at is None:
            self._refuse("enque", buffer)
            buffer = behind(buffer)
            if not isinstance(buffer, Buffer):
                return
        elif buffer.owner is not self:
            self._report_foreign("enque", buffer)
        if buffer.enqueued_at is not None:
            self._report_enqueued("enque", buffer, Kind.BAD_PARAMETER, "enque each tensor once")
        elif len(self.waiting) >= self.depth > 0:
            self._core.report(
                Kind.CAPACITY,
                f"{self.name} has depth {self.depth}, and is full",
                f"deque first, or give the queue a depth of {len(self.waiting) + 1}",
                vendor_code="ErrorBuffer2",
            )
        buffer.enqueued_at = self._core.site
        buffer.unrestricted = False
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
        buffer.enqueued_at = None
        buffer.unrestricted = buffer.freed_at is None
        if event is not (expected or self.forward):
            self._report_mismatch(event, expected or self.forward)
        event.consume(flag)
        return buffer

    def deque_in_place(self, buffer: Region, expected: Event | None = None) -> None:
        """Take this buffer, wherever it stands in the queue."""
        entry = next((entry for entry in self.waiting if entry[0] is behind(buffer)), None)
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

    def free(self, buffer: Region) -> Region:
        """Take the buffer back, and give what its tensor is to point at from now on."""
        if not isinstance(buffer, Buffer) or buffer.allocated_at is None:
            self._refuse("free_tensor", buffer)
            return buffer
        if buffer.owner is not self:
            self._report_foreign("free_tensor", buffer)
        if buffer.enqueued_at is not None:
            hint = "deque the tensor first, and free what deque gives"
            self._report_enqueued("free_tensor", buffer, Kind.USE_AFTER_FREE, hint)
            buffer.enqueued_at = None
        buffer.allocated_at = None
        buffer.freed_at = site = self._core.site
        buffer.unrestricted = False
        buffer.release = (self.backward, self.backward.post())
        remains = buffer.remains.get(site) or buffer.remains.setdefault(site, Remains(buffer, site))
        while buffer.slices:
            if (part := buffer.slices.pop()).region is buffer:
                part.region = remains
        return remains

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
            if buffer.allocated_at is None:
                continue
            places = [core.locate(buffer.allocated_at, note="allocated here")]
            hint = f"call {self.name}.free_tensor after the tensor's last use, on every path"
            if buffer.enqueued_at is not None:
                places.append(core.locate(buffer.enqueued_at, note="never dequeued"))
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
            locations=[core.locate(), core.locate(buffer.enqueued_at, note="enqueued here")],
            vendor_code="ErrorBuffer2",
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
                "free each tensor once, after its last use"
                if call == "free_tensor"
                else "free the tensor only after its deque and its last use",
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
