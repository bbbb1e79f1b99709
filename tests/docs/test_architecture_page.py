"""Runs the sample instruction of docs/architecture.md."""

import re
import subprocess
import sys
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text("utf-8")
IMPORTS = """
import numpy as np
from npucore import asc
from npucore.backend import Array, Flow, Pipe, hookimpl
from npucore.contract.operands import Operand
from npucore.device import Device
from npucore.isa.fields import checked_count
from npucore.isa.operands import require_vector_operands
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction
from npucore.plugins import registry
"""
LAUNCH = """
class Tables:
    @hookimpl
    def npucore_instruction_set(self):
        return {"abs_max": frozenset({"float32"})}

@asc.jit
def kernel(x: asc.GlobalAddress):
    data = asc.GlobalTensor()
    data.set_global_buffer(x)
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 16)
    asc.data_copy(tile, data, 16)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    abs_max(tile, tile, tile[8:], 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(data, tile, 8)

x = np.float32([0, 1, -2, 3, -4, 5, -6, 7, *[-3.5] * 8])
with registry().registered(Tables()), Device(ignore=["not-portable"]):
    kernel[1](x)
print(x[:8].tolist())
"""


def test_the_sample_instruction_works(tmp_path):
    # A definition lasts as long as its process, so this one gets a process of its own.
    (sample,) = re.findall(r"```py\n(.*?)```", PAGE, re.DOTALL)
    script = tmp_path / "sample.py"
    script.write_text(IMPORTS + sample + LAUNCH, "utf-8")
    printed = subprocess.check_output([sys.executable, script], text=True)
    assert printed.strip() == "[3.5, 3.5, 3.5, 3.5, 4.0, 5.0, 6.0, 7.0]"
