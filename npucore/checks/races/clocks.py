"""The vector clocks of one core's pipes.

A launch numbers its instructions from 1, in the order in which they take effect. That number is
the stamp. A clock has one stamp per pipe: that instruction and the pipe's earlier ones are done.
"""

from npucore.contract.hardware import CoreKind, Pipe
from npucore.contract.observer import CoreObserver

Clock = list[int]

PIPES = len(Pipe)


class PipeClocks(CoreObserver):
    """Follows the happens-before edges within a core. Each clock changes in place."""

    def __init__(self, kind: CoreKind) -> None:
        # By pipe: what is done before its next instruction starts.
        self.clocks = [[0] * PIPES for _ in range(PIPES)]
        # Each pipe's latest instruction, and the pipes that have had one.
        self.issued: Clock = [0] * PIPES
        self.active: list[int] = []
        # Any other pipe shows work that another core does for this one, such as a Matmul.
        self._own_pipes = kind.pipes | {Pipe.S}
        # By pipe: the clocks that its waits move. S issues all instructions, so all wait with it.
        self._waiters = [[clock] for clock in self.clocks]
        self._waiters[Pipe.S] = [self.clocks[pipe] for pipe in self._own_pipes]

    def signal(self, pipe: int) -> Clock:
        done = self.clocks[pipe].copy()
        done[pipe] = self.issued[pipe]
        return done

    def wait(self, pipe: int, token: Clock) -> None:
        for clock in self._waiters[pipe]:
            for source in self.active:
                if token[source] > clock[source]:
                    clock[source] = token[source]

    def barrier(self, pipe: Pipe | None) -> None:
        if pipe is None:
            self.wait(Pipe.S, self.drained())
        else:
            self.clocks[pipe][pipe] = self.issued[pipe]

    def drained(self) -> Clock:
        """What is done once the core's own pipes are idle."""
        done = self.issued.copy()
        for pipe in self.active:
            if pipe not in self._own_pipes:
                done[pipe] = max(clock[pipe] for clock in self._waiters[Pipe.S])
        return done
