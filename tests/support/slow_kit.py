"""Keeps the dear variants of a test out of the fast suite."""

import pytest


def slow_after(count, cases):
    """The cases for `parametrize`, of which only the first `count` are in the fast suite."""
    rows = [case if isinstance(case, tuple) else (case,) for case in cases]
    return [
        pytest.param(*row, marks=[pytest.mark.slow] * (number >= count))
        for number, row in enumerate(rows)
    ]
