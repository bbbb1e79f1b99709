"""The instructions that set the mask register and its mode."""

from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Op
from npucore.isa.vector.addressing import REPEAT_BYTES, checked_count
from npucore.isa.vector.mask_register import FULL_MASK, MaskRegister, MaskSetting
from npucore.machine.core import Core


def set_vector_mask(core: Core, mask: int | tuple[int, int], as_count: bool, size: int) -> None:
    """`mask` is (low, high), or a number: of elements if `as_count`, else of leading lanes.

    The mode stays as it is. `size` is that of the elements for which the mask is meant.
    """
    register = core.state(MaskRegister)
    if as_count and not register.has_counter:
        core.unsupported("the mask's counter mode", lambda chip: chip.has("set_mask_count"))
    if isinstance(mask, tuple):
        register.set_words(*mask)
    elif as_count:
        register.set_words(checked_count(core, "set_vector_mask", mask), 0)
    else:
        register.set_leading(core, "set_vector_mask", mask)
    whole = (1 << REPEAT_BYTES // size) - 1 & FULL_MASK
    narrows = not (as_count or register.counter) and register.bits & whole != whole
    register.narrowed = (core.site, register.bits) if narrows else None
    counts = as_count or bool(register.counter)
    register.asked = MaskSetting("set_vector_mask", core.site, register.bits, counts)
    register.left = None


def reset_mask(core: Core) -> None:
    core.state(MaskRegister).fill()


def set_mask_count(core: Core) -> None:
    register = core.state(MaskRegister)
    register.counter, register.counter_site = True, core.site


def set_mask_norm(core: Core) -> None:
    register = core.state(MaskRegister)
    if register.counter and register.bits != FULL_MASK:
        register.asked = None
        register.left = MaskSetting("set_mask_norm", core.site, register.bits, counts=True)
    elif register.asked and register.asked.counts:
        register.asked = None
    register.counter = False


OPS = tuple(
    Op(run.__name__, run, Pipe.V)
    for run in (set_vector_mask, reset_mask, set_mask_count, set_mask_norm)
)
