"""One Matmul object's requests to the core that computes for it, and the replies."""

from collections import deque
from typing import Any

from npucore.ascendc.matmul.routes import Route
from npucore.contract.findings import Kind, Location
from npucore.contract.operands import Pointer
from npucore.support.errors import NotModelledError


class Client:
    """Settings travel in the message that starts a product. Any other message discards them.

    Replies are only counted, so a wait takes the oldest that is left.
    """

    def __init__(self, route: Route, workspace: Pointer) -> None:
        self._route, self._core = route, route.core
        self._flag = route.open(workspace)
        self._unsent: dict[str, Location] = {}
        # Each setting that was discarded, with the call that did so.
        self._lost: dict[str, tuple[Location, str, Location]] = {}
        self._replies: deque[Any] = deque()
        # Where the results of asynchronous work lie, and whether getting each takes a reply.
        self._results: deque[tuple[Pointer, bool]] = deque()
        self._was_synchronous = True

    def note(self, setter: str) -> None:
        """A setting waits for the next message."""
        if self._route.remote:
            self._unsent[setter] = self._core.locate(note=f"[[{setter}]] is called here")
            self._lost.pop(setter, None)

    def send(self, name: str, *, iterating: bool = False) -> None:
        """Send a message that carries none of the waiting settings."""
        self._discard(name)
        self._route.request(iterating=iterating)

    def send_settings(self, name: str) -> set[str]:
        """The settings that the cube core takes with a product: none, unless A or B is new."""
        # If the operands were discarded, that is the only fault to report.
        if not {*self._unsent, *self._lost} & {"set_tensor_a", "set_tensor_b"}:
            self._discard(name)
        self.report_lost()
        sent = set(self._unsent)
        self._unsent.clear()
        return sent

    def report_lost(self) -> None:
        for setter, (place, call, discarded_at) in self._lost.items():
            self._core.report(
                Kind.BAD_PARAMETER,
                f"in a mixed kernel, [[{call}]] discards the [[{setter}]] before it, so a card "
                "computes without that",
                f"make all of a product's settings together, after [[{call}]]"
                if call.startswith(("set_", "init", "end"))
                else f"call [[{setter}]] together with [[set_tensor_a]] or [[set_tensor_b]], "
                "before the product",
                locations=[discarded_at, place],
            )
        self._lost.clear()

    def start(self, name: str, *, sync: bool, iterating: bool) -> None:
        """Ask for a product."""
        route, core = self._route, self._core
        self._was_synchronous = sync
        if route.busy is not None and route.busy[0] is not self:
            core.report(
                Kind.NOT_PORTABLE,
                f"[[{name}]] starts while another Matmul object holds the cube's memories",
                "call [[end]] on that object first",
                locations=[core.locate(), core.locate(route.busy[1], note="it ran here")],
            )
        # A server ends every product but a synchronous iteration by itself.
        route.busy = (self, core.site) if iterating or not route.remote else None
        route.request(iterating=iterating)
        if sync:
            route.await_turn(queued=False)

    def conclude(self, *, sync: bool, reply: bool = False) -> None:
        """Wait for the work so far, or ask for a reply to wait for later."""
        if sync or reply:
            self._replies.append(self._route.reply(self._flag))
        if sync:
            self._route.await_turn(queued=True)
            self._route.wait(self._replies.popleft())

    def end(self) -> None:
        """The library sends nothing after asynchronous work."""
        if self._route.busy is not None and self._route.busy[0] is self:
            self._route.busy = None
        if self._was_synchronous:
            self.send("end")

    def require_server(self, name: str) -> None:
        if not self._route.remote:
            self._core.report(
                Kind.NOT_PORTABLE,
                f"Ascend C has [[{name}]] only in a mixed kernel; it does not compile in any other",
                "use the synchronous calls, and order the result with a flag or a barrier",
            )

    def wait(self, name: str) -> None:
        self.require_server(name)
        if self._replies:
            self._route.wait(self._replies.popleft())
        elif self._route.remote:
            self._core.fail(
                Kind.DEADLOCK,
                f"{self._core.name} waits in [[{name}]] forever: no call asked for a reply",
                f"pass [[sync]]=[[false]] and [[{name}]]=[[true]] to the call that it waits for",
            )

    def add_result(self, index: int, count: int, start: Pointer) -> None:
        """Result `index` of `count` is in the workspace. One last reply covers the late ones."""
        most = self._route.most_replies or count
        if not index:
            self._results.clear()
        self._results.append((start, index < most))
        self.conclude(sync=False, reply=index < most - 1 or index == count - 1)

    def next_result(self, name: str) -> Pointer:
        """Wait for the next asynchronous result, and say where it is."""
        if not self._route.remote:
            raise NotModelledError(f"[[{name}]] from the workspace outside a mixed kernel")
        if not self._results or (self._results[0][1] and not self._replies):
            self._core.fail(
                Kind.DEADLOCK,
                f"{self._core.name} waits in [[{name}]] forever: no result is on its way",
                "get each result once, after [[iterate]] or [[iterate_n_batch]] with "
                "[[sync]]=[[false]]",
            )
        start, takes_reply = self._results.popleft()
        if takes_reply:
            self._route.wait(self._replies.popleft())
        return start

    def _discard(self, call: str) -> None:
        for setter, place in self._unsent.items():
            self._lost[setter] = place, call, self._core.locate()
        self._unsent.clear()
