"""Time npucore against a bare NumPy tile loop and the interpreters of Triton and Pallas.

    python benchmarks/speed.py [WORKLOAD ...] [--rounds N] [--check MODE] [--soc NAME]
                               [--without PEER ...]

A workload is a module in workloads/ that defines

    inputs(rng)              a tuple of arrays
    expected(*inputs)        the result, computed in float64
    OUTPUT                   the data type that the contenders give it in
    TOLERANCE                keywords for numpy.testing.assert_allclose
    with_numpy, with_npucore, with_triton, with_pallas
                             each takes (*inputs, out) and fills `out`; the last two are optional

The contenders take turns in one process, so a busy machine slows them alike. A figure is the
median over the rounds of a ratio of CPU times, and every round's result is checked. A peer
that is not installed is left out. Pallas's race detection takes quadratic time, so it is given
the first eighth of `out` and charged eight times what that takes.
"""

import argparse
import os
import pkgutil
import statistics
import time
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

# Libraries read these as they load, so everything numerical is imported later.
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TRITON_INTERPRET": "1",
    "JAX_PLATFORMS": "cpu",
}
PEER_PACKAGES = {"triton": ("triton", "torch"), "pallas": ("jax",)}
PALLAS_PARTS = 8
WORKLOADS = [found.name for found in pkgutil.iter_modules([Path(__file__).parent / "workloads"])]


def measure(workload, contenders: list[str], rounds: int) -> dict[str, list[float]]:
    """Each contender's CPU seconds per round, after one round that warms it up."""
    import numpy as np

    inputs = workload.inputs(np.random.default_rng(0))
    expected = workload.expected(*inputs)
    out = np.empty(expected.shape, workload.OUTPUT)
    seconds = {name: [] for name in contenders}
    for _ in range(1 + rounds):
        for name in contenders:
            run = getattr(workload, f"with_{name}")
            parts = PALLAS_PARTS if name == "pallas" else 1
            part = slice(len(out) // parts)
            out.fill(np.nan)
            start = time.process_time()
            run(*inputs, out[part])
            seconds[name].append(parts * (time.process_time() - start))
            np.testing.assert_allclose(
                out[part], expected[part], err_msg=name, **workload.TOLERANCE
            )
    return {name: times[1:] for name, times in seconds.items()}


def ratio(slower: list[float], faster: list[float]) -> float:
    return statistics.median(a / b for a, b in zip(slower, faster, strict=True))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--check", choices=["error", "warn", "off"], default="error")
    parser.add_argument("--soc", default="Ascend910B1")
    parser.add_argument("--without", nargs="+", choices=PEER_PACKAGES, default=[])
    arguments = parser.parse_args()
    if unknown := sorted(set(arguments.workloads) - set(WORKLOADS)):
        parser.error(f"no workload {unknown[0]}; choose from {', '.join(WORKLOADS)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    os.environ.update(ENVIRONMENT)
    from npucore.contract.options import Options
    from npucore.device.scopes import configure
    from npucore.diagnostics.journal import Journal
    from npucore.platform import find_soc

    peers = [
        peer
        for peer, packages in PEER_PACKAGES.items()
        if peer not in arguments.without and all(map(find_spec, packages))
    ]
    row = "{:10} {:>11} {:>16} {:>17} {:>17}".format
    print(row("workload", "npucore ms", "npucore / NumPy", "Triton / npucore", "Pallas / npucore"))
    with configure(find_soc(arguments.soc), Options(check=arguments.check), Journal()):
        for name in arguments.workloads or WORKLOADS:
            workload = import_module(f"workloads.{name}")
            offered = [peer for peer in peers if hasattr(workload, f"with_{peer}")]
            seconds = measure(workload, ["numpy", "npucore", *offered], arguments.rounds)
            ours = seconds["npucore"]
            figures = [1000 * statistics.median(ours), ratio(ours, seconds["numpy"])]
            leads = [
                f"{ratio(seconds[peer], ours):.1f}" if peer in seconds else "-"
                for peer in PEER_PACKAGES
            ]
            print(row(name, *(f"{figure:.1f}" for figure in figures), *leads), flush=True)


if __name__ == "__main__":
    main()
