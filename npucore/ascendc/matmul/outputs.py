"""Moving a Matmul object's results out: conversion, quantisation, layout and atomics."""

from functools import partial
from typing import NamedTuple

import numpy as np

from npucore.ascendc.enums import LayoutMode
from npucore.ascendc.matmul.batches import place_in_batch
from npucore.ascendc.matmul.config import OP, Signature
from npucore.ascendc.matmul.gaps import Accumulation, Delivery, with_gaps
from npucore.ascendc.matmul.inputs import Inputs
from npucore.ascendc.matmul.matrices import Matrix, require_room, scratch
from npucore.ascendc.matmul.routes import Route
from npucore.ascendc.matmul.rules import check_pitch
from npucore.ascendc.matmul.tiling import TCubeTiling, Tile
from npucore.ascendc.tensors import Tensor
from npucore.contract.features import Feature
from npucore.contract.hardware import BLOCK_BYTES, FRACTAL_ROWS, Pipe, Space
from npucore.contract.instructions import Atomic, Flow
from npucore.contract.operands import Access, Pointer
from npucore.isa.copy.atomics import AtomicMode, start_atomic, store, store_under
from npucore.isa.cube.registers import NdBatch, QuantWord
from npucore.isa.operands import move
from npucore.numerics.dtypes import Array
from npucore.numerics.quantization import narrow, quantize
from npucore.numerics.sizes import round_up
from npucore.support.errors import NotModelledError


class Piece(NamedTuple):
    """Values, and where they go in a matrix."""

    matrix: Matrix
    tile: Tile
    values: Array


class Outputs:
    def __init__(self, route: Route, signature: Signature, inputs: Inputs) -> None:
        self._route = route
        self._core = route.core
        self._signature = signature
        self._inputs = inputs
        # One 64-bit parameter for all of C, or one for each column.
        self.quantization: int | Pointer | None = None
        # The width of the whole of C.
        self.width = 0

    def matrix(self, start: Pointer, height: int, width: int) -> Matrix:
        """C in its declared format."""
        signature = self._signature
        if not signature.c.is_nz:
            return Matrix(start, width)
        lanes = BLOCK_BYTES // signature.c.dtype.size
        if signature.config.is_enable_channel_split:
            return Matrix(start, round_up(height, FRACTAL_ROWS), lanes)
        return Matrix(start, height, max(lanes, FRACTAL_ROWS))

    def whole_matrix(self, name: str, tiling: TCubeTiling, start: Pointer) -> Matrix:
        """All of C, of which this core writes its share."""
        matrix, share = self.matrix(start, tiling.m, self.width), tiling.single[:2]
        local = start.space is Space.UB and not self._route.remote
        if local and matrix.pitch != self.matrix(start, *share).pitch:
            raise NotModelledError(f"[[{name}]] into UB, where C's pitch is not this core's size")
        if not matrix.lanes:
            check_pitch(self._core, name, "C", share, matrix.pitch)
        return matrix

    def matrix_in_batch(self, tiling: TCubeTiling, start: Pointer, index: int) -> Matrix:
        layout, (m, n, _) = self._signature.c.layout, tiling.single
        offset, pitch = place_in_batch(layout, tiling.axes("c"), index, m, n)
        pitch = self.width if layout is LayoutMode.NORMAL else pitch
        return self.matrix(start.moved(offset * start.element.size), m, pitch)

    def packed(self, start: Pointer, values: Array) -> Piece:
        """A tile on its own, as a sequential write leaves it."""
        height, width = values.shape
        return Piece(self.matrix(start, height, width), Tile(0, 0, height, width), values)

    def convert(self, name: str, total: Array, column: int) -> Array:
        """Sums as C's type. `column` is where they start in the core's part of C."""
        element, gaps = self._signature.c.dtype, np.ma.getmask(total)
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
        element = self._signature.c.dtype
        if tensor.element is not element:
            self._core.refuse(
                f"[[{name}]] is given {tensor.element}, but the MatmulType of C says {element}",
                "make the MatmulType match the tensor",
            )

    def write(self, name: str, tensor: Tensor, pieces: list[Piece], atomic: Atomic | None) -> None:
        route, core, space = self._route, self._core, tensor.space
        self.check(name, tensor)
        if space is Space.GM:
            self._write_global(name, pieces, atomic, Flow.OPAQUE)
            return
        if atomic is not None:
            raise NotModelledError(f"[[{name}]] with [[en_atomic]] into {space}")
        if space is not Space.UB or space not in core.kind.spaces:
            raise NotModelledError(f"[[{name}]] into {space} on an {core.kind.name} core")
        if route.remote:
            self._deliver(name, tensor, pieces)
            return
        for matrix, tile, values in pieces:
            writes = (matrix.part(tile),)
            core.issue(name, route.store(space), Flow.OPAQUE, Delivery(values), (), writes)

    def stage(self, name: str, pieces: list[Piece]) -> None:
        """Write results that only wait in the workspace. The caller may still drop them."""
        self._write_global(name, pieces, None, Flow.STAGE)

    def fetch(self, name: str, destination: Access, source: Access) -> None:
        """Copy a result that waits in global memory."""
        self._core.issue(name, Pipe.MTE2, Flow.COPY, move, (source,), (destination,))

    def copy_back(self, name: str, tensor: Tensor, source: Pointer) -> None:
        """Give UB a copy of a tile that has just gone to GM."""
        if not self._route.remote:
            raise NotModelledError(f"[[{name}]] to both GM and UB outside a mixed kernel")
        self.check(name, tensor)
        require_room(self._core, name, "the tensor in UB", tensor, tensor.size)
        self.fetch(name, tensor.dense(tensor.size), source.dense(tensor.size))
        self._route.pulse(Pipe.MTE2, Pipe.V)

    def check_l0c(self, tensor: Pointer) -> None:
        accumulator = self._signature.accumulator
        self._core.require_feature(Feature.OWN_L0C, OP)
        if self._route.remote or tensor.space is not Space.L0C or tensor.element is not accumulator:
            self._core.refuse(
                f"[[local_c_matrix]] must be {accumulator} at CO1, in a cube-only kernel",
                "or leave it out and call [[get_tensor_c]]",
            )

    def write_l0c(self, tensor: Pointer, total: Array, *, accumulate: bool) -> None:
        """Put a tile's sums in the kernel's own tensor."""
        matrix = Matrix(tensor, round_up(len(total), FRACTAL_ROWS), FRACTAL_ROWS)
        part, pipe = matrix.part(Tile(0, 0, *total.shape)), self._route.store(Space.L0C)
        if accumulate:
            self._core.issue("iterate", pipe, Flow.LANES, Accumulation(total), (part,), (part,))
        else:
            self._core.issue("iterate", pipe, Flow.OPAQUE, Delivery(total), (), (part,))

    def _deliver(self, name: str, tensor: Tensor, pieces: list[Piece]) -> None:
        """Give a vector core its result. The whole tensor is fetched, whatever the tiles cover."""
        route, size = self._route, tensor.element.size
        reach = max(matrix.part(tile).stop for matrix, tile, _ in pieces) - tensor.offset
        count = max(tensor.size, reach // size)
        require_room(self._core, name, "C", tensor, count)
        route.stage(count * size)
        image = scratch(name, count * size, tensor.element)
        gaps = np.zeros(count, bool)
        for matrix, tile, values in pieces:
            start = image.moved(matrix.start.offset - tensor.offset)
            part = matrix._replace(start=start).part(tile)
            part.store(np.asarray(values).reshape(part.shape))
            if np.ma.isMaskedArray(values):
                places = (part.byte_offsets()[..., 0] - image.offset) // size
                gaps[places] = np.ma.getmaskarray(values).reshape(part.shape)
        route.wait(route.reply())
        route.order(Pipe.S, Pipe.MTE2)
        effect = Delivery(with_gaps(image.dense(count).load(), gaps))
        self._core.issue(name, Pipe.MTE2, Flow.OPAQUE, effect, (), (tensor.dense(count),))
        route.pulse(Pipe.MTE2, Pipe.V)

    def _write_global(
        self, name: str, pieces: list[Piece], atomic: Atomic | None, flow: Flow
    ) -> None:
        core, c, issue = self._core, self._signature.c, partial(store, self._core)
        if atomic is not None:
            core.require(OP, f"atomic-{atomic}")
        if self._route.remote:
            # A cube core that serves others has its own atomic mode, which they cannot set.
            issue = partial(store_under, core, AtomicMode(atomic, c.dtype, core.site))
        else:
            # The library's fixpipes leave their settings for the kernel's own DataCopy.
            if not c.is_nz:
                core.write(NdBatch(1))
            if self._signature.quantizes and isinstance(self.quantization, int):
                core.write(QuantWord(self.quantization))
            if atomic is not None:
                start_atomic(core, atomic, c.dtype)
        for matrix, tile, values in pieces:
            issue(name, self._route.store(Space.GM), flow, Delivery(values), (), matrix.part(tile))
        if atomic is not None and not self._route.remote:
            core.write(AtomicMode())

    def _parameters(self, name: str, column: int, width: int) -> tuple[Array, Array | None]:
        given = self.quantization
        if given is None:
            self._core.refuse(
                f"[[{name}]] must turn {self._signature.accumulator} sums into "
                f"{self._signature.c.dtype}, and has no scale",
                "call [[set_quant_scalar]] or [[set_quant_vector]] first",
            )
        if isinstance(given, Pointer):
            return self._inputs.read(name, given.moved(column * given.element.size).dense(width))
        return np.full(width, given, np.uint64), None
