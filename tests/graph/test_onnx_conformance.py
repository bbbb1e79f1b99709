"""ONNX's own node tests, as far as plain onnxruntime passes them."""

import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.backend.test.loader import load_model_tests

from npucore.device import Device
from npucore.graph._engine import Precision, Program
from npucore.graph._graph import Graph
from npucore.support.errors import NotModelledError, UsageError

pytestmark = [pytest.mark.slow, pytest.mark.timeout(90)]


def as_value(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    if isinstance(value, list):
        return [as_value(item) for item in value]
    return None if value is None else np.asarray(value)


def feeds_of(case):
    given = zip(case.model.graph.input, case.data_sets[0][0], strict=False)
    return {info.name: as_value(value) for info, value in given if value is not None}


def agrees(got, want, case):
    if isinstance(want, list):
        return len(got) == len(want) and all(map(agrees, got, want, [case] * len(want)))
    if want is None or got is None:
        return got is want
    if got.shape != want.shape:
        return False
    if want.dtype.kind in "OU":
        return got.tolist() == want.tolist()
    return got.dtype == want.dtype and np.allclose(got, want, case.rtol, case.atol, equal_nan=True)


def passes(outputs, case):
    return agrees(list(outputs), as_value(list(case.data_sets[0][1])), case)


def plain_onnxruntime_passes(case):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    try:
        session = onnxruntime.InferenceSession(case.model.SerializeToString(), options)
        return passes(session.run(None, feeds_of(case)), case)
    except Exception:
        return False


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        found = [case for case in load_model_tests(kind="node") if plain_onnxruntime_passes(case)]
    assert len(found) > 1000
    return found


def outcomes(cases, precision, *, detect_overflow):
    device = Device("Ascend910B1")
    for case in cases:
        try:
            program = Program(Graph.from_onnx(case.model), device, precision, threads=1)
            outputs = program.run(feeds_of(case), detect_overflow=detect_overflow).outputs
            yield case, [outputs[info.name] for info in case.model.graph.output]
        except (NotModelledError, UsageError) as refusal:
            yield case, refusal


def test_origin_dtype_passes_what_onnxruntime_passes(cases):
    failed = {
        case.name: str(outcome) if isinstance(outcome, Exception) else "differs"
        for case, outcome in outcomes(cases, Precision("origin", hf32=False), detect_overflow=False)
        if isinstance(outcome, Exception) or not passes(outcome, case)
    }
    print(f"{len(cases) - len(failed)} of {len(cases)} pass", *failed.items(), sep="\n")
    assert len(failed) <= len(cases) / 100


def test_force_fp16_runs_or_gives_a_reason(cases):
    refused = {
        case.name: str(outcome)
        for case, outcome in outcomes(cases, Precision("force_fp16"), detect_overflow=True)
        if isinstance(outcome, Exception)
    }
    print(f"{len(cases) - len(refused)} of {len(cases)} run", *refused.items(), sep="\n")
    assert all(refused.values())
    assert len(refused) <= len(cases) / 100
