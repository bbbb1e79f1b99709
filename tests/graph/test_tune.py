"""The keep-dtype lists that `tune` finds."""

import pytest
from graph.verdict_kit import CANCELS, MASKED, NORM, SOCS, V220, on, samples

from npucore.graph import Precision, check, tune
from npucore.graph._tune import prune


def test_pruning_leaves_what_is_needed_in_few_trials():
    trials = []

    def passes(chosen):
        trials.append(chosen)
        return {3, 500} <= set(chosen)

    assert prune(range(1000), passes, 400, lambda *_: None) == [3, 500]
    assert len(trials) < 100
    assert passes(prune(range(1000), passes, 5, lambda *_: None))


def test_only_the_node_that_multiplies_the_mask_is_kept():
    unclipped = Precision("fp16", weight_clip=False)
    assert on(V220, tune, MASKED, {"x": [1, 2], "hidden": [0, 1]}, unclipped).nodes == ("mask",)


def test_a_cancellation_that_overflows_nothing_is_found():
    tuned = on(V220, tune, CANCELS, {"x": [1]})
    assert (tuned.nodes, tuned.error_before, tuned.error) == (("up", "down"), 1, 0)
    assert not on(V220, tune, CANCELS, {"x": [1]}, nodes=["up", "after"]).met


@SOCS
@pytest.mark.parametrize(
    ("text", "x"),
    [
        (NORM, [[100, 700]]),
        (NORM, [[1e-4, 1e-4]]),
        ("(float[2] x) => (float[2] y) { s = Mul(x, x)  y = Tanh(s) }", [1, 300]),
        (CANCELS.replace("Relu(x)", "RandomUniformLike(x)"), [0]),
        (
            """(float[1, 2] x) => (float[1, 2] y) <float[2] k = {1, 1}> {
                y = LayerNormalization(x, k)
            }""",
            [[400, -400]],
        ),
        (
            """(float[1] x) => (float[1] y) <int64 n = {2}, bool yes = {1}> {
                y = Loop(n, yes, x)
                <body = b (int64 i, bool c, float[1] v) => (bool c, float[1] r) {
                    s = Mul(v, v)  r = Sqrt(s)
                }>
            }""",
            [300],
        ),
    ],
)
def test_check_passes_with_the_list(soc, text, x):
    tuned = on(soc, tune, text, {"x": x})
    assert tuned.met
    assert on(soc, check, text, {"x": x}).passed == (not tuned.nodes)
    assert on(soc, check, text, {"x": x}, Precision("fp16", keep=tuned.keep)).passed


def test_one_list_mends_every_sample():
    text = """(float[1] x, float[1] z) => (float[1] y) {
        [a] s = Mul(x, x)  [b] r = Sqrt(s)  [c] t = Mul(z, z)  [d] u = Sqrt(t)  [e] y = Mul(r, u)
    }"""
    first, second = {"x": [300], "z": [1]}, {"x": [100], "z": [1e-4]}
    assert on(V220, tune, text, first).nodes == ("a", "b")
    assert on(V220, tune, text, samples(first=first, second=second)).nodes == ("a", "b", "c", "d")
