"""Records all that a public observer hears, as plain values that two runs can compare."""

from typing import NamedTuple
from zlib import crc32

import numpy as np

from npucore.backend import Atomic, CoreObserver, Flow, Location, Observer, Space, hookimpl


class Operand(NamedTuple):
    space: Space
    region: str
    start: int
    stop: int
    shape: tuple
    element: str
    # Checksums of where its bytes lie, and of what they hold.
    layout: int
    data: int | None


class Issued(NamedTuple):
    name: str
    # The line, the core and the pipe.
    place: Location
    flow: Flow
    atomic: Atomic | None
    chained: bool
    reads: tuple[Operand, ...]
    writes: tuple[Operand, ...]


def checksum(array):
    return crc32(np.ascontiguousarray(array).tobytes())


class Results(Observer):
    """A plugin that notes what each launch leaves in its arguments. It watches no core."""

    def __init__(self):
        self.results = []

    @hookimpl
    def npucore_observer(self, launch):
        self._arguments = launch.spec.arguments
        return self

    def finish(self, error):
        for argument in self._arguments:
            if region := argument.region:
                held = region.storage.data[region.start : region.stop]
                self.results.append((argument.name, checksum(held)))


class Recorder(Results):
    """Also notes each event, as the core's name, the observer's method and the details."""

    def __init__(self):
        super().__init__()
        self.events = []

    def watch(self, core):
        return _OnCore(core, self.events)


class _OnCore(CoreObserver):
    def __init__(self, core, events):
        self._core, self._events = core, events

    def _note(self, *event):
        """Gives the event's number, which as a token ties a wait to its signal."""
        self._events.append((self._core.name, *event))
        return len(self._events)

    def before(self, instruction):
        issued = Issued(
            instruction.name,
            self._core.locate(instruction.site, instruction.pipe),
            instruction.flow,
            instruction.atomic,
            instruction.chained,
            tuple(_operand(access, checksum(access.load())) for access in instruction.reads),
            tuple(_operand(access, None) for access in instruction.writes),
        )
        self._note("before", issued)

    def after(self, instruction):
        written = [checksum(access.load()) for access in instruction.writes]
        self._note("after", instruction.name, instruction.overflowed, written)

    def signal(self, pipe):
        return self._note("signal", pipe)

    def wait(self, pipe, token):
        self._note("wait", pipe, token)

    def barrier(self, pipe):
        self._note("barrier", pipe)

    def send(self, pipe):
        return self._note("send", pipe)

    def receive(self, token):
        self._note("receive", token)

    def finish(self):
        self._note("finish")


def _operand(access, data):
    place = (access.space, access.region.name, access.start, access.stop, access.shape)
    return Operand(*place, access.element.name, checksum(access.runs()), data)
