"""An Ascend NPU in software.

PYTEST_DONT_REWRITE: pytest would otherwise warn when this is imported before it starts.
"""

from npucore.support.lazy import lazy_names

__getattr__, _ = lazy_names(__name__, {"npucore.graph": "InferSession"})
