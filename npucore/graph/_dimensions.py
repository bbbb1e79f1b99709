"""Sizes for the open dimensions of random inputs."""

import ast
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

import numpy as np

from npucore.graph._uses import Role, Use
from npucore.graph._values import ValueInfo
from npucore.support.errors import UsageError, did_you_mean

Shapes = dict[str, tuple[int, ...]]

SEQUENCE = 16
# For what a convolution reads, by rank: a second of sound, frames, an image, a volume.
_WINDOWED = {2: 16000, 3: 224, 4: 224, 5: 32}
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.FloorDiv: operator.floordiv,
}
_LONGEST_FORMULA = 200


class Dimensions:
    """The shapes that may suit the inputs, given the sizes that the user has named."""

    def __init__(self, uses: Mapping[ValueInfo, Use], given: Mapping[str, int]) -> None:
        self._uses = uses
        self._reads_text = any(_is_text(*pair) for pair in uses.items())
        self._caches = {info: axis for info in uses if (axis := uses[info].cache_axis) is not None}
        named = {dim for info in uses for dim in info.shape or () if isinstance(dim, str)}
        known = named.union(*map(terms, named))
        cached = {(info.shape or ())[axis] for info, axis in self._caches.items()}
        for name, size in given.items():
            if name not in known:
                advice = (
                    did_you_mean(name, known) or f"; they have {sorted(known) or 'none by name'}"
                )
                raise UsageError(f"the model's inputs have no dimension {name!r}{advice}")
            least = 0 if name in cached else 1
            if not isinstance(size, int | np.integer) or size < least:
                raise UsageError(
                    f"dimension {name!r} must be a whole number from {least}, not {size!r}"
                )
        self._given = {name: int(size) for name, size in given.items()}
        for formula, size in given.items():
            # With `past + 1` given, `past` follows.
            for name in [name for name in terms(formula) if name not in self._given][:1]:
                rest = _value(formula, dict.fromkeys(terms(formula), 1) | self._given | {name: 0})
                if "+" in formula and rest is not None and rest <= size:
                    self._given[name] = int(size) - rest

    def choices(self) -> Iterator[Shapes]:
        """The likeliest first. Exporters do not agree on how to name the length of a mask."""
        others = {
            dim
            for info, use in self._uses.items()
            if use.role is not Role.MASK
            for dim in info.shape or ()
            if isinstance(dim, str)
        }
        for length in (SEQUENCE, 1):
            for exempt in (others | self._given.keys(), self._given.keys() - others, None):
                shapes = self._shapes(length)
                if exempt is not None:
                    self._cover_cache(shapes, exempt)
                yield shapes

    def past(self, shapes: Shapes) -> int | None:
        """How many tokens the KV cache holds, if there is one."""
        return next((shapes[info.name][axis] for info, axis in self._caches.items()), None)

    def suspects(self, inputs: Iterable[ValueInfo]) -> list[str]:
        """The named dimensions of these inputs whose sizes are the least certain."""
        ranks: dict[str, tuple[bool, bool]] = {}
        for info in inputs:
            for axis, dim in enumerate(shape := info.shape or ()):
                if isinstance(dim, str):
                    free = axis not in self._uses[info].sizes and (axis > 0 or len(shape) == 1)
                    ranks |= {name: (free, name not in self._given) for name in terms(dim) or [dim]}
        return [name for name, rank in ranks.items() if rank == max(ranks.values())]

    def _shapes(self, length: int) -> Shapes:
        wishes = {info: self._wishes(info, length) for info in self._uses}
        sizes: dict[str, int] = {}
        # Of the inputs that share a name, the one with the firmest wish decides.
        ranked = (
            pair for info in wishes for pair in zip(wishes[info], info.shape or (), strict=True)
        )
        for (_, size), dim in sorted(ranked, key=lambda pair: pair[0][0]):
            if isinstance(dim, str) and not terms(dim):
                sizes.setdefault(dim, size)
        sizes |= self._given

        def size_of(dim: int | str | None, wish: int) -> int:
            if not isinstance(dim, str):
                return wish if dim is None else dim
            size = sizes[dim] if dim in sizes else _value(dim, sizes)
            return wish if size is None or size < 0 else size

        return {
            info.name: tuple(map(size_of, info.shape or (), (size for _, size in wishes[info])))
            for info in wishes
        }

    def _wishes(self, info: ValueInfo, length: int) -> list[tuple[int, int]]:
        """For each axis, how weak the wish is, and a size. `length` is that of a text."""
        use, rank = self._uses[info], len(info.shape or ())

        def wish(axis: int) -> tuple[int, int]:
            if axis in use.sizes:
                return 0, use.sizes[axis]
            if axis == 0 and rank > 1:
                return 1, 1
            if axis == use.cache_axis:
                return 2, length
            if use.role in (Role.INDEX, Role.POSITION) and rank > 1:
                return 3, 1 if self._caches else length  # A decoder takes a token at a time.
            if use.windowed and use.role in (None, Role.PIXELS):
                return 4, _WINDOWED.get(rank, 1)
            return 5, length if self._reads_text and axis else 1

        return [wish(axis) for axis in range(rank)]

    def _cover_cache(self, shapes: Shapes, exempt: set[str]) -> None:
        """A decoder's mask is as long as its cache and its new tokens together."""
        if not self._caches:
            return
        lengths = (
            shapes[info.name][1]
            for info, use in self._uses.items()
            if len(info.shape or ()) in (2, 3)
            and use.role is not Role.MASK
            and use.cache_axis is None
        )
        fresh = next(lengths, 1)
        masks = {
            i.name: i.shape[-1] for i, u in self._uses.items() if u.role is Role.MASK and i.shape
        }
        settled = (shapes[name][-1] for name, dim in masks.items() if self._is_settled(dim))
        if (past := next(settled, 0) - fresh) > 0:
            for info, axis in self._caches.items():
                if not self._is_settled((info.shape or ())[axis]):
                    shape = shapes[info.name]
                    shapes[info.name] = (*shape[:axis], past, *shape[axis + 1 :])
        for name, dim in masks.items():
            if not isinstance(dim, int) and dim not in exempt:
                shapes[name] = (*shapes[name][:-1], (self.past(shapes) or 0) + fresh)

    def _is_settled(self, dim: int | str | None) -> bool:
        return isinstance(dim, int) or dim in self._given


def _is_text(info: ValueInfo, use: Use) -> bool:
    indexes = use.role in (Role.INDEX, Role.MASK) and len(info.shape or ()) > 1
    return indexes or use.cache_axis is not None


def terms(dim: str) -> list[str]:
    """The names in a dimension that is a formula, such as `past + 1`."""
    names = re.findall(r"[^\W\d]\w*", dim)
    is_formula = not dim.isidentifier() and _value(dim, dict.fromkeys(names, 1)) is not None
    # `batch-size` is a name.
    return names if is_formula and not re.fullmatch(r"\w+(-[^\W\d]\w*)+", dim) else []


def _value(formula: str, sizes: Mapping[str, int]) -> int | None:
    def value(part: ast.expr) -> int:
        match part:
            case ast.Constant(int() as number):
                return number
            case ast.Name(name):
                return sizes[name]
            case ast.BinOp(left, sign, right):
                return _OPERATORS[type(sign)](value(left), value(right))
        raise ValueError(formula)

    if len(formula) <= _LONGEST_FORMULA and re.fullmatch(r"[\w ()+*/-]+", formula):
        with suppress(SyntaxError, ValueError, KeyError, ZeroDivisionError):
            return value(ast.parse(formula.strip(), mode="eval").body)
    return None
