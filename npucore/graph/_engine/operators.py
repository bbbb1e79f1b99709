"""What the engine knows of ONNX operators: their Ascend names, and how they treat values."""

from onnx import NodeProto


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Their results are copies of their inputs' elements.
MOVES = _words(
    "CenterCropPad Compress Concat DepthToSpace Expand Flatten Gather GatherElements GatherND "
    "Identity Pad Reshape ReverseSequence Slice SpaceToDepth Split Squeeze Tile Transpose Trilu "
    "Unsqueeze Where"
)
CASTS = _words("Cast CastLike")
# Their results fit whatever float type holds their inputs.
EXACT = MOVES | _words("Abs Ceil Floor GlobalMaxPool Max MaxPool Min Neg Relu Round Sign TopK")
# In float32 they make no NaN from finite float16 inputs.
NAN_FREE = EXACT | _words(
    "Add Conv ConvTranspose Cos Erf Exp Gelu Gemm HardSigmoid HardSwish LeakyRelu MatMul Mul "
    "PRelu ReduceSum Sigmoid Sin Softmax Sub Sum Tanh"
)
# They make Inf or NaN from an operand that rounding has moved, as to zero.
POLES = _words(
    "Acos Acosh Asin Atanh Div LayerNormalization Log MeanVarianceNormalization Mod Pow Reciprocal "
    "ReduceLogSum ReduceLogSumExp Sqrt"
)
ELEMENTWISE = CASTS | _words(
    "Abs Add Ceil Clip Cos Div Elu Erf Exp Floor Gelu HardSigmoid HardSwish Identity LeakyRelu Log "
    "Max Min Mish Mul Neg Pow PRelu Reciprocal Relu Round Selu Sigmoid Sign Sin Softplus Sqrt Sub "
    "Sum Tanh"
)
SHAPE_READERS = _words("Shape Size")
# They turn a few numbers into a tensor of any size.
GROWERS = _words("ConstantOfShape Expand OneHot Pad Range Resize Tile")
RANDOM = _words(
    "Bernoulli Dropout Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike"
)
CONTROL_FLOW = _words("If Loop Scan SequenceMap")
CONTAINERS = _words(
    "ConcatFromSequence Optional OptionalGetElement OptionalHasElement SequenceAt "
    "SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength SplitToSequence"
)
HF32_FAMILY = {"Conv": "Conv", "ConvTranspose": "Conv", "Gemm": "MatMul", "MatMul": "MatMul"}

# The positions of float inputs that are settings, not data. They are never rounded.
_SETTINGS = {
    "CastLike": (1,),
    "DequantizeLinear": (1,),
    "Dropout": (1,),
    "EyeLike": (0,),
    "MelWeightMatrix": (3, 4),
    "NonMaxSuppression": (3, 4),
    "OneHot": (0, 1),
    "QLinearConv": (1, 4, 6),
    "QLinearMatMul": (1, 4, 6),
    "QuantizeLinear": (1,),
    "RandomNormalLike": (0,),
    "RandomUniformLike": (0,),
    "Range": (0, 1, 2),
    "Resize": (1, 2),
    "Shape": (0,),
    "Size": (0,),
    "Upsample": (1,),
}
# Where the vendor's parser builds several ops, the main one. docs/precision.md gives the sources.
_ASCEND_NAMES = {
    "And": "LogicalAnd",
    "ArgMax": "ArgMaxV2",
    "AveragePool": "AvgPoolV2",
    "BatchNormalization": "BatchNorm",
    "Bernoulli": "StatelessBernoulliV2",
    "BitwiseNot": "Invert",
    "CastLike": "Cast",
    "Clip": "ClipByValue",
    "Col2Im": "Col2ImV2",
    "Compress": "GatherV2",
    "Concat": "ConcatD",
    "Constant": "Const",
    "ConstantOfShape": "Fill",
    "Conv": "Conv2D",
    "ConvTranspose": "Conv2DTranspose",
    "CumSum": "Cumsum",
    "Det": "MatrixDeterminant",
    "Div": "RealDiv",
    "GRU": "DynamicGRUV2",
    "Gather": "GatherV2",
    "GatherND": "GatherNd",
    "Gemm": "MatMulV2",
    "GlobalAveragePool": "ReduceMean",
    "GlobalMaxPool": "ReduceMax",
    "GreaterOrEqual": "GreaterEqual",
    "GridSample": "GridSampler2D",
    "Hardmax": "HardMax",
    "InstanceNormalization": "InstanceNorm",
    "IsNaN": "IsNan",
    "LSTM": "DynamicRNN",
    "LayerNormalization": "LayerNorm",
    "LessOrEqual": "LessEqual",
    "LogSoftmax": "LogSoftmaxV2",
    "LpNormalization": "LpNormV2",
    "MatMul": "BatchMatMulV2",
    "Max": "Maximum",
    "MaxPool": "MaxPoolV3",
    "MaxRoiPool": "ROIPooling",
    "Mean": "AccumulateNV2",
    "MeanVarianceNormalization": "MVNV2",
    "Min": "Minimum",
    "NonMaxSuppression": "NonMaxSuppressionV6",
    "Not": "LogicalNot",
    "Or": "LogicalOr",
    "Pad": "PadV3",
    "RMSNormalization": "RmsNorm",
    "ReduceL1": "LpNormV2",
    "ReduceL2": "LpNormV2",
    "ReduceLogSum": "ReduceSum",
    "ReduceSumSquare": "SquareSumV1",
    "RoiAlign": "ROIAlign",
    "Scatter": "ScatterElements",
    "ScatterND": "ScatterNdUpdate",
    "Slice": "StridedSliceV2",
    "Softmax": "SoftmaxV2",
    "Sum": "AccumulateNV2",
    "Upsample": "Resize",
    "Where": "SelectV2",
    "Xor": "BitwiseXor",
}
_FIVE_AXES_NAMES = {
    "AveragePool": "AvgPool3D",
    "Conv": "Conv3D",
    "ConvTranspose": "Conv3DTranspose",
    "MaxPool": "MaxPool3D",
}


def standard_type(node: NodeProto) -> str:
    """The node's operator if it is one of ONNX's own, else ""."""
    return node.op_type if node.domain in ("", "ai.onnx") else ""


def settings_of(node: NodeProto) -> tuple[int, ...]:
    """The positions of the inputs that are not data."""
    return _SETTINGS.get(standard_type(node), ())


def data_of(node: NodeProto) -> list[str]:
    """The inputs that are no settings."""
    return [name for position, name in enumerate(node.input) if position not in settings_of(node)]


def ascend_type(node: NodeProto, ranks: list[int | None]) -> str:
    """The Ascend op type that stands for the node, given its inputs' ranks where known."""
    operator = standard_type(node)
    if operator in _FIVE_AXES_NAMES and 5 in ranks:
        return _FIVE_AXES_NAMES[operator]
    return _ASCEND_NAMES.get(operator, node.op_type)
