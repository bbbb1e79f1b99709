"""DataCopy and DataCopyPad in all their forms, and the atomic mode."""

from npucore.ascendc.tensors import Tensor
from npucore.contract.findings import Kind
from npucore.isa.copy.atomics import (
    set_atomic_add,
    set_atomic_max,
    set_atomic_min,
    set_atomic_none,
    set_atomic_type,
)
from npucore.isa.copy.bursts import DataCopyParams, data_copy
from npucore.isa.copy.fractal import Nd2NzParams, Nz2NdParamsFull, data_copy_nd2nz, data_copy_nz2nd
from npucore.isa.copy.padded import (
    DataCopyExtParams,
    DataCopyPadParams,
    data_copy_pad,
    data_copy_pad_nd2nz,
    set_pad_value,
)
from npucore.isa.copy.slices import Axes, SliceInfo, copy_slices
from npucore.isa.cube.enhanced import DataCopyEnhancedParams, data_copy_enhanced
from npucore.isa.cube.fixpipe import DataCopyCO12DstParams, data_copy_l0c
from npucore.isa.fields import Bits
from npucore.machine.core import current_core


def data_copy_slices(
    dst: Tensor, src: Tensor, dst_axes: Axes, src_axes: Axes, dim_value: int
) -> None:
    """Copy slices of `dim_value` axes. A `shape_value` of 0 stands for the tensor's own shape."""
    if not 0 < dim_value == len(dst_axes) == len(src_axes):
        current_core().fail(
            Kind.BAD_PARAMETER,
            f"[[data_copy]] has [[dim_value]] {dim_value}, but {len(dst_axes)} slices for dst "
            f"and {len(src_axes)} for src",
            "give one SliceInfo per axis on each side",
        )
    # The source's first slice decides for both sides where the lengths come from.
    if not src_axes[0].shape_value:
        dst_axes, src_axes = _with_shape(dst, dst_axes), _with_shape(src, src_axes)
    copy_slices(dst, src, dst_axes, src_axes)


def _with_shape(tensor: Tensor, axes: Axes) -> Axes:
    lengths = tensor.shape_info.dims
    if len(lengths) < len(axes):
        current_core().fail(
            Kind.BAD_PARAMETER,
            f"[[data_copy]] slices {len(axes)} axes of a tensor whose shape has {len(lengths)}",
            "give each SliceInfo a [[shape_value]], or call [[set_shape_info]] on both tensors",
        )
    return tuple(axis._replace(shape_value=n) for axis, n in zip(axes, lengths, strict=False))
