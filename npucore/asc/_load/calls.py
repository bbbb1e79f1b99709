"""The calls that fill L1, L0A and L0B."""

from operator import index

import numpy as np

from npucore.asc._calls import run
from npucore.asc._copy.fields import reader
from npucore.asc._load.params import (
    InitConstValueParams,
    LoadData2DParams,
    LoadData2DParamsV2,
    LoadData2dTransposeParams,
    LoadData2dTransposeParamsV2,
    LoadData3DParamsV1,
    LoadData3DParamsV2,
    LoadData3DParamsV2Pro,
    LoadDataRepeatParam,
)
from npucore.asc._overloads import overloaded
from npucore.asc._scalars import Scalar, to_element, to_run_time
from npucore.asc._tensors import BaseTensor, LocalTensor
from npucore.isa.load.convolution import Repeat, Tile, Walk
from npucore.isa.load.fill import Stripes
from npucore.isa.load.fractals import Fractals, Squares
from npucore.isa.load.windows import FeatureMap, Window
from npucore.machine.core import Core, current_core
from npucore.numerics.dtypes import Array

__all__ = [
    "init_const_value",
    "load_data",
    "load_data_with_sparse",
    "load_data_with_transpose",
    "set_load_data_boundary",
    "set_load_data_padding_value",
    "set_load_data_repeat",
]

_fractals_of = reader(Fractals)
_squares_of = reader(Squares)
_window_of = reader(Window)
_walk_of = reader(Walk)
_tile_of = reader(Tile)
_repeat_of = reader(Repeat)
_stripes_of = reader(Stripes)


@overloaded
def load_data(dst: LocalTensor, src: BaseTensor, params: LoadData2DParams) -> None:
    """Load fractals for the cube: as they lie, transposed, or unfolded from an image."""
    core = current_core()
    core.ops["load_data"](core, dst, src, _fractals_of(params))


@load_data.form
def _load_rectangle(dst: LocalTensor, src: BaseTensor, params: LoadData2DParamsV2) -> None:
    # No built-in generation has this instruction, but a backend may add it.
    run("load_data_2d_v2", dst, src, params)


@load_data.form
def _unfold_v1(dst: LocalTensor, src: LocalTensor, params: LoadData3DParamsV1) -> None:
    core = current_core()
    operands = _image_of(params), _window_of(params), _walk_of(params)
    core.ops["load_data_3d_v1"](core, dst, src, *operands, _element(params.pad_value, src))


@load_data.form
def _unfold_v2(dst: LocalTensor, src: LocalTensor, params: LoadData3DParamsV2) -> None:
    core = current_core()
    operands = _image_of(params), _enlarged(core, _window_of(params), params), _tile_of(params)
    core.ops["load_data_3d_v2"](core, dst, src, *operands, _element(params.pad_value, src))


@load_data.form
def _unfold_packed(dst: LocalTensor, src: LocalTensor, params: LoadData3DParamsV2Pro) -> None:
    core = current_core()
    if params.en_small_k:
        core.unsupported("load_data with en_small_k", lambda chip: False)
    extents, filters = index(params.ext_config), index(params.filter_config)
    window = Window(*(filters >> shift & 0xFF for shift in range(0, 48, 8)))
    k, m, k_start, m_start = (extents >> shift & 0xFFFF for shift in range(0, 64, 16))
    tile = Tile(index(params.channel_size), k, m, k_start, m_start, bool(params.en_transpose))
    core.ops["load_data_3d_v2"](core, dst, src, None, _enlarged(core, window, params), tile, None)


@overloaded
def load_data_with_transpose(
    dst: LocalTensor, src: LocalTensor, params: LoadData2dTransposeParams
) -> None:
    """Load squares of 32 by 32 bytes, or of 16 by 16 wider elements, each transposed."""
    core = current_core()
    core.ops["load_data_with_transpose"](core, dst, src, _squares_of(params))


@load_data_with_transpose.form
def _transpose_v2(dst: LocalTensor, src: LocalTensor, params: LoadData2dTransposeParamsV2) -> None:
    # No built-in generation has this instruction, but a backend may add it.
    run("load_data_with_transpose_v2", dst, src, params)


@overloaded
def load_data_with_sparse(
    dst: LocalTensor, src: LocalTensor, idx: LocalTensor, load_data_params: LoadData2DParams
) -> None:
    """Load the kept weights of a 2-in-4 sparse matrix into L0B, with their two-bit indices."""
    core = current_core()
    core.ops["load_data_with_sparse"](core, dst, src, idx, _fractals_of(load_data_params))


@overloaded
def init_const_value(dst: LocalTensor, init_const_value_params: InitConstValueParams) -> None:
    """Fill stretches of L1, L0A or L0B with one number."""
    core, params = current_core(), init_const_value_params
    core.ops["init_const_value"](core, dst, _stripes_of(params), _element(params.init_value, dst))


@overloaded
def set_load_data_boundary(boundary: int) -> None:
    """Make 3-D loads go on at the start of L1 when they reach this address. 0 turns that off."""
    run("set_load_data_boundary", index(boundary))


@overloaded
def set_load_data_padding_value(pad_value: float) -> None:
    """Set what a load with `LoadData3DParamsV2Pro` pads with. It takes the value's bits."""
    value = to_run_time(pad_value)
    if isinstance(value, Scalar):
        value = to_element(value, value.element)
    run("set_load_data_padding_value", np.array(value))


@overloaded
def set_load_data_repeat(param: LoadDataRepeatParam) -> None:
    """Make each later 3-D load take several tiles."""
    run("set_load_data_repeat", _repeat_of(param))


def _element(value: float, tensor: BaseTensor) -> Array:
    return np.array(to_element(value, tensor.element))


def _image_of(params: LoadData3DParamsV1 | LoadData3DParamsV2) -> FeatureMap:
    if len(params.pad_list) != 4:
        raise TypeError(f"pad_list needs left, right, top and bottom, not {params.pad_list!r}")
    return FeatureMap(*map(index, (params.l1_h, params.l1_w, *params.pad_list)))


def _enlarged(
    core: Core, window: Window, params: LoadData3DParamsV2 | LoadData3DParamsV2Pro
) -> Window:
    if params.f_matrix_ctrl:
        core.unsupported("load_data with f_matrix_ctrl", lambda chip: False)
    return window._replace(
        filter_w=window.filter_w + 256 * bool(params.filter_size_w),
        filter_h=window.filter_h + 256 * bool(params.filter_size_h),
    )
