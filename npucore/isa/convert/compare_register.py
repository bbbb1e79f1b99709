"""The 128-bit register that a comparison can fill and a selection can use."""

import numpy as np

from npucore.contract.findings import Kind, Site
from npucore.machine.context import Context
from npucore.machine.core import Core
from npucore.numerics.dtypes import Array
from npucore.support.errors import NotModelledError

REGISTER_BYTES = 16


def pack(flags: Array) -> Array:
    """One bit per flag, the first in the lowest bit of the first byte."""
    return np.packbits(flags, axis=None, bitorder="little")


def unpack(packed: Array) -> Array:
    """The flags in an array of bytes."""
    return np.unpackbits(packed, axis=None, bitorder="little").view(bool)


class Contents:
    """What one instruction puts in the register. Its effect, which may run later, fills this."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.bits: Array = np.zeros(REGISTER_BYTES, np.uint8)
        self.unknown: Array = np.zeros(REGISTER_BYTES, np.uint8)


class _Register:
    """A core's register, as of the instruction issued last."""

    def __init__(self, core: Core) -> None:
        self.contents: Contents | None = None
        self.overwritten_by: tuple[str, Site] | None = None


def new_contents(core: Core) -> Contents:
    """For the instruction that fills the register now."""
    register = core.state(_Register)
    register.contents, register.overwritten_by = Contents(core.site), None
    return register.contents


def current_contents(core: Core, name: str) -> Contents:
    """For the instruction `name`, which reads the register now."""
    register = core.state(_Register)
    if register.overwritten_by:
        other, site = register.overwritten_by
        hint = "fill it with [[set_cmp_mask]], or [[compare]] without a dst, just before this call"
        if register.contents is None:
            raise NotModelledError(
                f"[[{name}]] reads what [[{other}]] has left in the compare register; {hint}"
            )
        core.report(
            Kind.UNINITIALIZED,
            f"[[{name}]] reads the compare register, which the library's [[{other}]] has "
            "overwritten",
            hint,
            locations=[
                core.locate(),
                core.locate(register.contents.site, note="register set here"),
                core.locate(site, note="overwritten here"),
            ],
        )
    if register.contents is None:
        core.fail(
            Kind.UNINITIALIZED,
            f"[[{name}]] reads the compare register, which this core has not set",
            "call [[set_cmp_mask]], or [[compare]] without a dst, first",
        )
    return register.contents


def overwrite_compare_register(core: Context, name: str) -> None:
    """The library's `name` uses the register for itself."""
    core.then(_overwrite, name)


def _overwrite(core: Core, name: str) -> None:
    core.state(_Register).overwritten_by = (name, core.site)
