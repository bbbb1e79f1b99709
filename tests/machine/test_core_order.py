"""No verdict depends on the order in which the cores run."""

import random
from functools import partial

import pytest
from checks.races import test_deletions, test_random_kernels
from kernel_kit import findings_of, lines, run_plain
from order_kit import in_each_order, same_in_each_order
from random_kernels import TARGETS, variants
from script_kit import CORPUS, run_script

from npucore import asc
from npucore.errors import UsageError

QUICK = set(test_deletions.LAUNCHES) - {"flash_attention", "matmul_relu"}


def summary(findings):
    return {(str(each.kind), str(each.severity), frozenset(lines(each))) for each in findings}


def slow_but(names, *fast):
    assert set(fast) <= set(names)
    return [pytest.param(name, marks=[pytest.mark.slow] * (name not in fast)) for name in names]


def test_the_variable_sets_the_order():
    def blocks():
        started = []
        run_plain(lambda: started.append(int(asc.get_block_idx())), blocks=8)
        return started

    orders = in_each_order(blocks)
    assert orders["forward"] == orders["reverse"][::-1] == list(range(8))
    assert len({tuple(order) for order in orders.values()}) == len(orders)
    assert all(sorted(order) == orders["forward"] for order in orders.values())
    assert in_each_order(blocks) == orders


def test_another_word_is_refused(monkeypatch):
    monkeypatch.setenv("NPUCORE_CORE_ORDER", "backwards")
    with pytest.raises(UsageError, match="forward, reverse or a whole number"):
        run_plain(lambda: None)


@pytest.mark.parametrize("example", slow_but(test_deletions.LAUNCHES, *QUICK))
def test_an_example_as_it_is(example):
    """Each one also compares its own results with NumPy's."""
    path = test_deletions.EXAMPLES / f"{example}.py"
    found = same_in_each_order(lambda: summary(run_script(path).findings))
    assert bool(found) == (example == "racy_softmax")


@pytest.mark.parametrize("example", slow_but(test_deletions.LAUNCHES, "cross_core_sum"))
def test_an_example_without_each_synchronisation(example, tmp_path):
    def run(deletion):
        launch = test_deletions.load(example, deletion, tmp_path / f"{len(verdicts)}.py")
        verdicts.append(same_in_each_order(lambda: summary(findings_of(launch))))

    verdicts, intact = [], test_deletions.Deletion(None)
    run(intact)
    for victim in intact.seen:
        run(test_deletions.Deletion(victim))
    assert any(verdicts)


@pytest.mark.parametrize("name", CORPUS)
def test_a_faulty_kernel(name):
    assert same_in_each_order(lambda: summary(run_script(CORPUS[name]).findings))


@pytest.mark.parametrize("target", slow_but(TARGETS, "v220-mixed-1-2"))
def test_random_kernels_agree_with_the_oracle_in_each_order(target):
    def judge(program):
        # Whether two writes are equal depends on the values, and a race can change those.
        found = test_random_kernels.compare(program)
        return found & set(test_random_kernels.ERRORS) or found

    verdicts = [
        same_in_each_order(partial(judge, program))
        for number in range(6)
        for program in variants(random.Random(f"order {target} {number}"), TARGETS[target])
    ]
    assert {"safe"} in verdicts
    assert any("cross-core-race" in each for each in verdicts)
