"""Turns what the host passes to a launch into what each core receives."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from npucore.asc._dtypes import DataType
from npucore.asc._jit.fresh_arrays import is_fresh
from npucore.asc._jit.options import OPTION_NAMES
from npucore.asc._language.constants import ConstExpr, require_constant
from npucore.asc._language.structs import Struct
from npucore.asc._scalars import Float32, Int8, Int32, Scalar, scalar_type, to_element
from npucore.asc._source import Source
from npucore.asc._tensor_lists import TensorList
from npucore.asc._tensors import GlobalAddress
from npucore.contract.launch import ArgKind, ArgRole, Argument
from npucore.contract.operands import Region
from npucore.memory.allocation import element_named
from npucore.memory.global_memory import GlobalMemory
from npucore.memory.host import HostBuffer, host_buffer
from npucore.support.errors import UsageError, did_you_mean

_WORDS: dict[str, ArgKind | ArgRole] = {word.value: word for word in (*ArgKind, *ArgRole)}
_MEMORY_KINDS = [ArgKind.TENSOR, ArgKind.WORKSPACE, ArgKind.TILING]


@dataclass
class MockTensor:
    """An array's type without its data. pyasc can compile for one, but nothing can run on it."""

    dtype: DataType


@dataclass
class MockValue:
    """A scalar's type without its value."""

    dtype: DataType


@dataclass(frozen=True)
class Declaration:
    """What the user says an argument is."""

    kind: ArgKind | None = None
    role: ArgRole | None = None

    @classmethod
    def parse(cls, name: str, words: str | tuple[str, ...]) -> "Declaration":
        said: dict[str, Any] = {}
        for word in words if isinstance(words, tuple | list) else (words,):
            meant = _WORDS.get(str(word).strip().casefold())
            if meant is None:
                known = did_you_mean(str(word), _WORDS) or f"; use {', '.join(_WORDS)}"
                raise UsageError(
                    f"set_arg_info_list: {word!r} is no kind or role for {name}{known}"
                )
            aspect = "kind" if isinstance(meant, ArgKind) else "role"
            if said.setdefault(aspect, meant) is not meant:
                raise UsageError(f"argument {name} cannot be both {said[aspect]} and {meant}")
        return cls(**said)

    def describe(self, name: str, value: Any, regions: Mapping[str, Region]) -> Argument:
        """The machine's account of an argument. `regions` has each array that is mapped."""
        if isinstance(value, Struct):
            return self._argument(name, [ArgKind.TILING], value=value.pack())
        if isinstance(value, Scalar):
            raw = to_element(value, value.element).tobytes()
            return self._argument(name, [ArgKind.SCALAR], element=value.element, value=raw)
        kinds, members = _MEMORY_KINDS, []
        if isinstance(value, TensorList):
            member = Declaration(role=self.role)
            members = [member.describe(*each, regions) for each in value.members.items()]
            kinds, value = [ArgKind.TENSOR_LIST], value.table
        array = {"element": value.element, "shape": value.shape, "region": regions[name]}
        return self._argument(name, kinds, members=tuple(members), **array)

    def _argument(self, name: str, possible: list[ArgKind], **details: Any) -> Argument:
        """The argument, as the first of its `possible` kinds unless another is declared."""
        if self.kind not in (None, *possible):
            raise UsageError(f"argument {name} is declared {self.kind}, but is a {possible[0]}")
        return Argument(name=name, kind=self.kind or possible[0], role=self.role, **details)


_UNDECLARED = Declaration()


def bind(source: Source, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Each parameter's value, in the order of the signature."""
    parameters = source.parameters
    if source.is_variadic:
        raise UsageError(f"kernel {source.name} cannot take *args or **kwargs")
    for name in kwargs.keys() - parameters.keys():
        nearest = did_you_mean(name, [*parameters, *OPTION_NAMES])
        raise UsageError(f"kernel {source.name} has no parameter or option {name}{nearest}")
    try:
        bound = source.signature.bind(*args, **kwargs)
    except TypeError as error:
        raise UsageError(f"kernel {source.name}({', '.join(parameters)}): {error}") from None
    bound.apply_defaults()
    return bound.arguments


@contextmanager
def on_device(
    source: Source,
    given: Mapping[str, Any],
    declared: Mapping[str, Declaration],
    memory: GlobalMemory,
) -> Iterator[tuple[dict[str, Any], tuple[Argument, ...]]]:
    """The values that the kernel sees and the machine's account of them, with arrays mapped."""
    values = {
        name: require_constant(value, source.constants[name], name)
        if name in source.constants
        else _run_time_value(name, ConstExpr.unwrap(value))
        for name, value in given.items()
    }
    buffers = {name: value for name, value in values.items() if isinstance(value, HostBuffer)}
    for name, value in values.items():
        if isinstance(value, TensorList):
            buffers |= {name: value.table, **value.members}
    with memory.mapped(buffers) as regions:
        arguments = []
        for name, value in values.items():
            if name in source.constants:
                continue
            arguments.append(declared.get(name, _UNDECLARED).describe(name, value, regions))
            if isinstance(value, TensorList):
                value.link(regions)
            if region := regions.get(name):
                values[name] = GlobalAddress(region, region.start, buffers[name].element)
        yield values, tuple(arguments)


def _run_time_value(name: str, value: Any) -> Scalar | Struct | HostBuffer | TensorList:
    if isinstance(value, Scalar | Struct):
        return value
    if isinstance(value, bool | np.bool_):
        return Int8(bool(value))
    # NumPy's float64 is a Python float too, and pyasc asks that first.
    if isinstance(value, np.generic) and not isinstance(value, float):
        scalar: Scalar = scalar_type(element_named(value.dtype.name, f"argument {name}")).of(value)
        return scalar
    if isinstance(value, int):
        if not Int32.lowest <= value <= Int32.highest:
            raise UsageError(
                f"argument {name} is {value}, beyond the int32 that a Python int becomes; "
                f"pass np.int64({name}) or np.uint64({name})"
            )
        return Int32(value)
    if isinstance(value, float):
        return Float32.of(value)
    if isinstance(value, MockTensor | MockValue):
        raise UsageError(
            f"argument {name} is a {type(value).__name__}, which has no data to run on; "
            "pass a real array or number"
        )
    if isinstance(value, list):
        return TensorList(name, value)
    if value is None or isinstance(value, str | tuple | Enum | DataType) or callable(value):
        raise UsageError(
            f"argument {name} is {value!r}, which is no array, number or Struct; "
            "annotate the parameter with asc.ConstExpr"
        )
    return host_buffer(name, value, blank=isinstance(value, np.ndarray) and is_fresh(value))
