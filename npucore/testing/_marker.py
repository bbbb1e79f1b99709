"""The `npu_soc` marker."""

import pytest

from npucore.contract.hardware import Soc
from npucore.platform.choices import goes_by
from npucore.support.errors import UsageError

MARKER = "npu_soc"


def why_not_on(soc: Soc, node: pytest.Item | pytest.Collector) -> str | None:
    """The reason to skip `node` on `soc`, if any marker on it or above it gives one."""
    for mark in node.iter_markers(MARKER):
        try:
            if reason := _objection(soc, mark):
                return reason
        except UsageError as error:
            raise pytest.fail.Exception(f"the {MARKER} marker: {error}", pytrace=False) from None
    return None


def _objection(soc: Soc, mark: pytest.Mark) -> str | None:
    if unknown := mark.kwargs.keys() - {"exclude", "reason"}:
        raise UsageError(f"it takes exclude and reason, not {', '.join(sorted(unknown))}")
    only, excluded = _names(*mark.args), _names(mark.kwargs.get("exclude", ()))
    if not only and not excluded:
        raise UsageError("name the SoCs or backends to run on, or those to exclude")
    # Every name is looked up, so that a misspelt one fails on every SoC.
    admitted, barred = (
        [name for name in names if goes_by(soc, name)] for names in (only, excluded)
    )
    if barred:
        return str(mark.kwargs.get("reason") or f"not for {barred[0]}")
    if only and not admitted:
        return str(mark.kwargs.get("reason") or f"only for {', '.join(only)}")
    return None


def _names(*given: object) -> list[str]:
    names = []
    for each in given:
        if isinstance(each, list | tuple | set | frozenset):
            names += sorted(_names(*each))
        else:  # a comma list, or a member of config.Platform
            names += filter(None, map(str.strip, str(getattr(each, "value", each)).split(",")))
    return names
