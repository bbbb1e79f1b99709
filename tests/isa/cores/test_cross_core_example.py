import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[3] / "examples" / "cross_core_sum.py"


def test_the_example_matches_numpy_with_no_finding():
    command = [sys.executable, "-m", "npucore", "run", str(EXAMPLE)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("match NumPy") == 2
    assert "warning" not in done.stderr
