"""Checks of the graph-session hooks."""

from collections import Counter
from copy import deepcopy

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from npucore.contract.dump_config import DumpConfig
from npucore.contract.graph import GraphRules, PrecisionMode
from npucore.contract.hardware import Soc
from npucore.device import Device
from npucore.graph import Graph, GraphBuilder, Session, plugin_init
from npucore.numerics.dtypes import Array
from npucore.numerics.formats import Format
from npucore.numerics.layouts import has_definition
from npucore.testing.conformance import bench, dump
from npucore.testing.conformance.answers import Inapplicable, Problems, ask

_FLOATS = {"float16", "bfloat16", "float32"}
_BFLOAT16_MODES = {PrecisionMode.ALLOW_FP32_TO_BF16, PrecisionMode.ALLOW_MIX_PRECISION_BF16}


def _rules(soc: Soc) -> GraphRules:
    rules: GraphRules | None = ask(soc, "npucore_graph_rules")
    if rules is None:
        raise Inapplicable("the backend runs no models")
    return rules


def graph_rules(soc: Soc) -> Problems:
    rules = _rules(soc)
    for mode in sorted({rules.inference_mode, rules.training_mode} - rules.modes):
        yield f"{mode} is a default, but is not among the modes"
    if "bfloat16" not in rules.default.dtypes:
        for mode in sorted(rules.modes & _BFLOAT16_MODES):
            yield f"{mode} is offered, but the dtypes lack bfloat16"
    for name in sorted(rules.white_list & rules.black_list):
        yield f"{name} is on both the white and the black list"
    for family in sorted(rules.hf32.keys() ^ {"Conv", "MatMul"}) if rules.hf32 else ():
        yield f"hf32 must have Conv and MatMul and nothing else; see {family}"
    for name, rule in {"an op without a rule": rules.default, **rules.ops}.items():
        if not rule.dtypes or rule.dtypes - _FLOATS:
            yield f"{name} takes {sorted(rule.dtypes)}; list some of {', '.join(sorted(_FLOATS))}"
        for layout in (*rule.inputs, *rule.outputs):
            if layout not in Format.__members__ or not (layout == "ND" or has_definition(layout)):
                yield f"{name} has the layout {layout}, in which npucore cannot store a tensor"
    for name, count in Counter(op.type for op in ask(soc, "npucore_custom_ops") or ()).items():
        if count > 1:
            yield f"{count} custom ops are of type {name}"


def _example(dtype: str) -> tuple[Graph, dict[str, Array], dict[str, Array]]:
    """A graph, its input and its outputs. All values are whole and small, so no type rounds."""
    rng = np.random.default_rng(0)
    x, kernel, weights = (
        rng.integers(-1, 2, shape).astype(dtype) for shape in ((1, 3, 4, 4), (2, 3, 1, 1), (4, 5))
    )
    builder = GraphBuilder("probe")
    mixed = builder.op("Conv", builder.input("x", dtype, x.shape), kernel, name="conv")
    rows = builder.op("Relu", builder.op("MatMul", mixed, weights, name="product") + 1)
    builder.output("y", builder.op("Abs", builder.op("Pow", rows, np.array(2, dtype)) - rows * 3))
    builder.output("mixed", mixed)
    convolved = np.einsum("nchw,oc->nohw", x, kernel[:, :, 0, 0])
    expected = np.maximum(convolved @ weights + 1, 0)
    return builder.build(), {"x": x}, {"y": abs(expected**2 - expected * 3), "mixed": convolved}


def passes(soc: Soc) -> Problems:
    if not (offered := list(ask(soc, "npucore_graph_passes") or ())):
        raise Inapplicable("the backend has no graph pass")
    graph, inputs, expected = _example("float32")
    model = deepcopy(graph.model)
    for graph_pass in offered:
        graph_pass.run(model)
        what = f"after the pass {graph_pass.name}, a small graph"
        if any(node.domain not in ("", "ai.onnx") for node in model.graph.node):
            return  # only a session can run the backend's own operators
        try:
            onnx.checker.check_model(model)
        except onnx.checker.ValidationError as error:
            yield f"{what} is not valid: {' '.join(str(error).split())}"
            return
        if [value.name for value in model.graph.output] != list(expected):
            yield f"{what} has other outputs"
            return
        results = ReferenceEvaluator(model).run(None, {**graph.weights, **inputs})
        for result, wanted in zip(results, expected.values(), strict=True):
            if problems := list(bench.differences(what, np.asarray(result), wanted)):
                yield from problems
                return


def _run(soc: Soc, mode: PrecisionMode, dumping: DumpConfig | None = None) -> Problems:
    rules = _rules(soc)
    # This mode refuses an op that lacks the model's own type, and a cube may lack float32.
    narrow = mode is PrecisionMode.MUST_KEEP_ORIGIN_DTYPE and "float16" in rules.default.dtypes
    graph, inputs, expected = _example("float16" if narrow else "float32")
    options = {"ge.exec.precision_mode": mode.value}
    device = Device(soc, dump=dumping or DumpConfig())
    with device, plugin_init(), Session(options) as session:
        session.add_graph(0, graph)
        results = session.run_graph(0, inputs)
    for name, wanted in expected.items():
        yield from bench.differences(f"a small graph in {mode}", results[name], wanted)


def precision_modes(soc: Soc) -> Problems:
    for mode in sorted(_rules(soc).modes):
        yield from _run(soc, mode)


def graph_dump(soc: Soc) -> Problems:
    with dump.collected() as dumps:
        yield from _run(soc, _rules(soc).inference_mode, dumps.config)
    if not dumps.files:
        yield "a graph left no dump"
    # A pass may have fused the node away.
    for output in dumps.outputs.get("conv", ()):
        yield from bench.differences("the dump of Conv", output, _example("float32")[2]["mixed"])
