"""Converting a tensor between its logical layout and the one in which a card stores it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npucore.numerics.formats import Format
from npucore.numerics.layouts_table import PLAIN, TILED, Placement, Tiling, place
from npucore.support.errors import NotModelledError, UsageError

_BY_NAME = {each.name.upper(): each for each in Format} | {"DHWCH": Format.DHWCN}
_SUB_BYTE_C0 = {
    "int4": 64,
    "uint4": 64,
    "float4_e2m1fn": 64,
    "int2": 128,
    "uint2": 128,
    "uint1": 256,
}


def as_format(format: int | str) -> Format:
    """The format with this number or name. Letter case and a `FORMAT_` prefix are free."""
    if isinstance(format, str):
        name = format.strip().upper().removeprefix("FORMAT_")
        if name not in _BY_NAME:
            raise UsageError(f"no format is called {format!r}")
        return _BY_NAME[name]
    try:
        return Format(format)
    except ValueError:
        raise NotModelledError(f"npucore has no definition of format {format}") from None


def has_definition(format: int | str) -> bool:
    """Whether it is known where this format puts each element."""
    try:
        return as_format(format) in (*PLAIN, *TILED)
    except NotModelledError:
        return False


def to_stored(
    array: NDArray[Any],
    source_format: int | str,
    format: int | str,
    *,
    groups: int = 1,
    c0: int | None = None,
    input_size: int | None = None,
    hidden_size: int | None = None,
) -> NDArray[Any]:
    """`array`, with axes as in `source_format`, laid out in `format` and padded with zeros.

    `c0` defaults to 16, or for types narrower than two bytes to as many as fill 32 bytes.
    The two sizes are those of a recurrent layer, for its formats alone.
    """
    source, target = _defined(source_format), _defined(format)
    if c0 is None:
        c0 = _SUB_BYTE_C0.get(array.dtype.name, 32 if array.dtype.itemsize == 1 else 16)
        c0 = 4 if target is Format.NC1HWC0_C04 else c0
    placement = place(array.shape, source, target, Tiling(c0, groups, input_size, hidden_size))
    if target in PLAIN:
        return np.asarray(_reordered(array, source, target), order="C")
    stored = np.zeros(placement.shape, array.dtype)
    if array.size:
        stored[placement.index(np.indices(array.shape, sparse=True))] = array
    return stored


def to_logical(
    stored: NDArray[Any],
    format: int | str,
    shape: Sequence[int],
    logical_format: int | str | None = None,
    *,
    groups: int = 1,
    input_size: int | None = None,
    hidden_size: int | None = None,
) -> NDArray[Any]:
    """The tensor of `shape` that `stored` holds in `format`. C0 is the last stored dimension.

    Without `logical_format`, the order of the axes in `shape` must follow from the two shapes.
    """
    shape, target = tuple(shape), _defined(format)
    sizes = groups, input_size, hidden_size
    source, placement = locate(stored.shape, target, shape, logical_format, *sizes)
    if target in PLAIN:
        return _reordered(stored, target, source)
    if 0 in shape:
        return np.zeros(shape, stored.dtype)
    return np.asarray(stored[placement.index(np.indices(shape, sparse=True))], order="C")


def locate(
    stored_shape: tuple[int, ...],
    format: int | str,
    shape: tuple[int, ...],
    logical_format: int | str | None = None,
    groups: int = 1,
    input_size: int | None = None,
    hidden_size: int | None = None,
) -> tuple[Format, Placement]:
    """The axis order and the index map that `to_logical` uses, also for reading in pieces."""
    target = _defined(format)
    shows_c0 = target in TILED and target is not Format.ND_RNN_BIAS and stored_shape
    tiling = Tiling(stored_shape[-1] if shows_c0 else 16, groups, input_size, hidden_size)
    if logical_format is None:
        fitting = _fitting(stored_shape, target, shape, tiling)
    else:
        placement = place(shape, _defined(logical_format), target, tiling)
        fitting = {as_format(logical_format): placement} if placement.shape == stored_shape else {}
    if not fitting:
        raise UsageError(
            f"{target.name} with shape {stored_shape} does not hold a tensor of shape {shape}"
        )
    # Orders that differ only in where axes of length 1 stand give the same array.
    orders = {
        tuple(axis for axis, size in zip(enumerate(source.name), shape, strict=False) if size > 1)
        for source in fitting
    }
    if len(orders) > 1:
        names = " or ".join(source.name for source in fitting)
        raise UsageError(
            f"shape {shape}, stored as {target.name}, may be {names}; name the logical format"
        )
    return next(iter(fitting.items()))


def _defined(format: int | str) -> Format:
    known = as_format(format)
    if not has_definition(known):
        raise NotModelledError(
            f"{known.name} has no published definition, so npucore cannot convert it"
        )
    return known


def _reordered(array: NDArray[Any], source: Format, target: Format) -> NDArray[Any]:
    if source is target or Format.ND in (source, target):
        return array
    return array.transpose([source.name.index(axis) for axis in target.name])


def _fitting(
    stored_shape: tuple[int, ...], target: Format, shape: tuple[int, ...], tiling: Tiling
) -> dict[Format, Placement]:
    if target in PLAIN and shape == stored_shape:
        sources: Sequence[Format] = [target]
    else:
        sources = TILED[target].sources if target in TILED else PLAIN
    fitting, refusals = {}, []
    for source in sources:
        try:
            placement = place(shape, source, target, tiling)
        except UsageError as refusal:
            refusals.append(refusal)
            continue
        if placement.shape == stored_shape:
            fitting[source] = placement
    if len(refusals) == len(sources):
        raise refusals[0]
    return fitting
