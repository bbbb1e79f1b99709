"""The pipes on which a Matmul object works, and the ordering that it gives its caller."""

from typing import Any

from npucore.contract.errors import NotModelledError
from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe, Space
from npucore.machine.core import Core


class Route:
    """The object runs on the caller's own pipes, and the scalar unit never waits for it."""

    remote = False
    # The pipe that reads the operands.
    load = Pipe.MTE2

    def __init__(self, core: Core) -> None:
        self.core = core

    def store(self, space: Space) -> Pipe:
        """The pipe that writes a result to `space`, which is then ready for it."""
        pipes = self.core.kind.pipes
        if space is Space.L0C:
            pipe = Pipe.M
        elif Pipe.FIX in pipes:
            pipe = Pipe.FIX
        else:
            pipe = Pipe.MTE3 if space is Space.GM else Pipe.V
        self.order(self.load, pipe)
        self.order(pipe, pipe)
        return pipe

    def request(self) -> None:
        """The caller asks for work."""

    def reply(self) -> Any:
        """A token for all work so far."""

    def wait(self, reply: Any) -> None:
        """The caller waits for a reply."""

    def order(self, first: Pipe, then: Pipe) -> None:
        if stalled := self.core.stalls.held.keys() & {first, then}:
            raise NotModelledError(
                f"a Matmul call while pipe {min(stalled).name} waits for a flag that is set later"
            )
        watchers = self.core.watchers
        watchers.wait(then, watchers.signal(first))


class RemoteRoute(Route):
    """A vector core posts messages on MTE3, and its cube core serves them one by one.

    The server's work is shown on the caller's pipe FIX, which a vector core has no other use for.
    So it is ordered with the caller only by the messages and their replies, as on the card.
    """

    remote = True
    load = Pipe.FIX

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self._last_post: list[Any] = []
        self._served = any(Pipe.M in slot.kind.pipes for slot in core.launch.plan.slots)

    def store(self, space: Space) -> Pipe:
        self.order(self.load, self.load)
        return self.load

    def request(self) -> None:
        core = self.core
        if not self._served:
            core.fail(
                Kind.DEADLOCK,
                f"{core.name} waits for its Matmul for ever: a kernel of type "
                f"{core.launch.spec.mode} has no cube core to serve it",
                "drop kernel_type, or choose a mixed one",
            )
        if self._last_post:
            core.watchers.wait(Pipe.S, self._last_post.pop())
        self.order(Pipe.S, Pipe.MTE3)
        self.order(Pipe.MTE3, Pipe.MTE3)
        self.order(Pipe.MTE3, self.load)
        self._last_post.append(core.watchers.signal(Pipe.MTE3))

    def reply(self) -> Any:
        return self.core.watchers.signal(self.load)

    def wait(self, reply: Any) -> None:
        self.core.watchers.wait(Pipe.S, reply)


def route_of(core: Core) -> Route:
    """For `Core.state`: all of a core's objects share one message queue."""
    return Route(core) if Pipe.M in core.kind.pipes else RemoteRoute(core)
