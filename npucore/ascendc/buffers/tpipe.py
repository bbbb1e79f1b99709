"""A core's TPipe and its pools: the owners of its buffers, queues and event ids."""

from abc import ABC, abstractmethod
from functools import partial
from itertools import accumulate

from npucore.ascendc.buffers.arena import Arena, budget, limit_claims, lines_of
from npucore.ascendc.buffers.event_budget import EventBudget
from npucore.ascendc.buffers.placement import FixedRegions
from npucore.ascendc.buffers.queues import InPlaceQueue, Queue
from npucore.contract.features import Feature
from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import Space
from npucore.contract.layout import whole_blocks
from npucore.contract.observer import Claim
from npucore.contract.operands import Region, Storage
from npucore.machine.cache import ScalarCache
from npucore.machine.core import Core
from npucore.machine.events import Event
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
        self._claims: list[Claim] = []
        # Its queues and TBufs, each with its claim and the first of its slots.
        self._tenants: dict[Queue, tuple[Claim, int]] = {}

    @abstractmethod
    def arena(self, space: Space) -> Arena:
        """Where its buffers in that memory come from."""

    def plain_buffer(
        self, space: Space, name: str, size: int, tenant: Queue | None = None
    ) -> Region:
        """One buffer with no events, perhaps for a TBuf."""
        return self.arena(space).regions(self._claim(space, name, 1, size, tenant))[0]

    def fill_queue(self, space: Space, queue: Queue, count: int, size: int) -> None:
        core = self._core
        if count > max(size, self._slots):
            core.fail(
                Kind.CAPACITY,
                f"{queue.name} asks for {count} buffers, and {self.name} holds {self._slots}",
                "init_buffer takes the number of buffers first, then their length in bytes",
            )
        claim = self._claim(space, queue.name, count, size, queue)
        queue.release_events()
        # Past the last slot, the number of buffers is the fault to name.
        if self._used_slots <= self._slots:
            core.state(Pipeline).event_budget(queue.backward).add(queue, claim)
        queue.give(self.arena(space).regions(claim))

    def fill_pool(self, pool: "Pool", size: int, shared: "Pool | None") -> None:
        """Give `pool` memory of its own, or all that `shared` has."""
        core = self._core
        if size <= 0:
            core.fail(Kind.BAD_PARAMETER, f"{pool.name} asks for {size} bytes")
        pool.parent = self
        if shared is None:
            claim = self._take(pool.space, pool.name, 1, size)
            pool.place(*self.arena(pool.space).memory_of(claim), claim.size)
            return
        under = shared.arena(pool.space)
        if whole_blocks(size) > under.stop - under.start:
            core.fail(
                Kind.CAPACITY,
                f"{pool.name} asks for {size} bytes of {shared.name}, which has "
                f"{under.stop - under.start}",
                "set up the larger pool first, and let the smaller one share it",
            )
        pool.place(under.storage, under.start, under.stop - under.start)

    @property
    def queues(self) -> list[Queue]:
        return [queue for queue in self._tenants if queue.supplier is self]

    def release_buffers(self) -> None:
        """Wait for the flags that freed buffers have left set, and forget every buffer."""
        for queue in self.queues:
            queue.release_events()
        self._tenants, self._claims, self._used_slots = {}, [], 0

    def _take(self, space: Space, name: str, count: int, size: int) -> Claim:
        return self.arena(space).claim(name, count, size)

    def _claim(self, space: Space, name: str, count: int, size: int, tenant: Queue | None) -> Claim:
        core, first = self._core, self._used_slots
        claim = self._take(space, name, count, size)
        if not size:
            message = f"{name} asks for 0 bytes; a debug build of Ascend C stops here"
            core.report(Kind.NOT_PORTABLE, message, "leave out the init_buffer of an unused buffer")
        self._claims.append(claim)
        self._used_slots += count
        if first <= self._slots < self._used_slots:
            core.launch.defer(core, partial(self._fail, self._claims), fatal=True)
        limit_claims(core, self._claims)
        if tenant is not None:
            self._tenants[tenant], tenant.supplier = (claim, first), self
            self._admit(tenant, claim)
        return claim

    def _admit(self, tenant: Queue, claim: Claim) -> None:
        tenant.before_next_use(None)

    def _fail(self, claims: list[Claim]) -> None:
        totals = list(accumulate(claim.count for claim in claims))
        misfits = (c for c, total in zip(claims, totals, strict=True) if total > self._slots)
        self._core.fail(
            Kind.CAPACITY,
            f"this makes {totals[-1]} buffers, and {self.name} holds {self._slots}: "
            f"{budget(claims, sizes=False)}",
            "call init_buffer once for each buffer, outside the loop"
            if len({(claim.name, claim.site) for claim in claims}) * 2 < len(claims)
            else "merge small buffers into one and slice it",
            locations=lines_of(self._core, misfits),
        )


class Pipeline(Supplier):
    """Packs buffers from address 0 of each memory."""

    def __init__(self, core: Core) -> None:
        super().__init__(core, "a TPipe", MAX_BUFFERS)
        # The buffers that the compiler has placed, by where the kernel asks for them.
        self.automatic: dict[object, Region] = {}
        self.pools: list[Pool] = []
        # The pools' buffers that have been used since their pool's last reset.
        self.pooled: dict[Pool, list[Claim]] = {}
        self._fixed = core.state(FixedRegions)
        self._arenas = self._fixed.piped
        self._budgets: dict[Event, EventBudget] = {}
        # The TBufs' memory, and memory that the kernel may still hold but the TPipe counts as free.
        self._plain: list[Region] = []
        self._loose: list[Region] = []
        self._open = False
        core.at_exit.append(self._end)

    @property
    def is_open(self) -> bool:
        """Whether the kernel has a TPipe."""
        return self._open

    def open(self) -> None:
        """TPipe's constructor."""
        self._core.state(Registers).initialize()
        self.init()

    def arena(self, space: Space) -> Arena:
        if space not in self._arenas:
            self._arenas[space] = Arena.whole(self._core, space)
        return self._arenas[space]

    def event_budget(self, event: Event) -> EventBudget:
        if event not in self._budgets:
            self._budgets[event] = EventBudget(self._core, event)
        return self._budgets[event]

    def stack(self) -> tuple[int, int]:
        """The start and stop of the stack buffer: all of UB that has not been given out."""
        arena = self.arena(Space.UB)
        reserves = self._core.launch.chip.offers(Feature.MESSAGE_RESERVED, "pop_stack_buffer")
        return arena.next, arena.stop - _MESSAGE_BYTES * reserves

    def pop_stack(self, name: str) -> Region:
        core, (start, stop) = self._core, self.stack()
        if not (self._open or self.automatic):
            core.report(
                Kind.BAD_PARAMETER,
                "pop_stack_buffer asks the kernel's TPipe what is free, and there is none",
                "make a TPipe first, or place the tensor by its address",
            )
        if start >= stop:
            core.fail(
                Kind.CAPACITY,
                f"pop_stack_buffer finds no room: the buffers take {start} of {stop} bytes of UB",
                "use smaller tiles or fewer buffers",
            )
        self._displace(Space.UB, start, stop)
        self._loose.append(Region(core.storage(Space.UB), start, stop, name, site=core.site))
        return self._loose[-1]

    def plain_buffer(
        self, space: Space, name: str, size: int, tenant: Queue | None = None
    ) -> Region:
        region = super().plain_buffer(space, name, size, tenant)
        if tenant is not None and size:
            self._plain.append(region)
        return region

    def init(self) -> None:
        """Forget every buffer and id, and wait for nothing. It is meant to follow `destroy`."""
        core, presets = self._core, self._core.kind.preset_events
        if self._open and (presets or any(queue.posted() for queue in self.queues)):
            core.report(
                Kind.FLAG_MISUSE,
                "init forgets the TPipe's event ids while their flags are still set, so they are "
                "set again or never cleared",
                "call destroy first, or call reset instead; a new TPipe needs no init",
            )
            self._lower_presets()
        self._forget("init")
        self._open = True
        for pipes, count in presets.items():
            core.events[pipes].remedies.clear()
            for _ in range(count):
                core.events[pipes].post()

    def reset(self) -> None:
        """Forget every buffer and id. Nothing waits for the instructions that still use them."""
        core = self._core
        self._forget("reset")
        core.state(Registers).initialize()
        # Ascend C waits for neither of these kinds of flag, and gives their ids out again.
        for pipes, count in core.kind.preset_events.items():
            core.events[pipes].remedies |= dict.fromkeys(
                range(count),
                "a TPipe keeps this flag set, but its reset frees the id: call destroy and init "
                "instead of reset",
            )
        for pool in self.pools:
            for queue in pool.queues:
                for event, flag in queue.posted():
                    event.remedies[flag] = f"reset {pool.name} before the TPipe"

    def destroy(self) -> None:
        """Wait for all work. Unlike the kernel's end, this leaves time to use a buffer again."""
        core = self._core
        self._drop_tenants("destroy")
        self._close()
        if core.launch.rules.destroy_flushes:
            core.state(ScalarCache).flush_all()

    def _end(self) -> None:
        queues = self._tenants
        self._close()
        # These form cycles. Left to the cycle collector, they slow down small blocks.
        for queue in queues:
            queue.dismantle()
        self._arenas.clear()
        self._budgets.clear()

    def _close(self) -> None:
        if self._open:
            for supplier in (*self.pools, self):
                for queue in supplier.queues:
                    queue.report_leaks()
                supplier.release_buffers()
            self._lower_presets()
            self._open = False
            self._core.barrier()

    def _lower_presets(self) -> None:
        for pipes, count in self._core.kind.preset_events.items():
            for flag in range(count):
                self._core.events[pipes].consume(flag)

    def _forget(self, call: str) -> None:
        self._drop_tenants(call)
        self.release_buffers()
        self._loose, self._plain = self._loose + self._plain, []
        for event in self._core.events.values():
            event.release_all_ids()
        for table in (self.automatic, self._arenas, self.pooled):
            table.clear()

    def _drop_tenants(self, call: str) -> None:
        for queue in self.queues:
            claim, slot = self._tenants[queue]
            queue.before_next_use(partial(self._report_dropped, claim, slot, call, self._core.site))

    def _report_dropped(self, claim: Claim, slot: int, call: str, site: Site) -> None:
        # It still points into the TPipe's table of buffers, which later calls fill anew.
        core, replaced = self._core, slot < self._used_slots
        core.report(
            Kind.USE_AFTER_FREE if replaced else Kind.NOT_PORTABLE,
            f"{claim.name} is used after the TPipe's {call} has taken its memory back"
            + ", so on a card it gives a buffer of a later init_buffer" * replaced,
            "call init_buffer for it again",
            locations=[core.locate(), core.locate(site, note="taken back here")],
        )

    def _take(self, space: Space, name: str, count: int, size: int) -> Claim:
        claim = super()._take(space, name, count, size)
        self._fixed.check_piped(space)
        if self._loose:
            # A TBuf that is set up again in the same place still matches its old tensors.
            self._displace(space, claim.start, claim.stop, but=(name, claim.start))
        return claim

    def _displace(self, space: Space, start: int, stop: int, but: object = None) -> None:
        loose, self._loose = self._loose, []
        for region in loose:
            if region.storage.space is not space or region.stop <= start or stop <= region.start:
                self._loose.append(region)
            elif (region.name, region.start) != but:
                region.displaced_at, region.generation.usable = self._core.site, False


class Pool(Supplier):
    """A stretch of one memory that is laid out by itself."""

    def __init__(self, core: Core, space: Space, slots: int) -> None:
        super().__init__(core, "a TBufPool", slots)
        self.space = space
        self.parent: Supplier | None = None
        self._arena: Arena | None = None
        self._was_reset = False
        # The queues from before a reset, which later resets do not wait for.
        self._forgotten: set[Queue] = set()
        self._in_use = core.state(Pipeline).pooled
        core.state(Pipeline).pools.append(self)

    def place(self, storage: Storage, start: int, size: int) -> None:
        self._arena = Arena(self._core, storage, start, start + size, self.name)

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

    def fill_queue(self, space: Space, queue: Queue, count: int, size: int) -> None:
        if isinstance(queue, InPlaceQueue):
            self._core.report(
                Kind.BAD_PARAMETER,
                f"{queue.name} has depth 0, and a TBufPool gives such a queue no event ids, so "
                "its alloc_tensor waits for a flag that nothing sets",
                "give the queue a depth of 1, or take its buffers from the TPipe",
            )
        super().fill_queue(space, queue, count, size)

    def reset(self) -> None:
        """The reference lets the kernel come back to the buffers later."""
        for queue in self._forgotten:
            for event, flag in queue.posted():
                event.remedies[flag] = (
                    f"{self.name}.reset waits only for buffers that were set up since its last "
                    f"reset: call {queue.name}.free_all_event() before it"
                )
        for queue in self.queues:
            self._admit(queue, self._tenants[queue][0])
        self._forgotten.update(self.queues)
        self.release_buffers()
        for pool in list(self._in_use):
            if pool is self or pool.parent is self:
                del self._in_use[pool]
        self._arena, self._was_reset = None, True

    def _admit(self, tenant: Queue, claim: Claim) -> None:
        tenant.before_next_use(partial(self._switch_to, claim))

    def _switch_to(self, claim: Claim) -> None:
        core = self._core
        for pool, claims in self._in_use.items():
            shared = (c for c in claims if c.start < claim.stop and claim.start < c.stop)
            if pool is not self and pool.space is self.space and (other := next(shared, None)):
                core.report(
                    Kind.NOT_PORTABLE,
                    f"{claim.name} of {self.name} lies on {other.name} of {pool.name}, which is "
                    "still in use",
                    f"call {pool.name}.reset() before you switch to a pool that shares its memory",
                    locations=[core.locate(), core.locate(other.site, note="shares these bytes")],
                )
        self._in_use.setdefault(self, []).append(claim)
