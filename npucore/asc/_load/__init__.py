from dataclasses import dataclass
from npucore.asc._copy.fields import reader
from npucore.isa.load.fractals import Fractals
from npucore.machine.core import current_core
@dataclass(slots=True)
class LoadData2DParams:
    start_index: int = 0
    repeat_times: int = 1
    src_stride: int = 0
    sid: int = 0
    dst_gap: int = 0
    if_transpose: bool = False
    addr_mode: int = 0
_of = reader(Fractals)
def load_data(dst, src, params):
    core = current_core()
    core.ops["load_data"](core, dst, src, _of(params))
__all__ = ["LoadData2DParams", "load_data"]
