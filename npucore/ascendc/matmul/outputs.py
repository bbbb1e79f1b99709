"""Moving a Matmul object's results out: conversion, quantisation, layout and atomics."""

from typing import NamedTuple

import numpy as np

from npucore.ascendc.matmul.gaps import Delivery, with_gaps
from npucore.ascendc.matmul.inputs import Inputs
from npucore.ascendc.matmul.matrices import Matrix, scratch
from npucore.ascendc.matmul.plan import OP, Signature, Tile
from npucore.ascendc.matmul.room import require_room
from npucore.ascendc.matmul.routes import Route
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, FRACTAL_ROWS, Pipe, Space
from npucore.contract.instructions import Atomic, Flow
from npucore.contract.operands import Access, Pointer
from npucore.isa.copy.atomics import AtomicMode, start_atomic, store, store_under
from npucore.isa.copy.operands import move
from npucore.isa.cube.registers import NdBatch, QuantWord
from npucore.numerics.dtypes import Array
from npucore.numerics.quantization import narrow, quantize
from npucore.numerics.sizes import round_up
from npucore.support.errors import NotModelledError

# Values, and where they go in a matrix.
Piece = tuple[Matrix, Tile, Array]


class Target(NamedTuple):
    """A tensor for results, and its declared length in elements."""

    tensor: Pointer
    length: int


class Outputs:
    def __init__(self, route: Route, signature: Signature, inputs: Inputs) -> None:
        self._route = route
        self._core = route.core
        self._signature = signature
        self._inputs = inputs
        # One 64-bit parameter for all of C, or one for each column.
        self.quantization: int | Pointer | None = None

    def matrix(self, start: Pointer, height: int, width: int) -> Matrix:
        """C in its declared format."""
        signature = self._signature
        if not signature.c.fractal:
            return Matrix(start, width)
        lanes = BLOCK_BYTES // signature.c.element.size
        if signature.channel_split:
            return Matrix(start, round_up(height, FRACTAL_ROWS), lanes)
        return Matrix(start, height, max(lanes, FRACTAL_ROWS))

    def packed(self, start: Pointer, values: Array) -> Piece:
        """A tile on its own, as a sequential write leaves it."""
        height, width = values.shape
        return self.matrix(start, height, width), Tile(0, 0, height, width), values

    def convert(self, name: str, total: Array, column: int) -> Array:
        """Sums as C's type. `column` is where they start in the core's part of C."""
        element, gaps = self._signature.c.element, np.ma.getmask(total)
        clamp = element in self._core.saturating
        if self._signature.quantizes:
            words, unscaled = self._parameters(name, column, total.shape[1])
            values = quantize(np.asarray(total), words, element, clamp=clamp)
            if unscaled is not None:
                gaps = np.ma.getmaskarray(total) | unscaled
        else:
            values = narrow(np.asarray(total), element, clamp=clamp)
        return values if gaps is np.ma.nomask else with_gaps(values, np.asarray(gaps))

    def check(self, name: str, tensor: Pointer) -> None:
        element = self._signature.c.element
        if tensor.element is not element:
            self._core.fail(
                Kind.BAD_PARAMETER,
                f"{name} is given {tensor.element}, but the MatmulType of C says {element}",
                "make the MatmulType match the tensor",
            )

    def write(
        self,
        name: str,
        target: Target,
        pieces: list[Piece],
        atomic: Atomic | None = None,
        flow: Flow = Flow.OPAQUE,
    ) -> None:
        """With `Flow.STAGE`, the results only wait in GM, and the caller may still drop them."""
        route, core = self._route, self._core
        parts = [(matrix.part(tile), values) for matrix, tile, values in pieces]
        space = target.tensor.space
        self.check(name, target.tensor)
        if space is Space.GM:
            self._write_global(name, parts, atomic, flow)
            return
        if atomic is not None:
            raise NotModelledError(f"{name} with en_atomic into {space}")
        if space is not Space.UB or space not in core.kind.spaces:
            raise NotModelledError(f"{name} into {space} on an {core.kind.name} core")
        if route.remote:
            self._deliver(name, *target, pieces)
            return
        for access, values in parts:
            core.issue(name, route.store(space), Flow.OPAQUE, Delivery(values), (), (access,))

    def _deliver(self, name: str, tensor: Pointer, length: int, pieces: list[Piece]) -> None:
        """Give a vector core its result. All `length` elements are fetched, tile or not."""
        route, size = self._route, tensor.element.size
        reach = max(matrix.part(tile).stop for matrix, tile, _ in pieces) - tensor.offset
        count = max(length, reach // size)
        require_room(self._core, name, "C", tensor, count)
        route.stage(count * size)
        image = scratch(name, count * size, tensor.element)
        gaps = np.zeros(count, bool)
        for matrix, tile, values in pieces:
            start = image.moved(matrix.start.offset - tensor.offset)
            part = Matrix(start, matrix.pitch, matrix.lanes).part(tile)
            part.store(np.asarray(values).reshape(part.shape))
            if np.ma.isMaskedArray(values):
                places = (part.byte_offsets()[..., 0] - image.offset) // size
                gaps[places] = np.ma.getmaskarray(values).reshape(part.shape)
        route.wait(route.reply())
        route.order(Pipe.S, Pipe.MTE2)
        effect = Delivery(with_gaps(image.dense(count).load(), gaps))
        self._core.issue(name, Pipe.MTE2, Flow.OPAQUE, effect, (), (tensor.dense(count),))
        route.pulse(Pipe.MTE2, Pipe.V)

    def fetch(self, name: str, destination: Access, source: Access) -> None:
        """Copy a result that waits in global memory."""
        self._core.issue(name, Pipe.MTE2, Flow.COPY, move, (source,), (destination,))

    def _write_global(
        self, name: str, parts: list[tuple[Access, Array]], atomic: Atomic | None, flow: Flow
    ) -> None:
        core, element = self._core, self._signature.c.element
        if not self._route.remote:
            # The library's fixpipes leave their settings for the kernel's own data_copy.
            if not self._signature.c.fractal:
                core.write(NdBatch(1))
            if self._signature.quantizes and isinstance(self.quantization, int):
                core.write(QuantWord(self.quantization))
        if atomic is not None:
            core.require(OP, f"atomic-{atomic}")
        # A cube core that serves others has its own register, which they cannot set.
        remote, served = self._route.remote, AtomicMode(atomic, element, core.site)
        if atomic is not None and not remote:
            start_atomic(core, atomic, element)
        for access, values in parts:
            pipe = self._route.store(Space.GM)
            if remote:
                store_under(core, served, name, pipe, flow, Delivery(values), (), access)
            else:
                store(core, name, pipe, flow, Delivery(values), (), access)
        if atomic is not None and not remote:
            core.write(AtomicMode())

    def _parameters(self, name: str, column: int, width: int) -> tuple[Array, Array | None]:
        given = self.quantization
        if given is None:
            self._core.fail(
                Kind.BAD_PARAMETER,
                f"{name} must turn {self._signature.accumulator} sums into "
                f"{self._signature.c.element}, and has no scale",
                "call set_quant_scalar or set_quant_vector first",
            )
        if isinstance(given, Pointer):
            return self._inputs.read(name, given.moved(column * given.element.size).dense(width))
        return np.full(width, given, np.uint64), None
