"""A Matmul object's inputs, and the product of one tile."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from npucore.ascendc.matmul.gaps import Intake, with_gaps
from npucore.ascendc.matmul.matrices import Matrix, as_rows, scratch
from npucore.ascendc.matmul.plan import OP, OperandType, Shape, Signature, Tile
from npucore.ascendc.matmul.room import require_room
from npucore.ascendc.matmul.routes import Route
from npucore.ascendc.matmul.rules import check_pitch
from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, FRACTAL_ROWS, Pipe, Space
from npucore.contract.instructions import Flow
from npucore.contract.operands import Access, Pointer
from npucore.contract.products import Product, TiledProduct
from npucore.isa.copy.operands import move
from npucore.isa.cube.registers import Hf32, report_hf32_ties
from npucore.numerics.dtypes import FLOAT32, INT32, Array
from npucore.numerics.hf32 import round_to_hf32
from npucore.numerics.sizes import round_up
from npucore.support.errors import NotModelledError


@dataclass(frozen=True)
class Factor:
    """A or B. A number stands for a matrix full of it."""

    source: Pointer | float
    kind: OperandType
    transposed: bool = False

    def stored(self, rows: int, columns: int) -> tuple[int, int]:
        """The height and width in memory of a matrix that is used as `rows` by `columns`."""
        height, width = (columns, rows) if self.transposed else (rows, columns)
        if self.kind.fractal:
            return round_up(height, FRACTAL_ROWS), round_up(width, self._lanes)
        return height, width

    def part(self, tile: Tile, height: int, width: int, offset: int = 0) -> Access | Array:
        """A tile of the matrix that is stored as `height` by `width`, `offset` elements on."""
        if self.transposed:
            tile = Tile(tile.column, tile.row, tile.width, tile.height)
        if not isinstance(self.source, Pointer):
            return np.full(tile[2:], self.source, self.kind.element.numpy)
        start = self.source.moved(offset * self.kind.element.size)
        matrix = Matrix(start, height, self._lanes) if self.kind.fractal else Matrix(start, width)
        return matrix.part(tile)

    @property
    def _lanes(self) -> int:
        return BLOCK_BYTES // self.kind.element.size


class Inputs:
    def __init__(self, route: Route, signature: Signature) -> None:
        self._route = route
        self._core = route.core
        self._signature = signature
        self.a: Factor | None = None
        self.b: Factor | None = None
        self.bias: Pointer | None = None

    def factors(self) -> tuple[Factor, Factor]:
        if self.a is None or self.b is None:
            missing = "a" if self.a is None else "b"
            self._core.fail(
                Kind.BAD_PARAMETER,
                f"this Matmul has no matrix {missing.upper()}",
                f"call set_tensor_{missing} first",
            )
        return self.a, self.b

    def factor(
        self, name: str, kind: OperandType, source: tuple[Pointer, int] | float, transposed: bool
    ) -> Factor:
        core = self._core
        if not isinstance(source, tuple):
            core.require_feature(Feature.SCALAR, OP)
            core.report(
                Kind.NOT_PORTABLE,
                f"{name} with a number needs the SCALAR format, which pyasc cannot declare",
                "pass a tensor that is filled with the number",
            )
            return Factor(source, kind)
        if transposed and not kind.may_transpose:
            core.report(
                Kind.BAD_PARAMETER,
                f"{name} transposes, but its MatmulType has is_trans=False, so a card's result "
                f"is wrong",
                "set is_trans=True in the MatmulType and in the tiling",
            )
        elif kind.may_transpose and not transposed and kind.element.size != 2:
            core.report(
                Kind.NOT_PORTABLE,
                f"{name} does not transpose, but its MatmulType has is_trans=True; for "
                f"{kind.element} the reference asks that they agree",
                "set is_trans=False in the MatmulType and in the tiling",
            )
        first_in_bytes = name == "set_tensor_a" and kind.element.size == 1
        if transposed and first_in_bytes and core.launch.rules.matmul.through_ub:
            core.report(
                Kind.BAD_PARAMETER,
                f"on {core.launch.soc.name} Matmul cannot transpose an A of {kind.element}",
                "store A untransposed",
            )
        return Factor(self.accept(name, kind, *source), kind, transposed)

    def accept(self, name: str, kind: OperandType, tensor: Pointer, length: int) -> Pointer:
        """Where the cube will find a tensor. A vector core sends all `length` elements now."""
        core, route = self._core, self._route
        if tensor.element is not kind.element or (tensor.space is Space.GM) != kind.in_gm:
            core.fail(
                Kind.BAD_PARAMETER,
                f"{name} is given {tensor.element} in {tensor.space}, but its MatmulType says "
                f"{kind.element} {'in GM' if kind.in_gm else 'on chip'}",
                "make the MatmulType match the tensor",
            )
        if kind.in_gm:
            return tensor
        if tensor.space is not Space.UB or Space.UB not in core.kind.spaces:
            raise NotModelledError(f"{name} from {tensor.space} on an {core.kind.name} core")
        if not route.remote:
            return tensor
        require_room(core, name, "the tensor", tensor, length)
        size = length * tensor.element.size
        sent = scratch(f"the copy of {tensor.region.name}", size, tensor.element)
        route.stage(size)
        route.pulse(Pipe.V, Pipe.MTE3)
        core.issue(
            name, Pipe.MTE3, Flow.STAGE, move, (tensor.dense(length),), (sent.dense(length),)
        )
        return sent

    def set_hf32(self, enable: bool, mode: int) -> None:
        core = self._core
        if enable:
            core.require_feature(Feature.HF32, OP)
        if mode not in (0, 1):
            core.report(Kind.NOT_PORTABLE, f"set_hf32 takes a trans_mode of {mode} for 0", "pass 0")
        elif enable and mode:
            report_hf32_ties(core)
        elif enable and self._route.remote:
            core.report(
                Kind.NOT_PORTABLE,
                "the reference allows set_hf32 only in a cube-only kernel; in a mixed one, a card "
                "also applies it to the products of the block's other vector core",
                "call it on every vector core, before any product",
            )
        self._route.set_hf32(Hf32(enable, enable and mode == 1))

    def stored(
        self, name: str, what: str, factor: Factor, own: tuple[int, int], whole: tuple[int, int]
    ) -> tuple[int, int]:
        """The size of the matrix in memory. One that comes from UB is only this core's part."""
        if not factor.kind.in_gm:
            return factor.stored(*own)
        size = factor.stored(*whole)
        self.check_pitch(name, what, factor, factor.stored(*own), size[1])
        return size

    def check_pitch(
        self, name: str, what: str, factor: Factor, shape: tuple[int, int], pitch: int
    ) -> None:
        if isinstance(factor.source, Pointer) and not factor.kind.fractal:
            longest = 0 if self._signature.long_rows else self._core.launch.rules.matmul.longest_row
            check_pitch(self._core, name, what, shape, pitch, longest)

    def multiply(
        self,
        name: str,
        left: Access | Array,
        right: Access | Array,
        bias_at: int,
        base: Shape,
    ) -> Array:
        """The product, plus the bias from its element `bias_at` on.

        Unwritten operands are no fault yet, and mask the results that they reach.
        """
        a, b = self.factors()
        x, rows = self._values(name, left, a)
        y, columns = self._values(name, right, b)
        hf32 = a.kind.element is FLOAT32 and self._route.hf32().enabled
        product = Product(x.shape[0], y.shape[1], x.shape[1], a.kind.element, hf32)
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

    def read(self, name: str, access: Access) -> tuple[Array, Array | None]:
        """The values, and which of them are unwritten."""
        route, pipe, intake = self._route, self._route.load, Intake()
        # Results that go straight to GM cannot be dropped, and a plain effect is checked faster.
        kept = self._signature.c.in_gm and not self._signature.n_batch
        effect = partial(intake) if kept else intake
        if access.storage.space is Space.UB:
            pipe = Pipe.MTE3
            route.order(Pipe.V, pipe)
        route.order(pipe, pipe)
        self._core.issue(name, pipe, Flow.OPAQUE, effect, (access,), ())
        if pipe is not route.load:
            route.order(pipe, route.load)
        return intake.values, intake.gaps

    def _values(
        self, name: str, part: Access | Array, factor: Factor
    ) -> tuple[Array, Array | None]:
        """An operand as it is multiplied, and which of its elements are unwritten."""
        gaps = None
        if isinstance(part, Access):
            part, gaps = self.read(name, part)
            if gaps is not None:
                gaps = as_rows(gaps).T if factor.transposed else as_rows(gaps)
        values = as_rows(part)
        if factor.kind.element is FLOAT32 and (hf32 := self._route.hf32()).enabled:
            values = round_to_hf32(values, ties_to_zero=hf32.ties_to_zero)
        wide = np.float64 if self._signature.accumulator is INT32 else np.float32
        values = values.astype(wide, copy=False)
        return values.T if factor.transposed else values, gaps
