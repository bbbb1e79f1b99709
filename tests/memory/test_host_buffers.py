import numpy as np
import pytest

from npucore.memory.host import host_buffer
from npucore.support.errors import UsageError


@pytest.mark.parametrize(
    ("value", "element", "shape"),
    [
        (np.ones((2, 3), np.float16), "float16", (2, 3)),
        (np.ones(3, bool), "int8", (3,)),
        (np.ones(3, np.longlong), "int64", (3,)),
        (np.array(1.5, np.float32), "float32", ()),
        (np.ones((0, 4), np.int32), "int32", (0, 4)),
        (np.ones((1, 8), np.int16)[:, ::8], "int16", (1, 1)),
        (b"abc", "uint8", (3,)),
        (b"", "uint8", (0,)),
        (bytearray(b"ab"), "uint8", (2,)),
    ],
)
def test_accepted_arguments(value, element, shape):
    buffer = host_buffer("x", value)
    assert (buffer.element.name, buffer.shape) == (element, shape)
    assert buffer.data.tobytes() == (value.tobytes() if hasattr(value, "dtype") else value)


def test_bfloat16():
    import ml_dtypes

    buffer = host_buffer("x", np.ones(1, ml_dtypes.bfloat16))
    assert buffer.element.name == "bfloat16"
    assert buffer.data.view(np.uint16).tolist() == [0x3F80]


def test_writes_reach_a_bytearray_but_not_bytes():
    mutable, constant = bytearray(2), bytes(2)
    for value in (mutable, constant):
        host_buffer("x", value).data[0] = 1
    assert (mutable[0], constant[0]) == (1, 0)


@pytest.mark.parametrize(
    ("value", "fix"),
    [
        (np.ones(8)[::2], "ascontiguousarray"),
        (np.ones((2, 3)).T, "ascontiguousarray"),
        (np.broadcast_to(np.ones(1), 4), "ascontiguousarray"),
        (np.ones(2, np.dtype("f4").newbyteorder()), "newbyteorder"),
        (np.ones(2, complex), "dtype complex128; convert"),
        (np.ones(2, object), "dtype object; convert"),
        (np.ones(2, "i4,f4"), "convert"),
        ([1, 2], "pass a NumPy array"),
    ],
)
def test_refusals_name_the_argument_and_the_fix(value, fix):
    with pytest.raises(UsageError, match=f"^argument weights .*{fix}.*$"):
        host_buffer("weights", value)


@pytest.mark.slow
def test_torch_tensors():
    torch = pytest.importorskip("torch")
    tensor = torch.zeros(4, dtype=torch.bfloat16, requires_grad=True)
    buffer = host_buffer("x", tensor[2:])
    assert (buffer.element.name, buffer.shape) == ("bfloat16", (2,))
    buffer.data.view(np.uint16)[0] = 0x3F80
    assert tensor.tolist() == [0, 0, 1, 0]
    assert host_buffer("x", torch.zeros(0)).data.size == 0
    assert host_buffer("x", torch.tensor(True)).element.name == "int8"
    for bad, fix in [
        (torch.zeros(2, 3).T, "contiguous"),
        (torch.zeros(2, device="meta"), "CPU tensor"),
        (torch.zeros(2).to_sparse(), "to_dense"),
        (torch.zeros(2, dtype=torch.complex64), "convert"),
    ]:
        with pytest.raises(UsageError, match=f"^argument x .*{fix}"):
            host_buffer("x", bad)
