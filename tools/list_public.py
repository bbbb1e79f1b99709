"""Adds new public names to docs/public-api.txt: python tools/list_public.py

It never removes a line. Edit one by hand only to append a parameter that has a default.
"""

import ast
import inspect
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from enum import Enum
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

import click

from npucore.cli.main import main
from npucore.hookspecs import FAMILIES
from npucore.support.files import atomic_write

LIST = Path(__file__).parents[1] / "docs" / "public-api.txt"

MODULES = (
    "asc",
    "asc.adv",
    "asc.lib.host",
    "asc.lib.runtime",
    "asc.runtime.config",
    "backend",
    "device",
    "dump",
    "errors",
    "graph",
    "platform",
    "plugins",
    "profile",
    "testing",
)

# Classes that no public module names, each under the expression that gives an object of it.
REACHED = {
    "asc.jit()": "asc._front.kernels.JITFunction",
    "backend.GraphRun.trace()": "contract.sessions.NodeValues",
    "backend.LaunchView.options": "contract.options.Options",
    "backend.SessionView.options": "contract.sessions.SessionOptions",
    "backend.SessionView.options.dump": "contract.sessions.DumpOptions",
    "backend.SessionView.options.profiling": "contract.sessions.ProfilingOptions",
    "dump.CoreFile.global_memory[]": "dump._core_file.GlobalBlock",
    "graph.CheckResult.constants[]": "graph._engine.constants.ConstantOutOfRange",
    "graph.CheckResult.nodes[]": "graph._survey.NodeError",
    "graph.CheckResult.outputs[]": "graph._compare.Difference",
    "graph.CheckResult.overflows[]": "graph._engine.results.Overflow",
    "plugins.registry()": "plugins.Registry",
}

_TENSOR_WORKINGS = (
    "address at dense element indexed moved offset region shaped space strided traits"
)
# Members that npucore's other layers need, and that are no part of the promise.
INTERNAL = {
    "Access": "alignment byte_offsets in_bounds layout runs storage store",
    "CheckResult": "graph",
    "DataType": "element of",
    "Device": "chip launch options",
    "DumpFile": "origin",
    "DumpTensor": "chunks payload",
    "Field": "attribute ctype",
    "GlobalAddress": _TENSOR_WORKINGS,
    "GlobalMemory": "bytes_at find mapped",
    "GlobalTensor": _TENSOR_WORKINGS,
    "Graph": "assignments check_feeds model weights",
    "Instruction": "chained effect reused",
    "JITFunction": "source",
    "KeepList": "select",
    "LaunchSpec": "counts_in_memory polls",
    "ListTensorDesc": "count first_pointer rank words",
    "LocalTensor": _TENSOR_WORKINGS,
    "LocalTensorAuto": _TENSOR_WORKINGS,
    "MixList": "colour",
    "Pointer": "shaped",
    "Region": (
        "accesses displaced_at enqueued_at freed_at lease leased_at passed_at role site storage "
        "unrestricted"
    ),
    "Registry": "backends failures hooks socs",
    "ShapeInfo": "dims original_dims",
    "StructField": "attribute ctype",
    "TensorDesc": "data dims position",
}
# Classes whose objects a program is handed, and never makes.
HANDED_OUT = """
    Access Allocation Argument CheckResult ComparedRun Comparison CoreFile CoreView DumpFile
    DumpTensor ExceptionDumpInfo FaultingCore Finding GlobalMemory Graph GraphBuild GraphRun
    GraphView Instruction KernelFault LaunchSpec LaunchView Metrics Node NodeValues
    OverflowRecord Pointer RdmaPool Region Runtime SessionView TensorComparison TuneResult Value
    ValueInfo WrittenDump
""".split()  # noqa: SIM905
# Classes whose objects are only passed from one of our calls to another.
OPAQUE = ("DumpConfig",)


def parameters(function: Callable[..., Any]) -> str:
    """The signature without annotations, and with only those defaults that are plain values."""
    signature = inspect.signature(function)
    bare = [
        each.replace(annotation=each.empty, default=_spelled(each.default))
        for each in signature.parameters.values()
        if each.name != "self"
    ]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


class _Spelling(str):
    __repr__ = str.__str__


def _spelled(value: object) -> object:
    if isinstance(value, Enum):
        return _Spelling(f"{type(value).__name__}.{value.name}")
    plain = isinstance(value, bool | int | float | str | None) or value is inspect.Parameter.empty
    return value if plain else _Spelling("...")


def describe(name: str, value: object) -> Iterator[str]:
    if inspect.isclass(value):
        yield from _class(name, value)
    elif inspect.isroutine(value):
        forms = getattr(value, "forms", [value])
        yield from (name + parameters(form) for form in forms)
    else:
        yield name


def _class(name: str, owner: type) -> Iterator[str]:
    yield name
    if issubclass(owner, Enum):
        yield from (f"{name}.{key} = {each.value!r}" for key, each in owner.__members__.items())
        return
    if owner.__name__ in OPAQUE:
        return
    # Before Python 3.12, a class from make_dataclass does not know its module.
    ours = [b for b in owner.__mro__ if b.__module__.startswith("npucore.") or is_dataclass(b)]
    constructor = inspect.getattr_static(owner, "__init__")
    if owner.__name__ not in HANDED_OUT and name not in REACHED and inspect.isfunction(constructor):
        yield from describe(name, constructor)
    members = {member for base in ours for member in _members(base)}
    members -= set(INTERNAL.get(owner.__name__, "").split())
    for member in sorted(members):
        if not member.startswith("_"):
            value = getattr(owner, member, None)
            is_method = inspect.isroutine(value) and callable(value)
            yield from describe(f"{name}.{member}", value if is_method else None)


def _members(owner: type) -> Iterator[str]:
    yield from vars(owner)
    yield from inspect.get_annotations(owner)
    if is_dataclass(owner):
        yield from (each.name for each in fields(owner))
    elif inspect.isfunction(constructor := vars(owner).get("__init__")):
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(constructor)))):
            match node:
                case ast.Attribute(ast.Name("self"), member, ast.Store()):
                    yield member


def exported(module: ModuleType) -> list[str]:
    names = getattr(module, "__all__", None) or dir(module)
    return [name for name in names if not name.startswith("_")]


def command_lines(path: str, command: click.Command) -> Iterator[str]:
    yield path
    for parameter in command.params:
        if isinstance(parameter, click.Option):
            yield from (f"{path} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            if (subcommand := command.get_command(context, name)) is not None:
                yield from command_lines(f"{path} {name}", subcommand)


def surface() -> set[str]:
    """One line for each public name, form of a call, member, hook, command and option."""
    lines = set(command_lines("$ npucore", main))
    for family in FAMILIES:
        for name, hook in inspect.getmembers(family, inspect.isfunction):
            lines.add(f"hook {name}{parameters(hook)}")
    for path in MODULES:
        module = import_module(f"npucore.{path}")
        for name in exported(module):
            lines.update(describe(f"{path}.{name}", getattr(module, name)))
    for name, path in REACHED.items():
        lines.update(describe(name, resolve_name(f"npucore.{path}")))
    return lines


def promised() -> set[str]:
    return set(LIST.read_text(encoding="utf-8").splitlines())


if __name__ == "__main__":
    text = "".join(f"{line}\n" for line in sorted(promised() | surface()))
    with atomic_write(LIST) as file:
        file.write(text.encode())
