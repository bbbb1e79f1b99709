"""Binds the arguments of a pyasc call: picks its form, checks them and converts them.

All of that follows from the annotations (see `_conversions`) and the classes of the arguments, so
it is decided once for each way in which a call is written.
"""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property, partial, wraps
from inspect import BoundArguments, Parameter, Signature, signature
from operator import itemgetter
from traceback import walk_tb
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple, NoReturn, Protocol, TypeVar, cast, get_type_hints

from npucore.asc._conversions import Accepted, Convert, MisfitError, Rules, keep
from npucore.asc._scalars import to_element
from npucore.ascendc.kernel import beyond_addresses, current_core
from npucore.contract.findings import KernelError
from npucore.contract.operands import ADDRESS_LIMIT, Pointer
from npucore.support.errors import NpuError, UsageError

Function = Callable[..., Any]
Same = TypeVar("Same", bound=Function)
Class = TypeVar("Class", bound=type)

_UNWRAPPED: dict[CodeType, "Form"] = {}


class Call(Protocol):
    forms: list["Form"]

    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

    def form(self, function: Same, /, *, like: str = "", **changes: Any) -> Same:
        """Add a form. The first one that fits a call is taken."""


class _Argument(NamedTuple):
    name: str
    # Its place among the positional arguments, followed by those with keywords.
    place: int
    accepted: Accepted


class _Decision(NamedTuple):
    """How to make a call whose arguments have certain classes and keywords."""

    function: Function
    conversions: tuple[tuple[int, Convert], ...]
    # The place of each number that takes an element type, and that of the tensor which has it.
    immediates: tuple[tuple[int, int], ...]
    # Puts the arguments in the function's order, unless they are.
    arrange: Callable[[list[Any]], tuple[Any, ...]] | None
    form: "Form"


@dataclass(eq=False)
class Form:
    """One signature of a call, and the function that does it."""

    name: str
    function: Function
    rules: Rules
    # The tensor whose element type an `Immediate` takes; by default the first.
    like: str = ""
    # How pyasc has a parameter, where that differs: a name, an annotation, or a pair of both. One
    # may be a function: pyasc then has that function's parameters, and it makes the one from them.
    changes: Mapping[str, object] = field(default_factory=dict)

    @cached_property
    def signature(self) -> Signature:
        parameters = []
        for each in _parameters(self.function):
            match self.changes.get(each.name, each.name):
                case str(name):
                    parameters.append(each.replace(name=name))
                case (str(name), annotation):
                    parameters.append(each.replace(name=name, annotation=annotation))
                case FunctionType() as make:
                    parameters += _parameters(make)
                case annotation:
                    parameters.append(each.replace(annotation=annotation))
        return Signature(parameters)

    def __str__(self) -> str:
        bare = [
            each.replace(
                annotation=each.empty, default=each.empty if each.default is each.empty else ...
            )
            for key, each in self.signature.parameters.items()
            if key != "self"
        ]
        return str(Signature(bare)).replace("Ellipsis", "...")

    def match(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> list[_Argument]:
        """The arguments in the parameters' order. A TypeError if their number or names misfit."""
        keywords = {key: len(args) + at for at, key in enumerate(kwargs)}
        given = self.signature.bind(*range(len(args)), **keywords).arguments
        return [
            _Argument(key, place, Accepted(self.signature.parameters[key].annotation, self.rules))
            for key, places in given.items()
            for place in (places if isinstance(places, tuple) else [places])
        ]

    def decide(self, arguments: list[_Argument], values: list[Any]) -> _Decision:
        found = [(at, accepted[type(values[at])]) for _, at, accepted in arguments]
        conversions = tuple((at, convert) for at, convert in found if convert and convert != keep)
        tensors = (
            at
            for name, at, _ in arguments
            if self.like in (name, "") and isinstance(values[at], Pointer)
        )
        like = next(tensors, 0)
        immediates = tuple(
            (at, like) for _, at, accepted in arguments if accepted.is_immediate(type(values[at]))
        )
        function, arrange = self._arrangement(arguments)
        return _Decision(function, conversions, immediates, arrange, self)

    def check(self, arguments: list[_Argument], values: list[Any]) -> None:
        """Raise the error of the first argument that misfits."""
        for name, at, accepted in arguments:
            try:
                accepted.convert(values[at], name)
            except MisfitError as misfit:
                kind = misfit.kind or self.rules.refusal
                raise kind(f"{self.name}: {misfit.path} {misfit.complaint}") from None

    def explain(self, error: Exception, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        """Raise a plainer error if an argument caused this one. Otherwise name the call in it."""
        if isinstance(error, KernelError):
            return
        values = [*args, *kwargs.values()]
        if not isinstance(error, NpuError):
            # Only now is it worth the time to measure each integer.
            measuring = replace(self, rules=replace(self.rules, bits=self.rules.bits or 64))
            self.check(measuring.match(args, kwargs), values)
        short = re.findall(r"\w+", self.name)[-1]
        if isinstance(error, OverflowError | IndexError | TypeError):
            # NumPy raises these over an offset that fits none of its integers.
            for pointer in _pointers_in(values):
                if abs(getattr(pointer, "offset", 0)) >= ADDRESS_LIMIT:
                    beyond_addresses(current_core(), short, pointer.region, pointer.offset)
        # Where calls nest, the outermost is the one that the user wrote.
        text = vars(error).setdefault("_unnamed", str(error))
        if isinstance(error, NpuError | TypeError) and len(error.args) == 1:
            error.args = (text if short in re.findall(r"\w+", text) else f"{self.name}: {text}",)

    def _arrangement(
        self, arguments: list[_Argument]
    ) -> tuple[Function, Callable[[list[Any]], tuple[Any, ...]] | None]:
        """The function as one of positional arguments alone, and how to line them up."""
        places: list[int] = []
        defaults: list[Any] = []
        keywords: list[str] = []
        for key, each in self.signature.parameters.items():
            given = [at for name, at, _ in arguments if name == key]
            if not given and each.kind is not Parameter.VAR_POSITIONAL:
                given = [len(arguments) + len(defaults)]
                defaults.append(each.default)
            places += given
            keywords += [key] * (each.kind is Parameter.KEYWORD_ONLY)
        function = self._gathering()
        if not keywords and places == sorted(places):
            return function, None
        if keywords:
            own = {new: old for old, new in self.changes.items() if isinstance(new, str)}
            function = partial(_with_keywords, function, [own.get(key, key) for key in keywords])
        pick = itemgetter(*places) if len(places) > 1 else tuple
        return function, lambda values: pick(values + defaults)

    def _gathering(self) -> Function:
        """The function, as one that takes pyasc's several arguments in place of one of its own."""
        function = self.function
        for at, each in enumerate(_parameters(function)):
            if isinstance(make := self.changes.get(each.name), FunctionType):
                return partial(_gather, function, make, at, at + len(_parameters(make)))
        return function


@dataclass(frozen=True)
class Binder:
    """Makes the calls of one module of pyasc, whose names start with `prefix` in errors."""

    prefix: str = "asc."
    rules: Rules = field(default_factory=Rules)

    def __call__(
        self,
        function: Function,
        name: str = "",
        doc: str = "",
        *,
        like: str = "",
        **changes: Any,
    ) -> Call:
        """A call, or a method, with `function` as its first form. See `Form` for the keywords."""
        qualified = name or _spelled(function)
        first = Form(self.prefix + qualified, function, self.rules, like, changes)
        forms = [first]

        def form(function: Same, /, *, like: str = "", **changes: Any) -> Same:
            forms.append(Form(first.name, function, self.rules, like, changes))
            return function

        call = wraps(function)(_dispatcher(forms))
        call.__doc__ = doc or function.__doc__
        if name:
            call.__name__, call.__qualname__ = name.rpartition(".")[2], name
        if not function.__module__.startswith("npucore.asc."):
            call.__module__ = f"npucore.{self.prefix}".rstrip(".")
        if changes or "core" in function.__annotations__:
            vars(call)["__signature__"] = first.signature
        vars(call).update(form=form, forms=forms)
        return cast("Call", call)

    def checked(self, function: Same) -> Same:
        """A call with one form, whose signature a type checker still sees."""
        return cast("Same", self(function))

    def struct(self, struct: Class) -> Class:
        """Check a dataclass's fields when it is made, and not only when a call takes it."""
        owner: Any = struct
        owner.__init__ = self(owner.__init__, struct.__name__)
        return struct

    def unwrapped(self, function: Same) -> Same:
        """Leave a hot function as it is. Its arguments are checked only after it has raised."""
        name = self.prefix + _spelled(function)
        _UNWRAPPED[function.__code__] = Form(name, function, self.rules)
        return function


bound = Binder()
# For the calls that take an enum's number in place of its member.
loosely_bound = Binder(rules=Rules(loose_enums=True))
# For calls on the host's runtime, whose every refusal has a status code.
runtime_call = Binder("", Rules(counts_bools=False, refusal=UsageError))


def giving(scalar: Callable[[int], int], function: Function) -> Function:
    """`function`, with its result as a run-time scalar. A core that skips it gets 0."""
    return wraps(function)(lambda *operands: scalar(function(*operands) or 0))


def refuse() -> NoReturn:
    """For an unwrapped function that has seen a wrong argument: raise the error that names it."""
    error = TypeError("an argument has the wrong type")
    _explain_in(sys._getframe(1), error)
    raise error


def explain(error: Exception) -> None:
    """Explain an error that leaves a kernel, if an unwrapped function of ours raised it."""
    frames = (frame for frame, _ in walk_tb(error.__traceback__) if frame.f_code in _UNWRAPPED)
    try:
        if frame := next(frames, None):
            _explain_in(frame, error)
    except (TypeError, UsageError) as plainer:
        # The old traceback is the one that holds the kernel's line.
        raise plainer.with_traceback(error.__traceback__) from None


def _explain_in(frame: FrameType, error: Exception) -> None:
    form = _UNWRAPPED[frame.f_code]
    given = {key: frame.f_locals[key] for key in form.signature.parameters}
    if "self" in given:
        owner = type(given["self"]).__name__
        form = replace(form, name=re.sub(r"(?<=asc\.)\w+", owner, form.name))
    arguments = BoundArguments(form.signature, given)
    form.explain(error, arguments.args, arguments.kwargs)


def _parameters(function: Function) -> list[Parameter]:
    """With their annotations resolved, and without the core, which no caller of an op gives."""
    hints = get_type_hints(function, include_extras=True)
    own = signature(function).parameters
    return [own[key].replace(annotation=hints.get(key, Any)) for key in own if key != "core"]


def _spelled(function: Function) -> str:
    return re.sub(r"\.__\w+__$", "", function.__qualname__.replace(".__getitem__", "[...]"))


def _dispatcher(forms: list[Form]) -> Function:
    # A tree with a level for each argument's class, and for each keyword. None holds the decision.
    decisions: dict[Any, Any] = {}

    def call(*args: Any, **kwargs: Any) -> Any:
        node, values = decisions, [*args]
        try:
            for value in args:
                node = node[type(value)]
            if kwargs:
                for key, value in kwargs.items():
                    node = node[key][type(value)]
                    values.append(value)
            function, conversions, immediates, arrange, form = node[None]
        except KeyError:
            node = {}
        if not node:
            _remember(decisions, args, kwargs, _decide(forms, args, kwargs))
            return call(*args, **kwargs)
        try:
            for at, convert in conversions:
                values[at] = convert(values[at])
            for at, like in immediates:
                values[at] = to_element(values[at], values[like].element)
            return function(*(arrange(values) if arrange else values))
        except Exception as error:
            form.explain(error, args, kwargs)
            raise

    return call


def _remember(
    node: dict[Any, Any], args: tuple[Any, ...], kwargs: dict[str, Any], decision: _Decision
) -> None:
    keywords = (step for key, value in kwargs.items() for step in (key, type(value)))
    for step in (*map(type, args), *keywords):
        node = node.setdefault(step, {})
    node[None] = decision


def _decide(forms: list[Form], args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Decision:
    values = [*args, *kwargs.values()]
    near: list[tuple[int, Form, list[_Argument]]] = []
    for form in forms:
        try:
            arguments = form.match(args, kwargs)
        except TypeError as why:
            if len(forms) == 1:
                raise TypeError(f"{form.name} takes {form}: {why}") from None
            continue
        misfits = sum(accepted[type(values[at])] is None for _, at, accepted in arguments)
        if not misfits:
            return form.decide(arguments, values)
        near.append((misfits, form, arguments))
    _refuse(forms, min(near, key=itemgetter(0))[1:] if near else None, args, kwargs)


def _refuse(
    forms: list[Form],
    nearest: tuple[Form, list[_Argument]] | None,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> NoReturn:
    """Name the argument that keeps the nearest form from fitting, and list all the forms."""
    name = forms[0].name
    given = [type(value).__name__ for value in args["self" in forms[0].signature.parameters :]]
    given += [f"{key}={type(value).__name__}" for key, value in kwargs.items()]
    short = name.rpartition(".")[2]
    offered = "".join(dict.fromkeys(f"\n  {short}{form}" for form in forms))
    listing = f"no form of {short} takes ({', '.join(given)}); its forms are:{offered}"
    try:
        if nearest:
            nearest[0].check(nearest[1], [*args, *kwargs.values()])
    except TypeError as error:
        if len(forms) > 1:
            error.add_note(listing)
        raise
    raise TypeError(listing)


def _gather(function: Function, make: Function, start: int, stop: int, *values: Any) -> Any:
    return function(*values[:start], make(*values[start:stop]), *values[stop:])


def _with_keywords(function: Function, names: list[str], *values: Any) -> Any:
    return function(*values[: -len(names)], **dict(zip(names, values[-len(names) :], strict=True)))


def _pointers_in(value: Any) -> Iterator[Pointer]:
    if isinstance(value, Pointer):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _pointers_in(item)
    elif is_dataclass(value) and not isinstance(value, type):
        yield from _pointers_in([getattr(value, each.name) for each in fields(value)])
