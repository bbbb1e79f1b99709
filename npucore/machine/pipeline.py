"""A core's TPipe: the owner of its buffers, queues and event ids."""

from npucore.contract.findings import Kind
from npucore.contract.hardware import Space
from npucore.contract.operands import Region
from npucore.machine.arena import Arena
from npucore.machine.core import Core
from npucore.machine.queues import Queue
from npucore.machine.registers import Resets

MAX_BUFFERS = 64


class Pipeline:
    """Packs buffers from address 0 of each memory."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._arenas: dict[Space, Arena] = {}
        self._queues: list[Queue] = []
        self._open = False
        core.at_exit.append(self.close)

    def open(self) -> None:
        self._open = True
        for pipes, count in self._core.kind.preset_events.items():
            for _ in range(count):
                self._core.events[pipes].post()

    def arena(self, space: Space) -> Arena:
        if space not in self._arenas:
            self._arenas[space] = Arena.whole(self._core, space)
        return self._arenas[space]

    def plain_buffer(self, arena: Arena, name: str, size: int) -> Region:
        claim = arena.claim(name, 1, size)
        self._check_buffer_count()
        return Region(arena.storage, claim.start, claim.start + claim.size, name)

    def fill_queue(self, arena: Arena, queue: Queue, count: int, size: int) -> None:
        claim = arena.claim(queue.name, count, size)
        self._check_buffer_count()
        queue.release_events()
        queue.give(arena.storage, claim)
        if queue not in self._queues:
            self._queues.append(queue)
        self._check_event_ids(queue)

    def reset(self) -> None:
        """Forget every buffer. Nothing waits for the instructions that still use them."""
        self._release()
        self._core.state(Resets).run()
        self.open()

    def close(self) -> None:
        if self._open:
            self._release()
            self._core.barrier()

    def _release(self) -> None:
        core = self._core
        for queue in self._queues:
            queue.release_events()
        if self._open:
            for pipes, count in core.kind.preset_events.items():
                for flag in range(count):
                    core.events[pipes].consume(flag)
        for event in core.events.values():
            event.release_all_ids()
        self._queues.clear()
        self._arenas.clear()
        self._open = False

    def _check_buffer_count(self) -> None:
        count = sum(claim.count for arena in self._arenas.values() for claim in arena.claims)
        if count > MAX_BUFFERS:
            self._core.fail(
                Kind.CAPACITY,
                f"this makes {count} buffers, and a TPipe holds {MAX_BUFFERS}",
                "merge small buffers into one and slice it",
            )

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
