"""The 128-bit register that a comparison can fill and a selection can use."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Flow, Op, TracedEffect
from npucore.contract.operands import Access, Pointer
from npucore.isa.vector.addressing import require_unified_buffer
from npucore.machine.core import Core
from npucore.numerics.dtypes import UINT8, Array
from npucore.support.errors import NotModelledError

REGISTER_BYTES = 16


class Contents:
    """What one instruction puts in the register. Its effect, which may run later, fills this."""

    def __init__(self) -> None:
        self.bits: Array = np.zeros(REGISTER_BYTES, np.uint8)
        self.unknown: Array = np.zeros(REGISTER_BYTES, np.uint8)


class CompareRegister:
    """A core's register, as of the instruction issued last."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._contents: Contents | None = None
        self._site = core.site
        self._spoiled_by: tuple[str, Site] | None = None

    def renew(self) -> Contents:
        self._contents, self._spoiled_by = Contents(), None
        self._site = self._core.site
        return self._contents

    def spoil(self, name: str) -> None:
        """The library's `name` has used the register for its own ends."""
        self._spoiled_by = (name, self._core.site)

    def read(self, name: str) -> Contents:
        core = self._core
        if self._spoiled_by:
            other, site = self._spoiled_by
            hint = "fill it with set_cmp_mask, or compare without a dst, just before this call"
            if self._contents is None:
                raise NotModelledError(
                    f"{name} reads what {other} has left in the compare register; {hint}"
                )
            core.report(
                Kind.UNINITIALIZED,
                f"{name} reads the compare register, which the library's {other} has overwritten",
                hint,
                locations=[
                    core.locate(),
                    core.locate(self._site, note="register set here"),
                    core.locate(site, note="overwritten here"),
                ],
            )
        if self._contents is None:
            core.fail(
                Kind.UNINITIALIZED,
                f"{name} reads the compare register, which this core has not set",
                "call set_cmp_mask, or compare without a dst, first",
            )
        return self._contents


@dataclass
class _Load(TracedEffect):
    uses_registers = True
    contents: Contents

    def __call__(self, *arrays: Array) -> None:
        self.contents.bits[:] = arrays[0]

    def follow(self, reads: Sequence[Array], unknown: Sequence[Array]) -> None:
        self.contents.unknown[:] = unknown[0]


@dataclass
class _Store(TracedEffect):
    uses_registers = True
    contents: Contents

    def __call__(self, *arrays: Array) -> None:
        arrays[0][:] = self.contents.bits

    def follow(self, reads: Sequence[Array], unknown: Sequence[Array]) -> Array:
        return self.contents.unknown


def set_cmp_mask(core: Core, src: Pointer) -> None:
    read = _bytes_at(core, "set_cmp_mask", src)
    effect = _Load(core.state(CompareRegister).renew())
    core.issue("set_cmp_mask", Pipe.V, Flow.OPAQUE, effect, (read,), ())


def get_cmp_mask(core: Core, dst: Pointer) -> None:
    write = _bytes_at(core, "get_cmp_mask", dst)
    effect = _Store(core.state(CompareRegister).read("get_cmp_mask"))
    core.issue("get_cmp_mask", Pipe.V, Flow.OPAQUE, effect, (), (write,))


def _bytes_at(core: Core, name: str, pointer: Pointer) -> Access:
    require_unified_buffer(core, name, pointer)
    return pointer.moved(0, UINT8).dense(REGISTER_BYTES, alignment=REGISTER_BYTES)


OPS = (Op("set_cmp_mask", set_cmp_mask, Pipe.V), Op("get_cmp_mask", get_cmp_mask, Pipe.V))
