"""However a launch ends, the next one is sound."""

import inspect
import sys
from contextlib import ExitStack

import numpy as np
import pytest
import stress_kit as kit

from npucore.contract.findings import KernelError
from npucore.device import Device
from npucore.profile import Profile


@pytest.mark.parametrize(
    ("kernel", "error"),
    [
        (kit.overruns, KernelError),
        (kit.deadlocks, KernelError),
        (kit.stalls, KernelError),
        (kit.traps, KernelError),
        (kit.raises, ZeroDivisionError),
    ],
)
def test_after_a_fault(device, kernel, error):
    with pytest.raises(error):
        kernel[2](np.zeros(8, np.int32))
    before = device.findings
    kit.check_add()
    kit.check_relay()
    assert (device.findings, device.memory.used) == (before, 0)


class Tripwire:
    """Interrupts at the nth call or return from C, which is where Python looks for signals."""

    def __init__(self, at=None):
        self.at, self.passed = at, 0

    def __call__(self, frame, event, _):
        # Python itself drops an exception that is raised while it discards a generator.
        plain = not frame.f_code.co_flags & inspect.CO_GENERATOR
        if event == "c_return" or (event == "call" and plain):
            self.passed += 1
            if self.passed == self.at:
                raise KeyboardInterrupt

    def run(self, action):
        try:
            sys.setprofile(self)
            action()
        finally:
            sys.setprofile(None)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.filterwarnings("ignore:the timeline is cut short")
@pytest.mark.parametrize("points", [40, pytest.param(600, marks=pytest.mark.slow)])
@pytest.mark.parametrize("profiled", [False, True], ids=["plain", "profiled"])
@pytest.mark.parametrize("launch", [kit.check_add, kit.check_relay])
def test_after_an_interrupt_at_any_point(launch, profiled, points):
    with Device("Ascend910B1") as device, ExitStack() as stack:
        if profiled:
            stack.enter_context(Profile())
        launch()
        whole = Tripwire()
        whole.run(launch)
        places = range(1, whole.passed, max(whole.passed // points, 1))
        stopped = 0
        for at in places:
            try:
                Tripwire(at).run(launch)
            except KeyboardInterrupt:
                stopped += 1
            launch()
            assert {finding.kind for finding in device.findings} <= {"interrupted"}, at
            assert device.memory.used == 0, at
    assert stopped > 0.9 * len(places)
