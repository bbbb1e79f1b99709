"""Times one core's instructions and ordering edges as they happen, in cycles."""

from collections import defaultdict
from math import ceil

from npucore.contract.hardware import Pipe, Space
from npucore.contract.instructions import Flow, Instruction, TracedEffect
from npucore.contract.launch import CoreView, LaunchView
from npucore.contract.observer import Claim, CoreObserver, LineEvent, LineMove
from npucore.contract.operands import Region, Storage
from npucore.contract.products import Product, TiledProduct
from npucore.profile import _costs as costs
from npucore.profile._budgets import BufferUse
from npucore.profile._costs import Traffic
from npucore.profile._pipes import Details, Flag, PipeClock, PipeSchedule, Record
from npucore.profile._timeline import Track

# A loop that reads more places than this is not polling them.
_POLLED_PLACES = 256


class CoreTimer(CoreObserver):
    """The scalar unit issues to pipes that work side by side, and runs ahead until it must wait."""

    def __init__(
        self,
        launch: LaunchView,
        core: CoreView,
        name: str,
        start: float,
        record: Record,
        traffic: Traffic,
    ) -> None:
        self._launch, self._core = launch, core
        self._rates, self._record = record.rates, record
        self._name = name
        self._traffic = traffic
        depth = ceil(self._rates.queue_depth)
        self._clocks = [PipeClock(record, name, pipe, start, depth) for pipe in Pipe]
        self._scalar = self._clocks[Pipe.S]
        self._own = [self._clocks[pipe] for pipe in core.kind.pipes | {Pipe.S}]
        synced = core.kind.auto_synced if launch.spec.auto_sync else frozenset()
        self._synced = [[first for first, then in synced if then is pipe] for pipe in Pipe]
        # Where the scalar unit's unbroken run of issuing began, if it is in one.
        self._issuing: float | None = None
        self._latest: Instruction | None = None
        # The polling loops that it is in, and the places that they have read since any real work.
        self._polling = 0
        self._polled: set[tuple[Storage, int]] = set()
        self._idle = False
        # From the start of the last read of global memory until a test can use its value.
        self._read_cycles = 0.0
        # When a Matmul object began to load the operands of its next product.
        self._loading: float | None = None
        self._schedules: defaultdict[Pipe, PipeSchedule] = defaultdict(PipeSchedule)
        # The cube core that does this core's products, if that is another.
        self.server: CoreTimer | None = None
        self.buffers = BufferUse()
        self.finished = False

    @property
    def end(self) -> float:
        return max(max(clock.ready, clock.done) for clock in self._clocks)

    def before(self, instruction: Instruction) -> None:
        pipe = instruction.pipe
        clock, scalar = self._clocks[pipe], self._scalar
        self._latest = instruction
        if self._polling and self._polls_again(instruction):
            return
        # The call that borrows this memory is timed by its other instructions.
        if instruction.flow is Flow.SPOIL and pipe is not Pipe.V:
            return
        if self.buffers.unsized:
            self.buffers.touch(instruction)
        for earlier in self._synced[pipe]:
            now = max(clock.ready, scalar.ready)
            if (done := self._clocks[earlier].last_conflict(instruction, now)) > now:
                clock.hold(done, scalar.ready, instruction.site)
        began = max(clock.ready, scalar.ready)
        if pipe is Pipe.S:
            self._scalar_work(instruction)
        else:
            self._issue(clock)
            began = max(began, scalar.ready)
            self._pipe_work(clock, instruction)
            clock.recent.append((clock.done, instruction))
        if _reads_global_memory(instruction):
            self._read_cycles = (
                clock.done - began + self._rates.scalar_cycles * (pipe is not Pipe.S)
            )

    def signal(self, pipe: Pipe) -> Flag:
        return self._clocks[pipe].flag(self._scalar.ready)

    def wait(self, pipe: Pipe, token: Flag) -> None:
        self._clocks[pipe].follow(token, self._scalar.ready, self._core.site)

    def barrier(self, pipe: Pipe | None) -> None:
        clock = self._scalar if pipe is None else self._clocks[pipe]
        clock.hold(self._drained(pipe).time, self._scalar.ready, self._core.site)

    def send(self, pipe: Pipe | None) -> Flag:
        flag = self._drained(pipe)
        return flag._replace(time=flag.time + self._rates.message_cycles)

    def receive(self, token: Flag) -> None:
        self.wait(Pipe.S, token)

    def begin_polling(self, primed: bool) -> None:
        self._polling += 1
        self._forget_polls()

    def end_polling(self) -> None:
        self._polling = max(self._polling - 1, 0)
        self._forget_polls()

    def mark(self, region: Region) -> Flag:
        """When other cores can see what the latest instruction wrote."""
        assert self._latest is not None
        if isinstance(self._latest.effect, LineMove):
            return self._scalar.flag(self._scalar.ready + self._rates.latency.get(Pipe.MTE3, 0))
        return self.signal(self._latest.pipe)

    def saw_flag(self, write: Flag, start: int, stop: int) -> None:
        """The read that sees a flag starts only once the write has landed."""
        if (seen := write.time + self._read_cycles) > self._scalar.ready:
            self.wait(Pipe.S, write._replace(time=seen))

    def finish(self) -> None:
        self._stop_issuing()
        self.finished = True
        # These hold the core's memories.
        self._latest = None
        for clock in self._clocks:
            clock.recent.clear()

    def claimed(self, space: Space, claim: Claim) -> None:
        if space in self._core.kind.spaces:
            self.buffers.claim(space, claim)

    def multiplied(self, work: TiledProduct) -> None:
        """A Matmul object's further loads and its products, which overlap along k."""
        rates, cube = self._rates, self.server or self
        clock = self._clocks[Pipe.FIX if self.server else Pipe.MTE2]
        product, (base_m, base_n, base_k) = work.product, work.base
        m, n, k = product[:3]
        across, down = ceil(n / base_n), ceil(m / base_m)
        began = max(clock.ready, self._scalar.ready) if self._loading is None else self._loading
        self._loading = None
        room = self._launch.memory_map.sizes.get(Space.L1, 0) / 2
        for operand, uses in ((work.a, across), (work.b, down)):
            if operand and uses > 1 and costs.size(operand) > room:
                again = costs.size(operand) * (uses - 1)
                rate = costs.path_rate(rates, Space.GM, Space.L1)
                length = cube._traffic.stop(clock.done, operand, again, rate) - clock.done
                self._book(clock, Pipe.MTE2, work.name, clock.done, length, {"bytes": again})
        loaded, steps = max(began, clock.done), across * down * ceil(k / base_k)
        a_bytes, b_bytes = (product.element.bytes_for(side * k) for side in (m * across, n * down))
        feeding = a_bytes / costs.path_rate(rates, Space.L1, Space.L0A)
        feeding += b_bytes / costs.path_rate(rates, Space.L1, Space.L0B)
        stages = (Pipe.MTE1, feeding), (Pipe.M, costs.product_cycles(rates, product))
        start, stop = began, loaded
        for pipe, length in stages:
            # A stage starts one step after the stage before it, and ends one step after it.
            earliest = max(start + (stop - start) / steps, stop + length / steps - length)
            start = self._book(clock, pipe, work.name, earliest, length, _sides(product))
            stop = start + length

    def _polls_again(self, instruction: Instruction) -> bool:
        """Whether it is part of an idle round. How many there are depends on the cores' order."""
        if len(self._polled) >= _POLLED_PLACES:
            self._forget_polls()
        elif _reads_global_memory(instruction):
            place = instruction.reads[0].storage, instruction.reads[0].start
            self._idle = place in self._polled
            self._polled.add(place)
        elif instruction.pipe is not Pipe.S or instruction.writes:
            self._forget_polls()
        return self._idle

    def _forget_polls(self) -> None:
        self._polled.clear()
        self._idle = False

    def _drained(self, pipe: Pipe | None) -> Flag:
        clocks = self._own if pipe is None else [self._clocks[pipe]]
        now = self._scalar.ready
        last = max(clocks, key=lambda clock: clock.done)
        return last.flag(max(now, *(clock.ready for clock in clocks)))

    def _issue(self, clock: PipeClock) -> None:
        scalar = self._scalar
        start = scalar.ready
        if len(clock.recent) == clock.recent.maxlen:
            start = max(start, clock.recent[0][0])
        if start > scalar.done:
            self._stop_issuing()
        if self._issuing is None:
            self._issuing = start
        scalar.resume(scalar.track, start)
        scalar.ready = scalar.done = scalar.stopped = start + self._rates.issue_cycles
        scalar.shown = scalar.track

    def _stop_issuing(self) -> None:
        if self._issuing is not None:
            self._record.work(self._scalar.track, "issue", (self._issuing, self._scalar.done), None)
            self._issuing = None

    def _scalar_work(self, instruction: Instruction) -> None:
        rates, scalar, move = self._rates, self._scalar, instruction.effect
        cycles = rates.scalar_cycles
        if isinstance(move, LineMove):
            cycles = rates.latency.get(Pipe.MTE2, 0) if move.event is LineEvent.FETCH else 0
        if cycles:
            self._stop_issuing()
            start = scalar.ready
            scalar.ready += cycles
            scalar.run(instruction, start, scalar.ready, None)

    def _pipe_work(self, clock: PipeClock, instruction: Instruction) -> None:
        pipe, rates = instruction.pipe, self._rates
        start = max(clock.ready, self._scalar.ready)
        served = self.server is not None and pipe not in self._core.kind.pipes
        if served:
            pipe = Pipe.FIX if instruction.writes else Pipe.MTE2
        elif pipe in self._schedules:
            start = max(start, self._schedules[pipe].free)
        stop, details = self._stop(instruction, start, self.server if served else None)
        # Only a Matmul object loads into no buffer. It has all a product's loads in flight at once.
        loads = not instruction.writes and pipe in (Pipe.MTE2, Pipe.MTE3)
        latency = 0 if loads and self._loading is not None else rates.latency.get(pipe, 0)
        if served:
            start = self._book(
                clock, pipe, instruction.name, start, stop - start + latency, details
            )
        else:
            clock.ready = stop
            clock.run(instruction, start, stop + latency, details)
        if loads and self._loading is None:
            self._loading = start

    def _stop(
        self, instruction: Instruction, start: float, server: "CoreTimer | None"
    ) -> tuple[float, Details]:
        """When the pipe is through with an instruction, and the facts that decide it."""
        rates, pipe = self._rates, instruction.pipe
        operands = instruction.writes[:1] + instruction.reads
        if product := instruction.product:
            return start + costs.product_cycles(rates, product), _sides(product)
        # Sums that are relayed to L0C have had their time, when the operands were multiplied.
        relayed = isinstance(instruction.effect, TracedEffect) and instruction.effect.relays
        if not operands or (pipe is Pipe.M and relayed):
            return start, {}
        details: Details = {"bytes": costs.size(operands[0])}
        if pipe in (Pipe.V, Pipe.M):
            return start + costs.vector_cycles(rates, instruction), details
        rate = costs.path_rate(rates, *costs.ends(instruction))
        in_gm = [access for access in operands if access.storage.space is Space.GM]
        if not in_gm:
            return start + costs.size(operands[0]) / rate, details
        for access in in_gm:
            start = (server or self)._traffic.stop(start, access, costs.moved(access), rate)
        return start, {"bytes": sum(map(costs.size, in_gm))}

    def _book(
        self,
        clock: PipeClock,
        pipe: Pipe,
        name: str,
        earliest: float,
        length: float,
        details: Details,
    ) -> float:
        """Put a Matmul object's work on a pipe of its cube core, and `clock` behind it."""
        cube = self.server or self
        host = cube._clocks[pipe]
        start = cube._schedules[pipe].book(max(earliest, host.done, host.ready), length)
        track = Track(cube._name, pipe.name)
        clock.show(track, name, (start, start + length), self._core.site, details)
        clock.ready = clock.done
        return start


def _sides(product: Product) -> Details:
    return {"m": product.m, "n": product.n, "k": product.k}


def _reads_global_memory(instruction: Instruction) -> bool:
    return bool(instruction.reads) and instruction.reads[0].storage.space is Space.GM
