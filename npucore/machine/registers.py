"""Putting a core's mode registers back as they were at the start."""

from collections.abc import Callable

from npucore.machine.core import Core


class Resets(list[Callable[[], None]]):
    """Each register that an instruction can leave changed adds its way back here."""

    def __init__(self, core: Core) -> None:
        super().__init__()

    def run(self) -> None:
        for reset in self:
            reset()
