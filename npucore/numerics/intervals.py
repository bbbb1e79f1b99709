"""A value for each offset, kept as stretches."""

from bisect import bisect_left, bisect_right
from typing import Generic, TypeVar

Value = TypeVar("Value")


class IntervalMap(Generic[Value]):
    """Each value holds from its edge up to the next. The last one has no end."""

    def __init__(self, initial: Value) -> None:
        self.edges = [0]
        self.values = [initial]

    def assign(self, start: int, stop: int, value: Value) -> None:
        """The range must not be empty, nor start below 0."""
        edges, values = self.edges, self.values
        first, beyond = bisect_left(edges, start), bisect_right(edges, stop)
        values[first:beyond] = value, values[beyond - 1]
        edges[first:beyond] = start, stop

    def places(self, start: int, stop: int) -> tuple[int, int]:
        """The first stretch that meets a range, and the one after the last."""
        return max(bisect_right(self.edges, start) - 1, 0), bisect_left(self.edges, stop)
