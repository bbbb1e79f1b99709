"""Estimates when each instruction of a launch would run. docs/profiling.md has the model."""

from collections.abc import Callable
from heapq import heappop, heappush
from typing import NamedTuple

from npucore.contract.hardware import Pipe, Space
from npucore.contract.launch import CoreView, LaunchView
from npucore.contract.observer import CoreObserver, Observer
from npucore.contract.rates import Rates
from npucore.profile._cores import CoreTimer
from npucore.profile._costs import Traffic
from npucore.profile._pipes import Record
from npucore.profile._timeline import Budget, Timeline


class _Block(NamedTuple):
    """A block on the chip: since when, and which of the chip's places it has."""

    start: float
    place: int
    timers: dict[CoreView, CoreTimer]


class LaunchTimer(Observer):
    """Calls `done` as the launch ends, with at most `limit` slices and as many arrows."""

    def __init__(
        self, launch: LaunchView, rates: Rates, done: Callable[[Timeline], None], limit: int
    ) -> None:
        self._launch = launch
        self._done = done
        self._record = Record(rates, limit)
        self._blocks: dict[int, _Block] = {}
        # The places that blocks have left, each after the time from which it is free.
        self._free: list[tuple[float, int]] = []
        self._end = 0.0
        self._budgets: dict[str, Budget] = {}

    def watch(self, core: CoreView) -> CoreObserver:
        plan, blocks = self._launch.plan, self._launch.spec.blocks
        if core.block not in self._blocks:
            self._blocks[core.block] = self._admit(core.block)
        block = self._blocks[core.block]
        alike = [slot for slot in plan.slots if slot.kind is core.kind]
        this_round = min(
            plan.resident_blocks, blocks - core.block + core.block % plan.resident_blocks
        )
        traffic = Traffic(
            self._record.rates, block.start, this_round * len(alike), blocks * len(alike)
        )
        name = f"{alike[0].prefix}_{block.place * core.task_ratio + core.sub_block}"
        block.timers[core] = timer = CoreTimer(
            self._launch, core, name, block.start, self._record, traffic
        )
        cube = next((t for c, t in block.timers.items() if Pipe.M in c.kind.pipes), None)
        for member, client in block.timers.items():
            if Pipe.M not in member.kind.pipes:
                client.server = cube
        return timer

    def finish(self, error: BaseException | None) -> None:
        for number in list(self._blocks):
            self._retire(number)
        record = self._record
        slices = record.slices.items()
        self._done(
            Timeline(
                name=self._launch.spec.kernel,
                soc=self._launch.soc.name,
                duration=self._end / self._record.rates.clock_mhz,
                slices=slices,
                arrows=record.arrows.items(),
                busy=dict(record.busy),
                waits=dict(record.waits),
                budgets=[self._budgets[space] for space in Space if space in self._budgets],
                dropped=record.count - len(slices),
                failed=error is not None,
            )
        )

    def _admit(self, number: int) -> _Block:
        """A surplus block starts where and when an earlier one has ended."""
        if number < self._launch.plan.resident_blocks:
            return _Block(0, number, {})
        for other, block in list(self._blocks.items()):
            if all(timer.finished for timer in block.timers.values()):
                self._retire(other)
        return _Block(*heappop(self._free), {})

    def _retire(self, number: int) -> None:
        block = self._blocks.pop(number)
        # An interrupt can come before a block has its first core.
        end = max((timer.end for timer in block.timers.values()), default=block.start)
        heappush(self._free, (end, block.place))
        self._end = max(self._end, end)
        for timer in block.timers.values():
            timer.finish()
            for budget in timer.buffers.budgets(self._launch.memory_map.sizes):
                if budget.used > self._budgets.setdefault(budget.space, budget).used:
                    self._budgets[budget.space] = budget
