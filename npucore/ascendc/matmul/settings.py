"""What a vector core has set on a Matmul object, and has not yet sent to its cube core."""

from npucore.contract.findings import Kind, Location
from npucore.machine.core import Core


class Unsent:
    """Settings travel in the message that starts a product. Any other message discards them."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._waiting: dict[str, Location] = {}
        # Each with the call that discarded it.
        self._lost: dict[str, tuple[Location, str, Location]] = {}

    def add(self, name: str) -> None:
        self._waiting[name] = self._core.locate(note=f"{name} is called here")
        self._lost.pop(name, None)

    def discard(self, call: str) -> None:
        """`call` sends a message of its own."""
        for name, place in self._waiting.items():
            self._lost[name] = place, call, self._core.locate()
        self._waiting.clear()

    def send(self, call: str) -> set[str]:
        """Give what the cube core takes from this message: nothing, unless A or B is new."""
        # Where the operands were discarded, that is the one fault to tell.
        if not {*self._waiting, *self._lost} & {"set_tensor_a", "set_tensor_b"}:
            self.discard(call)
        self.report_lost()
        sent = set(self._waiting)
        self._waiting.clear()
        return sent

    def report_lost(self) -> None:
        for name, (place, call, discarded_at) in self._lost.items():
            self._core.report(
                Kind.BAD_PARAMETER,
                f"in a mixed kernel, {call} discards the {name} before it, so a card computes "
                "without that",
                f"make all of a product's settings together, after {call}"
                if call.startswith(("set_", "init", "end"))
                else f"call {name} together with set_tensor_a or set_tensor_b, before the product",
                locations=[discarded_at, place],
            )
        self._lost.clear()
