"""The forms of `data_copy` and `data_copy_pad` that change the data's layout."""

from operator import index

from npucore.asc._copy.calls import data_copy, data_copy_pad
from npucore.asc._copy.fields import reader
from npucore.asc._copy.params import (
    DataCopyExtParams,
    DataCopyParams,
    Nd2NzParams,
    Nz2NdParamsFull,
    SliceInfo,
)
from npucore.asc._tensors import BaseTensor, GlobalTensor, LocalTensor
from npucore.contract.findings import Kind
from npucore.isa.copy.fractal import Nd2Nz, Nz2Nd
from npucore.isa.copy.slices import Slice
from npucore.machine.core import current_core

# Only further forms of calls that exist already.
__all__: list[str] = []

_nd2nz_of = reader(Nd2Nz)
_nz2nd_of = reader(Nz2Nd)
_slice_of = reader(Slice)


@data_copy.form
def _copy_to_nz(dst: LocalTensor, src: BaseTensor, intri_params: Nd2NzParams) -> None:
    core = current_core()
    core.ops["data_copy_nd2nz"](core, dst, src, _nd2nz_of(intri_params))


@data_copy.form
def _copy_to_nd(dst: GlobalTensor, src: LocalTensor, intri_params: Nz2NdParamsFull) -> None:
    core = current_core()
    core.ops["data_copy_nz2nd"](core, dst, src, _nz2nd_of(intri_params))


@data_copy.form
def _copy_slices(
    dst: BaseTensor,
    src: BaseTensor,
    slice_list1: list[SliceInfo],
    slice_list2: list[SliceInfo],
    dim_value: int,
) -> None:
    core = current_core()
    copy = core.ops["data_copy_slices"]
    if not 0 < index(dim_value) == len(slice_list1) == len(slice_list2):
        core.fail(
            Kind.BAD_PARAMETER,
            f"data_copy has dim_value {dim_value}, but {len(slice_list1)} slices for dst "
            f"and {len(slice_list2)} for src",
            "give one SliceInfo per axis on each side",
        )
    dst_axes, src_axes = list(map(_slice_of, slice_list1)), list(map(_slice_of, slice_list2))
    # The source's first slice decides for both sides where the lengths come from.
    if not src_axes[0].shape_value:
        dst_axes, src_axes = _with_shape(dst, dst_axes), _with_shape(src, src_axes)
    copy(core, dst, src, dst_axes, src_axes)


@data_copy_pad.form
def _pad_to_nz(
    dst: LocalTensor,
    src: LocalTensor,
    data_copy_params: DataCopyExtParams | DataCopyParams,
    nd2nz_params: Nd2NzParams,
) -> None:
    core = current_core()
    core.ops["data_copy_pad_nd2nz"](core, dst, src)


def _with_shape(tensor: BaseTensor, axes: list[Slice]) -> list[Slice]:
    lengths = tensor.get_shape_info().dims
    if len(lengths) < len(axes):
        current_core().fail(
            Kind.BAD_PARAMETER,
            f"data_copy slices {len(axes)} axes of a tensor whose shape has {len(lengths)}",
            "give each SliceInfo a shape_value, or call set_shape_info on both tensors",
        )
    return [axis._replace(shape_value=n) for axis, n in zip(axes, lengths, strict=False)]
