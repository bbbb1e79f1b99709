"""Runs kernels for the checks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from npucore.contract.dump_config import DumpConfig
from npucore.contract.findings import KERNEL_WARNINGS, Finding, KernelError, Kind, Severity, Site
from npucore.contract.hardware import KernelMode, Pipe, Soc
from npucore.contract.launch import LaunchSpec
from npucore.device import Device
from npucore.machine.chip import Chip
from npucore.machine.core import Core
from npucore.numerics.dtypes import Array
from npucore.plugins import registry
from npucore.support.errors import BackendError
from npucore.testing.conformance.answers import ask
from npucore.testing.conformance.check import Problems
from npucore.testing.conformance.kernels import TILE, flagged_double

_PLAIN_DTYPES = ("float16", "float32", "int32", "int16")


@contextmanager
def fresh_device(soc: Soc, dump: DumpConfig | None = None) -> Iterator[Device]:
    """A device whose errors are to be read afterwards, not raised. It gives no warnings."""
    device = Device(soc, check="error", ignore=KERNEL_WARNINGS, dump=dump or DumpConfig())
    with device, suppress(KernelError):
        yield device


def errors(device: Device) -> list[Finding]:
    return [finding for finding in device.findings if finding.severity is Severity.ERROR]


def complaints(device: Device, what: str) -> Problems:
    """What was found in a kernel that has no fault."""
    for finding in errors(device):
        reason = finding.message.partition("\n")[0].partition("; these SoCs")[0]
        yield f"{what} gets the finding {finding.kind}: {reason}"


def expect(device: Device, kind: Kind, what: str) -> Problems:
    if kind not in (kinds := [finding.kind for finding in errors(device)]):
        yield f"{what} must get the finding {kind}, but gets {', '.join(kinds) or 'none'}"


def differences(what: str, actual: Array, expected: Array) -> Problems:
    if actual.shape != expected.shape:
        yield f"{what} has the shape {actual.shape}, not {expected.shape}"
    elif (wrong := np.flatnonzero(actual != expected)).size:
        at = wrong[0]
        yield f"{what} gives {actual.flat[at]} at element {at}, not {expected.flat[at]}"


def plain_dtypes(soc: Soc, name: str = "add") -> list[str]:
    """The types that the SoC can both copy and give to this instruction."""
    variants = Chip(soc, registry()).variants
    both = set(variants.get(name, ())) & set(variants.get("data_copy", ()))
    return [dtype for dtype in _PLAIN_DTYPES if dtype in both]


def small_numbers(soc: Soc, count: int = TILE, seed: int = 0) -> Array:
    """Whole numbers, whose sums and products every type holds exactly."""
    if not (dtypes := plain_dtypes(soc)):
        raise BackendError(f"add and data_copy share none of {', '.join(_PLAIN_DTYPES)}")
    return np.random.default_rng(seed).integers(-9, 10, count).astype(dtypes[0])


def double(x: Array, *, address: int = 0, event: int = 0, synced: bool = True) -> Array:
    """x + x, on the current device."""
    z = np.zeros_like(x)
    flagged_double[1](x, z, address, event, int(synced))
    return z


def vector_mode(soc: Soc) -> KernelMode:
    """A mode whose blocks have a vector unit."""
    for mode in KernelMode:
        plan = ask(soc, "npucore_plan_cores", mode=mode, blocks=1)
        if plan and all(Pipe.V in slot.kind.pipes for slot in plan.slots):
            return mode
    raise BackendError("no kernel mode runs on cores with a vector unit alone")


def launch(device: Device, body: Callable[[Core], Any], mode: KernelMode, blocks: int = 1) -> None:
    """Run plain Python on each core, for a check that looks inside."""
    spec = LaunchSpec(kernel="probe", site=Site(__file__, 1), mode=mode, blocks=blocks)
    device.launch(spec, body)
