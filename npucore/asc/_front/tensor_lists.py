"""A list of arrays as one argument, in the layout that ListTensorDesc reads.

In 64-bit words: the byte offset of the addresses; for each tensor its rank (low half) and index
(high half), then its shape; the addresses. Where the ranks differ, no shapes are stored: one word
holds rank 0 and the count, and one holds `UNSET`.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from npucore.contract.operands import Region
from npucore.memory.host import host_buffer
from npucore.support.errors import UsageError

WORD = 8
UNSET = 0xFFFFFFFF


class TensorList:
    """The members of a list argument, by name, and the table that describes them."""

    def __init__(self, name: str, arrays: Sequence[object]) -> None:
        if not arrays:
            raise UsageError(f"argument {name} is an empty list; a tensor list needs an array")
        if any(isinstance(array, int | float | np.generic) for array in arrays):
            raise UsageError(
                f"argument {name} is a list of numbers; pass np.array({name}, dtype), "
                "or annotate the parameter with asc.ConstExpr"
            )
        named = ((f"{name}[{place}]", array) for place, array in enumerate(arrays))
        self.members = {label: host_buffer(label, array) for label, array in named}
        shapes = [member.shape for member in self.members.values()]
        rank = len(shapes[0])
        if rank and all(len(shape) == rank for shape in shapes):
            entries = [word for i, shape in enumerate(shapes) for word in (i << 32 | rank, *shape)]
        else:
            entries = [len(shapes) << 32, UNSET]
        header = [WORD * (1 + len(entries)), *entries]
        self._words = np.array(header + [0] * len(shapes), np.uint64)
        self.table = host_buffer(name, self._words)

    def link(self, regions: Mapping[str, Region]) -> None:
        """Enter the members' addresses, once they have some."""
        self._words[-len(self.members) :] = [regions[label].address for label in self.members]
