"""An Ascend NPU in software.

PYTEST_DONT_REWRITE: pytest would otherwise warn when this is imported before it starts.
"""

from npucore.support.lazy import names_in_stub

__getattr__, _, _ = names_in_stub(__name__, __file__)
