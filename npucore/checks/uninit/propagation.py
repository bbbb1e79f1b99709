"""The shadows of an instruction's writes, from those of its reads. None is a read full of data."""

from functools import reduce

import numpy as np

from npucore.checks.uninit.shadow import ALL_BITS
from npucore.contract.instructions import Flow, Instruction, TracedEffect, lines_up
from npucore.contract.operands import Access
from npucore.numerics.dtypes import Array


def outputs(instruction: Instruction, inputs: list[Array | None]) -> list[Array]:
    """The shadows of the first writes, by the instruction's flow. Some input has unknown bits."""
    reads, writes, flow = instruction.reads, instruction.writes, instruction.flow
    unknown, shape = [each for each in inputs if each is not None], byte_shape(writes[0])
    if flow in (Flow.COPY, Flow.STAGE) and unknown[0].shape == shape:
        return unknown[:1]
    if flow is Flow.REARRANGE:
        # The effect itself moves the shadows, one byte of each element at a time.
        arrays = [
            np.zeros(byte_shape(access), np.int32) if shadow is None else shadow
            for access, shadow in zip(reads + writes, inputs + [None] * len(writes), strict=True)
        ]
        for byte in range(arrays[0].shape[-1]):
            instruction.effect(*(array[..., byte] for array in arrays))
        return arrays[len(reads) :]
    if flow is Flow.LANES and all(lines_up(read, writes[0]) for read in reads):
        # NumPy is slow to reduce over so short an axis as an element's bytes.
        by_byte = [each[..., byte] for each in unknown for byte in range(each.shape[-1])]
        lanes = reduce(np.maximum, by_byte)
        return [np.broadcast_to(np.where(lanes != 0, lanes | ALL_BITS, 0)[..., None], shape)]
    return [np.full(byte_shape(write), newest(inputs) | ALL_BITS, np.int32) for write in writes]


def traced_bits(
    effect: TracedEffect, reads: tuple[Access, ...], inputs: list[Array | None]
) -> Array | None:
    """The unknown bits of each byte of the result, as the effect tells them."""
    unknown = [
        np.zeros(read.shape, f"u{read.element.size}")
        if shadow is None
        else shadow.astype(np.uint8, order="C").view(f"u{read.element.size}")[..., 0]
        for read, shadow in zip(reads, inputs, strict=True)
    ]
    bits = effect.follow([read.load() for read in reads], unknown)
    return None if bits is None else np.ascontiguousarray(bits).reshape(-1).view(np.uint8)


def newest(inputs: list[Array | None]) -> int:
    """The shadow value with the newest origin, or 0."""
    return max((int(shadow.max()) for shadow in inputs if shadow is not None), default=0)


def byte_shape(access: Access) -> tuple[int, ...]:
    return (*access.shape, access.element.size)
