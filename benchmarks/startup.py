"""Time whole npucore processes, beside Python alone and Python importing NumPy.

    python benchmarks/startup.py [--rounds N]

The commands take turns, with one BLAS thread. A first round fills a scratch folder with bytecode,
as installing a package would. A figure is the least over the rounds, since other work on the
machine can only add to it. The exit status is 1 if a command's elapsed time is over its limit.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"
# Python's arguments, and the limit in seconds.
COMMANDS = {
    "python": (["-c", "pass"], None),
    "import numpy": (["-c", "import numpy"], None),
    "npucore --help": (["-m", "npucore", "--help"], 0.2),
    "npucore run add.py": (["-m", "npucore", "run", EXAMPLES / "add.py"], 0.5),
}


def seconds(arguments: list, environment: dict[str, str]) -> tuple[float, float]:
    """Elapsed time and CPU time. Windows does not report the second, and gives 0."""
    before, start = os.times(), time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
    elapsed, after = time.perf_counter() - start, os.times()
    user = after.children_user - before.children_user
    return elapsed, user + after.children_system - before.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=20)
    rounds = parser.parse_args().rounds
    if rounds < 1:
        parser.error("--rounds must be at least 1")
    with tempfile.TemporaryDirectory() as bytecode:
        environment = os.environ | {
            "PYTHONPYCACHEPREFIX": bytecode,
            "PYTHONDONTWRITEBYTECODE": "",
            "OPENBLAS_NUM_THREADS": "1",
        }
        turns = [
            {name: seconds(arguments, environment) for name, (arguments, _) in COMMANDS.items()}
            for _ in range(1 + rounds)
        ][1:]
    row = "{:20} {:>10} {:>6} {:>8}".format
    print(row("command", "elapsed s", "CPU s", "limit s"))
    missed = False
    for name, (_, limit) in COMMANDS.items():
        elapsed, cpu = map(min, zip(*(turn[name] for turn in turns), strict=True))
        missed |= limit is not None and elapsed > limit
        print(row(name, f"{elapsed:.2f}", f"{cpu:.2f}", limit or "-"))
    sys.exit(missed)


if __name__ == "__main__":
    main()
