"""The mask, for the copies and handshakes that do not use `masks` yet."""

from functools import partial

from npucore.isa.vector import masks
from npucore.machine.core import Core


class MaskRegister:
    def __init__(self, core: Core) -> None:
        self._core = core
        self.leave, self.in_counter_mode = masks.leave_mask, masks.counter_mode_locations
        self.after_count = partial(masks.after_count_form, core)

    @property
    def counter(self) -> bool:
        return masks.in_counter_mode(self._core)
