import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernel_kit import V100, V200, V220, kinds, run_plain

from npucore import asc

Rows, Pad = asc.DataCopyExtParams, asc.DataCopyPadExtParams


def padded_in(x, rows, padding, *, before=lambda: None, size=256, start=0, soc=V220):
    """The buffer, full of 99 at first, after one inbound copy; and the findings."""
    y = np.full(size, 99, x.dtype)

    def body(x_gm, y_gm):
        pipe, buffer = asc.TPipe(), asc.TBuf(asc.TPosition.VECCALC)
        pipe.init_buffer(buffer, y.nbytes)
        local = buffer.get(x_gm.dtype)
        asc.data_copy(local, y_gm, size)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        before()
        asc.data_copy_pad(local[start:], x_gm, rows, padding)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(y_gm, local, size)

    return y, kinds(run_plain(body, x, y, soc=soc))


small = st.integers(0, 3)


@given(small, st.integers(0, 19), small, small, st.integers(0, 8), st.integers(0, 8), st.booleans())
def test_inbound_rows_against_a_loop(count, width, src_gap, dst_gap, left, right, is_pad):
    x, expected, at = np.arange(1, 129, dtype=np.float32), np.full(256, 99, np.float32), 0
    for row in range(count if width else 0):
        data = list(x[row * (width + src_gap) :][:width])
        filler = data[0] if left == right == 0 else -2.5 if is_pad else np.nan
        line = [filler] * left + data + [filler] * right
        line += [filler] * (-len(line) % 8)
        expected[at : at + len(line)] = line
        at += len(line) + 8 * dst_gap
    rows = Rows(count, width * 4, src_gap * 4, dst_gap)
    y, found = padded_in(x, rows, Pad(asc.float32, is_pad, left, right, -2.5))
    assert found == ["uninitialized"] * bool(np.isnan(expected).any())
    np.testing.assert_array_equal(y, expected)


@given(
    small, st.integers(0, 19), small, st.integers(0, 5), st.sampled_from([Rows, asc.DataCopyParams])
)
def test_outbound_rows_against_a_loop(count, width, src_gap, dst_gap, params):
    x, y = np.arange(256, dtype=np.int16), np.full(256, -1, np.int16)
    expected = bytearray(y.tobytes())
    for row in range(count):
        source, target = row * (-(-width // 16) + src_gap) * 32, 2 + row * (2 * width + dst_gap)
        expected[target : target + 2 * width] = x.tobytes()[source : source + 2 * width]

    def body(x_gm, y_gm):
        local = asc.LocalTensor(asc.int16, asc.TPosition.VECOUT, 0, 256)
        asc.data_copy(local, x_gm, 256)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy_pad(y_gm[1:], local, params(count, 2 * width, src_gap, dst_gap))

    assert run_plain(body, x, y) == []
    assert y.tobytes() == expected


def test_the_short_struct_pads_with_a_bit_pattern():
    rows, one = asc.DataCopyParams(1, 4), asc.DataCopyPadParams(True, 1, 0, 0x3C00)
    y, found = padded_in(np.array([5, 6], np.float16), rows, one)
    assert (y[:17].tolist(), found) == ([1, 5, 6, *[1] * 13, 99], [])


@pytest.mark.parametrize(
    ("dtype", "value", "pad", "expected"),
    [("float32", 37.0, 37, []), ("int16", -3, -3, []), ("float16", 1.0, 0, ["not-portable"])],
)
def test_set_pad_value_gives_bits(dtype, value, pad, expected):
    x = np.array([5, 6], dtype)
    padding = Pad(getattr(asc, dtype), False, 0, 1)
    y, found = padded_in(x, Rows(1, x.nbytes), padding, before=lambda: asc.set_pad_value(value))
    assert (y[:8].tolist(), found) == ([5, 6, *[pad] * 6], expected)


@pytest.mark.parametrize(
    ("rows", "padding", "options", "kind"),
    [
        (Rows(4096, 4), (), {}, "bad-parameter"),
        (Rows(1, 2**21), (), {}, "bad-parameter"),
        (Rows(1, 4), (True, 9, 0), {}, "bad-parameter"),
        (Rows(1, 6), (), {}, "misaligned"),
        (Rows(1, 4), (True, 1, 0), {"start": 1}, "misaligned"),
        (Rows(1, 4), (False, 1, 0), {"start": 1}, "misaligned"),
        (Rows(1, 32), (True, 0, 1), {"size": 8}, "out-of-bounds"),
        (Rows(1, 32), (False, 0, 1), {"size": 8}, "out-of-bounds"),
        (Rows(1, 36), (), {}, "out-of-bounds"),
        (Rows(1, 4), (), {"soc": V100}, "unsupported"),
        (Rows(1, 4), (), {"soc": V200}, "unsupported"),
    ],
)
def test_faults(rows, padding, options, kind):
    _, found = padded_in(np.ones(8, np.float32), rows, Pad(asc.float32, *padding), **options)
    # Arbitrary padding is copied out with the rest of the buffer.
    assert [other for other in found if other != "uninitialized"] == [kind]


def test_wide_elements_take_only_zero_padding():
    x = np.ones(4, np.int64)
    assert padded_in(x, Rows(1, 8), Pad(asc.int64, True, 0, 1, 0))[1] == []
    assert padded_in(x, Rows(1, 8), Pad(asc.int64, True, 0, 1, 7))[1] == ["bad-parameter"]


@pytest.mark.parametrize("position", ["GM", "A1", "VECCALC"])
def test_set_pad_value_refuses_other_positions(position):
    (finding,) = run_plain(lambda: asc.set_pad_value(1, asc.TPosition[position]))
    assert (finding.kind, finding.severity) == ("bad-parameter", "error")
    assert finding.message.endswith(f"MAX, VECIN or VECOUT, not {position}")


@pytest.mark.parametrize("position", [None, asc.TPosition.VECIN, asc.TPosition.VECOUT])
def test_set_pad_value_takes_the_positions_of_the_reference(position):
    assert run_plain(lambda: asc.set_pad_value(1, position)) == []


def test_the_padding_has_the_type_of_the_tensor():
    x = np.ones(3, np.float16)
    with pytest.raises(TypeError, match=r"^data_copy_pad needs .* dtype float16, not of float32"):
        padded_in(x, Rows(1, x.nbytes), Pad(asc.float32, True, 0, 1, 2))
