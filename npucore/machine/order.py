"""The order in which cores take their turns. No verdict should depend on it."""

import os
import random
from collections import deque
from typing import TypeVar

from npucore.support.errors import UsageError

ORDER_VARIABLE = "NPUCORE_CORE_ORDER"

Item = TypeVar("Item")


class Order:
    """Forward, reverse, or shuffled by a seed, as the environment says."""

    def __init__(self) -> None:
        given = os.environ.get(ORDER_VARIABLE, "").strip().lower()
        if given not in ("", "forward", "reverse") and not given.isdecimal():
            raise UsageError(
                f"{ORDER_VARIABLE} must be forward, reverse or a whole number, not {given!r}"
            )
        self._reverse = given == "reverse"
        self._random = random.Random(given) if given.isdecimal() else None

    def join(self, turns: deque[Item], new: Item) -> None:
        """Give a core that has not run yet its place in the line."""
        if self._reverse:
            turns.appendleft(new)
        else:
            self.rejoin(turns, new)

    def rejoin(self, turns: deque[Item], core: Item) -> None:
        """Give a core that has had its turn its next one."""
        if self._random is None:
            turns.append(core)
        else:
            turns.insert(self._random.randint(0, len(turns)), core)
