"""The high-level API costs nothing until a program uses it."""

import subprocess
import sys

PROGRAM = """
import sys
from npucore import asc

def loaded():
    parts = ("matmul.calls", "routines.elementwise", "tiler")
    return [part for part in parts if f"npucore.ascendc.{part}" in sys.modules]

print(loaded())
asc.adv.sin
print(loaded())
asc.adv.Matmul, asc.lib.host.MatmulApiTiling
print(loaded())
"""


def test_each_part_loads_on_first_use():
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True
    )
    assert done.stdout.splitlines() == [
        "[]",
        "['routines.elementwise']",
        "['matmul.calls', 'routines.elementwise', 'tiler']",
    ]
