"""What the families of calls share."""

from collections.abc import Callable
from typing import Any, TypeVar

from npucore.machine.core import current_core

Call = TypeVar("Call", bound=Callable[..., Any])


def run(name: str, *operands: object) -> Any:
    """Run an instruction on the current core. A core that skips it gives None.

    The calls that fill a kernel's inner loops spell this out, to save a frame.
    """
    core = current_core()
    return core.ops[name](core, *operands)


def named(name: str, summary: str) -> Callable[[Call], Call]:
    """Give a call that a factory makes its own name, which Python's argument errors show."""

    def rename(call: Call) -> Call:
        call.__name__ = call.__qualname__ = name
        call.__doc__ = summary
        return call

    return rename
