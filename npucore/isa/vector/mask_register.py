"""The mask register and its mode, and who set them last."""

from typing import NamedTuple

from npucore.contract.findings import Kind, Location, Site
from npucore.contract.hardware import Register
from npucore.machine.core import Core
from npucore.machine.registers import Registers

MASK_BITS = 128
FULL_MASK = (1 << MASK_BITS) - 1
WORD = (1 << 64) - 1


class MaskSetting(NamedTuple):
    """What one call put in the mask register."""

    name: str
    site: Site
    bits: int
    counts: bool = False


class _Unset(int):
    """A mask that equals the full one, so that the kernel can go on, but is told apart by `is`."""


UNSET_MASK: int = _Unset(FULL_MASK)


class MaskRegister:
    """A core's mask and its mode. Get it with `core.state(MaskRegister)`."""

    __slots__ = ("asked", "bits", "counter", "counter_site", "has_counter", "left", "narrowed")

    def __init__(self, core: Core) -> None:
        # Where counter mode was last turned on.
        self.counter_site: Site | None = None
        # The last set_vector_mask and its bits, if it left some lanes off.
        self.narrowed: tuple[Site, int] | None = None
        core.at_exit.append(lambda: self._report_left_set(core))
        self.has_counter = "set_mask_count" in core.variants
        # The set_vector_mask on which a call with no mask relies, until the kernel sets another.
        self.asked: MaskSetting | None = None
        # The last mask that the library set for its own ends and did not take back.
        self.left: MaskSetting | None = None
        # Both hold what the last kernel left, until anything assigns to them.
        self.bits = UNSET_MASK
        self.counter: bool | None = None if self.has_counter else False
        registers = core.state(Registers)
        registers.add(Register.MASK, self.fill)
        registers.add(Register.MASK_MODE, lambda: setattr(self, "counter", False))

    def fill(self) -> None:
        """The kernel itself enables every lane."""
        self.bits = FULL_MASK
        self.asked = self.left = self.narrowed = None

    def leave(self, core: Core, name: str, bits: int) -> None:
        """The library's routine `name` ends in normal mode, with a mask of its own."""
        self.counter, self.bits = False, bits
        self.left = MaskSetting(name, core.site, bits)

    def in_counter_mode(self, core: Core) -> list[Location]:
        """The current line, and the one that turned counter mode on."""
        return [core.locate(), core.locate(self.counter_site, note="counter mode set here")]

    def _report_left_set(self, core: Core) -> None:
        if self.counter:
            core.report(
                Kind.LEAK,
                "the vector mask is still in counter mode when the kernel ends",
                "call set_mask_norm and reset_mask after the last call that counts elements",
                locations=self.in_counter_mode(core)[1:],
            )
        elif self.narrowed and self.narrowed[1] == self.bits:
            core.report(
                Kind.LEAK,
                f"a vector mask of {self.bits.bit_count()} lanes is still set when the kernel ends",
                "call reset_mask after the last call that needs this mask",
                locations=[core.locate(self.narrowed[0], note="mask set here")],
            )

    def set_leading(self, core: Core, name: str, length: int) -> None:
        """Enable the first lanes of each repeat. Too many means all."""
        if length < 0:
            core.report(Kind.BAD_PARAMETER, f"{name} has mask {length}; it must not be negative")
        self.bits = (1 << min(max(length, 0), MASK_BITS)) - 1

    def set_words(self, low: int, high: int) -> None:
        self.bits = (high & WORD) << 64 | low & WORD

    def after_count(self, count: int, width: int) -> None:
        """Leave the register as the count form does, whose repeats have `width` lanes."""
        if self.has_counter:
            self.counter = False
            self.bits = FULL_MASK
        elif count > 0:
            # Without a counter the library issues whole repeats, then the rest under a mask.
            self.bits = (1 << min(count % width or width, MASK_BITS)) - 1


def check_inherited_mask(core: Core, name: str, register: MaskRegister, width: int) -> None:
    """Report it if the library has replaced the mask on which this call relies."""
    asked, left = register.asked, register.left
    if left and left.bits != register.bits:
        left = None
    if left and left.counts and not register.counter:
        core.report(
            Kind.LEAK,
            f"{name} sets no mask, and the mask still holds the count {left.bits & WORD}, which "
            "normal mode reads as one bit for each lane",
            "call reset_mask or set_vector_mask after set_mask_norm",
            locations=[core.locate(), core.locate(left.site, note="counter mode ends here")],
        )
        return
    if asked and asked.counts and not register.counter:
        fault = f"a count of {asked.bits & WORD} elements, but the core is not in counter mode"
        hint = "call set_mask_count and set_vector_mask just before this call"
    elif (asked or left) and not register.counter:
        lanes = (1 << width) - 1
        wanted, found = (asked.bits if asked else FULL_MASK) & lanes, register.bits & lanes
        if wanted == found:
            return
        fault = (
            f"a mask of {wanted.bit_count()} lanes, but {left.name if left else 'a later call'} "
            f"has changed the mask, which now has {found.bit_count()}"
        )
        hint = "call set_vector_mask or reset_mask just before this call"
    else:
        return
    notes = ((asked, "mask set here"), (left, "the library changes it here"))
    core.report(
        Kind.LEAK,
        f"{name} sets no mask and relies on {fault}",
        f"{hint}: each call with a count, and each routine, sets the mask for itself",
        locations=[core.locate(), *(core.locate(by.site, note=note) for by, note in notes if by)],
    )


def require_normal_mode(core: Core, name: str) -> None:
    """End the launch if a routine that sets bit masks of its own runs in counter mode."""
    register = core.state(MaskRegister)
    if register.counter:
        core.fail(
            Kind.LEAK,
            f"{name} sets bit masks of its own, but counter mode is still on, so the card reads "
            "them as counts",
            "call set_mask_norm before this call",
            locations=register.in_counter_mode(core),
        )
