"""Registers that make an access to a range of UB a fault."""

from dataclasses import dataclass

from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.instructions import Instruction, Op
from npucore.contract.operands import Access
from npucore.machine.core import Core

_REGISTERS = 4
_LAST_BLOCK = 65535


@dataclass(frozen=True)
class _Watchpoint:
    start: int
    stop: int
    # Each is a pipe, and whether it writes.
    accesses: frozenset[tuple[Pipe, bool]]
    site: Site


class _Watchpoints(dict[int, _Watchpoint]):
    """A core's watchpoints, by register. Kernels without any pay nothing."""

    def __init__(self, core: Core) -> None:
        self._core = core
        core.screen(self._screen)
        core.at_exit.append(self._report_left_on)

    def _report_left_on(self) -> None:
        for register, point in self.items():
            self._core.report(
                Kind.LEAK,
                f"watch {register} of check_local_memory_ia is still on when the kernel ends, so "
                "it can stop a later kernel",
                "end the watch with is_enable=False",
                locations=[self._core.locate(point.site, note="watched here")],
            )

    def _screen(self, instruction: Instruction) -> None:
        name, pipe = instruction.name, instruction.pipe
        for point in self.values():
            for writing, accesses in ((False, instruction.reads), (True, instruction.writes)):
                if (pipe, writing) in point.accesses:
                    for access in accesses:
                        self._check(point, name, pipe, access, writing)

    def _check(
        self, point: _Watchpoint, name: str, pipe: Pipe, access: Access, writing: bool
    ) -> None:
        starts, stops = access.runs()
        if access.storage.space is Space.UB and any((starts < point.stop) & (stops > point.start)):
            core = self._core
            core.report(
                Kind.OUT_OF_BOUNDS,
                f"{name} {'writes' if writing else 'reads'} within UB bytes {point.start} to "
                f"{point.stop}, which check_local_memory_ia watches",
                "keep out of that range, or end the watch first with is_enable=False",
                locations=[core.locate(pipe=pipe), core.locate(point.site, note="watched here")],
            )


def check_local_memory_ia(
    core: Core, register: int, after: int, last: int, accesses: frozenset[tuple[Pipe, bool]]
) -> None:
    """Watch the blocks from just past `after` to `last`. No accesses ends the watch."""
    if not (0 <= register < _REGISTERS and 0 <= after <= _LAST_BLOCK and 0 <= last <= _LAST_BLOCK):
        core.report(
            Kind.BAD_PARAMETER,
            f"check_local_memory_ia takes enable_bit 0 to {_REGISTERS - 1} and addresses 0 to "
            f"{_LAST_BLOCK}, not {register}, {after} and {last}",
            "give the addresses in blocks of 32 bytes",
        )
    elif accesses and after < last:
        start, stop = (after + 1) * BLOCK_BYTES, (last + 1) * BLOCK_BYTES
        core.state(_Watchpoints)[register] = _Watchpoint(start, stop, accesses, core.site)
    else:
        core.state(_Watchpoints).pop(register, None)


OPS = (Op("check_local_memory_ia", check_local_memory_ia),)
