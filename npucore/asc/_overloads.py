"""Calls with several forms, told apart by the types and names of their arguments."""

import inspect
from collections.abc import Callable
from enum import Enum
from functools import wraps
from numbers import Integral, Real
from typing import Any, Protocol, TypeVar, cast, get_origin, get_type_hints

from npucore.asc._hints import alternatives

Form = TypeVar("Form", bound=Callable[..., Any])


class Overloaded(Protocol):
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

    def form(self, function: Form, /) -> Form:
        """Add a form. The first one that fits a call is taken."""


def overloaded(first: Callable[..., Any]) -> Overloaded:
    """Make `first` the first form of a call, or of a method.

    A parameter takes what its annotation says. `int` takes any integer but an enumeration's
    member, and `float` any real number.
    """
    forms = [first]
    chosen: dict[tuple[object, ...], Callable[..., Any]] = {}

    @wraps(first)
    def call(*args: Any, **kwargs: Any) -> Any:
        # As below, in a third of the time, for the shapes that copies and reductions have.
        if len(args) == 3 and not kwargs:
            a, b, c = args
            if function := chosen.get((type(a), type(b), type(c))):
                return function(a, b, c)
        elif len(args) == 4 and not kwargs:
            a, b, c, d = args
            if function := chosen.get((type(a), type(b), type(c), type(d))):
                return function(a, b, c, d)
        key: tuple[object, ...] = tuple(map(type, args))
        if kwargs:
            key = (*key, *kwargs, *map(type, kwargs.values()))
        function = chosen.get(key)
        if function is None:
            function = chosen[key] = _choose(first.__name__, forms, args, kwargs)
        return function(*args, **kwargs)

    def form(function: Form) -> Form:
        forms.append(function)
        return function

    call.__dict__.update(form=form, forms=forms)
    return cast("Overloaded", call)


def _choose(
    name: str, forms: list[Callable[..., Any]], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Callable[..., Any]:
    for function in forms:
        try:
            bound = inspect.signature(function).bind(*args, **kwargs)
        except TypeError:
            continue
        hints = get_type_hints(function)
        if all(
            any(_fits(value, option) for option in alternatives(hints.get(key, Any)))
            for key, value in bound.arguments.items()
        ):
            return function
    is_method = next(iter(inspect.signature(forms[0]).parameters), "") == "self"
    given = [type(value).__name__ for value in args[is_method:]]
    given += [f"{key}={type(value).__name__}" for key, value in kwargs.items()]
    offered = "".join(f"\n  {name}({_parameters(function)})" for function in forms)
    raise TypeError(f"no form of {name} takes ({', '.join(given)}); its forms are:{offered}")


def _fits(value: object, annotation: Any) -> bool:
    if annotation is Any:
        return True
    if annotation in (int, bool):
        return isinstance(value, Integral) and not isinstance(value, Enum)
    if annotation is float:
        return isinstance(value, Real) and not isinstance(value, Enum)
    return isinstance(value, get_origin(annotation) or annotation)


def _parameters(function: Callable[..., Any]) -> str:
    hints = get_type_hints(function)
    return ", ".join(
        f"{key}: {_spelled(hints[key])}{'' if parameter.default is parameter.empty else ' = ...'}"
        for key, parameter in inspect.signature(function).parameters.items()
        if key in hints and key != "self"
    )


def _spelled(annotation: Any) -> str:
    return " | ".join(
        "None" if option is type(None) else str(getattr(option, "__name__", option))
        for option in alternatives(annotation)
    )
