"""Saying which of the user's library calls an error comes from."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import ParamSpec, TypeVar

from npucore.support.errors import NpuError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def check_arity(
    call: str, signature: inspect.Signature, args: Sequence[object], kwargs: Mapping[str, object]
) -> None:
    """Refuse arguments that are missing, unknown or too many, and list the right ones."""
    try:
        signature.bind(*args, **kwargs)
    except TypeError as why:
        keys = ", ".join(key for key in signature.parameters if key != "self")
        raise TypeError(f"{call} takes ({keys}): {why}") from None


def names_errors(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Start each deliberate error with the call's name. Where calls nest, the outermost wins."""
    signature = inspect.signature(function)

    @wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        check_arity(function.__name__, signature, args, kwargs)
        try:
            return function(*args, **kwargs)
        except NpuError as error:
            cause = vars(error).setdefault("_cause", str(error))
            if not cause.startswith(f"{function.__name__} "):
                error.args = (f"{function.__name__}: {cause}",)
            raise

    return call
