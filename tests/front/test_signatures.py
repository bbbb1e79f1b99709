"""Forms of a call that pyasc 1.1.1 refuses or misreads, going by the source of its dispatchers."""

import runpy

import numpy as np
import pytest
from kernel_kit import findings_of

from npucore import asc
from npucore.asc._front.constants import require_constexpr
from npucore.asc._shapes import TensorShape
from npucore.contract.errors import UsageError

KERNEL = """
@asc.jit
def kernel(arrays):
    t = asc.LocalTensor(asc.half, asc.TPosition.VECIN, 0, 128)
    d = asc.LocalTensor(asc.half, asc.TPosition.VECIN, 256, 128)
    asc.duplicate(t, 1.0, 128)
    asc.pipe_barrier(asc.PipeID.PIPE_V)
    asc.{}
"""
REDUCTION = "(d, t, 128, 1, 1, 1, 8, asc.ReduceOrder.ORDER_VALUE_INDEX"
PRODUCT = "mul_cast(d.reinterpret_cast(asc.int8), t, t, 128"


def findings(call, tmp_path):
    path = tmp_path / "case.py"
    path.write_text(KERNEL.format(call), encoding="utf-8")
    kernel = runpy.run_path(str(path), {"asc": asc})["kernel"]
    soc = "Ascend310P3" if call.startswith("mul_cast") else "Ascend910B1"
    return findings_of(lambda: kernel[1]([np.zeros(8, np.float16)]), soc)


@pytest.mark.parametrize(
    ("refused", "taken", "words"),
    [
        ("TQue(asc.TPosition.VECIN)", "TQue(asc.TPosition.VECIN, 1)", "without a depth"),
        ("LocalTensor(asc.half, addr=512)", "LocalTensor(asc.half)", "only some of pos"),
        ("ListTensorDesc(arrays)", "ListTensorDesc()", "unless data is named"),
        (
            "ListTensorDesc(data=arrays)",
            "ListTensorDesc(data=arrays, length=0xFFFFFFFF, shape_size=0xFFFFFFFF)",
            "without length and shape_size",
        ),
        ("TensorDesc(asc.half)", "TensorDesc(dtype=asc.half)", "float32"),
        (f"whole_reduce_max{REDUCTION}, True)", f"whole_reduce_max{REDUCTION})", "is_set_mask"),
        (
            f"whole_reduce_min{REDUCTION}, is_set_mask=True)",
            f"whole_reduce_min{REDUCTION})",
            "is_set_mask",
        ),
        (f"{PRODUCT}, True)", f"{PRODUCT})", "is_set_mask"),
    ],
)
def test_only_the_form_that_pyasc_lacks_is_not_portable(refused, taken, words, tmp_path):
    (found,) = findings(refused, tmp_path)
    assert found.kind == "not-portable"
    assert words in found.message
    assert findings(taken, tmp_path) == []


def test_a_tensor_shape_comes_from_lengths_or_a_sequence():
    assert TensorShape(2, 3) == TensorShape([2, 3]) == (2, 3)
    assert TensorShape(4) == (4,)
    assert TensorShape() == TensorShape(None) == ()


def test_require_constexpr_takes_only_constants_of_the_types():
    require_constexpr(asc.ConstExpr(3), str, int)
    with pytest.raises(UsageError, match=r"depth is declared ConstExpr\[int\], but is 'two'"):
        require_constexpr("two", int, arg_name="depth")
    with pytest.raises(UsageError, match="run-time int32"):
        require_constexpr(asc.number(3, asc.int32), int)
