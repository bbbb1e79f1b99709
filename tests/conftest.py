import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from npucore.device import Device

# Some tests load onnxruntime before npucore can set this.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# A shell's background jobs ignore SIGINT, and the processes that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def device():
    """A fresh Ascend910B1, current for the test."""
    with Device("Ascend910B1") as fresh:
        yield fresh
