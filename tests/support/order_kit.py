"""Running a launch with its cores in several orders."""

import pytest
from kernel_kit import V220, findings_of, lines

ORDERS = ("forward", "reverse", "1", "2")


def in_each_order(action):
    """What `action()` gives, by order."""
    results = {}
    with pytest.MonkeyPatch.context() as patch:
        for order in ORDERS:
            patch.setenv("NPUCORE_CORE_ORDER", order)
            results[order] = action()
    return results


def same_in_each_order(action):
    results = in_each_order(action)
    assert results == dict.fromkeys(ORDERS, results["forward"])
    return results["forward"]


def judged(launch, soc=V220):
    """The kind and lines of each finding, but for those on how pyasc compiles the kernel."""
    kept = (each for each in findings_of(launch, soc) if "pyasc" not in each.message)
    return {(str(each.kind), frozenset(lines(each))) for each in kept}


def verdict(launch, soc=V220):
    return same_in_each_order(lambda: judged(launch, soc))
