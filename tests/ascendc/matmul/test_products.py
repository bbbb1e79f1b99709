"""What a Matmul computes, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernel_kit import V100, V200, V220, kinds, without
from matmul_kit import (
    CUBE,
    MIXED,
    P,
    all_at_once,
    local,
    operands,
    run,
    settle,
    store,
    tile_by_tile,
    tiling,
    whole_numbers,
)
from numpy.testing import assert_array_equal

from npucore import asc
from npucore.support.errors import NotModelledError

ROUTES = [(V220, MIXED), (V220, CUBE), (V200, CUBE), (V100, CUBE)]
both_modes = pytest.mark.parametrize("mode", [MIXED, CUBE])
size = st.integers(1, 50)
IN_UB = {"position": P.VECCALC}


@given(size, size, size, st.booleans(), st.booleans(), st.sampled_from(ROUTES), st.booleans())
def test_any_shape_with_transposes_and_bias(m, n, k, turn_a, turn_b, route, tiled):
    a, b, c, product = operands(m, n, k)
    bias = whole_numbers(n, np.float32, seed=2)

    def body(matmul, a, b, c, bias):
        matmul.set_bias(bias)
        (tile_by_tile if tiled else all_at_once)(matmul, a, b, c)
        matmul.end()

    stored = a.T.copy() if turn_a else a, b.T.copy() if turn_b else b
    options = {"a": {"is_trans": turn_a}, "b": {"is_trans": turn_b}}
    plan = tiling(m, n, k, is_bias=1)
    found = run(body, plan, *stored, c, bias, soc=route[0], mode=route[1], **options)
    # Where results pass through UB, the reference asks for rows of whole blocks.
    assert [each.kind for each in found] == ["not-portable"] * (route[0] != V220 and n % 8 > 0)
    assert_array_equal(c, product + bias)


@pytest.mark.parametrize(
    ("dtype", "out"),
    [
        (np.float16, np.float16),
        (ml_dtypes.bfloat16, np.float32),
        (np.float32, np.float32),
        (np.int8, np.int32),
    ],
)
def test_data_types(dtype, out):
    a, b, c, product = operands(20, 33, 40, dtype, out)
    assert run(all_at_once, tiling(20, 33, 40), a, b, c) == []
    assert_array_equal(c, product)


def test_float16_is_summed_in_float32():
    a, b = np.ones((1, 4099), np.float16), np.ones((4099, 1), np.float16)
    c = np.zeros(1, np.float32)
    assert run(all_at_once, tiling(1, 1, 4099), a, b, c) == []
    assert c[0] == 4099


@given(size, size, size, st.sampled_from([all_at_once, tile_by_tile]))
def test_a_tail_touches_only_its_corner(m, n, k, how):
    a, b, c, _ = operands(50, 50, 50)
    expected = c.copy()
    expected[:m, :n] = a[:m, :k].astype(float) @ b[:k, :n]

    def body(matmul, *tensors):
        matmul.set_tail(m, n, k)
        how(matmul, *tensors)

    assert run(body, tiling(50, 50, 50), a, b, c) == []
    assert_array_equal(c, expected)


@both_modes
def test_set_org_shape_gives_each_matrix_its_pitch(mode):
    a, b = whole_numbers((16, 40)), whole_numbers((16, 24), seed=1)
    c = np.zeros((16, 56), np.float32)

    def body(matmul, a, b, c):
        matmul.iterate_all(c)
        matmul.set_org_shape(16, 24, 40, 16, 56)
        matmul.set_tensor_a(a)
        matmul.set_tensor_b(b)
        matmul.iterate_all(c)

    assert run(body, tiling(16, 16, 16), a, b, c, mode=mode) == []
    assert_array_equal(c[:, :16], a[:, :16].astype(float) @ b[:, :16])


@pytest.mark.parametrize(
    ("fields", "forced", "order"),
    [
        ({}, "UNDEF", "00 10 01 11 02 12"),
        ({"step_n": 2}, "UNDEF", "00 01 10 11 02 12"),
        ({"iterate_order": 1}, "UNDEF", "00 01 02 10 11 12"),
        ({"iterate_order": 1, "step_m": 2}, "UNDEF", "00 10 01 11 02 12"),
        ({}, "ORDER_N", "00 01 02 10 11 12"),
        ({"iterate_order": 1}, "ORDER_M", "00 10 01 11 02 12"),
    ],
)
def test_the_order_of_tiles(fields, forced, order):
    a, b, c, product = operands(32, 48, 16)

    def body(matmul, a, b, c):
        for count in matmul.iterate():
            matmul.get_tensor_c(c[count * 256 :], en_sequential_write=True)

    config = asc.adv.MatmulConfig(iterate_order=asc.IterateOrder[forced])
    assert run(body, tiling(32, 48, 16, **fields), a, b, c, config=config) == []
    tiles = product.reshape(2, 16, 3, 16)
    assert_array_equal(c.reshape(6, 16, 16), [tiles[int(i), :, int(j)] for i, j in order.split()])


@pytest.mark.parametrize("form", ["sync", "async", "split", "workspace"])
def test_tiles_reach_ub_packed_at_their_own_width(form):
    a, b, c, product = operands(16, 24, 16)

    def body(matmul, a, b, c, workspace):
        tile = local(asc.float32, 256)
        matmul.set_workspace(workspace)
        for count in matmul.iterate(sync=form == "sync"):
            length = 128 if count else 256
            if form == "split":
                matmul.async_get_tensor_c(tile)
                matmul.wait_get_tensor_c()
            elif form == "workspace":
                asc.data_copy(tile, matmul.get_tensor_c(sync=False), length)
            else:
                matmul.get_tensor_c(tile, en_sequential_write=True, sync=form == "sync")
            store(c[count * 256 :], tile, length)

    found = run(body, tiling(16, 24, 16), a, b, c, np.zeros(512, np.float32), c=IN_UB)
    assert ["returns None" in each.message for each in found] == [True] * (form == "workspace")
    assert_array_equal(c.ravel(), np.concatenate([product[:, :16], product[:, 16:]], axis=None))


@pytest.mark.parametrize(("soc", "mode"), [(V220, MIXED), (V200, CUBE)])
def test_from_ub_to_ub(soc, mode):
    a, b, c, product = operands(32, 32, 16)

    def body(matmul, a, b, c):
        left, result = local(asc.float16, 512), local(asc.float32, 1024, 1024)
        store(left, a, 512)
        matmul.set_tensor_a(left)
        (all_at_once if soc == V220 else tile_by_tile)(matmul, a, b, result)
        store(c, result, 1024)

    assert run(body, tiling(32, 32, 16), a, b, c, soc=soc, mode=mode, a=IN_UB, c=IN_UB) == []
    assert_array_equal(c, product)


def test_the_fractal_format():
    def strips(matrix):
        return matrix.reshape(len(matrix), -1, 16).transpose(1, 0, 2).copy()

    a, b, c, product = operands(32, 48, 64)
    types = {name: {"format": asc.CubeFormat.NZ} for name in "abc"}
    assert run(tile_by_tile, tiling(32, 48, 64), strips(a), strips(b), c, **types) == []
    assert_array_equal(c.ravel(), strips(product).ravel())


@both_modes
@pytest.mark.parametrize(("code", "combine"), [(1, np.add), (2, np.maximum), (3, np.minimum)])
def test_atomics(mode, code, combine):
    a, b, c, product = operands(20, 20, 64)
    plan = tiling(20, 20, 64)
    assert run(lambda mm, a, b, c: mm.iterate_all(c, code), plan, a, b, c, mode=mode) == []
    assert_array_equal(c, combine(product, 77))


@both_modes
def test_partial_sums(mode):
    a, b, c, product = operands(16, 16, 48)

    def body(matmul, a, b, c):
        for depth in (0, 16, 32):
            matmul.set_tensor_a(a[depth:])
            matmul.set_tensor_b(b[depth * 16 :])
            next(matmul.iterate(en_partial_sum=depth > 0))
        matmul.get_tensor_c(c)

    assert run(body, tiling(16, 16, 48, single_core_k=16), a, b, c, mode=mode) == []
    assert_array_equal(c, product)


def word(scale, offset=0):
    return int(np.float32(scale).view(np.uint32)) | 1 << 46 | (offset & 0x1FF) << 37


@pytest.mark.parametrize("per_column", [False, True])
@pytest.mark.parametrize(
    ("dtype", "out"), [(np.int8, np.float16), (np.int8, np.int8), (np.float16, np.int8)]
)
def test_quantised_output(dtype, out, per_column):
    a, b, c, product = operands(20, 40, 64, dtype, out)
    scales = np.arange(1, 41) / 8 if per_column else np.full(40, 1.25)
    offset = -3 if out is np.int8 else 0
    words = np.array([word(scale, offset) for scale in scales], np.uint64)

    def body(matmul, a, b, c, vector):
        if per_column:
            matmul.set_quant_vector(vector)
        else:
            matmul.set_quant_scalar(int(words[0]))
        tile_by_tile(matmul, a, b, c)

    assert without("overflow", run(body, tiling(20, 40, 64, (16, 32, 32)), a, b, c, words)) == []
    scaled = product * scales
    expected = np.clip(np.rint(scaled) + offset, -128, 127) if out is np.int8 else scaled
    assert_array_equal(c, expected.astype(out))


@pytest.mark.parametrize(
    ("switch", "expected", "found"),
    [
        (lambda matmul: None, 1 + 3 * 2**-12, []),
        (lambda matmul: matmul.set_hf32(True), 1 + 2**-10, []),
        (lambda matmul: asc.set_hf32_mode(True), 1 + 2**-10, []),
        (lambda matmul: matmul.set_hf32(True, 1), 1 + 2**-11, ["not-portable"]),
    ],
)
def test_hf32(switch, expected, found):
    a, b, c = (np.array([value], np.float32) for value in (1 + 3 * 2**-12, 1, 0))

    def body(matmul, a, b, c):
        switch(matmul)
        matmul.iterate_all(c)

    assert kinds(run(body, tiling(1, 1, 1), a, b, c, mode=CUBE)) == found
    assert c[0] == expected


@pytest.mark.parametrize(
    ("mode", "disable", "kept"),
    [(CUBE, False, 1), (CUBE, True, 0), (MIXED, False, 0), (MIXED, True, 0)],
)
def test_only_a_local_matmul_keeps_its_bias_for_the_next_product(mode, disable, kept):
    a, b, c, product = operands(16, 16, 16)
    first, bias = c.copy(), np.arange(16, dtype=np.float32)

    def body(matmul, a, b, c, first, bias):
        matmul.set_bias(bias)
        matmul.iterate_all(first)
        matmul.set_tensor_a(a)
        if disable:
            matmul.disable_bias()
        matmul.iterate_all(c)

    found = run(body, tiling(16, 16, 16, is_bias=1), a, b, c, first, bias, mode=mode)
    unasked = not (kept or disable)
    assert [(f.severity, "adds no bias" in f.message) for f in found] == [
        ("warning", True)
    ] * unasked
    assert_array_equal(first, product + bias)
    assert_array_equal(c, product + kept * bias)


def layouts(a, b=None, c=None):
    names = zip("abc", (a, b or a, c or a), strict=True)
    return {name: {"layout": asc.LayoutMode[layout]} for name, layout in names}


@both_modes
@pytest.mark.parametrize("bias_rows", [1, 4])
@pytest.mark.parametrize(("in_a", "in_b"), [(4, 4), (4, 1), (2, 4)])
def test_batches_repeat_the_smaller_operand(mode, in_a, in_b, bias_rows):
    a, b = whole_numbers((in_a, 20, 24)), whole_numbers((in_b, 24, 40), seed=1)
    bias, c = whole_numbers((bias_rows, 1, 40), np.float32), np.zeros((4, 20, 40), np.float32)

    def body(matmul, a, b, c, bias):
        matmul.set_bias(bias)
        if mode is CUBE:
            matmul.set_batch_num(in_a, in_b)
            matmul.iterate_batch(c, False, 0, False)
        else:
            matmul.iterate_batch(c, in_a, in_b, False)

    config, plan = asc.adv.MatmulConfig(is_bias_batch=bias_rows > 1), tiling(20, 40, 24, is_bias=1)
    assert run(body, plan, a, b, c, bias, mode=mode, config=config, **layouts("NORMAL")) == []
    assert_array_equal(c, a.repeat(4 // in_a, 0).astype(float) @ b.repeat(4 // in_b, 0) + bias)


def test_a_layout_that_is_too_large_is_told_the_limit():
    a, b, c, _ = operands(16, 16, 16)
    plan = tiling(16, 16, 16, **{f"a_layout_info_{axis}": 512 for axis in "bsngd"})
    types = layouts("BSNGD")
    (found,) = run(lambda mm, a, b, c: mm.iterate_batch(c, 1, 1, False), plan, a, b, c, **types)
    assert found.kind == "bad-parameter"
    assert "from 1 to 2^40 elements" in found.message


@pytest.mark.parametrize(("layout", "axes"), [("BSNGD", "b{}nd"), ("SBNGD", "{}bnd")])
def test_attention_layouts(layout, axes):
    sizes = {"b": 2, "n": 3, "d": 16, "s": 32, "t": 48}
    q, k = (
        whole_numbers([sizes[axis] for axis in axes.format(rows)], seed=sizes[rows])
        for rows in "st"
    )
    c = np.zeros((2, 3, 32, 48), np.float32)
    info = {"a": (2, 32, 3, 1, 16), "b": (2, 48, 3, 1, 16), "c": (2, 32, 3, 1, 48)}
    fields = {
        f"{name}_layout_info_{axis}": value
        for name, values in info.items()
        for axis, value in zip(
            ("b", "s1", "n", "g", "s2") if name == "c" else "bsngd", values, strict=True
        )
    }
    types = layouts(layout, c="BNGS1S2")
    types["b"]["is_trans"] = True
    plan = tiling(32, 48, 16, **fields)

    def body(matmul, a, b, c):
        if layout == "SBNGD":
            matmul.iterate_batch(c, 6, 6, False)
        for sequence in range(2 if layout == "BSNGD" else 0):
            matmul.set_tensor_a(a[sequence * q[0].size :])
            matmul.set_tensor_b(b[sequence * k[0].size :], True)
            matmul.iterate_batch(c[sequence * 3 * 32 * 48 :], 3, 3, False)

    assert run(body, plan, q, k, c, **types) == []
    formula = f"{axes.format('s')},{axes.format('t')}->bnst"
    assert_array_equal(c, np.einsum(formula, q.astype(float), k.astype(float)))


@pytest.mark.parametrize("sync", [True, False])
def test_several_batches_in_one_call(sync):
    a, b = whole_numbers((6, 16, 16)), whole_numbers((6, 16, 16), seed=1)
    c, fetched = np.zeros((2, 6, 16, 16), np.float32)

    def body(matmul, a, b, c, fetched):
        matmul.set_workspace(c)
        matmul.iterate_n_batch(3, 2, 2, False, sync=sync)
        pair = local(asc.float32, 512)
        for loop in range(0 if sync else 3):
            matmul.get_batch_tensor_c(pair, 2, 2, sync=False)
            store(fetched[loop * 512 :], pair, 512)

    config, plan = asc.adv.get_normal_config(batch_loop=True), tiling(16, 16, 16)
    assert run(body, plan, a, b, c, fetched, config=config, **layouts("BNGS1S2")) == []
    assert_array_equal(c if sync else fetched, a.astype(float) @ b)


def test_a_result_for_both_gm_and_ub():
    a, b, c, product = operands(16, 16, 16)
    copy = c.copy()

    def body(matmul, a, b, c, copy):
        tile = local(asc.float32, 256)
        next(matmul.iterate())
        matmul.get_tensor_c(c, en_sequential_write=True, optional_tensor=tile)
        settle()
        asc.data_copy(copy, tile, 256)

    assert run(body, tiling(16, 16, 16), a, b, c, copy) == []
    assert_array_equal([c, copy], [product, product])


@pytest.mark.parametrize("name", ["is_partial_output", "enable_mix_dual_master", "schedule_type"])
def test_switches_that_are_not_modelled_are_refused(name):
    config = asc.adv.MatmulConfig(**{name: 1})
    with pytest.raises(NotModelledError, match=name):
        run(all_at_once, tiling(16, 16, 16), *operands(16, 16, 16)[:3], config=config)
