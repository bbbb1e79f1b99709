"""A core's TPipe and its pools: the owners of its buffers, queues and event ids."""

from abc import ABC, abstractmethod
from functools import partial
from itertools import accumulate
from weakref import WeakSet

from npucore.ascendc.buffers.arena import Arena, budget, limit_claims, lines_of
from npucore.ascendc.buffers.event_budget import EventBudget
from npucore.ascendc.buffers.placement import FixedRegions
from npucore.ascendc.buffers.positions import local_space
from npucore.ascendc.buffers.queues import InPlaceQueue, Queue, TBuf
from npucore.ascendc.enums import HardEvent, TPosition
from npucore.ascendc.printing import debugger_only
from npucore.ascendc.sync import EVENT_PIPES
from npucore.ascendc.system import init_soc_state
from npucore.ascendc.tensors import LocalTensor, Traits
from npucore.contract.features import Feature
from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import Space
from npucore.contract.layout import whole_blocks
from npucore.contract.observer import Claim
from npucore.contract.operands import Region, Storage
from npucore.machine.cache import ScalarCache
from npucore.machine.core import Core, current_core
from npucore.machine.events import Event

_MAX_BUFFERS = 64
_MAX_POOL_BUFFERS = 16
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

    def init_buffer(self, buf: TBuf, size: int) -> None:
        claim = self._claim(buf.space, buf.name, 1, size, buf)
        (buf.region,) = self.arena(buf.space).regions(claim)

    def init_queue(self, queue: Queue, count: int, size: int) -> None:
        """InitBuffer for a queue: `count` buffers of `size` bytes."""
        core = self._core
        if count > max(size, self._slots):
            core.fail(
                Kind.CAPACITY,
                f"{queue.name} asks for {count} buffers, and {self.name} holds {self._slots}",
                "[[init_buffer]] takes the number of buffers first, then their length in bytes",
            )
        claim = self._claim(queue.space, queue.name, count, size, queue)
        queue.release_events()
        # Past the last slot, the number of buffers is the fault to name.
        if self._used_slots <= self._slots:
            core.state(TPipe).event_budget(queue.backward).add(queue, claim)
        queue.give(self.arena(queue.space).regions(claim))

    def init_buf_pool(self, pool: "TBufPool", size: int, shared: "TBufPool | None") -> None:
        """Give `pool` memory of its own, or all that `shared` has."""
        core = self._core
        if size <= 0:
            core.refuse(f"{pool.name} asks for {size} bytes")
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
            core.report(Kind.NOT_PORTABLE, message, "do not set up an unused buffer")
        self._claims.append(claim)
        self._used_slots += count
        if first <= self._slots < self._used_slots:
            core.launch.reporter.defer(core, partial(self._fail, self._claims), fatal=True)
        limit_claims(core, self._claims)
        if tenant is not None:
            self._tenants[tenant], tenant.supplier = (claim, first), self
            core.state(TPipe).served.add(tenant)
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
            "call [[init_buffer]] once for each buffer, outside the loop"
            if len({(claim.name, claim.site) for claim in claims}) * 2 < len(claims)
            else "merge small buffers into one and slice it",
            locations=lines_of(self._core, misfits),
        )


class TPipe(Supplier):
    """Packs buffers from address 0 of each memory.

    Each core has one, as `core.state(TPipe)`, whether or not its kernel has called `construct`.
    """

    def __init__(self, core: Core) -> None:
        super().__init__(core, "a TPipe", _MAX_BUFFERS)
        # The buffers that the compiler has placed, by where the kernel asks for them.
        self.automatic: dict[object, Region] = {}
        self.pools: list[TBufPool] = []
        # Every queue that it or a pool has given memory to.
        self.served: WeakSet[Queue] = WeakSet()
        # The pools' buffers that have been used since their pool's last reset.
        self.pooled: dict[TBufPool, list[Claim]] = {}
        self._fixed = core.state(FixedRegions)
        self._arenas = self._fixed.piped
        self._budgets: dict[Event, EventBudget] = {}
        # The TBufs' memory, and memory that the kernel may still hold but the TPipe counts as free.
        self._plain: list[Region] = []
        self._loose: list[Region] = []
        # Whether it is between its construction or `init`, and its `destroy`.
        self.is_open = False
        # The front end's object for it.
        self.handle: object = None
        core.at_exit.append(self._end)

    def construct(self, handle: object) -> None:
        if self.handle is not None:
            message = "a kernel has one TPipe, and this is its second"
            self._core.refuse(message, "[[get_tpipe_ptr]]() gives the first")
        self.handle = handle
        init_soc_state()
        self.init()

    def get_base_addr(self, logic_pos: TPosition) -> int:
        local_space(self._core, logic_pos)
        debugger_only("[[get_base_addr]]")
        return 0

    def alloc_event_id(self, event: HardEvent) -> int:
        return self._core.events[EVENT_PIPES[event]].reserve_id()

    def fetch_event_id(self, event: HardEvent) -> int:
        return self._core.events[EVENT_PIPES[event]].free_id()

    def release_event_id(self, event_id: int, event: HardEvent) -> None:
        self._core.events[EVENT_PIPES[event]].release_id(event_id)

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
        reserves = self._core.chip.offers(Feature.MESSAGE_RESERVED, "pop_stack_buffer")
        return arena.next, arena.stop - _MESSAGE_BYTES * reserves

    def pop_stack_buffer(self, tensor: LocalTensor, pos: TPosition, name: str | None) -> None:
        core = self._core
        if local_space(core, pos) is not Space.UB:
            core.refuse(f"the stack buffer is in UB, and {pos.name} is not")
        start, stop = self.stack()
        if not (self.is_open or self.automatic):
            core.report(
                Kind.BAD_PARAMETER,
                "[[pop_stack_buffer]] asks the kernel's TPipe what is free, and there is none",
                "make a TPipe first, or place the tensor by its address",
            )
        if start >= stop:
            core.fail(
                Kind.CAPACITY,
                f"[[pop_stack_buffer]] finds no room: buffers take {start} of {stop} bytes of UB",
                "use smaller tiles or fewer buffers",
            )
        self._displace(Space.UB, start, stop)
        name = name or "the stack buffer"
        region = Region(core.storage(Space.UB), start, stop, name, site=core.site)
        self._loose.append(region)
        tensor.place(region, start, Traits(pos))

    def add_automatic(self, key: object, name: str, size: int) -> Region:
        """A buffer in UB that a compiler places. The first comes with a TPipe of its own."""
        if not self.automatic:
            init_soc_state()
        claim = self._claim(Space.UB, name, 1, size, None)
        (self.automatic[key],) = self.arena(Space.UB).regions(claim)
        return self.automatic[key]

    def init_buffer(self, buf: TBuf, size: int) -> None:
        super().init_buffer(buf, size)
        if size and buf.region:
            self._plain.append(buf.region)

    def init(self) -> None:
        """Forget every buffer and id, and wait for nothing. It is meant to follow `destroy`."""
        core, presets = self._core, self._core.kind.preset_events
        if self.is_open and (presets or any(queue.posted() for queue in self.queues)):
            core.report(
                Kind.FLAG_MISUSE,
                "[[init]] forgets the TPipe's event ids while their flags are still set, so they "
                "are set again or never cleared",
                "call [[destroy]] first, or call [[reset]] instead; a new TPipe needs no [[init]]",
            )
            self._lower_presets()
        self._forget("init")
        self.is_open = True
        for pipes, count in presets.items():
            core.events[pipes].remedies.clear()
            for _ in range(count):
                core.events[pipes].post()

    def reset(self) -> None:
        """Forget every buffer and id. Nothing waits for the instructions that still use them."""
        core = self._core
        self._forget("reset")
        init_soc_state()
        # Ascend C waits for neither of these kinds of flag, and gives their ids out again.
        for pipes, count in core.kind.preset_events.items():
            core.events[pipes].remedies |= dict.fromkeys(
                range(count),
                "a TPipe keeps this flag set, but its [[reset]] frees the id: call [[destroy]] "
                "and [[init]] instead of [[reset]]",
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
        if core.chip.rules.destroy_flushes:
            core.state(ScalarCache).flush_all()

    def _end(self) -> None:
        self._close()
        for queue in self.served:
            queue.dismantle()
        self.handle = None
        for table in (self._arenas, self._budgets, self.pools, self.pooled):
            table.clear()

    def _close(self) -> None:
        if self.is_open:
            for supplier in (*self.pools, self):
                for queue in supplier.queues:
                    queue.report_leaks()
                supplier.release_buffers()
            self._lower_presets()
            self.is_open = False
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
        # It still points into the TPipe's table of buffers, which later calls fill again.
        core, replaced = self._core, slot < self._used_slots
        core.report(
            Kind.USE_AFTER_FREE if replaced else Kind.NOT_PORTABLE,
            f"{claim.name} is used after the TPipe's [[{call}]] has taken its memory back"
            + ", so on a card it gives a buffer of a later [[init_buffer]]" * replaced,
            "call [[init_buffer]] for it again",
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


def get_tpipe_ptr() -> object:
    """The front end's object for the kernel's TPipe."""
    core = current_core()
    if (handle := core.state(TPipe).handle) is None:
        core.refuse("[[get_tpipe_ptr]] is called before the kernel has a TPipe")
    return handle


class TBufPool(Supplier):
    """A stretch of one memory that is laid out by itself."""

    def __init__(self, pos: TPosition, buf_id_size: int) -> None:
        core = current_core()
        super().__init__(core, "a TBufPool", buf_id_size)
        self.space = local_space(core, pos)
        if self.space not in (Space.UB, Space.L1):
            core.refuse(f"a TBufPool lies in UB or L1, but {pos.name} is in {self.space}")
        if not 1 <= buf_id_size <= _MAX_POOL_BUFFERS:
            core.refuse(f"[[buf_id_size]] is 1 to {_MAX_POOL_BUFFERS} buffers, not {buf_id_size}")
        self.parent: Supplier | None = None
        self._arena: Arena | None = None
        self._was_reset = False
        # The queues from before a reset, which later resets do not wait for.
        self._forgotten: set[Queue] = set()
        self._in_use = core.state(TPipe).pooled
        core.state(TPipe).pools.append(self)

    def place(self, storage: Storage, start: int, size: int) -> None:
        self._arena = Arena(self._core, storage, start, start + size, self.name)

    def arena(self, space: Space) -> Arena:
        core = self._core
        if space is not self.space:
            core.refuse(f"{self.name} lies in {self.space}, and cannot serve a position in {space}")
        if self._arena is None:
            hint = "call [[init_buf_pool]] for it first"
            if not self._was_reset:
                message = f"{self.name} is used before it has memory"
                core.fail(Kind.BAD_PARAMETER, message, hint, vendor_code="ErrorBuffer4")
            # Ascend C zeroes the pool's address and length, and only a debug build then objects.
            message = f"{self.name} was reset, so its buffers now start at address 0 of {space}"
            core.report(Kind.NOT_PORTABLE, message, hint)
            self._arena = Arena.whole(core, space)
        return self._arena

    def init_queue(self, queue: Queue, count: int, size: int) -> None:
        if isinstance(queue, InPlaceQueue):
            self._core.report(
                Kind.BAD_PARAMETER,
                f"{queue.name} has depth 0, and a TBufPool gives such a queue no event ids, so "
                "its [[alloc_tensor]] waits for a flag that nothing sets",
                "give the queue a depth of 1, or take its buffers from the TPipe",
            )
        super().init_queue(queue, count, size)

    def reset(self) -> None:
        """The reference lets the kernel come back to the buffers later."""
        for queue in self._forgotten:
            for event, flag in queue.posted():
                event.remedies[flag] = (
                    f"{self.name}.[[reset]] waits only for buffers that were set up since its "
                    f"last reset: call {queue.name}.[[free_all_event]]() before it"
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
                    f"call {pool.name}.[[reset]]() before you switch to a pool in the same memory",
                    locations=[core.locate(), core.locate(other.site, note="shares these bytes")],
                )
        self._in_use.setdefault(self, []).append(claim)
