"""A core's TPipe and its pools: the owners of its buffers, queues and event ids."""

from abc import ABC, abstractmethod

from npucore.contract.findings import Kind
from npucore.contract.hardware import Space
from npucore.contract.operands import Region
from npucore.machine.arena import Arena, Claim, whole_blocks
from npucore.machine.core import Core
from npucore.machine.queues import Queue
from npucore.machine.registers import Registers

MAX_BUFFERS = 64
MAX_POOL_BUFFERS = 16
# The size of the KfcMsg that a SoC with separate cube cores keeps at the end of UB.
_MESSAGE_BYTES = 128


class Supplier(ABC):
    """Gives memory to at most `slots` buffers, and to pools."""

    def __init__(self, core: Core, name: str, slots: int) -> None:
        self.name = name
        self._core = core
        self._slots = slots
        self._used_slots = 0
        self._queues: list[Queue] = []

    @abstractmethod
    def arena(self, space: Space) -> Arena:
        """Where its buffers in that memory come from."""

    def plain_buffer(self, space: Space, name: str, size: int) -> Region:
        arena = self.arena(space)
        claim = self._claim(arena, name, 1, size)
        return Region(arena.storage, claim.start, claim.start + claim.size, name, site=claim.site)

    def fill_queue(self, space: Space, queue: Queue, count: int, size: int) -> None:
        arena = self.arena(space)
        claim = self._claim(arena, queue.name, count, size)
        queue.release_events()
        queue.give(arena.storage, claim)
        if queue not in self._queues:
            self._queues.append(queue)
        self._check_event_ids(queue)

    def fill_pool(self, pool: "Pool", size: int, shared: "Pool | None") -> None:
        """Give `pool` memory of its own, or all that `shared` has."""
        core = self._core
        if size <= 0:
            core.fail(Kind.BAD_PARAMETER, f"{pool.name} asks for {size} bytes")
        if shared is None:
            claim = self.arena(pool.space).claim(pool.name, 1, size)
            pool.place(claim.start, claim.start + claim.size)
            return
        under = shared.arena(pool.space)
        if whole_blocks(size) > under.stop - under.start:
            core.fail(
                Kind.CAPACITY,
                f"{pool.name} asks for {size} bytes of {shared.name}, which has "
                f"{under.stop - under.start}",
                "set up the larger pool first, and let the smaller one share it",
            )
        pool.place(under.start, under.stop)

    def release_buffers(self) -> None:
        """Wait for the flags that freed buffers have left set, and forget every buffer."""
        for queue in self._queues:
            queue.release_events()
        self._queues.clear()
        self._used_slots = 0

    def report_leaks(self) -> None:
        for queue in self._queues:
            queue.report_leaks()

    def _claim(self, arena: Arena, name: str, count: int, size: int) -> Claim:
        self._used_slots += count
        if self._used_slots > self._slots:
            self._core.fail(
                Kind.CAPACITY,
                f"this makes {self._used_slots} buffers, and {self.name} holds {self._slots}",
                "init_buffer takes the number of buffers first, then their length in bytes"
                if count > size
                else "merge small buffers into one and slice it",
            )
        return arena.claim(name, count, size)

    def _check_event_ids(self, added: Queue) -> None:
        sharing = [q for q in self._queues if q.backward is added.backward and q.holds_ids]
        count, limit = sum(len(q.buffers) for q in sharing), self._core.launch.rules.event_ids
        if count > limit:
            budget = "; ".join(f"{queue.name} {len(queue.buffers)}" for queue in sharing)
            self._core.fail(
                Kind.CAPACITY,
                f"{count} buffers each need an id of {added.backward.name} while free, but "
                f"{self._core.launch.soc.name} has {limit}: {budget}",
                "use fewer buffers at this position, or merge queues and slice their tensors",
            )


class Pipeline(Supplier):
    """Packs buffers from address 0 of each memory."""

    def __init__(self, core: Core) -> None:
        super().__init__(core, "a TPipe", MAX_BUFFERS)
        # The buffers that the compiler has placed, by where the kernel asks for them.
        self.automatic: dict[object, Region] = {}
        self.pools: list[Pool] = []
        self._arenas: dict[Space, Arena] = {}
        self._open = False
        core.at_exit.append(self.close)

    @property
    def is_open(self) -> bool:
        """Whether the kernel has a TPipe."""
        return self._open

    def open(self) -> None:
        self._open = True
        for pipes, count in self._core.kind.preset_events.items():
            for _ in range(count):
                self._core.events[pipes].post()

    def arena(self, space: Space) -> Arena:
        if space not in self._arenas:
            self._arenas[space] = Arena.whole(self._core, space)
        return self._arenas[space]

    def stack(self) -> tuple[int, int]:
        """The start and stop of the stack buffer: all of UB that has not been given out."""
        arena = self.arena(Space.UB)
        reserves = self._core.launch.chip.has("pop_stack_buffer", "message_reserved")
        return arena.next, arena.stop - _MESSAGE_BYTES * reserves

    def reset(self) -> None:
        """Forget every buffer. Nothing waits for the instructions that still use them."""
        self._release()
        self._core.state(Registers).initialize()
        self.open()

    def close(self) -> None:
        if self._open:
            for supplier in (*self.pools, self):
                supplier.report_leaks()
            self._release()
            self._core.barrier()

    def _release(self) -> None:
        core = self._core
        for supplier in (*self.pools, self):
            supplier.release_buffers()
        if self._open:
            for pipes, count in core.kind.preset_events.items():
                for flag in range(count):
                    core.events[pipes].consume(flag)
        for event in core.events.values():
            event.release_all_ids()
        self.automatic.clear()
        self._arenas.clear()
        self._open = False


class Pool(Supplier):
    """A stretch of one memory that is laid out by itself."""

    def __init__(self, core: Core, space: Space, slots: int) -> None:
        super().__init__(core, "a TBufPool", slots)
        self.space = space
        self._arena: Arena | None = None
        self._was_reset = False
        core.state(Pipeline).pools.append(self)

    def place(self, start: int, stop: int) -> None:
        self._arena = Arena(self._core, self._core.storage(self.space), start, stop, self.name)

    def arena(self, space: Space) -> Arena:
        core = self._core
        if space is not self.space:
            message = f"{self.name} lies in {self.space}, and cannot serve a position in {space}"
            core.fail(Kind.BAD_PARAMETER, message)
        if self._arena is None:
            hint = "call init_buf_pool for it first"
            if not self._was_reset:
                message = f"{self.name} is used before it has memory"
                core.fail(Kind.BAD_PARAMETER, message, hint, vendor_code="ErrorBuffer4")
            # Ascend C zeroes the pool's address and length, and only a debug build then objects.
            message = f"{self.name} was reset, so its buffers now start at address 0 of {space}"
            core.report(Kind.NOT_PORTABLE, message, hint)
            self._arena = Arena.whole(core, space)
        return self._arena

    def reset(self) -> None:
        self.release_buffers()
        self._arena, self._was_reset = None, True
