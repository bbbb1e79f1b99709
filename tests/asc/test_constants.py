import pytest

from npucore import asc
from npucore.asc._language.constants import require_constexpr
from npucore.asc._shapes import TensorShape
from npucore.support.errors import UsageError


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
