import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.mark.parametrize("name", ["tiled_matmul", "flash_attention"])
def test_the_example_matches_numpy_without_a_finding(name):
    command = [sys.executable, "-m", "npucore", "run", EXAMPLES / f"{name}.py"]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=50)
    assert (done.returncode, done.stderr) == (0, "")
    assert "matches NumPy" in done.stdout
