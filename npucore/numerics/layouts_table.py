"""Where each format puts an element. One index map serves both directions of a conversion."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import gcd, lcm
from typing import Any, NamedTuple

from npucore.numerics.formats import Format
from npucore.numerics.sizes import ceil_div
from npucore.support.errors import NotModelledError, UsageError

Shape = tuple[int, ...]
Index = tuple[Any, ...]  # one integer, or array of integers, per axis

_ROWS = 16  # of a fractal, whatever the element type


@dataclass(frozen=True)
class Tiling:
    """What a layout depends on besides the tensor's shape."""

    c0: int
    groups: int = 1
    input_size: int | None = None
    hidden_size: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and value < 1:
                raise UsageError(f"{name} must be at least 1, not {value}")


@dataclass(frozen=True)
class Placement:
    """The stored shape, and the map from a logical index to a stored one."""

    shape: Shape
    index: Callable[[Sequence[Any]], Index]


def _nc1hwc0(shape: Shape, tiling: Tiling) -> Placement:
    (n, c, h, w), c0 = shape, tiling.c0
    return Placement(
        (n, ceil_div(c, c0), h, w, c0), lambda i: (i[0], i[1] // c0, i[2], i[3], i[1] % c0)
    )


def _nc1hwc0_c04(shape: Shape, tiling: Tiling) -> Placement:
    if tiling.c0 != 4:
        raise UsageError(f"NC1HWC0_C04 has a C0 of 4, not {tiling.c0}")
    return _nc1hwc0(shape, tiling)


def _ndc1hwc0(shape: Shape, tiling: Tiling) -> Placement:
    (n, c, d, h, w), c0 = shape, tiling.c0
    return Placement(
        (n, d, ceil_div(c, c0), h, w, c0), lambda i: (i[0], i[2], i[1] // c0, i[3], i[4], i[1] % c0)
    )


def _c1hwncoc0(shape: Shape, tiling: Tiling) -> Placement:
    (n, c, h, w), c0 = shape, tiling.c0
    return Placement(
        (ceil_div(c, c0), h, w, n, c0, c0),
        lambda i: (i[1] // c0, i[2], i[3], i[0], i[1] % c0, i[1] % c0),
    )


def _as_matrix(axes: Sequence[Any], filler: int) -> Index:
    return (filler,) * (2 - len(axes)) + tuple(axes)


def _fractal_nz(shape: Shape, tiling: Tiling) -> Placement:
    (*batch, rows, columns), c0 = _as_matrix(shape, 1), tiling.c0

    def index(at: Sequence[Any]) -> Index:
        *outer, m, k = _as_matrix(at, 0)
        return (*outer, k // c0, m // _ROWS, m % _ROWS, k % c0)

    return Placement((*batch, ceil_div(columns, c0), ceil_div(rows, _ROWS), _ROWS, c0), index)


def _fractal_zz(shape: Shape, tiling: Tiling) -> Placement:
    (*batch, rows, columns), c0 = _as_matrix(shape, 1), tiling.c0

    def index(at: Sequence[Any]) -> Index:
        *outer, m, k = _as_matrix(at, 0)
        return (*outer, m // c0, k // c0, m % c0, k % c0)

    return Placement((*batch, ceil_div(rows, c0), ceil_div(columns, c0), c0, c0), index)


def _fractal_z_3d(shape: Shape, tiling: Tiling) -> Placement:
    (filters, channels, depth, height, width), c0, groups = shape, tiling.c0, tiling.groups
    if filters % groups:
        raise UsageError(f"{filters} filters do not divide into {groups} groups")
    per_group = filters // groups
    # Small groups share fractals, along the diagonal, until both of their axes come out even.
    merged = min(groups, lcm(c0 // gcd(channels, c0), _ROWS // gcd(per_group, _ROWS)))
    c1 = ceil_div(merged * channels, c0)

    def index(at: Sequence[Any]) -> Index:
        n, c, d, h, w = at
        group = n // per_group
        c = group % merged * channels + c
        n = group % merged * per_group + n % per_group
        fractal = (((group // merged * depth + d) * c1 + c // c0) * height + h) * width + w
        return (fractal, n // _ROWS, n % _ROWS, c % c0)

    outer = ceil_div(groups, merged) * depth * c1 * height * width
    return Placement((outer, ceil_div(merged * per_group, _ROWS), _ROWS, c0), index)


def _fractal_z(shape: Shape, tiling: Tiling) -> Placement:
    deep = _fractal_z_3d((*shape[:2], 1, *shape[2:]), tiling)
    return Placement(deep.shape, lambda i: deep.index((*i[:2], 0, *i[2:])))


def _fractal_z_c04(shape: Shape, tiling: Tiling) -> Placement:
    (filters, channels, height, width), c0 = shape, tiling.c0
    if channels > 4:
        raise UsageError(f"FRACTAL_Z_C04 holds at most 4 channels, not {channels}")

    def index(at: Sequence[Any]) -> Index:
        n, c, h, w = at
        k = 4 * (h * width + w) + c
        return (k // c0, n // _ROWS, n % _ROWS, k % c0)

    return Placement((ceil_div(4 * height * width, c0), ceil_div(filters, _ROWS), _ROWS, c0), index)


def _gates(length: int, hidden: int | None, c0: int) -> Placement:
    """An axis of whole gates, each padded by itself."""
    if hidden is None:
        raise UsageError(
            "this format pads each gate by itself, so it needs hidden_size, which no dump records"
        )
    if length % hidden:
        raise UsageError(f"{length} columns do not divide into gates of {hidden}")
    padded = ceil_div(hidden, c0) * c0
    return Placement(
        (length // hidden * padded,), lambda i: (i[0] // hidden * padded + i[0] % hidden,)
    )


def _rnn_bias(shape: Shape, tiling: Tiling) -> Placement:
    if len(shape) != 1:
        raise UsageError(f"ND_RNN_BIAS holds a vector, not shape {shape}")
    if tiling.c0 != _ROWS:
        raise NotModelledError(
            "ND_RNN_BIAS is converted only with a C0 of 16, as its shape does not show C0"
        )
    return _gates(shape[0], tiling.hidden_size, tiling.c0)


def _rnn_weights(shape: Shape, tiling: Tiling) -> Placement:
    if len(shape) != 2:
        raise UsageError(f"FRACTAL_ZN_RNN holds a matrix, not shape {shape}")
    if tiling.c0 != _ROWS:
        raise NotModelledError(
            "the weights of a recurrent layer have a known layout only with a C0 of 16"
        )
    rows, hidden = shape[0], tiling.hidden_size or 0
    gates = _gates(shape[1], tiling.hidden_size, _ROWS)
    if tiling.input_size is None:
        raise UsageError("FRACTAL_ZN_RNN needs input_size, which no dump records")
    if rows not in (tiling.input_size, hidden, tiling.input_size + hidden):
        raise UsageError(f"{rows} rows are neither input_size, nor hidden_size, nor their sum")
    first = tiling.input_size if rows == tiling.input_size + hidden else rows
    gap = -first % _ROWS

    def index(at: Sequence[Any]) -> Index:
        row, (column,) = at[0] + gap * (at[0] >= first), gates.index(at[1:])
        return (row // _ROWS, column // _ROWS, column % _ROWS, row % _ROWS)

    return Placement((ceil_div(rows + gap, _ROWS), gates.shape[0] // _ROWS, _ROWS, _ROWS), index)


def _lstm_weights(shape: Shape, tiling: Tiling) -> Placement:
    height, width, rows, columns = shape
    hidden = columns // 4
    if (height, width) != (1, 1) or columns % 4 or not 0 < hidden < rows:
        raise UsageError(
            f"FRACTAL_ZN_LSTM holds HWCN [1, 1, input + hidden, 4 * hidden], not {shape}"
        )
    matrix = _rnn_weights((rows, columns), Tiling(tiling.c0, 1, rows - hidden, hidden))
    return Placement(matrix.shape, lambda i: matrix.index(i[2:]))


class _Tiled(NamedTuple):
    place: Callable[[Shape, Tiling], Placement]
    axes: str  # the order in which `place` takes them; "" for as they come
    sources: tuple[Format, ...]  # the logical orders to consider when none is named


_IMAGES = (Format.NCHW, Format.NHWC)
_FILTERS = (*_IMAGES, Format.HWCN)
_VOLUMES = (Format.NCDHW, Format.NDHWC)
_FILTERS_3D = (*_VOLUMES, Format.DHWCN)

PLAIN = (*_FILTERS, Format.CHWN, *_FILTERS_3D, Format.DHWNC, Format.ND)
TILED = {
    Format.NC1HWC0: _Tiled(_nc1hwc0, "NCHW", _IMAGES),
    Format.NC1HWC0_C04: _Tiled(_nc1hwc0_c04, "NCHW", _IMAGES),
    Format.NDC1HWC0: _Tiled(_ndc1hwc0, "NCDHW", _VOLUMES),
    Format.C1HWNCoC0: _Tiled(_c1hwncoc0, "NCHW", (Format.HWCN, Format.NCHW)),
    Format.FRACTAL_NZ: _Tiled(_fractal_nz, "", (Format.ND,)),
    Format.FRACTAL_ZZ: _Tiled(_fractal_zz, "", (Format.ND,)),
    Format.FRACTAL_Z: _Tiled(_fractal_z, "NCHW", (*_FILTERS, Format.ND)),
    Format.FRACTAL_Z_C04: _Tiled(_fractal_z_c04, "NCHW", _FILTERS),
    Format.FRACTAL_Z_3D: _Tiled(_fractal_z_3d, "NCDHW", _FILTERS_3D),
    Format.FRACTAL_Z_3D_TRANSPOSE: _Tiled(_fractal_z_3d, "CNDHW", (*_FILTERS_3D, Format.DHWNC)),
    Format.ND_RNN_BIAS: _Tiled(_rnn_bias, "", (Format.ND,)),
    Format.FRACTAL_ZN_RNN: _Tiled(_rnn_weights, "", (Format.ND,)),
    Format.FRACTAL_ZN_LSTM: _Tiled(_lstm_weights, "HWCN", (Format.HWCN,)),
}


def place(shape: Shape, source: Format, target: Format, tiling: Tiling) -> Placement:
    """Where `target` puts the elements of a tensor whose axes are in the order of `source`."""
    if source not in PLAIN:
        raise UsageError(f"{source.name} is not a logical format; convert it with to_logical first")
    if tiling.groups > 1 and target not in (Format.FRACTAL_Z, Format.FRACTAL_Z_3D):
        raise NotModelledError(f"{target.name} has no known layout for groups")
    recurrent = target in (Format.ND_RNN_BIAS, Format.FRACTAL_ZN_RNN)
    if (tiling.input_size or tiling.hidden_size) and not recurrent:
        raise UsageError(f"{target.name} takes neither input_size nor hidden_size")
    if target in PLAIN:
        if source is target or Format.ND in (source, target):
            return Placement(shape, tuple)
        rule = _Tiled(lambda ordered, _: Placement(ordered, tuple), target.name, ())
    else:
        rule = TILED[target]
    if not rule.axes:
        return rule.place(shape, tiling)
    if (source, target, len(shape)) == (Format.ND, Format.FRACTAL_Z, 2):
        matrix = _fractal_z((shape[1], shape[0], 1, 1), tiling)
        return Placement(matrix.shape, lambda i: matrix.index((i[1], i[0], 0, 0)))
    if sorted(source.name) != sorted(rule.axes) or len(shape) != len(rule.axes):
        raise UsageError(
            f"{target.name} needs the axes {rule.axes}, not {source.name} of shape {shape}"
        )
    order = [source.name.index(axis) for axis in rule.axes]
    ordered = rule.place(tuple(shape[axis] for axis in order), tiling)
    return Placement(ordered.shape, lambda i: ordered.index([i[axis] for axis in order]))
