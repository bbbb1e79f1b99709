"""Gives a core the ordering that pyasc's insert_sync pass puts into a kernel."""

from npucore.asc._portability.inserted_sync import Route, SyncPlan
from npucore.ascendc.buffers.positions import pipes_between
from npucore.ascendc.enums import TPosition
from npucore.ascendc.kernel import Core, order_pipes
from npucore.contract.hardware import Pipe, PipePair
from npucore.contract.instructions import Instruction


class InsertedSync:
    """Where the plan does not know a statement, all pipes are ordered around it."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._plan = SyncPlan({}, {})

    def follow(self, plan: SyncPlan | None) -> None:
        self._plan = plan or self._plan
        self._core.add_watchpoint(self._before, self._after)

    def reuse(self) -> None:
        """A LocalTensorAuto takes its buffer again, so it waits until that has been freed."""
        routes = self._plan.allocates.get(self._core.site.bare)
        if routes is None:
            self._core.barrier()
        for source, destination in map(self._pipes, routes or ()):
            order_pipes(self._core, destination, source)

    def _before(self, instruction: Instruction) -> None:
        if instruction.site.bare not in self._plan.passes:
            self._core.barrier()
        elif instruction.pipe is Pipe.S:
            order_pipes(self._core, Pipe.V, Pipe.S)

    def _after(self, instruction: Instruction) -> None:
        routes = self._plan.passes.get(instruction.site.bare)
        if routes is None:
            self._core.barrier()
        elif instruction.pipe is Pipe.V:
            self._core.barrier(Pipe.V)
        elif instruction.pipe is Pipe.S:
            order_pipes(self._core, Pipe.S, Pipe.V)
        for route in routes or ():
            order_pipes(self._core, *self._pipes(route))

    def _pipes(self, route: Route) -> PipePair:
        return pipes_between(self._core, *(TPosition[name] for name in route))
