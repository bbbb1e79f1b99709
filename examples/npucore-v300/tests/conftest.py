from contextlib import nullcontext

import pytest
from npucore_v300 import backend

from npucore import platform
from npucore.plugins import registry


@pytest.fixture(autouse=True)
def _v300():
    """The tests run whether or not the package is installed."""
    installed = any(soc.backend == "v300" for soc in platform.installed_socs())
    with nullcontext() if installed else registry().registered(backend):
        yield
