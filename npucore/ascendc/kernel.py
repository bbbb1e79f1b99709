"""What a front end needs to run a kernel's own code on a core."""

from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe
from npucore.machine.core import Core, OutsideKernelError, current_core
from npucore.machine.faults import beyond_addresses
from npucore.machine.loop_watch import LoopWatch

__all__ = [
    "Core",
    "LoopWatch",
    "OutsideKernelError",
    "beyond_addresses",
    "current_core",
    "not_portable",
    "order_pipes",
    "running_core",
]


def running_core() -> Core | None:
    """The current core, or None on the host, where any use of `current_core()` raises."""
    core = current_core()
    return core if isinstance(core, Core) else None


def not_portable(message: str, hint: str) -> None:
    """Report code that works here, but may not build or work the same way for a card."""
    current_core().report(Kind.NOT_PORTABLE, message, hint)


def order_pipes(core: Core, source: Pipe, destination: Pipe) -> None:
    """A flag pair that a compiler inserts. It takes none of the kernel's event ids."""
    if {source, destination} <= core.kind.pipes:
        core.watchers.order(source, destination)
