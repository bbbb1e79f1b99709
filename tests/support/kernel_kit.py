"""Shortcuts for tests that run kernels."""

import inspect
import warnings
from contextlib import suppress

import numpy as np

from npucore import asc
from npucore.contract.findings import KernelError, Site
from npucore.contract.hardware import KernelMode, SaturationMode, Space
from npucore.contract.launch import LaunchSpec
from npucore.device import Device, current_device
from npucore.memory.host import host_buffer

V100, V200, V220 = "Ascend910A", "Ascend310P3", "Ascend910B1"


def findings_of(launch, soc=V220):
    """Call `launch()` on a fresh device, and give its findings instead of raising them."""
    with Device(soc) as device, warnings.catch_warnings(), suppress(KernelError):
        warnings.simplefilter("ignore")
        launch()
    return list(device.findings)


def kinds(findings):
    return sorted(finding.kind for finding in findings)


def without(kind, findings):
    """The findings, less those of a kind that the test provokes on purpose."""
    return [finding for finding in findings if finding.kind != kind]


def lines(finding):
    return {place.line for place in finding.locations}


def marked(kernel, mark="# here"):
    """The numbers of the kernel's lines that end in `mark`."""
    source, first = inspect.getsourcelines(getattr(kernel, "fn", kernel))
    return {first + i for i, line in enumerate(source) if line.rstrip().endswith(mark)}


def run_plain(
    body, *arrays, soc=V220, mode=KernelMode.AIV_ONLY, blocks=1, auto_sync=True, saturate=False
):
    """Run `body(*global_tensors)` as plain Python on every core, and give the findings."""

    def launch():
        device = current_device()
        if saturate:
            device.saturation_mode = SaturationMode.SATURATE
        buffers = {f"arg{i}": host_buffer(f"arg{i}", array) for i, array in enumerate(arrays)}
        spec = LaunchSpec(
            kernel="test", site=Site(__file__, 1), mode=mode, blocks=blocks, auto_sync=auto_sync
        )
        with device.memory.mapped(buffers) as regions:

            def on_core(_core):
                tensors = [asc.GlobalTensor() for _ in buffers]
                for tensor, (name, buffer) in zip(tensors, buffers.items(), strict=True):
                    region = regions[name]
                    tensor.set_global_buffer(
                        asc.GlobalAddress(region, region.start, buffer.element)
                    )
                asc.init_soc_state()
                body(*tensors)

            device.launch(spec, on_core)

    return findings_of(launch, soc)


def in_ub(body, *arrays, soc=V220, saturate=False):
    """Run `body(*local_tensors)` on copies of flat arrays in UB, then update the arrays.

    Each array must fill whole 32-byte blocks. Gives the findings.
    """

    def staged(*in_gm):
        tensors, address = [], 0
        for array, source in zip(arrays, in_gm, strict=True):
            tensors.append(asc.LocalTensor(source.dtype, asc.TPosition.VECIN, address, array.size))
            assert tensors[-1].space is Space.UB
            asc.data_copy(as_bytes(tensors[-1]), as_bytes(source), array.nbytes)
            address += -(-array.nbytes // 256) * 256
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        body(*tensors)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        # No instruction fetches the results, since tests also look at scratch memory.
        for array, tensor, target in zip(arrays, tensors, in_gm, strict=True):
            held = as_bytes(tensor).dense(array.nbytes).load()
            as_bytes(target).dense(array.nbytes).store(held)

    return run_plain(staged, *arrays, soc=soc, saturate=saturate)


def as_bytes(tensor):
    return tensor.as_type(asc.uint8.element)


def noise(shape, dtype, low=-4, high=4, seed=0):
    """Seeded values between `low` and `high`."""
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)
