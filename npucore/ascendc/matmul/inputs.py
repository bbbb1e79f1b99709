"""A Matmul object's inputs, and the product of one tile."""

from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from npucore.ascendc.matmul.batches import Batch, place_in_batch
from npucore.ascendc.matmul.config import OP, MatmulType, Signature
from npucore.ascendc.matmul.gaps import Intake, with_gaps
from npucore.ascendc.matmul.matrices import Matrix, require_room, scratch
from npucore.ascendc.matmul.routes import Route
from npucore.ascendc.matmul.rules import check_pitch
from npucore.ascendc.matmul.tiling import Shape, TCubeTiling, Tile
from npucore.ascendc.tensors import Tensor
from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, FRACTAL_ROWS, Pipe, Space
from npucore.contract.instructions import Flow
from npucore.contract.operands import Access, Pointer
from npucore.contract.products import Product, TiledProduct
from npucore.isa.cube.registers import Hf32, report_hf32_ties
from npucore.isa.operands import move
from npucore.numerics.dtypes import FLOAT32, INT32, Array
from npucore.numerics.hf32 import round_to_hf32
from npucore.numerics.rounding import widen_halves
from npucore.numerics.sizes import round_up
from npucore.support.errors import NotModelledError

# A number that stands for a matrix is spread out in the host's memory.
_LARGEST_FILL = 2**24


class _Factor(NamedTuple):
    """A or B. A number stands for a matrix full of it."""

    letter: str
    source: Pointer | float
    kind: MatmulType
    transposed: bool = False

    def stored(self, rows: int, columns: int) -> tuple[int, int]:
        """The height and width in memory of a matrix that is used as `rows` by `columns`."""
        height, width = (columns, rows) if self.transposed else (rows, columns)
        if self.kind.is_nz:
            return round_up(height, FRACTAL_ROWS), round_up(width, self._lanes)
        return height, width

    def part(self, tile: Tile, height: int, width: int, offset: int = 0) -> Access | Array:
        """A tile of the matrix that is stored as `height` by `width`, `offset` elements on."""
        if self.transposed:
            tile = Tile(tile.column, tile.row, tile.width, tile.height)
        if not isinstance(self.source, Pointer):
            return np.full(tile[2:], self.source, self.kind.dtype.numpy)
        start = self.source.moved(offset * self.kind.dtype.size)
        matrix = Matrix(start, height, self._lanes) if self.kind.is_nz else Matrix(start, width)
        return matrix.part(tile)

    @property
    def _lanes(self) -> int:
        return BLOCK_BYTES // self.kind.dtype.size


class Inputs:
    """The pointers here keep their generation, so a product finds an operand that was freed."""

    def __init__(self, route: Route, signature: Signature) -> None:
        self._route, self._core, self._signature = route, route.core, signature
        self._factors: dict[str, _Factor] = {}
        self.bias: Pointer | None = None

    def set_factor(self, operand: str, source: Tensor | float, transposed: bool) -> None:
        """Take "a" or "b"."""
        core, name, letter = self._core, f"set_tensor_{operand}", operand.upper()
        kind: MatmulType = getattr(self._signature, operand)
        if not isinstance(source, Tensor):
            core.require_feature(Feature.SCALAR, OP)
            self._factors[operand] = _Factor(letter, source, kind)
            return
        if transposed and not kind.is_trans:
            core.report(
                Kind.BAD_PARAMETER,
                f"[[{name}]] transposes, but its MatmulType has [[is_trans]]=[[false]], so a "
                "card's result is wrong",
                "set [[is_trans]]=[[true]] in the MatmulType and in the tiling",
            )
        elif kind.is_trans and not transposed and kind.dtype.size != 2:
            core.report(
                Kind.NOT_PORTABLE,
                f"[[{name}]] does not transpose, but its MatmulType has [[is_trans]]=[[true]]; for "
                f"{kind.dtype} the reference asks that they agree",
                "set [[is_trans]]=[[false]] in the MatmulType and in the tiling",
            )
        a_of_bytes = operand == "a" and kind.dtype.size == 1
        if transposed and a_of_bytes and core.chip.rules.matmul.through_ub:
            core.report(
                Kind.BAD_PARAMETER,
                f"on {core.chip.soc.name} Matmul cannot transpose an A of {kind.dtype}",
                "store A untransposed",
            )
        self._factors[operand] = _Factor(letter, self.accept(name, kind, source), kind, transposed)

    def accept(self, name: str, kind: MatmulType, tensor: Tensor) -> Pointer:
        """Where the cube will find a tensor. A vector core sends all of one in UB at once."""
        core, route = self._core, self._route
        if tensor.element is not kind.dtype or (tensor.space is Space.GM) != kind.in_gm:
            core.refuse(
                f"[[{name}]] is given {tensor.element} in {tensor.space}, but its MatmulType says "
                f"{kind.dtype} {'in GM' if kind.in_gm else 'on chip'}",
                "make the MatmulType match the tensor",
            )
        if not kind.in_gm and (tensor.space is not Space.UB or Space.UB not in core.kind.spaces):
            raise NotModelledError(f"[[{name}]] from {tensor.space} on an {core.kind.name} core")
        if kind.in_gm or not route.remote:
            # A copy, since the kernel may point its tensor elsewhere.
            return tensor.moved(0)
        count, size = tensor.size, tensor.size * tensor.element.size
        require_room(core, name, "the tensor", tensor, count)
        sent = scratch(f"the copy of {tensor.region.name}", size, tensor.element)
        route.stage(size)
        route.pulse(Pipe.V, Pipe.MTE3)
        core.issue(name, Pipe.MTE3, Flow.STAGE, move, (tensor.dense(count),), (sent.dense(count),))
        return sent

    def set_hf32(self, enable: bool, mode: int) -> None:
        core = self._core
        if enable:
            core.require_feature(Feature.HF32, OP)
        if mode not in (0, 1):
            message = f"[[set_hf32]] takes a [[trans_mode]] of {mode} for 0"
            core.report(Kind.NOT_PORTABLE, message, "pass 0")
        elif enable and mode:
            report_hf32_ties(core)
        elif enable and self._route.remote:
            core.report(
                Kind.NOT_PORTABLE,
                "the reference allows [[set_hf32]] only in a cube-only kernel; in a mixed one, a "
                "card also applies it to the products of the block's other vector core",
                "call it on every vector core, before any product",
            )
        self._route.set_hf32(Hf32(enable, enable and mode == 1))

    def require_room(self, name: str, single: Shape, count_a: int, count_b: int) -> None:
        """End the launch unless A and B are set, and the host can follow their sizes."""
        m, n, k = single
        for operand in "ab":
            if operand not in self._factors:
                self._core.refuse(
                    f"this Matmul has no matrix {operand.upper()}",
                    f"call [[set_tensor_{operand}]] first",
                )
        for operand, shape in (("a", (count_a, m, k)), ("b", (count_b, k, n))):
            letter, source, *_ = self._factors[operand]
            if isinstance(source, Pointer):
                require_room(self._core, name, letter, source, *shape[shape[0] == 1 :])
            elif prod(shape) > _LARGEST_FILL:
                raise NotModelledError(
                    f"[[{name}]] with a number for {prod(shape)} elements of {letter}"
                )

    def product(self, name: str, tiling: TCubeTiling, tile: Tile) -> Array:
        """One tile of this core's share of C."""
        a, b, (m, n, k) = self._factors["a"], self._factors["b"], tiling.single
        size_a = self._size(name, a, (m, k), (tiling.m, tiling.k_a))
        size_b = self._size(name, b, (k, n), (tiling.k_b, tiling.n))
        left = a.part(Tile(tile.row, 0, tile.height, k), *size_a)
        right = b.part(Tile(0, tile.column, k, tile.width), *size_b)
        return self._multiply(name, left, right, tile.column, tiling.base)

    def product_in_batch(self, name: str, tiling: TCubeTiling, batch: Batch, index: int) -> Array:
        """One matrix of C. Each matrix of the smaller batch serves several of the larger."""
        (m, n, k), parts = tiling.single, []
        for operand, shape, count, stride in (
            ("a", (m, k), batch.a, batch.stride_a),
            ("b", (k, n), batch.b, batch.stride_b),
        ):
            factor, axes = self._factors[operand], tiling.axes(operand)
            layout, size = factor.kind.layout, factor.stored(*shape)
            if stride not in (0, own := place_in_batch(layout, axes, 1, *size)[0]):
                raise NotModelledError(
                    f"[[{name}]] with a matrix stride of {stride}, where the layout's is {own}"
                )
            offset, pitch = place_in_batch(layout, axes, index * count // batch.size, *size)
            self._check_pitch(name, factor, size, pitch)
            parts.append(factor.part(Tile(0, 0, *shape), size[0], pitch, offset))
        bias_at = index * n if self._signature.config.is_bias_batch else 0
        return self._multiply(name, parts[0], parts[1], bias_at, tiling.base)

    def read(self, name: str, access: Access) -> tuple[Array, Array | None]:
        """The values, and which of them are unwritten."""
        route, pipe, intake = self._route, self._route.load, Intake()
        # Results that go straight to GM cannot be dropped, and a plain effect is checked faster.
        kept = self._signature.c.in_gm and not self._signature.config.is_n_batch
        effect = partial(intake) if kept else intake
        if access.storage.space is Space.UB:
            pipe = Pipe.MTE3
            route.order(Pipe.V, pipe)
        route.order(pipe, pipe)
        self._core.issue(name, pipe, Flow.OPAQUE, effect, (access,), ())
        if pipe is not route.load:
            route.order(pipe, route.load)
        return intake.values, intake.gaps

    def _size(
        self, name: str, factor: _Factor, own: tuple[int, int], whole: tuple[int, int]
    ) -> tuple[int, int]:
        """The size of the matrix in memory. One that comes from UB is only this core's part."""
        if not factor.kind.in_gm:
            return factor.stored(*own)
        size = factor.stored(*whole)
        self._check_pitch(name, factor, factor.stored(*own), size[1])
        return size

    def _check_pitch(self, name: str, factor: _Factor, shape: tuple[int, int], pitch: int) -> None:
        if isinstance(factor.source, Pointer) and not factor.kind.is_nz:
            any_length = self._signature.config.intrinsics_check
            longest = 0 if any_length else self._core.chip.rules.matmul.longest_row
            check_pitch(self._core, name, factor.letter, shape, pitch, longest)

    def _multiply(
        self, name: str, left: Access | Array, right: Access | Array, bias_at: int, base: Shape
    ) -> Array:
        """The product, plus the bias from its element `bias_at` on.

        Unwritten operands are not a fault yet, and mask the results that they reach.
        """
        a, b = self._factors["a"], self._factors["b"]
        x, rows = self._values(name, left, a)
        y, columns = self._values(name, right, b)
        hf32 = a.kind.dtype is FLOAT32 and self._route.hf32().enabled
        product = Product(x.shape[0], y.shape[1], x.shape[1], a.kind.dtype, hf32)
        first, second = (part if isinstance(part, Access) else None for part in (left, right))
        self._core.watchers.multiplied(TiledProduct(name, product, base, first, second))
        if self._signature.accumulator is INT32:
            # Sums of int8 products are exact in float64, which has a fast product.
            total: Array = (x @ y).astype(np.int64).astype(np.int32)
        else:
            total = x @ y
        unbiased = None
        if self.bias is not None:
            start = self.bias.moved(bias_at * self.bias.element.size)
            bias, unbiased = self.read(name, start.dense(total.shape[1]))
            total += bias.astype(total.dtype)
        if rows is None and columns is None and unbiased is None:
            return total
        gaps = np.zeros(total.shape, bool)
        if rows is not None:
            gaps[rows.any(axis=1)] = True
        if columns is not None:
            gaps[:, columns.any(axis=0)] = True
        if unbiased is not None:
            gaps[:, unbiased] = True
        return with_gaps(total, gaps)

    def _values(
        self, name: str, part: Access | Array, factor: _Factor
    ) -> tuple[Array, Array | None]:
        """An operand as it is multiplied, and which of its elements are unwritten."""
        gaps = None
        if isinstance(part, Access):
            part, gaps = self.read(name, part)
            if gaps is not None:
                gaps = _as_rows(gaps).T if factor.transposed else _as_rows(gaps)
        values = _as_rows(part)
        if factor.kind.dtype is FLOAT32 and (hf32 := self._route.hf32()).enabled:
            values = round_to_hf32(values, ties_to_zero=hf32.ties_to_zero)
        wide = np.float64 if self._signature.accumulator is INT32 else np.float32
        halves = values.dtype == np.float16
        values = widen_halves(values) if halves else values.astype(wide, copy=False)
        return values.T if factor.transposed else values, gaps


def _as_rows(stored: Array) -> Array:
    return stored.reshape(len(stored), -1)
