"""The pipes on which a Matmul object works, and the ordering that it gives its caller."""

from typing import Any

from npucore.ascendc.matmul.servers import Server, Servers
from npucore.ascendc.matmul.workspace import Share, SystemWorkspace
from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import Pipe, Space
from npucore.contract.instructions import Flow
from npucore.contract.operands import Access, Borrowed, Pointer
from npucore.isa.borrowing import clobber
from npucore.isa.copy.paths import ServerLink
from npucore.isa.cube.registers import Hf32
from npucore.machine.causality import Past
from npucore.machine.core import Core
from npucore.numerics.dtypes import UINT8
from npucore.support.errors import NotModelledError


class Route:
    """The object runs on the caller's own pipes, and the scalar unit never waits for it."""

    remote = False
    # The pipe that reads the operands.
    load = Pipe.MTE2
    # Asynchronous work gives no more replies than this, if there is a limit.
    most_replies: int | None = None

    def __init__(self, core: Core) -> None:
        self.core = core
        self.objects = 0
        # The object whose work holds the cube's memories until its End, and its latest line.
        self.busy: tuple[object, Site] | None = None

    def open(self, workspace: Pointer) -> int | None:
        """Take on one more object. Gives the cross-core flag of its replies, if it has one."""
        self.objects += 1
        return None

    def hf32(self) -> Hf32:
        """The setting of the cube that does the work."""
        return self.core.read(Hf32)

    def set_hf32(self, setting: Hf32) -> None:
        self.core.write(setting)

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

    def request(self, *, iterating: bool = False) -> None:
        """The caller asks for work. Any but a step of a synchronous iteration frees the server."""

    def stage(self, size: int) -> None:
        """`size` bytes pass through the system workspace."""

    def hold(self) -> None:
        """The caller is in a synchronous iteration."""

    def reply(self, flag: int | None = None) -> Any:
        """A token for all work so far."""

    def await_turn(self, *, queued: bool) -> None:
        """Let other cores run until the cube core can serve the caller."""

    def wait(self, reply: Any) -> None:
        """The caller waits for a reply."""

    def order(self, first: Pipe, then: Pipe) -> None:
        self._require_running(first, then)
        self.core.watchers.order(first, then)

    def pulse(self, first: Pipe, then: Pipe) -> None:
        """As `order`, where the library fetches an event id that the kernel may be using."""
        self._require_running(first, then)
        self.core.events[first, then].pulse()

    def pulse_first(self, first: Pipe, then: Pipe) -> None:
        """As `order`, where the library uses id 0 whoever holds it."""
        self._require_running(first, then)
        event = self.core.events[first, then]
        event.raise_flag(0)
        event.await_flag(0)

    def _require_running(self, *pipes: Pipe) -> None:
        held = self.core.stalls.held
        if held and (stalled := held.keys() & pipes):
            raise NotModelledError(
                f"a Matmul call while pipe {min(stalled).name} waits for a flag that is set later"
            )


class RemoteRoute(Route):
    """A vector core posts messages on MTE3, and its cube core serves them one by one.

    The server's work is shown on the caller's pipe FIX, which a vector core has no other use for.
    So it is ordered with the caller only by the messages and their replies, as on the card.
    """

    remote = True
    load = Pipe.FIX

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self._rules = rules = core.chip.rules.matmul.server
        self._served = any(Pipe.M in slot.kind.pipes for slot in core.core_plan.slots)
        self._servers = core.launch.state(Servers)
        self._server = Server()
        self._share: Share | None = None
        self._own_hf32: Hf32 | None = None
        self._has_heard = False
        self._message = None if rules is None else _message_buffer(core, rules.message_bytes)
        # One id of this event stays set between messages, to say that the last has gone.
        self._posted = core.events[Pipe.MTE3, Pipe.S]
        self._posted_id = self._posted.take_id()
        self._posted.remedies[self._posted_id] = (
            "Matmul holds this id from [[register_matmul]] on; take yours from [[fetch_event_id]]"
        )
        self._posted.raise_flag(self._posted_id)
        core.at_exit.append(self._quit)
        core.write(ServerLink(is_open=True))

    def open(self, workspace: Pointer) -> int | None:
        core, rules, number = self.core, self._rules, self.objects
        self.objects += 1
        if not number:
            self._server = self._servers.join(core, workspace)
        if rules is None or not self._served:
            return None
        if not number:
            self.most_replies = rules.replies
            self._share = core.launch.state(SystemWorkspace).share(core, rules, workspace)
        if number >= rules.documented_objects:
            has = rules.objects if number >= rules.objects else rules.documented_objects
            core.report(
                Kind.CAPACITY if number >= rules.objects else Kind.NOT_PORTABLE,
                f"this makes {number + 1} Matmul objects, and a kernel may have {has}",
                "use one object for products of the same types, with [[init]] or [[set_org_shape]]",
            )
        return self._servers.reserve(core, rules, number)

    def hf32(self) -> Hf32:
        """The cube core's, until the object's own SetHF32. The caller's plays no part."""
        return self._own_hf32 or self._server.hf32()

    def set_hf32(self, setting: Hf32) -> None:
        self._own_hf32 = setting

    def store(self, space: Space) -> Pipe:
        self.order(self.load, self.load)
        return self.load

    def request(self, *, iterating: bool = False) -> None:
        core = self.core
        if not self._served:
            core.fail(
                Kind.DEADLOCK,
                f"{core.name} waits for its Matmul forever: a kernel of type "
                f"{core.spec.mode} has no cube core to serve it",
                "drop [[kernel_type]], or choose a mixed one",
            )
        self._require_running(Pipe.MTE3)
        self._posted.await_flag(self._posted_id)
        if self._message is not None:
            core.issue("Matmul", Pipe.S, Flow.SPOIL, clobber, (), (self._message,))
        self.pulse(Pipe.S, Pipe.MTE3)
        self.order(Pipe.MTE3, Pipe.MTE3)
        self.order(Pipe.MTE3, self.load)
        self._posted.raise_flag(self._posted_id)
        if self._share is not None:
            self._share.messages += 1
        if not iterating:
            self._release()

    def stage(self, size: int) -> None:
        if self._share is not None:
            self._share.stage(size)

    def hold(self) -> None:
        self._server.holder = self.core.locate()

    def reply(self, flag: int | None = None) -> Any:
        if flag is not None:
            self._servers.reply_on(self.core, flag)
        return self.core.watchers.signal(self.load)

    def await_turn(self, *, queued: bool) -> None:
        self._servers.await_turn(self.core, queued=queued)

    def wait(self, reply: Any) -> None:
        self.await_turn(queued=False)
        if not self._has_heard and (earlier := self._server.earlier):
            self._has_heard = True
            self.core.state(Past).learn(earlier.past)
            self.core.watchers.receive(earlier.tokens)
        self.core.watchers.wait(Pipe.S, reply)

    def _release(self) -> None:
        holder = self._server.holder
        if holder is not None and holder.core == self.core.name:
            self._server.holder = None

    def _quit(self) -> None:
        self._posted.consume(self._posted_id)
        self._release()


def _message_buffer(core: Core, size: int) -> Access:
    storage = core.storage(Space.UB)
    stop = len(storage.data)
    name = f"Matmul's message buffer, the last {size} bytes of UB"
    region = Borrowed(
        storage, stop - size, stop, name, f"keep every buffer below byte {stop - size}"
    )
    return Pointer(region, region.start, UINT8).dense(size)


def is_client(core: Core) -> bool:
    """Whether another core computes this one's products."""
    return Pipe.M not in core.kind.pipes


def route_of(core: Core) -> Route:
    """For `Core.state`: all of a core's objects share one message queue."""
    return RemoteRoute(core) if is_client(core) else Route(core)
