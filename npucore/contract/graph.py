"""What the graph-session hooks hand over: a SoC's precision rules, and graph passes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Self

from npucore.support.errors import UsageError, did_you_mean

if TYPE_CHECKING:
    from numpy.typing import DTypeLike
    from onnx import ModelProto


class PrecisionMode(StrEnum):
    """How the graph compiler picks each op's float type, under the names of `precision_mode`."""

    FORCE_FP16 = "force_fp16"
    FORCE_FP32 = "force_fp32"
    ALLOW_FP32_TO_FP16 = "allow_fp32_to_fp16"
    ALLOW_FP32_TO_BF16 = "allow_fp32_to_bf16"
    MUST_KEEP_ORIGIN_DTYPE = "must_keep_origin_dtype"
    ALLOW_MIX_PRECISION = "allow_mix_precision"
    ALLOW_MIX_PRECISION_BF16 = "allow_mix_precision_bf16"

    @classmethod
    def parse(cls, text: str, *, version: int | None = None) -> Self:
        """The mode with this name. `version` 1 or 2 admits only the names of that option."""
        names = {1: _V1_NAMES, 2: _V2_NAMES, None: _V1_NAMES | _V2_NAMES}[version]
        name = str(text).strip().casefold()
        if name in names:
            return cls(names[name])
        if name in _HIFLOAT8_NAMES:
            raise UsageError(f"precision mode {name} needs a chip with hifloat8; none is modelled")
        advice = did_you_mean(name, names) or f"; use one of {', '.join(names)}"
        raise UsageError(f"unknown precision mode {text!r}{advice}")


_V1_NAMES: dict[str, str] = {mode.value: mode for mode in PrecisionMode} | {
    "allow_mix_precision_fp16": PrecisionMode.ALLOW_MIX_PRECISION,
    "cube_fp16in_fp32out": PrecisionMode.FORCE_FP32,
}
_V2_NAMES: dict[str, str] = {
    "fp16": PrecisionMode.FORCE_FP16,
    "origin": PrecisionMode.MUST_KEEP_ORIGIN_DTYPE,
    "cube_fp16in_fp32out": PrecisionMode.FORCE_FP32,
    "mixed_float16": PrecisionMode.ALLOW_MIX_PRECISION,
    "mixed_bfloat16": PrecisionMode.ALLOW_MIX_PRECISION_BF16,
}
_HIFLOAT8_NAMES = ("mixed_hif8", "cube_hif8")
# The values inside a kernel whose type a backend can state, by Ascend op type.
INNER_VALUES = {
    "LayerNorm": ("mean", "variance"),
    "ReduceLogSumExp": ("exponentials",),
    "SquareSumV1": ("squares",),
}
# ONNX's types of up to eight bits that a SoC may lack.
SMALL_TYPES = (
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
    "float4_e2m1fn",
    "int4",
    "uint4",
    "int2",
    "uint2",
)


@dataclass(frozen=True, kw_only=True)
class OpRule:
    """What the AI Core's kernels for one Ascend op type take.

    `dtypes` are the float types, and `widens` says that float16 inputs can give a float32 result.
    `inputs` and `outputs` are stored layouts by position. An op without them follows its inputs.
    The inputs at the positions in `float32_inputs` are float32, whatever the op's own type.
    """

    dtypes: frozenset[str]
    cube: bool = False
    widens: bool = False
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    float32_inputs: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class GraphRules:
    """How a SoC runs graphs. Op types are Ascend's, such as `Conv2D`.

    `hf32` holds the default for "Conv" and for "MatMul", and is empty on a SoC without HF32.
    `inner[op_type][dtype]` gives the types of the `INNER_VALUES` of the kernel for that dtype.
    `small_types` are those of `SMALL_TYPES` that some kernel takes. With `fuses_layer_norms`,
    the nodes that spell out a layer norm run as one LayerNorm.
    """

    modes: frozenset[PrecisionMode]
    inference_mode: PrecisionMode
    training_mode: PrecisionMode
    default: OpRule
    ops: Mapping[str, OpRule] = field(default_factory=dict)
    white_list: frozenset[str] = frozenset()
    black_list: frozenset[str] = frozenset()
    hf32: Mapping[str, bool] = field(default_factory=dict)
    # The values of `dumpDebugMode`, if the SoC takes only some.
    overflow_dump_modes: tuple[str, ...] = ()
    inner: Mapping[str, Mapping[str, Mapping[str, str]]] = field(default_factory=dict)
    small_types: frozenset[str] = frozenset()
    fuses_layer_norms: bool = False

    def op(self, op_type: str) -> OpRule:
        """The rule for an op type."""
        return self.ops.get(op_type, self.default)


@dataclass(frozen=True, kw_only=True)
class GraphPass:
    """A rewrite that is applied to each graph before its float types are chosen.

    `run` edits a private copy of the ONNX model in place. Large weights appear in it as inputs.
    """

    name: str
    run: Callable[["ModelProto"], None]


@dataclass(frozen=True, kw_only=True)
class CustomOp:
    """An operator that is the user's own kernel. It runs the nodes of its `type`, in any domain.

    `run(*inputs, *outputs, **attributes)` gets NumPy arrays, and launches kernels that fill the
    outputs. `shapes(*input_shapes, **attributes)` lists the outputs' shapes, and `dtypes` lists
    their types. By default each output has the shape and the type of the first input.
    """

    type: str
    run: Callable[..., object]
    shapes: Callable[..., Sequence[Sequence[int]]] | None = None
    dtypes: Sequence["DTypeLike"] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.type, str) or not self.type:
            raise UsageError(f"a custom op's type must be a name, not {self.type!r}")
        if not callable(self.run) or not (self.shapes is None or callable(self.shapes)):
            raise UsageError(f"`run` and `shapes` of the custom op {self.type} must be functions")
        if not isinstance(self.dtypes, list | tuple | None):
            raise UsageError(f"`dtypes` of the custom op {self.type} must list one for each output")
