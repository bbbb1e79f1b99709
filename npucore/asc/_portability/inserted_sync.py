"""Works out where pyasc's insert_sync pass orders one pipe after another.

The pass enques a tensor after a call writes it, and deques it before its next use. That takes a
whole tensor from a queue. A LocalTensorAuto has a queue only if it is copied to or from GM.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from npucore.asc._portability.values import (
    UNKNOWN,
    Block,
    Group,
    Instance,
    Scope,
    Value,
    class_of,
)
from npucore.contract.findings import Site

# The positions of a TQue, or the two of a TQueBind.
Route = tuple[str, ...]

_COPIES = ("data_copy", "data_copy_pad", "load_data")
# The pass does not know that these write their first operand.
_OVERLOOKED = {
    "cast_deq", "repeat_reduce_sum", "brcb", "copy", "gather_mask", "transpose",
    "trans_data_to_5hd", "mrg_sort", "mrg_sort4", "proposal_concat", "proposal_extract",
    "rp_sort16", "sort", "sort32", "init_const_value", "load_data_with_sparse",
    "load_data_with_transpose", "load_image_to_local", "mmad", "mmad_with_sparse", "fixpipe",
    "adv.concat", "adv.rmsnorm",
}  # fmt: skip
# It knows these only with a list for a mask.
_REDUCTIONS = ("block_reduce_", "pair_reduce_", "whole_reduce_")


@dataclass(eq=False)
class Queue:
    # Empty for a LocalTensorAuto that gets no queue.
    route: Route = ()
    automatic: bool = False
    # The statements whose write is enqueued, and not yet dequeued.
    waiting: list[tuple[Site, Block]] = field(default_factory=list)
    # The blocks that hold a deque, and the uses that cannot see theirs.
    homes: list[Block] = field(default_factory=list)
    strays: list[Site] = field(default_factory=list)
    last_alloc: Block | None = None
    deques: list[tuple[Site, Block, bool]] = field(default_factory=list)


@dataclass(frozen=True)
class SyncPlan:
    """By statement: the queues that it passes a tensor through, and those that it allocates from.

    A statement that is not in `passes` could not be followed.
    """

    passes: dict[Site, set[Route]]
    allocates: dict[Site, set[Route]]


class SyncPlanner:
    def __init__(self) -> None:
        self._passes: dict[Site, list[Queue]] = {}
        self._allocates: dict[Site, list[Queue]] = {}
        self._queues: list[Queue] = []
        self.unknown: set[Site] = set()
        self._overlooking = False

    def used(self, tensor: Instance, site: Site, block: Block) -> None:
        queue = tensor.queue
        if not isinstance(queue, Queue) or self._overlooking:
            return
        if any(not block.lies_in(home) and not block.excludes(home) for home in queue.homes):
            queue.strays.append(site)
        for written, where in [each for each in queue.waiting if not block.excludes(each[1])]:
            queue.waiting.remove((written, where))
            self._passes[written].append(queue)
            home = where if block.lies_in(where) else block
            queue.homes += [home] * (home not in queue.homes)
            if not where.lies_in(home):
                queue.strays.append(site)

    def sliced(self, tensor: Instance, block: Block) -> None:
        """A slice is a use too, but the passes may move it out of the block of the write."""
        queue = tensor.queue
        for written, where in list(queue.waiting) if isinstance(queue, Queue) else ():
            self._passes[written].append(queue)
            if not block.lies_in(where):
                queue.waiting.remove((written, where))

    @contextmanager
    def overlooking(self, active: bool = True) -> Iterator[None]:
        """While this is active, no use of a tensor counts."""
        self._overlooking = active
        yield
        self._overlooking = False

    def called(self, site: Site, block: Block, name: str, given: Scope, result: Value) -> None:
        self._passes.setdefault(site, [])
        owner = given.get("self")
        queue = owner.queue if isinstance(owner, Instance) else None
        if isinstance(result, Instance) and name in ("TQue", "TQueBind", "LocalTensorAuto"):
            automatic = name == "LocalTensorAuto"
            result.queue = Queue(() if automatic else result.traits[:-1], automatic)
            self._queues.append(result.queue)
            if automatic:
                self._allocates.setdefault(site, []).append(result.queue)
        elif isinstance(result, Instance) and isinstance(queue, Queue) and "TQueBind." in name:
            result.queue = queue
            if name.endswith("deque"):
                queue.deques.append((site, block, False))
            else:
                queue.last_alloc = block
                queue.homes.clear()
                queue.waiting.clear()
                queue.deques[:] = [(at, where, True) for at, where, _ in queue.deques]
        elif isinstance(result, Instance) and "TQueBind." in name and queue is UNKNOWN:
            result.queue = UNKNOWN
        elif "dst" in given:
            self._written(site, block, name, given)

    def _written(self, site: Site, block: Block, name: str, given: Scope) -> None:
        dst, src = given["dst"], given.get("src")
        if name in _COPIES and isinstance(dst, Instance) and isinstance(src, Instance):
            if dst.kind == "GlobalTensor" and getattr(src.queue, "automatic", False):
                src.queue.route = ("VECOUT",)
            elif src.kind == "GlobalTensor" and getattr(dst.queue, "automatic", False):
                dst.queue.route = dst.queue.route or ("VECIN",)
            if UNKNOWN in (dst.queue, src.queue):
                self.unknown.add(site)
        listed = isinstance(given.get("mask"), Group)
        if name in _OVERLOOKED or (name.startswith(_REDUCTIONS) and not listed):
            return
        if class_of(dst) is None or getattr(dst, "queue", None) is UNKNOWN:
            self.unknown.add(site)
        elif isinstance(dst, Instance) and isinstance(dst.queue, Queue):
            dst.queue.waiting.append((site, block))

    def orphans(self) -> list[Site]:
        """The deques that cannot see their queue's last alloc_tensor, which takes their place."""
        return [
            site
            for queue in self._queues
            for site, block, earlier in queue.deques
            if earlier or queue.last_alloc is None or not block.lies_in(queue.last_alloc)
        ]

    def strays(self) -> list[Site]:
        """The first use of each tensor that lies outside the block of its deque."""
        return [site for queue in self._queues if queue.route for site in queue.strays[:1]]

    def plan(self) -> SyncPlan:
        def routes(by_site: dict[Site, list[Queue]]) -> dict[Site, set[Route]]:
            return {
                site: {queue.route for queue in queues if queue.route}
                for site, queues in by_site.items()
                if site not in self.unknown
            }

        return SyncPlan(routes(self._passes), routes(self._allocates))
