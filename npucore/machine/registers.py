"""The mode registers, which hold what the last kernel left until this one initialises them."""

from collections.abc import Callable

from npucore.contract.findings import Kind
from npucore.contract.hardware import Register
from npucore.machine.core import Core

_INITIALIZE = "call init_soc_state() at the start of the kernel; a TPipe does that too"


class Registers:
    """Ascend C's InitSocState, and the findings for a kernel that does without it."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._resets: list[Callable[[], None]] = []
        self._initialized = False

    def add(self, register: Register, reset: Callable[[], None]) -> None:
        """Have `reset` called for each InitSocState that covers the register, past ones too."""
        if register in self._core.kind.initialized:
            self._resets.append(reset)
            if self._initialized:
                reset()

    def initialize(self) -> None:
        self._initialized = True
        for reset in self._resets:
            reset()

    def report_unset(self, name: str, register: Register, setter: str) -> None:
        """For a register that correct kernels leave with any value."""
        core = self._core
        hint = f"call {setter} first"
        if register in core.kind.initialized:
            hint += f", or {_INITIALIZE}"
        else:
            hint += f": on {core.launch.soc.name}, neither init_soc_state nor a TPipe sets it"
        core.report(
            Kind.UNINITIALIZED,
            f"{name} uses the {register}, which this kernel has not set: on a card it holds what "
            "the last kernel left",
            hint,
        )

    def report_assumed(self, name: str, register: Register) -> None:
        """For a register that holds its default unless the last kernel failed to put it back."""
        if register in self._core.kind.initialized:
            self._core.report(
                Kind.NOT_PORTABLE,
                f"{name} depends on the {register}, which this kernel has not set: here it is the "
                "default, but on a card it is what the last kernel left",
                _INITIALIZE,
            )
