"""A launch's arguments as tensors: which are inputs and which outputs, and what they hold."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from npucore.contract.dump import TensorInfo, TensorType
from npucore.contract.hardware import Space
from npucore.contract.instructions import Instruction
from npucore.contract.launch import ArgKind, ArgRole, Argument
from npucore.contract.operands import Access, Region
from npucore.dump._dtypes import from_ge
from npucore.dump._header import split_format_word
from npucore.dump._tensor import DumpTensor, Role
from npucore.numerics.dtypes import Array

# The values of a header's `input_type`.
_INPUT, _TILING = 2, 7
_WORD = 8


class Arguments:
    """The arguments that have memory, with each tensor list replaced by its members."""

    def __init__(self, arguments: Sequence[Argument]) -> None:
        self._indexed = [
            (index, member)
            for index, argument in enumerate(arguments)
            for member in argument.members or (argument,)
            if member.kind is not ArgKind.SCALAR
        ]
        self._regions = {argument.region for _, argument in self._indexed if argument.region}
        self._read: set[Region] = set()
        self._written: set[Region] = set()

    def observe(self, instruction: Instruction) -> None:
        for read in instruction.reads:
            if read.storage.space is Space.GM and read.region not in self._read:
                self._read.update(self._owners(read))
        for write in instruction.writes:
            if write.storage.space is Space.GM:
                self._written.update(self._owners(write))
                if instruction.atomic:
                    self._read.update(self._owners(write))

    def contents(self) -> list[Array]:
        """Each one's memory itself."""
        return [_contents(argument) for _, argument in self._indexed]

    def copies(self) -> list[Array]:
        copies = [array.copy() for array in self.contents()]
        for array in copies:
            array.flags.writeable = False
        return copies

    def tensors(self, now: Sequence[Array], before: Sequence[Array] = ()) -> list[TensorInfo]:
        """Inputs come from `before`. Without it, what is read and written is an output only."""
        return [
            TensorInfo(
                type=kind,
                data=(before if before and kind is TensorType.INPUT else now)[place],
                origin_shape=now[place].shape,
                address=argument.region.address if argument.region else 0,
                arg_index=index,
                is_tiling=argument.kind is ArgKind.TILING,
                name=argument.name,
            )
            for place, (index, argument) in enumerate(self._indexed)
            for kind in self._types(argument, twice=bool(before))
        ]

    def summary(self) -> list[dict[str, Any]]:
        """What a core file's records have no field for."""
        return [
            {"name": argument.name, "dtype": _contents(argument).dtype.name}
            for _, argument in self._indexed
        ]

    def _types(self, argument: Argument, *, twice: bool) -> Iterator[TensorType]:
        if argument.kind is ArgKind.WORKSPACE or self._is_idle_workspace(argument):
            yield TensorType.WORKSPACE
            return
        if argument.kind is ArgKind.TILING:
            read, written = True, False
        elif argument.role is None:
            read, written = argument.region in self._read, argument.region in self._written
        else:
            read, written = argument.role != ArgRole.OUTPUT, argument.role != ArgRole.INPUT
        if not written or (read and twice):
            yield TensorType.INPUT
        if written:
            yield TensorType.OUTPUT

    def _is_idle_workspace(self, argument: Argument) -> bool:
        """As an input, its leftover bytes would make two sound runs diverge."""
        undeclared = argument.kind is ArgKind.TENSOR and argument.role is None
        touched = argument.region in self._read or argument.region in self._written
        return undeclared and not touched and "workspace" in argument.name.casefold()

    def _owners(self, access: Access) -> list[Region]:
        if access.start == access.stop:
            return []
        if access.region in self._regions:
            return [access.region]
        # An address that the kernel read from memory leads to a whole allocation.
        return [
            region
            for region in self._regions
            if region.storage is access.storage
            and max(region.start, access.start) < min(region.stop, access.stop)
        ]


def packed(arguments: Sequence[Argument]) -> bytes:
    """Addresses and values in a row, each aligned to its size, up to 8 bytes."""
    block = b""
    for argument in arguments:
        region = argument.region
        value = region.address.to_bytes(_WORD, "little") if region else argument.value or b""
        alignment = len(value) if argument.kind is ArgKind.SCALAR else _WORD
        block += bytes(-len(block) % alignment) + value
    return block


def role_of(info: TensorInfo) -> Role:
    return cast(Role, TensorType(info.type).name.lower())


def typed(info: TensorInfo) -> DumpTensor:
    """The tensor with all that is known of it."""
    layout, groups, c0 = split_format_word(info.format)
    tensor = DumpTensor.from_array(
        np.asarray(info.data),
        role_of(info),
        original_shape=info.origin_shape,
        format=layout,
        sub_format=groups,
        c0=c0,
        address=info.address,
        arg_index=info.arg_index,
        input_type=_TILING if info.is_tiling else 0,
        name=info.name,
    )
    return replace(
        tensor,
        dtype=tensor.dtype if info.data_type is None else from_ge(info.data_type),
        shape=tensor.shape if info.shape is None else tuple(info.shape),
    )


def untyped(info: TensorInfo) -> DumpTensor:
    """The tensor as an args-exception dump has it: bytes and a shape."""
    tensor = typed(info)
    return DumpTensor(
        role=tensor.role,
        payload=tensor.payload,
        format=0,
        shape=() if info.is_tiling else tensor.shape,
        arg_index=info.arg_index,
        input_type=_TILING if info.is_tiling else _INPUT,
        name=info.name,
    )


def _contents(argument: Argument) -> Array:
    region, element = argument.region, argument.element
    if region is None or element is None:
        return np.frombuffer(argument.value or b"", np.uint8)
    data = region.storage.data[region.start : region.stop]
    # A bare handle has no shape of its own.
    fits = math.prod(argument.shape) * element.size == data.size
    return data.view(element.numpy).reshape(argument.shape) if fits else data
