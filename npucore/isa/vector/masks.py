"""The mask register and its mode: the calls that set them, and the lanes that a call then gets.

The parts are separate registers, so that a plan depends only on those that it reads. A count form
reads none, and a call with its own mask reads only the mode.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

from npucore.contract.features import Feature
from npucore.contract.findings import Kind, Location, Site
from npucore.contract.hardware import Pipe, Register
from npucore.isa.fields import MAX_COUNT, checked_count, in_field
from npucore.isa.vector.lanes import REPEAT_BYTES, CountUnderMask, Form, Lanes, Repeats, leading
from npucore.machine.context import Context, RegisterValue
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction
from npucore.machine.registers import report_assumed, report_unset
from npucore.numerics.dtypes import DType
from npucore.numerics.sizes import ceil_div

_MASK_BITS = 128
FULL_MASK = leading(_MASK_BITS)
_WORD = leading(64)


class MaskMode(IntEnum):
    NORMAL = 0
    COUNTER = 1


@dataclass(frozen=True)
class Mask(RegisterValue):
    """One bit per lane, or in counter mode a number of elements."""

    bits: int = FULL_MASK
    # Until the kernel sets it, the card holds what the last kernel left.
    known: bool = False

    def initialized(self, covered: frozenset[Register]) -> Self:
        return type(self)(FULL_MASK, True) if Register.MASK in covered else self


@dataclass(frozen=True)
class _Mode(RegisterValue):
    # None until the kernel sets it.
    counter: bool | None = None
    # Where counter mode was turned on.
    site: Site | None = None

    def initialized(self, covered: frozenset[Register]) -> Self:
        return type(self)(False) if Register.MASK_MODE in covered else self

    def check_at_exit(self, core: Context) -> None:
        if self.counter:
            core.report(
                Kind.LEAK,
                "the vector mask is still in counter mode when the kernel ends",
                "call [[set_mask_norm]] and [[reset_mask]] after the last call in counter mode",
                locations=counter_mode_locations(core)[1:],
            )


@dataclass(frozen=True)
class _Setting(RegisterValue):
    """What an earlier call put in the mask register. There is none if `site` is None."""

    site: Site | None = None
    bits: int = FULL_MASK
    # Whether the bits are meant as a count.
    counts: bool = False
    name: str = ""

    def initialized(self, covered: frozenset[Register]) -> Self:
        return type(self)() if Register.MASK in covered else self


class _Requested(_Setting):
    """The SetVectorMask on which a call with no mask relies, until the kernel sets another."""


class _LeftBehind(_Setting):
    """The last mask that the library set for itself and did not restore."""


class _Narrowed(_Setting):
    """The last SetVectorMask, if it turned some lanes off."""

    def check_at_exit(self, core: Context) -> None:
        if self.site and self.bits == core.read(Mask).bits and not in_counter_mode(core):
            core.report(
                Kind.LEAK,
                f"a vector mask of {self.bits.bit_count()} lanes is still set when the kernel ends",
                "call [[reset_mask]] after the last call that needs this mask",
                locations=[core.locate(self.site, note="mask set here")],
            )


@instruction("set_vector_mask", Pipe.V)
def set_vector_mask(
    core: Decoder, mask: int | tuple[int, ...], element: DType, mode: MaskMode
) -> None:
    """`mask` is (low, high), or a number: of leading lanes, or with COUNTER of elements.

    The core's own mode stays as it is.
    """
    name, as_count = "set_vector_mask", mode is MaskMode.COUNTER
    if as_count and not _has_counter(core):
        core.unsupported("the mask's counter mode", lambda chip: chip.has("set_mask_count"))
    bits = _set_bits(core, name, mask, as_count)
    counts = as_count or in_counter_mode(core)
    whole = leading(REPEAT_BYTES // element.size) & FULL_MASK
    core.write(_Narrowed() if counts or bits & whole == whole else _Narrowed(core.site, bits))
    core.write(_Requested(core.site, bits, counts))
    core.write(_LeftBehind())


@instruction("reset_mask", Pipe.V)
def reset_mask(core: Decoder) -> None:
    """Enable every lane."""
    set_mask(core, FULL_MASK)
    for setting in (_Requested, _LeftBehind, _Narrowed):
        core.write(setting())


@instruction("set_mask_count", Pipe.V)
def set_mask_count(core: Decoder) -> None:
    """From here on the mask is a number of elements, and repeat counts are ignored."""
    core.write(_Mode(True, core.site))


@instruction("set_mask_norm", Pipe.V)
def set_mask_norm(core: Decoder) -> None:
    """From here on the mask picks the lanes of each repeat. A kernel starts in this mode."""
    if in_counter_mode(core) and (bits := core.read(Mask).bits) != FULL_MASK:
        core.write(_Requested())
        core.write(_LeftBehind(core.site, bits, counts=True))
    elif core.read(_Requested).counts:
        core.write(_Requested())
    end_counter_mode(core)


def set_mask(core: Context, bits: int) -> None:
    core.write(Mask(bits, known=True))


def end_counter_mode(core: Context) -> None:
    core.write(_Mode(False))


def leave_mask(core: Context, name: str, bits: int) -> None:
    """The library's routine `name` ends in normal mode, with a mask of its own."""
    end_counter_mode(core)
    set_mask(core, bits)
    core.write(_LeftBehind(core.site, bits, name=name))


def after_count_form(core: Context, count: int, width: int) -> None:
    """Leave the mask as a count form does, whose repeats have `width` lanes."""
    if _has_counter(core):
        end_counter_mode(core)
        set_mask(core, FULL_MASK)
    elif count > 0:
        # Without a counter the library issues whole repeats, then the rest under a mask.
        set_mask(core, leading(count % width or width) & FULL_MASK)


def in_counter_mode(core: Context) -> bool:
    return bool(core.read(_Mode).counter)


def counter_mode_locations(core: Context) -> list[Location]:
    """The current line, and the one that turned counter mode on."""
    return [core.locate(), core.locate(core.read(_Mode).site, note="counter mode set here")]


def require_normal_mode(core: Context, name: str) -> None:
    """End the launch if a routine that sets bit masks of its own runs in counter mode."""
    if in_counter_mode(core):
        core.fail(
            Kind.LEAK,
            f"[[{name}]] sets bit masks of its own, but counter mode is still on, so the card "
            "reads them as counts",
            "call [[set_mask_norm]] before this call",
            locations=counter_mode_locations(core),
        )


def select_lanes(core: Context, name: str, form: Form, size: int) -> Lanes:
    """Apply `form` to the mask register. `size` is the widest operand's element size."""
    width = REPEAT_BYTES // size
    if isinstance(form, int):
        after_count_form(core, form, width)
        return Lanes.counted(width, checked_count(core, name, form))
    if isinstance(form, CountUnderMask):
        if not _has_counter(core):
            times = ceil_div(checked_count(core, name, form.elements), width)
            return Lanes.masked(width, times, _inherited_mask(core, name, width))
        form = Repeats(None, 1)
    if form.mask is None:
        bits = _inherited_mask(core, name, width)
    else:
        bits = _own_mask(core, name, form.mask, form.times, size)
    counter = core.read(_Mode).counter
    if counter:
        return Lanes.counted(width, _counter_value(core, name, bits))
    if counter is None and _has_counter(core) and core.read(Mask).known:
        report_assumed(core, name, Register.MASK_MODE)
        end_counter_mode(core)  # one warning is enough
    return Lanes.masked(width, in_field(core, name, "[[repeat_times]]", form.times, 8), bits)


def _has_counter(core: Context) -> bool:
    return core.chip.has("set_mask_count")


def _set_bits(core: Context, name: str, mask: int | tuple[int, ...], as_count: bool) -> int:
    """Put a call's mask argument in the register, and give the bits."""
    if isinstance(mask, tuple):
        bits = (mask[1] & _WORD) << 64 | mask[0] & _WORD
    elif as_count:
        bits = checked_count(core, name, mask)
    else:
        if mask < 0:
            core.report(Kind.BAD_PARAMETER, f"[[{name}]] has mask {mask}; it must not be negative")
        bits = leading(min(max(mask, 0), _MASK_BITS))
    set_mask(core, bits)
    return bits


def _counter_value(core: Context, name: str, bits: int) -> int:
    if bits & _WORD > MAX_COUNT:
        core.fail(
            Kind.BAD_PARAMETER,
            f"[[{name}]] runs in counter mode, with a mask of {bits & _WORD} elements",
            "set the count with [[set_vector_mask]], or go back with [[set_mask_norm]]",
            locations=counter_mode_locations(core),
        )
    return bits & _WORD


def _own_mask(core: Context, name: str, mask: int | tuple[int, ...], times: int, size: int) -> int:
    """The bits of a call that sets its own mask."""
    core.write(_Requested())
    core.write(_LeftBehind())
    counter, width = in_counter_mode(core), REPEAT_BYTES // size
    if isinstance(mask, int) and counter:
        _report_plain_mask(core, name, mask, times, width)
    elif isinstance(mask, int) and mask > width:
        core.report(
            Kind.NOT_PORTABLE,
            f"[[{name}]] has mask {mask}, but a repeat holds {width} elements of {size} bytes, so "
            f"it acts as {width}; a debug build of Ascend C stops here",
            f"use a mask of at most {width}, and more repeats for more elements",
        )
    bits = _set_bits(core, name, mask, counter)
    empty = not (bits if isinstance(mask, tuple) else mask)
    if empty and not (counter or core.chip.offers(Feature.EMPTY_MASK, "set_vector_mask")):
        core.report(
            Kind.BAD_PARAMETER,
            f"[[{name}]] has a mask of 0, which {core.chip.soc.name} does not allow",
            "skip the call when there are no elements",
        )
    return bits


def _report_plain_mask(core: Context, name: str, mask: int, times: int, width: int) -> None:
    # Several repeats of no more than one repeat's lanes make sense only in normal mode.
    if times > 1 and mask <= width:
        core.report(
            Kind.LEAK,
            f"[[{name}]] asks for {times} repeats of {mask} lanes, but counter mode is still on, "
            f"so it ignores the repeats and works on {mask} elements in all",
            "call [[set_mask_norm]] before this call",
            locations=counter_mode_locations(core),
        )
    else:
        core.report(
            Kind.NOT_PORTABLE,
            f"[[{name}]] sets a plain mask in counter mode: the reference reads it as a count, as "
            "npucore does, but the library's code turns it into a bit pattern first",
            "pass the count as the bit mask [count, 0], or call [[set_mask_norm]] first",
        )


def _inherited_mask(core: Context, name: str, width: int) -> int:
    """The bits for a call that sets no mask."""
    mask = core.read(Mask)
    if not in_counter_mode(core):
        _check_not_replaced(core, name, mask.bits, width)
        if not mask.known:
            report_unset(core, name, Register.MASK, "set_vector_mask")
    return mask.bits


def _check_not_replaced(core: Context, name: str, bits: int, width: int) -> None:
    """Report it if the library has replaced the mask on which a call in normal mode relies."""
    requested, left = core.read(_Requested), core.read(_LeftBehind)
    if left.bits != bits:
        left = _LeftBehind()
    if left.counts:
        core.report(
            Kind.LEAK,
            f"[[{name}]] sets no mask, and the mask still holds the count {bits & _WORD}, which "
            "normal mode reads as one bit for each lane",
            "call [[reset_mask]] or [[set_vector_mask]] after [[set_mask_norm]]",
            locations=[core.locate(), core.locate(left.site, note="counter mode ends here")],
        )
        return
    wanted, found = requested.bits & leading(width), bits & leading(width)
    if requested.counts:
        fault = f"a count of {requested.bits & _WORD} elements, but the core is not in counter mode"
        hint = "call [[set_mask_count]] and [[set_vector_mask]] just before this call"
    elif (requested.site or left.site) and wanted != found:
        fault = (
            f"a mask of {wanted.bit_count()} lanes, but "
            f"{f'[[{left.name}]]' if left.site else 'a later call'} has changed the mask, which "
            f"now has {found.bit_count()}"
        )
        hint = "call [[set_vector_mask]] or [[reset_mask]] just before this call"
    else:
        return
    notes = ((requested.site, "mask set here"), (left.site, "the library changes it here"))
    core.report(
        Kind.LEAK,
        f"[[{name}]] sets no mask and relies on {fault}",
        f"{hint}: each call with a count, and each routine, sets the mask for itself",
        locations=[core.locate(), *(core.locate(site, note=note) for site, note in notes if site)],
    )
