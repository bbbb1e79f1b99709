import numpy as np
import pytest

import npucore.asc as asc
from npucore.asc.runtime.jit import JITFunction, MockTensor, MockValue
from npucore.contract.errors import UsageError


@asc.jit
def bind_only(x):
    asc.GlobalTensor().set_global_buffer(x)


@pytest.mark.parametrize("mock", [MockTensor, MockValue])
def test_a_mock_argument_is_refused(mock):
    assert isinstance(bind_only, JITFunction)
    with pytest.raises(UsageError, match=f"x is a {mock.__name__}, which has no data"):
        bind_only[1](mock(asc.float32))


def test_a_misspelt_option_gets_the_nearest():
    with pytest.raises(UsageError, match="did you mean auto_sync"):
        bind_only[1](np.zeros(8), auto_sink=False)


def test_forgotten_brackets_are_named():
    with pytest.raises(TypeError, match=r"launch it as bind_only\[blocks\]"):
        bind_only(np.zeros(8))


@pytest.mark.parametrize("kind", [float, np.float16, np.float32, np.float64])
def test_an_integer_field_refuses_every_float(kind):
    class Tiling(asc.Struct):
        length = asc.Field(asc.int32)

    with pytest.raises(UsageError, match=r"cannot hold 1\.5"):
        Tiling(length=kind(1.5))
