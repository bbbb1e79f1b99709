"""On-chip memory that a kernel gets without a queue or buffer of its own."""

from math import prod
from operator import index
from typing import Any

from npucore.asc._callers import call_path, result_name
from npucore.asc._dtypes import DataType, element_of
from npucore.asc._enums import Hardware, TPosition
from npucore.asc._front.inserted_sync import InsertedSync
from npucore.asc._front.loops import Unrolling
from npucore.asc._scalars import UInt32
from npucore.asc._shapes import dimensions
from npucore.asc._tensors import LocalTensor, Traits, position_of
from npucore.ascendc.buffers.placement import FixedRegions
from npucore.ascendc.buffers.tpipe import Pipeline
from npucore.contract.findings import Kind
from npucore.contract.hardware import Space
from npucore.machine.core import current_core
from npucore.machine.registers import Registers
from npucore.support.errors import NotModelledError, UsageError

__all__ = ["LocalMemAllocator", "LocalTensorAuto", "pop_stack_buffer"]

_SPACES = {"BIAS": Space.BT, "FIXBUF": Space.FB}


class LocalTensorAuto(LocalTensor):
    """A tensor in UB that pyasc places and orders. Each turn of a loop gets the same memory."""

    __slots__ = ()

    def __init__(self, dtype: DataType, shape: Any) -> None:
        core = current_core()
        self.element = element_of(dtype)
        dims = dimensions(shape)
        size = prod(dims) * self.element.size
        pipeline = core.state(Pipeline)
        if not pipeline.automatic:
            core.state(Registers).initialize()
        # pyasc inlines every call and unrolls static_range, then gives each copy its own buffer.
        copy = (*call_path(), *core.state(Unrolling).indices)
        region = pipeline.automatic.get(copy)
        if region is not None and not core.launch.spec.sequential:
            raise NotModelledError(
                "npucore does not model the events that a LocalTensorAuto in a loop gets "
                "with insert_sync=False"
            )
        if region is not None:
            core.state(InsertedSync).reuse()
        if region is None or region.stop - region.start < size:
            name = result_name("LocalTensorAuto") or "a LocalTensorAuto"
            region = pipeline.automatic[copy] = pipeline.plain_buffer(Space.UB, name, size)
        self.region, self.offset, self.generation = region, region.start, region.generation
        self.traits = Traits(TPosition.VECCALC, region.start + size, dims)


class LocalMemAllocator:
    """Places tensors one after another from address 0 of a memory, without a TPipe."""

    def __init__(self, hard: Hardware = Hardware.UB) -> None:
        if not isinstance(hard, Hardware) or hard in (Hardware.GM, Hardware.MAX):
            raise TypeError(f"expected an on-chip memory such as asc.Hardware.UB, got {hard!r}")
        self._space = _SPACES.get(hard.name) or Space[hard.name]
        self._arena = current_core().state(FixedRegions).allocator(self._space)

    def get_cur_addr(self) -> int:
        return UInt32(self._arena.next)

    def alloc(self, pos: TPosition, data_type: DataType, tile_size: int) -> LocalTensor:
        """`tile_size` elements. As on the card, the next address is not rounded up."""
        core = current_core()
        space, element = core.local_space(position_of(pos)), element_of(data_type)
        if space is not self._space:
            raise UsageError(f"{pos.name} is in {space}, but the allocator is for {self._space}")
        size = index(tile_size) * element.size
        if size <= 0:
            core.fail(Kind.BAD_PARAMETER, f"alloc of a tensor of {tile_size} elements")
        name = result_name("alloc") or f"{space}[{self._arena.next}:{self._arena.next + size}]"
        region = core.state(FixedRegions).allocate(self._arena, name, size)
        return LocalTensor.at(region, region.start, element, Traits(pos, region.start + size))


def pop_stack_buffer(dtype: DataType, position: TPosition = TPosition.VECCALC) -> LocalTensor:
    """All of UB that the TPipe has not given out. It stays free, so each call gives the same."""
    core, element = current_core(), element_of(dtype)
    if core.local_space(position_of(position)) is not Space.UB:
        raise UsageError(f"the stack buffer is in UB, and {position.name} is not")
    region = core.state(Pipeline).pop_stack(result_name("pop_stack_buffer") or "the stack buffer")
    return LocalTensor.at(region, region.start, element, Traits(position))
