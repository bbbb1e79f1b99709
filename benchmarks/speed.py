"""Time npucore against a bare NumPy tile loop and, if it is installed, Triton's interpreter.

    python benchmarks/speed.py [WORKLOAD ...] [--rounds N] [--check MODE] [--soc NAME]

A workload is a module in workloads/ that defines

    inputs(rng)              a tuple of arrays
    expected(*inputs)        the result, computed in float64
    TOLERANCE                keywords for numpy.testing.assert_allclose
    with_numpy, with_npucore, with_triton
                             each takes (*inputs, out) and fills `out`; the last is optional

The contenders take turns in one process, so a busy machine slows them alike. A figure is the
median over the rounds of a ratio of CPU times, and every round's result is checked.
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
ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "TRITON_INTERPRET": "1"}
WORKLOADS = [found.name for found in pkgutil.iter_modules([Path(__file__).parent / "workloads"])]


def measure(workload, contenders: list[str], rounds: int) -> dict[str, list[float]]:
    """Each contender's CPU seconds per round, after one round that warms it up."""
    import numpy as np

    inputs = workload.inputs(np.random.default_rng(0))
    expected = workload.expected(*inputs)
    out = np.empty(expected.shape, np.float32)
    seconds = {name: [] for name in contenders}
    for _ in range(1 + rounds):
        for name in contenders:
            run = getattr(workload, f"with_{name}")
            out.fill(np.nan)
            start = time.process_time()
            run(*inputs, out)
            seconds[name].append(time.process_time() - start)
            np.testing.assert_allclose(out, expected, err_msg=name, **workload.TOLERANCE)
    return {name: times[1:] for name, times in seconds.items()}


def ratio(slower: list[float], faster: list[float]) -> float:
    return statistics.median(a / b for a, b in zip(slower, faster, strict=True))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--check", choices=["error", "warn", "off"], default="error")
    parser.add_argument("--soc", default="Ascend910B1")
    parser.add_argument("--no-triton", action="store_true", help="leave Triton out")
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
    from npucore.device import configure
    from npucore.journal import Journal
    from npucore.platform import find_soc

    has_triton = not arguments.no_triton and find_spec("triton") and find_spec("torch")
    print(f"{'workload':10} {'npucore ms':>11} {'npucore / NumPy':>16} {'Triton / npucore':>17}")
    with configure(find_soc(arguments.soc), Options(check=arguments.check), Journal()):
        for name in arguments.workloads or WORKLOADS:
            workload = import_module(f"workloads.{name}")
            contenders = ["numpy", "npucore"]
            if has_triton and hasattr(workload, "with_triton"):
                contenders.append("triton")
            seconds = measure(workload, contenders, arguments.rounds)
            ours = seconds["npucore"]
            lead = f"{ratio(seconds['triton'], ours):.1f}" if "triton" in seconds else "-"
            milliseconds = 1000 * statistics.median(ours)
            print(
                f"{name:10} {milliseconds:11.1f} {ratio(ours, seconds['numpy']):16.1f} {lead:>17}"
            )


if __name__ == "__main__":
    main()
