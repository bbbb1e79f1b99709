"""A core's registers, which hold what the last kernel left until this one initialises them."""

from functools import lru_cache

from npucore.contract.findings import Kind
from npucore.contract.hardware import Register
from npucore.machine.context import Context, RegisterValue, Value

_INITIALIZE = "call [[init_soc_state]]() at the start of the kernel; a TPipe does that too"


@lru_cache(maxsize=4096)
def interned(value: RegisterValue) -> RegisterValue:
    """One object for equal values, so that a plan can test its registers with `is`."""
    return value


class RegisterFile(dict[type[RegisterValue], RegisterValue]):
    """Each register's value, by its class."""

    # The registers that InitSocState has reset. None until it runs.
    _covered: frozenset[Register] | None = None

    def __missing__(self, register: type[Value]) -> RegisterValue:
        first = register()
        self[register] = interned(
            first if self._covered is None else first.initialized(self._covered)
        )
        return self[register]

    def initialize(self, covered: frozenset[Register]) -> None:
        """Ascend C's InitSocState."""
        self._covered = covered
        for register, value in self.items():
            self[register] = interned(value.initialized(covered))


def report_unset(core: Context, name: str, register: Register, setter: str) -> None:
    """For a register that correct kernels leave with any value."""
    hint = f"call [[{setter}]] first"
    if register in core.kind.initialized:
        hint += f", or {_INITIALIZE}"
    else:
        hint += f": on {core.chip.soc.name}, neither [[init_soc_state]] nor a TPipe sets it"
    core.report(
        Kind.UNINITIALIZED,
        f"[[{name}]] uses the {register}, which this kernel has not set: on a card it holds what "
        "the last kernel left",
        hint,
    )


def report_assumed(core: Context, name: str, register: Register) -> None:
    """For a register that holds its default unless the last kernel failed to put it back."""
    if register in core.kind.initialized:
        core.report(
            Kind.NOT_PORTABLE,
            f"[[{name}]] depends on the {register}, which this kernel has not set: here it is the "
            "default, but on a card it is what the last kernel left",
            _INITIALIZE,
        )
