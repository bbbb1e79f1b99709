import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[3] / "examples" / "matmul_relu.py"


def test_the_example_matches_numpy_without_a_finding():
    command = [sys.executable, "-m", "npucore", "run", EXAMPLE]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert "matches NumPy" in done.stdout
