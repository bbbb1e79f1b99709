"""A cube core's pipes, as the Matmul objects of its vector cores book them."""

from bisect import bisect_left
from operator import itemgetter

_GAPS = 4096


class Calendar:
    """One pipe. Its clients are timed one after the other, so the later fills the gaps."""

    def __init__(self) -> None:
        self.free = 0.0
        self._gaps: list[tuple[float, float]] = []

    def book(self, earliest: float, length: float) -> float:
        """Take the first stretch of that length from `earliest` on, and give its start."""
        gaps = self._gaps
        for index in range(bisect_left(gaps, earliest + length, key=itemgetter(1)), len(gaps)):
            first, last = gaps[index]
            start = max(first, earliest)
            if start + length <= last:
                left = [(first, start), (start + length, last)]
                gaps[index : index + 1] = [gap for gap in left if gap[1] - gap[0] >= length]
                return start
        start = max(self.free, earliest)
        if start > self.free:
            gaps.append((self.free, start))
            del gaps[:-_GAPS]
        self.free = start + length
        return start
