"""Binds a core's observers once, so that each event costs one plain call per listener."""

from collections.abc import Callable, Sequence
from typing import Any

from npucore.contract.hardware import Pipe, Space
from npucore.contract.observer import Claim, CoreObserver
from npucore.contract.operands import Region
from npucore.contract.products import TiledProduct
from npucore.numerics.dtypes import DType

_NOBODY = CoreObserver()


class Watchers:
    """The calls that the machine makes. `observers` has one place per observer of the launch.

    An observer can join a running launch, so another core's tokens may be fewer or more.
    """

    def __init__(self, observers: Sequence[CoreObserver | None]) -> None:
        self._observers = [observer or _NOBODY for observer in observers]
        self.before = self._listeners("before")
        self.after = self._listeners("after")
        self.barrier = self._listeners("barrier")
        self.begin_polling = self._listeners("begin_polling")
        self.end_polling = self._listeners("end_polling")
        self.finish = self._listeners("finish")
        self._receivers = [
            (place, observer.receive)
            for place, observer in enumerate(self._observers)
            if _overrides(observer, "receive")
        ]
        ordering = [o for o in self._observers if _overrides(o, "signal") or _overrides(o, "wait")]
        self.signal: Callable[[Pipe], Any]
        self.wait: Callable[[Pipe, Any], None]
        if len(ordering) <= 1:
            (only,) = ordering or [_NOBODY]
            self.signal, self.wait = only.signal, only.wait
        else:
            self._ordering = ordering
            self.signal, self.wait = self._signal_all, self._wait_all

    def order(self, source: Pipe, destination: Pipe) -> None:
        """Later work of `destination` follows the earlier work of `source`, with no flag."""
        self.wait(destination, self.signal(source))

    def claimed(self, space: Space, claim: Claim) -> None:
        for observer in self._observers:
            observer.claimed(space, claim)

    def multiplied(self, work: TiledProduct) -> None:
        for observer in self._observers:
            observer.multiplied(work)

    def scalar_overflowed(self, element: DType, converts: bool) -> None:
        for observer in self._observers:
            observer.scalar_overflowed(element, converts)

    def send(self, pipe: Pipe | None) -> list[Any]:
        return [observer.send(pipe) for observer in self._observers]

    def receive(self, *messages: list[Any]) -> None:
        """Each message is what one `send` gave."""
        for place, receive in self._receivers:
            for tokens in messages:
                receive(tokens[place])

    def overtakes(self, later: list[Any], earlier: list[Any]) -> bool:
        """Both are what `send` gave."""
        pairs = zip(self._observers, later, earlier, strict=False)
        return any(observer.overtakes(*tokens) for observer, *tokens in pairs)

    def mark(self, region: Region) -> list[Any]:
        return [observer.mark(region) for observer in self._observers]

    def polled(self, read: list[Any], start: int, stop: int) -> None:
        for observer, token in zip(self._observers, read, strict=True):
            observer.polled(token, start, stop)

    def saw_flag(self, write: list[Any], start: int, stop: int) -> None:
        for observer, token in zip(self._observers, write, strict=False):
            observer.saw_flag(token, start, stop)

    def _signal_all(self, pipe: Pipe) -> list[Any]:
        return [observer.signal(pipe) for observer in self._ordering]

    def _wait_all(self, pipe: Pipe, tokens: list[Any]) -> None:
        for observer, token in zip(self._ordering, tokens, strict=True):
            observer.wait(pipe, token)

    def _listeners(self, method: str) -> tuple[Callable[..., None], ...]:
        return tuple(getattr(o, method) for o in self._observers if _overrides(o, method))


def _overrides(observer: CoreObserver, method: str) -> bool:
    bound = getattr(observer, method)
    return getattr(bound, "__func__", None) is not getattr(CoreObserver, method)
