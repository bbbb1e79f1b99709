"""A second front end, for a toy language. It shows that nothing below a front end needs pyasc.

    Main:
        Helper           // calls a function
        WaitWhile 0 0    // spins while word 0 of the launch's memory is 0
    Helper:
        Duplicate 0 1    // calls the library: fills the tile at UB address 0 with 1

It is interpreted with a stack of its own, so no Python frame knows where the kernel is.
"""

import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from npucore.ascendc import sync, system, tensors, vector
from npucore.ascendc.buffers.placement import place_at
from npucore.ascendc.enums import PipeID, TPosition
from npucore.ascendc.kernel import LoopWatch
from npucore.contract.findings import Site
from npucore.contract.frontend import Frontend
from npucore.contract.launch import LaunchSpec
from npucore.contract.loops import Polling, Steering
from npucore.contract.operands import Pointer
from npucore.device import current_device
from npucore.errors import NotModelledError

TILE = 64


@dataclass
class Statement:
    line: int
    function: str
    name: str
    arguments: list[str]
    comment: str


class UnknownLoop(Steering, Polling):
    """All that this language knows of a loop is that it tests what it loads."""


class Toy(Frontend):
    comment_sign = "//"

    def __init__(self, path: Path) -> None:
        self.file = str(path)
        self.statements = {}
        # The kernel sets the first where it would run forever. `stop` sets the second.
        self.stuck, self.stopped = threading.Event(), threading.Event()
        for line, text in enumerate(path.read_text().splitlines(), 1):
            code, sign, comment = text.partition("//")
            name, *arguments = code.split()
            if name.endswith(":"):
                function = name.removesuffix(":")
            else:
                self.statements[line] = Statement(line, function, name, arguments, sign + comment)

    def spell(self, name):
        return name.title().replace("_", "")

    def function_at(self, site):
        return self.statements[site.line].function if site.line in self.statements else None

    def comments_at(self, site):
        return [self.statements[site.line].comment] if site.line in self.statements else []

    def stop(self, thread):
        self.stopped.set()

    def launch(self, blocks=1, words=(0,) * 32):
        """Run `Main` on memory that holds these words, and give what it holds afterwards."""
        device = current_device()
        data = device.memory.allocate(4 * len(words), name="data").view("int32")
        device.memory.write(data, np.array(words, np.int32))
        region = device.memory.find(data.address)
        spec = LaunchSpec(
            kernel="Main",
            site=Site(self.file, 1),
            frontend=self,
            blocks=blocks,
            auto_sync=False,
            polls=lambda running: running[-1:],
        )
        pointer = Pointer(region, region.start, data.element)
        device.launch(spec, lambda core: Interpreter(self, core, pointer).run())
        return device.memory.read(data)

    def body(self, function):
        return [each for each in self.statements.values() if each.function == function]


class Interpreter:
    """Runs the program on one core."""

    def __init__(self, program, core, data):
        self.program, self.core, self.data = program, core, data

    def run(self):
        pending = [(each, None) for each in reversed(self.program.body("Main"))]
        while pending:
            statement, caller = pending.pop()
            self.core.site = site = Site(self.program.file, statement.line, caller)
            name, arguments = statement.name, statement.arguments
            if name == "OnBlock":
                if int(arguments[0]) != system.get_block_idx():
                    continue
                name, *arguments = arguments[1:]
            if body := self.program.body(name):
                pending += [(each, site) for each in reversed(body)]
            else:
                self.call(name, *(int(word) if word.isdecimal() else word for word in arguments))

    def call(self, *words):
        match words:
            case "Duplicate", address, value:
                tile = tensors.LocalTensor.blank(self.data.element)
                place_at(tile, TPosition.VECIN, address, TILE, lambda: "tile")
                vector.duplicate(tile, np.int32(value), TILE)
            case "PipeBarrier", pipe:
                sync.pipe_barrier(PipeID[pipe])
            case "SetValue", index, value:
                tensors.set_value(self.data, index, np.int32(value))
            case "CopyWord", target, source:
                tensors.set_value(self.data, target, tensors.get_value(self.data, source))
            case "WaitWhile", index, value:
                loop = UnknownLoop()
                with LoopWatch(self.core, self.core.site, loop, loop) as watch:
                    while watch.again() and tensors.get_value(self.data, index) == value:
                        pass
            case ("CountForever",):
                # The front end takes this loop for a finite one, and never looks at `stopped`.
                with LoopWatch(self.core, self.core.site, None, None) as watch:
                    while watch.again():
                        self.program.stuck.set()
            case ("Hang",):
                # As native code that never calls the machine.
                self.program.stuck.set()
                self.program.stopped.wait()
                raise KeyboardInterrupt
            case _:
                raise NotModelledError(f"the toy has no {words[0]}; it has [[set_value]]")
