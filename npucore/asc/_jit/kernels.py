"""`asc.jit`, and the launch of what it makes."""

import sys
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cache, partial, update_wrapper
from inspect import BoundArguments
from pathlib import Path
from traceback import walk_tb
from types import TracebackType
from typing import Any, overload

import npucore
from npucore.asc._binder import explain
from npucore.asc._error_advice import advise, note_misfit_arguments
from npucore.asc._jit.arguments import Declaration, bind, on_device
from npucore.asc._jit.copies import SeparateCopies, overlapping
from npucore.asc._jit.frontend import PYASC
from npucore.asc._jit.inserted_sync import InsertedSync
from npucore.asc._jit.options import (
    OPTION_NAMES,
    LaunchOptions,
    checked_tiling_key,
    compile_options,
    inserts_sync,
    kernel_mode,
)
from npucore.asc._jit.rewrite import rewrite
from npucore.asc._jit.support import returned
from npucore.asc._language.constants import in_kernel
from npucore.asc._language.structs import Struct
from npucore.asc._polling.finder import Waiting
from npucore.asc._portability import Portability, Request, Trap, Verdict
from npucore.asc._sites import site_of
from npucore.asc._source import Source, reached_names, reached_sources
from npucore.asc._streams import check_stream
from npucore.ascendc.kernel import Core, OutsideKernelError, running_core
from npucore.ascendc.printing import Transcript
from npucore.ascendc.tensors import explain_unbound
from npucore.contract.findings import Kind
from npucore.contract.launch import LaunchSpec, LaunchView
from npucore.contract.observer import Observer
from npucore.contract.operands import Region
from npucore.contract.options import CheckMode
from npucore.device import current_device
from npucore.support.errors import UsageError, did_you_mean

_PACKAGE = Path(next(iter(npucore.__path__)))


class JITFunction:
    """A kernel, launched as `kernel[blocks](...)`, or a function that kernels call."""

    def __init__(self, fn: Callable[..., Any], **options: Any) -> None:
        source = Source(fn)
        update_wrapper(self, source.function, updated=())
        self.source = source
        self.fn = source.function
        compile_options(options)
        if clashes := sorted(OPTION_NAMES & source.parameters.keys()):
            raise UsageError(
                f"{source.name} has parameters named like options of asc.jit: {', '.join(clashes)}"
            )
        self.default_options = options
        # Deferred, since the function may name globals that are defined after it.
        self._rewritten = cache(partial(rewrite, source))
        self._reached = cache(partial(reached_names, self))
        self._waiting = cache(partial(Waiting.of, self))
        self._portability = Portability(source)
        self._declared: dict[str, Declaration] = {}
        self._instance: tuple[Any, ...] = ()

    def __repr__(self) -> str:
        return f"<asc.jit function {self.fn.__qualname__}>"

    def __get__(self, instance: object, owner: type | None = None) -> "JITFunction":
        # pyasc never binds, so a function in a class is a method only if it asks to be one.
        if instance is None or self._instance or not self.source.is_method:
            return self
        bound = copy(self)
        bound._instance = (instance,)
        return bound

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        core = running_core()
        if core is None:
            return self._call_on_host(args, kwargs)
        site = core.site
        result = self._rewritten()(*self._instance, *args, **kwargs)
        core.site = site
        return result if result is None else returned(result)

    def __getitem__(self, launch: Any) -> Callable[..., None]:
        parts = launch if isinstance(launch, tuple) else (launch,)
        if not 1 <= len(parts) <= 2:
            name = self.source.name
            raise UsageError(f"launch {name} as {name}[blocks](...) or {name}[blocks, stream](...)")
        return partial(self._launch, launch, LaunchOptions(*parts))

    def set_arg_info_list(self, /, **declarations: str | tuple[str, ...]) -> None:
        """Declare parameters for later launches, as in `x="input", w=("workspace", "inout")`.

        Kinds: tensor, tensor-list, workspace, tiling, scalar. Roles: input, output, inout.
        """
        source = self.source
        known = source.parameters.keys() - source.constants.keys()
        for name in declarations.keys() - known:
            nearest = did_you_mean(name, known)
            raise UsageError(f"kernel {source.name} has no run-time parameter {name}{nearest}")
        parsed = {name: Declaration.parse(name, words) for name, words in declarations.items()}
        self._declared.clear()
        self._declared.update(parsed)

    def _call_on_host(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            return self.fn(*self._instance, *args, **kwargs)
        except OutsideKernelError:
            name = self.source.name
            raise OutsideKernelError(
                f"{name}(...) works only inside a running kernel; launch it as {name}[blocks](...)"
            ) from None
        except (TypeError, AttributeError) as error:
            if any(getattr(value, "ndim", 0) for value in (*args, *kwargs.values())):
                name = self.source.name
                error.add_note(f"{name}(...) ran on the host; launch it as {name}[blocks](...)")
            raise

    def _launch(self, brackets: Any, launch: LaunchOptions, /, *args: Any, **kwargs: Any) -> None:
        try:
            self._run(brackets, launch, args, kwargs)
        except BaseException as error:
            if not sys.flags.dev_mode:
                error.__traceback__ = _without_our_frames(error.__traceback__)
            raise

    def _run(
        self, brackets: Any, launch: LaunchOptions, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        source = self.source
        if in_kernel():
            raise UsageError(f"a kernel cannot launch {source.name}; call it without brackets")
        if launch.stream is not None:
            check_stream(launch.stream)
        overrides = {name: kwargs.pop(name) for name in OPTION_NAMES & kwargs.keys()}
        chosen = self.default_options | overrides
        options = compile_options(chosen)
        # A kernel's own parameter of this name comes first.
        if "tiling_key" in kwargs and "tiling_key" not in source.parameters:
            chosen["tiling_key"] = kwargs.pop("tiling_key")
        args = (*self._instance, *args)
        given = bind(source, args, kwargs)
        explicit = dict(zip(given, args, strict=False)) | kwargs
        instance = {name: given.pop(name) for name in list(given)[: len(self._instance)]}
        device = current_device()
        with on_device(source, given, self._declared, device.memory) as (values, arguments):
            constants = (values[name] for name in source.constants if name in values)
            handed = [value for value in constants if not isinstance(value, int | float | str)]
            handed += instance.values()
            reached = self._reached() | reached_names(*handed)
            waiting = Waiting.of(self, *handed) if reached_sources(handed) else self._waiting()
            spec = LaunchSpec(
                kernel=source.name,
                site=source.site,
                source=source.text,
                frontend=PYASC,
                mode=kernel_mode(options, reached, device.chip.rules),
                blocks=launch.core_num,
                arguments=arguments,
                auto_sync=bool(options.auto_sync),
                tiling_key=checked_tiling_key(chosen.get("tiling_key", 0)),
                sequential=inserts_sync(options, reached),
                cube_only=options.matmul_cube_only,
                polls=waiting.polls,
                counts_in_memory=waiting.counts_in_memory,
            )
            passed = instance | values
            checked = device.options.check is not CheckMode.OFF
            request = Request(passed, explicit, chosen, brackets, spec.sequential)
            verdict = self._portability.verdict(request) if checked else Verdict([], [])
            shared = overlapping(arguments, given) if checked else []
            bound = BoundArguments(source.signature, passed)
            body = _Body(self._rewritten(), bound.args, bound.kwargs, verdict, shared)
            try:
                device.launch(spec, body, body.observers)
            except (TypeError, AttributeError) as error:
                note_misfit_arguments(error, source.signature, values)
                raise
            finally:
                if body.transcript is not None:
                    body.transcript.show()


@dataclass
class _Body:
    """What each core of one launch runs."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    verdict: Verdict
    shared: list[Region]
    transcript: Transcript | None = None

    def observers(self, launch: LaunchView) -> Iterator[Observer]:
        """pyasc's own checks."""
        if self.verdict.traps:
            yield _Warnings(launch, self.verdict.traps)
        if self.shared:
            yield SeparateCopies(launch, self.shared)

    def __call__(self, core: Core) -> None:
        self.transcript = core.launch.state(Transcript)
        if core.spec.sequential:
            core.state(InsertedSync).follow(self.verdict.sync)
        kwargs = {name: _own(value) for name, value in self.kwargs.items()}
        try:
            result = self.function(*map(_own, self.args), **kwargs)
        except KeyboardInterrupt as interrupt:
            sites = (site_of(frame, line) for frame, line in walk_tb(interrupt.__traceback__))
            core.site = [core.site, *filter(None, sites)][-1]
            raise
        except Exception as error:
            if isinstance(error, AttributeError):
                explain_unbound(error)
            explain(error)
            advise(error)
            raise
        if result is not None:
            name = core.spec.kernel
            raise UsageError(f"kernel {name} returns a value; write results to global memory")


@dataclass(eq=False)
class _Warnings(Observer):
    """Reports a kernel's traps at the end, but not for a call that the SoC refuses too."""

    launch: LaunchView
    traps: list[Trap]

    def finish(self, error: BaseException | None) -> None:
        refusals = (Kind.BAD_PARAMETER, Kind.UNSUPPORTED)
        findings = (found for found in self.launch.findings if found.kind in refusals)
        refused = {(place.file, place.line) for found in findings for place in found.locations[:1]}
        for message, hint, locations in self.traps:
            if (locations[0].file, locations[0].line) not in refused:
                self.launch.report(Kind.NOT_PORTABLE, message, hint, locations=locations)


def _own(value: Any) -> Any:
    return value.create_local() if isinstance(value, Struct) else value


def _without_our_frames(traceback: TracebackType | None) -> TracebackType | None:
    kept = []
    while traceback is not None:
        if not Path(traceback.tb_frame.f_code.co_filename).is_relative_to(_PACKAGE):
            kept.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(kept):
        traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback


@overload
def jit(fn: Callable[..., Any], **options: Any) -> JITFunction: ...
@overload
def jit(fn: None = None, **options: Any) -> Callable[[Callable[..., Any]], JITFunction]: ...
def jit(fn: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Make a kernel, as `@jit` or `@jit(option=...)`. A launch may override the options."""
    return partial(JITFunction, **options) if fn is None else JITFunction(fn, **options)
