"""Unit flags: a full-or-empty bit per fractal of L0C, by which mmad and fixpipe take turns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import Pipe
from npucore.contract.operands import Access, Span
from npucore.machine.core import Core
from npucore.machine.decoder import Decoder
from npucore.machine.stalls import Pending
from npucore.support.errors import NotModelledError

_FRACTAL_BYTES = 1024
_KEEP, _FLIP = 2, 3
_AWAITED = {
    Pipe.M: "a [[fixpipe]] with [[unit_flag]] 3 to empty its part of L0C",
    Pipe.FIX: "an [[mmad]] with [[unit_flag]] 3 to fill its part of L0C",
}


@contextmanager
def in_turn(
    core: Decoder, name: str, pipe: Pipe, unit_flag: int, spans: Sequence[Span]
) -> Iterator[None]:
    """Put what is issued inside behind the flags of `spans`. A `unit_flag` of 3 then flips them."""
    if unit_flag not in (0, _KEEP, _FLIP):
        core.refuse(f"[[{name}]] takes a [[unit_flag]] of 0, 2 or 3, not {unit_flag}")
    if unit_flag:
        core.then(lambda core, *parts: core.state(_UnitFlags).wait(name, pipe, parts), *spans)
    yield
    if unit_flag == _FLIP:
        core.then(lambda core: core.state(_UnitFlags).flip(pipe))


class _UnitFlags:
    """The cube waits for empty fractals, and fixpipe for full ones."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._full: set[int] = set()
        # By fractal: the observers' token from when its flag last flipped.
        self._tokens: dict[int, Any] = {}
        # By fractal: the line of the mmad that last filled it.
        self._filled_at: dict[int, Site] = {}
        # The fractals of the latest `wait`.
        self._current: set[int] = set()
        core.at_exit.append(self._report_left_full)

    def wait(self, name: str, pipe: Pipe, accesses: Sequence[Access]) -> None:
        if any(access.start % _FRACTAL_BYTES for access in accesses):
            raise NotModelledError(
                f"[[{name}]] with a [[unit_flag]] starts inside a fractal of L0C"
            )
        self._current = {
            fractal
            for access in accesses
            for start, stop in zip(*access.runs(), strict=True)
            for fractal in range(start // _FRACTAL_BYTES, (stop - 1) // _FRACTAL_BYTES + 1)
        }
        enter = partial(self._enter, pipe, self._current)
        self._core.stalls.submit(pipe, Pending(self._core.site, enter, waits_for=_AWAITED[pipe]))

    def flip(self, pipe: Pipe) -> None:
        site = self._core.site
        if pipe is Pipe.M:
            self._filled_at.update(dict.fromkeys(self._current, site))
        self._core.stalls.submit(pipe, Pending(site, partial(self._flip, pipe, self._current)))

    def _report_left_full(self) -> None:
        core = self._core
        if self._full and not core.stalls.held:
            core.report(
                Kind.FLAG_MISUSE,
                f"the unit flags of {len(self._full)} fractals of L0C are still set when the "
                "kernel ends, so a later [[mmad]] with a [[unit_flag]] never starts",
                "take all that this [[mmad]] computes with [[fixpipe]] calls that have "
                "[[unit_flag]] 3",
                locations=[core.locate(self._filled_at[min(self._full)], Pipe.M)],
            )

    def _enter(self, pipe: Pipe, fractals: set[int]) -> bool:
        if not (self._full.isdisjoint(fractals) if pipe is Pipe.M else fractals <= self._full):
            return False
        tokens = [self._tokens[fractal] for fractal in fractals & self._tokens.keys()]
        for token in {id(token): token for token in tokens}.values():
            self._core.watchers.wait(pipe, token)
        return True

    def _flip(self, pipe: Pipe, fractals: set[int]) -> bool:
        self._full ^= fractals
        self._tokens.update(dict.fromkeys(fractals, self._core.watchers.signal(pipe)))
        return True
