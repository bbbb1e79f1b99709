import numpy as np
import pytest
from kernel_kit import marked

import npucore.asc as asc
from npucore.asc.runtime.jit import JITFunction, MockTensor, MockValue
from npucore.support.errors import UsageError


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


@asc.jit
def offset_of(length):
    return asc.get_block_idx() * length


@asc.jit
def bind_part(x: asc.GlobalAddress, length: int):
    start = offset_of(length)
    asc.GlobalTensor().set_global_buffer(x + start, length)  # here


def test_forgotten_brackets_name_the_kernel_and_not_its_helper():
    with pytest.raises(UsageError, match=r"^bind_part\(\.\.\.\) .* as bind_part\[blocks\]"):
        bind_part(np.zeros(8), 8)


def test_a_wrong_argument_shows_the_kernels_line_and_the_launchs_mistake():
    with pytest.raises(TypeError, match="buffer_size must be an integer") as caught:
        bind_part[1](np.zeros(8), 16 / 2)
    assert {caught.traceback[-1].lineno + 1} == marked(bind_part)
    assert "length is annotated int, but the launch gave it a float" in caught.value.__notes__


def test_swapped_arguments_are_named():
    with pytest.raises(TypeError, match=r"x is annotated GlobalAddress, but .* an integer"):
        bind_part[1](8, np.zeros(8))


@asc.jit
def attempt(x, mistake: asc.ConstExpr):
    mistake(x, asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 8))


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda x, tile: asc.DataCopy, r"did you mean asc\.data_copy\?"),
        (lambda x, tile: asc.tanh, r"did you mean asc\.adv\.tanh\?"),
        (lambda x, tile: asc.adv.muls, r"did you mean asc\.muls\?"),
        (lambda x, tile: asc.TPosition.VEC_IN, r"did you mean TPosition\.VECIN\?"),
        (lambda x, tile: asc.RoundMode.CAST_RNT, r"did you mean RoundMode\.CAST_RINT\?"),
        (lambda x, tile: tile.getvalue, r"did you mean LocalTensor\.get_value\?"),
        (lambda x, tile: x.shape, "pass its sizes"),
        (lambda x, tile: len(x), "pass its sizes"),
        (lambda x, tile: tile + 1.0, r"asc\.adds"),
        (lambda x, tile: np.exp(tile), "NumPy functions"),
        (lambda x, tile: asc.get_block_idx * 8, "needs its brackets"),
        (lambda x, tile: asc.GlobalTensor(x), "set_global_buffer"),
    ],
)
def test_pythons_own_errors_say_what_to_write(mistake, advice):
    with pytest.raises((TypeError, AttributeError), match=advice):
        attempt[1](np.zeros(8, np.float32), mistake)


def test_an_error_about_another_library_keeps_its_words():
    with pytest.raises(AttributeError, match="module 'numpy' has no attribute 'zeroes'"):
        attempt[1](np.zeros(8, np.float32), lambda x, tile: np.zeroes)
