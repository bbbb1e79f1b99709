"""The forms of `data_copy` and `data_copy_pad` that change the data's layout."""

from npucore.asc._copy.calls import data_copy
from npucore.asc._copy.fields import reader
from npucore.asc._copy.params import Nd2NzParams
from npucore.asc._tensors import BaseTensor, LocalTensor
from npucore.isa.copy.fractal import Nd2Nz
from npucore.machine.core import current_core

_nd2nz_of = reader(Nd2Nz)


@data_copy.form
def _copy_to_nz(dst: LocalTensor, src: BaseTensor, intri_params: Nd2NzParams) -> None:
    core = current_core()
    core.ops["data_copy_nd2nz"](core, dst, src, _nd2nz_of(intri_params))
