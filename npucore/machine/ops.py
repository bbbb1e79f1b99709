"""How `isa` and `ascendc` define what a kernel calls. Each call goes to `Core.execute`."""

from collections.abc import Callable
from functools import partial, wraps
from inspect import signature
from typing import Any, Concatenate, ParamSpec, TypeVar

from npucore.contract.hardware import Pipe
from npucore.machine.core import Core, Definition, current_core
from npucore.machine.decoder import Decoder

Operands = ParamSpec("Operands")
Result = TypeVar("Result")

# The names of the calls that have been defined so far.
DEFINED: set[str] = set()


def instruction(
    name: str | None, pipe: Pipe | None = None
) -> Callable[[Callable[Concatenate[Decoder, Operands], None]], Callable[Operands, Any]]:
    """Make a call from a function that decodes it. See `Decoder`.

    A SoC has the call if its tables list `name`, and a backend may replace it. None is for a part
    of another call, which every SoC has. A core that lacks `pipe` skips the call.

    A `Pointer` reaches the function as an `Operand`, and a NumPy scalar or array as an `Immediate`.
    Any other operand selects the plan, so it is hashable, and holds no float and no pointer.
    """
    return partial(_call, name, pipe, True)


def routine(
    name: str | None, pipe: Pipe | None = None
) -> Callable[[Callable[Concatenate[Core, Operands], Result]], Callable[Operands, Result]]:
    """As `instruction`, for library code that waits, or keeps state, between its instructions.

    The function runs at each call, with the core and the real operands.
    """
    return partial(_call, name, pipe, False)


def define(
    name: str,
    text: str,
    decode: Callable[Concatenate[Decoder, Operands], None],
    pipe: Pipe | None = None,
) -> Callable[Operands, None]:
    """As `instruction`, for a factory's function. It gets its own name, and its manual's `text`."""
    decode.__name__ = decode.__qualname__ = name
    decode.__doc__ = text
    return instruction(name, pipe)(decode)


def _call(
    name: str | None, pipe: Pipe | None, decodes: bool, function: Callable[..., Any]
) -> Callable[..., Any]:
    definition = Definition(name, pipe, function, decodes)
    if name is not None:
        DEFINED.add(name)

    @wraps(function)
    def call(*operands: Any, **named: Any) -> Any:
        if named:
            bound = signature(function).bind(None, *operands, **named)
            bound.apply_defaults()
            operands = bound.args[1:]
        return current_core().execute(definition, operands)

    return call
