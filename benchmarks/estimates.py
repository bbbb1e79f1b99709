"""Set npucore's estimates against the task durations that the vendor's examples print.

    python benchmarks/estimates.py [CASE ...]

The durations are from the READMEs under examples/01_simd_cpp_api/05_best_practices in Huawei's
asc-devkit, for an Atlas A2 with 24 AI cores at 1.85 GHz. Each kernel runs with every check on, and
a finding or a wrong result ends the run. All are full size, but in mmad-1 only one core works.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from vendor_kernels import add, copies, products

from npucore.device import Device
from npucore.profile import Profile

SOC = "Ascend910B1"


class Case(NamedTuple):
    run: Callable[[], None]
    printed_us: float
    # Whether a constant in rates.toml was fitted to it.
    fitted: bool = False


# Named for the example, and for the number that it gives the case.
CASES = {
    "add-1": Case(partial(add.run, 1, 4096, 1), 6909.6, fitted=True),
    "add-2": Case(partial(add.run, 48, 4096, 1), 306.58),
    "add-3": Case(partial(add.run, 48, 16384, 1), 268.5),
    "add-4": Case(partial(add.run, 48, 16384, 2), 264.02),
    "copy-ub-2": Case(partial(copies.run_ub, 64, 64), 233.54),
    "copy-ub-3": Case(partial(copies.run_ub, 64, 1024), 215.82),
    "copy-ub-5": Case(partial(copies.run_ub, 64, 1024, 1, 4), 828.06),
    "copy-ub-6": Case(partial(copies.run_ub, 64, 1024, 4, 4), 365.74),
    "copy-l1-1": Case(partial(copies.run_l1, 64, 64), 300.7),
    "copy-l1-2": Case(partial(copies.run_l1, 64, 256), 230.24),
    "matmul-3": Case(partial(products.run_library, 2048, 1536, False), 12283.84),
    "matmul-4": Case(partial(products.run_library, 2048, 1536, True), 5039.86),
    "mmad-1": Case(partial(products.run_basic, 2048, 1536), 4121.16),
}


def estimate(run):
    with Device(SOC) as device, Profile() as profile:
        run()
    if device.findings:
        raise SystemExit(f"the kernel has findings: {device.findings}")
    return profile.microseconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}")
    names = parser.parse_args().cases or list(CASES)
    if unknown := [name for name in names if name not in CASES]:
        parser.error(f"there is no case {unknown[0]!r}")
    print(f"{'case':10} {'use':4} {'printed, us':>12} {'estimate, us':>13} {'error':>7}")
    for name in names:
        run, printed, fitted = CASES[name]
        ours, use = estimate(run), "fit" if fitted else "test"
        print(
            f"{name:10} {use:4} {printed:12.1f} {ours:13.1f} {ours / printed - 1:+7.0%}", flush=True
        )


if __name__ == "__main__":
    main()
