"""Write one file of each kind that users keep: `python write_samples.py FOLDER`.

A release that changes a format adds a folder. The older folders are never written again.
"""

import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from npucore import asc, dump
from npucore.contract.findings import KernelError
from npucore.device import Device
from npucore.diagnostics.report import Report
from npucore.graph import GraphBuilder, KeepList, MixList, Session, plugin_init

# A core file holds the whole unified buffer, so this part has a small one.
BOARD = """\
[version]
SoC_version=Small
AIC_version=AIC-C-220
[SoCInfo]
ai_core_cnt=1
cube_core_cnt=1
vector_core_cnt=2
[AICoreSpec]
ub_size=1024
l1_size=1024
l0_a_size=1024
l0_b_size=1024
l0_c_size=1024
bt_size=64
"""


@asc.jit
def square(x: asc.GlobalAddress, z: asc.GlobalAddress):
    x_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    z_gm.set_global_buffer(z)
    tile = asc.LocalTensor(asc.half, asc.TPosition.VECIN, 0, 32)
    asc.data_copy(tile, x_gm, 32)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.mul(tile, tile, tile, 32)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(z_gm, tile, 32)


def launch(scratch, settings, *, step=1, room=32):
    """Square 0, `step`, 2 * `step` and so on, into an array with `room` elements."""
    folder = scratch / str(len(list(scratch.iterdir())))
    folder.mkdir()
    (scratch / "small.ini").write_text(BOARD)
    (scratch / "acl.json").write_text(json.dumps({"dump": {"dump_path": str(folder), **settings}}))
    config = dump.read_acl_config(scratch / "acl.json")
    with Device(str(scratch / "small.ini"), dump=config) as device, suppress(KernelError):
        square[1](np.arange(32, dtype=np.float16) * step, np.zeros(room, np.float16))
    return folder, device


def convolve(folder):
    builder = GraphBuilder("net")
    image = builder.input("image", np.float32, [1, 3, 2, 2])
    weight = np.arange(6, dtype=np.float32).reshape(2, 3, 1, 1)
    builder.output("y", builder.op("Conv", image, weight, name="conv"))
    with Device("Ascend310P3", dump=folder), plugin_init(), Session() as session:
        session.add_graph(0, builder.build())
        session.run_graph(0, [np.arange(12, dtype=np.float32).reshape(1, 3, 2, 2)])


def write_samples(target, scratch):
    def keep(folder, pattern, name):
        (path,) = folder.rglob(pattern)
        shutil.copyfile(path, target / name)

    operator = {"dump_op_switch": "on", "dump_mode": "all"}
    keep(launch(scratch, operator)[0], "square.*", "operator.dump")
    keep(launch(scratch, operator | {"dump_data": "stats"})[0], "*.csv", "statistics.csv")
    keep(launch(scratch, {"dump_debug": "on"}, step=16)[0], "Opdebug.*", "overflow.dump")
    for scene, pattern, name in (
        ("aic_err_norm_dump", "square.square.*", "exception.dump"),
        ("aic_err_brief_dump", "exception_info.*", "args_exception.dump"),
        ("aic_err_detail_dump", "*.core", "detail.core"),
    ):
        folder, device = launch(scratch, {"dump_scene": scene}, room=16)
        keep(folder, pattern, name)
    report = Report((device.soc.name,), tuple(device.findings)).to_json()
    (target / "report.json").write_text(report.replace(__file__, "/src/write_samples.py"))

    convolve(scratch / "graph")
    keep(scratch / "graph", "Conv2D.conv.*", "node.dump")
    KeepList(["conv", "/head/café 1"], ["Softmax"]).write(target / "keep_dtype.cfg")
    MixList(black_add=("Exp", "Pow"), white_remove=("MatMul",)).write(target / "mix_list.json")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    with TemporaryDirectory() as name:
        write_samples(Path(sys.argv[1]), Path(name))
