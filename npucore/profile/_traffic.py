"""One core's share of the bandwidth to global memory."""

from collections import Counter

from npucore.contract.operands import Access, Storage
from npucore.contract.rates import Rates

# A Matmul object stages each on-chip operand in a new array, so there is no end to them.
_ARRAYS = 256


class Traffic:
    """Cores are timed one after another, so each assumes that its peers do as it does.

    Of each array, a core's equal part must come from memory. What it moves beyond that part, a
    peer or the core itself has moved before, and is found in L2 if the array fits there.
    """

    def __init__(self, rates: Rates, start: float, running: int, total: int) -> None:
        """`running` cores of this kind share the chip now, and `total` share the launch."""
        self._memory_rate = rates.memory_rate / running
        self._l2_rate = rates.l2_rate / running
        self._l2_size = rates.l2_size
        self._total = total
        self._moved: Counter[tuple[Storage, int]] = Counter()
        # When the memory, at this core's share, has served all its loads and stores so far.
        self._served = start

    def stop(self, start: float, access: Access, count: int, path_rate: float) -> float:
        """When a transfer of `count` bytes of the access's array ends."""
        region = access.region
        length, missed = region.stop - region.start, float(count)
        if length <= self._l2_size:
            key = (region.storage, region.address)
            missed = min(count, max(0, length / self._total - self._moved[key]))
            if len(self._moved) > _ARRAYS:
                self._moved.clear()
            self._moved[key] += count
        hit_rate = min(path_rate, self._l2_rate)
        stop = start + missed / min(hit_rate, self._memory_rate) + (count - missed) / hit_rate
        if not missed:
            return stop
        self._served += missed / self._memory_rate
        return max(stop, self._served)
