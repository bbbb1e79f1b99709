"""Testing kernels with pytest, and testing backends."""

# Every pytest run loads this package for its plugin, so it imports the rest of npucore on demand.
import re
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from npucore.contract.findings import Finding

__all__ = ["expect_finding"]


def expect_finding(
    kind: str, *, match: str | re.Pattern[str] | None = None
) -> AbstractContextManager[list["Finding"]]:
    """Assert that the `with` block has a finding of this kind, which then fails no test.

    `match` is a regular expression to search its message for. The block gets the list that such
    findings are added to. As with `pytest.raises`, a launch that raises ends the block.
    """
    from npucore.testing._expecting import expecting

    return expecting(kind, match)
