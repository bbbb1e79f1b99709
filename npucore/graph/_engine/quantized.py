"""Finds the parts of a quantized model that the cube computes in integers.

DequantizeLinear nodes in front of a product only say what its codes mean. The cube multiplies the
codes, and one step turns the int32 sums into floats (AscendDequant) or into the next codes
(AscendRequant). The floats that ONNX has in between are never stored, so nothing rounds them.
"""

from typing import NamedTuple

from onnx import NodeProto

from npucore.graph._engine.operators import standard_type
from npucore.graph._engine.source import FLOATS, Source
from npucore.graph._structure import attribute

CONVOLUTIONS = ("Conv", "ConvTranspose")
_CODES = ("int8", "uint8", "int4")
_REARRANGE = ("Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
_SCALING = ("Div", "Mul")


class Operand(NamedTuple):
    """Codes on their way to a product. With an `axis` there, each slice has a scale of its own."""

    dequantize: NodeProto
    moves: tuple[NodeProto, ...]
    axis: int | None


class Groups:
    """The integer arithmetic of a graph.

    `products` have their two operands, by node name. `biases` are the values that hold int32 codes.
    `followers` are the nodes that work on a product's sums, with the position that takes them.
    `unrounded` values stay inside a group, and `wide` nodes take their floats as they come.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self.products: dict[str, tuple[Operand, Operand]] = {}
        self.biases: set[str] = set()
        self.followers: dict[str, int] = {}
        self.unrounded: set[str] = set()
        self.wide: set[str] = set()
        # The nodes that melt into a group if nothing outside it reads their result.
        self._members: set[str] = set()
        self._find_products()
        self._find_scaled_sums()
        self._close()

    def has_one_scale(self, node: NodeProto) -> bool:
        """Whether a QuantizeLinear or a DequantizeLinear has one scale for the whole tensor."""
        scale = node.input[1]
        if self._source.rank(scale) is None or attribute(node, "block_size", 0):
            return False
        return all(dim.dim_value == 1 for dim in self._source.declared[scale].tensor_type.shape.dim)

    def _find_products(self) -> None:
        sums: set[str] = set()
        for node in self._source.nodes.values():
            operator = standard_type(node)
            if operator == "DequantizeLinear" and self._source.dtype(node.input[0]) == "int32":
                self.biases.add(node.output[0])
                self._members.add(node.name)
            elif operands := self._operands(node):
                self.products[node.name] = operands
                self.wide.add(node.name)
                self._members.add(node.name)
                for operand in operands:
                    self._members.update(n.name for n in (operand.dequantize, *operand.moves))
                sums.add(node.output[0])
            elif (position := self._follows(node, sums)) is not None:
                self.followers[node.name] = position
                if operator == "QuantizeLinear":
                    self.wide.add(node.name)
                else:
                    self._members.add(node.name)
                    sums.add(node.output[0])

    def _follows(self, node: NodeProto, sums: set[str]) -> int | None:
        operator = standard_type(node)
        if operator in ("Clip", "QuantizeLinear", "Relu") and node.input[0] in sums:
            return 0
        for position in (0, 1) if operator == "Add" else ():
            other = node.input[1 - position]
            is_bias = other in self.biases or other in self._source.literals
            if is_bias and node.input[position] in sums:
                return position
        return None

    def _operands(self, node: NodeProto) -> tuple[Operand, Operand] | None:
        """They must be codes whose scales do not change along the axes that are summed."""
        operator = standard_type(node)
        if operator not in ("Gemm", "MatMul", *CONVOLUTIONS):
            return None
        left, right = map(self._operand, node.input[:2])
        if left is None or right is None:
            return None
        left_rank, right_rank = (self._source.rank(name) or 0 for name in node.input[:2])
        rows, columns = None, None
        if operator == "Gemm":
            rows, columns = attribute(node, "transA", 0), 1 - attribute(node, "transB", 0)
        elif operator in CONVOLUTIONS:
            if not right_rank:
                return None
            columns = CONVOLUTIONS.index(operator)
        elif right_rank > 1:
            rows, columns = left_rank - 2, right_rank - 1
        fit = left.axis in (None, rows) and right.axis in (None, columns)
        return (left, right) if fit else None

    def _operand(self, name: str) -> Operand | None:
        moves: list[NodeProto] = []
        while (node := self._source.makers.get(name)) and standard_type(node) in _REARRANGE:
            moves.append(node)
            name = node.input[0]
        moves.reverse()
        if node is None or standard_type(node) != "DequantizeLinear":
            return None
        if self._source.dtype(node.input[0]) not in _CODES:
            return None
        if self.has_one_scale(node):
            return Operand(node, tuple(moves), None)
        rank = self._source.rank(name)
        if not rank or self._source.rank(node.input[1]) != 1 or attribute(node, "block_size", 0):
            return None
        axis = attribute(node, "axis", 1) % rank
        for move in moves:
            if move.op_type == "Transpose":
                axis = list(attribute(move, "perm", reversed(range(rank)))).index(axis)
            elif move.op_type != "Identity":
                return None
        return Operand(node, tuple(moves), axis)

    def _find_scaled_sums(self) -> None:
        """Dynamic quantization spells AscendDequant out, as a Cast of the sums and a Mul."""
        source = self._source
        sums: set[str] = set()
        scaled: set[str] = set()
        scales: set[str] = set()

        def is_scale(name: str) -> bool:
            return name in scales or name in source.literals or source.dtype(name) not in FLOATS

        for node in source.nodes.values():
            operator, result = standard_type(node), "".join(node.output[:1])
            if operator == "DynamicQuantizeLinear":
                scales.update(node.output[1:2])
            elif operator in ("ConvInteger", "MatMulInteger"):
                sums.add(result)
            elif sums.intersection(node.input) and operator not in _SCALING:
                if operator == "Cast" or source.dtype(result) == "int32":
                    sums.add(result)
            elif operator in _SCALING and (
                sums.intersection(node.input)
                or (scaled.intersection(node.input) and any(map(is_scale, node.input)))
            ):
                self.wide.add(node.name)
                self._members.add(node.name)
                (sums if source.dtype(result) == "int32" else scaled).add(result)
            elif (
                operator in (*_SCALING, *_REARRANGE)
                and scales.intersection(node.input)
                and all(map(is_scale, node.input))
            ):
                self.wide.add(node.name)
                scales.add(result)
        self.unrounded |= scales

    def _close(self) -> None:
        """From the back, take in each member whose readers are all in the group."""
        readers = self._source.readers
        for node in reversed(self._source.nodes.values()):
            if node.name in self._members and self.wide.issuperset(readers.get(node.output[0], ())):
                self.unrounded.add(node.output[0])
                self.wide.add(node.name)
