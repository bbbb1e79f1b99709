"""Registers that make an access to a range of UB a fault."""

from typing import NamedTuple

from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.instructions import Instruction
from npucore.contract.operands import Access
from npucore.machine.core import Core
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction

_NAME = "check_local_memory_ia"
_REGISTERS = 4
_LAST_BLOCK = 65535


class CheckLocalMemoryIAParam(NamedTuple):
    """A watch on UB from just past block `start_addr` to block `end_addr`, in one of 4 places."""

    enable_bit: int = 0
    start_addr: int = 0
    end_addr: int = 0
    is_scalar_read: bool = False
    is_scalar_write: bool = False
    is_vector_read: bool = False
    is_vector_write: bool = False
    is_mte_read: bool = False
    is_mte_write: bool = False
    is_enable: bool = False


class _Watchpoint(NamedTuple):
    start: int
    stop: int
    # The pipes whose reads it watches, and those whose writes.
    readers: tuple[Pipe, ...]
    writers: tuple[Pipe, ...]
    site: Site


@instruction(_NAME)
def check_local_memory_ia(core: Decoder, check_params: CheckLocalMemoryIAParam) -> None:
    """Make the chosen accesses to a range of UB findings, or end such a watch."""
    p = check_params
    register, after, last = p[:3]
    if not (0 <= register < _REGISTERS and 0 <= after <= _LAST_BLOCK and 0 <= last <= _LAST_BLOCK):
        core.report(
            Kind.BAD_PARAMETER,
            f"[[{_NAME}]] takes [[enable_bit]] 0 to {_REGISTERS - 1} and addresses 0 to "
            f"{_LAST_BLOCK}, not {register}, {after} and {last}",
            "give the addresses in blocks of 32 bytes",
        )
        return
    readers = _pipes(p.is_scalar_read, p.is_vector_read, p.is_mte_read)
    writers = _pipes(p.is_scalar_write, p.is_vector_write, p.is_mte_write)
    if p.is_enable and (readers or writers) and after < last:
        start, stop = (after + 1) * BLOCK_BYTES, (last + 1) * BLOCK_BYTES
        point = _Watchpoint(start, stop, readers, writers, core.site)
        core.then(lambda core: core.state(_Watchpoints).update({register: point}))
    else:
        core.then(lambda core: core.state(_Watchpoints).discard(register))


def _pipes(scalar: bool, vector: bool, mte: bool) -> tuple[Pipe, ...]:
    return (Pipe.S,) * scalar + (Pipe.V,) * vector + (Pipe.MTE1, Pipe.MTE2, Pipe.MTE3) * mte


class _Watchpoints(dict[int, _Watchpoint]):
    """A core's watchpoints, by register. Kernels without any pay nothing."""

    def __init__(self, core: Core) -> None:
        self._core = core
        core.add_watchpoint(self._look)
        core.at_exit.append(self._report_left_on)

    def discard(self, register: int) -> None:
        self.pop(register, None)

    def _report_left_on(self) -> None:
        for register, point in self.items():
            self._core.report(
                Kind.LEAK,
                f"watch {register} of [[{_NAME}]] is still on when the kernel ends, so "
                "it can stop a later kernel",
                "end the watch with [[is_enable]] off",
                locations=[self._core.locate(point.site, note="watched here")],
            )

    def _look(self, issued: Instruction) -> None:
        for point in self.values():
            for access in issued.reads if issued.pipe in point.readers else ():
                self._check(point, issued, "reads", access)
            for access in issued.writes if issued.pipe in point.writers else ():
                self._check(point, issued, "writes", access)

    def _check(self, point: _Watchpoint, issued: Instruction, does: str, access: Access) -> None:
        core, (starts, stops) = self._core, access.runs()
        if access.space is Space.UB and any((starts < point.stop) & (stops > point.start)):
            core.report(
                Kind.OUT_OF_BOUNDS,
                f"[[{issued.name}]] {does} within UB bytes {point.start} to {point.stop}, "
                f"which [[{_NAME}]] watches",
                "keep out of that range, or end the watch first with [[is_enable]] off",
                locations=[
                    core.locate(pipe=issued.pipe),
                    core.locate(point.site, note="watched here"),
                ],
            )
