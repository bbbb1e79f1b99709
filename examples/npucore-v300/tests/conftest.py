from contextlib import nullcontext

import pytest
from npucore_v300 import backend

from npucore.plugins import registry


@pytest.fixture(autouse=True)
def _v300():
    """The tests run whether or not the package is installed."""
    with nullcontext() if "v300" in registry().backends else registry().registered(backend):
        yield
