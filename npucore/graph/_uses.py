"""How a graph uses each of its inputs, which tells what values suit it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto

import onnx
from onnx import ModelProto, NodeProto, TensorProto, numpy_helper

from npucore.graph._structure import attribute
from npucore.graph._values import Shape, ValueInfo
from npucore.support.onnx_walks import all_graphs, all_nodes, names_read, subgraphs


class Role(Enum):
    """An input that has several takes its values from the first."""

    POSITION = auto()
    INDEX = auto()
    MASK = auto()
    LENGTH = auto()
    START = auto()
    COUNT = auto()
    SIZE = auto()
    BRANCH = auto()
    POSITIVE = auto()
    PIXELS = auto()


def _slots(text: str) -> set[tuple[str, int]]:
    """Operands, written as `Type:012` for the first three of that operator."""
    entries = (entry.split(":") for entry in text.split())
    return {(op_type, int(digit)) for op_type, digits in entries for digit in digits}


# The result holds values of the operand, in another order or type.
_MOVES = _slots(
    "Identity:0 Cast:0 CastLike:0 Reshape:0 Flatten:0 Squeeze:0 Unsqueeze:0 Transpose:0 Expand:0 "
    "Tile:0 Slice:0 Split:0 Gather:0 Pad:0 Where:12 Clip:0 Min:01 Max:01 ReduceMax:0"
)
_COMPARISONS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Neg", "Not", "Equal", "And", "Or", *_COMPARISONS)
_KEEPS_AXES = ("Identity", "Cast", "CastLike", *_ARITHMETIC)
# The operand that an operand indexes.
_TABLES = {
    **dict.fromkeys(_slots("Gather:1 GatherElements:1 GatherND:1 GatherBlockQuantized:1"), 0),
    **dict.fromkeys(_slots("Scatter:1 ScatterElements:1 ScatterND:1"), 0),
    ("EmbedLayerNormalization", 0): 2,
    ("EmbedLayerNormalization", 1): 4,
    ("EmbedLayerNormalization", 8): 3,
}
_ROLES = {
    slot: role
    for role, slots in {
        Role.LENGTH: "LSTM:4 GRU:4 RNN:4 ReverseSequence:1 Slice:2",
        Role.START: "Slice:13 Range:0 Squeeze:1 Unsqueeze:1 CumSum:1 ReduceSum:1",
        Role.COUNT: "Loop:0 Range:1",
        Role.SIZE: "Reshape:1 Expand:1 ConstantOfShape:0 Tile:1 Resize:23 Upsample:1 TopK:1 Pad:1 "
        "Split:1 Slice:4 Range:2 OneHot:1",
        Role.BRANCH: "If:0",
    }.items()
    for slot in _slots(slots)
}
_SIZING = {slot for slot, role in _ROLES.items() if role in (Role.COUNT, Role.SIZE)}
_POSITIVE = _slots("Div:1 Mod:1 Reciprocal:0 Log:0 Sqrt:0")
_WINDOWS = ("Conv", "ConvInteger", "QLinearConv", "ConvTranspose", "MaxPool", "AveragePool")
# A mask is multiplied by at least this, so that Softmax ignores what it hides.
_HIDING = -1000
# A float input of so few values may be a setting, such as the speed of a voice.
_MOST_SETTINGS = 4
# How many nodes after an input can still tell what it is.
_NEAR = 24


@dataclass
class Use:
    """`limits` are the sizes of what it indexes, and `sizes` those that weights fix, by axis.

    `cache_axis` is where the graph appends to it. `windowed` tells that it reaches a convolution.
    """

    roles: set[Role] = field(default_factory=set)
    limits: list[int | str | None] = field(default_factory=list)
    sizes: dict[int, int] = field(default_factory=dict)
    cache_axis: int | None = None
    windowed: bool = False
    is_read: bool = False

    @property
    def role(self) -> Role | None:
        return next((role for role in Role if role in self.roles), None)


class Flow:
    """Follows values through a model, and into its subgraphs."""

    def __init__(self, model: ModelProto) -> None:
        self._outputs = {output.name for output in model.graph.output}
        self.nodes = {node.name: node for node in all_nodes(model.graph)}
        self._makers = {name: node for node in self.nodes.values() for name in node.output if name}
        self._readers: dict[str, list[tuple[NodeProto, int]]] = defaultdict(list)
        # The other names that a value has, as it enters or leaves a subgraph.
        self._aliases: dict[str, list[str]] = defaultdict(list)
        self._former_names: dict[str, list[str]] = defaultdict(list)
        for node in self.nodes.values():
            for slot, name in enumerate(node.input):
                self._readers[name].append((node, slot))
            for inner in subgraphs(node):
                entering = zip(node.input[::-1], (v.name for v in inner.input[::-1]), strict=False)
                leaving = zip((v.name for v in inner.output[::-1]), node.output[::-1], strict=False)
                for name, alias in (*entering, *leaving):
                    self._aliases[name].append(alias)
                    self._former_names[alias].append(name)
        self._sizing = self._bearing_on(_SIZING)
        self._windowed = self._bearing_on({(op_type, 0) for op_type in _WINDOWS})
        self._softened = self._bearing_on({("Softmax", 0)})
        with suppress(onnx.shape_inference.InferenceError):
            model = onnx.shape_inference.infer_shapes(model)
        self._shapes: dict[str, Shape] = {}
        self._tensors: dict[str, TensorProto] = {}
        for graph in all_graphs(model.graph):
            for value in (*graph.value_info, *graph.output, *graph.input):
                self._shapes[value.name] = ValueInfo._from_onnx(value).shape or ()
            for tensor in graph.initializer:
                self._tensors[tensor.name], self._shapes[tensor.name] = tensor, tuple(tensor.dims)

    def use_of(self, info: ValueInfo) -> Use:
        use, shape = Use(), info.shape or ()
        is_float = info.dtype is not None and "float" in info.dtype.name
        for node, slot, moved, aligned in self._readings(info.name):
            use.is_read = True
            self._note_values(use, node, slot, moved=moved, is_float=is_float, rank=len(shape))
            if aligned:
                self._note_axes(use, node, slot, len(shape))
            if aligned and moved and (node.op_type, slot) == ("Concat", 0) and len(shape) > 2:
                axis = attribute(node, "axis", 0) % len(shape)
                if not isinstance(shape[axis], int) and self._is_output(node.output[0]):
                    use.cache_axis = axis
        use.windowed = info.name in self._windowed
        few = len(shape) < 2 and all(isinstance(n, int) and n <= _MOST_SETTINGS for n in shape)
        if is_float and few and info.name in self._sizing:
            use.roles.add(Role.SIZE)
        if info.dtype == "uint8" and use.windowed:
            use.roles.add(Role.PIXELS)
        _note_name(use, info.name.casefold(), is_float=is_float, rank=len(shape))
        return use

    def sources(self, node: NodeProto) -> set[str]:
        """Every value that a node depends on."""
        return self._behind(names_read(node), ())

    def _bearing_on(self, slots: set[tuple[str, int]]) -> set[str]:
        """The values whose elements, not just whose shapes, reach such an operand."""
        operands = (
            name
            for name, readers in self._readers.items()
            if any((node.op_type, slot) in slots for node, slot in readers)
        )
        return self._behind(operands, ("Shape", "Size"))

    def _behind(self, names: Iterable[str], stops: tuple[str, ...]) -> set[str]:
        found, waiting = set(), list(names)
        while waiting:
            if (name := waiting.pop()) and name not in found:
                found.add(name)
                waiting += self._former_names[name]
                if (maker := self._makers.get(name)) and maker.op_type not in stops:
                    waiting += maker.input
        return found

    def _readings(self, start: str) -> Iterator[tuple[NodeProto, int, bool, bool]]:
        """The operands near an input, with whether they still have its values, and its axes."""
        seen, front = set(), {(start, True, True)}
        for _ in range(_NEAR):
            seen |= front
            following = set()
            for name, moved, aligned in sorted(front):
                following |= {(alias, moved, aligned) for alias in self._aliases[name]}
                for node, slot in self._readers[name] if name else ():
                    yield node, slot, moved, aligned
                    if (moves := _moves(node, slot)) or node.op_type in _ARITHMETIC:
                        kept = moved and moves, aligned and node.op_type in _KEEPS_AXES
                        following |= {(result, *kept) for result in node.output}
            front = following - seen

    def _note_values(
        self, use: Use, node: NodeProto, slot: int, *, moved: bool, is_float: bool, rank: int
    ) -> None:
        op_type = node.op_type
        other = node.input[1 - slot] if len(node.input) == 2 else ""
        if moved and (limits := self._limits(node, slot)):
            use.roles.add(Role.INDEX)
            use.limits += limits
        elif self._needs_positive(node, slot) and (moved or self._is_shifted(node.input[slot])):
            use.roles.add(Role.POSITIVE)
        elif is_float and not (moved and rank < 2):
            if rank > 1 and not moved and self._hides(node, other):
                use.roles.add(Role.MASK)
        elif role := _ROLES.get((op_type, slot)):
            use.roles.add(role)
        elif rank < 2:
            if not is_float and op_type in _COMPARISONS and self._counts_up(other):
                use.roles.add(Role.LENGTH)
        elif self._hides(node, other) or (moved and attribute(node, "to") == TensorProto.BOOL):
            use.roles.add(Role.MASK)

    def _note_axes(self, use: Use, node: NodeProto, slot: int, rank: int) -> None:
        weight = self._shapes.get(node.input[1], ()) if slot == 0 and node.input[1:] else ()
        if len(weight) > 1 and isinstance(inner := weight[1], int) and isinstance(weight[0], int):
            if node.op_type == "Conv" and len(weight) == rank:
                use.sizes[1] = inner * attribute(node, "group", 1)
            elif node.op_type in ("MatMul", "Gemm") and len(weight) == 2:
                axis = 0 if attribute(node, "transA") else rank - 1
                use.sizes[axis] = inner if attribute(node, "transB") else weight[0]

    def _limits(self, node: NodeProto, slot: int) -> Shape:
        """The sizes below which an operand must stay, if it is an index."""
        if (node.op_type, slot) == ("OneHot", 0):
            return (int(classes) if (classes := self._number(node.input[-2])) else None,)
        if (table := _TABLES.get((node.op_type, slot))) is None:
            return ()
        shape = self._shapes.get(node.input[table], ())
        if node.op_type.endswith("ND"):
            depth = (self._shapes.get(node.input[1]) or (None,))[-1]
            axes = shape[attribute(node, "batch_dims", 0) :]
            return axes[: depth if isinstance(depth, int) else None] or (None,)
        return shape[attribute(node, "axis", 0) :][:1] or (None,)

    def _hides(self, product: NodeProto, factor: str) -> bool:
        """Whether this is the `(1 - mask) * -10000` of attention."""
        if product.op_type != "Mul":
            return False
        makers = (self._origin(name) for name in product.input)
        flipped = any(maker and maker.op_type in ("Sub", "Not", "Equal") for maker in makers)
        is_low = (self._number(factor) or 0) <= _HIDING
        return flipped and is_low and product.output[0] in self._softened

    def _needs_positive(self, node: NodeProto, slot: int) -> bool:
        if (node.op_type, slot) == ("Pow", 0):
            return bool((self._number(node.input[-1]) or 0) % 1)
        return (node.op_type, slot) in _POSITIVE

    def _is_shifted(self, name: str) -> bool:
        """Whether this is the `x + epsilon` that keeps a positive input from zero."""
        maker = self._origin(name)
        if maker is None or maker.op_type != "Add":
            return False
        terms = {self._number(term) is None: term for term in maker.input}
        return len(terms) == 2 and self._origin(terms[True]) is None

    def _counts_up(self, name: str) -> bool:
        return (maker := self._origin(name)) is not None and maker.op_type == "Range"

    def _origin(self, name: str) -> NodeProto | None:
        """The node that computed a value, before any that only moved it."""
        for _ in self._makers:  # Two subgraphs may use the same names in another order.
            if (maker := self._makers.get(name)) is None or not _moves(maker, 0):
                return maker
            name = maker.input[0]
        return None

    def _is_output(self, name: str) -> bool:
        moves = (
            node for node, slot, moved, _ in self._readings(name) if moved and _moves(node, slot)
        )
        names = [name, *(result for node in moves for result in node.output)]
        return any(self._outputs.intersection((each, *self._aliases[each])) for each in names)

    def _number(self, name: str) -> float | None:
        maker = self._origin(name)
        tensor = self._tensors.get(name) or (maker and attribute(maker, "value"))
        if isinstance(tensor, TensorProto) and not any(size != 1 for size in tensor.dims):
            with suppress(ValueError, TypeError):
                return float(numpy_helper.to_array(tensor).item())
        return None


def _note_name(use: Use, name: str, *, is_float: bool, rank: int) -> None:
    """What the nodes cannot tell: positions index a table just as tokens do."""
    if not is_float and re.search(r"position|(?<![a-z])pos(?![a-z])", name):
        use.roles.add(Role.POSITION)
    if not is_float and rank < 2 and re.search(r"len(gth)?s?(?![a-z])", name):
        use.roles.add(Role.LENGTH)
    if rank and "mask" in name:
        use.roles.add(Role.MASK)
    elif is_float and rank > 2 and use.cache_axis is None and "past" in name:
        use.cache_axis = rank - 2


def _moves(node: NodeProto, slot: int) -> bool:
    return slot < len(node.input) and (node.op_type == "Concat" or (node.op_type, slot) in _MOVES)
