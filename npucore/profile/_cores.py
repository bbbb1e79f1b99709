"""Times one core's instructions and ordering edges as they happen, in cycles."""

from collections import defaultdict
from dataclasses import dataclass
from math import ceil

from npucore.contract.hardware import Pipe, Space
from npucore.contract.instructions import Flow, Instruction
from npucore.contract.observer import Claim, CoreObserver, LineEvent, LineMove
from npucore.contract.operands import Access
from npucore.contract.products import Product, TiledProduct
from npucore.contract.rates import Rates
from npucore.isa.cube.registers import CubeRegisters
from npucore.machine.core import Core
from npucore.numerics.dtypes import FLOAT32
from npucore.profile import _costs as costs
from npucore.profile._budgets import Holdings
from npucore.profile._pipes import Flag, Lane
from npucore.profile._polls import Noticeboard, Spin
from npucore.profile._record import Record
from npucore.profile._server import Calendar
from npucore.profile._timeline import Track
from npucore.profile._traffic import Traffic

_Details = dict[str, object]


@dataclass(frozen=True)
class Shared:
    """What all the cores of a launch have in common."""

    rates: Rates
    record: Record
    board: Noticeboard


class CoreTimer(CoreObserver):
    """The scalar unit issues to pipes that work side by side, and runs ahead until it must wait."""

    def __init__(
        self, shared: Shared, core: Core, name: str, start: float, traffic: Traffic
    ) -> None:
        self._rates, self._record, self._board = shared.rates, shared.record, shared.board
        self._core = core
        self._name = name
        self._traffic = traffic
        depth = ceil(shared.rates.queue_depth)
        self._lanes = [Lane(shared.record, name, pipe, start, depth) for pipe in Pipe]
        self._scalar = self._lanes[Pipe.S]
        self._own = [self._lanes[pipe] for pipe in core.kind.pipes | {Pipe.S}]
        synced = core.kind.auto_synced if core.launch.spec.auto_sync else frozenset()
        self._synced = [[first for first, then in synced if then is pipe] for pipe in Pipe]
        # Where the scalar unit's unbroken run of issuing began, if it is in one.
        self._issuing: float | None = None
        self._polling = 0
        self._spin = Spin(shared.board)
        self._last_read: Access | None = None
        # When a Matmul object began to load the operands of its next product.
        self._loading: float | None = None
        self._calendars: defaultdict[Pipe, Calendar] = defaultdict(Calendar)
        # The cube core that does this core's products, if that is another.
        self.server: CoreTimer | None = None
        self.holdings = Holdings()
        self.finished = False

    @property
    def end(self) -> float:
        return max(max(lane.ready, lane.done) for lane in self._lanes)

    def before(self, instruction: Instruction) -> None:
        pipe = instruction.pipe
        lane, scalar = self._lanes[pipe], self._scalar
        if self._polling and self._spin.repeats(instruction):
            return
        # The call that borrows this memory is timed by its other instructions.
        if instruction.flow is Flow.SPOIL and pipe is not Pipe.V:
            return
        if self.holdings.unsized:
            self.holdings.touch(instruction)
        for earlier in self._synced[pipe]:
            now = max(lane.ready, scalar.ready)
            if (done := self._lanes[earlier].last_conflict(instruction, now)) > now:
                lane.hold(done, scalar.ready, instruction.site)
        for access in instruction.reads:
            if access.storage.space is Space.GM:
                self._last_read = access
                if self._polling:
                    self._poll(lane, access)
        if pipe is Pipe.S:
            self._scalar_work(instruction)
        else:
            self._issue(lane)
            self._pipe_work(lane, instruction)
            lane.recent.append((lane.done, instruction))
        for access in instruction.writes:
            if access.storage.space is Space.GM:
                self._board.write(access.storage, access.start, access.stop, self.signal(pipe))

    def signal(self, pipe: Pipe) -> Flag:
        return self._lanes[pipe].flag(self._scalar.ready)

    def wait(self, pipe: Pipe, token: Flag) -> None:
        self._lanes[pipe].follow(token, self._scalar.ready, self._core.site)

    def barrier(self, pipe: Pipe | None) -> None:
        lane = self._scalar if pipe is None else self._lanes[pipe]
        lane.hold(self._drained(pipe).time, self._scalar.ready, self._core.site)

    def send(self, pipe: Pipe | None) -> Flag:
        flag = self._drained(pipe)
        return flag._replace(time=flag.time + self._rates.message_cycles)

    def receive(self, token: Flag) -> None:
        self.wait(Pipe.S, token)

    def begin_polling(self, primed: bool) -> None:
        self._polling += 1
        self._spin.restart()
        if primed and self._last_read:
            self._poll(self._scalar, self._last_read)

    def end_polling(self) -> None:
        self._polling = max(self._polling - 1, 0)
        self._spin.restart()

    def finish(self) -> None:
        self._stop_issuing()
        self.finished = True
        # These hold the core's memories.
        for lane in self._lanes:
            lane.recent.clear()

    def claimed(self, space: Space, claim: Claim) -> None:
        if space in self._core.kind.spaces:
            self.holdings.claim(space, claim)

    def multiplied(self, work: TiledProduct) -> None:
        """A Matmul object's further loads and its products, which overlap along k."""
        rates, cube = self._rates, self.server or self
        lane = self._lanes[Pipe.FIX if self.server else Pipe.MTE2]
        product, (base_m, base_n, base_k) = work.product, work.base
        m, n, k = product[:3]
        across, down = ceil(n / base_n), ceil(m / base_m)
        began = max(lane.ready, self._scalar.ready) if self._loading is None else self._loading
        self._loading = None
        room = self._core.launch.memory_map.sizes.get(Space.L1, 0) / 2
        for operand, uses in ((work.a, across), (work.b, down)):
            if operand and uses > 1 and costs.size(operand) > room:
                again = costs.size(operand) * (uses - 1)
                rate = costs.path_rate(rates, Space.GM, Space.L1)
                length = cube._traffic.stop(lane.done, operand, again, rate) - lane.done
                self._book(lane, Pipe.MTE2, work.name, lane.done, length, {"bytes": again})
        loaded, steps = max(began, lane.done), across * down * ceil(k / base_k)
        a_bytes, b_bytes = (side * k * product.element.size for side in (m * across, n * down))
        feeding = a_bytes / costs.path_rate(rates, Space.L1, Space.L0A)
        feeding += b_bytes / costs.path_rate(rates, Space.L1, Space.L0B)
        stages = (Pipe.MTE1, feeding), (Pipe.M, costs.cube_cycles(rates, product))
        start, stop = began, loaded
        for pipe, length in stages:
            # A stage starts one step after the stage before it, and ends one step after it.
            earliest = max(start + (stop - start) / steps, stop + length / steps - length)
            start = self._book(lane, pipe, work.name, earliest, length, _sides(product))
            stop = start + length

    def _poll(self, lane: Lane, access: Access) -> None:
        for flag in self._board.read(access):
            if flag.track and flag.track.core != self._name and flag.time > lane.ready:
                lane.follow(flag, self._scalar.ready, self._core.site)

    def _drained(self, pipe: Pipe | None) -> Flag:
        lanes = self._own if pipe is None else [self._lanes[pipe]]
        now = self._scalar.ready
        last = max(lanes, key=lambda lane: lane.done)
        return last.flag(max(now, *(lane.ready for lane in lanes)))

    def _issue(self, lane: Lane) -> None:
        scalar = self._scalar
        start = scalar.ready
        if len(lane.recent) == lane.recent.maxlen:
            start = max(start, lane.recent[0][0])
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
            if move.event is LineEvent.WRITE_BACK:
                landed = scalar.flag(scalar.ready + rates.latency.get(Pipe.MTE3, 0))
                self._board.write(move.region.storage, move.start, move.stop, landed)
        if cycles:
            self._stop_issuing()
            start = scalar.ready
            scalar.ready += cycles
            self._show(scalar, instruction, start, scalar.ready, None)

    def _pipe_work(self, lane: Lane, instruction: Instruction) -> None:
        pipe, rates = instruction.pipe, self._rates
        start = max(lane.ready, self._scalar.ready)
        served = self.server is not None and pipe not in self._core.kind.pipes
        if served:
            pipe = Pipe.FIX if instruction.writes else Pipe.MTE2
        elif pipe in self._calendars:
            start = max(start, self._calendars[pipe].free)
        stop, details = self._stop(instruction, start, self.server if served else None)
        # Only a Matmul object loads into no buffer. It has all a product's loads in flight at once.
        loads = not instruction.writes and pipe in (Pipe.MTE2, Pipe.MTE3)
        latency = 0 if loads and self._loading is not None else rates.latency.get(pipe, 0)
        if served:
            start = self._book(lane, pipe, instruction.name, start, stop - start + latency, details)
        else:
            lane.ready = stop
            self._show(lane, instruction, start, stop + latency, details)
        if loads and self._loading is None:
            self._loading = start

    def _stop(
        self, instruction: Instruction, start: float, server: "CoreTimer | None"
    ) -> tuple[float, _Details]:
        """When the pipe is through with an instruction, and the facts that decide it."""
        rates, pipe = self._rates, instruction.pipe
        operands = instruction.writes[:1] + instruction.reads
        if pipe is Pipe.M and (shape := costs.mmad_shape(instruction)):
            element = instruction.reads[0].element
            hf32 = element is FLOAT32 and self._core.state(CubeRegisters).hf32
            product = Product(*shape, element, hf32)
            return start + costs.cube_cycles(rates, product), _sides(product)
        if not operands or (pipe is Pipe.M and instruction.name == "iterate"):
            return start, {}
        details: _Details = {"bytes": costs.size(operands[0])}
        if pipe in (Pipe.V, Pipe.M):
            return start + costs.vector_cycles(rates, instruction), details
        rate = costs.path_rate(rates, *costs.ends(instruction))
        far = [access for access in operands if access.storage.space is Space.GM]
        if not far:
            return start + costs.size(operands[0]) / rate, details
        for access in far:
            start = (server or self)._traffic.stop(start, access, costs.moved(access), rate)
        return start, {"bytes": sum(map(costs.size, far))}

    def _show(
        self,
        lane: Lane,
        instruction: Instruction,
        start: float,
        done: float,
        details: _Details | None,
    ) -> None:
        """Instructions in flight overlap, so each is shown from where the one before it ends."""
        start, done = max(start, lane.done), max(done, lane.done)
        lane.resume(lane.track, start)
        self._record.work(lane.track, instruction.name, (start, done), instruction.site, details)
        lane.done = lane.stopped = done
        lane.shown = lane.track

    def _book(
        self, lane: Lane, pipe: Pipe, name: str, earliest: float, length: float, details: _Details
    ) -> float:
        """Put a Matmul object's work on a pipe of its cube core, and `lane` behind it."""
        cube = self.server or self
        host = cube._lanes[pipe]
        start = cube._calendars[pipe].book(max(earliest, host.done, host.ready), length)
        stop, track = start + length, Track(cube._name, pipe.name)
        lane.resume(track, start)
        self._record.work(track, name, (start, stop), self._core.site, details)
        lane.ready = lane.done = max(lane.done, stop)
        lane.shown, lane.stopped = track, stop
        return start


def _sides(product: Product) -> _Details:
    return {"m": product.m, "n": product.n, "k": product.k}
