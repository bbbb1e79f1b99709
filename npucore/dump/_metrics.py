"""How far one tensor is from another, measured a piece at a time in float64."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from math import frexp, inf, ldexp, log, sqrt
from typing import Any

import numpy as np

from npucore.numerics.dtypes import Array
from npucore.numerics.metrics import Sums

Pairs = Callable[[], Iterable[tuple[Array, Array]]]

# The vendor's floor under the weights of the KL divergence.
_EPSILON = float(np.finfo(np.float32).eps)


@dataclass(frozen=True, kw_only=True)
class Metrics:
    """The distance of x from the golden y. A metric that the values leave undefined is None.

    Only elements that are finite on both sides are measured. The others are counted.
    """

    count: int
    different: int
    nonfinite: int
    nonfinite_mismatches: int
    max_ulps: int | None = None
    cosine_similarity: float | None = None
    max_absolute_error: float | None = None
    mean_absolute_error: float | None = None
    root_mean_square_error: float | None = None
    accumulated_relative_error: float | None = None
    max_relative_error: float | None = None
    mean_relative_error: float | None = None
    relative_euclidean_distance: float | None = None
    kullback_leibler_divergence: float | None = None
    mean: float | None = None
    standard_deviation: float | None = None
    golden_mean: float | None = None
    golden_standard_deviation: float | None = None


def is_integral(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biu" or "int" in dtype.name


def is_numeric(dtype: np.dtype[Any]) -> bool:
    return is_integral(dtype) or dtype.name.startswith(("float", "bfloat", "complex", "bcomplex"))


def normal_range(dtype: np.dtype[Any]) -> tuple[float, float]:
    """The least and the largest size that a float type holds with all its digits."""
    info = _float_info(dtype.newbyteorder("="))
    return float(info.smallest_normal), float(info.max)


class _Side:
    """The range of some values, and a power of two that keeps their squares inside float64."""

    def __init__(self) -> None:
        self.low, self.high = inf, -inf

    def include(self, values: Array) -> None:
        self.low = min(self.low, float(values.min()))
        self.high = max(self.high, float(values.max()))

    @property
    def scale(self) -> float:
        return ldexp(0.5, frexp(max(-self.low, self.high))[1])

    def weights(self, scaled: Array) -> Array:
        low, high = self.low / self.scale, self.high / self.scale
        weights: Array = np.maximum((scaled - low) / (high - low or 1), _EPSILON)
        return weights


def measure(pairs: Pairs) -> tuple[Metrics, float]:
    """The metrics, and the largest size of y among the elements that they cover.

    `pairs` gives flat pieces of x and y, and is called twice: for the ranges, then the sums.
    """
    counts = dict.fromkeys(("count", "different", "nonfinite", "nonfinite_mismatches"), 0)
    ours, golden, errors = _Side(), _Side(), _Side()
    sums: dict[str, float] = defaultdict(float)
    squares, ulps, worst = Sums(), 0, 0.0
    with np.errstate(all="ignore"):
        for x, y, error, types in _finite(pairs, counts):
            ours.include(x)
            golden.include(y)
            errors.include(error)
            ulps = _max_ulps(x, y, error, types, ulps)
        size = counts["count"] - counts["nonfinite"]
        if not size:
            return Metrics(**counts), 0.0
        seen, means, spreads = 0, np.zeros(2), np.zeros(2)
        for x, y, error, _ in _finite(pairs, defaultdict(int)):
            relative = np.where(y != 0, error / np.abs(y), 0)
            worst = max(worst, float(relative.max()))
            a, b, e = x / ours.scale, y / golden.scale, error / errors.scale
            p, q = ours.weights(a), golden.weights(b)
            squares.add(Sums.of(a, b, e))
            terms = {"e": e, "p": p, "q": q, "relative": relative, "kl": p * np.log(p / q)}
            for name, term in terms.items():
                sums[name] += float(term.sum())
            # Pooling each piece's own variance keeps a large mean from swamping a small spread.
            shift, total = np.array([a.mean(), b.mean()]) - means, seen + a.size
            spreads += np.array([a.var(), b.var()]) * a.size + shift**2 * seen * a.size / total
            means += shift * a.size / total
            seen = total
    if squares.y:
        distance = squares.distance * errors.scale / golden.scale
    else:
        distance = worst = sums["relative"] = inf if errors.high else 0.0
    divergence = max(0.0, sums["kl"] / sums["p"] + log(sums["q"] / sums["p"]))
    metrics = Metrics(
        **counts,
        max_ulps=ulps,
        cosine_similarity=squares.cosine if size > 1 else None,
        max_absolute_error=errors.high,
        mean_absolute_error=sums["e"] / size * errors.scale,
        root_mean_square_error=sqrt(squares.error / size) * errors.scale,
        accumulated_relative_error=sums["relative"],
        max_relative_error=worst,
        mean_relative_error=sums["relative"] / size,
        relative_euclidean_distance=distance,
        kullback_leibler_divergence=divergence if size > 1 else None,
        mean=float(means[0]) * ours.scale,
        standard_deviation=sqrt(spreads[0] / size) * ours.scale,
        golden_mean=float(means[1]) * golden.scale,
        golden_standard_deviation=sqrt(spreads[1] / size) * golden.scale,
    )
    return metrics, max(-golden.low, golden.high)


def _finite(
    pairs: Pairs, counts: dict[str, int]
) -> Iterator[tuple[Array, Array, Array, list[Any]]]:
    """Both sides in float64, their distance and their float types, where both are finite."""
    for ours, golden in pairs():
        types = [each.dtype for each in (ours, golden) if not is_integral(each.dtype)]
        if any("complex" in dtype.name for dtype in types):
            x, y = (each.astype(np.complex128).view(np.float64) for each in (ours, golden))
        else:
            x, y = ours.astype(np.float64), golden.astype(np.float64)
        counts["count"] += x.size
        finite = np.isfinite(x) & np.isfinite(y)
        if not finite.all():
            mismatches = int((~finite & (x != y) & ~(np.isnan(x) & np.isnan(y))).sum())
            counts["nonfinite"] += int((~finite).sum())
            counts["nonfinite_mismatches"] += mismatches
            counts["different"] += mismatches
            x, y = x[finite], y[finite]
        error = np.abs(x - y) if types else _integer_distance(ours, golden)
        counts["different"] += int(np.count_nonzero(error))
        if x.size:
            yield x, y, error, types


def _integer_distance(x: Array, y: Array) -> Array:
    """Subtracted in halves, as float64 cannot tell large 64-bit integers apart."""
    x, y = (
        each if each.dtype.kind == "u" and each.itemsize == 8 else each.astype(np.int64)
        for each in (x, y)
    )
    high = (x >> 32).astype(np.float64) - (y >> 32).astype(np.float64)
    low = (x & 0xFFFFFFFF).astype(np.float64) - (y & 0xFFFFFFFF).astype(np.float64)
    distance: Array = np.abs(high * 2.0**32 + low)
    return distance


def _max_ulps(x: Array, y: Array, error: Array, types: list[Any], so_far: int) -> int:
    if types:
        infos = (_float_info(dtype.newbyteorder("=")) for dtype in types)
        digits, least = min((min(int(info.nmant), 52), int(info.minexp)) for info in infos)
        # Ranks are slow. Between x and y no step is below this, so few can beat the record.
        step = np.maximum(np.abs(y) - error, 2.0**least) * 2.0 ** -(digits + 1)
        able = np.flatnonzero(error > step * max(so_far - 1, 0))
        ours, golden = _rank(x[able], digits, least), _rank(y[able], digits, least)
        # Only the ranks of float64 fill 64 bits, so that their difference may not fit.
        error = np.abs(ours - golden) if digits < 52 else _integer_distance(ours, golden)
    return max(so_far, int(error.max(initial=0)))


def _float_info(dtype: np.dtype[Any]) -> Any:
    if dtype.type.__module__ == "numpy":
        return np.finfo(dtype)
    import ml_dtypes  # slow to load, and most dumps never need it

    return ml_dtypes.finfo(dtype)


def _rank(values: Array, digits: int, least_exponent: int) -> Array:
    """How many steps from zero the nearest float with so many fraction bits is."""
    magnitude = np.abs(values)
    exponent = np.frexp(np.maximum(magnitude, 2.0**least_exponent))[1] - 1
    steps = np.rint(np.ldexp(magnitude, digits - exponent)).astype(np.int64)
    steps += (exponent.astype(np.int64) - least_exponent) << digits
    ranks: Array = steps * np.sign(values).astype(np.int64)
    return ranks
