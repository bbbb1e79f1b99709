import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.mark.slow
def test_every_workload_runs_and_gives_the_right_result():
    alone = ["--without", "triton", "pallas"]
    command = [sys.executable, BENCHMARKS / "speed.py", "--rounds", "1", *alone]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    measured = {line.split()[0] for line in done.stdout.splitlines()[1:]}
    assert measured == {path.stem for path in BENCHMARKS.glob("workloads/[!_]*.py")}
