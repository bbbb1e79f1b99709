"""Runs kernels for the checks."""

import re
from collections.abc import Callable
from contextlib import suppress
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
from npucore.testing.conformance.answers import Problems, ask
from npucore.testing.conformance.kernels import TILE, flagged_double

_PLAIN_DTYPES = ("float16", "float32", "int32", "int16")


def errors_of(
    soc: Soc, work: Callable[[Device], object], dump: DumpConfig | None = None
) -> list[Finding]:
    """The error findings of `work`, on a new device that gives no warnings."""
    device = Device(soc, check="error", ignore=KERNEL_WARNINGS, dump=dump or DumpConfig())
    with device, suppress(KernelError):
        work(device)
    return [finding for finding in device.findings if finding.severity is Severity.ERROR]


def expect_clean(what: str, errors: list[Finding]) -> list[str]:
    """What was found in a kernel that has no fault."""
    reasons = ((each.kind, re.split("\n|; these SoCs", each.message)[0]) for each in errors)
    return [f"{what} gets the finding {kind}: {text}" for kind, text in reasons]


def expect_fault(what: str, errors: list[Finding], *kinds: Kind) -> Problems:
    if not any(finding.kind in kinds for finding in errors):
        found = ", ".join(finding.kind for finding in errors) or "none"
        yield f"{what} must get the finding {' or '.join(kinds)}, but gets {found}"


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


def double(
    soc: Soc,
    *,
    address: int = 0,
    event: int = 0,
    synced: bool = True,
    dump: DumpConfig | None = None,
) -> list[Finding]:
    """The error findings of a kernel that adds `small_numbers` to themselves."""
    x = small_numbers(soc)
    z = np.zeros_like(x)
    return errors_of(soc, lambda _: flagged_double[1](x, z, address, event, int(synced)), dump)


def vector_mode(soc: Soc) -> KernelMode:
    """A mode whose blocks have a vector unit."""
    for mode in KernelMode:
        plan = ask(soc, "npucore_plan_cores", mode=mode, blocks=1)
        if plan and all(Pipe.V in slot.kind.pipes for slot in plan.slots):
            return mode
    raise BackendError("no kernel mode runs on cores with a vector unit alone")


def probe(
    soc: Soc,
    body: Callable[[Core], Any],
    mode: KernelMode,
    blocks: int = 1,
    saturation: int | None = None,
) -> list[Finding]:
    """Run plain Python on each core, for a check that looks inside. Gives the error findings."""

    def launch(device: Device) -> None:
        if saturation is not None:
            device.saturation_mode = saturation
        spec = LaunchSpec(kernel="probe", site=Site(__file__, 1), mode=mode, blocks=blocks)
        device.launch(spec, body)

    return errors_of(soc, launch)
