"""Statistics of tensors, in the vendor's CSV."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np

from npucore.dump import _dtypes
from npucore.dump._tensor import DumpTensor
from npucore.support.errors import UsageError, did_you_mean
from npucore.support.files import PathName, atomic_write

# Each name that `dump_stats` accepts, and its column's heading.
HEADINGS = {
    "Max": "Max Value",
    "Min": "Min Value",
    "Avg": "Avg Value",
    "Nan": "Nan Count",
    "Negative Inf": "Negative Inf Count",
    "Positive Inf": "Positive Inf Count",
    "L2norm": "l2norm",
}
_DESCRIPTION = ("Input/Output", "Index", "Data Size", "Data Type", "Format", "Shape")
_USUAL = ("Max", "Min", "Avg", "Count", "Nan", "Negative Inf", "Positive Inf")


def write_stats(path: PathName, tensors: Iterable[DumpTensor], columns: Iterable[str] = ()) -> None:
    """Write a row for each input and output. `columns` are names as in `dump_stats`."""
    names = _column_order(set(columns))
    tensors = list(tensors)
    rows = [[*_DESCRIPTION, *(HEADINGS.get(name, name) for name in names)]]
    for role in ("input", "output"):
        for index, tensor in enumerate(each for each in tensors if each.role == role):
            shape = "x".join(map(str, tensor.shape)) or "-"
            described = (role.title(), index, tensor.size, tensor.dtype_name, tensor.format_name)
            values = statistics(tensor)
            rows.append([*map(str, described), shape, *(_cell(values.get(n, "")) for n in names)])
    with atomic_write(path) as file:
        file.write("".join(",".join(row) + "\n" for row in rows).encode())


def statistics(tensor: DumpTensor) -> dict[str, int | float]:
    """Figures over the stored elements, padding included; none if the elements have no order.

    As on a card, a NaN makes the mean NaN but does not hide the extremes.
    """
    if not tensor.decodable or "COMPLEX" in tensor.dtype_name:
        return {}
    bits = _dtypes.element_bits(tensor.dtype)
    count = tensor.size * 8 // bits
    if bits < 8 and _dtypes.bytes_needed(tensor.dtype, math.prod(tensor.shape)) == tensor.size:
        count = math.prod(tensor.shape)  # the last byte's spare bits are no elements
    counts = Counter({"Count": 0, "Nan": 0, "Negative Inf": 0, "Positive Inf": 0})
    extremes: list[int | float] = []
    mean = norm = 0.0
    for chunk in tensor.chunks():
        taken = min(len(chunk) * 8 // bits, count - counts["Count"])
        elements = _dtypes.decode(chunk, tensor.dtype, taken)
        with np.errstate(all="ignore"):
            values = elements.astype(np.float64)
            values = values[~np.isnan(values)]
            counts["Count"] += taken
            counts["Nan"] += taken - values.size
            counts["Negative Inf"] += int(np.isneginf(values).sum())
            counts["Positive Inf"] += int(np.isposinf(values).sum())
            if not values.size:
                continue
            exact = elements if elements.dtype.kind in "iu" else values
            extremes += [exact.min().item(), exact.max().item()]
            # Scaled, so that large doubles overflow neither the sum nor the squares.
            scale = float(np.abs(values).max())
            scale = scale if 0 < scale < math.inf else 1.0
            values /= scale
            mean += float(values.sum()) / count * scale
            norm = math.hypot(norm, math.sqrt(np.square(values).sum()) * scale)
    if not count:
        return dict(counts)
    if counts["Nan"]:
        mean = norm = math.nan
        extremes = extremes or [math.nan]
    return {**counts, "Max": max(extremes), "Min": min(extremes), "Avg": mean, "L2norm": norm}


def _column_order(chosen: set[str]) -> tuple[str, ...]:
    for name in sorted(chosen - HEADINGS.keys()):
        raise UsageError(f"there is no statistic {name!r}{did_you_mean(name, HEADINGS)}")
    if not chosen or chosen == set(_USUAL) - {"Count"}:
        return _USUAL
    return ("Count", *(name for name in HEADINGS if name in chosen))


def _cell(value: int | float | str) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
